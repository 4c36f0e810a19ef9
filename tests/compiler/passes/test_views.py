"""Layouts and chains of views, against NumPy's views of the same memory."""

import math
import random
from typing import NamedTuple

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from tests.compiler.kernels import assert_refused, build, kernel, loops, memref

MEMORY = 6000


class Chain(NamedTuple):
    """Lines of MLIR whose last value, `name`, is a view of the same elements as `array`."""

    lines: tuple
    name: str
    type: str
    array: np.ndarray

    def then(self, operation, array):
        """Apply an operation whose result has a dynamic layout; `{}` stands for the source."""
        name, type = f"%v{len(self.lines)}", any_layout(array.shape)
        line = f"{name} = {operation.format(self.name)} {type}"
        return Chain((*self.lines, line), name, type, array)


def any_layout(shape):
    return memref(shape, "i32", f"strided<[{', '.join('?' * len(shape))}], offset: ?>")


def number(rng, value):
    """A literal, or a value that is known only at run time."""
    return str(value) if rng.random() < 0.5 else f"%n{value + 9}"


def subview(rng, chain):
    offsets, sizes, steps, index = [], [], [], []
    for extent in chain.array.shape:
        first, step = rng.randrange(extent), rng.choice([1, 1, 2, 3, -1, -2])
        size = rng.randint(1, len(range(extent)[first::step]))
        offsets.append(f"%n{first + 9}" if first < 50 else str(first))
        sizes.append(size), steps.append(number(rng, step))
        last = first + size * step
        index.append(first if size == 1 and rng.random() < 0.6 else slice(first, last if last >= 0 else None, step))
    lists = " ".join(f"[{', '.join(map(str, items))}]" for items in (offsets, sizes, steps))
    return chain.then(f"memref.subview {{}}{lists} : {chain.type} to", chain.array[(*index, ...)])


def transpose(rng, chain):
    order = rng.sample(range(chain.array.ndim), chain.array.ndim)
    old, new = (", ".join(f"d{axis}" for axis in axes) for axes in (sorted(order), order))
    return chain.then(f"memref.transpose {{}} ({old}) -> ({new}) : {chain.type} to", chain.array.transpose(order))


def groups(rank, joined):
    """Reassociation of `rank` axes, of which `joined` and the next are one."""
    return [[axis, axis + 1] if axis == joined else [axis] for axis in range(rank) if axis != joined + 1]


def expand(rng, chain):
    shape, axis = list(chain.array.shape), rng.randrange(chain.array.ndim)
    outer = rng.choice([n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0])
    shape[axis : axis + 1] = outer, shape[axis] // outer
    operation = f"memref.expand_shape {{}} {groups(len(shape), axis)} output_shape {shape} : {chain.type} into"
    return chain.then(operation, chain.array.reshape(shape))


def collapse(rng, chain):
    shape, strides = list(chain.array.shape), chain.array.strides
    joinable = [axis for axis in range(len(shape) - 1) if strides[axis] == strides[axis + 1] * shape[axis + 1]]
    if not joinable:
        return chain
    axis = rng.choice(joinable)
    operation = f"memref.collapse_shape {{}} {groups(len(shape), axis)} : {chain.type} into"
    return chain.then(operation, chain.array.reshape(*shape[:axis], -1, *shape[axis + 2 :]))


def rebuild(rng, chain):
    """Take the view apart and put it together again."""
    rank, parts = chain.array.ndim, f"%m{len(chain.lines)}"
    types = ", ".join(["memref<i32>", *["index"] * (1 + 2 * rank)])
    line = f"{parts}:{2 + 2 * rank} = memref.extract_strided_metadata {chain.name} : {chain.type} -> {types}"
    strides = ", ".join(f"{parts}#{2 + rank + axis}" for axis in range(rank))
    layout = f"offset: [{parts}#1], sizes: {list(chain.array.shape)}, strides: [{strides}]"
    chain = chain._replace(lines=(*chain.lines, line))
    return chain.then(f"memref.reinterpret_cast {parts}#0 to {layout} : memref<i32> to", chain.array)


def random_root(rng, memory):
    """A view of `memory` with a random layout, its type, and the push constants that the type leaves open."""
    shape = [rng.randint(1, 6) for _ in range(rng.randint(1, 4))]
    order, strides, reach = rng.sample(range(len(shape)), len(shape)), [0] * len(shape), 1
    for axis in order:
        strides[axis] = reach * rng.choice([1, 1, -1])
        reach = reach * shape[axis] + rng.choice([0, 0, 1])
    offset = rng.randrange(5) - sum(s * (n - 1) for s, n in zip(strides, shape, strict=True) if s < 0)
    array = as_strided(memory[offset:], shape, [4 * stride for stride in strides])

    dynamic = []

    def spell(value):
        return str(value) if rng.random() < 0.5 else dynamic.append(value) or "?"

    start, sizes, steps = spell(offset), list(map(spell, shape)), list(map(spell, strides))
    return array, memref(sizes, "i32", f"strided<[{', '.join(steps)}], offset: {start}>"), dynamic


