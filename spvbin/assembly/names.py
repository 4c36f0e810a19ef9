"""The friendly names that spirv-dis gives to ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import repeat
from string import ascii_letters, digits

from spvbin.assembly.batches import Batch, Column, DecodedBinary
from spvbin.assembly.literals import format_numbers
from spvbin.errors import warn
from spvbin.schema.definitions import declared_number

# Names are made of other names and repeat at every use, so a small file could ask for any amount of text.
LONG_NAME_CHARACTERS = 256
LONG_NAMES_BUDGET = 64 << 20

_SAFE = bytes(byte if chr(byte) in ascii_letters + digits else ord("_") for byte in range(256))

# `{0}` is the name of the first id operand, `{1}` of the second; `{n}` is the last word, `{e}` the enumerant.
_PATTERNS = {
    "OpTypeVoid": "void",
    "OpTypeBool": "bool",
    "OpTypeVector": "v{n}{0}",
    "OpTypeMatrix": "mat{n}{0}",
    "OpTypeArray": "_arr_{0}_{1}",
    "OpTypeRuntimeArray": "_runtimearr_{0}",
    "OpTypeNodePayloadArrayAMDX": "_payloadarr_{0}",
    "OpTypePointer": "_ptr_{e}_{0}",
    "OpTypeUntypedPointerKHR": "_ptr_{e}",
    "OpTypePipe": "Pipe{e}",
    "OpTypeEvent": "Event",
    "OpTypeDeviceEvent": "DeviceEvent",
    "OpTypeReserveId": "ReserveId",
    "OpTypeQueue": "Queue",
    "OpTypePipeStorage": "PipeStorage",
    "OpTypeNamedBarrier": "NamedBarrier",
    "OpConstantTrue": "true",
    "OpConstantFalse": "false",
}
_NAMING = {*_PATTERNS, "OpName", "OpDecorate", "OpTypeInt", "OpTypeFloat", "OpTypeStruct", "OpTypeOpaque", "OpConstant"}
_INTEGERS = {8: "char", 16: "short", 32: "int", 64: "long"}
_FLOATS = {16: "half", 32: "float", 64: "double"}
_ENCODINGS = {"BFloat16KHR": "bfloat16", "Float8E4M3EXT": "fp8e4m3", "Float8E5M2EXT": "fp8e5m2"}

_GLSL_BUILT_INS = """
    Position PointSize ClipDistance CullDistance VertexId InstanceId PrimitiveId InvocationId Layer ViewportIndex
    TessLevelOuter TessLevelInner TessCoord PatchVertices FragCoord PointCoord FrontFacing SampleId SamplePosition
    SampleMask FragDepth HelperInvocation NumWorkgroups WorkgroupSize WorkgroupId LocalInvocationId
    GlobalInvocationId LocalInvocationIndex VertexIndex InstanceIndex BaseInstance
"""
_OPENCL_BUILT_INS = """
    WorkDim GlobalSize EnqueuedWorkgroupSize GlobalOffset GlobalLinearId SubgroupSize SubgroupMaxSize NumSubgroups
    NumEnqueuedSubgroups SubgroupId SubgroupLocalInvocationId
