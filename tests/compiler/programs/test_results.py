"""What a function returns, asserts and keeps as constants."""

import numpy as np
import pytest

import spvbin
from spvbin.host.editing import edit
from tests.compiler.programs.harness import build, described, function, shown
from tests.support import tool

X = np.arange(6, dtype=np.float32)
DOUBLED = """%n = memref.dim %x, %c0 : ROW  %y = memref.alloc(%n) : ROW
scf.for %i = %c0 to %n step %c1 {
  %u = memref.load %x[%i] : ROW  %v = arith.addf %u, %u : f32  memref.store %v, %y[%i] : ROW
}
"""


@pytest.mark.parametrize("again", [False, True])
def test_results_may_be_allocations_arguments_views_and_scalars(device, again):
    view = "memref<?xf32, strided<[2], offset: 1>>"
    body = f"""{DOUBLED} %half = arith.divui %n, %c2 : index
    %odd = memref.subview %y[1] [%half] [2] : ROW to {view}
    %last = memref.load %y[%half] : ROW  %long = arith.cmpi sgt, %n, %c2 : index"""
    text = function("%x: ROW", body, f"ROW, ROW, ROW, {view}, f32, index, i1", "%y, %y, %x, %odd, %last, %n, %long")
    text = shown(text) if again else text
    tool("mlir-opt", stdin=text.encode())
    results = device.run(build(text), X)
    for got, want in zip(results, [X * 2, X * 2, X, X[1::2] * 2, np.float32(6), np.int32(6), np.True_], strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
    assert not np.shares_memory(*results[:2])


def test_an_allocation_in_another_shape_is_not_copied(device):
    body = f"""{DOUBLED} %rows = arith.divui %n, %c2 : index
    %pairs = memref.expand_shape %y [[0, 1]] output_shape [%rows, 2] : ROW into memref<?x2xf32>"""
    module = build(function("%x: ROW", body, "memref<?x2xf32>", "%pairs"))
    assert len(described(module).dispatches) == 1 and not described(module).scratch
    np.testing.assert_array_equal(device.run(module, X), X.reshape(3, 2) * 2)
    assert device.run(module, X[:0]).shape == (0, 2)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_result_of_three_lanes_has_no_padding_for_its_caller(device, on_device):
    type = "memref<?xvector<3xf32>>"
    body = f"""%n = memref.dim %x, %c0 : ROW  %y = memref.alloc(%n) : {type}
    scf.for %i = %c0 to %n step %c1 {{
      %u = memref.load %x[%i] : ROW  %v = vector.broadcast %u : f32 to vector<3xf32>  memref.store %v, %y[%i] : {type}
    }}"""
    result = device.run(build(function("%x: ROW", body, type, "%y")), device.array(X) if on_device else X)
    assert result.tolist() == [[x] * 3 for x in X]


def test_control_flow_may_choose_the_result(device):
    body = f"""{DOUBLED} %a, %b = scf.for %k = %c0 to %rounds step %c1 iter_args(%p = %x, %q = %y) -> (ROW, ROW) {{
      scf.yield %q, %p : ROW, ROW }}
    %r = scf.if %other -> ROW {{ scf.yield %z : ROW }} else {{ scf.yield %a : ROW }}"""
    module = build(function("%x: ROW, %z: ROW, %rounds: index, %other: i1", body, "ROW", "%r"))
    for rounds, other, want in (2, False, X), (3, False, X * 2), (3, True, X[:2]):
        np.testing.assert_array_equal(device.run(module, X, X[:2], rounds, other), want)


def test_a_size_that_depends_on_data_is_refused_at_the_return():
    text = function(
        "%size: memref<index>", "%n = memref.load %size[] : memref<index> %y = memref.alloc(%n) : ROW", "ROW", "%y"
    )
    with pytest.raises(spvbin.SourceError, match=r"(?s)sizes must follow from the arguments.*return %y"):
        build(text)


def test_the_host_checks_an_assertion_on_sizes_only_where_it_is_reached(device):
    body = """%n = memref.dim %x, %c0 : ROW  %enough = arith.cmpi sge, %n, %c9 : index
    scf.if %strict { cf.assert %enough, "x is \\22short\\22" }"""
    module = build(function("%x: ROW, %strict: i1", body))
    assert [*described(module).dispatches] == ["main"]
    device.run(module, X, False)
    device.run(module, np.zeros(9, np.float32), True)
    with pytest.raises(spvbin.SpvbinError, match='x is "short"'):
        device.run(module, X, True)


def test_the_device_checks_an_assertion_on_data(device):
    body = """%n = memref.dim %at, %c0 : memref<?xindex>  %size = memref.dim %x, %c0 : ROW  %y = memref.alloc(%n) : ROW
    scf.for %i = %c0 to %n step %c1 {
      %j = memref.load %at[%i] : memref<?xindex>
      %low = arith.cmpi sge, %j, %c0 : index  cf.assert %low, "too low"
      %high = arith.cmpi ult, %j, %size : index  cf.assert %high, "too high"
      %v = memref.load %x[%j] : ROW  memref.store %v, %y[%i] : ROW
    }"""
    module = build(function("%x: ROW, %at: memref<?xindex>", body, "ROW", "%y"))
    for index, message in (-1, "too low"), (6, "too high"):
        with pytest.raises(spvbin.SpvbinError, match=message):
            device.run(module, X, np.int32([0, index]))
    np.testing.assert_array_equal(device.run(module, X, np.int32([5, 0, 3])), [5, 0, 3])


def lookup(table, type):
    memref = f"memref<{len(table)}x{type}>"
    body = f"""%table = memref.get_global @table : {memref}  %n = memref.dim %at, %c0 : memref<?xindex>
    scf.for %i = %c0 to %n step %c1 {{
      %j = memref.load %at[%i] : memref<?xindex>  %v = memref.load %table[%j] : {memref}
      memref.store %v, %y[%i] : memref<?x{type}>
    }}"""
    declared = f'memref.global "private" constant @table : {memref} = dense<"0x{table.tobytes().hex()}">\n'
    return declared + function(f"%at: memref<?xindex>, %y: memref<?x{type}>", body)


@pytest.mark.parametrize(("type", "dtype", "count"), [("f32", "f4", 100_000), ("i8", "i1", 2001), ("f64", "f8", 1500)])
def test_a_large_table_travels_in_the_binary_through_other_tools(device, type, dtype, count):
    table = np.random.default_rng(0).integers(-99, 99, count).astype(dtype)
    module = build(lookup(table, type))
    assert described(module).constants
    optimized = tool("spirv-opt", "-O", "-", "-o", "-", stdin=bytes(module)).stdout
    at, y = np.int32([count - 1, 0, 1234]), np.zeros(3, dtype)
    device.run(edit(spvbin.load(optimized), strip=True), at, y)
    np.testing.assert_array_equal(y, table[at])


def test_a_table_stays_in_the_kernel_if_it_is_small_or_one_dispatch_is_asked_for():
    for count, options in (256, {}), (2000, {"one_dispatch": True}):
        kernel = described(build(lookup(np.arange(count, dtype=np.int32), "i32"), **options))
        assert not kernel.constants and not kernel.steps


def test_a_table_of_equal_elements_is_not_stored(device):
    type = "memref<4096x4096xf32>"
    body = f"%table = memref.get_global @table : {type}  %v = memref.load %table[%at, %at] : {type}"
    module = build(f"memref.global constant @table : {type} = dense<2.5>" + function("%at: index", body, "f32", "%v"))
    assert len(bytes(module)) < 5000 and device.run(module, 7) == 2.5


@pytest.mark.filterwarnings("ignore:.*not spread")
def test_a_failed_assertion_skips_the_accesses_of_later_loops_and_ends_them(device):
    body = """%one = arith.constant 1.0 : f32  %first = memref.load %x[%c0] : ROW
    %is_small = arith.cmpf olt, %first, %one : f32  cf.assert %is_small, "too large"
    scf.while : () -> () {
      %u = memref.load %x[%c1] : ROW  %more = arith.cmpf olt, %u, %limit : f32  scf.condition(%more)
    } do {
      %u = memref.load %x[%c1] : ROW  %v = arith.addf %u, %one : f32  memref.store %v, %x[%c1] : ROW  scf.yield
    }"""
    module = build(function("%x: ROW, %limit: f32", body))
    device.run(module, x := X.copy(), 200)
    assert x[1] == 200
    with pytest.raises(spvbin.SpvbinError, match="too large"):
        device.run(module, x := X + 1, 200)
    np.testing.assert_array_equal(x, X + 1)


@pytest.mark.parametrize(("type", "sizes"), [("memref<?xf32>", "%n"), ("memref<99999xf32>", "")])
@pytest.mark.filterwarnings("ignore:.*not spread")
def test_a_temporary_that_one_dispatch_has_no_room_for_names_that_flag(type, sizes):
    body = f"""%n = memref.dim %x, %c0 : ROW  %t = memref.alloc({sizes}) : {type}
    scf.for %i = %c0 to %n step %c1 {{
      %j = memref.load %at[%i] : memref<?xindex>  %u = memref.load %x[%i] : ROW  memref.store %u, %t[%j] : {type} }}
    scf.for %i = %c0 to %n step %c1 {{ %u = memref.load %t[%i] : {type}  memref.store %u, %x[%i] : ROW }}"""
    with pytest.raises(spvbin.SourceError, match="without --one-dispatch"):
        build(function("%x: ROW, %at: memref<?xindex>", body), one_dispatch=True)
