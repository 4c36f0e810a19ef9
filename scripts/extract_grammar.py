#!/usr/bin/env python3
"""Extract spec/spirv*.json from the grammar files of SPIRV-Headers.

To move to a new release, run this with the prefix at which that release is installed.
Field names that the tables already record are kept, whatever the new grammar calls them.
"""

import argparse
import json
import keyword
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent

# A grammar file does not say under which name it is imported. `*` stands for any version.
EXTENDED_SETS = {
    "GLSL.std.450": "glsl.std.450",
    "OpenCL.std": "opencl.std.100",
    "DebugInfo": "debuginfo",
    "OpenCL.DebugInfo.100": "opencl.debuginfo.100",
    "NonSemantic.Shader.DebugInfo.*": "nonsemantic.shader.debuginfo",
    "NonSemantic.ClspvReflection.*": "nonsemantic.clspvreflection",
    "NonSemantic.VkspReflection.*": "nonsemantic.vkspreflection",
    "NonSemantic.DebugPrintf": "nonsemantic.debugprintf",
    "NonSemantic.DebugBreak": "nonsemantic.debugbreak",
    "SPV_AMD_gcn_shader": "spv-amd-gcn-shader",
    "SPV_AMD_shader_ballot": "spv-amd-shader-ballot",
    "SPV_AMD_shader_explicit_vertex_parameter": "spv-amd-shader-explicit-vertex-parameter",
    "SPV_AMD_shader_trinary_minmax": "spv-amd-shader-trinary-minmax",
    "TOSA.001000.1": "tosa.001000.1",
    "Arm.MotionEngine.100": "arm.motion-engine.100",
}
SUPERSEDED = {"nonsemantic.shader.debuginfo.100"}

# Operand names that are sentences or formulas, and names that every instruction already has.
BETTER_NAMES = {
    "AliasScope 1, AliasScope 2, ...": "alias_scopes",
    "Argument 0, Argument 1, ...": "arguments",
    "Condition 0, Operand 0, +\nCondition 1, Operand 1, +\n...": "operands",
    "D~ref~": "dref",
    "Member 0 type, member 1 type, ...": "member_types",
    "Number of <<Invocation,invocations>>": "invocations",
    "Opcode": "operation",
    "Operand 1, Operand 2, ...": "operands",
    "Parameter 0 Type, Parameter 1 Type, ...": "parameter_types",
    "The name of the opaque type.": "name",
    "Value, Name, Value, Name, ...": "enumerators",
    "Variable, Parent, ...": "incoming",
}
FIXED_NAMES = {"IdResultType": "result_type", "IdResult": "result"}
PARAMETER_NAMES = {"Grad": "grad_dx grad_dy"}

# The specification lists what OpSpecConstantOp may compute in prose alone.
SPECIALIZABLE = """
    SConvert FConvert UConvert ConvertFToS ConvertSToF ConvertFToU ConvertUToF ConvertPtrToU ConvertUToPtr
    GenericCastToPtr PtrCastToGeneric Bitcast QuantizeToF16 SNegate FNegate Not IAdd FAdd ISub FSub IMul FMul UDiv
    SDiv FDiv UMod SRem SMod FRem FMod ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical BitwiseOr BitwiseAnd
    BitwiseXor VectorShuffle CompositeExtract CompositeInsert LogicalOr LogicalAnd LogicalNot LogicalEqual
    LogicalNotEqual Select IEqual INotEqual ULessThan SLessThan UGreaterThan SGreaterThan ULessThanEqual
    SLessThanEqual UGreaterThanEqual SGreaterThanEqual AccessChain InBoundsAccessChain PtrAccessChain
    InBoundsPtrAccessChain CooperativeMatrixLengthNV CooperativeMatrixLengthKHR
"""


