"""Comparisons with mlir-translate."""

import re

import spvbin
from spvbin.compiler.dialect import to_mlir
from tests.support import tool


def module_text(body, header="Logical GLSL450 requires #spirv.vce<v1.6, [Shader, Linkage], []>"):
    return f"spirv.module {header} {{\n{body}\n}}"


def serialize(text):
    return tool("mlir-translate", "--no-implicit-module", "--serialize-spirv", stdin=text).stdout


def meaning(binary):
    """What MLIR reads in a binary, less what its own round trip changes: the numbering, and empty blocks."""
    text = tool("mlir-translate", "--deserialize-spirv", stdin=bytes(binary)).stdout.decode()
    text, jumps = re.subn(r"(?m)^ *(\^bb|spirv\.Branch ).*\n", "", text)
    return re.sub(r"\^bb\d+|(?<=spirv_var)_\d+|(?<=%)\d+" if jumps else r"(?<=spirv_var)_\d+", "", text)


def three_meanings(text):
    """Of MLIR's binary for a text, of ours, and of MLIR's binary for our text of its binary."""
    theirs = serialize(text)
    return meaning(theirs), meaning(spvbin.compile(text)), meaning(serialize(to_mlir(spvbin.load(theirs))))


def round_trip(module):
    """The module by way of text that MLIR accepts."""
    text = to_mlir(module)
    tool("mlir-opt", stdin=text)
    return spvbin.compile(text)
