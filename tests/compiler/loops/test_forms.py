"""Everything that a loop kernel may hold: each kind of loop, views, vectors, atomics, images, linalg's output."""

import numpy as np
import pytest

from tests.compiler.kernels import assert_refused
from tests.compiler.loops.harness import (
    assert_runs_like,
    assert_simulates_like,
    build,
    function,
    numbers,
    outcome,
    transformed,
)
from tests.support import tool

ROW = "memref<40xi32>"
SCATTER = f"""%j = memref.load %order[%i] : {ROW}
    %at = arith.index_cast %j : i32 to index
    %v = memref.load %a[%i] : {ROW}
    memref.store %v, %b[%at] : {ROW}"""


@pytest.mark.parametrize(
    "loop",
    [
        "affine.parallel (%i) = (0) to (40)",
        "scf.parallel (%i) = (%c0) to (%c40) step (%c1)",
        "scf.forall (%i) in (40)",
    ],
)
def test_a_loop_declared_parallel_is_believed(device, loop):
    text = function(f"%order: {ROW}, %a: {ROW}, %b: {ROW}", f"{loop} {{ {SCATTER} }}")
    order = np.random.default_rng(1).permutation(40).astype(np.int32)
    assert outcome(text) == "grid"
    assert_runs_like(device, text, lambda order, a, b: b.put(order, a), [order, numbers(40), numbers(40)])


def test_a_parallel_loop_promises_nothing_about_its_next_run(device):
    text = function(
        f"%order: {ROW}, %b: {ROW}",
        f"""scf.for %t = %c0 to %c3 step %c1 {{ scf.forall (%i) in (40) {{
            %turned = affine.apply affine_map<(i, t) -> ((i + t) mod 40)>(%i, %t)
            %j = memref.load %order[%turned] : {ROW}
            %at = arith.index_cast %j : i32 to index
            %v = memref.load %b[%at] : {ROW}
            %w = arith.addi %v, %v : i32
            memref.store %w, %b[%at] : {ROW} }} }}""",
    )
    assert outcome(text) == "one workgroup"
    assert_runs_like(device, text, lambda _, b: b.__imul__(8), [np.arange(40, dtype=np.int32), numbers(40)])


def test_a_parallel_loop_shares_one_allocated_counter(device):
    text = function(
        f"%a: {ROW}",
        f"""%zero = arith.constant 0 : i32 %one = arith.constant 1 : i32
        %count = memref.alloca() : memref<i32>
        memref.store %zero, %count[] : memref<i32>
        scf.forall (%i) in (40) {{
            %ticket = memref.atomic_rmw addi %one, %count[] : (i32, memref<i32>) -> i32
            %at = arith.index_cast %ticket : i32 to index
            memref.store %ticket, %a[%at] : {ROW} }}""",
    )
    assert_runs_like(device, text, lambda a: np.copyto(a, range(40)), [numbers(40)])


def test_each_parallel_iteration_has_the_workgroup_memory_that_it_allocates():
    cell = "memref<2xi32, #gpu.address_space<workgroup>>"
    text = function(
        f"%a: {ROW}, %b: {ROW}, %first: index, %second: index",
        f"""scf.forall (%i) in (40) {{
            %cell = memref.alloc() : {cell}
            %v = memref.load %a[%i] : {ROW}
            memref.store %v, %cell[%first] : {cell}
            %w = memref.load %cell[%second] : {cell}
            memref.store %w, %b[%i] : {ROW} }}""",
    )
    assert_simulates_like(text, lambda a, b, *_: np.copyto(b, a), [numbers(40), numbers(40), 1, 1])


