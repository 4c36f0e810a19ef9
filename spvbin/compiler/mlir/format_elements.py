"""The elements of an assembly format. Each reads a stretch of an operation's text, and writes it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from spvbin.abi.types import Type
from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir.declared_attributes import custom_form_starts, read_custom, spell_custom
from spvbin.compiler.mlir.operation_state import OperationState
from spvbin.compiler.mlir.signatures import AttributeField, OperationParts, ValueField, distribute
from spvbin.compiler.mlir.spelling import commas

if TYPE_CHECKING:
    from spvbin.compiler.mlir.parser import Parser
    from spvbin.compiler.mlir.printer import Printer


class OperationLine:
    """An operation while its custom form is being written."""

    def __init__(self, printer: Printer, parts: OperationParts, name: str, spelled: set[str]) -> None:
        self.spelled = spelled
        self.printer = printer
        self.parts = parts
        self.op: Operation = parts.op
        self.entry_named = False
        """Whether the text so far has named the arguments of the region that comes next."""
        self._pieces = [name]
        self._gap, self._forced_gap = " ", ""

    def add(self, *words: str) -> None:
        """Write words, each after a space unless an open bracket comes before it."""
        for word in filter(None, words):
            self._pieces.append(self._gap + word)
            self._gap, self._forced_gap = " ", ""

    def attach(self, word: str) -> None:
        """Write punctuation, with no space before it unless it opens a bracket after other punctuation."""
        opens = word.startswith(("(", "[", "<")) and self._pieces[-1].endswith((",", ":", "=", "->"))
        self._pieces.append((self._forced_gap or (" " if opens else "")) + word)
        self._gap, self._forced_gap = "" if word.endswith(("(", "[", "<")) else " ", ""

    def space(self, gap: str) -> None:
        """Put this before the next word. The operation's name is never joined to one."""
        if gap or len(self._pieces) > 1:
            self._gap = self._forced_gap = gap or self._forced_gap

    def values(self, name: str) -> str:
        return self.printer.values(self.parts[name])

    def region(self, region: Region) -> None:
        terminator = self.parts.signature.terminator
        self.add(self.printer.region(region, entry_named=self.entry_named, implicit_terminator=terminator))
        self.entry_named = False

    def text(self) -> str:
        return "".join(self._pieces)


def types_of(values: Sequence[Value]) -> tuple[Type, ...]:
    return tuple(value.type for value in values)


class FormatElement:
    spelled: Sequence[str] = ()

    def spells(self, parts: OperationParts) -> Iterable[str]:
        """The attributes that this element writes, and that the dictionary therefore leaves out."""
        return self.spelled

    def read(self, parser: Parser, state: OperationState) -> None:
        raise NotImplementedError

    def write(self, line: OperationLine) -> None:
        raise NotImplementedError

    def starts(self, parser: Parser) -> bool:
        """For the first element of an optional group: whether the group is in the text."""
        raise NotImplementedError

    def is_present(self, parts: OperationParts) -> bool:
        """For the anchor of an optional group: whether the group must be written."""
        raise NotImplementedError


class Directive(FormatElement):
    """`custom<Name>($a, $b)`. The subclasses are in `syntax`, and get the names in the parentheses."""

    def __init__(self, *names: str) -> None:
        self.names = names
        self.spelled = (*self.spelled, *names)


class Inference(Directive):
    """A directive without text, which works out what the text leaves unsaid."""

    def write(self, line: OperationLine) -> None:
        pass


class LiteralText(FormatElement):
    def __init__(self, text: str) -> None:
        self.text = text

    def read(self, parser: Parser, state: OperationState) -> None:
        parser.expect(self.text)

    def write(self, line: OperationLine) -> None:
        (line.attach if self.text in "()[]<>," else line.add)(self.text)

    def starts(self, parser: Parser) -> bool:
        return parser.peek(self.text)


class Spacing(LiteralText):
    """A space, the lack of one, or a new line."""

    def read(self, parser: Parser, state: OperationState) -> None:
        pass

    def write(self, line: OperationLine) -> None:
        line.space(f"\n{line.printer.indent}" if self.text == "\\n" else self.text)


class Operands(FormatElement):
    """`$name`, or `operands` for all of them."""

    def __init__(self, fields: Sequence[ValueField]) -> None:
        self.fields = fields
        self.single = len(fields) == 1 and fields[0].quantifier != "*"

    def read(self, parser: Parser, state: OperationState) -> None:
        if not self.single:
            state.uses |= distribute(self.fields, parser.uses(), "operand")
        elif not self.fields[0].quantifier or parser.peek("%"):
            state.uses[self.fields[0].name] = [parser.use()]

    def write(self, line: OperationLine) -> None:
        line.add(commas(filter(None, (line.values(field.name) for field in self.fields))))

    def starts(self, parser: Parser) -> bool:
        return parser.peek("%")

    def is_present(self, parts: OperationParts) -> bool:
        return bool(parts[self.fields[0].name])


class Types(FormatElement):
    """`type($name)`, `type(operands)` or `type(results)`."""

    def __init__(self, fields: Sequence[ValueField]) -> None:
        self.fields = fields

    def read(self, parser: Parser, state: OperationState) -> None:
        if not any(field.quantifier for field in self.fields):
            count = len(self.fields)
        elif self.fields[0].name in state.uses:
            count = sum(len(state.uses[field.name]) for field in self.fields)
        else:
            self.assign(state, parser.separated(parser.type))
            return
        types = []
        for position in range(count):
            if position:
                parser.expect(",")
            types.append(parser.type())
        self.assign(state, types)

    def assign(self, state: OperationState, types: Sequence[Type]) -> None:
        if len(self.fields) == len(types) == 1:
            state.types[self.fields[0].name] = list(types)
        else:
            state.types |= distribute(self.fields, types, "type")

    def of(self, parts: OperationParts) -> tuple[Type, ...]:
        return tuple(type for field in self.fields for type in parts.types(field.name))

    def write(self, line: OperationLine) -> None:
        line.add(commas(self.of(line.parts)))

    def is_present(self, parts: OperationParts) -> bool:
        return bool(self.of(parts))


