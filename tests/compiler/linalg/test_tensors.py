"""Each operation on tensors gives what NumPy does, and none changes an argument or a constant."""

import numpy as np
import pytest

import spvbin
from tests.compiler.kernels import assert_refused, build
from tests.compiler.linalg.harness import function, fused, generic, numbers, run, temporaries

ZERO = "{ ^bb0(%i: index, %j: index): tensor.yield %zero : f32 }"
RESOURCES = '\n{-# dialect_resources: { builtin: { w: "0x040000000000803F000000C0" } } #-}'
ROW = "%n = tensor.dim %a, %c0 : t<?x6>\n"


def changed(array, place, value):
    copy = array.copy()
    copy[place] = value
    return copy


# With %a: 4 x 6, of which the 4 is dynamic, and %b: 6. The type of %r, its code, and its value.
CASES = {
    "splat": (
        "t<?>",
        ROW + "%x = tensor.extract %b[%c2] : t<6> %r = tensor.splat %x[%n] : t<?>",
        lambda a, b: [b[2]] * 4,
    ),
    "from_elements": (
        "t<2x2>",
        "%x = tensor.extract %b[%c1] : t<6> %r = tensor.from_elements %zero, %x, %zero, %zero : t<2x2>",
        lambda a, b: [[0, b[1]], [0, 0]],
    ),
    "generate": (
        "t<2x?>",
        ROW
        + """%r = tensor.generate %n { ^bb0(%i: index, %j: index):
            %x = tensor.extract %a[%j, %i] : t<?x6> tensor.yield %x : f32 } : t<2x?>""",
        lambda a, b: a.T[:2],
    ),
    "cast": ("t<4x?>", "%r = tensor.cast %a : t<?x6> to t<4x?>", lambda a, b: a),
    "insert": ("t<6>", "%r = tensor.insert %zero into %b[%c3] : t<6>", lambda a, b: changed(b, 3, 0)),
    "extract_slice": (
        "t<3>",
        "%r = tensor.extract_slice %a[2, %c1] [1, 3] [1, 2] : t<?x6> to t<3>",
        lambda a, b: a[2, 1::2],
    ),
    "insert_slice": (
        "t<?x6>",
        "%r = tensor.insert_slice %b into %a[%c1, 0] [1, 6] [1, 1] : t<6> into t<?x6>",
        lambda a, b: changed(a, 1, b),
    ),
    "insert_slice of itself": (
        "t<6>",
        """%t = arith.negf %b : t<6> %s = tensor.extract_slice %t[0] [5] [1] : t<6> to t<5>
        %r = tensor.insert_slice %s into %t[1] [5] [1] : t<5> into t<6>""",
        lambda a, b: -b[[0, 0, 1, 2, 3, 4]],
    ),
    "a slice that is changed and put back": (
        "t<6>",
        """%t = arith.negf %b : t<6> %s = tensor.extract_slice %t[2] [3] [1] : t<6> to t<3>
        %u = tensor.insert %zero into %s[%c1] : t<3> %r = tensor.insert_slice %u into %t[2] [3] [1] : t<3> into t<6>""",
        lambda a, b: changed(-b, 3, 0),
    ),
    "a slice that is changed and put elsewhere": (
        "t<6>",
        """%t = arith.negf %b : t<6> %s = tensor.extract_slice %t[3] [3] [1] : t<6> to t<3>
        %u = tensor.insert %zero into %s[%c1] : t<3> %r = tensor.insert_slice %u into %t[0] [3] [1] : t<3> into t<6>""",
        lambda a, b: changed(-b[[3, 4, 5, 3, 4, 5]], 1, 0),
    ),
    "expand_shape": (
        "t<?x2x3>",
        ROW + "%r = tensor.expand_shape %a [[0], [1, 2]] output_shape [%n, 2, 3] : t<?x6> into t<?x2x3>",
        lambda a, b: a.reshape(4, 2, 3),
    ),
    "collapse_shape of a slice": (
        "t<?>",
        ROW
        + """%s = tensor.extract_slice %a[0, 1] [%n, 2] [1, 3] : t<?x6> to t<?x2>
        %r = tensor.collapse_shape %s [[0, 1]] : t<?x2> into t<?>""",
        lambda a, b: a[:, 1::3].ravel(),
    ),
    "reshape": (
        "t<?x?>",
        ROW
        + """%shape = tensor.from_elements %c6, %n : tensor<2xindex> %t = arith.negf %a : t<?x6>
        %s = tensor.reshape %t(%shape) : (t<?x6>, tensor<2xindex>) -> t<?x?> %r = arith.addf %s, %s : t<?x?>""",
        lambda a, b: -2 * a.reshape(6, 4),
    ),
    "pad": (
        "t<?x7>",
        f"%r = tensor.pad %a low[%c2, -1] high[1, 2] {ZERO} : t<?x6> to t<?x7>",
        lambda a, b: np.pad(a[:, 1:], ((2, 1), (0, 2))),
    ),
    "concat": (
        "t<?x6>",
        """%row = tensor.expand_shape %b [[0, 1]] output_shape [1, 6] : t<6> into t<1x6> %none = tensor.empty() : t<0x6>
        %r = tensor.concat dim(0) %a, %row, %a, %none : (t<?x6>, t<1x6>, t<?x6>, t<0x6>) -> t<?x6>""",
        lambda a, b: np.vstack([a, b, a]),
    ),
    "arith and math": (
        "t<6>",
        """%one = arith.constant dense<1.0> : t<6> %root = math.sqrt %b : t<6> %less = arith.cmpf olt, %b, %one : t<6>
        %r = arith.select %less, %root, %one : tensor<6xi1>, t<6>""",
        lambda a, b: np.where(b < 1, np.sqrt(b), 1),
    ),
    "bitcast": ("tensor<6xi32>", "%r = tensor.bitcast %b : t<6> to tensor<6xi32>", lambda a, b: b.view(np.int32)),
    "a changed constant": (
        "t<3>",
        """%k = arith.constant dense<[1.0, 2.0, 3.0]> : t<3> %t = tensor.insert %zero into %k[%c1] : t<3>
        %r = arith.addf %t, %k : t<3>""",
        lambda a, b: [2, 2, 6],
    ),
    "an old value": (
        "t<6>",
        "%t = arith.negf %b : t<6> %u = tensor.insert %zero into %t[%c1] : t<6> %r = arith.subf %u, %t : t<6>",
        lambda a, b: changed(0 * b, 1, b[1]),
    ),
    "transfers": (
        "t<6>",
        """%v = vector.transfer_read %a[%c1, %c0], %zero : t<?x6>, vector<4xf32>
        %r = vector.transfer_write %v, %b[%c3] : vector<4xf32>, t<6>""",
        lambda a, b: [*b[:3], *a[1, :3]],
    ),
    "buffers": (
        "t<6>",
        """%m = bufferization.to_buffer %b : t<6> to m<6> %old = bufferization.to_tensor %m : m<6> to t<6>
        %copy = bufferization.alloc_tensor() copy(%old) : t<6> %twice = arith.addf %b, %b : t<6>
        bufferization.materialize_in_destination %twice in writable %m : (t<6>, m<6>) -> ()
        %clone = bufferization.clone %m : m<6> to m<6> %new = bufferization.to_tensor %clone : m<6> to t<6>
        %r = arith.addf %copy, %new : t<6>""",
        lambda a, b: 3 * b,
    ),
    "forall": (
        "t<?x6>",
        ROW
        + """%r = scf.forall (%i) in (%n) shared_outs(%o = %a) -> t<?x6> {
            %row = tensor.extract_slice %o[%i, 0] [1, 6] [1, 1] : t<?x6> to t<6> %sum = arith.addf %row, %b : t<6>
            scf.forall.in_parallel {
              tensor.parallel_insert_slice %sum into %o[%i, 0] [1, 6] [1, 1] : t<6> into t<?x6> } }""",
        lambda a, b: a + b,
    ),
    "a loop that starts afresh": (
        "t<6>",
        """%t = arith.negf %b : t<6> %r = scf.for %i = %c0 to %c3 step %c1 iter_args(%sum = %b) -> t<6> {
            %u = tensor.insert %zero into %t[%i] : t<6> %next = arith.addf %sum, %u : t<6> scf.yield %next : t<6> }""",
        lambda a, b: b * [-1, -1, -1, -2, -2, -2],
    ),
    "a loop that ends on data": (
        "t<6>",
        """%limit = arith.constant 20.0 : f32 %r = scf.while (%t = %b) : (t<6>) -> t<6> {
            %twice = arith.addf %t, %t : t<6> %x = tensor.extract %twice[%c0] : t<6>
            %more = arith.cmpf olt, %x, %limit : f32 scf.condition(%more) %twice : t<6>
        } do { ^bb0(%t: t<6>): scf.yield %t : t<6> }""",
        lambda a, b: b * 2 ** np.ceil(np.log2(20 / b[0])),
    ),
    "rank and poison": (
        "t<6>",
        """%rank = tensor.rank %a : t<?x6> %none = ub.poison : t<6>
        %t = linalg.copy ins(%b : t<6>) outs(%none : t<6>) -> t<6>
        %r = tensor.insert %zero into %t[%rank] : t<6>""",
        lambda a, b: changed(b, 2, 0),
    ),
    "a switch": (
        "t<6>",
        ROW
        + """%r = scf.index_switch %n -> t<6> case 4 { %t = arith.negf %b : t<6> scf.yield %t : t<6> }
        default { scf.yield %b : t<6> }""",
        lambda a, b: -b,
    ),
    "a loop that exchanges two": (
        "t<?x6>",
        """%t = arith.negf %a : t<?x6>
        %r, %s = scf.for %i = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %t) -> (t<?x6>, t<?x6>) {
            scf.yield %q, %p : t<?x6>, t<?x6> }""",
        lambda a, b: -a,
    ),
    "a selection of a whole tensor": (
        "t<6>",
        """%t = arith.negf %b : t<6> %x = tensor.extract %b[%c0] : t<6> %above = arith.cmpf ogt, %x, %zero : f32
        %r = arith.select %above, %t, %b : t<6>""",
        lambda a, b: -b,
    ),
    "a gather": (
        "t<6>",
        """%at = arith.constant dense<[5, 0]> : vector<2xi32> %on = arith.constant dense<true> : vector<2xi1>
        %off = arith.constant dense<0.0> : vector<2xf32>
        %v = vector.gather %b[%c0] [%at], %on, %off
            : t<6>, vector<2xi32>, vector<2xi1>, vector<2xf32> into vector<2xf32>
        %r = vector.transfer_write %v, %b[%c1] : vector<2xf32>, t<6>""",
        lambda a, b: b[[0, 5, 0, 3, 4, 5]],
    ),
    "a resource": (
        "t<2>",
        "%r = arith.constant dense_resource<w> : t<2>",
        lambda a, b: [1, -2],
    ),
    "a branch that chooses a size": (
        "t<?>",
        ROW
        + """%short = arith.cmpi slt, %n, %c6 : index %r = scf.if %short -> t<?> {
            %s = tensor.extract_slice %b[0] [%n] [1] : t<6> to t<?> scf.yield %s : t<?>
        } else { %s = tensor.cast %b : t<6> to t<?> scf.yield %s : t<?> }""",
        lambda a, b: b[:4],
    ),
}


