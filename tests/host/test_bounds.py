"""An array that a loop kernel would overrun is refused, and no other."""

from functools import cache
from itertools import product

import numpy as np
import pytest

import spvbin
from spvbin import SpvbinError
from tests.support import ROOT

pytestmark = pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")

TYPE = "memref<?xi32>"


def store(index):
    return f"affine.store %one, %a[{index}] : {TYPE}"


@cache
def kernel(body):
    text = f"func.func @k(%a: {TYPE}, %n: index, %m: index) {{ %one = arith.constant 1 : i32\n {body}\n return }}"
    return bytes(spvbin.compile(text))


# Each body, and the indices that it uses.
NESTS = {
    store("symbol(%n)"): lambda n, m: [n],
    f"affine.for %i = 1 to %n {{ {store('%i - 1')} {store('%i + 1')} {store('%i')} }}": (
        lambda n, m: [i + step for i in range(1, n) for step in (-1, 0, 1)]
    ),
    f"affine.for %i = %m to %n step 3 {{ {store('%i')} }}": lambda n, m: range(m, n, 3),
    f"affine.for %i = 0 to %n {{ {store('symbol(%m) - %i')} }}": lambda n, m: [m - i for i in range(n)],
    f"affine.for %i = 0 to %n {{ affine.for %j = 0 to %m {{ {store('%i')} }} }}": lambda n, m: range(n * (m > 0)),
    f"affine.parallel (%i, %j) = (0, 0) to (symbol(%n), 2) {{ {store('2 * %i + %j')} }}": lambda n, m: range(2 * n),
    f"affine.for %i = 0 to %n {{ affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {{ {store('%j')} }} }}": (
        lambda n, m: range(n - 1)
    ),
    f"""affine.for %i = 0 to %n {{
        %v = memref.subview %a[%m] [2] [1] : {TYPE} to memref<2xi32, strided<[1], offset: ?>>
        affine.store %one, %v[1] : memref<2xi32, strided<[1], offset: ?>>
    }}""": lambda n, m: [m + 1] * n,
}


@pytest.mark.parametrize("body", NESTS, ids=range(len(NESTS)))
def test_a_call_is_refused_exactly_when_it_would_go_out_of_bounds(device, body):
    for size, n, m in product((0, 1, 4), range(-1, 7), (-1, 0, 2, 4)):
        actual, used = np.zeros(size, np.int32), list(NESTS[body](n, m))
        if all(0 <= index < size for index in used):
            device.run(kernel(body), actual, n, m)
            assert actual.tolist() == [index in used for index in range(size)]
        else:
            with pytest.raises(SpvbinError, match="would use index"):
                device.run(kernel(body), actual, n, m)


def test_an_access_that_is_guarded_or_wraps_around_is_not_refused(device):
    guarded = f"affine.for %i = 0 to %n {{ affine.if affine_set<(i) : (1 - i >= 0)>(%i) {{ {store('%i')} }} }}"
    wrapped = f"%i = arith.muli %n, %m : index\n memref.store %one, %a[%i] : {TYPE}"
    device.run(kernel(guarded), first := np.zeros(2, np.int32), 9, 0)
    device.run(kernel(wrapped), second := np.zeros(2, np.int32), 2**16, 2**16)
    assert (first.tolist(), second.tolist()) == ([1, 1], [1, 0])


def test_the_message_names_the_short_array_even_after_an_edit(device):
    saxpy = spvbin.compile((ROOT / "examples/saxpy/saxpy.mlir").read_text())
    edited = spvbin.edit(saxpy, strip=True, rebind={0: 1}, rename_entry={"saxpy": "f"})
    with pytest.raises(SpvbinError, match=r"`y` has the shape \(3,\), .* `f` would use index 4 of its axis 0"):
        device.run(edited, 1, np.ones(5, np.float32), np.ones(3, np.float32))