class FunctionalType(FormatElement):
    def __init__(self, inputs: Types, results: Types) -> None:
        self.inputs = inputs
        self.results = results

    def read(self, parser: Parser, state: OperationState) -> None:
        type = parser.function_type()
        self.inputs.assign(state, type.inputs)
        self.results.assign(state, type.results)

    def write(self, line: OperationLine) -> None:
        line.add(str(FunctionType(self.inputs.of(line.parts), self.results.of(line.parts))))


class NamedAttribute(FormatElement):
    def __init__(self, attribute: AttributeField) -> None:
        self.name, _, self.kind, default = attribute
        self.is_mask = attribute.is_mask
        self.default = frozenset[str]() if self.is_mask else default
        self.spelled = [self.name]

    def read(self, parser: Parser, state: OperationState) -> None:
        state.attributes[self.name] = True if self.kind == "unit" else read_custom(parser, self.kind)

    def write(self, line: OperationLine) -> None:
        if self.kind != "unit":
            value = line.op[self.name] if self.default is None else line.op.get(self.name, self.default)
            line.add(spell_custom(self.kind, value))

    def starts(self, parser: Parser) -> bool:
        return custom_form_starts(parser, self.kind)

    def is_present(self, parts: OperationParts) -> bool:
        value = parts.op.get(self.name)
        return value is not None and value is not False and (self.is_mask or value != self.default)


class AttributeDictionary(FormatElement):
    """`attr-dict`, or `attr-dict-with-keyword`."""

    def __init__(self, keyword: str) -> None:
        self.keyword = keyword

    def read(self, parser: Parser, state: OperationState) -> None:
        # At the end of a file's last operation, `{-#` opens the metadata.
        if parser.accept(self.keyword) if self.keyword else parser.peek("{") and not parser.peek("{-#"):
            parser.attributes(state.signature, state.attributes)

    def write(self, line: OperationLine) -> None:
        if text := line.printer.attributes(line.op, line.spelled):
            line.add(self.keyword, text)


class Regions(FormatElement):
    def __init__(self, field: ValueField) -> None:
        self.field = field

    def read(self, parser: Parser, state: OperationState) -> None:
        regions = state.regions[self.field.name] = []
        if not self.field.quantifier or parser.peek("{"):
            regions.append(read_region(parser, state))
        while self.field.quantifier and regions and parser.accept(","):
            regions.append(read_region(parser, state))

    def of(self, parts: OperationParts) -> list[Region]:
        return distribute(parts.signature.regions, parts.op.regions, "region")[self.field.name]

    def write(self, line: OperationLine) -> None:
        for position, region in enumerate(self.of(line.parts)):
            if position:
                line.attach(",")
            line.region(region)

    def starts(self, parser: Parser) -> bool:
        return parser.peek("{")

    def is_present(self, parts: OperationParts) -> bool:
        return any(self.of(parts))


def read_region(parser: Parser, state: OperationState) -> Region:
    region = parser.region(state.signature.name, state.entry)
    state.entry = []
    return region or ([Block()] if "SingleBlock" in state.signature.traits else [])


class Successor(FormatElement):
    def __init__(self, field: ValueField, position: int) -> None:
        self.name = field.name
        self.position = position

    def read(self, parser: Parser, state: OperationState) -> None:
        state.successors[self.name] = [parser.successor()]

    def write(self, line: OperationLine) -> None:
        line.add(line.printer.label(line.op.successors[self.position]))


class ElementList(FormatElement):
    def __init__(self, elements: Sequence[FormatElement]) -> None:
        self.elements = elements

    def spells(self, parts: OperationParts) -> Iterable[str]:
        return (name for element in self.elements for name in element.spells(parts))

    def read(self, parser: Parser, state: OperationState) -> None:
        for element in self.elements:
            element.read(parser, state)

    def write(self, line: OperationLine) -> None:
        for element in self.elements:
            element.write(line)

    def starts(self, parser: Parser) -> bool:
        return next(element for element in self.elements if not isinstance(element, Spacing)).starts(parser)


class OptionalGroup(FormatElement):
    """`( ... $anchor^ ... )?`."""

    def __init__(self, body: ElementList, anchor: FormatElement) -> None:
        self.body = body
        self.anchor = anchor

    def spells(self, parts: OperationParts) -> Iterable[str]:
        return (self.body if self.anchor.is_present(parts) else self.anchor).spells(parts)

    def read(self, parser: Parser, state: OperationState) -> None:
        if self.body.starts(parser):
            self.body.read(parser, state)

    def write(self, line: OperationLine) -> None:
        if self.anchor.is_present(line.parts):
            self.body.write(line)


class AnyOrder(FormatElement):
    """`oilist(a | b)`: clauses that each begin with a keyword, and end with the attribute that they give."""

    def __init__(self, clauses: Sequence[ElementList]) -> None:
        self.clauses = clauses
        self.spelled = [name for clause in clauses for name in clause.elements[-1].spelled]

    def read(self, parser: Parser, state: OperationState) -> None:
        left = list(self.clauses)
        while clause := next((clause for clause in left if clause.starts(parser)), None):
            clause.read(parser, state)
            left.remove(clause)

    def write(self, line: OperationLine) -> None:
        for clause in self.clauses:
            if clause.elements[-1].is_present(line.parts):
                clause.write(line)