@pytest.mark.parametrize("seed", range(80))
def test_a_chain_of_views_reaches_numpys_elements(device, seed):
    rng, expected = random.Random(seed), np.arange(MEMORY, dtype=np.int32)
    array, type, dynamic = random_root(rng, expected)
    chain = Chain((), "%root", type, array).then(f"memref.cast {{}} : {type} to", array)
    for _ in range(rng.randint(0, 5)):
        if chain.array.ndim:
            chain = rng.choice([subview, subview, transpose, expand, collapse, collapse, rebuild])(rng, chain)
    shape = chain.array.shape
    negate = f"""%old = memref.load %view[AT] : {chain.type}
        memref.store %old, %seen[AT] : {memref(shape, "i32")}
        %new = arith.muli %old, %minus : i32
        memref.store %new, %view[AT] : {chain.type}"""
    signature = f"%view: {chain.type}, %seen: {memref(shape, 'i32')}"
    helper = f"func.func @negate({signature}) {{ %minus = arith.constant -1 : i32\n{loops(shape, negate)}\nreturn }}"
    numbers = "".join(f"%n{n + 9} = affine.apply affine_map<(i) -> (i + {n})>(%i)\n" for n in range(-9, 50))
    call = f"\nfunc.call @negate({chain.name}, %seen) : ({chain.type}, {memref(shape, 'i32')}) -> ()"
    text = kernel(
        f"%root: {type}, %seen: {memref(shape, 'i32')}", numbers + "\n".join(chain.lines) + call, before=helper
    )

    actual, seen = expected.copy(), np.zeros(math.prod(shape), np.int32)
    device.run(build(text), bindings={0: actual, 1: seen}, push=np.int32(dynamic).tobytes(), groups=1)

    np.testing.assert_array_equal(seen.reshape(shape), chain.array)
    chain.array[...] *= -1
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("shape", "layout", "symbols", "place"),
    [
        ((3, 5), "affine_map<(a, b) -> (b, a)>", [], lambda a, b: b * 3 + a),
        ((None, None), "affine_map<(a, b) -> (b, a)>", [3, 5], lambda a, b: b * 3 + a),
        ((3, 5), "strided<[0, 2], offset: 1>", [], lambda a, b: 2 * b + 1),
        ((3, 5), "affine_map<(a, b)[m, n] -> (a * m + b + n)>", [9, 4], lambda a, b: 9 * a + b + 4),
        (
            (3, 5),
            "affine_map<(a, b)[m] -> (a + b, b)>, affine_map<(a, b)[m] -> (a * m + b)>",
            [6],
            lambda a, b: (a + b) * 6 + b,
        ),
        ((3, 5), "affine_map<(a, b) -> ((b - a) mod 5, a ceildiv 2)>", [], lambda a, b: (b - a) % 5 * 2 + (a + 1) // 2),
        (
            (None, None),
            "affine_map<(a, b) -> (a floordiv 2, b floordiv 3, a mod 2, b mod 3)>",
            [3, 5],
            lambda a, b: np.ravel_multi_index((a // 2, b // 3, a % 2, b % 3), (2, 2, 2, 3)),
        ),
        (
            (3, 5),
            "affine_map<(a, b)[t] -> (b floordiv t, a, b mod t)>",
            [2],
            lambda a, b: np.ravel_multi_index((b // 2, a, b % 2), (3, 3, 2)),
        ),
    ],
)
def test_a_layout_places_each_element(device, shape, layout, symbols, place):
    type = memref(shape, "i32", layout)
    body = f"%v = memref.load %m[AT] : {type}\nmemref.store %v, %out[AT] : memref<3x5xi32>"
    out = np.zeros((3, 5), np.int32)
    module = build(kernel(f"%m: {type}, %out: memref<3x5xi32>", loops((3, 5), body)))
    bindings = {0: np.arange(100, dtype=np.int32), 1: out}
    device.run(module, bindings=bindings, push=np.int32(symbols).tobytes(), groups=1)
    np.testing.assert_array_equal(out, place(*np.indices((3, 5))))


def test_dynamic_shapes_collapse_without_division_and_expand_again(device):
    body = """%flat = memref.collapse_shape %a [[0, 1, 2]] : memref<?x?x?xf32> into memref<?xf32>
        %n = memref.dim %flat, %c0 : memref<?xf32>
        %half = arith.shrui %n, %c1 : index
        %pairs = memref.expand_shape %flat [[0, 1]] output_shape [%half, 2] : memref<?xf32> into memref<?x2xf32>
        memref.copy %pairs, %out : memref<?x2xf32> to memref<?x2xf32>"""
    module = build(kernel("%a: memref<?x?x?xf32>, %out: memref<?x2xf32>", body))
    a, out = np.arange(30, dtype=np.float32).reshape(3, 2, 5), np.zeros((15, 2), np.float32)
    device.run(module, a, out, groups=1)
    np.testing.assert_array_equal(out, a.reshape(15, 2))
    assert not module.find("OpSDiv")


def test_dim_takes_its_axis_at_run_time(device):
    body = "%n = memref.dim %a, %i : memref<?x4x?xf32>\nmemref.store %n, %out[%i] : memref<3xindex>"
    out = np.zeros(3, np.int32)
    device.run(
        build(kernel("%a: memref<?x4x?xf32>, %out: memref<3xindex>", body)), np.zeros((2, 4, 7), "f"), out, groups=3
    )
    assert out.tolist() == [2, 4, 7]


@pytest.mark.parametrize("steps", [0, 1, 4])
def test_a_loop_swaps_two_buffers(device, steps):
    body = """%r:2 = scf.for %t = %c0 to %steps step %c1 iter_args(%from = %a, %to = %b) -> (!m, !m) {
            affine.for %k = 0 to 5 {
              %v = affine.load %from[4 - %k] : !m
              %w = arith.addf %v, %v : f32
              affine.store %w, %to[%k] : !m
            }
            scf.yield %to, %from : !m, !m
        }
        %many = arith.cmpi sgt, %steps, %c1 : index
        %pick = arith.select %many, %r#1, %r#0 : !m
        memref.copy %pick, %out : !m to !m"""
    module = build("!m = memref<5xf32>\n" + kernel("%a: !m, %b: !m, %out: !m, %steps: index", body))
    a, b, out = np.arange(15, dtype=np.float32).reshape(3, 5)
    last = steps - (steps > 1)
    expected = a[:: (-1) ** last] * 2**last
    device.run(module, a, b, out, steps, groups=1)
    np.testing.assert_array_equal(out, expected)


def test_a_branch_chooses_between_views_of_one_buffer(device):
    body = """%first = arith.cmpi eq, %i, %c0 : index
        %line = scf.if %first -> !line {
          %row = memref.reinterpret_cast %a to offset: [%c3], sizes: [3], strides: [%c1] : memref<3x3xf32> to !line
          scf.yield %row : !line
        } else {
          %diagonal = memref.reinterpret_cast %a to offset: [%c0], sizes: [3], strides: [%c4] : memref<3x3xf32> to !line
          scf.yield %diagonal : !line
        }
        %mine = memref.subview %out[%i, 0] [1, 3] [1, %c1] : memref<2x3xf32> to !line
        memref.copy %line, %mine : !line to !line"""
    module = build(
        "!line = memref<3xf32, strided<[?], offset: ?>>\n" + kernel("%a: memref<3x3xf32>, %out: memref<2x3xf32>", body)
    )
    a, out = np.arange(9, dtype=np.float32).reshape(3, 3), np.zeros((2, 3), np.float32)
    device.run(module, a, out, groups=2)
    np.testing.assert_array_equal(out, [a[1], a.diagonal()])


def test_a_dropped_unit_axis_leaves_the_stride_that_the_type_names(device):
    body = """%one = memref.subview %a[1, 2] [1, 1] [1, 1] : memref<4x6xf32> to !one
        %base, %offset, %size, %stride = memref.extract_strided_metadata %one : !one -> memref<f32>, index, index, index
        memref.store %stride, %out[] : memref<index>"""
    text = "!one = memref<1xf32, strided<[1], offset: 8>>\n" + kernel("%a: memref<4x6xf32>, %out: memref<index>", body)
    out = np.zeros((), np.int32)
    device.run(build(text), np.zeros((4, 6), np.float32), out, groups=1)
    assert out == 1


def test_reshape_reads_its_sizes_from_memory(device):
    body = """%from, %to = memref.distinct_objects %a, %out : memref<?xf32>, memref<?x2x?xf32>
        %cube = memref.reshape %from(%shape) : (memref<?xf32>, memref<3xi32>) -> memref<?x2x?xf32>
        memref.copy %cube, %to : memref<?x2x?xf32> to memref<?x2x?xf32>"""
    module = build(kernel("%a: memref<?xf32>, %shape: memref<3xi32>, %out: memref<?x2x?xf32>", body))
    a, out = np.arange(30, dtype=np.float32), np.zeros((3, 2, 5), np.float32)
    device.run(module, a, np.int32(out.shape), out, groups=1)
    np.testing.assert_array_equal(out, a.reshape(out.shape))


@pytest.mark.parametrize(
    ("arguments", "body", "message", "at"),
    [
        ("%a: memref<4xf32, strided<[-1]>>", "", "before the start", "gpu.func"),
        ("%a: memref<65536x65536xf32>", "", "too large", "gpu.func"),
        (
            "%a: memref<4xi8>, %x: f32",
            "%v = memref.view %a[%c0][] : memref<4xi8> to memref<f32>\nmemref.store %x, %v[] : memref<f32>",
            "not supported",
            "view",
        ),
    ],
)
def test_refuses(arguments, body, message, at):
    assert_refused(kernel(arguments, body), message, at)
