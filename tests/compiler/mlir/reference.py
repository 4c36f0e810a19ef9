"""Reading text with spvbin, and with mlir-opt."""

import re
import shlex
from pathlib import Path

import pytest

from spvbin.compiler import mlir
from spvbin.errors import Source, SourceError
from tests.support import tool

CASES = {path.stem: path.read_text() for path in sorted((Path(__file__).parent / "cases").glob("*.mlir"))}


def read(text):
    root = mlir.parse(Source("in.mlir", text))
    mlir.verify(root)
    return root


def refusal(text):
    with pytest.raises(SourceError) as caught:
        read(text)
    return caught.value


def mlir_opt(text, *flags):
    return tool("mlir-opt", *flags, stdin=text).stdout.decode()


def lowered(text):
    """By the command that the error names."""
    return mlir_opt(text, *shlex.split(re.search(r"run `mlir-opt (.*)` first", refusal(text).problem)[1]))


def generic(text):
    return mlir_opt(text, "--mlir-print-op-generic")


def accepted_by_mlir_opt(texts):
    """Whether it accepts each of these one-line files, from one run."""
    errors = tool("mlir-opt", "--split-input-file", stdin="\n// -----\n".join(texts), check=False).stderr.decode()
    refused = {int(line) // 2 for line in re.findall(r"<stdin>:(\d+):\d+: error", errors)}
    return [position not in refused for position in range(len(texts))]


def only(root, name):
    (op,) = (op for op in root.walk() if op.name == name)
    return op
