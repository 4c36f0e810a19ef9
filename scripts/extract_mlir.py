#!/usr/bin/env python3
"""Extract spec/mlir.*.json from the TableGen definitions of MLIR's dialects.

Needs Debian's libmlir-22-dev and llvm-22-dev. spvbin/compiler/mlir/signatures.py reads the tables and explains them.
"""

import argparse
import json
import re
import subprocess
from pathlib import Path

import extract_linalg

ROOT = Path(__file__).resolve().parent.parent

DIALECTS = {
    "builtin": "IR/BuiltinOps.td",
    "affine": "Dialect/Affine/IR/AffineOps.td",
    "arith": "Dialect/Arith/IR/ArithOps.td",
    "bufferization": "Dialect/Bufferization/IR/BufferizationOps.td",
    "cf": "Dialect/ControlFlow/IR/ControlFlowOps.td",
    "func": "Dialect/Func/IR/FuncOps.td",
    "gpu": "Dialect/GPU/IR/GPUOps.td",
    "index": "Dialect/Index/IR/IndexOps.td",
    "linalg": "Dialect/Linalg/IR/LinalgDoc.td",
    "math": "Dialect/Math/IR/MathOps.td",
    "memref": "Dialect/MemRef/IR/MemRefOps.td",
    "scf": "Dialect/SCF/IR/SCFOps.td",
    "spirv": "Dialect/SPIRV/IR/SPIRVOps.td",
    "tensor": "Dialect/Tensor/IR/TensorOps.td",
    "ub": "Dialect/UB/IR/UBOps.td",
    "vector": "Dialect/Vector/IR/VectorOps.td",
}

TRAITS = {
    "AttrSizedOperandSegments",
    "AttrSizedResultSegments",
    "Elementwise",
    "InFunctionScope",
    "InModuleScope",
    "IsolatedFromAbove",
    "NoRegionArguments",
    "NoTerminator",
    "SameOperandsAndResultShape",
    "SameOperandsShape",
    "SingleBlock",
    "SymbolTable",
    "Terminator",
    "UsableInSpecConstantOp",
}

# Each table maps a pattern of C++, less its namespaces and blanks, to the term that stands for it.
PREDICATES = {
    r"true": "any",
    r"isa<MemRefType>": "memref",
    r"isa<UnrankedMemRefType>": "unranked memref",
    r"isa<(BaseMemRef|BufferLike)Type>": ["or", "memref", "unranked memref"],
    r"isa<(Fixed)?VectorType>": "vector",
    r"isa<ScalableVectorType>": "scalable vector",
    r"isa<(Ranked)?Tensor(Like)?Type>": "tensor",
    r"isa<UnrankedTensorType>": "unranked tensor",
    r"isa<ShapedType>": ["or", "memref", "unranked memref", "vector", "tensor"],
    r"hasTrait<ValueSemantics>": ["or", "vector", "tensor"],
    r"isa<FloatType>": "float",
    r"isa<IndexType>": "index",
    r"isa<IntegerType>": "integer",
    r"isa<FunctionType>": "function",
    r"isa<NoneType>": "none",
    r"isa<BFloat16Type>": "bf16",
    r"isSignlessInteger\(\)": "signless integer",
    r"is(S|Uns)ignedInteger\(\)": "integer",
    r"isSignlessIntOrIndex": ["or", "signless integer", "index"],
    r"isSignlessInteger\((\d+)\)": "i{}",
    r"isSignedInteger\((\d+)\)": "si{}",
    r"isUnsignedInteger\((\d+)\)": "ui{}",
    r"isInteger\((\d+)\)": ["width", "{}"],
    r"isF(\d+)\(": "f{}",
    r"isStrided": "strided",
    r"hasRank": "ranked",
    r"hasStaticShape": "static",
    r"getRank\(\)==(\d+)": ["rank", "{}"],
    r"getRank\(\)>(?:0|=1)": "rank 1 or more",
    r"getNumElements\(\)==(\d+)": ["lanes", "{}"],
    r"isa<AsyncTokenType>": "!gpu.async.token",
    r"isa<MMAMatrixType>": "!gpu.mma_matrix",
    r"isa<SparseSpMatHandleType>": "!gpu.sparse.spmat_handle",
    r"isa<SparseDnTensorHandleType>": "!gpu.sparse.dntensor_handle",
    r"isa<SparseSpGEMMOpHandleType>": "!gpu.sparse.spgemmop_handle",
    r"isa<PointerType>": "!spirv.ptr",
    r"isa<ArrayType>": "!spirv.array",
    r"isa<RuntimeArrayType>": "!spirv.rtarray",
    r"isa<StructType>": "!spirv.struct",
    r"isa<CooperativeMatrixType>": "!spirv.coopmatrix",
    r"isa<MatrixType>": "!spirv.matrix",
    r"isa<SampledImageType>": "!spirv.sampled_image",
    r"isa<ImageType>": "!spirv.image",
    r"isa<TensorArmType>": "!spirv.arm.tensor",
}

