"""Each linalg operation means what MLIR says: as text, as a `linalg.generic`, and on Vulkan."""

import io
import re
import subprocess
import sys

import numpy as np
import pytest

import spvbin
from spvbin.compiler import mlir
from spvbin.compiler.passes.linalg.generalize import generalize
from tests.compiler.mlir.named_linalg import CASES, FORMER, Case, case
from tests.compiler.mlir.reference import generic, mlir_opt, read
from tests.support import FIXTURES, tool

TO_LLVM = """--convert-linalg-to-loops --lower-affine --convert-scf-to-cf --convert-math-to-llvm --convert-math-to-libm
    --convert-to-llvm --reconcile-unrealized-casts"""


def all_cases(kind):
    return "".join(each.function(f"run_{name}", kind) for name, each in CASES.items())


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_named_operations_are_printed_as_they_were_read(kind):
    assert generic(mlir.to_text(read(all_cases(kind)))) == generic(all_cases(kind))


@pytest.mark.parametrize(("kind", "form"), [("tensor", str), ("memref", generic)])
def test_named_operations_generalize_as_in_mlir(kind, form):
    text = all_cases(kind)
    ours = mlir.to_text(generalize(read(form(text))))
    flags = ["--canonicalize", "--cse", "--mlir-print-local-scope"]
    assert mlir_opt(ours, *flags) == mlir_opt(text, "--linalg-generalize-named-ops", *flags)


def test_a_file_without_linalg_does_not_load_it():
    code = "import spvbin, sys; spvbin.compile(sys.stdin.read()); print(*sys.modules)"
    text = (FIXTURES / "kernels/loops_fill_matmul.mlir").read_text()
    done = subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, text=True, check=True)
    assert [name for name in done.stdout.split() if "linalg" in name or "tensor" in name] == []


@pytest.fixture(scope="module")
def outputs_of_mlir_runner():
    """The output of every case, from one program that writes their bytes."""
    symbols, steps = ["func.func private @write(i32, index, index) -> index"], ["%stdout = arith.constant 1 : i32"]
    for name, each in CASES.items():
        types, arrays = each.types("memref"), each.arrays()
        for at, (array, type) in enumerate(zip(arrays, types, strict=True)):
            if type.startswith("memref"):
                symbols.append(f"memref.global @{name}_{at} : {type} = dense<{str(array.tolist()).lower()}>")
                steps.append(f"%{name}_{at} = memref.get_global @{name}_{at} : {type}")
            else:
                steps.append(f"%{name}_{at} = arith.constant {array.item()} : {type}")
        values = [f"%{name}_{at}" for at in range(len(types))]
        steps.append(f"""call @run_{name}({", ".join(values)}) : ({", ".join(types)}) -> ()
            %{name}.start = memref.extract_aligned_pointer_as_index {values[-1]} : {types[-1]} -> index
            %{name}.size = arith.constant {arrays[-1].nbytes} : index
            call @write(%stdout, %{name}.start, %{name}.size) : (i32, index, index) -> index""")
    text = "\n".join([all_cases("memref"), *symbols, "func.func @main() {", *steps, "return }"])
    done = tool("mlir-runner", "-O0", "--entry-point-result=void", stdin=mlir_opt(text, *TO_LLVM.split()))
    written, outputs = io.BytesIO(done.stdout), {name: each.arrays()[-1] for name, each in CASES.items()}
    for output in outputs.values():
        assert written.readinto(output) == output.nbytes
    return outputs


def run(device, each):
    """The output of a case on memrefs."""
    arguments = each.arguments()
    device.run(spvbin.compile(each.function("main", "memref"), vectorize=False), *arguments)  # Tiles take longer.
    return arguments[-1]


@pytest.mark.parametrize("name", CASES)
def test_a_named_operation_gives_what_mlir_runner_does(device, outputs_of_mlir_runner, name):
    np.testing.assert_allclose(run(device, CASES[name]), outputs_of_mlir_runner[name], rtol=2e-5)


@pytest.mark.parametrize("name", [*CASES][::5])
def test_on_tensors_of_dynamic_shape(device, outputs_of_mlir_runner, name):
    """All become generics before anything looks at their operands, so a sample is enough."""
    text = re.sub(r"\d+x(?=[\dx]*(?:f\d\d|i1|i8|i32)>)", "?x", CASES[name].function("main", "tensor"))
    found = device.run(spvbin.compile(text, vectorize=False), *CASES[name].arguments())
    np.testing.assert_allclose(found, outputs_of_mlir_runner[name], rtol=2e-5)


FORMER_CASES = {
    "matmul_transpose_a": (case("matmul_transpose_a"), lambda a, b, c: c + a.T @ b),
    "matmul_transpose_b": (case("matmul_transpose_b"), lambda a, b, c: c + a @ b.T),
    "batch_matmul_transpose_a": (case("batch_matmul_transpose_a"), lambda a, b, c: c + a.swapaxes(1, 2) @ b),
    "batch_matmul_transpose_b": (case("batch_matmul_transpose_b"), lambda a, b, c: c + a @ b.swapaxes(1, 2)),
    "elemwise_unary": (case("elemwise_unary"), lambda a, _: np.exp(a)),
    "elemwise_binary": (
        Case("elemwise_binary {fun = #linalg.binary_fn<sub>}", [((4,), "i8"), (None, "f32"), ((4,), "f32")]),
        lambda a, b, _: a - b,
    ),
}


@pytest.mark.parametrize("name", FORMER)
def test_an_operation_of_earlier_releases_gives_what_numpy_does(device, name):
    each, meaning = FORMER_CASES[name]
    np.testing.assert_allclose(run(device, each), meaning(*each.arrays()), rtol=1e-5)
