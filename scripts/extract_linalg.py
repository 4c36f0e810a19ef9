"""The part of extract_mlir.py that says what each named linalg operation computes.

MLIR generates most of them from a description, and ships the generated C++, which this reads.
spvbin/compiler/mlir/linalg_loops.py and linalg_bodies.py explain the definitions.
"""

import re

GENERATED = "Dialect/Linalg/IR/LinalgNamedStructuredOps.yamlgen"

PRODUCT = ["add", 2, ["mul", ["$cast", 2, 0], ["$cast", 2, 1]]]


def product(iterators, *results):
    header = ", ".join(f"d{position}" for position in range(len(iterators)))
    maps = [f"({header}) -> ({', '.join(f'd{position}' for position in each)})" for each in results]
    return {"inputs": 2, "iterators": iterators, "maps": maps, "body": PRODUCT}


# MLIR has these in C++ that it does not ship. The tests compare them with mlir-opt.
BY_HAND = {
    "matmul": product("ppr", "02", "21", "01"),
    "batch_matmul": product("pppr", "013", "032", "012"),
    "batch_reduce_matmul": product("rppr", "013", "032", "12"),
    "contract": {"inputs": 2, "body": PRODUCT},
    "fill": {"inputs": 1, "body": ["cast_signed", 1, 0]},  # Before MLIR 22 it converted its value.
    "broadcast": {"inputs": 1, "body": 0},
    "transpose": {"inputs": 1, "body": 0},
}

# Operations of MLIR 19 that front ends still write. Their signature is that of `copy`.
FORMER = {
    "matmul_transpose_a": product("ppr", "20", "21", "01"),
    "matmul_transpose_b": product("ppr", "02", "12", "01"),
    "batch_matmul_transpose_a": product("pppr", "031", "032", "012"),
    "batch_matmul_transpose_b": product("pppr", "013", "023", "012"),
    "elemwise_unary": {"inputs": 1, "body": ["$fun", ["$cast", 1, 0]]},
    "elemwise_binary": {"inputs": 2, "body": ["$fun", ["$cast", 2, 0], ["$cast", 2, 1]]},
}
FUNCTION_ATTRIBUTES = {
    "elemwise_unary": ["fun", "?", "enum:linalg.unary_fn", "exp"],
    "elemwise_binary": ["fun", "?", "enum:linalg.binary_fn", "add"],
}


def add_definitions(operations, include):
    names = re.findall(r'def (\w+) : LinalgStructuredBase_Op<"(\w+)"', (include / f"{GENERATED}.td").read_text())
    code = (include / f"{GENERATED}.cpp.inc").read_text()
    for name, found in ({name: definition(code, cpp_class) for cpp_class, name in names} | BY_HAND).items():
        operations[name]["definition"] = found
    for name, found in FORMER.items():
        operations[name] = operations["copy"] | {"definition": found}
    for name, attribute in FUNCTION_ATTRIBUTES.items():
        operations[name]["arguments"] = [*operations[name]["arguments"], attribute]


def definition(code, cpp_class):
    def function(head):
        found = re.search(rf"{head}.*?^}}", code, re.DOTALL | re.MULTILINE)
        return found[0] if found else ""

    row = {"inputs": int(re.search(rf" {cpp_class}::getNumRegionArgs\(\) {{ return (\d+)", code)[1]) - 1}
    if maps := re.findall(r'"affine_map<(.*?)>"', function(rf" {cpp_class}::getIndexingMaps\(")):
        iterators = re.findall(r"IteratorType::(\w)", function(rf" {cpp_class}::getIteratorTypesArray\("))
        bound = re.findall(r"cst(\d+) = self.get(\w+)\(\).*\[(\d+)\]", function(rf"Bindings\({cpp_class} self"))
        row |= {"iterators": "".join(iterators), "maps": [renumbered(map, bound) for map in maps]}
    return row | {"body": body(function(rf" {cpp_class}::regionBuilder\("))}


def renumbered(map, bound):
    """With the strides and then the dilations as its only symbols."""
    rank = len(bound) // 2
    symbols = {old: int(axis) + {"Strides": 0, "Dilations": rank}[kind] for old, kind, axis in bound}
    dims, results = re.fullmatch(r"(\(.*?\))(?:\[.*\])? -> (.*)", map).groups()
    header = f"[{', '.join(f's{position}' for position in range(2 * rank))}]" if bound else ""
    results = re.sub(r"s(\d+)", lambda found: f"s{symbols[found[1]]}", results)
    return f"{dims}{header} -> {results}"


def body(code):
    """The expression that a region builder's statements make up."""
    values = {"castVal": "$cast", "helper.getFloat64Type()": "f64", "helper.getIntegerType(32)": "i32"}

    def term(text):
        if found := re.fullmatch(r"block\.getArgument\((\d+)\)(\.getType\(\))?", text):
            return int(found[1])
        return values[text] if text in values else text.rpartition("::")[2].strip('"')

    for name, method, arguments in re.findall(r"Value (value\d+) = helper\.(\w+)\((.*?)(?:, emitError)?\);", code):
        parts = [term(text) for text in arguments.split(", ")]
        values[name] = parts if method.startswith("build") else [method, *parts]
    return term(re.search(r"yields\.push_back\((.*)\);", code)[1])
