"""What a module needs, and what its target allows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache

from spvbin import grammar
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
    """A capability under its main name, and all that declaring it also declares."""
    enumerant = grammar.kind("Capability").enumerant(capability)
    return frozenset([enumerant.name]).union(*map(implied, enumerant.requirements.capabilities))


class Needs:
    """The version, capabilities and extensions used so far.

    The version stays as low as it can: an extension is preferred to the later version that absorbed it.
    """

    def __init__(
        self,
        target_env: str,
        max_version: Version | None,
        capabilities: Iterable[str] | None,
        extensions: Iterable[str] | None,
        *,
        kernel: bool,
    ) -> None:
        self.vulkan = target_env.startswith("vulkan")
        self.kernel = kernel
        self.version: Version = (1, 0)
        self.enabled: set[str] = set()
        self._target_env = target_env
        self._ceiling, self._ceiling_cause = version_of(target_env), target_env
        if max_version and max_version < self._ceiling:
            self._ceiling, self._ceiling_cause = max_version, "the target"
        self._allowed = None if capabilities is None else frozenset().union(*map(implied, capabilities))
        self._allowed_extensions = None if extensions is None else frozenset(extensions)
        self._capabilities: list[str] = []
        self._extensions: dict[str, Version | None] = {}  # With the version from which each is not needed.
        self._met: set[Requirements] = set()

    def capabilities(self) -> list[str]:
        """Those to declare: all that no other implies."""
        redundant = {other for name in self._capabilities for other in implied(name) if other != name}
        return [name for name in self._capabilities if name not in redundant]

    def extensions(self) -> list[str]:
        return [name for name, absorbed in self._extensions.items() if not absorbed or absorbed > self.version]

    def meet(self, requirements: Requirements, user: str) -> None:
        """Provide what the grammar asks for `user`, an instruction or enumerant."""
        if requirements in self._met:
            return
        last = requirements.last_version
        if last and last < self.version:
            raise SpvbinError(f"{user} ended with SPIR-V {_text(last)}, but the module needs {_text(self.version)}")
        own = _ALWAYS if _comes_with_capability(requirements) else requirements
        if problem := self._availability_problem(own):
            raise SpvbinError(f"{user} needs {problem}")
        self.any_capability(requirements.capabilities, user)
        self._make_available(own)
        if last and last < self._ceiling:
            self._ceiling, self._ceiling_cause = last, f"{user}, which the module uses,"
        self._met.add(requirements)

    def capability(self, name: str, user: str) -> None:
        self.any_capability((name,), user)

    def any_capability(self, names: Sequence[str], user: str) -> None:
        if not names or not self.enabled.isdisjoint(names):
            return
        chosen = self.choose(names, user)
        for name in sorted(implied(chosen) - self.enabled):
            self._make_available(_requirements(name))
        self.enabled |= implied(chosen)
        self._capabilities.append(grammar.kind("Capability").enumerant(chosen).name)

    def choose(self, names: Sequence[str], user: str) -> str:
        """The best of some capabilities that the target allows: one for this kind of module, and core if possible."""
        foreign = "Shader" if self.kernel else "Kernel"
        ranked = sorted(names, key=lambda name: (foreign in implied(name), _requirements(name).version is None))
        for name in ranked:
            if not self.capability_problem(name):
                return name
        raise SpvbinError(f"{user} needs the capability {ranked[0]}, {self.capability_problem(ranked[0])}")

    def capability_problem(self, name: str) -> str | None:
        """Why the target does not allow a capability, or None if it does."""
        if self.vulkan and not implied(name).isdisjoint(("Kernel", "Addresses", "Linkage")):
            return f"which {self._target_env} does not have"
        if self._allowed is not None and not implied(name) <= self._allowed:
            return "which the target does not list"
        problems = (self._availability_problem(_requirements(one)) for one in sorted(implied(name)))
        return next((f"and so {problem}" for problem in problems if problem), None)

    def extension(self, name: str, user: str, *, absorbed: Version | None = None) -> None:
        self.meet(Requirements((), (name,), absorbed, None), user)

    def at_least(self, version: Version, user: str) -> None:
        self.meet(Requirements((), (), version, None), user)

    def _usable_extension(self, requirements: Requirements) -> str | None:
        usable = [
            name
            for name in requirements.extensions
            if (self._allowed_extensions is None or name in self._allowed_extensions)
            and _EXTENSION_VERSIONS.get(name, (1, 0)) <= self._ceiling
        ]
        return min(usable, key=lambda name: (name not in self._extensions, "_KHR_" not in name), default=None)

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


def _requirements(capability: str) -> Requirements:
    return grammar.kind("Capability").enumerant(capability).requirements


def _comes_with_capability(requirements: Requirements) -> bool:
    """Whether its version only repeats that of its capability, whose extension then brings it to earlier ones."""
    versions = {_requirements(name).version for name in requirements.capabilities}
    return not requirements.extensions and versions == {requirements.version}


def _text(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
