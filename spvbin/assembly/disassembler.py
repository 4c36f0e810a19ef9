"""From a binary to text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spvbin.assembly import comments
from spvbin.assembly.batches import DecodedBinary
from spvbin.assembly.names import friendly_names
from spvbin.assembly.options import ListingOptions
from spvbin.assembly.printer import InstructionPrinter
from spvbin.assembly.text_plans import is_readable
from spvbin.errors import DecodeError, warn
from spvbin.grammar.environments import LATEST_VERSION
from spvbin.schema.binary import Binary
from spvbin.schema.layout import version_word

_MAX_WARNINGS = 20
_KNOWN_VERSIONS = [version_word((1, minor)) for minor in range(LATEST_VERSION[1] + 1)]


class Listing(NamedTuple):
    """The text up to the first damaged instruction, and what is wrong with that one."""

    text: str
    damage: DecodeError | None = None


def assembly_listing(binary: Binary, options: ListingOptions) -> Listing:
    decoded, names, end, damage = _read(binary, options)
    if options.lossless:
        return Listing(_lossless_text(decoded, names, options))
    header = [] if options.no_header else comments.header_lines(decoded.header)
    return Listing(_assembly_text(decoded, header, names, options, {}, end), damage)


def word_listing(binary: Binary, options: ListingOptions) -> Listing:
    from spvbin.assembly.word_listing import word_lines

    decoded, names, end, damage = _read(binary, options)
    return Listing(_text(word_lines(decoded, InstructionPrinter(decoded, names, ListingOptions()), end)), damage)


def dot_listing(binary: Binary, options: ListingOptions) -> Listing:
    from spvbin.assembly.dot import graph_lines
    from spvbin.module import Module

    decoded, names, _, damage = _read(binary, options)
    if damage:
        raise damage
    return Listing(
        _text(
            graph_lines(Module.from_binary(binary), InstructionPrinter(decoded, names, ListingOptions(no_indent=True)))
        )
    )


def _read(binary: Binary, options: ListingOptions) -> tuple[DecodedBinary, dict[int, str], int, DecodeError | None]:
    """The instructions, the names of ids, the word offset at which the listing ends, and why if that is early."""
    decoded = DecodedBinary(binary, exact=options.lossless)
    damage = None if options.lossless else _first_damage(decoded)
    end = damage.word_offset if damage else binary.starts[-1]
    _warn_of_oddities(decoded, end)
    return decoded, {} if options.raw_id else friendly_names(decoded), end, damage


def _text(lines: Iterable[str]) -> str:
    return "\n".join([*lines, ""])


def _assembly_text(
    decoded: DecodedBinary,
    header: list[str],
    names: dict[int, str],
    options: ListingOptions,
    notes: dict[int, str],
    end: int,
) -> str:
    printer = InstructionPrinter(decoded, names, options)
    if not (notes or options.offsets or options.comment or options.nested_indent or options.reorder_blocks):
        return printer.whole_text(_text(header), end)
    from spvbin.assembly.formatting import Formatter

    return _text(header + Formatter(decoded, printer, options, notes).lines(decoded.starts_before(end)))


def _lossless_text(decoded: DecodedBinary, names: dict[int, str], options: ListingOptions) -> str:
    """A name is used only where a comment on the id's definition can give its number."""
    uncommented = {
        start for batch in decoded.batches if batch.fault and not batch.fault.raw_from for start in batch.starts
    }
    names = {
        id: name
        for id, name in names.items()
        if id in decoded.defined_at and decoded.defined_at[id] not in uncommented and comments.numeric_id(name) is None
    }
    notes = {decoded.defined_at[id]: comments.id_comment(name, id) for id, name in names.items()}
    ids = (
        max(batch.column(field.start))
        for batch in decoded.batches
        for field in batch.fields
        if field.step.shape == "id"
    )
    words, starts, byte_order = decoded.binary
    fixed = decoded.header.bound <= max(ids, default=0)
    header = comments.lossless_header_lines(decoded.header, byte_order, bound_is_fixed=fixed)
    padding = comments.padding_lines(len(words) - starts[-1])
    return _assembly_text(decoded, header, names, options, notes, starts[-1]) + _text(padding)


def _first_damage(decoded: DecodedBinary) -> DecodeError | None:
    damaged = [
        (batch.starts[0], batch.fault.problem, batch.size) for batch in decoded.batches if batch.fault and batch.damaged
    ]
    if not damaged:
        return None
    start, problem, size = min(damaged)
    return DecodeError(f"{problem}; is its word count of {size} damaged?", start)


def _warn_of_oddities(decoded: DecodedBinary, end: int) -> None:
    (words, starts, byte_order), header = decoded.binary, decoded.header
    if byte_order == "big":
        warn("word 0: the file is big-endian")
    if header.version not in _KNOWN_VERSIONS:
        warn(f"word 1: the version {header.version:#010x} is unknown")
    first_starts: dict[str, int] = {}
    for start, problem in sorted(_oddities(decoded)):
        if start < end:
            first_starts.setdefault(problem, start)
    for problem, start in list(first_starts.items())[:_MAX_WARNINGS]:
        warn(f"word {start}: {problem}")
    if len(first_starts) > _MAX_WARNINGS:
        warn(f"{len(first_starts) - _MAX_WARNINGS} more warnings are not shown")
    if len(words) > starts[-1]:
        warn(f"word {starts[-1]}: the file ends in {len(words) - starts[-1]} words of zeros")


def _oddities(decoded: DecodedBinary) -> Iterator[tuple[int, str]]:
    for batch in decoded.batches:
        if batch.fault and not batch.understood:
            yield batch.starts[0], batch.fault.problem
        elif batch.opname == "OpExtInstImport":
            for start, name in zip(batch.starts, decoded.strings(batch, 2), strict=True):
                if not is_readable(text := name.decode(errors="replace")):
                    yield start, f"the instruction set {text!r:.80} is unknown"
    for start in decoded.redefinitions:
        yield start, "an id is defined again"
    if 0 in decoded.defined_at:
        yield decoded.defined_at[0], "0 is not an id"
