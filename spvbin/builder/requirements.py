"""What a module needs, and what its target allows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from spvbin import grammar
from spvbin.builder.arguments import check_integer, check_list, check_text, enumerant_name
from spvbin.errors import SpvbinError
from spvbin.grammar import Requirements
from spvbin.grammar.environments import version_of

Version = tuple[int, int]

# The least version that an extension's own specification asks for. The grammar does not record it.
_EXTENSION_VERSIONS: dict[str, Version] = {
    "SPV_KHR_vulkan_memory_model": (1, 3),
    "SPV_KHR_cooperative_matrix": (1, 3),
    "SPV_KHR_ray_tracing": (1, 4),
    "SPV_KHR_workgroup_memory_explicit_layout": (1, 4),
    "SPV_EXT_mesh_shader": (1, 4),
    "SPV_EXT_shader_invocation_reorder": (1, 4),
    "SPV_NV_shader_invocation_reorder": (1, 4),
}
_ALWAYS = Requirements((), (), (1, 0), None)


@cache
def implied(capability: str) -> frozenset[str]:
    return frozenset(grammar.implied_capabilities(grammar.kind("Capability").enumerant(capability).name))


class Target(NamedTuple):
    """The bounds on what a module may use. None allows everything."""

    env: str
    max_version: Version | None
    capabilities: frozenset[str] | None  # With those that they imply.
    extensions: frozenset[str] | None
    memory_model: str | None  # None if it is to be derived.

    @classmethod
    def checked(
        cls,
        env: str,
        max_version: Version | None,
        capabilities: Iterable[str] | None,
        extensions: Iterable[str] | None,
        memory_model: str | int | None,
    ) -> Target:
        """A target from a user's arguments."""
        if check_text(env, "target_env").startswith("opencl") and memory_model is None:
            memory_model = "OpenCL"
        if capabilities is not None:
            names = (enumerant_name("Capability", one) for one in check_list(capabilities, "capabilities"))
            capabilities = frozenset[str]().union(*map(implied, names))
        if extensions is not None:
            extensions = frozenset(check_text(one, "an extension") for one in check_list(extensions, "extensions"))
        return cls(
            env,
            None if max_version is None else checked_version(max_version, "max_version"),
            capabilities,
            extensions,
            None if memory_model is None else enumerant_name("MemoryModel", memory_model),
        )


def checked_version(given: Version, role: str) -> Version:
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise SpvbinError(f"{role} must be a pair such as (1, 3), not {given!r:.80}")
    return check_integer(given[0], role), check_integer(given[1], role)


class Declared(NamedTuple):
    """What a module has before the builder adds to it."""

    version: Version = (1, 0)
    capabilities: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    memory_model: str | None = None


