import math
import re

import pytest

from spvbin import SpvbinError, parse_type
from tests.support import tool

TILES = "affine_map<(i, j) -> (i floordiv 4, j floordiv 8, i mod 4, j mod 8)>"


@pytest.mark.parametrize(
    ("text", "strides", "offset"),
    [
        ("f32", (), 0),
        ("f32, strided<[], offset: ?>", (), None),
        ("2x3x4xf32", (12, 4, 1), 0),
        ("?x3x4xf32", (12, 4, 1), 0),
        ("2x?x4xf32", (None, 4, 1), 0),
        ("2x3x4xf32, strided<[0, -4, ?], offset: 8>", (0, -4, None), 8),
        ("3x4xf32, offset: 2, strides: [?, 1]", (None, 1), 2),
        ("3x5xf32, affine_map<(a, b) -> (b, a)>", (1, 3), 0),
        ("?x5xf32, affine_map<(a, b) -> (b, a)>", (1, None), 0),
        ("3x5xf32, affine_map<(a, b)[s] -> (a * 7 + s + 2)>", (7, 0), None),
        ("2x3x4xf32, affine_map<(a, b, c) -> (b, c, a)>, affine_map<(a, b, c) -> (8 * a + 2 * b + c)>", (1, 8, 2), 0),
        (
            "3x4x5xf32, (i, j, k)[M, N] -> (i + j, j, k), (i, j, k)[M, N] -> (M * i + N * j + k + 1)",
            (None, None, 1),
            1,
        ),
    ],
)
def test_strides_and_offset(text, strides, offset):
    type = parse_type(f"memref<{text}>")
    assert type.strides_and_offset() == (strides, offset)
    assert parse_type(str(type)) == type


def test_only_a_ranked_memref_has_strides():
    with pytest.raises(SpvbinError, match="not a ranked memref"):
        parse_type("memref<*xf32>").strides_and_offset()


@pytest.mark.parametrize("division", ["floordiv", "ceildiv", "mod"])
def test_a_layout_that_divides_has_no_strides(division):
    with pytest.raises(SpvbinError, match=f"no strides.*{division}"):
        parse_type(f"memref<9xf32, affine_map<(i) -> (i {division} 2)>>").strides_and_offset()


@pytest.mark.parametrize(
    "text",
    [
        f"3x27xf32, {TILES}",
        f"10x16xf32, {TILES}",
        "5x7xf32, affine_map<(i, j) -> (i + j, j)>",
        "5x7xf32, affine_map<(i, j) -> (i * 2 + 1, j ceildiv 2, j mod 2)>",
        "5x7xf32, affine_map<(i, j) -> (i, (j * 2) floordiv 8, (j * 2) mod 8)>",
        "2x7xf32, affine_map<(i, j) -> (i floordiv 8, j floordiv 4, i mod 8 * 4 + j mod 4)>",
        "3x27xf32, affine_map<(i, j) -> (i floordiv 4, j floordiv 16 * 4 + i mod 4, j mod 16)>",
    ],
)
def test_memory_has_the_extents_that_mlir_normalizes_to(text):
    source = f"func.func @f(%m: memref<{text}>) {{ return }}"
    extents = re.search(r"memref<([\dx]+)xf32>", tool("mlir-opt", "--normalize-memrefs", stdin=source).stdout.decode())
    assert parse_type(f"memref<{text}>").footprint().stop == math.prod(map(int, extents[1].split("x")))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3xf32, strided<[1, 2]>", "expected 1 strides"),
        ("3xf32, affine_map<(a, b) -> (a)>", "map of 1 dimensions"),
        ("3xf32, strided<[1]>, affine_map<(a) -> (2 * a)>", "cannot be combined"),
    ],
)
def test_a_layout_must_fit_its_shape(text, message):
    with pytest.raises(SpvbinError, match=message):
        parse_type(f"memref<{text}>")
