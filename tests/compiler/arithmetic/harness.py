"""Runs many elementwise snippets of MLIR in one kernel."""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

import spvbin
from tests.compiler.kernels import build, kernel

INTEGERS = {"i1": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "index": np.int32}
FLOATS = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
DTYPES = INTEGERS | FLOATS
GROUP = 16


class Case(NamedTuple):
    """`text` defines `%r` from the inputs `%a`, `%b` and `%c`.

    `!i32` is that scalar or a vector of it, and `[[5]]` a constant to match.
    """

    text: str
    result: str


def unary(name, type):
    return Case(f"%r = {name} %a : !{type}", type)


def binary(name, type):
    return Case(f"%r = {name} %a, %b : !{type}", type)


def cast(name, source, target, mode=""):
    return Case(f"%r = {name} %a {mode} : !{source} to !{target}", target)


def source(cases, types, lanes=1, size=(GROUP, 1, 1)):
    """A kernel that takes one buffer for each input, and then one for each type of result, with a row for a case."""
    inputs = dict(zip("abc", types, strict=False))
    rows = Counter(case.result for case in cases)
    outputs = {type: f"memref<{count}x?x{type}>" for type, count in rows.items()}
    lines = [
        "%tx = gpu.thread_id x\n%ty = gpu.thread_id y\n%tz = gpu.thread_id z\n%group = gpu.block_id x",
        *(
            f"%at{lane} = affine.apply affine_map<(g, z, y, x) -> ((((g * {size[2]} + z) * {size[1]} + y) * {size[0]}"
            f" + x) * {lanes} + {lane})>(%group, %tz, %ty, %tx)"
            for lane in range(lanes)
        ),
    ]
    for name, type in inputs.items():
        scalars = [f"%{name}{f'_lane{lane}' * (lanes > 1)}" for lane in range(lanes)]
        lines += [f"{each} = memref.load %in_{name}[%at{at}] : memref<?x{type}>" for at, each in enumerate(scalars)]
        lines += [f"%{name} = vector.from_elements {', '.join(scalars)} : !{type}"] * (lanes > 1)
    rows.clear()
    for number, (text, type) in enumerate(cases):
        text += f"\n%row = arith.constant {rows[type]} : index"
        rows[type] += 1
        for lane in range(lanes):
            text += f"\n%lane{lane} = vector.extract %r[{lane}] : {type} from !{type}" * (lanes > 1)
            scalar = f"%lane{lane}" if lanes > 1 else "%r"
            text += f"\nmemref.store {scalar}, %out_{type}[%row, %at{lane}] : {outputs[type]}"
        lines.append(re.sub(r"%(?!(?:[abc]|at\d|out_\w+)\b)(\w+)", rf"%\1_{number}", text))
    body = re.sub(r"\[\[(.*?)]]", r"dense<\1>" if lanes > 1 else r"\1", "\n".join(lines))
    body = re.sub(r"!(\w+)", rf"vector<{lanes}x\1>" if lanes > 1 else r"\1", body)
    arguments = [f"%in_{name}: memref<?x{type}>" for name, type in inputs.items()]
    return kernel(
        ", ".join(arguments + [f"%out_{type}: {memref}" for type, memref in outputs.items()]), body, size=size
    )


def run(device, cases, inputs, lanes=1, size=(GROUP, 1, 1), **options):
    """Each case's results, for `inputs` of (type, numbers)."""
    count, share = len(inputs[0][1]), int(np.prod(size)) * lanes
    groups = -(-count // share)
    arrays = [np.resize(np.asarray(numbers).astype(DTYPES[type]), groups * share) for type, numbers in inputs]
    rows = Counter(case.result for case in cases)
    outputs = {type: np.full((height, groups * share), 77).astype(DTYPES[type]) for type, height in rows.items()}
    module = build(source(cases, [type for type, _ in inputs], lanes, size), **options)
    device.run(module, *arrays, *outputs.values(), groups=groups)
    remaining = {type: iter(output) for type, output in outputs.items()}
    return [next(remaining[case.result])[:count] for case in cases]


def instructions(module):
    """How often each opcode and each GLSL.std.450 instruction occurs."""
    text = spvbin.disassemble(module)
    return Counter(re.findall(r"\bOp\w+", text) + re.findall(r"OpExtInst \S+ \S+ (\w+)", text))


def assert_same_floats(actual, expected, message=""):
    """Equal, with NaN where NaN is due and the right sign on zeros."""
    np.testing.assert_array_equal(actual, expected, message)
    zeros = np.asarray(expected) == 0
    np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), f"{message}: sign of zero")
