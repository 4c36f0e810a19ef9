"""From text to a binary."""

from __future__ import annotations

from array import array
from collections.abc import Mapping
from functools import partial
from itertools import count

from spvbin.assembly import comments
from spvbin.errors import Location, Source, SourceError, SpvbinError
from spvbin.grammar.environments import LATEST_VERSION, version_of
from spvbin.module import Module, load
from spvbin.schema.layout import Header, version_word
from spvbin.schema.words import MAX_WORD, ByteOrder, write_words

MAX_TEXT_CHARACTERS = 1 << 30


def assemble(text: str, *, target_env: str | None = None, preserve_numeric_ids: bool = False) -> Module:
    """Assemble text as spirv-as does, but with generator 0. The keywords are the flags of `spvbin as`.

    Lossless text gives back exactly the module from which it was printed.
    """
    if not isinstance(text, str):
        raise SpvbinError(f"expected assembly text as a str, not {type(text).__name__}; read or decode it first")
    return load(assemble_bytes(Source("<text>", text), target_env, preserve_numeric_ids))


def assemble_bytes(source: Source, target_env: str | None, preserve_numeric_ids: bool) -> bytes:
    """Raw words can spell any binary, even one that does not load."""
    from spvbin.assembly.encoder import TextEncoder  # Brings in NumPy, which disassembly does without.
    from spvbin.assembly.tokens import Tokens

    text = source.text.removeprefix("\ufeff")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise SpvbinError(f"the text is longer than the limit of {MAX_TEXT_CHARACTERS} characters")
    if not text:
        raise SpvbinError("the text is empty")
    tokens = Tokens(Source(source.name, text if "\n" in text else text.replace("\r", "\n")))
    try:
        lossless = comments.read_lossless(tokens.leading_comments, tokens.comments)
    except comments.CommentError as fault:
        problem, comment = fault.args
        raise SourceError(problem, Location(tokens.source, tokens.source.text.find(comment))) from None
    version = (
        version_of(target_env) if target_env else comments.stated_version(tokens.leading_comments) or LATEST_VERSION
    )

    if not lossless:
        encoder = TextEncoder(tokens, partial(_keep_numbers, {}, 1) if preserve_numeric_ids else None, version)
        header = Header(version_word(version), 0, min(encoder.greatest_id + 1, MAX_WORD), 0)
        return _binary(header, encoder.encode(), "little")

    if "\r\n" in text:  # Lossless text has none of its own, even in strings.
        tokens = Tokens(Source(source.name, text.replace("\r\n", "\n")))
    header = lossless.header._replace(version=version_word(version)) if target_env else lossless.header
    encoder = TextEncoder(tokens, partial(_keep_numbers, lossless.ids, header.bound), None)
    if not lossless.bound_is_fixed:
        header = header._replace(bound=min(max(header.bound, encoder.greatest_id + 1), MAX_WORD))
    return _binary(header, encoder.encode() + array("I", [0]) * lossless.padding_words, lossless.byte_order)


def _binary(header: Header, body: array[int], byte_order: ByteOrder) -> bytes:
    return write_words(header.to_words() + body, byte_order)


def _keep_numbers(given: Mapping[str, int], first_new: int, ids: list[str]) -> list[int]:
    """Ids keep the numbers that they spell or are given. The others take free ones from `first_new` up."""
    kept = [given[id] if id in given else comments.numeric_id(id[1:]) for id in ids]
    taken = set(kept)
    free = (number for number in count(first_new if 0 < first_new < MAX_WORD - len(ids) else 1) if number not in taken)
    return [next(free) if number is None else number for number in kept]