def program(name):
    type, body, _ = CASES[name]
    return function("%a: t<?x6>, %b: t<6>", type, f"{body}\nreturn %r : {type}") + RESOURCES


@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")  # Some of these run in order.
@pytest.mark.parametrize("name", CASES)
def test_gives_what_numpy_does(device, name):
    a, b = numbers((4, 6), 6)
    np.testing.assert_allclose(run(device, program(name), a, b), CASES[name][2](a, b), rtol=1e-6)


def test_a_loop_inserts_in_place():
    body = """%r = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %b) -> t<6> {
            %odd = arith.index_cast %i : index to i1
            %u = scf.if %odd -> t<6> { %v = tensor.insert %zero into %t[%i] : t<6> scf.yield %v : t<6>
            } else { scf.yield %t : t<6> }
            scf.yield %u : t<6> }
        return %r : t<6>"""
    assert temporaries(function("%b: t<6>", "t<6>", body)) == []


def test_forall_stays_parallel_and_works_in_place():
    loops = [op for op in fused(program("forall")).body.operations if op.name == "scf.for"]
    assert [loop.get("spvbin.parallel") for loop in loops] == [True, True] and temporaries(program("forall")) == []


SUM = function("%a: t<?>, %b: t<?>", "t<?>", "%r = arith.addf %a, %b : t<?> return %r : t<?>")


@pytest.mark.parametrize(("text", "shapes"), [(SUM, [3, 4]), (SUM, [4, 3]), (program("cast"), [(5, 6), 6])])
def test_the_host_refuses_sizes_that_differ(device, text, shapes):
    with pytest.raises(spvbin.SpvbinError, match="at line 2 differ in size"):
        device.run(build(text), *numbers(*shapes))


def test_a_reduction_over_nothing_gives_its_initial_value(device):
    body = f"%r = {generic('ik', ['%a[k, i] t<?x6>'], '%b[i] t<6>', 'addf(%old, %x0)')} return %r : t<6>"
    a, b = numbers((0, 6), 6)
    np.testing.assert_array_equal(run(device, function("%a: t<?x6>, %b: t<6>", "t<6>", body), a, b), b)


def test_a_tensor_that_grows_in_a_loop_is_refused():
    body = """%r = scf.for %i = %c0 to %c6 step %c1 iter_args(%t = %a) -> t<?> {
        %u = tensor.concat dim(0) %t, %b : (t<?>, t<2>) -> t<?> scf.yield %u : t<?> }
        return %r : t<?>"""
    assert_refused(function("%a: t<?>, %b: t<2>", "t<?>", body), "must keep its size", "scf.for")
