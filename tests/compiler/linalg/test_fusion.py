"""Fusion removes the temporaries that it should, and keeps those whose operands are overwritten too early."""

import numpy as np
import pytest

from tests.compiler.kernels import build, kernel
from tests.compiler.linalg.harness import function, fused, generic, numbers, run, temporaries

SIZE = "%n = memref.dim %a, %c0 : m<?x?>\n"
LINE = "m<?, strided<[?], offset: ?>>"
RUN = "m<?, strided<[1], offset: ?>>"


def new(loops, inputs, output, formula):
    """A generic into a new temporary, which starts at zero. Each dynamic size is %n."""
    name, type = output.partition("[")[0], output.rpartition(" ")[2]
    start = f"{name} = memref.alloc({', '.join(['%n'] * type.count('?'))}) : {type}\n"
    return f"{start}linalg.fill ins(%zero : f32) outs({name} : {type})\n{generic(loops, inputs, output, formula)}\n"


def check(device, arguments, body, arrays, meaning, left):
    """`meaning` changes the arrays as the function must, and `left` has the shapes of the temporaries that stay."""
    text, expected = function(arguments, "", f"{body}\nreturn"), [array.astype(float) for array in arrays]
    assert temporaries(text) == left
    device.run(build(text), *arrays)
    meaning(*expected)
    for array, wanted in zip(arrays, expected, strict=True):
        np.testing.assert_allclose(array, wanted, rtol=1e-4, atol=1e-5)


def test_all_pairs_are_never_stored_and_share_their_weights(device):
    body = "%n = memref.dim %p, %c0 : m<?x3>\n"
    body += new("hij", ["%p[i, j] m<?x3>", "%p[h, j] m<?x3>"], "%d[h, i, j] m<?x?x3>", "subf(%x0, %x1)")
    body += new("ijk", ["%d[i, j, k] m<?x?x3>"], "%s[i, j] m<?x?>", "addf(%old, mulf(%x0, %x0))")
    body += new("ij", ["%s[i, j] m<?x?>"], "%w[i, j] m<?x?>", "exp(negf(%x0))")
    body += new("hij", ["%d[h, i, j] m<?x?x3>", "%w[h, i] m<?x?>"], "%f[h, i, j] m<?x?x3>", "mulf(%x0, %x1)")
    body += generic("ikj", ["%f[i, k, j] m<?x?x3>"], "%out[i, j] m<?x3>", "addf(%old, %x0)")

    def meaning(p, out):
        d = p - p[:, None]
        out += (d * np.exp(-(d * d).sum(2, keepdims=True))).sum(1)

    check(device, arguments := "%p: m<?x3>, %out: m<?x3>", body, numbers((9, 3), (9, 3)), meaning, [])
    assert sum(op.name == "math.exp" for op in fused(function(arguments, "", body + "return")).walk()) == 1


def test_softmax_stores_only_a_number_for_each_row(device):
    body = "%r = linalg.softmax dimension(1) ins(%a : t<5x40>) outs(%a : t<5x40>) -> t<5x40> return %r : t<5x40>"
    text, (a,) = function("%a: t<5x40>", "t<5x40>", body), numbers((5, 40))
    assert temporaries(text) == [(5,), (5,)]
    np.testing.assert_allclose(run(device, text, a), np.exp(a) / np.exp(a).sum(1, keepdims=True), rtol=1e-5)


@pytest.mark.parametrize(("formula", "left"), [("%x0", []), ("sqrt(%x0)", [(None, None)])])
def test_a_product_takes_in_a_transpose_and_its_epilogue_but_recomputes_nothing(device, formula, left):
    body = SIZE + new("ij", ["%a[j, i] m<?x?>"], "%t[i, j] m<?x?>", formula)
    body += new("ijk", ["%t[i, k] m<?x?>", "%a[k, j] m<?x?>"], "%p[i, j] m<?x?>", "addf(%old, mulf(%x0, %x1))")
    body += generic("ij", ["%p[i, j] m<?x?>"], "%b[i, j] m<?x?>", "subf(%old, %x0)")

    def meaning(a, b):
        b -= (np.sqrt(a.T) if left else a.T) @ a

    check(device, "%a: m<?x?>, %b: m<?x?>", body, numbers((7, 7), (7, 7)), meaning, left)


