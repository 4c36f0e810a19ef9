"""The flags of the disassembler."""

from typing import NamedTuple


class ListingOptions(NamedTuple):
    lossless: bool = False
    raw_id: bool = False
    no_indent: bool = False
    no_header: bool = False
    offsets: bool = False
    comment: bool = False
    nested_indent: bool = False
    reorder_blocks: bool = False
    handle_unknown_opcodes: bool = False
    color: bool = False
