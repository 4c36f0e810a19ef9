"""Directives that several dialects share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest
from typing import Any, TypeVar

from spvbin.abi.types import INDEX, IntegerType, Type
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir.constraints import element_of
from spvbin.compiler.mlir.declared_attributes import read_custom
from spvbin.compiler.mlir.format_elements import Directive, Inference, OperationLine, types_of
from spvbin.compiler.mlir.literals import has_numbers, to_bits, to_integer
from spvbin.compiler.mlir.operation_state import NamedArgument, OperationState, Use
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.signatures import counted
from spvbin.compiler.mlir.spelling import commas, spell
from spvbin.errors import SpvbinError, located

T = TypeVar("T")


def read_mixed(parser: Parser, brackets: str) -> tuple[list[Use], tuple[int | None, ...]]:
    """A list of integers and values: the values, and the list with None in their places."""
    items = parser.enclosed(brackets, lambda: parser.use() if parser.peek("%") else read_custom(parser, "i64"))
    return [item for item in items if isinstance(item, Use)], tuple(None if isinstance(i, Use) else i for i in items)


def spell_mixed(line: OperationLine, brackets: str, dynamic: str, static: str) -> str:
    values = map(line.printer.value, line.parts[dynamic])
    return brackets[0] + commas(next(values) if item is None else item for item in line.op[static]) + brackets[1]


class DynamicIndexList(Directive):
    """`[4, %n]`, or the same in parentheses."""

    @property
    def brackets(self) -> str:
        return "()" if self.names[-1].endswith("Paren") else "[]"

    def read(self, parser: Parser, state: OperationState) -> None:
        state.uses[self.names[0]], state.attributes[self.names[1]] = read_mixed(parser, self.brackets)

    def write(self, line: OperationLine) -> None:
        line.add(spell_mixed(line, self.brackets, *self.names[:2]))


class Results(Directive):
    """`-> (types)`, which is left out when there are none."""

    def read(self, parser: Parser, state: OperationState) -> None:
        state.types[state.signature.results[0].name] = parser.result_types() if parser.accept("->") else []

    def write(self, line: OperationLine) -> None:
        if line.op.results:
            line.add(f"-> ({commas(types_of(line.op.results))})")


def read_assignments(parser: Parser) -> tuple[list[NamedArgument], list[Use]]:
    """`(%name = %value, ...)`."""

    def assignment() -> tuple[NamedArgument, Use]:
        name = parser.new_name()
        parser.expect("=")
        return name, parser.use()

    pairs = parser.enclosed("()", assignment)
    return [name for name, _ in pairs], [use for _, use in pairs]


def spell_assignments(line: OperationLine, arguments: Iterable[Value], values: Iterable[Value]) -> str:
    name = line.printer.value
    return f"({commas(f'{name(a)} = {name(v)}' for a, v in zip(arguments, values, strict=False))})"


def with_types(names: Sequence[NamedArgument], types: Sequence[Type]) -> list[NamedArgument]:
    if len(names) != len(types):
        raise SpvbinError(f"this carries {counted(len(names), 'value')}, but gives {counted(len(types), 'type')}")
    return [name._replace(type=type) for name, type in zip(names, types, strict=True)]


class InductionVariable(Directive):
    def read(self, parser: Parser, state: OperationState) -> None:
        state.entry = [parser.new_name(INDEX)]

    def write(self, line: OperationLine) -> None:
        line.add(line.printer.value(line.op.body.arguments[0]))
        line.entry_named = True


class InductionVariables(Directive):
    """`(%i, %j)`."""

    def read(self, parser: Parser, state: OperationState) -> None:
        state.entry = parser.enclosed("()", lambda: parser.new_name(INDEX))

    def write(self, line: OperationLine) -> None:
        line.add(f"({line.printer.values(value for value in line.op.body.arguments if value.type == INDEX)})")
        line.entry_named = True


class Prefetch(Directive):
    """`read, locality<3>, data`."""

    spelled = ("isWrite", "localityHint", "isDataCache")

    def read(self, parser: Parser, state: OperationState) -> None:
        def either(yes: str, no: str) -> bool:
            if parser.peek_word() not in (yes, no):
                raise parser.expected(f"'{yes}' or '{no}'")
            return parser.word() == yes

        state.attributes["isWrite"] = either("write", "read")
        parser.expect(",", "locality", "<")
        state.attributes["localityHint"] = read_custom(parser, "i32")
        parser.expect(">", ",")
        state.attributes["isDataCache"] = either("data", "instr")

    def write(self, line: OperationLine) -> None:
        access, cache = "write" if line.op["isWrite"] else "read", "data" if line.op["isDataCache"] else "instr"
        line.add(f"{access}, locality<{line.op['localityHint']}>, {cache}")


class SameType(Inference):
    """The first parameter has the type of the second."""

    def read(self, parser: Parser, state: OperationState) -> None:
        state.types[self.names[0]] = state.types[self.names[1]]


class ElementType(Inference):
    """The first parameter has the element type of the second."""

    def read(self, parser: Parser, state: OperationState) -> None:
        state.types[self.names[0]] = [element_of(state.types[self.names[1]][0])]


class CarriedValues(Directive):
    """`iter_args(%name = %initial) -> (types)`, under the keyword that is its second parameter."""

    def read(self, parser: Parser, state: OperationState) -> None:
        operands, keyword = self.names
        if parser.accept(keyword):
            names, state.uses[operands] = read_assignments(parser)
            parser.expect("->")
            state.types[operands] = state.types["results"] = parser.result_types()
            state.entry += with_types(names, state.types[operands])

    def write(self, line: OperationLine) -> None:
        operands, keyword = self.names
        if initial := line.parts[operands]:
            line.add(keyword + spell_assignments(line, line.op.body.arguments[-len(initial) :], initial))
            line.add(f"-> ({commas(types_of(initial))})")


def read_decorated(parser: Parser, item: Callable[[], T]) -> tuple[list[T], tuple[dict[str, Any], ...] | None]:
    """A list in parentheses whose items may have attributes. These are None if none has any."""

    def decorated() -> tuple[T, dict[str, Any]]:
        found = item(), parser.dictionary() if parser.peek("{") else {}
        parser.skip_location()
        return found

    pairs = parser.enclosed("()", decorated)
    dictionaries = tuple(attributes for _, attributes in pairs)
    return [found for found, _ in pairs], dictionaries if any(dictionaries) else None


def spell_decorated(items: Iterable[object], dictionaries: Iterable[dict[str, Any]]) -> str:
    return f"({commas(f'{item} {spell(d)}' if d else item for item, d in zip_longest(items, dictionaries))})"


class FunctionSignature(Directive):
    """`(%a: type {attributes}) -> (type {attributes})`. A function without a body need not name its arguments."""

    spelled = ("function_type", "arg_attrs", "res_attrs")

    def read(self, parser: Parser, state: OperationState) -> None:
        start = parser.location
        inputs, arg_attrs = read_decorated(parser, lambda: parser.argument() if parser.peek("%") else parser.type())
        state.entry = [item for item in inputs if isinstance(item, NamedArgument)]
        if 0 < len(state.entry) < len(inputs):
            raise parser.error("name every argument, or none", start)
        results: list[Type] = []
        res_attrs = None
        if parser.accept("->"):
            results, res_attrs = read_decorated(parser, parser.type) if parser.peek("(") else ([parser.type()], None)
        types = tuple(item.type if isinstance(item, NamedArgument) else item for item in inputs)
        found = zip(self.spelled, (FunctionType(types, tuple(results)), arg_attrs, res_attrs), strict=True)
        state.attributes.update((name, value) for name, value in found if value)

    def write(self, line: OperationLine) -> None:
        op, type = line.op, line.op["function_type"]
        inputs = map(line.printer.argument, op.body.arguments[: len(type.inputs)]) if op.blocks else type.inputs
        line.attach(spell_decorated(inputs, op.get("arg_attrs", ())))
        if len(type.results) == 1 and not op.get("res_attrs") and not isinstance(type.results[0], FunctionType):
            line.add(f"-> {type.results[0]}")
        elif type.results:
            line.add("->", spell_decorated(type.results, op.get("res_attrs", ())))
        line.entry_named = True


class SwitchOpCases(Directive):
    """`default: ^a(%x : type), 4: ^b`."""

    spelled = ("case_operand_segments",)

    def read(self, parser: Parser, state: OperationState) -> None:
        selector, default, default_operands, numbers, targets, operands = self.names
        parser.expect("default", ":")
        block, state.uses[default_operands], state.types[default_operands] = self._read_target(parser)
        state.successors = {default: [block], targets: []}
        state.types[operands], values, sizes = [], [], []
        while parser.accept(","):
            values.append(self._read_number(parser, state.types[selector][0]))
            parser.expect(":")
            block, uses, types = self._read_target(parser)
            state.successors[targets].append(block)
            state.uses[operands] += uses
            state.types[operands] += types
            sizes.append(len(uses))
        state.attributes["case_operand_segments"] = tuple(sizes)
        if values:
            state.attributes[numbers] = tuple(values)

    @staticmethod
    def _read_number(parser: Parser, type: Type) -> int:
        if not isinstance(type, IntegerType) or not has_numbers(type):
            raise SpvbinError(f"a switch is on an integer, not on {type}")
        with located(parser.location):
            return to_integer(to_bits(str(parser.integer()), IntegerType(type.width)), type)

    @staticmethod
    def _read_target(parser: Parser) -> tuple[Block, list[Use], list[Type]]:
        block = parser.successor()
        if not parser.accept("("):
            return block, [], []
        uses = parser.uses()
        parser.expect(":")
        types = parser.separated(parser.type)
        parser.expect(")")
        return block, uses, types

    def write(self, line: OperationLine) -> None:
        printer, labels = line.printer, ["default", *line.op.get(self.names[3], ())]
        cases = []
        for label, block, values in zip(labels, line.op.successors, line.parts.successor_operands(), strict=True):
            passed = f"({printer.values(values)} : {commas(types_of(values))})" if values else ""
            cases.append(f"  {label}: {printer.label(block)}{passed}")
        line.attach(f",\n{printer.indent}".join(cases) + f"\n{printer.indent}")
