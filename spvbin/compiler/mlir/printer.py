"""Prints operations, blocks and regions. The custom form of each operation is its format's business."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from itertools import count

from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir import unknown
from spvbin.compiler.mlir.declared_attributes import spell_generic
from spvbin.compiler.mlir.format_elements import AttributeDictionary, OperationLine, types_of
from spvbin.compiler.mlir.formats import format_of
from spvbin.compiler.mlir.literals import quote
from spvbin.compiler.mlir.signatures import OperationParts, find
from spvbin.compiler.mlir.spelling import DenseArray, UniqueNames, commas, dictionary, spell
from spvbin.errors import located

_SHORT_NAMES = {"builtin.module": "module"}


class _ValueNames(dict[Value, str]):
    """Unique names, as near to the values' own as can be. Those without one are numbered."""

    def __init__(self) -> None:
        self._names, self._numbers = UniqueNames(), count()

    def __missing__(self, value: Value) -> str:
        stem = re.sub(r"^(?=[0-9])|[^\w$.]", "_", value.name, flags=re.ASCII)
        return self.setdefault(value, f"%{self._names.take(stem) if stem else next(self._numbers)}")


class Printer:
    def __init__(self) -> None:
        self.indent = ""
        self._names = _ValueNames()
        self._labels: dict[Block, str] = {}

    def value(self, value: Value) -> str:
        return self._names[value]

    def values(self, values: Iterable[Value]) -> str:
        return commas(map(self.value, values))

    def argument(self, value: Value) -> str:
        return f"{self.value(value)}: {value.type}"

    def label(self, block: Block) -> str:
        return self._labels.setdefault(block, f"^bb{len(self._labels)}")

    def attributes(self, op: Operation, elided: Collection[str] = (), **more: str) -> str:
        """The dictionary of the attributes that the rest of the text does not tell, or nothing if there are none."""
        signature = find(op.name)
        spelled: dict[str, str | None] = {**more}
        for name, value in op.attributes.items():
            declared = signature.attributes.get(name) if signature else None
            kind = declared.kind if declared else "any"
            if name not in elided and not (declared and value == declared.default):
                spelled[name] = None if value is True and kind in ("unit", "any") else spell_generic(kind, value)
        return dictionary(spelled) if spelled else ""

    def operation(self, op: Operation) -> str:
        results = f"{self.values(op.results)} = " if op.results else ""
        return results + self.unnamed_operation(op)

    def unnamed_operation(self, op: Operation) -> str:
        if pieces := op.get(unknown.TEXT):
            return "".join(map(str.__add__, pieces, [*map(self.value, op.operands), ""]))
        if not (signature := find(op.name)) or not (format := format_of(signature)):
            return self.generic(op)
        with located(op.location):
            parts = OperationParts(op, signature)
        spelled = set(format.spells(parts))
        has_dictionary = any(isinstance(each, AttributeDictionary) for each in format.elements)
        if not (has_dictionary or spelled.issuperset(op.attributes)):
            return self.generic(op)
        outer = self._names, self._labels
        if "IsolatedFromAbove" in signature.traits and not op.operands:
            self._names, self._labels = _ValueNames(), {}
        line = OperationLine(self, parts, _SHORT_NAMES.get(op.name, op.name), spelled)
        format.write(line)
        self._names, self._labels = outer
        return line.text()

    def generic(self, op: Operation) -> str:
        declared = signature.attributes.values() if (signature := find(op.name)) else ()
        implied = {each.name: spell_generic(each.kind, ()) for each in declared if each.is_mask and not each.optional}
        if op.segments:
            implied["operandSegmentSizes"] = spell(DenseArray(op.segments))
        successors = f"[{commas(map(self.label, op.successors))}]" if op.successors else ""
        regions = f"({commas(map(self.region, op.regions))})" if op.regions else ""
        head = f"{quote(op.name)}({self.values(op.operands)}){successors}"
        type = FunctionType(types_of(op.operands), types_of(op.results))
        return " ".join(filter(None, [head, regions, self.attributes(op, **implied), f": {type}"]))

    def region(self, region: Region, *, entry_named: bool = False, implicit_terminator: str = "") -> str:
        outer, lines = self.indent, ["{"]
        self.indent += "  "
        labels = [self.label(block) for block in region] if len(region) > 1 else ["^entry"] * len(region)
        for block, label in zip(region, labels, strict=True):
            if block is not region[0] or (block.arguments and not entry_named):
                arguments = f"({commas(map(self.argument, block.arguments))})" if block.arguments else ""
                lines.append(f"{outer}{label}{arguments}:")
            for op in block.operations:
                if op.name != implicit_terminator or op.operands or op.attributes or len(list(op.walk())) > 1:
                    lines.append(self.indent + self.operation(op))
        self.indent = outer
        return "\n".join([*lines, outer + "}"])
