"""Reads operations, blocks and regions. The custom form of each operation is its format's business."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from spvbin.abi.types import Type
from spvbin.compiler.ir.attributes import DialectAttribute
from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.mlir import declared_attributes, unknown
from spvbin.compiler.mlir.formats import format_of
from spvbin.compiler.mlir.operation_state import NamedArgument, OperationState, Use
from spvbin.compiler.mlir.reader import Reader, current_name
from spvbin.compiler.mlir.scopes import UNKNOWN, NameScope
from spvbin.compiler.mlir.signatures import DIALECTS, ArrayKind, OperationSignature, counted, find, has_trait
from spvbin.errors import Location, Source, SpvbinError, located

MAX_UNKNOWN_RESULTS = 256

_VALUE = re.compile(r"%([0-9]+|[A-Za-z$._-][\w$.-]*)(?:#([0-9]{1,9}))?", re.ASCII)
_LABEL = re.compile(r"\^([\w$.-]+)", re.ASCII)
_SEGMENTS = "operandSegmentSizes"
_BINARIES = {
    "ML\udcefR": "MLIR bytecode; mlir-opt prints it",
    "\x03\x02#\x07": "a SPIR-V binary; `spvbin dis` prints it",
}
_UNSAID = (frozenset[str](), DialectAttribute("ub.poison", ""))


class Parser(Reader):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.scope = NameScope(source)
        self._parents: list[str] = []

    def file(self) -> Operation:
        for magic, found in _BINARIES.items():
            if self.text.startswith(magic):
                raise self.error(f"expected text, but this is {found}")
        body = Block()
        while not self.at_end:
            if self.peek("{-#"):
                self.balanced("{")
            elif self.peek("#") or self.peek("!"):
                self.define_alias()
            else:
                body.operations.append(self.operation())
        self.scope.close()
        if [op.name for op in body.operations] == ["builtin.module"]:
            return body.operations[0]
        return Operation("builtin.module", Location(self.source, 0), regions=[[body]])

    def use(self) -> Use:
        start = self.offset
        if not (found := self.match(_VALUE)):
            raise self.expected("a value such as %name")
        return self.scope.use(found[1], int(found[2] or 0), found[0], start)

    def uses(self) -> list[Use]:
        """Any number of values, with commas between them."""
        return self.separated(self.use) if self.peek("%") else []

    def new_name(self, type: Type = UNKNOWN) -> NamedArgument:
        start = self.location
        if not (found := self.match(_VALUE)) or found[2]:
            self.move_to(start.offset)
            raise self.expected("a new name such as %name")
        self.skip_location()
        return NamedArgument(found[1], start.offset, type)

    def argument(self) -> NamedArgument:
        """`%name: type`."""
        argument = self.new_name()
        self.expect(":")
        return argument._replace(type=self.type())

    def located_argument(self) -> NamedArgument:
        found = self.argument()
        self.skip_location()
        return found

    def successor(self) -> Block:
        start = self.offset
        return self.scope.block(self._label(), start)

    def _label(self) -> str:
        if not (found := self.match(_LABEL)):
            raise self.expected("a block such as ^name")
        return found[1]

    def attributes(self, signature: OperationSignature | None, into: dict[str, Any]) -> None:
        """An operation's dictionary, in which those attributes that it declares become plain values."""
        declared = signature.attributes if signature else {}

        def convert(name: str, value: Any) -> Any:
            if name in into:
                raise SpvbinError(f"the attribute {name!r} is given twice")
            if name == _SEGMENTS and signature:
                return declared_attributes.convert(ArrayKind("dense", "i32"), value)
            return declared_attributes.convert(declared[name].kind, value) if name in declared else value

        into.update(self.dictionary(convert))

    def region(self, owner: str, entry: Sequence[NamedArgument] = ()) -> Region:
        """A region of an operation named `owner`. Text before it may have named its `entry` arguments."""
        outer = self.scope
        if has_trait(owner, "IsolatedFromAbove"):
            self.scope = NameScope(self.source)
        self._parents.append(owner)
        self.expect("{")
        blocks: Region = []
        with self.nested(), self.scope.region():
            if entry and self.peek("^"):
                raise self.error("the first block takes no label here, since its arguments are already named")
            if entry or not (self.peek("^") or self.peek("}")):
                blocks.append(Block(self._define(entry)))
            while not self.accept("}"):
                if self.peek("^"):
                    blocks.append(self._block_header())
                else:
                    blocks[-1].operations.append(self.operation())
            if self.scope is not outer:
                self.scope.close()
        self._parents.pop()
        self.scope = outer
        return blocks

    def _block_header(self) -> Block:
        start = self.offset
        block = self.scope.define_block(self._label(), start)
        block.arguments = self._define(self.enclosed("()", self.located_argument) if self.peek("(") else [])
        self.expect(":")
        return block

    def _define(self, arguments: Sequence[NamedArgument]) -> list[Value]:
        return [self.scope.define(name, [Value(type)], offset)[0] for name, offset, type in arguments]

    def operation(self) -> Operation:
        names = self.separated(self._result_name) if self.peek("%") else []
        if names:
            self.expect("=")
        count = sum(size for _, size in names)
        op = self.unnamed_operation(count)
        if names and count != len(op.results):
            problem = f"{op.name} gives {counted(len(op.results), 'result')}, but the text names {count}"
            raise self.error(problem, Location(self.source, names[0][0].offset))
        start = 0
        for (name, offset, _), size in names:
            op.results[start : start + size] = self.scope.define(name, op.results[start : start + size], offset)
            start += size
        return op

    def _result_name(self) -> tuple[NamedArgument, int]:
        name, size = self.new_name(), self.integer() if self.accept(":") else 1
        if size < 1:
            raise self.error("a name stands for at least one result", Location(self.source, name.offset))
        return name, size

    def unnamed_operation(self, result_count: int = 0) -> Operation:
        with located(self.location):
            op = self._generic() if self.peek('"') else self._custom(result_count)
        self.skip_location()
        return op

    def signature(self, name: str) -> OperationSignature | None:
        """None for an unknown operation, where host code might hold it."""
        signature = find(name)
        prefix, dot, _ = name.partition(".")
        if not signature and (prefix in DIALECTS or not dot or {"gpu.module", "spirv.module"} & set(self._parents)):
            raise SpvbinError(unknown.problem(name))
        return signature

    def _generic(self) -> Operation:
        start, name = self.location, current_name(self.string())
        signature = self.signature(name)
        uses = self.enclosed("()", self.use)
        successors = self.enclosed("[]", self.successor) if self.peek("[") else []
        attributes: dict[str, Any] = {}
        if self.accept("<"):
            self.attributes(signature, attributes)
            self.expect(">")
        regions = []
        if self.accept("("):
            regions = self.separated(lambda: self.region(name))
            self.expect(")")
        if self.peek("{"):
            self.attributes(signature, attributes)
        self.expect(":")
        type = self.function_type()
        operands = self._resolve(uses, type.inputs)
        op = Operation(name, start, operands, type.results, attributes, regions, None, successors)
        if signature and signature.has_segments:
            op.segments = list(op.attributes.pop(_SEGMENTS, [0] * len(signature.operands)))
        return normalized(op, signature) if signature else op

    def _custom(self, result_count: int) -> Operation:
        start, name = self.location, current_name(self.word("an operation"))
        if "." not in name:
            name = next((full for full in (f"builtin.{name}", f"func.{name}") if find(full)), name)
        if not (signature := self.signature(name)) or not (format := format_of(signature)):
            return self._unknown(name, start, result_count)
        state = OperationState(signature, start)
        format.read(self, state)
        state.infer_types()
        operands: list[Value] = []
        for field, uses in state.uses.items():
            operands += self._resolve(uses, state.types.get(field))
        op = Operation(
            name,
            start,
            operands,
            [type for field in signature.results for type in state.types.get(field.name, ())],
            state.attributes,
            [
                region
                for field in signature.regions
                for region in state.regions.get(field.name, [] if field.quantifier else [[]])
            ],
            [len(uses) for uses in state.uses.values()] if signature.has_segments else None,
            [block for field in signature.successors for block in state.successors.get(field.name, ())],
        )
        op.attributes.pop(_SEGMENTS, None)
        return normalized(_with_terminators(op, signature), signature)

    def _resolve(self, uses: Sequence[Use], types: Sequence[Type] | None) -> list[Value]:
        if types is not None:
            if len(types) != len(uses):
                raise SpvbinError(f"expected {counted(len(types), 'operand')} to match the types, found {len(uses)}")
            for use, type in zip(uses, types, strict=True):
                self.scope.resolve(use, type)
        return [use.value for use in uses]

    def _unknown(self, name: str, start: Location, result_count: int) -> Operation:
        if result_count > MAX_UNKNOWN_RESULTS:
            raise SpvbinError(f"an unknown operation has at most {MAX_UNKNOWN_RESULTS} results")
        end, mentions = unknown.extent(self.text, start.offset)
        pieces, operands, offset = [], [], start.offset
        for found in mentions:
            if (number := int(found["number"] or 0)) < len(group := self.scope.values.get(found["value"], ())):
                pieces.append(self.text[offset : found.start()])
                operands.append(group[number])
                offset = found.end()
        self.move_to(end)
        text = (*pieces, self.text[offset:end].rstrip())
        return Operation(name, start, operands, [UNKNOWN] * result_count, {unknown.TEXT: text})


