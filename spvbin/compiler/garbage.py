"""Keeps Python's cycle collector from scanning the IR again and again, which takes a fifth of a compilation."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_BETWEEN_COLLECTIONS = 10_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Also a decorator. The collector is not turned off: operations and their results are cycles, and would pile up."""
    threshold = gc.get_threshold()[0]
    if not 0 < threshold < _OBJECTS_BETWEEN_COLLECTIONS:  # Another compilation, or the application, has seen to it.
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(threshold)
