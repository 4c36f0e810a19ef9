"""Grids, workgroups, the far ends of the integers, and the warning."""

import numpy as np
import pytest

import spvbin
from spvbin.abi.expr import AffineExpr
from tests.compiler.loops.harness import assert_runs_like, function, numbers, transformed
from tests.kernel_cases import check, source

MAX, MIN = 2**31 - 1, -(2**31)


@pytest.mark.parametrize("size", [(1, 1, 1), (7, 1, 1), (1, 16, 1), (3, 5, 2), (1, 1, 9)])
@pytest.mark.parametrize("name", ["loops_fill_matmul", "loops_rebase", "loops_scale_tail"])
@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
def test_any_workgroup_size_is_obeyed_and_gives_the_result(device, name, size):
    assert transformed(source(name), workgroup_size=size, one_dispatch=True)[1]["known_block_size"] == size
    check(device, spvbin.compile(source(name), workgroup_size=size), name)


def test_transformed_text_keeps_the_workgroup_size_that_it_was_made_for(device):
    shown, _, _ = transformed(source("loops_scale_tail"))
    with pytest.warns(spvbin.SpvbinWarning, match="keeps its workgroup size"):
        module = spvbin.compile(shown, workgroup_size=3)
    check(device, module, "loops_scale_tail")


def marks(type="index", unsigned=""):
    """Adds one to `a[(i - lower) / step]` for each `i`."""
    return function(
        f"%lower: {type}, %upper: {type}, %step: {type}, %a: memref<64xi32>",
        f"""%one = arith.constant 1 : i32
        scf.for {unsigned} %i = %lower to %upper step %step {"" if type == "index" else f": {type}"} {{
            %distance = arith.subi %i, %lower : {type}
            %n = arith.divui %distance, %step : {type}
            %at = {"arith.addi %n, %c0 : index" if type == "index" else f"arith.index_castui %n : {type} to index"}
            %was = memref.atomic_rmw addi %one, %a[%at] : (i32, memref<64xi32>) -> i32 }}""",
    )


@pytest.mark.parametrize(
    ("type", "lower", "upper", "step"),
    [
        ("index", -7, 30, 3),
        ("index", 5, 5, 1),
        ("index", MAX, MIN, 1),
        ("index", MAX - 41, MAX, 4),
        ("index", MIN, MAX, 2**27),
        ("i8", -128, 127, 5),
        ("i32", MIN, MIN + 9, 1),
        ("i64", 2**40, 2**41, 2**35),
    ],
)
def test_each_iteration_runs_once_whatever_the_bounds(device, type, lower, upper, step):
    def reference(lower, upper, step, a):
        a[: len(range(lower, upper, step))] += 1

    assert_runs_like(device, marks(type), reference, [lower, upper, step, numbers(64)])


def test_unsigned_bounds_may_pass_the_sign_bit(device):
    arguments = [MAX - 20, MIN + 19, 2, numbers(64)]
    assert_runs_like(device, marks("i32", "unsigned"), lambda *given: given[3][:20].__iadd__(1), arguments)


@pytest.mark.parametrize(("lower", "upper"), [(MAX - 30, MAX), (MAX - 2, MAX), (MIN, MIN + 33), (MAX, MIN), (-9, 14)])
def test_tiles_do_not_overflow_at_the_ends_of_the_integers(device, lower, upper):
    text = function(
        "%lower: index, %upper: index, %limit: index, %a: memref<64xi32>",
        """scf.for %i = %lower to %upper step %c1 {
            %at = arith.subi %i, %lower : index
            %below = arith.cmpi slt, %i, %limit : index
            %v = arith.extui %below : i1 to i32
            memref.store %v, %a[%at] : memref<64xi32> }""",
    )

    def reference(lower, upper, limit, a):
        a[: max(upper - lower, 0)] = [i < limit for i in range(lower, upper)]

    for limit in (MIN, MAX, min(lower + 6, MAX)):
        assert_runs_like(device, text, reference, [lower, upper, limit, numbers(64)])


def best_grid(text, *quantities):
    _, kernel, _ = transformed(text, one_dispatch=True)
    return kernel["spvbin.grid"].evaluate((), quantities)


def fill(name, count):
    return f"scf.for %i = %c0 to {count} step %c1 {{ memref.store %x, %{name}[%i] : memref<?xf32> }}"


def test_the_best_grid_gives_each_invocation_one_tile():
    assert best_grid(source("loops_scale_tail"), 0, 5003, 5003) == (10, 1, 1)
    assert best_grid(source("loops_rebase")) == (1, 1, 1)


@pytest.mark.parametrize(("n", "m"), [(51200, 7), (7, 51200)])
def test_the_best_grid_of_fused_nests_suits_the_longer(n, m):
    body = f"%k = arith.index_cast %m : i32 to index {fill('a', '%n')} {fill('b', '%k')}"
    text = function("%x: f32, %n: index, %m: i32, %a: memref<?xf32>, %b: memref<?xf32>", body)
    assert best_grid(text, 0, n, m, n, m) == (101, 1, 1)


def test_a_bound_in_memory_is_still_spread(device):
    body = "%n = memref.load %count[] : memref<index> " + fill("a", "%n")
    text = function("%x: f32, %count: memref<index>, %a: memref<?xf32>", body)
    assert best_grid(text, 0, 0)[0] > 1
    arguments = [2.0, np.array(777, np.int32), np.zeros(900, np.float32)]
    assert_runs_like(device, text, lambda x, count, a: a[:count].fill(x), arguments)


def test_the_warning_names_the_loop_and_both_accesses():
    text = """func.func @scan(%a: memref<9999xi32>) {
      affine.for %i = 1 to 9999 {
        %0 = affine.load %a[%i - 1] : memref<9999xi32>  %1 = arith.muli %0, %0 : i32
        affine.store %1, %a[%i] : memref<9999xi32>
      }
      return
    }"""
    with pytest.warns(spvbin.SpvbinWarning) as caught:
        spvbin.compile(text, filename="scan.mlir")
    assert [str(warning.message).splitlines()[0] for warning in caught] == [
        "scan.mlir:4:9: warning: the loop over %i at line 2 is not spread over the grid: the load from %a at line 3 "
        "and the store to %a at line 4 may touch the same element; one invocation runs it"
    ]


def test_a_sequential_nest_beside_a_spread_one_is_warned_of():
    scan = """affine.for %j = 1 to 9999 {
        %v = affine.load %b[%j - 1] : memref<?xf32>
        affine.store %v, %b[%j] : memref<?xf32> }"""
    text = function("%x: f32, %a: memref<?xf32>, %b: memref<?xf32>", fill("a", "%c9999") + scan)
    _, kernel, (warning,) = transformed(text, one_dispatch=True)
    assert "the loop over %j" in warning
    assert kernel["spvbin.grid"].results[0] == AffineExpr.of(20)
