"""Adds section titles, nested indents and comments to printed instructions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from spvbin import grammar
from spvbin.assembly.batches import Batch, DecodedBinary
from spvbin.assembly.block_order import arrange
from spvbin.assembly.options import ListingOptions
from spvbin.assembly.printer import GREY, RESET, InstructionPrinter
from spvbin.schema.words import WORD_BYTES

_FIRST_COMMENT_COLUMN = 52
_LAST_STICKY_COLUMN = 256

_SECTIONS = {
    "Debug": "Debug Information",
    "Annotation": "Annotations",
    "Type-Declaration": "Types, variables and constants",
}

# Where spirv-dis departs from the grammar's classes.
_RECLASSED = {
    "OpDecorationGroup": "",
    "OpTypeForwardPointer": "",
    "OpTypeStructContinuedINTEL": "",
    "OpTypeBufferSurfaceINTEL": "",
    "OpTypeTaskSequenceALTERA": "Type-Declaration",
    "OpTypeNodePayloadArrayAMDX": "Type-Declaration",
}


class Formatter:
    """`notes` are more comments, by word offset."""

    def __init__(
        self, decoded: DecodedBinary, printer: InstructionPrinter, options: ListingOptions, notes: Mapping[int, str]
    ) -> None:
        self._decoded = decoded
        self._printer = printer
        self._options = options
        self._notes = notes
        self._batch_at = decoded.batch_at
        self._id_comments: dict[int, list[str]] = defaultdict(list)
        self._sections_left = dict(_SECTIONS)
        self._comment_column = 0
        self._output: list[str] = []

    def lines(self, starts: Iterable[int]) -> list[str]:
        """The lines for the instructions at these word offsets."""
        structured = self._options.nested_indent or self._options.reorder_blocks
        blocks: list[list[int]] = []
        for start in starts:
            opname = self._opname(start)
            if self._options.comment and opname:
                self._open_section(start, opname)
            if structured and opname == "OpLabel":
                blocks.append([])
            elif opname == "OpFunctionEnd":
                self._add_blocks(blocks)
            if blocks:
                blocks[-1].append(start)
            else:
                self._add(start, 0)
        self._add_blocks(blocks)
        return self._output

    def _opname(self, start: int) -> str | None:
        batch = self._batch_at[start]
        return None if batch.damaged else batch.opname

    def _open_section(self, start: int, opname: str) -> None:
        indent = self._printer.indent
        if opname == "OpFunction":
            name = self._printer.id_text(self._decoded.binary.words[start + 2]).removeprefix("%")
            self._output += [""] * (1 + self._options.nested_indent) + [f"{indent}; Function {name}"]
        elif title := self._sections_left.pop(_RECLASSED.get(opname, grammar.instruction(opname).category), None):
            self._output += ["", f"{indent}; {title}"]

    def _add_blocks(self, blocks: list[list[int]]) -> None:
        for (label, *body), level in arrange(blocks, self._batch_at, reorder=self._options.reorder_blocks):
            self._add(label, level)
            for start in body:
                self._add(start, level + 1)
        blocks.clear()

    def _add(self, start: int, level: int) -> None:
        batch = self._batch_at[start]
        line = self._printer.text(start, start + batch.size)
        if self._printer.is_opaque(batch):
            self._output.append(line)
            self._comment_column = 0
            return
        if self._options.nested_indent:
            if batch.opname == "OpLabel":
                self._output.append("")
            at = line.index(" = ") + 3 if batch.result_at else 0
            line = line[:at] + "  " * level + line[at:]
        if comments := self._comments(start, batch):
            width = _width(line)
            column = max(_FIRST_COMMENT_COLUMN, self._comment_column, -(-(width + 2) // 4) * 4)
            self._comment_column = min(column, _LAST_STICKY_COLUMN)
            line = f"{line}{' ' * (column - width)}; {', '.join(comments)}"
        else:
            self._comment_column = 0
        self._output.append(line)

    def _comments(self, start: int, batch: Batch) -> list[str]:
        comments = [self._notes[start]] if start in self._notes else []
        if self._options.offsets:
            offset = f"0x{WORD_BYTES * start:08x}"
            comments.append(f"{GREY}{offset}{RESET}" if self._options.color else offset)
        if self._options.comment:
            words = self._decoded.binary.words_at(start)
            if batch.opname == "OpName":
                comments.append(f"id %{words[1]}")
            elif batch.opname == "OpDecorate" and batch.understood:
                self._id_comments[words[1]].append(self._printer.text(start + 2, start + batch.size))
            elif batch.result_at:
                comments += self._id_comments.pop(words[batch.result_at], ())
        if self._options.lossless:  # A line break in a quoted string would end the comment.
            return [comment.replace("\n", " ").replace("\r", " ") for comment in comments]
        return comments


def _width(line: str) -> int:
    """In bytes, less anything that looks like a colour code."""
    shown = re.sub("\x1b[^m]*m?", "", line) if "\x1b" in line else line
    return len(shown.encode(errors="surrogateescape"))