DERIVATIONS = {
    r"^cast<Type>|^\$_self$": "same",
    r"getImageType\(\)\).getElementType": "texel",
    r"getImageType": "image",
    r"^cast<(MemRef|Vector|(Ranked)?Tensor)Type>.*getElementType|getElementTypeOrSelf": "element",
    r"getI1SameShape|getUnaryOpResultType": "mask",
    r"getPointeeType": "pointee",
    r"getNumElements": "lanes",
    r"getInputs": "inputs",
    r"getResults": "results",
    r"v2xTyShape": "doubled",
    r"getDimSize\(lastDim\)/2": "halved",
    r"MMAMatrixType": None,
}

# By the name of an attribute's definition, or of a class that it has.
KINDS = {
    **dict.fromkeys(["UnitAttr", "UnitProp"], "unit"),
    **dict.fromkeys(["StrAttr", "Builtin_StringAttr"], "string"),
    **dict.fromkeys(["TypeAttr", "TypeAttrBase"], "type"),
    **dict.fromkeys(["I64ArrayAttr", "I64SmallVectorArrayAttr"], "array:i64"),
    "AffineMapAttr": "map",
    "AnyIntElementsAttr": "elements:i64",
    "ArrayAttr": "array:any",
    "BoolAttr": "bool",
    "DenseI32ArrayAttr": "dense:i32",
    "DenseI64ArrayAttr": "dense:i64",
    "DictionaryAttr": "dictionary",
    "FlatSymbolRefAttr": "symbol",
    "I32Attr": "i32",
    "I32ElementsAttr": "elements:i32",
    "I64Attr": "i64",
    "IndexAttr": "index",
    "IntegerSetAttr": "set",
    "RankedI64ElementsAttr": "elements:i64",
    "SymbolNameAttr": "name",
    "SymbolRefAttr": "path",
    "TypedAttrInterface": "constant",
}


def lookup(table, code):
    code = re.sub(r"\s|(::)?(\w+::)+", "", code)
    for pattern, term in table.items():
        if found := re.search(pattern, code):
            if isinstance(term, list):
                return [int(found[1]) if part == "{}" else part for part in term]
            return term and term.format(*found.groups())
    raise SystemExit(f"no term stands for {code}")


