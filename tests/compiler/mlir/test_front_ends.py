"""Models as front ends write them, and the commands that errors name for those in other dialects."""

import numpy as np
import pytest

import spvbin
from tests.compiler.mlir.reference import lowered

X = np.random.default_rng(0).standard_normal((4, 6)).astype(np.float32)
T, M = "tensor<4x6xf32>", "memref<4x6xf32>"


def test_what_front_ends_leave_around_a_model_is_passed_over(device):
    text = f"""#loc1 = loc("x")
    module @jit_f attributes {{mhlo.num_partitions = 1 : i32, torch.debug_module_name = "Net"}} {{
      ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>
      sdy.mesh @mesh = <["data"=1]>
      func.func public @main(%x: {T} {{jax.arg_info = "x", iree.abi.encoding = {T}}} loc(#loc1))
          -> ({T} {{jax.result_info = "result"}})
          attributes {{torch.assume_strict_symbolic_shapes, torch.onnx_meta.opset_version = 17 : si64}} {{
        %y = linalg.negf ins(%x : {T}) outs(%x : {T}) -> {T} loc(#loc2)
        return %y : {T} loc(unknown)
      }} loc(#loc1)
      "onnx.EntryPoint"() {{func = @main}} : () -> ()
    }} loc(#loc1)
    #loc2 = loc(callsite("jit(f)/neg"("f.py":3:4 to :9) at fused[#loc1, "f.py":1:1]))
    """
    np.testing.assert_array_equal(device.run(spvbin.compile(text), X), -X)


def test_the_spellings_of_earlier_releases_are_read(device):
    text = f"""func.func @main(%x: {M}, %y: {M}) {{
      %t = bufferization.to_tensor %x restrict : {M}
      %e = tensor.empty() : {T}
      %f = linalg.map ins(%t : {T}) outs(%e : {T}) (%in: f32) {{
        %twice = arith.addf %in, %in : f32
        linalg.yield %twice : f32
      }}
      %m = bufferization.to_memref %f : {M}
      memref.copy %m, %y : {M} to {M}
      return
    }}"""
    device.run(spvbin.compile(text), X, y := np.zeros_like(X))
    np.testing.assert_array_equal(y, 2 * X)


OTHER_DIALECTS = {
    "tosa": (
        f"""%half = "tosa.const"() <{{values = dense<0.5> : tensor<6x4xf32>}}> : () -> tensor<6x4xf32>
        %shape = tosa.const_shape {{values = dense<[4, 6]> : tensor<2xindex>}} : () -> !tosa.shape<2>
        %wide = tosa.reshape %half, %shape : (tensor<6x4xf32>, !tosa.shape<2>) -> {T}
        %y = tosa.maximum %x, %wide : ({T}, {T}) -> {T}""",
        np.maximum(X, 0.5),
    ),
    "shape": (
        f"""%shape = shape.shape_of %x : {T} -> tensor<2xindex>
        %holds = shape.cstr_eq %shape, %shape : tensor<2xindex>, tensor<2xindex>
        %y = shape.assuming %holds -> ({T}) {{
          %twice = arith.addf %x, %x : {T}
          shape.assuming_yield %twice : {T}
        }}""",
        2 * X,
    ),
    "quant": (
        f"""%whole = arith.fptosi %x : {T} to tensor<4x6xi8>
        %q = quant.scast %whole : tensor<4x6xi8> to tensor<4x6x!quant.uniform<i8:f32, 0.25>>
        %y = quant.dcast %q : tensor<4x6x!quant.uniform<i8:f32, 0.25>> to {T}""",
        np.trunc(X) / 4,
    ),
    "complex": (
        f"""%y = linalg.map ins(%x : {T}) outs(%x : {T}) (%in: f32, %out: f32) {{
          %z = complex.create %in, %in : complex<f32>
          %length = complex.abs %z : complex<f32>
          linalg.yield %length : f32
        }}""",
        np.hypot(X, X),
    ),
}


@pytest.mark.parametrize("dialect", OTHER_DIALECTS)
def test_the_command_that_an_error_names_leads_to_a_build(device, dialect):
    body, expected = OTHER_DIALECTS[dialect]
    text = f"func.func @main(%x: {T}) -> {T} {{\n{body}\nreturn %y : {T}\n}}"
    np.testing.assert_allclose(device.run(spvbin.compile(lowered(text)), X), expected, rtol=1e-5)
