"""What modules declare of the world outside them: bindings, push constants, stage variables, specialization ids."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from spvbin.errors import SpvbinError
from spvbin.host.declarations import decorated, specialization_ids
from spvbin.host.interface import Variable, spell_slot
from spvbin.host.linking.joining import Joined
from spvbin.module import Instruction, Module

STAGE_STORAGE = ("Input", "Output")


def find_resources(joined: Joined, variables: Iterable[Variable]) -> dict[int, str]:
    """The ids that stand for something outside the module, and what messages call that."""
    found = {one.id: place for one in variables if (place := _place(joined.module, one))}
    firsts: dict[int, tuple[int, int]] = {}
    for constant, spec_id in specialization_ids(joined.module).items():
        id = constant["result"]
        found[id] = f"the specialization id {spec_id}"
        # An application gives an id one value, whose size must fit every constant of the module that has the id.
        width = joined.module.type_of(id).fields.get("width", 32)
        other, other_width = firsts.setdefault(spec_id, (id, width))
        if width != other_width and joined.origin(id) != joined.origin(other):
            raise SpvbinError(
                f"{found[id]} has {other_width} bits {_where(joined, other)}, but {width} {_where(joined, id)}"
            )
    return found


def _place(module: Module, variable: Variable) -> str | None:
    if variable.slot:
        return f"the binding {spell_slot(variable.slot)}"
    if variable.storage not in STAGE_STORAGE:
        return "the push constants" if variable.storage == "PushConstant" else None
    direction = variable.storage.lower()
    if (built_in := decorated(module, variable.id, "BuiltIn")) is not None:
        return f"the built-in {direction} {built_in.name}"
    if module.decoration(variable.element["result"], "BuiltIn", 0):
        return f"the block of built-in {direction}s"
    if (location := decorated(module, variable.id, "Location")) is None:
        return None
    details = ((name.lower(), decorated(module, variable.id, name)) for name in ("Component", "Index"))
    return f"the {direction} at location {location}" + "".join(f", {name} {n}" for name, n in details if n)


def shared_resources(
    joined: Joined, entry: Instruction, used: Mapping[int, str], fingerprints: Mapping[int, bytes]
) -> Iterator[tuple[int, int]]:
    """Pairs of ids that are one resource to an entry point. All the code that it runs must declare that alike."""
    by_place = defaultdict(list)
    for id, place in used.items():
        by_place[place].append(id)
    for place, ids in by_place.items():
        # One module may view a binding in several ways on purpose, and the others in any of those.
        views: defaultdict[int, dict[bytes, int]] = defaultdict(dict)
        for id in ids:
            views[joined.origin(id)].setdefault(fingerprints[id], id)
        widest = max(views.values(), key=len)
        for id in ids:
            if fingerprints[id] in widest:
                yield widest[fingerprints[id]], id
            elif entry["execution_model"].name != "Kernel":  # OpenCL allows a built-in any number of variables.
                raise SpvbinError(
                    f"the entry point `{entry['name']}` uses {place}, declared in one way "
                    f"{_where(joined, min(widest.values()))} and in another {_where(joined, id)}"
                )


def _where(joined: Joined, id: int) -> str:
    name = joined.module.name(id)
    return f"in {joined.origin_name(id)}" + (f" (`{name}`)" if name else "")