class Dialect:
    def __init__(self, name, records):
        self.name = name
        self.records = records
        self.types = []
        self.enums = {}
        self.classes = {op["!name"].rpartition("_")[2]: op["opName"] for op in self.instances("Op")}
        self.operations = {op["opName"]: self.operation(op) for op in self.instances("Op")}
        if name in ("linalg", "spirv"):  # Their types and hand-written attributes use enums that no operation names.
            for enum in self.instances("EnumAttr"):
                if enum["mnemonic"] != "opcode":
                    self.enum(enum)

    def instances(self, name):
        return [self.records[key] for key in self.records["!instanceof"].get(name, ())]

    def follow(self, reference):
        return self.records[reference["def"]]

    def operation(self, op):
        arguments = [self.field(*entry, "operands") for entry in op["arguments"]["args"]]
        results = [self.field(*entry, "result") for entry in op["results"]["args"]]
        row = {
            "arguments": arguments,
            "results": results,
            "regions": [self.region(*entry) for entry in op["regions"]["args"]],
            "successors": [
                [name, "*" * ("VariadicSuccessor" in self.follow(kind)["!superclasses"])]
                for kind, name in op["successors"]["args"]
            ],
            "format": " ".join((op["assemblyFormat"] or "").split()),
        }
        operands = [name for name, _, kind, *_ in arguments if isinstance(kind, int)]
        for key, value in self.traits(op["traits"], operands, [name for name, *_ in results]):
            if key == "terminator":
                row[key] = value
            elif value not in row.setdefault(key, []):
                row[key].append(value)
        if op.get("extendedInstSetName"):
            row["extended"] = [op["extendedInstSetName"], op["extendedInstOpcode"]]
        elif op.get("hasOpcode"):
            row["instruction"] = op["spirvOpName"]
        return {key: value for key, value in row.items() if value}

    def field(self, reference, name, unnamed):
        record = self.follow(reference)
        if "OpVariable" in record["!superclasses"]:
            record = self.follow(record["constraint"])
        classes = record["!superclasses"]
        if "TypeConstraint" not in classes:
            return self.attribute(name, record)
        quantifier = "*" if "Variadic" in classes else "?" if "Optional" in classes else ""
        predicate = self.predicate(record["predicate"])
        if predicate not in self.types:
            self.types.append(predicate)
        return [name or unnamed, quantifier, self.types.index(predicate)]

    def predicate(self, reference):
        record = self.follow(reference)
        if "CPred" in record["!superclasses"]:
            return lookup(PREDICATES, record["predExpr"])
        children = [self.predicate(child) for child in record["children"]]
        kind = record["kind"]["def"].removeprefix("PredCombiner").lower()
        if kind == "concat":
            return children[0]
        if kind == "substleaves":
            return "any" if children == ["any"] or "MMA" in record["replacement"] else ["element", *children]
        flat = []
        for child in children:
            for part in child[1:] if child[0] == kind else [child]:
                if part not in flat and (kind, part) != ("and", "any"):
                    flat.append(part)
        return [kind, *flat] if len(flat) > 1 else flat[0] if flat else "any"

    def attribute(self, name, record):
        kind, default = self.kind(record), record.get("defaultValue")
        row = [name, "?" if record.get("isOptional") or default or kind == "unit" else "", kind]
        if default and kind.startswith("enum:"):
            enum = self.enums[kind.removeprefix("enum:")]
            spelling = default.rpartition("::")[2].lower()
            cases = [case for case in enum["cases"] if case.replace("_", "").lower() == spelling]
            row += [] if "separator" in enum else cases
        elif default and default.isdigit():
            row.append(int(default))
        return row

    def kind(self, record):
        classes = record["!superclasses"]
        if "EnumAttr" in classes or "EnumInfo" in classes:
            return f"enum:{self.enum(record)}"
        if known := [KINDS[name] for name in (record["!name"], *classes) if name in KINDS]:
            return known[0]
        if "TypedArrayAttrBase" in classes and "elementAttr" in record:
            return f"array:{self.kind(self.follow(record['elementAttr']))}"
        if "TypedArrayAttrBase" in classes:
            return f"array:{self.kind(self.follow(record['baseAttr']))}"
        return self.kind(self.follow(record["baseAttr"])) if record.get("baseAttr") else "any"

    def enum(self, record):
        if "EnumAttr" in record["!superclasses"]:
            name, info = record["attrName"], self.follow(record["enum"])
            row = {"storage": "brackets" if "<" in record["assemblyFormat"] else "bare"}
        else:
            name, info = record["className"], record
            row = {"storage": f"i{record['bitwidth']}"}
        if "separator" in info:
            row["separator"] = info["separator"].strip()
        row["cases"] = {case["str"]: case["value"] for case in map(self.follow, info["enumerants"])}
        self.enums[name] = row
        return name

    def region(self, reference, name):
        classes = self.follow(reference)["!superclasses"]
        quantifier = "*" if "VariadicRegion" in classes else ""
        blocks = "1" if quantifier or "SizedRegion" in classes else "?" if "MaxSizedRegion" in classes else "*"
        return [name or "body", quantifier, blocks]

    def traits(self, references, operands, results):
        for trait in map(self.follow, references):
            name, classes = trait["!name"], trait["!superclasses"]
            if "TraitList" in classes:
                yield from self.traits(trait["traits"], operands, results)
            elif name in TRAITS:
                yield "traits", name
            elif name == "SameOperandsAndResultType":
                yield "same", operands + results
            elif name == "SameTypeOperands":
                yield "same", operands
            elif "AllTypesMatch" in classes:
                yield "same", trait["values"]
            elif "ShapedTypeMatchesElementCountAndTypes" in classes:
                yield "derived", [trait["elements"], "lanes", trait["shaped"]]
            elif "TypesMatchWith" in classes and (derivation := lookup(DERIVATIONS, trait["transformer"])):
                yield "derived", [trait["rhs"], derivation, trait["lhs"]]
            elif "SingleBlockImplicitTerminatorImpl" in classes:
                yield "terminator", self.named(trait)[0]
            elif "HasParent" in classes or "ParentOneOf" in classes:
                yield from (("parents", parent) for parent in self.named(trait))

    def named(self, trait):
        """The operations whose C++ classes are the parameters of a trait."""
        return [f"{self.name}.{self.classes[name]}" for name in re.findall(r"\w+Op\b", trait["trait"])]


def dumps(table):
    """JSON with a line for each row, so that a new release gives a readable difference."""

    def compact(value):
        return json.dumps(value, separators=(",", ":"))

    def section(value):
        if isinstance(value, dict) and value:
            return "{\n" + ",\n".join(f"{compact(key)}:{compact(row)}" for key, row in value.items()) + "\n}"
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(map(compact, value)) + "\n]"
        return compact(value)

    return "{\n" + ",\n".join(f"{compact(key)}:{section(value)}" for key, value in table.items()) + "\n}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", type=Path, default=Path("/usr/lib/llvm-22"), help="where LLVM is")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "spec")
    arguments = parser.parse_args()
    include, tblgen = arguments.prefix / "include", arguments.prefix / "bin/llvm-tblgen"
    version = re.search(r"version (\S+)", subprocess.check_output([tblgen, "--version"], text=True))[1]
    for name, path in DIALECTS.items():
        records = json.loads(subprocess.check_output([tblgen, "--dump-json", "-I", include, include / "mlir" / path]))
        dialect = Dialect(name, records)
        if name == "linalg":
            extract_linalg.add_definitions(dialect.operations, include / "mlir")
        table = {
            "generated_by": "scripts/extract_mlir.py",
            "source": f"LLVM {version}, mlir/{path}",
            "licence": "Apache-2.0 WITH LLVM-exception",
            "types": dialect.types,
            "enums": dialect.enums,
            "operations": dict(sorted(dialect.operations.items())),
        }
        (arguments.output / f"mlir.{name}.json").write_text(dumps(table))


if __name__ == "__main__":
    main()
