"""A small function for each named linalg operation, with shapes that fit its maps."""

from typing import NamedTuple

import numpy as np

from spvbin.abi.affine import AffineMap
from spvbin.compiler.mlir.signatures import dialect

ROWS = {name.removeprefix("linalg."): row for name, row in dialect("linalg").rows.items() if "definition" in row}
FORMER = [name for name in ROWS if name.startswith("elemwise") or "_transpose_" in name]
NAMED = [name for name in ROWS if name not in (*FORMER, "broadcast", "contract", "transpose")]
DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i1": np.bool_, "i8": np.int8, "i32": np.int32}


class Case(NamedTuple):
    head: str
    """The operation's name and attributes."""
    operands: list
    """The shape and element of each, the output last. A scalar's shape is None."""

    def types(self, kind):
        return [e if s is None else f"{kind}<{''.join(f'{n}x' for n in s)}{e}>" for s, e in self.operands]

    def function(self, name, kind):
        """It works on arguments of this `kind`, tensor or memref."""
        *inputs, output = types = self.types(kind)
        arguments = ", ".join(f"%a{at}: {type}" for at, type in enumerate(types))
        ins = f"ins({', '.join(f'%a{at}' for at in range(len(inputs)))} : {', '.join(inputs)})"
        op = f"linalg.{self.head} {ins} outs(%a{len(inputs)} : {output})"
        if kind == "memref":
            return f"func.func @{name}({arguments}) {{\n{op}\nreturn }}\n"
        return f"func.func @{name}({arguments}) -> {output} {{\n%r = {op} -> {output}\nreturn %r : {output} }}\n"

    def arrays(self):
        random = np.random.default_rng(0)

        def numbers(shape, element):
            if element.startswith("f"):
                return random.uniform(0.5, 3, shape)
            return random.choice([0, 1] if element == "i1" else [-100, -7, -2, 3, 5, 90], shape)

        return [np.asarray(numbers(shape, e)).astype(DTYPES[e]) for shape, e in self.operands]

    def arguments(self):
        pairs = zip(self.arrays(), self.operands, strict=True)
        return [array[()] if shape is None else array for array, (shape, _) in pairs]


def case(name):
    definition = ROWS[name]["definition"]
    is_integer = name.endswith(("_q", "unsigned")) or name.startswith("quantized")
    narrow, wide = ("i8", "i32") if is_integer else ("f32", "f32")
    if name == "fill":
        return Case(name, [(None, wide), ((2, 3), wide)])
    if name == "fill_rng_2d":
        return Case(name, [(None, "f64"), (None, "f64"), (None, "i32"), ((2, 3), wide)])
    if "maps" not in definition:
        elements = ["i1", wide, wide, wide] if name == "select" else [wide] * (definition["inputs"] + 1)
        return Case(name, [((2, 3), element) for element in elements])

    maps = [AffineMap.parse(text) for text in definition["maps"]]
    last = [1 + (loop % 3 == 1) for loop in range(maps[0].dim_count)]
    rank = maps[0].symbol_count // 2
    strides, dilations = [2, 1, 3][:rank], [3, 2, 1][:rank]
    shapes = [tuple(index + 1 for index in map.evaluate(last, strides + dilations)) for map in maps]
    window = f"{{strides = dense<{strides}> : tensor<{rank}xi64>, dilations = dense<{dilations}> : tensor<{rank}xi64>}}"
    inputs = [(shape, narrow) if shape else (None, wide) for shape in shapes[:-1]]
    return Case(f"{name} {window}" if rank else name, [*inputs, (shapes[-1], wide)])


def _elementwise(kind, *elements):
    return Case(f"elementwise kind=#linalg.elementwise_kind<{kind}>", [((2, 3), element) for element in elements])


def _maps(loops, *results):
    return f"indexing_maps = [{', '.join(f'affine_map<({loops}) -> ({each})>' for each in results)}]"


UNSIGNED = "{cast = #linalg.type_fn<cast_unsigned>}"
CASES = {name: case(name) for name in NAMED} | {
    "transposed_matmul": Case(
        f"matmul {_maps('i, j, k', 'k, i', 'j, k', 'i, j')} {UNSIGNED}",
        [((4, 2), "i8"), ((3, 4), "i8"), ((2, 3), "f32")],
    ),
    "broadcast_batch_matmul": Case(
        f"batch_matmul {_maps('b, i, j, k', 'i, k', 'b, k, j', 'b, i, j')}",
        [((2, 4), "f32"), ((5, 4, 3), "f32"), ((5, 2, 3), "f32")],
    ),
    "contract": Case(
        f"contract {_maps('k, i, l', 'k, l, i', 'l, k', 'i')}", [((2, 3, 4), "i8"), ((3, 2), "i32"), ((4,), "i32")]
    ),
    "boolean_matmul": Case("matmul", [((3, 2), "i1"), ((2, 4), "i1"), ((3, 4), "i1")]),
    "copy_to_integers": Case("copy", [((5,), "f32"), ((5,), "i32")]),
    "copy_unsigned": Case(f"copy {UNSIGNED}", [((5,), "i8"), ((5,), "i32")]),
    "copy_narrower": Case("copy", [((5,), "f64"), ((5,), "f32")]),
    "integer_div": Case("div", [((5,), "i32")] * 3),
    "integer_min": Case("min", [((5,), "i32")] * 3),
    "elementwise_square": _elementwise("square", "f32", "f32"),
    "elementwise_max_unsigned": _elementwise("max_unsigned", "i32", "i32", "i32"),
    "elementwise_select": _elementwise("select", "i1", "f32", "f32", "f32"),
}
