import pytest

import spvbin
from tests.compiler.mlir.reference import mlir_opt

IMAGE = "!spirv.image<f32, Dim2D, NoDepth, NonArrayed, SingleSampled, NeedSampler, Rgba8>"

TYPES = [
    "i1",
    "si8",
    "ui128",
    "bf16",
    "f8E4M3FN",
    "index",
    "none",
    "complex<f32>",
    "tuple<>",
    "tuple<i32, tuple<f32>>",
    "(i32, f32) -> ()",
    "() -> (() -> i1)",
    "vector<f32>",
    "vector<2x[4]xi8>",
    "tensor<?x0x4xf32>",
    "tensor<*xi1>",
    'tensor<4xf32, "packed">',
    "memref<*xf32, 3>",
    "memref<4x?xvector<3xf16>, strided<[?, -1], offset: 5>, #gpu.address_space<workgroup>>",
    "memref<3x5xf32, affine_map<(d0, d1) -> (d1, d0)>, #spirv.storage_class<Image>>",
    "!gpu.async.token",
    "!llvm.struct<(ptr, array<2 x i32>)>",
    "!spirv.array<4 x !spirv.array<4 x f32, stride=4>, stride=128>",
    "!spirv.rtarray<vector<4xsi16>, stride=8>",
    "!spirv.ptr<!spirv.matrix<3 x vector<2xf32>>, Uniform>",
    "!spirv.struct<()>",
    "!spirv.struct<(f32 [0, NonWritable], i32 [4, BuiltIn=3]), Block>",
    "!spirv.struct<a, (!spirv.ptr<!spirv.struct<b, (!spirv.ptr<!spirv.struct<a>, Uniform>)>, Uniform>)>",
    "!spirv.coopmatrix<8x16xi8, Subgroup, MatrixAcc>",
    "!spirv.arm.tensor<2x3xf32>",
    f"!spirv.sampled_image<{IMAGE}>",
    "!spirv.struct<(!spirv.matrix<2 x vector<2xf32>> [0, MatrixStride=16, Coherent, RowMajor])>",
    "!spirv.struct<c, (!spirv.matrix<2 x vector<2xf32>> [0, MatrixStride=16, RowMajor])>",
]


def test_types_print_as_mlir_opt_prints_them():
    text = "".join(f"func.func private @f{at}({type})\n" for at, type in enumerate(TYPES))
    printed = mlir_opt(text, "--mlir-print-local-scope")
    for at, type in enumerate(TYPES):
        assert f"@f{at}({spvbin.parse_type(type)})\n" in printed


@pytest.mark.parametrize("text", TYPES)
def test_types_compare_and_hash_by_value(text):
    types = {spvbin.parse_type(other) for other in TYPES}
    assert len(types) == len(TYPES) and spvbin.parse_type(f" {text} // a comment") in types


@pytest.mark.parametrize(
    ("older", "today"),
    [
        ("!spv.array<4xf32 [4]>", "!spirv.array<4 x f32, stride=4>"),
        ("!spv.array<4x!spv.array<4xf32 [4]> [128]>", TYPES[22]),
        ("!spv.rtarray<i32 [4]>", "!spirv.rtarray<i32, stride=4>"),
        ("!spv.struct<>", "!spirv.struct<()>"),
        ("!spv.struct<f32>", "!spirv.struct<(f32)>"),
        ("!spv.struct<f32, i32>", "!spirv.struct<(f32, i32)>"),
        ("!spv.struct<f32 [0], i32 [4, NonWritable]>", "!spirv.struct<(f32 [0], i32 [4, NonWritable])>"),
        ("!spv.struct<!spv.array<2xf32 [4]> [16]>", "!spirv.struct<(!spirv.array<2 x f32, stride=4> [16])>"),
        (IMAGE.replace("spirv", "spv").replace("Dim2D", "2D"), IMAGE),
    ],
)
def test_older_spellings_print_as_todays(older, today):
    assert str(spvbin.parse_type(older)) == today


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "expected a type"),
        ("f32 f32", "expected the end"),
        ("!spirv.array<4 x f32, stride=0>", "ArrayStride must be greater than zero"),
        ("!spv.array<4xf32 [0]>", "ArrayStride must be greater than zero"),
        ("!spirv.rtarray<f32, stride=-4>", "ArrayStride must be greater than zero"),
        ("!spirv.array<0 x f32>", "length must be greater than zero"),
        ("!spirv.array<2x2xf32>", "expected a size"),
        ("!spirv.array<4 x index>", "SPIR-V has no type index"),
        ("!spv.struct<f32 [-1]>", "cannot be negative"),
        ("!spirv.struct<(f32 [0], i32)>", "to every member"),
        ("!spirv.struct<(f32 [NonWriteable])>", "did you mean NonWritable?"),
        ("!spirv.struct<a, (!spirv.struct<a>)>", "but not itself"),
        ("tuple<!spirv.struct<a, (f32)>, !spirv.struct<a, (i32)>>", "already defined"),
        ("!spirv.ptr<f32, Storage>", "did you mean StorageBuffer?"),
        ("!spirv.matrix<5 x vector<2xf32>>", "2, 3 or 4 columns"),
        ("!spirv.sampled_image<f32>", "holds an image"),
        ("!spirv.pointer<f32, Uniform>", "no type pointer"),
    ],
)
def test_a_bad_type_is_explained(text, problem):
    with pytest.raises(spvbin.SpvbinError, match=problem.replace("?", r"\?")):
        spvbin.parse_type(text)
