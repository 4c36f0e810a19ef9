"""Setting the defaults of specialization constants."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from spvbin.errors import SpvbinError
from spvbin.host.declarations import default_value, specialization_ids
from spvbin.host.inputs import NamedModule, missing, reading
from spvbin.host.interface import Interface
from spvbin.module import Instruction, Module

# The operands of types that must be at least 1, and what messages call them.
_TYPE_SIZES = {
    "OpTypeArray": {"length": "the length of an array"},
    "OpTypeVectorIdEXT": {"component_count": "the length of a vector"},
    "OpTypeCooperativeMatrixKHR": {"rows": "a matrix's number of rows", "columns": "a matrix's number of columns"},
    "OpTypeCooperativeMatrixNV": {"rows": "a matrix's number of rows", "columns": "a matrix's number of columns"},
}
# The same for the parameters of execution modes and decorations.
_PARAMETER_SIZES = {
    "LocalSizeHintId": "a workgroup size",
    "SubgroupsPerWorkgroupId": "the number of subgroups",
    "AlignmentId": "an alignment",
    "ArrayStrideIdEXT": "an array stride",
}


def set_defaults(inputs: Sequence[NamedModule], defaults: Mapping[int | str, float]) -> None:
    """Set each constant, given by id or by name, in every module that has it."""
    found = {key: _constants([module for _, module in inputs], key) for key in defaults}
    for name, module in inputs:
        with reading(name):
            _set(module, {one: (key, defaults[key]) for key in defaults for one in found[key]})


def _set(module: Module, defaults: Mapping[Instruction, tuple[int | str, float]]) -> None:
    old_sizes = dict(_sizes(module))
    own = {constant: given for constant, given in defaults.items() if constant in module.instructions}
    for constant, (key, value) in own.items():
        try:
            module.instructions[module.instructions.index(constant)] = _with_default(module, constant, value)
        except SpvbinError as error:
            raise SpvbinError(f"specialization constant `{key}`: {error}") from None
    # A size may depend on several constants, so only the final values count.
    for (id, meaning), size in _sizes(module):
        if size != old_sizes[id, meaning] and (size is None or size < 1):
            given = " and ".join(f"`{key}` to {value}" for key, value in dict(own.values()).items())
            outcome = "undefined" if size is None else size
            raise SpvbinError(f"specializing {given} makes {meaning} {outcome}, but it must be at least 1")


def _constants(modules: Sequence[Module], key: int | str) -> list[Instruction]:
    found, listing = [], set()
    for module in modules:
        ids = specialization_ids(module)
        names = {one: module.name(one["result"]) for one in ids}
        wanted = {id for one, id in ids.items() if key in (id, names[one])}
        if len(wanted) > 1:
            raise SpvbinError(
                f"more than one specialization constant is named `{key}`; give one of the ids {sorted(wanted)}"
            )
        found += [one for one, id in ids.items() if id in wanted]
        listing |= {f"{id} (`{names[one]}`)" if names[one] else str(id) for one, id in ids.items()}
    if not found:
        raise missing(f"there is no specialization constant `{key}`", modules, sorted(listing))
    return found


def _with_default(module: Module, constant: Instruction, value: float) -> Instruction:
    if isinstance(value, str):
        raise SpvbinError(f"expected a number, found {value!r}")
    if constant.opname == "OpSpecConstant":
        return constant.replace(value=module.number_type(constant["result_type"]).encode(value))
    if value not in (0, 1):
        raise SpvbinError(f"a Boolean cannot hold {value!r}")
    return Instruction(f"OpSpecConstant{bool(value)}", **constant.fields)


def _sizes(module: Module) -> Iterator[tuple[tuple[int, str], int | None]]:
    """Each constant that must be positive, with what it stands for, and its value if that can be worked out."""
    uses = [(one[field], what) for one in module.find(*_TYPE_SIZES) for field, what in _TYPE_SIZES[one.opname].items()]
    uses += [(id, "a workgroup size") for entry in Interface(module).entry_points for id in entry.size_ids]
    for one in module.find("OpExecutionModeId", "OpDecorateId"):
        if what := _PARAMETER_SIZES.get((one.fields.get("mode") or one["decoration"]).name):
            uses += [(id, what) for id in one.parameters]
    for id, what in uses:
        bits = default_value(module, id)
        yield (id, what), bits and int(module.number_type(module.definition(id)["result_type"]).decode(bits))
