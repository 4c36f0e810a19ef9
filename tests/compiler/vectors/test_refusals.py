import pytest

from tests.compiler.kernels import assert_refused, kernel
from tests.support import tool

MATMUL = """{indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, \
affine_map<(m, n, k) -> (m, n)>], iterator_types = ["parallel", "parallel", "reduction"]}"""


@pytest.mark.parametrize(
    ("setup", "fault", "message"),
    [
        ("", "%v = vector.broadcast %x : f32 to vector<100000x100000xf32>", "the limit is 4096"),
        ("", "%v = ub.poison : vector<4097xf32>", "4097 lanes"),
        ("", "%v = ub.poison : vector<8xi4>", "i4 is not supported"),
        ("", "%v = vector.vscale  memref.store %x, %a[%v] : memref<8xf32>", "vector.vscale"),
        ("%v = ub.poison : vector<4xf32>", "vector.print %v : vector<4xf32>", "vector.print"),
        ("%v = vector.step : vector<4xindex>", "%w = vector.bitcast %v : vector<4xindex> to vector<8xi32>", "32"),
        (
            "%v = ub.poison : vector<64x64xf32>",
            f"%w = vector.contract {MATMUL} %v, %v, %v : vector<64x64xf32>, vector<64x64xf32> into vector<64x64xf32>",
            "262144 products",
        ),
        (
            "%v = ub.poison : vector<2x2xf32>  %h = ub.poison : vector<2x2xf16>",
            f"%w = vector.contract {MATMUL} %v, %v, %h : vector<2x2xf32>, vector<2x2xf32> into vector<2x2xf16>",
            "cannot be promoted",
        ),
        (
            "%m = memref.alloca() : memref<2xvector<4xf32>>  %p = ub.poison : vector<4xf32>",
            "%v = vector.transfer_read %m[%i], %p : memref<2xvector<4xf32>>, vector<2x8xf32>",
            "elements of memref",
        ),
        ("", "%v = vector.transfer_read %a[%i], %x : memref<8xf32>, vector<4xi32>", "use vector.bitcast"),
        (
            "%t = vector.type_cast %a : memref<8xf32> to memref<vector<8xf32>>  %v = vector.step : vector<2xindex>",
            "%u = memref.assume_alignment %t, 4 : memref<vector<8xf32>>",
            "loaded from and stored to",
        ),
    ],
)
def test_valid_mlir_that_cannot_be_compiled_is_refused_at_its_line(setup, fault, message):
    text = kernel("%a: memref<8xf32>, %x: f32", f"{setup}\n{fault}")
    tool("mlir-opt", stdin=text)
    assert_refused(text, message, fault)
