"""A module as text, in any format. It stands above both `assembly` and `compiler`, which print one each."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from spvbin.assembly.disassembler import Listing, assembly_listing, dot_listing, word_listing
from spvbin.assembly.options import ListingOptions
from spvbin.errors import SpvbinError
from spvbin.schema.binary import Binary

if TYPE_CHECKING:  # `spvbin dis` prints from the binary, and starts sooner without this layer.
    from spvbin.module.model import ModuleSource


def disassemble(
    module: ModuleSource,
    *,
    lossless: bool = False,
    format: Literal["asm", "mlir", "words", "dot"] = "asm",
    raw_id: bool = False,
    no_indent: bool = False,
    no_header: bool = False,
    offsets: bool = False,
    comment: bool = False,
    nested_indent: bool = False,
    reorder_blocks: bool = False,
    handle_unknown_opcodes: bool = False,
    color: bool = False,
    no_color: bool = False,
) -> str:
    """The module as text, by default as spirv-dis prints it. The keywords are the flags of `spvbin dis`.

    From `lossless` text, `assemble` restores every byte. Bytes of a string that are not UTF-8 become surrogate
    escapes. Whatever the grammar does not know is printed as raw words, with a warning.
    """
    from spvbin.module.model import as_module

    options = ListingOptions(
        lossless=lossless,
        raw_id=raw_id,
        no_indent=no_indent,
        no_header=no_header,
        offsets=offsets,
        comment=comment,
        nested_indent=nested_indent,
        reorder_blocks=reorder_blocks,
        handle_unknown_opcodes=handle_unknown_opcodes,
        color=color and not no_color,
    )
    if problem := conflict(options, format):
        raise SpvbinError(problem)
    text, damage = listing(as_module(module).to_binary(), options, format)
    if damage:
        raise damage
    return text


def conflict(options: ListingOptions, format: str) -> str | None:
    """Why these do not go together, if so."""
    if format not in ("asm", "mlir", "words", "dot"):
        return f"the format is asm, mlir, words or dot, not {format!r}"
    if options.lossless and (format != "asm" or options.no_header or options.reorder_blocks):
        return "lossless text is assembly that keeps its header and the order of its blocks"
    return None


def listing(binary: Binary, options: ListingOptions, format: str) -> Listing:
    if format == "mlir":
        from spvbin.compiler.dialect import to_mlir
        from spvbin.module import Module

        return Listing(to_mlir(Module.from_binary(binary)))
    return {"asm": assembly_listing, "words": word_listing, "dot": dot_listing}[format](binary, options)
