"""Resolving imports to exports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from spvbin.compare.items import Item
from spvbin.compare.structure import Structure, strong_components
from spvbin.errors import SpvbinError
from spvbin.grammar.tables import suggestion
from spvbin.host.linking.joining import Joined
from spvbin.module import Module
from spvbin.module.decorations import ANNOTATIONS
from spvbin.module.sections import Section

_MAX_LISTED = 10


class _Symbol(NamedTuple):
    name: str
    linkage: str
    id: int


def resolve_symbols(joined: Joined, *, allow_imports: bool) -> list[tuple[int, int]]:
    """Put each export in the place of its imports. Returns the pairs of types that must now become one."""
    module = joined.module
    symbols = list(_symbols(module))
    chosen = _choose(joined, symbols)
    # The implementation provides built-ins, which OpenCL imports as variables.
    unresolved = [
        one for one in chosen.values() if one.linkage == "Import" and not module.decoration(one.id, "BuiltIn")
    ]
    if unresolved and not allow_imports:
        raise _undefined(joined, unresolved, [one.name for one in symbols if one.linkage != "Import"])
    replaced = [one for one in symbols if one != chosen[one.name] and not module.decoration(one.id, "BuiltIn")]
    if not replaced:
        return []

    structure = Structure(module)
    fingerprints = structure.fingerprints()
    for one in replaced:
        other = chosen[one.name]
        if fingerprints[_type_of(module, one.id)] != fingerprints[_type_of(module, other.id)]:
            raise _mismatch(joined, one, other)
    replacements = {one.id: chosen[one.name].id for one in replaced}
    types = [(_type_of(module, export), _type_of(module, id)) for id, export in replacements.items()]
    gone = {one.result for id in replacements for one in structure.nodes[id].item.parts}
    items = [item for item in structure.items if item.head.opname not in ANNOTATIONS or item.head.words[1] not in gone]
    joined.rebuild(_declared_before_use(items, replacements), replacements)
    return types


def remove_linkage(module: Module) -> None:
    """A finished program exports nothing, and Vulkan forbids even the capability."""
    decorations = module.find("OpDecorate", decoration="LinkageAttributes")
    exports = [one for one in decorations if one["linkage_type"].name != "Import"]
    module.remove(*exports, *module.find("OpExtension", name="SPV_KHR_linkonce_odr"))
    if exports == decorations:
        module.remove(*module.find("OpCapability", capability="Linkage"))


def _symbols(module: Module) -> Iterator[_Symbol]:
    for one in module.find("OpDecorate", decoration="LinkageAttributes"):
        yield _Symbol(one["name"], one["linkage_type"].name, one["target"])


def _choose(joined: Joined, symbols: Sequence[_Symbol]) -> dict[str, _Symbol]:
    """For each name its export, or else its first definition that may be repeated, or else its first import."""
    chosen: dict[str, _Symbol] = {}
    for one in sorted(symbols, key=lambda one: (one.linkage != "Export", one.linkage == "Import")):
        other = chosen.setdefault(one.name, one)
        if one.linkage == "Export" and other.id != one.id:
            raise SpvbinError(
                f"`{one.name}` is exported by both {joined.origin_name(other.id)} and {joined.origin_name(one.id)}"
            )
    return chosen


def _type_of(module: Module, id: int) -> int:
    definition = module.definition(id)
    return int(definition.fields.get("function_type") or definition["result_type"])


def _undefined(joined: Joined, imports: Sequence[_Symbol], exported: Sequence[str]) -> SpvbinError:
    first, others = imports[0], [f"`{one.name}`" for one in imports[1:]]
    problem = f"{joined.origin_name(first.id)} imports `{first.name}`, which no module exports"
    if len(others) > _MAX_LISTED:
        others[_MAX_LISTED:] = [f"{len(others) - _MAX_LISTED} more"]
    rest = f" (nor {', '.join(others)})" if others else ""
    return SpvbinError(problem + rest + suggestion(first.name, exported))


def _mismatch(joined: Joined, one: _Symbol, other: _Symbol) -> SpvbinError:
    here, there = (_spell(joined.module, _type_of(joined.module, symbol.id)) for symbol in (one, other))
    there = "one with other members or decorations" if here == there else there
    return SpvbinError(
        f"`{one.name}` has the type {here} in {joined.origin_name(one.id)}, "
        f"but {there} in {joined.origin_name(other.id)}"
    )


def _spell(module: Module, id: int) -> str:
    type = module.definition(id)
    match type.opname:
        case "OpTypeInt" | "OpTypeFloat":
            return str(module.number_type(id))
        case "OpTypeVector" | "OpTypeMatrix":
            return f"{_spell(module, type.words[2])}x{type.words[3]}"
        case "OpTypeArray" | "OpTypeRuntimeArray":
            return f"{_spell(module, type['element_type'])}[]"
        case "OpTypePointer":
            return f"{type['storage_class'].name} {_spell(module, type['type'])}*"
        case "OpTypeFunction":
            result, *parameters = (_spell(module, one) for one in type.used_ids())
            return f"{result}({', '.join(parameters)})"
    return type.opname.removeprefix("OpType").lower()


def _declared_before_use(items: Sequence[Item], replacements: Mapping[int, int]) -> list[Item]:
    """An initializer may name a variable that a later module exports. That moves up, with all that it is made of."""
    places = {item.id: place for place, item in enumerate(items) if item.section is Section.GLOBALS}
    forward = {
        item.head.words[1]: place for place, item in enumerate(items) if item.head.opname == "OpTypeForwardPointer"
    }

    def prerequisites(place: int) -> Iterator[int]:
        for id in (id for one in items[place].parts for id in one.operands):
            if id in replacements and replacements[id] in places:
                yield places[replacements[id]]
            elif (declared := places[id] if places.get(id, place) < place else forward.get(id, place)) < place:
                yield declared

    graph = {at: list(prerequisites(at)) if item.section is Section.GLOBALS else [] for at, item in enumerate(items)}
    order = list(strong_components(graph))
    if any(len(component) > 1 for component in order):
        raise SpvbinError(
            "the initializers of imported variables refer to each other, which a single module cannot express"
        )
    return [items[place] for [place] in order]
