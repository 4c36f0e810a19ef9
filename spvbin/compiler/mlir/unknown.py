"""Operations that spvbin does not know. Host code may hold them, and a kernel may not."""

from __future__ import annotations

import re

from spvbin.compiler.mlir.signatures import DIALECTS, dialect, find
from spvbin.grammar.tables import suggestion

TEXT = ""
"""The attribute, which no text can name, that keeps an unknown custom form: the pieces between its operands."""

_FROM_TORCH = "--torch-backend-to-linalg-on-tensors-backend-pipeline"
# --tosa-to-linalg-pipeline would be shorter, but refuses dynamic sizes.
_FROM_TOSA = (
    "tosa-to-scf,tosa-optional-decompositions,canonicalize,tosa-to-linalg-named,tosa-to-linalg,"
    "tosa-to-arith{include-apply-rescale},tosa-to-tensor,canonicalize"
)

# By dialect or operation: the command that leaves only what spvbin reads.
_COMMANDS = {
    "complex": "mlir-opt --convert-complex-to-standard --canonicalize",
    "shape": "mlir-opt --convert-shape-to-std --convert-shape-constraints --canonicalize",
    "quant": "mlir-opt --lower-quant-ops --strip-func-quant-types --canonicalize",
    **dict.fromkeys(("stablehlo", "chlo"), "iree-opt --iree-stablehlo-input-transformation-pipeline"),
    "torch": f"iree-opt --torch-function-to-torch-backend-pipeline {_FROM_TORCH}",
    "torch.operator": f"iree-opt --torch-onnx-to-torch-backend-pipeline {_FROM_TORCH}",
    "tosa": f"mlir-opt --pass-pipeline='builtin.module(func.func({_FROM_TOSA}))'",
}
# By dialect, where there is no such command.
_ADVICE = {
    "ml_program": "make the global an arith.constant, or pass it as an argument",
    "onnx": "import the .onnx file with iree-import-onnx, which writes the torch dialect",
}
_RENAMED = {
    "arith.maxf": "arith.maximumf",
    "arith.minf": "arith.minimumf",
    "math.abs": "math.absf",
    "vector.extractelement": "vector.extract",
    "vector.insertelement": "vector.insert",
    "vector.splat": "vector.broadcast",
}

# No format tells where such an operation ends, so it ends where a line outside any bracket begins another.
_TOKEN = r"""
    "(?:[^"\\\n]++|\\.)*+"? | //[^\r\n]* | [][(){}]
    | %(?P<value>[\w$.-]+) (?:\#(?P<number>[0-9]{1,9}))?
    | (?P<line>\n) [ \t]*+
      (?= %[^=\n]*+= | "[\w.]++"\( | \^ | \w++\.\w | (?:return|call|module)\b | [\#!][\w$]++\s*+= | \{-\# )
"""


def extent(text: str, start: int) -> tuple[int, list[re.Match[str]]]:
    """Where the custom form that begins at `start` ends, and its mentions of values."""
    depth, mentions = 0, list[re.Match[str]]()
    for found in re.compile(_TOKEN, re.ASCII | re.VERBOSE).finditer(text, start):
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if depth < 0 or (found["line"] and not depth):
            return found.start(), mentions
        if found["value"]:
            mentions.append(found)
    return len(text), mentions


def problem(name: str) -> str:
    """Why a kernel cannot hold this operation, and what to do about it."""
    prefix, dot, rest = name.partition(".")
    if find(name):
        return f"{name} is not supported"
    if command := _COMMANDS.get(name) or _COMMANDS.get(prefix):
        return f"{name[:80]} is not supported in a kernel; run `{command}` first"
    if prefix in _ADVICE:
        return f"{name[:80]} is not supported in a kernel; {_ADVICE[prefix]}"
    if name in _RENAMED:
        return f"{name} is not an operation of MLIR 22; use {_RENAMED[name]}"
    if dot and prefix not in DIALECTS:
        misspelled = [f"{each}.{rest}" for each in DIALECTS if suggestion(prefix, [each]) and find(f"{each}.{rest}")]
        hint = f"did you mean {misspelled[0]}?" if misspelled else "lower it to linalg, or write it as loops"
        return f"{name[:80]} is not supported in a kernel, as its dialect is unknown; {hint}"
    names = [known for each in ([prefix] if dot else DIALECTS) for known in dialect(each).rows]
    if not dot and (unprefixed := [known for known in names if known.partition(".")[2] == name]):
        return f"there is no operation {name}; did you mean {unprefixed[0]}?"
    return f"there is no operation {name[:80]}{suggestion(name, names)}"
