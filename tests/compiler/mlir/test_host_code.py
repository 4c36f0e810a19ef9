import numpy as np
import pytest

import spvbin
from spvbin.compiler import mlir
from tests.compiler.mlir.reference import CASES, generic, read, refusal

SHAPE = "%y = shape.const_shape [4] : tensor<1xindex>"


def gpu_kernel(body):
    return f"gpu.module @m {{ gpu.func @k(%m: memref<4xf32>, %x: f32) kernel {{\n{body}\ngpu.return }} }}"


def loop_kernel(body):
    return f"func.func @k(%m: memref<4xf32>, %x: f32) {{\n{body}\nreturn }}"


def helper_of_a_kernel(body):
    call = "call @helper(%m, %x) : (memref<4xf32>, f32) -> ()"
    return loop_kernel(body).replace("@k", "private @helper") + loop_kernel(call)


@pytest.mark.parametrize("form", [str, generic])
def test_host_code_of_any_dialect_does_not_stop_a_build(device, form):
    data = np.zeros(4, np.float32)
    device.run(spvbin.compile(form(CASES["host"])), data)
    assert data.tolist() == [2] * 4


@pytest.mark.parametrize("kernel", [gpu_kernel, loop_kernel, helper_of_a_kernel])
@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (SHAPE, "shape.const_shape is not supported"),
        ('"a.fill"(%x, %m) : (f32, memref<4xf32>) -> ()', "dialect is unknown; lower it to linalg"),
        ("tm_tensor.scan ins(%m : memref<4xf32>)", "dialect is unknown; lower it to linalg"),
        ("%y = arth.addf %x, %x : f32", "did you mean arith.addf?"),
        ("%y = tensor.empty() : tensor<4xcomplex<f32>>", "complex<f32> is not supported"),
        ("%y = tensor.empty() : tensor<4xf32, 1>", "no encoding"),
        ("%y = vector.broadcast %x : f32 to vector<[4]xf32>", "fixed length"),
        ("%y = memref.cast %m : memref<4xf32> to memref<*xf32>", "memref<*xf32> is not supported"),
        ("%y = arith.constant 4294967296 : index", "32 bits"),
        ("%y = arith.constant dense<[0, -2147483649]> : vector<2xindex>", "32 bits"),
        ("%y = index.constant 4294967296", "32 bits"),
        ("%y = arith.constant 1.0 : f8E5M2", "f8E5M2"),
    ],
)
def test_a_kernel_cannot_hold_what_host_code_can(kernel, line, problem):
    error = refusal(kernel(line))
    assert problem in error.problem
    assert error.location.line == 2


@pytest.mark.parametrize(
    "name", ["targets", "value", "alignment", "sym_visibility", "branch_weights", "localityHint", "initial_value"]
)
def test_an_attribute_that_only_other_operations_declare_may_hold_anything(name):
    note = f"{{{name} = 4294967296 : index}}"
    host = f'func.func private @h() {{ cf.br ^a {note} ^a: return }} "a.b"() {{sym_name = [{{}}]}} : () -> ()'
    kernel = loop_kernel(f"%y = arith.addf %x, %x {note} : f32")
    spvbin.compile(f"module attributes {note.replace('sym_', '')} {{ {kernel} {host} }}")


@pytest.mark.parametrize("name", ["parameter", "fastmath", "invariant", "first_lane"])
def test_a_users_note_is_not_taken_for_one_of_a_pass(name):
    body = "%i = gpu.thread_id x\n%y = memref.load %m[%i] NOTE : memref<4xf32>"
    noted, plain = (gpu_kernel(body.replace("NOTE", note)) for note in (f"{{{name} = {{}}}}", ""))
    assert mlir.to_text(read(noted)) == mlir.to_text(read(plain))


def test_a_launch_inside_an_unknown_operation_is_still_checked():
    launch = '"gpu.launch_func"() {kernel = @m::@k, operandSegmentSizes = array<i32: 0>} : () -> ()'
    assert "operandSegmentSizes" in refusal(gpu_kernel("") + f'"a.b"() ({{ {launch} }}) : () -> ()').problem


def test_a_function_that_no_kernel_calls_is_host_code():
    spvbin.compile(loop_kernel(SHAPE).replace("@k", "private @unused") + loop_kernel(""))


def test_a_table_whose_data_was_elided_is_refused_where_a_kernel_reads_it():
    table = 'memref.global "private" constant @t : memref<4xf32> = dense_resource<__elided__>\n'
    assert "is not in this file" in refusal(table + loop_kernel("%t = memref.get_global @t : memref<4xf32>")).problem