def snake_case(name):
    words = re.findall(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+", name)
    joined = "_".join(words).lower()
    return f"{joined}_" if keyword.iskeyword(joined) else joined


def operand_list(operands, recorded, unnamed=None):
    """Operands as `field:Kind` words, each followed by its quantifier."""
    names = [word.partition(":")[0] for word in recorded.split()][: len(operands)]
    for operand in operands[len(names) :]:
        given = operand.get("name") or unnamed or operand["kind"]
        name = stem = FIXED_NAMES.get(operand["kind"]) or BETTER_NAMES.get(given) or snake_case(given)
        while name in names:
            name = f"{stem}_{int(name[len(stem) + 1 :] or 1) + 1}"
        names.append(name)
    return " ".join(f"{name}:{o['kind']}{o.get('quantifier', '')}" for name, o in zip(names, operands, strict=True))


def row(entry, value, operands):
    facts = {"value": value, "operands": operands}
    facts |= {key: entry.get(key) for key in ("class", "aliases", "capabilities", "extensions", "lastVersion")}
    if entry.get("version", "1.0") != "1.0":
        facts["version"] = entry["version"]
    return {key: fact for key, fact in facts.items() if fact or key == "value"}


def recorded_operands(rows):
    """Keyed by number, which stays when a release renames an instruction or enumerant."""
    return {facts["value"]: facts.get("operands", "") for facts in rows.values()}


def instruction_rows(grammar, old):
    recorded = recorded_operands(old)
    return {
        i["opname"]: row(i, i["opcode"], operand_list(i.get("operands", []), recorded.get(i["opcode"], "")))
        for i in grammar["instructions"]
    }


def kind_row(kind, old):
    recorded = recorded_operands(old.get("enumerants", {}))
    facts = {key: kind[key] for key in ("category", "bases") if key in kind}
    for entry in kind.get("enumerants", []):
        name, value = entry["enumerant"], int(str(entry["value"]), 0)
        names = recorded.get(value) or PARAMETER_NAMES.get(name, "")
        parameters = operand_list(entry.get("parameters", []), names, unnamed=name)
        facts.setdefault("enumerants", {})[name] = row(entry, value, parameters)
    return facts


def as_enumeration(kind, grammar):
    """OpSpecConstantOp's opcode decides which operands follow, just as an enumerant with parameters does."""
    if kind["kind"] != "LiteralSpecConstantOpInteger":
        return kind
    enumerants = [
        {"enumerant": i["opname"][2:], "value": i["opcode"], "aliases": [i["opname"]], "parameters": i["operands"][2:]}
        for i in grammar["instructions"]
        if i["opname"][2:] in SPECIALIZABLE.split()
    ]
    return kind | {"category": "ValueEnum", "enumerants": enumerants}


def table(grammar, source, old):
    kinds = {kind["kind"]: as_enumeration(kind, grammar) for kind in grammar.get("operand_kinds", [])}
    return {
        "generated_by": "scripts/extract_grammar.py",
        "source": source,
        "licence": "MIT; Copyright The Khronos Group Inc.",
        "kinds": {name: kind_row(kind, old.get("kinds", {}).get(name, {})) for name, kind in kinds.items()},
        "instructions": instruction_rows(grammar, old.get("instructions", {})),
    }


def generators(headers):
    registered = ElementTree.parse(headers.parent / "spir-v.xml").findall("ids[@type='vendor']/id")
    return {one.get("value"): " ".join(filter(None, [one.get("vendor"), one.get("tool")])) for one in registered}


def render(value):
    """JSON with one instruction or enumerant a line, so that a new release reads well as a diff."""
    if not isinstance(value, dict) or not value or "value" in value:
        return json.dumps(value, separators=(",", ":"))
    return "{\n" + ",\n".join(f"{json.dumps(key)}:{render(item)}" for key, item in value.items()) + "\n}"


def extract(headers, release, spec):
    """The text of each table, by its path."""

    def convert(grammar_name, table_name, **more):
        grammar, path = json.loads((headers / grammar_name).read_bytes()), spec / f"{table_name}.json"
        old = json.loads(path.read_bytes()) if path.exists() else {}
        return path, render(table(grammar, f"SPIRV-Headers {release}, {grammar_name}", old) | more) + "\n"

    stems = {path.name.removeprefix("extinst.").removesuffix(".grammar.json") for path in headers.glob("extinst.*")}
    if unlisted := stems - {*EXTENDED_SETS.values(), *SUPERSEDED}:
        sys.exit(f"add the import names of these sets to EXTENDED_SETS: {', '.join(sorted(unlisted))}")
    sets = {name: f"spirv.{stem}" for name, stem in EXTENDED_SETS.items()}
    tables = [convert(f"extinst.{stem}.grammar.json", f"spirv.{stem}") for stem in EXTENDED_SETS.values()]
    return dict(
        [convert("spirv.core.grammar.json", "spirv", extended_sets=sets, generators=generators(headers)), *tables]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", type=Path, default=ROOT / ".tools", help="holds include/spirv")
    parser.add_argument("--release", help="its version, if the prefix is not a conda environment")
    parser.add_argument("--spec", type=Path, default=ROOT / "spec", help="the folder of the tables")
    parser.add_argument("--check", action="store_true", help="write nothing; fail if a table is stale")
    args = parser.parse_args()
    installed = [json.loads(p.read_bytes())["version"] for p in args.prefix.glob("conda-meta/spirv-headers-*.json")]
    if not (release := args.release or "".join(installed)):
        parser.error(f"{args.prefix} has no conda package spirv-headers; give --release")
    for path, text in extract(args.prefix / "include/spirv/unified1", release, args.spec).items():
        if not args.check:
            path.write_text(text)
        elif not path.exists() or path.read_text() != text:
            sys.exit(f"{path} is stale; run scripts/extract_grammar.py")


if __name__ == "__main__":
    main()
