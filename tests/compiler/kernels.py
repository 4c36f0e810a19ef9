"""Writes small test kernels without their boilerplate."""

import re

import pytest

import spvbin
from tests.support import assert_valid


def kernel(arguments, body, *, size=1, before="", clauses=""):
    """A `gpu.func` in which %c0, %c1, ... are index constants, and %i is the global id along x."""
    numbers = dict.fromkeys(re.findall(r"%c(\d+)\b", body))
    constants = " ".join(f"%c{number} = arith.constant {number} : index" for number in numbers)
    x, y, z = (size, 1, 1) if isinstance(size, int) else size
    return f"""gpu.module @kernels {{ {before}
gpu.func @main({arguments}) {clauses} kernel attributes {{known_block_size = array<i32: {x}, {y}, {z}>}} {{
{constants} %i = gpu.global_id x
{body}
gpu.return }} }}"""


def build(text, **options):
    module = spvbin.compile(text, **options)
    assert_valid(module, options.get("target_env", "vulkan1.1"))
    return module


def loops(shape, body):
    """`body` for every index of `shape`; `AT` in it stands for the list of indices."""
    indices = [f"%x{axis}" for axis in range(len(shape))]
    heads = "".join(f"affine.for {index} = 0 to {size} {{\n" for index, size in zip(indices, shape, strict=True))
    return heads + body.replace("AT", ", ".join(indices)) + "}" * len(shape)


def memref(shape, element="f32", *attributes):
    sizes = "".join(f"{'?' if size is None else size}x" for size in shape)
    return f"memref<{', '.join([sizes + element, *filter(None, attributes)])}>"


def opnames(module):
    return [instruction.opname for instruction in module.instructions]


def assert_refused(text, message, at, **options):
    """Compiling fails with `message`, on the line that holds the text `at`."""
    with pytest.raises(spvbin.SourceError, match=message) as caught:
        spvbin.compile(text, **options)
    assert at in text.splitlines()[caught.value.location.line - 1]