@pytest.mark.parametrize(("source", "target", "left"), [(0, 0, 0), (0, 3, 0), (3, 0, 0), (0, 1, 1), (2, 0, 1)])
def test_an_assignment_keeps_its_temporary_only_where_the_sides_overlap_askew(device, source, target, left):
    type = "m<3, strided<[1], offset: {}>>".format
    body = f"""%s = memref.subview %a[{source}] [3] [1] : m<6> to {type(source)}
        %d = memref.subview %a[{target}] [3] [1] : m<6> to {type(target)}
        {new("i", [f"%s[i] {type(source)}"], "%t[i] m<3>", "negf(%x0)")}
        linalg.copy ins(%t : m<3>) outs(%d : {type(target)})"""

    def meaning(a):
        a[target : target + 3] = -a[source : source + 3]

    check(device, "%a: m<6>", body, numbers(6), meaning, [(3,)] * left)


def test_only_the_small_operands_of_an_overlapping_update_are_copied(device):
    body = f"""{SIZE} scf.for %k = %c0 to %n step %c1 {{
        %row = memref.subview %a[%k, 0] [1, %n] [1, 1] : m<?x?> to {RUN}
        %column = memref.subview %a[0, %k] [%n, 1] [1, 1] : m<?x?> to {LINE}
        {new("ij", [f"%column[i] {LINE}", f"%row[j] {RUN}"], "%t[i, j] m<?x?>", "mulf(%x0, %x1)")}
        {new("ij", ["%a[i, j] m<?x?>", "%t[i, j] m<?x?>"], "%u[i, j] m<?x?>", "minimumf(%x0, sqrt(%x1))")}
        linalg.copy ins(%u : m<?x?>) outs(%a : m<?x?>) }}"""

    def meaning(a):
        for k in range(len(a)):
            a[:] = np.minimum(a, np.sqrt(a[:, k, None] * a[k]))

    check(device, "%a: m<?x?>", body, numbers((6, 6)), meaning, [(None,), (None,)])


def test_a_reduction_stays_before_a_write_to_what_it_is_made_from(device):
    body = SIZE + new("ij", ["%a[i, j] m<?x?>"], "%t[i, j] m<?x?>", "mulf(%x0, %x0)")
    body += new("ik", ["%t[i, k] m<?x?>"], "%s[i] m<?>", "addf(%old, %x0)")
    body += "linalg.fill ins(%zero : f32) outs(%a : m<?x?>)"
    body += generic("i", ["%s[i] m<?>"], "%b[i] m<?>", "sqrt(%x0)")

    def meaning(a, b):
        b[:], a[:] = np.linalg.norm(a, axis=1), 0

    check(device, "%a: m<?x?>, %b: m<?>", body, numbers((6, 6), 6), meaning, [(None,)])


def test_an_update_that_overlaps_stores_its_result_and_none_of_its_terms(device):
    body = SIZE + new("ij", ["%a[j, i] m<?x?>"], "%s[i, j] m<?x?>", "negf(%x0)")
    body += new("ij", ["%a[j, i] m<?x?>"], "%t[i, j] m<?x?>", "sqrt(%x0)")
    body += new("ij", ["%s[i, j] m<?x?>", "%t[i, j] m<?x?>"], "%u[i, j] m<?x?>", "mulf(%x0, %x1)")
    body += "linalg.copy ins(%u : m<?x?>) outs(%a : m<?x?>)"

    def meaning(a):
        a[:] = -(a.T**1.5)

    check(device, "%a: m<?x?>", body, numbers((6, 6)), meaning, [(None, None)])


