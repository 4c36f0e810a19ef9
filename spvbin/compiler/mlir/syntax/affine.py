"""The affine dialect."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import islice

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, dim, symbol
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.core import Value
from spvbin.compiler.mlir.declared_attributes import convert, read_custom
from spvbin.compiler.mlir.format_elements import Directive, OperationLine
from spvbin.compiler.mlir.operation_state import OperationState, Use
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.spelling import commas, spell

_ACCESS = "$memref custom<Subscripts>($map)"

FORMATS = {
    "affine.apply": "custom<Applied>($map, $mapOperands) attr-dict",
    "affine.for": """custom<InductionVariable>() `=` custom<Bound>($lowerBoundMap, $lowerBoundOperands, "max")
        `to` custom<Bound>($upperBoundMap, $upperBoundOperands, "min") custom<Step>($step)
        custom<CarriedValues>($inits, "iter_args") $region attr-dict""",
    "affine.if": """custom<Applied>($condition, $operands) custom<Results>()
        $thenRegion (`else` $elseRegion^)? attr-dict""",
    "affine.load": f"{_ACCESS} attr-dict `:` type($memref) custom<ElementType>($result, $memref)",
    "affine.max": "custom<Applied>($map, $operands) attr-dict",
    "affine.min": "custom<Applied>($map, $operands) attr-dict",
    "affine.parallel": """custom<InductionVariables>() `=` custom<Bounds>($lowerBoundsMap, $lowerBoundsGroups, "max")
        `to` custom<Bounds>($upperBoundsMap, $upperBoundsGroups, "min") custom<ParallelClauses>($steps, $reductions)
        custom<Results>() $region attr-dict""",
    "affine.prefetch": f"{_ACCESS} `,` custom<Prefetch>() attr-dict `:` type($memref)",
    "affine.store": f"$value `,` {_ACCESS} attr-dict `:` type($memref) custom<ElementType>($value, $memref)",
    "affine.vector_load": f"{_ACCESS} attr-dict `:` type($memref) `,` type($result)",
    "affine.vector_store": f"$value `,` {_ACCESS} attr-dict `:` type($memref) `,` type($value)",
}


class Applied(Directive):
    """A map or a set, and its `(dimensions)[symbols]`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        attribute, operands = self.names[:2]
        start, found = parser.location, read_custom(parser, state.signature.attributes[attribute].kind)
        dims = parser.enclosed("()", parser.use)
        symbols = parser.enclosed("[]", parser.use) if parser.peek("[") else []
        map = getattr(found, "map", found)
        if (len(dims), len(symbols)) != (map.dim_count, map.symbol_count):
            problem = f"this takes the operands {map.header}, but is given {len(dims)} in () and {len(symbols)} in []"
            raise parser.error(problem, start)
        state.attributes[attribute], state.uses[operands] = found, dims + symbols
        state.types[operands] = [INDEX] * (len(dims) + len(symbols))

    def write(self, line: OperationLine) -> None:
        found, values = line.op[self.names[0]], line.parts[self.names[1]]
        dim_count = getattr(found, "map", found).dim_count
        dims, symbols = line.printer.values(values[:dim_count]), line.printer.values(values[dim_count:])
        line.add(f"{spell(found)}({dims})" + (f"[{symbols}]" if symbols else ""))


_SYMBOL = AffineMap(0, 1, (symbol(0),))


class Bound(Applied):
    """A loop's bound: a number, a value, or a map, after `max` or `min` if it has several results."""

    def read(self, parser: Parser, state: OperationState) -> None:
        attribute, operands, keyword = self.names
        start, several = parser.location, parser.accept(keyword)
        if parser.peek("%"):
            state.attributes[attribute], state.uses[operands] = _SYMBOL, [parser.use()]
        elif parser.peek_integer():
            state.attributes[attribute] = AffineMap(0, 0, (AffineExpr.of(read_custom(parser, "i64")),))
        else:
            super().read(parser, state)
        if len(state.attributes[attribute].results) > 1 and not several:
            raise parser.error(f"a bound with several results needs '{keyword}' before it", start)

    def write(self, line: OperationLine) -> None:
        attribute, operands, keyword = self.names
        map = line.op[attribute]
        if map == _SYMBOL:
            line.add(line.values(operands))
        elif len(map.results) == 1 and not line.parts[operands]:
            line.add(str(map.results[0]))
        else:
            line.add(keyword if len(map.results) > 1 else "")
            super().write(line)


