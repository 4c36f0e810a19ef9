"""Prints operations, blocks and regions. The custom form of each operation is its format's business."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable

from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir import unknown
from spvbin.compiler.mlir.elements import Dictionary, Line
from spvbin.compiler.mlir.formats import format_of
from spvbin.compiler.mlir.kinds import spell_generic
from spvbin.compiler.mlir.literals import quote
from spvbin.compiler.mlir.signatures import Parts, find
from spvbin.compiler.mlir.spelling import DenseArray, commas, dictionary, spell
from spvbin.errors import located

_SHORT_NAMES = {"builtin.module": "module"}


class _Names:
    """Unique names, as near to the values' own as can be."""

    def __init__(self) -> None:
        self._given: dict[Value, str] = {}
        self._taken: set[str] = set()
        self._next: dict[str, int] = {}

    def __getitem__(self, value: Value) -> str:
        if value not in self._given:
            stem = name = re.sub(r"^(?=[0-9])|[^\w$.]", "_", value.name, flags=re.ASCII)
            while not name or name in self._taken:
                number = self._next.get(stem, 1 if stem else 0)
                self._next[stem] = number + 1
                name = f"{stem}_{number}" if stem else str(number)
            self._taken.add(name)
            self._given[value] = f"%{name}"
        return self._given[value]


class Printer:
    def __init__(self) -> None:
        self.indent = ""
        self._names = _Names()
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
            parts = Parts(op, signature)
        spelled = set(format.spells(parts))
        if not (spelled.issuperset(op.attributes) or any(isinstance(each, Dictionary) for each in format.elements)):
            return self.generic(op)
        outer = self._names, self._labels
        if "IsolatedFromAbove" in signature.traits and not op.operands:
            self._names, self._labels = _Names(), {}
        line = Line(self, parts, _SHORT_NAMES.get(op.name, op.name), spelled)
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
        type = FunctionType(tuple(value.type for value in op.operands), tuple(value.type for value in op.results))
        words = [
            f"{quote(op.name)}({self.values(op.operands)}){successors}",
            regions,
            self.attributes(op, **implied),
            f": {type}",
        ]
        return " ".join(filter(None, words))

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