"""
_BUILT_INS = {
    **{name: "gl_" + name.replace("Id", "ID").replace("Workgroup", "WorkGroup") for name in _GLSL_BUILT_INS.split()},
    **{name: name for name in _OPENCL_BUILT_INS.split()},
    **{f"Subgroup{test}Mask": f"Subgroup{test}MaskKHR" for test in ("Eq", "Ge", "Gt", "Le", "Lt")},
}

# At a word offset, a name is proposed for an id: a pattern, and the ids whose names fill it in.
_Proposal = tuple[int, int, str, tuple[int, ...]]


def friendly_names(decoded: DecodedBinary) -> dict[int, str]:
    """Names are given in module order, and an id keeps its first. Ids that are left out go by their numbers."""
    proposals: list[_Proposal] = []
    for batch in decoded.batches:
        if batch.opname in _NAMING and not batch.damaged:
            proposals += _proposals(decoded, batch)
    # Any other definition proposes the id's number, which matters only if the id or that number is asked for.
    contested = {id for _, id, _, _ in proposals}
    contested.update([int(name) for _, _, name, _ in proposals if name.isdigit() and len(name) <= 10])
    defined_at, naming = decoded.defined_at, {start for start, _, _, _ in proposals}
    proposals += [
        (defined_at[id], id, str(id), ()) for id in contested if id in defined_at and defined_at[id] not in naming
    ]
    namer = _Namer(decoded)
    names = namer.names
    for _, id, pattern, parts in sorted(proposals):
        if id not in names:
            namer.assign(id, pattern.format(*map(names.get, parts, parts)) if parts else pattern)
    return names


class _Namer:
    def __init__(self, decoded: DecodedBinary) -> None:
        self.names: dict[int, str] = {}
        self._words = decoded.binary.words
        self._next_suffix: dict[str, int] = {}  # Has every name that is taken.
        self._budget = LONG_NAMES_BUDGET

    def assign(self, id: int, wanted: str) -> None:
        if len(wanted) > LONG_NAME_CHARACTERS and not self._afford(len(wanted) * self._uses[id]):
            wanted = str(id)
        name = wanted
        while name in self._next_suffix:
            name = f"{wanted}_{self._next_suffix[wanted]}"
            self._next_suffix[wanted] += 1
        self._next_suffix[name] = 0
        self.names[id] = name

    def _afford(self, characters: int) -> bool:
        if 0 <= self._budget < characters:
            warn(f"long names would take over {LONG_NAMES_BUDGET >> 20} MiB, so further ones are shown as numbers")
        self._budget -= characters
        return self._budget >= 0

    @cached_property
    def _uses(self) -> Counter[int]:
        return Counter(self._words)


def _proposals(decoded: DecodedBinary, batch: Batch) -> Iterable[_Proposal]:
    fields, id_at = batch.fields, batch.result_at or 1
    parts: list[list[int]] = []
    patterns: Iterable[str]
    match batch.opname:
        case "OpName":
            patterns = map(_sanitize, decoded.strings(batch, 2))
        case "OpDecorate" if fields[1].meaning == "BuiltIn" and fields[2].meaning in _BUILT_INS:
            patterns = repeat(_BUILT_INS[fields[2].meaning])
        case "OpTypeInt" | "OpTypeFloat":
            patterns = map(_scalar_name, map(decoded.binary.words_at, batch.starts))
        case "OpTypeStruct":
            patterns = map("_struct_{}".format, batch.column(1))
        case "OpTypeOpaque":
            patterns = ["Opaque_" + _sanitize(name) for name in decoded.strings(batch, 2)]
        case "OpConstant" if batch.understood:
            parts = [batch.column(1)]
            values = format_numbers(fields[2].meaning, batch.bits(3, batch.size))
            patterns = ["{}_" + value.replace("-", "n").replace("+", "_").replace(".", "_") for value in values]
        case str(opname) if opname in _PATTERNS:
            parts = [batch.column(field.start) for field in fields[id_at:] if field.step.shape == "id"]
            enumerant = "".join(_enumerant_name(batch, field) for field in fields if field.step.shape == "enumerant")
            patterns = [_PATTERNS[opname].format("{}", "{}", n=n, e=enumerant) for n in batch.column(batch.size - 1)]
        case _:
            return ()
    return zip(
        batch.starts, batch.column(id_at), patterns, zip(*parts, strict=True) if parts else repeat(()), strict=False
    )


def _enumerant_name(batch: Batch, field: Column) -> str:
    return str(field.meaning or f"StorageClass{batch.column(field.start)[0]}")


def _sanitize(name: bytes) -> str:
    return name.translate(_SAFE).decode() or "_"


def _scalar_name(words: Sequence[int]) -> str:
    number = declared_number(words)
    assert number
    if number.kind == "float":
        return _ENCODINGS.get(number.encoding or "") or _FLOATS.get(number.width, f"fp{number.width}")
    if number.kind == "uint":
        return f"u{_INTEGERS.get(number.width, number.width)}"
    return _INTEGERS.get(number.width, f"i{number.width}")
