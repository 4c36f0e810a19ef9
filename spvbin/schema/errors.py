"""Whatever a schema refuses, it refuses with one kind of error."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from construct import ConstructError, StreamError

from spvbin.errors import SpvbinError
from spvbin.schema.operands import build_part, parse_part
from spvbin.schema.words import Schema, Wrapper


class SchemaError(ConstructError, SpvbinError):
    """Construct's combinators expect the one base, and spvbin's callers the other."""


@contextmanager
def schema_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except StreamError as error:
        problem = "the data ends too early" if "(parsing)" in (error.path or "") else error
        raise SchemaError(f"{subject}: {problem}") from None
    except (ConstructError, SpvbinError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise SchemaError(f"{subject}: {error}") from None


class Guarded(Wrapper):
    """A part as users get it on its own, with no instruction around it to name its faults."""

    def __init__(self, subject: str, subcon: Schema) -> None:
        super().__init__(subcon)
        self.subject = subject

    def _parse(self, stream: Any, context: Any, path: str) -> Any:
        with schema_errors(self.subject):
            return parse_part(self.subcon, stream, context, path)

    def _build(self, value: Any, stream: Any, context: Any, path: str) -> Any:
        with schema_errors(self.subject):
            return build_part(self.subcon, value, stream, context, path)