class Step(Directive):
    def read(self, parser: Parser, state: OperationState) -> None:
        state.attributes["step"] = read_custom(parser, "i64") if parser.accept("step") else 1

    def write(self, line: OperationLine) -> None:
        if line.op["step"] != 1:
            line.add(f"step {line.op['step']}")


class _InlineMap:
    """Reads expressions that name values in place of dimensions, and `symbol(%value)` in place of symbols."""

    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.dims: dict[Value, tuple[Use, AffineExpr]] = {}
        self.symbols: dict[Value, tuple[Use, AffineExpr]] = {}

    def expression(self) -> AffineExpr:
        return self.parser.affine_expr(self._variable)

    def _variable(self) -> AffineExpr:
        parser = self.parser
        if is_symbol := parser.accept("symbol"):
            parser.expect("(")
        use = parser.use()
        if is_symbol:
            parser.expect(")")
        known, make = (self.symbols, symbol) if is_symbol else (self.dims, dim)
        if use.value not in known:
            known[use.value] = use, make(len(known))
        return known[use.value][1]

    def finish(self, results: Sequence[AffineExpr]) -> tuple[AffineMap, list[Use]]:
        uses = [use for use, _ in (*self.dims.values(), *self.symbols.values())]
        return AffineMap(len(self.dims), len(self.symbols), tuple(results)), uses


def _spell_inline(line: OperationLine, map: AffineMap, operands: Sequence[Value]) -> list[str]:
    def name(found: re.Match[str]) -> str:
        if found[1] == "d":
            return line.printer.value(operands[int(found[2])])
        return f"symbol({line.printer.value(operands[map.dim_count + int(found[2])])})"

    return [re.sub(r"([ds])([0-9]+)", name, str(result)) for result in map.results]


class Subscripts(Directive):
    """`[%i + 1, symbol(%n)]`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        inline = _InlineMap(parser)
        state.attributes["map"], state.uses["indices"] = inline.finish(parser.enclosed("[]", inline.expression))

    def write(self, line: OperationLine) -> None:
        line.attach(f"[{commas(_spell_inline(line, line.op['map'], line.parts['indices']))}]")


class Bounds(Directive):
    """`(0, max(%i, 1))`: a bound for each variable of a parallel loop."""

    def read(self, parser: Parser, state: OperationState) -> None:
        attribute, sizes, keyword = self.names
        inline = _InlineMap(parser)

        def group() -> list[AffineExpr]:
            return parser.enclosed("()", inline.expression) if parser.accept(keyword) else [inline.expression()]

        groups = parser.enclosed("()", group)
        state.attributes[attribute], uses = inline.finish([result for results in groups for result in results])
        state.attributes[sizes] = tuple(map(len, groups))
        state.uses["mapOperands"] += uses

    def write(self, line: OperationLine) -> None:
        attribute, sizes, keyword = self.names
        lower = line.op["lowerBoundsMap"]
        operands = line.op.operands[0 if attribute == "lowerBoundsMap" else lower.dim_count + lower.symbol_count :]
        results = iter(_spell_inline(line, line.op[attribute], operands))
        groups = (next(results) if n == 1 else f"{keyword}({commas(islice(results, n))})" for n in line.op[sizes])
        line.add(f"({commas(groups)})")


class ParallelClauses(Directive):
    """`step (1, 2) reduce ("addf")`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        steps = parser.introduced("step", lambda: read_custom(parser, "i64"))
        state.attributes["steps"] = tuple(steps) or (1,) * len(state.entry)
        kinds = tuple(parser.introduced("reduce", parser.string))
        state.attributes["reductions"] = convert(state.signature.attributes["reductions"].kind, kinds)

    def write(self, line: OperationLine) -> None:
        if set(steps := line.op["steps"]) - {1}:
            line.add(f"step ({commas(steps)})")
        if kinds := line.op["reductions"]:
            line.add(f"reduce ({commas(map(spell, kinds))})")