class RequirementTracker:
    """The version, capabilities and extensions used so far.

    The version stays as low as it can: an extension is preferred to the later version that absorbed it.
    Where any of several capabilities will do, the choice is provisional, and `settled` makes the final one.
    """

    def __init__(self, target: Target, declared: Declared) -> None:
        self.target = target
        self.vulkan = target.env.startswith("vulkan")
        self.kernel = target.memory_model == "OpenCL"
        self.version = declared.version
        self.enabled = set[str]().union(*map(implied, declared.capabilities))
        self.met: dict[Requirements, str] = {}  # Each with its first user.
        self._declared = declared
        self._ceiling, self._ceiling_cause = version_of(target.env), target.env
        if target.max_version and target.max_version < self._ceiling:
            self._ceiling, self._ceiling_cause = target.max_version, "the target"
        self._capabilities: list[str] = []
        # With the version from which each is not needed.
        self._extensions: dict[str, Version | None] = dict.fromkeys(declared.extensions)
        self._preferred: set[str] = set()  # Capabilities and extensions that will be needed in any case.

    def settled(self) -> RequirementTracker:
        """The same needs, met again now that all are known, so that one capability serves wherever it can."""
        final = RequirementTracker(self.target, self._declared)
        preferred = final._preferred = set(final.enabled)
        for requirements, user in sorted(self.met.items(), key=lambda item: len(item[0].capabilities)):
            if requirements.capabilities and preferred.isdisjoint(requirements.capabilities):
                preferred |= implied(self.choose(self._portable(requirements.capabilities), user))
            if len(requirements.extensions) == 1:
                preferred.update(requirements.extensions)
        for requirements, user in self.met.items():
            final.meet(requirements, user)
        return final

    def capabilities(self) -> list[str]:
        """Those to add: all that no other implies."""
        redundant = {other for name in self._capabilities for other in implied(name) if other != name}
        return [name for name in self._capabilities if name not in redundant]

    def extensions(self) -> list[str]:
        """Those to add: all that the version has not absorbed."""
        needed = (name for name, absorbed in self._extensions.items() if not absorbed or absorbed > self.version)
        return [name for name in needed if name not in self._declared.extensions]

    def meet(self, requirements: Requirements, user: str) -> None:
        """Provide what the grammar asks for `user`, an instruction or enumerant."""
        if requirements in self.met:
            return
        last = requirements.last_version
        if last and last < self.version:
            raise SpvbinError(f"{user} ended with SPIR-V {_text(last)}, but the module needs {_text(self.version)}")
        own = _ALWAYS if _comes_with_capability(requirements) else requirements
        if problem := self._availability_problem(own):
            raise SpvbinError(f"{user} needs {problem}")
        if requirements.capabilities and self.enabled.isdisjoint(requirements.capabilities):
            self._enable(self.choose(requirements.capabilities, user))
        self._make_available(own)
        if last and last < self._ceiling:
            self._ceiling, self._ceiling_cause = last, f"{user}, which the module uses,"
        self.met[requirements] = user

    def capability(self, name: str, user: str) -> None:
        self.any_capability((name,), user)

    def any_capability(self, names: Iterable[str], user: str) -> None:
        self.meet(_ALWAYS._replace(capabilities=tuple(names)), user)

    def choose(self, names: Sequence[str], user: str) -> str:
        """The best of some capabilities that the target allows: one for this kind of module, and widely supported."""
        foreign = "Shader" if self.kernel else "Kernel"
        ranked = sorted(names, key=lambda name: (name not in self._preferred, foreign in implied(name), _origin(name)))
        for name in ranked:
            if not self.capability_problem(name):
                return name
        raise SpvbinError(f"{user} needs the capability {ranked[0]}, {self.capability_problem(ranked[0])}")

    def capability_problem(self, name: str) -> str | None:
        """Why the target does not allow a capability, or None if it does."""
        if self.vulkan and not implied(name).isdisjoint(("Kernel", "Addresses", "Linkage")):
            return f"which {self.target.env} does not have"
        if "VulkanMemoryModel" in implied(name) and self._declared.memory_model not in (None, "Vulkan"):
            return f"which would change the module's memory model from {self._declared.memory_model}"
        if self.target.capabilities is not None and not implied(name) <= self.target.capabilities:
            return "which the target does not list"
        problems = (self._availability_problem(_requirements(one)) for one in sorted(implied(name)))
        return next((f"and so {problem}" for problem in problems if problem), None)

    def extension(self, name: str, user: str, *, absorbed: Version | None = None) -> None:
        self.meet(Requirements((), (name,), absorbed, None), user)

    def at_least(self, version: Version, user: str) -> None:
        self.meet(Requirements((), (), version, None), user)

    def _portable(self, names: Sequence[str]) -> Sequence[str]:
        """Where Khronos has a capability for the job, a vendor's own must have been asked for."""
        if not any(_origin(name) in (_Origin.KHR, _Origin.EXT) for name in names):
            return names
        return [name for name in names if _origin(name) != _Origin.VENDOR or name in (self.target.capabilities or ())]

    def _enable(self, capability: str) -> None:
        capability = grammar.kind("Capability").enumerant(capability).name
        if capability not in self.enabled:
            for name in sorted(implied(capability) - self.enabled):
                self._make_available(_requirements(name))
            self.enabled |= implied(capability)
            self._capabilities.append(capability)

    def _usable_extension(self, requirements: Requirements) -> str | None:
        usable = [
            name
            for name in requirements.extensions
            if (self.target.extensions is None or name in self.target.extensions)
            and _EXTENSION_VERSIONS.get(name, (1, 0)) <= self._ceiling
        ]
        return min(
            usable,
            key=lambda name: (name not in self._extensions, name not in self._preferred, _origin(name)),
            default=None,
        )

    def _availability_problem(self, requirements: Requirements) -> str | None:
        version, extensions = requirements.version, requirements.extensions
        if (version <= self._ceiling if version else not extensions) or self._usable_extension(requirements):
            return None
        if extensions and _EXTENSION_VERSIONS.get(extensions[0], (1, 0)) > self._ceiling:
            version, extensions = _EXTENSION_VERSIONS[extensions[0]], ()
        ways = [f"the extension {extensions[0]}, which the target does not list"] if extensions else []
        if version:
            ways.append(f"SPIR-V {_text(version)}, but {self._ceiling_cause} allows at most {_text(self._ceiling)}")
        return ", or ".join(ways)

    def _make_available(self, requirements: Requirements) -> None:
        version = requirements.version
        if version and version <= self.version:
            return
        if name := self._usable_extension(requirements):
            before = self._extensions.get(name, version)
            self._extensions[name] = max(before, version) if before and version else None
            version = _EXTENSION_VERSIONS.get(name)
        self.version = max(self.version, version or self.version)


class _Origin(IntEnum):
    """Who defined a capability or extension. The lower, the more drivers have it."""

    CORE = 0
    KHR = 1
    EXT = 2
    VENDOR = 3


def _origin(name: str) -> _Origin:
    if not name.startswith("SPV_") and _requirements(name).version:
        return _Origin.CORE
    tag = name[4:7] if name.startswith("SPV_") else name[-3:]
    return _Origin[tag] if tag in ("KHR", "EXT") else _Origin.VENDOR


def _requirements(capability: str) -> Requirements:
    return grammar.kind("Capability").enumerant(capability).requirements


def _comes_with_capability(requirements: Requirements) -> bool:
    """Whether its version only repeats that of its capability, whose extension then brings it to earlier ones."""
    versions = {_requirements(name).version for name in requirements.capabilities}
    return not requirements.extensions and versions == {requirements.version}


def _text(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
