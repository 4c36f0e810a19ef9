"""Needs, and the ways of meeting them that Vulkan's registry lists."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

from spvbin import grammar
from spvbin.files import read_table


class Option(NamedTuple):
    """One way to meet a need: this version or this extension, and then the feature or property."""

    version: str | None = None
    extension: str | None = None
    feature: str | None = None
    property: str | None = None
    flag: str | None = None
    """The bit that `property` must have, where that is a mask."""

    def __str__(self) -> str:
        if self.feature or self.property:
            return f"the feature {self.feature}" if self.feature else self.flag or f"the property {self.property}"
        return " or ".join(filter(None, [self.version and f"Vulkan {self.version}", self.extension]))


class Need(NamedTuple):
    cause: str
    options: tuple[Option, ...]
    """Any one will do. There is none for what Vulkan does not allow."""


@cache
def vulkan_table() -> dict[str, Any]:
    return dict(read_table("vulkan"))


def feature_need(feature: str, cause: str) -> Need:
    return Need(cause, _options("features", feature))


def extension_need(extension: str) -> Need:
    return Need(f"the extension {extension}", _options("extensions", extension))


def capability_need(capability: str, cause: str) -> Need:
    """The registry may list a capability under any of its names."""
    numbers = grammar.kind("Capability").numbers
    spellings = [alias for alias, number in numbers.items() if number == numbers.get(capability)]
    return Need(cause, tuple(option for alias in spellings for option in _options("capabilities", alias)))


def _options(section: str, name: str) -> tuple[Option, ...]:
    return tuple(Option(**row) for row in vulkan_table()[section].get(name, ()))