@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
def test_a_sum_over_a_growing_slice_needs_no_memory(device):
    body = f"""{SIZE} scf.for %i = %c0 to %n step %c1 {{
        %row = memref.subview %a[%i, 0] [1, %i] [1, 1] : m<?x?> to {RUN}
        %head = memref.subview %x[%c0] [%i] [1] : m<?> to {RUN}
        {new("i", [f"%row[i] {RUN}", f"%head[i] {RUN}"], "%t[i] m<?>", "mulf(%x0, %x1)").replace("(%n)", "(%i)")}
        {new("k", ["%t[k] m<?>"], "%s[] m<>", "addf(%old, %x0)")}
        %sum = memref.load %s[] : m<> memref.store %sum, %x[%c0] : m<?> }}"""

    def meaning(a, x):
        for i in range(len(a)):
            x[0] = a[i, :i] @ x[:i]

    check(device, "%a: m<?x?>, %x: m<?>", body, numbers((6, 6), 6), meaning, [])


def test_a_loop_that_yields_new_arrays_carries_one_buffer(device):
    body = f"""{SIZE} %r = scf.for %k = %c0 to %n step %c1 iter_args(%x = %a) -> m<?x?> {{
        {new("ij", ["%x[i, j] m<?x?>", "%a[j, i] m<?x?>"], "%y[i, j] m<?x?>", "addf(%x0, %x1)")}
        scf.yield %y : m<?x?> }}
        linalg.copy ins(%r : m<?x?>) outs(%b : m<?x?>)"""

    def meaning(a, b):
        b[:] = a + len(a) * a.T

    check(device, "%a: m<?x?>, %b: m<?x?>", body, numbers((5, 5), (5, 5)), meaning, [(None, None)])


def test_a_recomputed_product_rounds_alike_everywhere(device):
    body = new("i", ["%a[i] m<64>"], "%t[i] m<64>", "mulf(%x0, %x0)")
    body += new("k", ["%t[k] m<64>"], "%top[] m<>", "maximumf(%old, %x0)")
    body += generic("i", ["%top[] m<>", "%t[i] m<64>"], "%b[i] m<64>", "subf(%x0, %x1)")
    text, (a, b) = function("%a: m<64>, %b: m<64>", "", f"{body} return"), numbers(64, 64)
    device.run(module := build(text), a, b)
    assert temporaries(text) == [] and b.min() == 0 and "Fma" not in str(module.instructions)


def test_a_copy_of_workgroup_memory_is_not_put_off_past_a_barrier(device):
    shared = "memref<9xindex, #gpu.address_space<workgroup>>"
    body = f"""%next = arith.addi %i, %c1 : index
        memref.store %i, %s[%i] : {shared} memref.store %c8, %s[%c8] : {shared} gpu.barrier
        %t = memref.alloc() : memref<1xindex>
        affine.for %j = 0 to 1 {{ %v = memref.load %s[%next] : {shared} memref.store %v, %t[%j] : memref<1xindex> }}
        gpu.barrier memref.store %c0, %s[%i] : {shared} gpu.barrier
        %w = memref.load %t[%c0] : memref<1xindex> memref.store %w, %out[%i] : memref<8xindex>"""
    out = np.zeros(8, np.int32)
    device.run(build(kernel("%out: memref<8xindex>", body, size=8, clauses=f"workgroup(%s: {shared})")), out, groups=1)
    np.testing.assert_array_equal(out, np.arange(1, 9))


def test_a_long_chain_is_fused_in_long_pieces():
    steps = "".join(f"%t{at + 1} = arith.addf %t{at}, %t0 : t<9>\n" for at in range(300))
    assert len(temporaries(function("%t0: t<9>", "t<9>", f"{steps} return %t300 : t<9>"))) < 6