def normalized(op: Operation, signature: OperationSignature) -> Operation:
    """Give each attribute one spelling: defaults are filled in, while empty flags and false options have no key."""
    is_spirv = op.name.startswith("spirv.")
    for name, optional, _, default in signature.attributes.values():
        value = op.attributes.get(name)
        if value is None and default is not None:
            op.attributes[name] = default
        elif optional and is_spirv and value == frozenset():
            continue  # An optional mask of None is a word in the binary.
        elif value in _UNSAID or (optional and value is False):
            del op.attributes[name]
    if not (is_spirv or "sym_name" in signature.attributes or signature.has_result_segments):
        # Passes keep their own notes under plain names, and must not take a user's for those.
        for name in [name for name in op.attributes if name not in signature.attributes and "." not in name]:
            del op.attributes[name]
    return op


def _with_terminators(op: Operation, signature: OperationSignature) -> Operation:
    """End each region whose text left its terminator out."""
    for block in op.blocks if signature.terminator else ():
        if not (block.operations and has_trait(block.terminator.name, "Terminator")):
            # A mask yields what the one operation inside it gives.
            operands = block.terminator.results if op.name == "vector.mask" and block.operations else []
            regions = [[Block()]] if op.name == "scf.forall" else []
            block.operations.append(Operation(signature.terminator, op.location, operands, regions=regions))
    return op
