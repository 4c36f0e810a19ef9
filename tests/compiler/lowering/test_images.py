import itertools

import numpy as np
import pytest

from tests.compiler.kernels import assert_refused, build, kernel, loops, memref, opnames

IMAGE = "#spirv.storage_class<Image>"
TEXELS = {"f32": "f4", "f16": "f2", "i32": "i4", "i16": "i2", "ui32": "u4", "ui16": "u2", "si16": "i2", "ui8": "u1"}


def layout(order):
    old, new = (", ".join(f"d{axis}" for axis in axes) for axes in (sorted(order), order))
    return f"affine_map<({old}) -> ({new})>"


def copier(source, target):
    return build(kernel(f"%from: {source}, %to: {target}", f"memref.copy %from, %to : {source} to {target}"))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
@pytest.mark.parametrize("shape", [(2, 3, 5), (None, None, None)])
def test_texels_lie_as_a_buffer_of_the_same_layout_would(device, order, shape):
    """The image is bound as raw texels, so the host's own reading of the layout plays no part."""
    image, plain = memref(shape, "f32", layout(order), IMAGE), memref((2, 3, 5))
    volume = np.arange(30, dtype=np.float32).reshape(2, 3, 5)
    texels = np.ascontiguousarray(volume.transpose(order))

    read = np.zeros_like(volume)
    device.run(copier(image, plain), bindings={0: texels, 1: read}, groups=1)
    np.testing.assert_array_equal(read, volume)

    written = np.zeros_like(texels)
    device.run(copier(plain, image), bindings={0: volume, 1: written}, groups=1)
    np.testing.assert_array_equal(written, texels)


@pytest.mark.parametrize("scalar", TEXELS)
@pytest.mark.parametrize(("shape", "lanes"), [((7,), ()), ((3, 5), (2,)), ((2, 3, 4), (4,))])
def test_every_texel_type_is_read_and_written(device, scalar, shape, lanes):
    element = f"vector<{lanes[0]}x{scalar}>" if lanes else scalar
    image, plain = memref(shape, element, IMAGE), memref(shape, element)
    values = np.random.default_rng(1).integers(-30_000, 30_000, shape + lanes).astype(TEXELS[scalar])
    for source, target in [(image, plain), (plain, image)]:
        copy = np.zeros_like(values)
        device.run(copier(source, target), values, copy, groups=1)
        np.testing.assert_array_equal(copy, values)


@pytest.mark.parametrize(("store", "query"), [(False, "OpImageQuerySizeLod"), (True, "OpImageQuerySize")])
def test_dim_asks_the_image(device, store, query):
    image = memref([None] * 3, "i32", layout((1, 2, 0)), IMAGE)
    body = f"%n = memref.dim %image, %i : {image}\nmemref.store %n, %out[%i] : memref<3xindex>\n"
    if store:
        body += f"%z = arith.constant 0 : i32\nmemref.store %z, %image[%c0, %c0, %c0] : {image}"
    module, out = build(kernel(f"%image: {image}, %out: memref<3xindex>", body)), np.zeros(3, np.int32)
    device.run(module, np.zeros((4, 6, 5), np.int32), out, groups=3)
    assert out.tolist() == [4, 6, 5]
    assert [name for name in opnames(module) if "Query" in name] == [query]
    assert not module.find("OpVariable", storage_class="PushConstant")


def test_a_storage_image_is_updated_through_a_subview(device):
    image, part = memref((4, 6), "f32", IMAGE), memref((2, 3), "f32", "strided<[6, 2], offset: 7>", IMAGE)
    double = f"%v = memref.load %part[AT] : {part}\n%w = arith.addf %v, %v : f32\nmemref.store %w, %part[AT] : {part}"
    body = f"%part = memref.subview %image[1, 1] [2, 3] [1, 2] : {image} to {part}\n{loops((2, 3), double)}"
    actual = np.arange(24, dtype=np.float32).reshape(4, 6)
    expected = actual.copy()
    expected[1:3, 1::2] *= 2
    device.run(build(kernel(f"%image: {image}", body)), actual, groups=1)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("type", "message"),
    [
        (memref((4, 4), "f32", "affine_map<(a, b) -> (a + b, b)>", IMAGE), "must be a permutation"),
        (memref((4, 4), "f32", "strided<[8, 1]>", IMAGE), "must be a permutation"),
        (memref((), "f32", IMAGE), "rank 1, 2 or 3"),
        (memref((2, 2, 2, 2), "f32", IMAGE), "rank 1, 2 or 3"),
        (memref((4,), "vector<3xf32>", IMAGE), "a texel is"),
        (memref((4,), "f64", IMAGE), "a texel is"),
    ],
)
def test_refuses(type, message):
    assert_refused(kernel(f"%image: {type}", ""), message, "gpu.func")


def test_a_size_query_that_the_target_lacks_is_an_error_at_its_line():
    target = "#spirv.target_env<#spirv.vce<v1.3, [Shader], []>, #spirv.resource_limits<>>"
    type = "memref<?x?xf32, #spirv.storage_class<Image>>"
    body = f"%n = memref.dim %a, %c0 : {type}\nmemref.store %n, %out[] : memref<index>"
    text = kernel(f"%a: {type}, %out: memref<index>", body)
    assert_refused(f"module attributes {{spirv.target_env = {target}}} {{ {text} }}", "ImageQuery", "memref.dim")
