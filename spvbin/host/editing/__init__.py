"""Changes that an application makes to finished modules. Whatever they do not concern stays byte for byte."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import TypedDict, Unpack

from spvbin.host.declarations import assuming_valid, private_copy
from spvbin.host.editing.bindings import move_bindings, renumber_bindings
from spvbin.host.editing.entry_points import keep_entry_points, rename_entry_points
from spvbin.host.editing.specialization import set_defaults
from spvbin.host.editing.stripping import strip_debug_information, strip_reflection_decorations
from spvbin.host.inputs import Modules, NamedModule, named_copies, reading
from spvbin.host.interface import Slot
from spvbin.module import Module
from spvbin.module.model import ModuleSource


class Edits(TypedDict, total=False):
    """The keywords of `edit`, in the order in which they take effect."""

    specialize: Mapping[int, float] | Mapping[str, float] | Mapping[int | str, float] | None
    """New defaults of specialization constants, by id or by name."""
    rebind: Mapping[Slot, Slot] | Mapping[int, int] | Mapping[Slot | int, Slot | int] | None
    """Moves of `(set, binding)` pairs, or of whole sets, which take place all at once."""
    keep_entry: str | Collection[str] | None
    """Remove all other entry points, and then whatever is unused."""
    rename_entry: Mapping[str, str] | None
    strip: bool
    """Remove debug information."""
    strip_reflection: bool
    """Remove HLSL's SPV_GOOGLE_* decorations."""
    remove_unused: bool
    compact_bindings: bool
    """Number each set's bindings from 0."""
    canonical_ids: bool
    """Number ids by what they stand for."""


def edit(module: ModuleSource, **edits: Unpack[Edits]) -> Module:
    """A changed copy of the module.

    The keywords are `specialize`, `rebind`, `keep_entry`, `rename_entry`, `strip`, `strip_reflection`,
    `remove_unused`, `compact_bindings` and `canonical_ids`.
    """
    edited = private_copy(module)
    edit_in_place([NamedModule("", edited)], edits)
    return edited


def edit_pipeline(modules: Modules, **edits: Unpack[Edits]) -> list[Module]:
    """Changed copies of the stages of one pipeline. A binding that they share stays shared."""
    inputs = named_copies(modules)
    edit_in_place(inputs, edits)
    return [module for _, module in inputs]


def edit_in_place(inputs: Sequence[NamedModule], edits: Edits) -> None:
    if unknown := edits.keys() - Edits.__annotations__.keys():
        raise TypeError(f"there is no edit {min(unknown)!r}, only {', '.join(Edits.__annotations__)}")
    modules = [module for _, module in inputs]
    keep = [entry] if isinstance(entry := edits.get("keep_entry"), str) else entry
    with assuming_valid():
        if defaults := edits.get("specialize"):
            set_defaults(inputs, dict(defaults.items()))
        if moves := edits.get("rebind"):
            move_bindings(modules, moves.items())
        if keep is not None:
            keep_entry_points(inputs, keep)
        if names := edits.get("rename_entry"):
            rename_entry_points(inputs, names)
    if edits.get("strip"):
        _apply(strip_debug_information, inputs)
    if edits.get("strip_reflection"):
        _apply(strip_reflection_decorations, inputs)
    if keep or edits.get("remove_unused"):
        from spvbin.host.editing.dead_code import remove_dead_code

        _apply(partial(remove_dead_code, keep_exports=not keep), inputs)
    if edits.get("compact_bindings"):
        with assuming_valid():
            renumber_bindings(modules)
    if edits.get("canonical_ids"):
        from spvbin.host.editing.canonical_ids import canonicalize_ids

        _apply(canonicalize_ids, inputs)


def _apply(change: Callable[[Module], None], inputs: Sequence[NamedModule]) -> None:
    for name, module in inputs:
        with reading(name):
            change(module)
