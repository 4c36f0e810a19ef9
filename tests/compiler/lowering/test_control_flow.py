"""scf, affine and calls."""

import numpy as np
import pytest

from tests.compiler.kernels import assert_refused, build, kernel

VALUES = np.arange(-13, 14, dtype=np.int32)


def results(device, body, count=1, before=""):
    """The index values %r0, %r1, ... that `body` makes of each %x in VALUES."""
    out_type = f"memref<{count}x?xindex>"
    stores = "".join(f"\nmemref.store %r{at}, %out[%c{at}, %i] : {out_type}" for at in range(count))
    body = f"%x = memref.load %in[%i] : memref<?xindex>\n{body}{stores}"
    out = np.zeros((count, len(VALUES)), np.int32)
    device.run(
        build(kernel(f"%in: memref<?xindex>, %out: {out_type}", body, before=before)), VALUES, out, groups=len(VALUES)
    )
    return out.tolist()


def each(*functions):
    return [[function(x) for x in VALUES.tolist()] for function in functions]


def test_a_loop_that_runs_zero_times_gives_its_initial_values(device):
    body = """%r0, %r1 = scf.for %k = %c2 to %x step %c3 iter_args(%a = %c7, %b = %c9) -> (index, index) {
          %sum = arith.addi %a, %k : index
          scf.yield %b, %sum : index, index
        }"""

    def loop(x):
        a, b = 7, 9
        for k in range(2, x, 3):
            a, b = b, a + k
        return a, b

    assert results(device, body, 2) == each(lambda x: loop(x)[0], lambda x: loop(x)[1])


@pytest.mark.parametrize(("sign", "bound"), [("", 127), ("unsigned", 255)])
def test_a_narrow_counter_does_not_wrap_around(device, sign, bound):
    body = f"""%lower = arith.constant 1 : i8
        %upper = arith.constant {bound} : i8
        %step = arith.constant 50 : i8
        %r0 = scf.for {sign} %k = %lower to %upper step %step iter_args(%n = %x) -> (index) : i8 {{
          %next = arith.addi %n, %c1 : index
          scf.yield %next : index
        }}"""
    assert results(device, body) == each(lambda x: x + len(range(1, bound, 50)))


def test_while_hands_out_other_values_than_it_takes(device):
    body = """%r0, %r1 = scf.while (%n = %x) : (index) -> (index, index) {
          %square = arith.muli %n, %n : index
          %go = arith.cmpi slt, %n, %c5 : index
          scf.condition(%go) %square, %n : index, index
        } do {
        ^bb0(%square: index, %n: index):
          %next = arith.addi %n, %c4 : index
          scf.yield %next : index
        }"""

    def last(x):
        return x if x >= 5 else last(x + 4)

    assert results(device, body, 2) == each(lambda x: last(x) ** 2, last)


def test_index_switch(device):
    body = """%r0 = scf.index_switch %x -> index
        case -3 { scf.yield %c1 : index }
        case 4 { %n = arith.muli %x, %x : index  scf.yield %n : index }
        case 4294967301 { scf.yield %c2 : index }
        default { scf.yield %c9 : index }"""
    assert results(device, body) == each(lambda x: {-3: 1, 4: 16}.get(x, 9))


def test_calls_nest_and_return_several_results(device):
    before = """func.func private @both(%a: index, %b: index) -> (index, index) {
          %sum = arith.addi %a, %b : index
          %product = arith.muli %a, %b : index
          return %sum, %product : index, index
        }
        func.func private @twice(%a: index, %b: index) -> (index, index) {
          %r:2 = call @both(%a, %b) : (index, index) -> (index, index)
          %s:2 = call @both(%r#0, %r#1) : (index, index) -> (index, index)
          return %s#0, %s#1 : index, index
        }"""
    body = "%r0, %r1 = func.call @twice(%x, %c3) : (index, index) -> (index, index)"
    assert results(device, body, 2, before) == each(lambda x: x + 3 + 3 * x, lambda x: (x + 3) * 3 * x)


