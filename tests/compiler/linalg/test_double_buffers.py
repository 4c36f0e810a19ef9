"""A loop of stencils exchanges its buffers in place of copying them, and gives what NumPy does."""

import numpy as np
import pytest

import spvbin
from spvbin.compiler.ir.effects import LOOPS
from tests.compiler.linalg.harness import fused
from tests.compiler.python.harness import agree, define

# A loop, and the stores that its body is left with.
CASES = {
    "a new array": ("for _ in range(n): u = u + u[::-1] // 3", 1),
    "three arrays": ("for _ in range(n): v, u = u, u[::-1] - v", 1),
    "two of its own": ("for _ in range(n): v[:] = u + u[::-1]; u, v = v, u", 1),
    "until data says": ("while u[0] < 3**n: u = u + u[::-1] + 1", 1),
    "a source that is read later": ("for _ in range(n): w = u[::-1] + 1; u[:] = w; u[0] = 0; v += w", 4),
}


@pytest.mark.parametrize("name", CASES)
def test_gives_what_numpy_does_after_any_number_of_rounds(device, name):
    (loop, stores), start = CASES[name], np.arange(40_000, dtype=np.int32) % 3
    kernel = spvbin.kernel(define(f"def f(x, n):\n    u, v = x.copy(), 2 * x\n    {loop}\n    return u, v"))
    for rounds in range(2, 5):
        agree(device, kernel, start, rounds)
    nests = (op for op in fused(kernel.mlir(start, 9), "double-buffer").body.operations if op.name in LOOPS)
    (rounds,) = (op for op in nests if not op.get("spvbin.parallel"))
    assert sum(op.name == "memref.store" for op in rounds.walk()) == stores


@pytest.mark.parametrize("rebinding", ["u = v.copy()", "u, v = v, u"])
def test_arrays_may_be_rebound_after_a_break(device, rebinding):
    function = define(f"""
        def f(x, n):
            u, v = x.copy(), 2 * x
            for _ in range(9):
                v[1:] = u[1:] + u[:-1]
                if v.max() > n:
                    break
                {rebinding}
            return u, v
        """)
    kernel = spvbin.kernel(function)
    assert "while" in kernel.explain(np.zeros(100_000, np.int32), 10)  # The grid runs its rounds.
    for limit in 10, 20:
        agree(device, kernel, np.arange(50, dtype=np.int32) % 3, limit)
