"""The linalg operations that have a syntax of their own, on Vulkan against NumPy."""

import numpy as np
import pytest

import spvbin

X = np.random.default_rng(0).standard_normal((3, 4, 5)).astype(np.float32)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


# The text before and after the operands, the input, and the output given that it starts as ones.
FORMS = {
    "map": ("map { math.absf }", "", X, abs(X)),
    "map with a body": (
        "map",
        "(%in: f32, %out: f32) { %r = arith.subf %in, %out : f32 linalg.yield %r : f32 }",
        X,
        X - 1,
    ),
    "reduce": ("reduce { arith.subf }", "dimensions = [0, 2]", X, 1 - X.sum((0, 2))),
    "transpose": ("transpose", "permutation = [1, 2, 0]", X, X.transpose(1, 2, 0)),
    "broadcast": ("broadcast", "dimensions = [0, 2]", X[0], np.broadcast_to(X[0, :, None], (2, 4, 3, 5))),
    "softmax of large numbers": ("softmax dimension(1)", "RESULT", 100 * X, softmax(100 * X, 1)),
    "softmax of a vector": ("softmax dimension(0)", "RESULT", X[0, 0], softmax(X[0, 0], 0)),
}


def array_type(kind, array, *, dynamic=False):
    return f"{kind}<{''.join('?x' if dynamic else f'{size}x' for size in array.shape)}f32>"


@pytest.mark.parametrize("form", FORMS)
def test_on_memrefs_of_static_shape(device, form):
    head, tail, x, expected = FORMS[form]
    source, target = array_type("memref", x), array_type("memref", expected)
    op = f"linalg.{head} ins(%x : {source}) outs(%y : {target}) {tail.replace('RESULT', '')}"
    y = np.ones(expected.shape, np.float32)
    device.run(spvbin.compile(f"func.func @main(%x: {source}, %y: {target}) {{ {op} return }}"), x, y)
    np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-6)


def on_tensors(device, op, source, target, x, y):
    text = f"func.func @main(%x: {source}, %y: {target}) -> {target} {{ {op} return %r : {target} }}"
    return device.run(spvbin.compile(text), x, y)


@pytest.mark.parametrize("form", FORMS)
def test_on_tensors_of_dynamic_shape(device, form):
    head, tail, x, expected = FORMS[form]
    source, target = (array_type("tensor", array, dynamic=True) for array in (x, expected))
    op = f"%r = linalg.{head} ins(%x : {source}) outs(%y : {target}) {tail.replace('RESULT', f'-> {target}')}"
    found = on_tensors(device, op, source, target, x, np.ones(expected.shape, np.float32))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)


TILING = "outer_dims_perm = [1, 2, 0] inner_dims_pos = [2, 0] inner_tiles = [2, 3]"
TILES = np.pad(X, [(0, 0), (0, 0), (0, 1)], constant_values=7).reshape(1, 3, 4, 3, 2).transpose(2, 3, 0, 4, 1).copy()


def test_pack_pads_the_last_tile(device):
    source, target = array_type("tensor", X), array_type("tensor", TILES)
    op = f"""%p = arith.constant 7.0 : f32
        %r = linalg.pack %x padding_value(%p : f32) {TILING} into %y : {source} -> {target}"""
    np.testing.assert_array_equal(on_tensors(device, op, source, target, X, np.zeros_like(TILES)), TILES)


def test_unpack_leaves_the_padding_out(device):
    source, target = array_type("tensor", TILES), array_type("tensor", X)
    op = f"%r = linalg.unpack %x {TILING} into %y : {source} -> {target}"
    np.testing.assert_array_equal(on_tensors(device, op, source, target, TILES, np.zeros_like(X)), X)
