"""A module as C or Rust source, with all that an application needs in order to bind and launch it."""

from __future__ import annotations

from spvbin.errors import SpvbinError
from spvbin.host.declarations import assuming_valid, private_copy
from spvbin.host.embedding import c, rust
from spvbin.host.embedding.plan import plan
from spvbin.host.interface import Interface
from spvbin.module.model import ModuleSource

__all__ = ["embed"]

_WRITERS = {"c": c.write, "rust": rust.write}


def embed(module: ModuleSource, *, language: str = "c", name: str = "shader") -> str:
    """The text of a C header or of a Rust module. Every name that it defines starts with `name`."""
    if language not in _WRITERS:
        raise SpvbinError(f"the language must be {' or '.join(_WRITERS)}, not {language!r}")
    interface = Interface(private_copy(module))
    with assuming_valid():
        return _WRITERS[language](plan(interface, name))
