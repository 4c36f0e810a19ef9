"""From a binary to text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Literal

from spvbin.assembly import remarks
from spvbin.assembly.batches import Decoded
from spvbin.assembly.names import friendly_names
from spvbin.assembly.options import Options
from spvbin.assembly.printer import Printer
from spvbin.assembly.sets import is_readable
from spvbin.errors import DecodeError, SpvbinError, warn
from spvbin.grammar.environments import LATEST_VERSION
from spvbin.module import Module
from spvbin.module.binary import Binary

_MAX_WARNINGS = 20


def disassemble(
    module: Module,
    *,
    lossless: bool = False,
    format: Literal["asm", "mlir", "words"] = "asm",
    raw_id: bool = False,
    no_indent: bool = False,
    no_header: bool = False,
    offsets: bool = False,
    comment: bool = False,
    nested_indent: bool = False,
    reorder_blocks: bool = False,
    handle_unknown_opcodes: bool = False,
    color: bool = False,
) -> str:
    """The module as spirv-dis prints it under the flags of the same names.

    From `lossless` text, `assemble` restores every byte. Bytes of a string that are not UTF-8 come as surrogate
    escapes. Whatever the grammar does not know is printed as raw words, with a warning.
    """
    options = Options(
        lossless=lossless,
        raw_id=raw_id,
        no_indent=no_indent,
        no_header=no_header,
        offsets=offsets,
        comment=comment,
        nested_indent=nested_indent,
        reorder_blocks=reorder_blocks,
        handle_unknown_opcodes=handle_unknown_opcodes,
        color=color,
    )
    if not isinstance(module, Module):
        raise SpvbinError(f"expected a Module, such as spvbin.load gives, not {type(module).__name__}")
    if problem := conflict(options, format):
        raise SpvbinError(problem)
    text, damage = listing(module.to_binary(), options, format)
    if damage:
        raise damage
    return text


def conflict(options: Options, format: str) -> str | None:
    """Why these do not go together, if so."""
    if format not in ("asm", "mlir", "words"):
        return f"the format is asm, mlir or words, not {format!r}"
    if options.lossless and (format != "asm" or options.no_header or options.reorder_blocks):
        return "lossless text is assembly that keeps its header and the order of its blocks"
    return None


def listing(binary: Binary, options: Options, format: str) -> tuple[str, DecodeError | None]:
    """The text up to the first damaged instruction, and what is wrong with that one."""
    if format == "mlir":
        from spvbin.compiler.dialect import to_mlir  # The one call up the layers: every format has one entrance.

        return to_mlir(Module.from_binary(binary)), None
    decoded = Decoded(binary, exact=options.lossless)
    damage = None if options.lossless else _first_damage(decoded)
    end = damage.word_offset if damage else binary.starts[-1]
    _warn_of_oddities(decoded, end)
    names = {} if options.raw_id else friendly_names(decoded)
    if format == "words":
        from spvbin.assembly.word_listing import word_lines

        return _text(word_lines(decoded, Printer(decoded, names, Options()), end)), damage
    if options.lossless:
        return _lossless_text(decoded, names, options), None
    header = [] if options.no_header else remarks.header_lines(decoded.header)
    return _assembly_text(decoded, header, names, options, {}, end), damage


def _text(lines: Iterable[str]) -> str:
    return "\n".join([*lines, ""])


def _assembly_text(
    decoded: Decoded, header: list[str], names: dict[int, str], options: Options, notes: dict[int, str], end: int
) -> str:
    printer = Printer(decoded, names, options)
    if not (notes or options.offsets or options.comment or options.nested_indent or options.reorder_blocks):
        return printer.whole_text(_text(header), end)
    from spvbin.assembly.page import Page

    return _text(header + Page(decoded, printer, options, notes).lay_out(decoded.starts_before(end)))


def _lossless_text(decoded: Decoded, names: dict[int, str], options: Options) -> str:
    """A name is used only where a comment on the id's definition can give its number."""
    uncommented = {
        start for batch in decoded.batches if batch.fault and not batch.fault.raw_from for start in batch.starts
    }
    names = {
        id: name
        for id, name in names.items()
        if id in decoded.defined_at and decoded.defined_at[id] not in uncommented and remarks.numeric_id(name) is None
    }
    notes = {decoded.defined_at[id]: remarks.id_note(name, id) for id, name in names.items()}
    ids = (
        max(batch.column(field.start))
        for batch in decoded.batches
        for field in batch.fields
        if field.step.shape == "id"
    )
    words, starts, byte_order = decoded.binary
    fixed = decoded.header.bound <= max(ids, default=0)
    header = remarks.lossless_header_lines(decoded.header, byte_order, bound_is_fixed=fixed)
    padding = remarks.padding_lines(len(words) - starts[-1])
    return _assembly_text(decoded, header, names, options, notes, starts[-1]) + _text(padding)


def _first_damage(decoded: Decoded) -> DecodeError | None:
    damaged = [
        (batch.starts[0], batch.fault.problem, batch.size) for batch in decoded.batches if batch.fault and batch.damaged
    ]
    if not damaged:
        return None
    start, problem, size = min(damaged)
    return DecodeError(f"{problem}; is its word count of {size} damaged?", start)


def _warn_of_oddities(decoded: Decoded, end: int) -> None:
    (words, starts, _), header = decoded.binary, decoded.header
    if header.version not in [1 << 16 | minor << 8 for minor in range(LATEST_VERSION[1] + 1)]:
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


def _oddities(decoded: Decoded) -> Iterator[tuple[int, str]]:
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
