"""Modules for the host's tests: GLSL through glslang, and GLSL that poses as one of our kernels."""

import tempfile
from functools import cache
from pathlib import Path

import spvbin
from spvbin.abi.description import write_description
from spvbin.abi.kernel import KernelArgument, KernelDescription
from spvbin.abi.syntax import TypeReader
from tests.support import tool


@cache
def glsl(source, stage="comp", target="vulkan1.1", flags=()):
    """The bytes that glslang makes of `source`, which needs no #version line."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "out.spv")
        text = f"#version 460\n{source}"
        tool("glslangValidator", "--target-env", target, *flags, "--stdin", "-S", stage, "-o", output, stdin=text)
        return output.read_bytes()


def described(source, *arguments, grid=None):
    """GLSL with a kernel description. Each argument is `name: type`, with a `!` before the name if it is written."""
    module = spvbin.load(glsl(source))
    size = module.find("OpExecutionMode", mode="LocalSize")[0].parameters
    kernel = KernelDescription(
        "main",
        tuple(_argument(position, text) for position, text in enumerate(arguments)),
        size,
        grid and spvbin.AffineMap.parse(grid),
    )
    text = spvbin.Instruction("OpString", result=module.new_id(), string=write_description([kernel]))
    module.instructions.insert(module.instructions.index(module.find("OpSource")[0]), text)
    return module


def _argument(position, text):
    name, _, spelling = text.partition(": ")
    reader = TypeReader.of(spelling)
    slot = (0, position) if spelling.startswith("memref") else None
    return KernelArgument(name.lstrip("!"), reader.whole(reader.type), slot, name.startswith("!"))


AXPY = """
layout(local_size_x = 4) in;
layout(binding = 1) readonly buffer X { float x[]; };
layout(binding = 2) buffer Y { float y[]; };
layout(push_constant) uniform P { float a; uint n; };
void main() { uint i = gl_GlobalInvocationID.x; if (i < n) y[i] += a * x[i]; }
"""


def axpy():
    grid = "()[a, n, m] -> (n ceildiv 4, 1, 1)"
    return described(AXPY, "a: f32", "x: memref<?xf32>", "!y: memref<?xf32>", grid=grid)
