"""Subscripts and swizzles."""

import numpy as np
import pytest

from tests.builder.shaders import compute, refused

SPELLINGS = [
    (lambda b, v, p, i: v[2], [12]),
    (lambda b, v, p, i: v[-1], [13]),
    (lambda b, v, p, i: v[np.int64(1)], [11]),
    (lambda b, v, p, i: v[i], [11]),
    (lambda b, v, p, i: v[1:3], [11, 12]),
    (lambda b, v, p, i: v[::-1], [13, 12, 11, 10]),
    (lambda b, v, p, i: v.w, [13]),
    (lambda b, v, p, i: v.zzx, [12, 12, 10]),
    (lambda b, v, p, i: v.bgra.xy, [12, 11]),
    (lambda b, v, p, i: sum(v), [46]),
    (lambda b, v, p, i: b.load(p)["columns", 1, 0], [14]),
    (lambda b, v, p, i: b.load(p)["columns", -1, i], [15]),
    (lambda b, v, p, i: b.load(p)[b.constant(b.u32, 0)][0].y, [11]),
    (lambda b, v, p, i: b.load(p["columns", i]), [14, 15, 16, 17]),
    (lambda b, v, p, i: b.load(p["columns"][-1].z), [16]),
]


@pytest.mark.parametrize(("spell", "expected"), SPELLINGS)
def test_a_subscript_or_swizzle_picks_the_right_parts(device, spell, expected):
    def body(b):
        source = b.struct_type({"columns": b.matrix_type(b.vector_type(b.f32, 4), 2)})
        block = b.struct_type({"source": source, "out": b.array_type(b.f32)}, layout="std430", Block=True)
        buffer = b.variable(block, "StorageBuffer", DescriptorSet=0, Binding=0)
        one = b.load(b.built_in("NumWorkgroups")).x
        result = spell(b, b.load(buffer[0, 0, 0]), buffer["source"], one)
        for position, part in enumerate(result if result.type.lanes > 1 else [result]):
            b.store(buffer["out", position], part)

    data = np.array([*range(10, 18), 0, 0, 0, 0], np.float32)
    device.run(compute(body), bindings={(0, 0): data}, groups=1)
    assert data[8:].tolist() == expected + [0] * (4 - len(expected))


def vec2(b):
    return b.undef(b.vector_type(b.f32, 2))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda b: vec2(b)[2], "index 2 is outside"),
        (lambda b: vec2(b)[-3], "index -3 is outside"),
        (lambda b: vec2(b)[0.0], "an index is an integer"),
        (lambda b: vec2(b)[b.undef(b.f32)], "must be an integer"),
        (lambda b: vec2(b)[0, 0], "f32 cannot be indexed"),
        (lambda b: vec2(b)[2:], "components, not 0"),
        (lambda b: vec2(b).z, "no component z"),
        (lambda b: vec2(b).xg, "no attribute 'xg'"),
        (lambda b: b.undef(b.f32).x, "f32 has no component x"),
        (lambda b: [*b.undef(b.f32)], "not a composite"),
        (lambda b: b.undef(b.array_type(b.f32, 2))[b.undef(b.u32)], "only a vector or a pointer"),
        (lambda b: b.undef(b.array_type(b.f32, 2))[:1], "only a vector can be sliced"),
        (lambda b: b.variable(b.vector_type(b.f32, 2)).xy, "load it before"),
    ],
)
def test_misuse_raises(b, misuse, message):
    with refused(message):
        misuse(b)


def test_a_component_cannot_be_assigned(b):
    with pytest.raises(AttributeError):
        vec2(b).x = 1


def test_a_vector_fills_each_column_of_a_constant_matrix(b):
    column = b.constant(b.vector_type(b.f32, 2), (1, 2))
    matrix = b.matrix_type(column.type, 2)
    assert b.constant(matrix, column) is b.constant(matrix, [(1, 2), (1, 2)])
