"""The scf dialect."""

from __future__ import annotations

from spvbin.abi.types import INDEX
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir.declared_attributes import read_custom
from spvbin.compiler.mlir.format_elements import Directive, OperationLine, read_region, types_of
from spvbin.compiler.mlir.operation_state import OperationState
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.syntax.common import read_assignments, read_mixed, spell_assignments, spell_mixed, with_types

FORMATS = {
    "scf.execute_region": "custom<Results>() (`no_inline` $no_inline^)? $region attr-dict",
    "scf.for": """(`unsigned` $unsignedCmp^)? custom<InductionVariable>() `=` $lowerBound `to` $upperBound `step` $step
        custom<CarriedValues>($initArgs, "iter_args") custom<InductionType>() $region attr-dict""",
    "scf.forall": """custom<InductionVariables>() custom<ForallBounds>()
        custom<CarriedValues>($outputs, "shared_outs") $region attr-dict""",
    "scf.forall.in_parallel": "$region attr-dict",
    "scf.if": "$condition custom<Results>() $thenRegion (`else` $elseRegion^)? attr-dict",
    "scf.parallel": """custom<InductionVariables>() `=` `(` $lowerBound `)` `to` ` ` `(` $upperBound `)`
        `step` ` ` `(` $step `)` (`init` ` ` `(` $initVals^ `)`)? custom<Results>() $region attr-dict""",
    "scf.while": "custom<WhileArguments>() $before `do` $after attr-dict-with-keyword",
}


class InductionType(Directive):
    """`: i32`, which is left out for an index."""

    def read(self, parser: Parser, state: OperationState) -> None:
        type = parser.type() if parser.accept(":") else INDEX
        state.types["step"] = [type]
        state.entry[0] = state.entry[0]._replace(type=type)

    def write(self, line: OperationLine) -> None:
        if (type := line.parts.type("step")) != INDEX:
            line.add(f": {type}")


class ForallBounds(Directive):
    """`in (upper)`, or `= (lower) to (upper) step (steps)`."""

    spelled = ("staticLowerBound", "staticUpperBound", "staticStep")
    clauses = (("=", "LowerBound"), ("to", "UpperBound"), ("step", "Step"))

    def read(self, parser: Parser, state: OperationState) -> None:
        state.attributes |= {"staticLowerBound": (0,) * len(state.entry), "staticStep": (1,) * len(state.entry)}
        for keyword, name in [("in", "UpperBound")] if parser.peek("in") else self.clauses:
            parser.expect(keyword)
            state.uses[f"dynamic{name}"], state.attributes[f"static{name}"] = read_mixed(parser, "()")

    def write(self, line: OperationLine) -> None:
        normal = set(line.op["staticLowerBound"]) <= {0} and set(line.op["staticStep"]) <= {1}
        for keyword, name in [("in", "UpperBound")] if normal else self.clauses:
            line.add(keyword, spell_mixed(line, "()", f"dynamic{name}", f"static{name}"))


class WhileArguments(Directive):
    """`(%name = %initial) : (types) -> types`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        names, state.uses["inits"] = read_assignments(parser) if parser.peek("(") else ([], [])
        parser.expect(":")
        type = parser.function_type()
        state.types |= {"inits": list(type.inputs), "results": list(type.results)}
        state.entry = with_types(names, type.inputs)

    def write(self, line: OperationLine) -> None:
        op = line.op
        if op.operands:
            line.add(spell_assignments(line, op.body.arguments, op.operands))
        line.add(f": {FunctionType(types_of(op.operands), types_of(op.results))}")
        line.entry_named = True


class SwitchCases(Directive):
    """`case 1 {...} case 2 {...}`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        numbers, regions = [], []
        while parser.accept("case"):
            numbers.append(read_custom(parser, "i64"))
            regions.append(read_region(parser, state))
        state.attributes["cases"], state.regions["caseRegions"] = tuple(numbers), regions

    def write(self, line: OperationLine) -> None:
        for number, region in zip(line.op["cases"], line.op.regions[1:], strict=True):
            line.attach(f"\n{line.printer.indent}case {number}")
            line.add(line.printer.region(region))  # MLIR supplies no terminator here.
