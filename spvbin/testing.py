"""Assertions for the tests of anything that makes or changes SPIR-V. They need no particular test runner."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence

from spvbin import schema
from spvbin.assembly.assembler import assemble
from spvbin.compare.report import diff
from spvbin.errors import SpvbinError
from spvbin.listing import disassemble
from spvbin.module import Module, load, validate
from spvbin.module.model import ModuleSource

__all__ = ["assert_round_trip", "assert_same"]


def assert_same(old: ModuleSource, new: ModuleSource) -> None:
    """Fail with the diff unless the modules differ only in their ids."""
    __tracebackhide__ = True  # pytest then points at the caller.
    if found := diff(old, new):
        raise AssertionError(f"the modules differ\n{found}")


def assert_round_trip(module: ModuleSource, *, target_env: str | None = None, flags: Sequence[str] = ()) -> None:
    """Fail unless spirv-val accepts the module, and it is unchanged by a trip through fields, schemas and text.

    `target_env` and `flags` go to spirv-val, as in `spvbin.validate`.
    """
    __tracebackhide__ = True
    original = load(module)
    try:
        validate(original, target_env=target_env, flags=flags)
    except SpvbinError as error:
        if not shutil.which("spirv-val"):  # That is no verdict on the module.
            raise
        raise AssertionError(str(error)) from None
    for route, travel in _ROUTES.items():
        try:
            returned = travel(load(original))
        except SpvbinError as error:
            raise AssertionError(f"the module does not survive {route}: {error}") from None
        if returned != original:
            raise AssertionError(f"the module comes back changed from {route}\n{diff(original, returned)}")
    if found := diff(original, _through_plain_text(original)):
        raise AssertionError(f"the module comes back changed from plain assembly text\n{found}")


def _through_fields(module: Module) -> Module:
    module.instructions = [one.replace() for one in module]
    return load(module)


def _through_plain_text(module: Module) -> Module:
    returned = assemble(disassemble(module))
    returned.version = module.version  # Plain text has it only in a comment.
    return returned


_ROUTES: dict[str, Callable[[Module], Module]] = {
    "its instructions' fields": _through_fields,
    "the schemas": lambda module: load(schema.module.build(schema.module.parse(bytes(module)))),
    "lossless text": lambda module: assemble(disassemble(module, lossless=True)),
}