SUM = "scf.reduce(%v : f32) { ^bb0(%l: f32, %r: f32): %s = arith.addf %l, %r : f32 scf.reduce.return %s : f32 }"
REDUCTIONS = {
    "affine": ('affine.parallel (%i) = (0) to (300) reduce ("addf") -> f32 { LOAD affine.yield %v : f32 }', np.sum),
    "maximum": ('affine.parallel (%i) = (0) to (300) reduce ("maximumf") -> f32 { LOAD affine.yield %v : f32 }', max),
    "scf": (
        f"scf.parallel (%i) = (%c0) to (%c300) step (%c1) init (%one) -> f32 {{ LOAD {SUM} }}",
        lambda a: sum(a) + 1,
    ),
    "reassoc": (
        """scf.for %i = %c0 to %c300 step %c1 iter_args(%t = %one) -> f32 { LOAD
        %s = arith.addf %t, %v fastmath<reassoc> : f32 scf.yield %s : f32 }""",
        lambda a: sum(a) + 1,
    ),
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_that_may_be_reordered_is_shared_by_a_workgroup(device, name):
    loop, reduce = REDUCTIONS[name]
    loop = loop.replace("LOAD", "%v = memref.load %a[%i] : memref<300xf32>")
    body = f"%one = arith.constant 1.0 : f32 %total = {loop} memref.store %total, %out[] : memref<f32>"
    text = function("%a: memref<300xf32>, %out: memref<f32>", body)
    assert outcome(text) == "one workgroup"
    arguments = [numbers(300, dtype=np.float32), np.zeros((), np.float32)]
    assert_runs_like(device, text, lambda a, out: out.fill(reduce(a)), arguments)


@pytest.mark.parametrize(
    ("offset", "expected"), [(0, "grid"), (20, "grid"), (19, "one invocation"), (1, "one invocation")]
)
def test_views_of_one_argument_are_compared_element_by_element(device, offset, expected):
    low, high = "memref<20xi32, strided<[1]>>", f"memref<20xi32, strided<[1], offset: {offset}>>"
    text = function(
        f"%a: {ROW}",
        f"""%low = memref.subview %a[0] [20] [1] : {ROW} to {low}
        %high = memref.subview %a[{offset}] [20] [1] : {ROW} to {high}
        affine.for %i = 0 to 20 {{
            %v = affine.load %low[%i] : {low}
            %w = arith.muli %v, %v : i32
            affine.store %w, %high[%i] : {high} }}""",
    )

    def reference(a):
        for i in range(20):
            a[offset + i : offset + i + 1] = a[i : i + 1] ** 2

    assert outcome(text) == expected
    assert_runs_like(device, text, reference, [numbers(40)])


VIEWS = {
    "transpose": ("memref.transpose %a (i, j) -> (j, i) : MATRIX to", "strided<[1, 6]>", np.transpose),
    "same": (
        "memref.reinterpret_cast %a to offset: [0], sizes: [6, 6], strides: [6, 1] : MATRIX to",
        "strided<[6, 1]>",
        lambda a: a,
    ),
    "folded": (
        "memref.reinterpret_cast %a to offset: [0], sizes: [6, 6], strides: [1, 1] : MATRIX to",
        "strided<[1, 1]>",
        lambda a: np.lib.stride_tricks.as_strided(a, (6, 6), (4, 4)),
    ),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_that_rearranges_its_memory_keeps_the_order(device, name):
    make, layout, view = VIEWS[name]
    type = f"memref<6x6xi32, {layout}>"
    body = f"""%view = {make} {type}
        affine.for %i = 0 to 6 {{ affine.for %j = 0 to 6 {{
            %v = affine.load %a[%i, %j] : MATRIX
            %w = affine.load %view[%i, %j] : {type}
            %s = arith.addi %v, %w : i32
            affine.store %s, %view[%i, %j] : {type} }} }}"""

    def reference(a):
        for at in np.ndindex(6, 6):
            view(a)[at] += a[at]

    text = function("%a: MATRIX", body).replace("MATRIX", "memref<6x6xi32>")
    assert_runs_like(device, text, reference, [numbers(6, 6)])


def test_reshaped_views_are_spread(device):
    text = function(
        "%a: memref<5x8xi32>",
        f"""%flat = memref.collapse_shape %a [[0, 1]] : memref<5x8xi32> into {ROW}
        %cube = memref.expand_shape %flat [[0, 1]] output_shape [10, 4] : {ROW} into memref<10x4xi32>
        affine.for %i = 0 to 10 {{ affine.for %j = 0 to 4 {{
            %v = affine.load %flat[%i * 4 + %j] : {ROW}
            %w = arith.addi %v, %v : i32
            affine.store %w, %cube[%i, %j] : memref<10x4xi32> }} }}""",
    )
    assert outcome(text) == "grid"
    assert_runs_like(device, text, lambda a: a.__imul__(2), [numbers(5, 8)])


def test_buffers_that_swap_roles_keep_the_order(device):
    text = function(
        f"%a: {ROW}, %b: {ROW}",
        f"""%last:2 = scf.for %t = %c0 to %c3 step %c1 iter_args(%from = %a, %to = %b) -> ({ROW}, {ROW}) {{
            scf.for %i = %c0 to %c40 step %c1 {{
                %mirror = arith.subi %c39, %i : index
                %v = memref.load %from[%mirror] : {ROW}
                %w = arith.addi %v, %v : i32
                memref.store %w, %to[%i] : {ROW} }}
            scf.yield %to, %from : {ROW}, {ROW} }}""",
    )

    def reference(a, b):
        a[:], b[:] = a * 4, a[::-1] * 8

    assert_runs_like(device, text, reference, [numbers(40), numbers(40)])


@pytest.mark.parametrize(("step", "expected"), [(4, "grid"), (3, "one invocation")])
def test_vector_accesses_count_with_all_their_lanes(device, step, expected):
    text = function(
        f"%a: {ROW}",
        f"""scf.for %i = %c0 to %c37 step %c{step} {{
            %v = vector.load %a[%i] : {ROW}, vector<4xi32>
            %w = arith.addi %v, %v : vector<4xi32>
            vector.transfer_write %w, %a[%i] : vector<4xi32>, {ROW} }}""",
    )

    def reference(a):
        for i in range(0, 37, step):
            a[i : i + 4] *= 2

    assert outcome(text) == expected
    assert_runs_like(device, text, reference, [numbers(40)])


def histogram(kind, element, after=""):
    return function(
        f"%a: memref<300xi32>, %bins: memref<4x{element}>, %old: memref<300x{element}>",
        f"""%one = arith.constant {"1.0" if element == "f32" else 1} : {element}
        affine.for %i = 0 to 300 {{
            %v = affine.load %a[%i] : memref<300xi32>
            %j = arith.index_cast %v : i32 to index
            %bin = arith.andi %j, %c3 : index
            %was = memref.atomic_rmw {kind} %one, %bins[%bin] : ({element}, memref<4x{element}>) -> {element}
            {after} }}""",
    )


def test_atomic_updates_are_spread_only_where_their_order_cannot_show(device):
    def count(a, bins, old):
        np.add.at(bins, a & 3, 1)

    def take_tickets(a, bins, old):
        for i, bin in enumerate(a & 3):
            old[i] = bins[bin]
            bins[bin] += 1

    tickets = histogram("addi", "i32", "affine.store %was, %old[%i] : memref<300xi32>")
    assert outcome(histogram("addi", "i32")) == outcome(histogram("addf", "f32")) == "grid"
    assert outcome(histogram("addf", "f32"), strict_float=True) == outcome(tickets) == "one invocation"
    assert_runs_like(device, histogram("addi", "i32"), count, [numbers(300), numbers(4), numbers(300)])
    assert_runs_like(device, tickets, take_tickets, [numbers(300), numbers(4), numbers(300)])


def test_images_are_read_and_written(device):
    image = "memref<9x14xf32, #spirv.storage_class<Image>>"
    text = function(
        f"%a: {image}, %b: {image}, %c: memref<9x14xf32>",
        f"""affine.for %i = 0 to 9 {{ affine.for %j = 0 to 14 {{
            %v = affine.load %a[%i, 13 - %j] : {image}
            affine.store %v, %b[%i, %j] : {image}
            affine.store %v, %c[%i, %j] : memref<9x14xf32> }} }}""",
    )

    def reference(a, b, c):
        b[:] = c[:] = a[:, ::-1]

    assert outcome(text) == "grid"
    assert_runs_like(device, text, reference, list(numbers(3, 9, 14, dtype=np.float32)))


def test_copies_tables_and_temporaries_are_spread(device):
    text = f"memref.global constant @table : {ROW} = dense<{list(range(40))}>\n" + function(
        f"%a: {ROW}, %b: {ROW}",
        f"""%table = memref.get_global @table : {ROW}
        %temporary = memref.alloc() : {ROW}
        memref.copy %a, %temporary : {ROW} to {ROW}
        memref.copy %table, %a : {ROW} to {ROW}
        memref.copy %temporary, %b : {ROW} to {ROW}
        memref.dealloc %temporary : {ROW}""",
    )

    def reference(a, b):
        b[:], a[:] = a, range(40)

    assert outcome(text) == "grid"
    assert_runs_like(device, text, reference, [numbers(40), numbers(40)])


def test_a_copy_between_views_that_overlap_keeps_its_order():
    low, high = "memref<39xi32, strided<[1]>>", "memref<39xi32, strided<[1], offset: 1>>"
    text = function(
        f"%a: {ROW}",
        f"""%low = memref.subview %a[0] [39] [1] : {ROW} to {low}
        %high = memref.subview %a[1] [39] [1] : {ROW} to {high}
        memref.copy %high, %low : {high} to {low}""",
    )
    assert_simulates_like(text, lambda a: np.copyto(a[:-1], a[1:]), [numbers(40)])


def test_each_call_has_its_own_temporary():
    helper = f"""func.func private @move(%from: {ROW}, %to: {ROW}) {{
        %temporary = memref.alloc() : {ROW}
        memref.copy %from, %temporary : {ROW} to {ROW}
        memref.copy %temporary, %to : {ROW} to {ROW}
        return }}"""
    calls = (f"func.call @move({pair}) : ({ROW}, {ROW}) -> ()" for pair in ("%b, %c", "%a, %b"))
    text = helper + function(f"%a: {ROW}, %b: {ROW}, %c: {ROW}", "\n".join(calls))

    def reference(a, b, c):
        c[:] = b
        b[:] = a

    assert outcome(text) == "grid"
    assert_simulates_like(text, reference, [row.copy() for row in numbers(3, 40)])


def test_a_memref_of_vectors_is_filled(device):
    text = function(
        "%a: memref<9xvector<4xi32>>",
        """%v = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
        affine.for %i = 0 to 9 { affine.store %v, %a[%i] : memref<9xvector<4xi32>> }""",
    )
    assert_runs_like(device, text, lambda a: np.copyto(a, [1, 2, 3, 4]), [numbers(9, 4)])


def test_what_a_loop_prints_comes_in_order():
    assert outcome(function("", 'affine.for %i = 0 to 40 { gpu.printf "%d", %i : index }')) == "one invocation"


def test_a_switch_between_nests_is_shown_as_mlir(device):
    copy = f"memref.copy %a, %b : {ROW} to {ROW} scf.yield"
    body = f"scf.index_switch %k case 1 {{ {copy} }} default {{ scf.yield }}"
    shown, _, _ = transformed(function(f"%k: index, %a: {ROW}, %b: {ROW}", body))
    reprinted = tool("mlir-opt", stdin=shown).stdout.decode()
    assert_runs_like(device, reprinted, lambda _, a, b: np.copyto(b, a), [1, numbers(40), np.zeros(40, np.int32)])


def test_a_while_loop_inside_stays_with_its_point(device):
    text = function(
        f"%a: {ROW}",
        f"""%zero = arith.constant 0 : i32 %seven = arith.constant 7 : i32
        affine.for %i = 0 to 40 {{
            %v = affine.load %a[%i] : {ROW}
            %r = scf.while (%x = %v) : (i32) -> i32 {{
                %low = arith.cmpi slt, %x, %zero : i32
                scf.condition(%low) %x : i32
            }} do {{ ^bb0(%x: i32): %y = arith.addi %x, %seven : i32 scf.yield %y : i32 }}
            affine.store %r, %a[%i] : {ROW} }}""",
    )
    assert outcome(text) == "grid"
    assert_runs_like(device, text, lambda a: np.copyto(a, a % 7, where=a < 0), [numbers(40)])


@pytest.mark.parametrize("loops", ["affine-loops", "loops", "parallel-loops"])
@pytest.mark.parametrize("shapes", [("9x12", "12x20", "9x20", "20"), ("?x?", "?x?", "?x?", "?")])
def test_a_layer_as_linalg_leaves_it_is_one_fused_nest(device, loops, shapes):
    a, b, c, bias = (f"memref<{shape}xf32>" for shape in shapes)
    source = f"""func.func @layer(%a: {a}, %b: {b}, %bias: {bias}, %c: {c}) {{
        %zero = arith.constant 0.0 : f32
        linalg.fill ins(%zero : f32) outs(%c : {c})
        linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c})
        linalg.generic {{indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>],
                         iterator_types = ["parallel", "parallel"]}} ins(%bias : {bias}) outs(%c : {c}) {{
        ^bb0(%x: f32, %y: f32):
            %sum = arith.addf %x, %y : f32
            %relu = arith.maximumf %sum, %zero : f32
            linalg.yield %relu : f32
        }}
        return }}"""
    text = tool("mlir-opt", f"--convert-linalg-to-{loops}", stdin=source).stdout.decode()
    shown, kernel, warned = transformed(text, workgroup_size=(16, 4, 1))  # A given size rules out staging.
    assert not warned
    assert "+" not in str(kernel["spvbin.grid"])  # It is that of the matmul alone.
    # In a whole tile the result is written once, or once for each alignment, and never read.
    assert shown.count("vector.transfer_write") == (2 if "?" in c else 1)
    assert "vector.transfer_read %arg3" not in shown
    arguments = [numbers(*shape, dtype=np.float32) for shape in [(9, 12), (12, 20), (20,), (9, 20)]]
    assert_runs_like(device, text, lambda a, b, bias, c: np.maximum(a @ b + bias, 0, out=c), arguments)


def test_a_kernel_without_loops_runs_once(device):
    body = f"%v = memref.load %a[%c0] : {ROW} %w = arith.addi %v, %v : i32 memref.store %w, %a[%c0] : {ROW}"
    text = function(f"%a: {ROW}", body)
    assert not transformed(text)[2]
    assert_runs_like(device, text, lambda a: a[:1].__imul__(2), [numbers(40)], workgroup_size=(8, 2, 2))
    device.run(build(function("", "")))


def test_an_invocation_id_is_refused():
    text = function("%a: memref<index>", "%id = gpu.thread_id x memref.store %id, %a[] : memref<index>")
    assert_refused(text, "no meaning in a loop kernel", "gpu.thread_id")


@pytest.mark.parametrize(("type", "dtype"), [("i8", np.int8), ("index", np.int32), ("i64", np.int64)])
@pytest.mark.parametrize(("name", "combine"), [("addi", np.add), ("minsi", np.minimum)])
def test_a_workgroup_reduces_integers_of_every_width(device, type, dtype, name, combine):
    text = function(
        f"%x: memref<300x{type}>, %out: memref<{type}>",
        f"""%start = memref.load %out[] : memref<{type}>
        %all = affine.for %i = 0 to 300 iter_args(%total = %start) -> {type} {{
          %v = affine.load %x[%i] : memref<300x{type}>
          %next = arith.{name} %total, %v : {type}
          affine.yield %next : {type} }}
        memref.store %all, %out[] : memref<{type}>""",
    )
    x = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 300, dtype)
    assert outcome(text) == "one workgroup"
    expected = combine.reduce(x, dtype=dtype, initial=3)
    assert_runs_like(device, text, lambda x, out: out.fill(expected), [x, np.array(3, dtype)], [None])
