"""From the `spirv.module` operations of a file to one Module, with its target and its requirements."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from spvbin.builder import Builder
from spvbin.compiler.dialect.kernel_abi import entry_names
from spvbin.compiler.dialect.serializer import Serializer
from spvbin.compiler.dialect.type_serializer import number
from spvbin.compiler.discovery import abi_fields
from spvbin.compiler.ir.core import Operation
from spvbin.errors import SpvbinError, located
from spvbin.grammar.environments import version_of
from spvbin.module import Instruction, Module

_UNIVERSAL = "spv1.6"
_MODELS = ("addressing_model", "memory_model")

_Triple = Mapping[str, Any]
"""A version, capabilities and extensions, as the fields of a #spirv.vce. It is empty where none is given."""


class _Unit(NamedTuple):
    module: Operation
    target: _Triple


def from_mlir(root: Operation, *, target_env: str | None = None) -> Module:
    """The binary for the `spirv.module` that `root` is or holds. A `requires` clause is kept, and derived if absent."""
    units = list(_units(root, {}))
    modules = [unit.module for unit in units]
    _check_joinable(modules)
    required = _union([abi_fields(module.get("vce_triple")) for module in modules])
    with located(modules[0].location):
        builder = _builder(modules[0], target_env, required, _union([unit.target for unit in units]))
        counts = Counter(name for module in modules for name in entry_names(module))
        for module, target in units:
            # As for a gpu.func, a kernel whose name is taken goes by that of the gpu.module that it came from.
            renamed = {name: module["sym_name"].removeprefix("__spv__") for name in counts if counts[name] > 1}
            Serializer(module, builder, renamed, target.get("capabilities", ())).run()
        built = builder.build()
        if required:
            _declare(built, required)
        return built


def _units(op: Operation, target: _Triple) -> Iterator[_Unit]:
    """Each spirv.module, with the nearest `spirv.target_env`."""
    target = abi_fields(op.get("spirv.target_env")) or target
    if op.name == "spirv.module":
        yield _Unit(op, target)
    else:
        for inner in (inner for block in op.blocks for inner in block.operations):
            yield from _units(inner, target)


def _check_joinable(modules: Sequence[Operation]) -> None:
    """mlir-opt makes a named module of each gpu.module. Unnamed ones are separate cases, as in a file of tests."""
    first, *others = modules
    for module in others:
        if not (module.get("sym_name") and first.get("sym_name")):
            raise module.error("this is a second spirv.module; name each to join them, or give each its own file")
        if any(module[model] != first[model] for model in _MODELS):
            raise module.error(f"to join @{first['sym_name']}, it needs the same addressing and memory models")


def _union(triples: Sequence[_Triple]) -> _Triple:
    if not all(triples):
        return {}
    return {
        "version": max(triple["version"] for triple in triples),
        "capabilities": [*dict.fromkeys(name for triple in triples for name in triple["capabilities"])],
        "extensions": [*dict.fromkeys(name for triple in triples for name in triple["extensions"])],
    }


def _builder(module: Operation, target_env: str | None, required: _Triple, allowed: _Triple) -> Builder:
    models: dict[str, Any] = {model: number(model, module[model]) for model in _MODELS}
    if required:
        version = required["version"]
        if version > version_of(target_env or _UNIVERSAL):
            raise SpvbinError(f"the module requires SPIR-V {version[0]}.{version[1]}, which {target_env} does not have")
        return Builder(target_env=_UNIVERSAL, min_version=version, **models)
    if not allowed:
        return Builder(target_env=target_env or _UNIVERSAL, **models)
    return Builder(
        target_env=target_env or _UNIVERSAL,
        max_version=allowed["version"],
        capabilities=[*allowed["capabilities"], "Linkage"],  # Linkage asks nothing of a device.
        extensions=allowed["extensions"],
        **models,
    )


def _declare(module: Module, required: _Triple) -> None:
    module.version = required["version"]
    module.instructions = [
        *(Instruction("OpCapability", name) for name in required["capabilities"]),
        *(Instruction("OpExtension", name) for name in required["extensions"]),
        *(one for one in module if one.opname not in ("OpCapability", "OpExtension")),
    ]
