"""One way to meet every need: the lowest version of Vulkan, and what must be enabled on top of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from spvbin.host.requirements.registry import Need, Option, vulkan_table

_VALIDATOR_FLAGS = {
    "scalarBlockLayout": "--scalar-block-layout",
    "uniformBufferStandardLayout": "--uniform-buffer-standard-layout",
    "workgroupMemoryExplicitLayoutScalarBlockLayout": "--workgroup-scalar-block-layout",
    "VK_KHR_relaxed_block_layout": "--relax-block-layout",
    "maintenance4": "--allow-localsizeid",
    "maintenance8": "--allow-offset-texture-operand",
    "maintenance9": "--allow-vulkan-32-bit-bitwise",
}


def summary(needs: Sequence[Need]) -> dict[str, Any]:
    selection = _Selection("1.0", needs)
    while selection.least_version > selection.version:
        selection = _Selection(selection.least_version, needs)
    structures = defaultdict(set)
    for option, source in selection.sources.items():
        if option.feature:
            structures[vulkan_table()["feature_owners"][source][option.feature]].add(option.feature)
    of_instance = {name for name in selection.extensions if _row(name).get("instance")}
    return {
        "vulkan_version": selection.version,
        "features": sorted({feature for features in structures.values() for feature in features}),
        "feature_structures": {name: sorted(features) for name, features in sorted(structures.items())},
        "extensions": sorted(selection.extensions - of_instance),
        "instance_extensions": sorted(of_instance),
        "properties": sorted({_spell_property(option) for option in selection.sources if option.property}),
        "not_in_vulkan": list(dict.fromkeys(need.cause for need in needs if not need.options)),
    }


def validator_flags(enabled: Collection[str]) -> list[str]:
    """The options that tell spirv-val of these features and extensions."""
    return [flag for name, flag in _VALIDATOR_FLAGS.items() if name in enabled]


class _Selection:
    """The choices under one version of Vulkan. They hold only if `least_version` is no higher."""

    def __init__(self, version: str, needs: Iterable[Need]) -> None:
        self.version = self.least_version = version
        self.extensions: set[str] = set()
        self.sources: dict[Option, str] = {}
        """The version or the extension that gives each chosen option."""
        # Needs that leave no choice go first, so that the others can use the same extensions.
        for need in sorted((need for need in needs if need.options), key=lambda need: len(need.options)):
            option = min(need.options, key=self._cost)
            self.sources[option] = self._source(option)
            self._enable(self.sources[option])

    def _source(self, option: Option) -> str:
        return (
            option.version if option.version and self._has(option.version) else option.extension or str(option.version)
        )

    def _cost(self, option: Option) -> tuple[bool, bool, bool]:
        # Vulkan forbids the core feature beside an older extension for it, so one that is enabled already wins.
        source = self._source(option)
        return source not in self.extensions, not self._has(source), _is_version(source)

    def _has(self, name: str) -> bool:
        if _is_version(name):
            return name <= self.version
        return name in self.extensions or _row(name).get("version", "9") <= self.version

    def _enable(self, name: str) -> None:
        if _is_version(name):
            self.least_version = max(self.least_version, name)
        elif name not in self.extensions:
            self.extensions.add(name)
            alternatives = [[one for one in names if not self._has(one)] for names in _row(name)["depends"]]
            for other in min(alternatives, key=lambda names: (max(filter(_is_version, names), default=""), len(names))):
                self._enable(other)


def _is_version(name: str) -> bool:
    return name[0].isdigit()


def _row(extension: str) -> dict[str, Any]:
    return dict(vulkan_table()["dependencies"].get(extension, {"depends": [[]]}))


def _spell_property(option: Option) -> str:
    """A stage's bit does not tell which mask it belongs in, as an operation's does."""
    if option.property == "subgroupSupportedStages":
        return f"{option.property} & {option.flag}"
    return str(option.flag or option.property)