@pytest.mark.parametrize("divisor", [1, 3, 4])
def test_affine_division_is_right_for_negative_operands(device, divisor):
    body = f"%n = arith.addi %i, %c{divisor} : index\n%d = arith.minsi %n, %c{divisor} : index\n" + "\n".join(
        f"%r{3 * by + at} = affine.apply affine_map<(x)[d] -> (x {name} {right})>(%x)[%d]"
        for by, right in enumerate([divisor, "d"])
        for at, name in enumerate(["floordiv", "ceildiv", "mod"])
    )
    expected = each(lambda x: x // divisor, lambda x: -(-x // divisor), lambda x: x % divisor)
    assert results(device, body, 6) == expected * 2


def test_affine_bounds_conditions_and_extremes(device):
    body = """%r0 = affine.for %k = max affine_map<()[x] -> (x, -4)>()[%x]
            to min affine_map<()[x] -> (x * 2 + 9, 6)>()[%x] step 2 iter_args(%sum = %c0) -> index {
          %next = arith.addi %sum, %k : index
          affine.yield %next : index
        }
        %r1 = affine.if affine_set<(x) : (x mod 3 == 1, 7 - x >= 0)>(%x) -> index {
          affine.yield %c1 : index
        } else {
          affine.yield %c0 : index
        }
        %r2 = affine.min affine_map<(x) -> (x, -x - 2, 3)>(%x)
        %r3 = affine.max affine_map<(x) -> (x, -x - 2, 3)>(%x)"""
    assert results(device, body, 4) == each(
        lambda x: sum(range(max(x, -4), min(2 * x + 9, 6), 2)),
        lambda x: int(x % 3 == 1 and x <= 7),
        lambda x: min(x, -x - 2, 3),
        lambda x: max(x, -x - 2, 3),
    )


@pytest.mark.parametrize("basis", ["2, 3", "5, %c2, 3"])
def test_delinearize_and_linearize(device, basis):
    body = f"""%r0, %r1, %r2 = affine.delinearize_index %x into ({basis}) : index, index, index
        %r3 = affine.linearize_index [%r2, %r1, %r0] by ({basis}) : index"""
    assert results(device, body, 4) == each(
        lambda x: x // 6, lambda x: x // 3 % 2, lambda x: x % 3, lambda x: x % 3 * 6 + x // 3 % 2 * 3 + x // 6
    )


def test_parallel_loops_in_a_gpu_func_run_in_each_invocation(device):
    body = """%s0, %s1 = affine.parallel (%a, %b) = (0, -2) to (3, symbol(%x)) step (1, 2) reduce ("addi", "maxs")
            -> (i32, i32) {
          %row = arith.index_cast %a : index to i32
          %column = arith.index_cast %b : index to i32
          %p = arith.muli %row, %column : i32
          affine.yield %p, %column : i32, i32
        }
        %r0 = arith.index_cast %s0 : i32 to index
        %r1 = arith.index_cast %s1 : i32 to index
        %r2 = scf.parallel (%a) = (%c1) to (%x) step (%c2) init (%c5) -> index {
          scf.reduce(%a : index) {
          ^bb0(%left: index, %right: index):
            %sum = arith.addi %left, %right : index
            scf.reduce.return %sum : index
          }
        }
        %cell = memref.alloca() : memref<2x14xindex>
        scf.forall (%a, %b) in (2, 14) {
          %v = arith.subi %b, %a : index
          memref.store %v, %cell[%a, %b] : memref<2x14xindex>
        }
        %at = arith.maxsi %x, %c0 : index
        %r3 = memref.load %cell[%c1, %at] : memref<2x14xindex>"""
    assert results(device, body, 4) == each(
        lambda x: 3 * sum(range(-2, x, 2)),
        lambda x: max(range(-2, x, 2), default=-(2**31)),
        lambda x: 5 + sum(range(1, x, 2)),
        lambda x: max(x, 0) - 1,
    )


def test_poison_that_is_never_chosen_does_no_harm(device):
    body = """%poison = ub.poison : index
        %big = arith.cmpi sgt, %x, %c99 : index
        %r0 = arith.select %big, %poison, %x : index"""
    assert results(device, body) == each(lambda x: x)


def test_ids_and_sizes_along_every_axis(device):
    queries = [(name, axis) for name in ("thread_id", "block_id", "block_dim", "grid_dim") for axis in "xyz"]
    body = "%y = gpu.global_id y\n%z = gpu.global_id z\n" + "".join(
        f"%q{at} = gpu.{name} {axis}\nmemref.store %q{at}, %out[%c{at}, %i, %y, %z] : memref<12x4x3x8xindex>\n"
        for at, (name, axis) in enumerate(queries)
    )
    out, size, groups = np.zeros((12, 4, 3, 8), np.int32), (2, 1, 4), (2, 3, 2)
    device.run(build(kernel("%out: memref<12x4x3x8xindex>", body, size=size)), out, groups=groups)
    block, thread = np.divmod(np.indices((4, 3, 8)), np.reshape(size, (3, 1, 1, 1)))
    np.testing.assert_array_equal(out, np.broadcast_arrays(*thread, *block, *size, *groups))


def test_recursion_is_refused():
    before = "func.func @f() {\nfunc.call @f() : () -> () // here\nreturn }"
    assert_refused(kernel("", "func.call @f() : () -> ()", before=before), "recursive", "here")


def test_a_call_needs_a_body():
    assert_refused(kernel("", "func.call @f() : () -> ()", before="func.func private @f()"), "no body", "func.call")


def test_calls_that_double_at_each_level_are_refused_before_they_are_inlined():
    before = "func.func @f0() { return }\n" + "".join(
        f"func.func @f{n + 1}() {{ call @f{n}() : () -> ()  call @f{n}() : () -> ()  return }}\n" for n in range(50)
    )
    assert_refused(kernel("", "func.call @f50() : () -> ()", before=before), "passes 500,000", "call")


def test_a_loop_of_hundreds_of_dimensions_is_refused():
    indices, sizes = ", ".join(f"%k{n}" for n in range(400)), ", ".join(["%i"] * 400)
    assert_refused(kernel("", f"scf.forall ({indices}) in ({sizes}) {{ }}"), "nested too deeply", "forall")


def test_unstructured_control_flow_is_refused_with_the_remedy():
    assert_refused(kernel("", "cf.br ^next\n^next:"), "lift-cf-to-scf", "gpu.func")


@pytest.mark.parametrize("unsigned", ["", "unsigned"])
@pytest.mark.parametrize("first", ["%c0", "%start"])
@pytest.mark.parametrize(("stop", "step"), [(2 * 10**9, 15 * 10**8 + 1), (2**31 - 1, 2**30), (-5, 2**31 - 1), (7, 2)])
def test_an_index_counter_ends_where_its_last_step_overflows(device, unsigned, first, stop, step):
    body = f"""%count = scf.for {unsigned} %k = {first} to %stop step %step iter_args(%n = %c0) -> index {{
          %next = arith.addi %n, %c1 : index
          scf.yield %next : index
        }}
        memref.store %count, %out[] : memref<index>"""
    module = build(kernel("%start: index, %stop: index, %step: index, %out: memref<index>", body))
    device.run(module, 0, stop, step, out := np.zeros((), np.int32), groups=1)
    assert out == len(range(0, stop % 2**32 if unsigned else stop, step))
