"""Writes functions on tensors and memrefs briefly, runs them, and shows what fusion has left of them."""

import re

import numpy as np

from spvbin.compiler import driver
from spvbin.errors import Source
from tests.compiler.kernels import build


def function(arguments, results, body):
    """`<4x?>` after `t` or `m` is a tensor or memref of f32, %c0, %c1, ... are indices, and %zero is 0.0."""
    numbers = dict.fromkeys(re.findall(r"%c(\d+)\b", body))
    constants = " ".join(f"%c{number} = arith.constant {number} : index" for number in numbers)
    text = f"func.func @main({arguments}) -> ({results}) {{ {constants} %zero = arith.constant 0.0 : f32\n{body} }}"
    kinds = {"t": "tensor", "m": "memref"}
    return re.sub(r"\b([tm])<([\d?x]*)", lambda m: f"{kinds[m[1]]}<{m[2] and m[2] + 'x'}f32", text)


def generic(loops, inputs, output, formula):
    """Each operand is `%name[indices] type`. Loops from k on reduce. The formula is `addf(%x0, exp(%x1))` or such."""
    operands = [re.fullmatch(r"(%\w+)\[(.*)\] (.*)", operand).groups() for operand in (*inputs, output)]
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({indices})>" for _, indices, _ in operands)
    iterators = ", ".join('"reduction"' if loop >= "k" else '"parallel"' for loop in loops)
    (names, _, types), (name, _, type), lines = zip(*operands[:-1], strict=True), operands[-1], []

    def define(call):
        dialect = "arith" if call[1].endswith("f") else "math"
        lines.append(f"%y{len(lines)} = {dialect}.{call[1]} {call[2]} : f32")
        return f"%y{len(lines) - 1}"

    while "(" in formula:
        formula = re.sub(r"(\w+)\(([^()]*)\)", define, formula)
    arguments = "".join(f"%x{at}: f32, " for at in range(len(inputs)))
    return f"""linalg.generic {{indexing_maps = [{maps}], iterator_types = [{iterators}]}}
        ins({", ".join(names)} : {", ".join(types)}) outs({name} : {type}) {{
        ^bb0({arguments}%old: f32): {" ".join(lines)} linalg.yield {formula} : f32
        }} {f"-> {type}" if type.startswith("t") else ""}"""


def numbers(*shapes):
    random = np.random.default_rng(1)
    return [random.uniform(0.5, 2, shape).astype(np.float32) for shape in shapes]


def run(device, text, *arguments):
    """The results of a function that must leave its arguments as they are."""
    before = [np.copy(argument) for argument in arguments]
    results = device.run(build(text), *arguments)
    np.testing.assert_equal(list(arguments), before)
    return results


class _DoneError(Exception):
    pass


def fused(text, last_pass="fuse-producers"):
    """The function after fusion, or after another pass."""

    def stop(name, module):
        if name == last_pass:
            raise _DoneError(next(op for op in module.walk() if op.name in ("func.func", "gpu.func")))

    try:
        driver.compile_ir(driver.read(Source("test.mlir", text)), driver.Options(after_pass=stop))
    except _DoneError as done:
        return done.args[0]


def temporaries(text):
    """The shapes of the allocations that fusion leaves, but for the results."""
    main = fused(text)
    allocations = (op.result for op in main.walk() if op.name == "memref.alloc")
    return [memref.type.shape for memref in allocations if memref not in main.body.terminator.operands]
