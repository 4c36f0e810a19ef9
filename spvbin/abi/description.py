"""The kernel description: the text of the one `OpString` that tells how to call a module's kernels.

Users store this inside their binaries, so every version that was ever released must stay readable.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from spvbin.abi.affine import AffineMap
from spvbin.abi.integers import IntegerExpr, from_record, to_record
from spvbin.abi.kernel import CertainAccess, KernelArgument, KernelDescription
from spvbin.abi.memref import MemRefType
from spvbin.abi.program import (
    Assertion,
    ConstantsBuffer,
    DispatchStep,
    KernelResult,
    LoopStep,
    ScratchBuffer,
    Step,
    WhileStep,
)
from spvbin.abi.scanner import MAX_NESTING
from spvbin.abi.syntax import TypeReader
from spvbin.abi.types import I32, FloatType, Type, dtype_of
from spvbin.errors import SourceError, SpvbinError

MARKER = "spvbin.kernels "
_VERSIONS = "1", "2"
_NEW_IN_2 = {"preconditions", "computed", "assertions", "steps", "subgroup_size"}
"""No reader may pass over these. Version 2 is written only for them."""


def is_description(text: str) -> bool:
    return text.startswith(MARKER)


def write_description(kernels: Iterable[KernelDescription]) -> str:
    records = [_kernel_record(kernel) for kernel in kernels]
    version = _VERSIONS[any(record.keys() & _NEW_IN_2 for record in records)]
    return f"{MARKER}{version} {json.dumps(records, separators=(',', ':'))}"


def read_description(text: str) -> list[KernelDescription]:
    version, _, body = text.removeprefix(MARKER).partition(" ")
    if version not in _VERSIONS:
        raise SpvbinError(f"the kernel description has version {version[:10]!r}; a newer spvbin may read it")
    try:
        return [_kernel(record) for record in json.loads(body)]
    except (SpvbinError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        cause = error.problem if isinstance(error, SourceError) else error
        raise SpvbinError(f"the kernel description is damaged ({cause}); build the module again") from None


def _kernel_record(kernel: KernelDescription) -> dict[str, Any]:
    record: dict[str, Any] = {
        "name": kernel.name,
        "arguments": [_argument_record(argument) for argument in kernel.arguments],
    }
    record |= _program_record(kernel) if kernel.steps else _sizes_record(kernel.workgroup_size, kernel.subgroup_size)
    if kernel.grid:
        record["grid"] = str(kernel.grid)
    if kernel.accesses:
        record["accesses"] = [one._asdict() | {"map": str(one.map)} for one in kernel.accesses]
    if kernel.preconditions:
        record["preconditions"] = str(kernel.preconditions)
    if computed := kernel.arguments[len(kernel.given) :]:
        record["computed"] = [argument.formula for argument in computed]
    if kernel.assertions:
        record["assertions"] = [{"holds": to_record(holds), "message": text} for holds, text in kernel.assertions]
    return record


def _program_record(kernel: KernelDescription) -> dict[str, Any]:
    grids: dict[tuple[Any, Any, Any], int] = {}  # Many steps share a grid, and a string has little room.

    def step_record(step: Step) -> dict[str, Any]:
        if isinstance(step, DispatchStep):
            grid = grids.setdefault((step.workgroup_size, step.subgroup_size, step.groups), len(grids))
            return {"run": step.entry_point, "grid": grid} | ({} if step.barrier else {"barrier": False})
        head = {"repeat": to_record(step.rounds)} if isinstance(step, LoopStep) else {"while": step.flag_offset}
        return {**head, "steps": [*map(step_record, step.steps)]}

    record: dict[str, Any] = {}
    if kernel.results:
        record["results"] = [
            {"name": name, "type": str(type), **_slot_record(slot), "sizes": [*map(to_record, sizes)]}
            | ({"failures": failures} if failures else {})
            for name, type, slot, sizes, failures in kernel.results
        ]
    if scratch := kernel.scratch:
        record["scratch"] = _slot_record(scratch.slot) | {"bytes": to_record(scratch.size_bytes)}
    if constants := kernel.constants:
        record["constants"] = _slot_record(constants.slot) | {"bytes": constants.size_bytes, "key": constants.key}
    record["steps"] = [*map(step_record, kernel.steps)]
    record["grids"] = [_sizes_record(*sizes) | {"groups": [*map(to_record, groups)]} for *sizes, groups in grids]
    return record


def _sizes_record(workgroup_size: tuple[int, int, int], subgroup_size: int | None) -> dict[str, Any]:
    return {"workgroup_size": workgroup_size} | ({"subgroup_size": subgroup_size} if subgroup_size else {})


def _slot_record(slot: tuple[int, int]) -> dict[str, Any]:
    return {"set": slot[0], "binding": slot[1]}


def _argument_record(argument: KernelArgument) -> dict[str, Any]:
    record: dict[str, Any] = {"name": argument.name, "type": str(argument.type)}
    if argument.slot:
        record |= _slot_record(argument.slot) | {"written": argument.written}
    return record


def _kernel(record: Any) -> KernelDescription:
    grid = AffineMap.parse(record["grid"]) if "grid" in record else None
    kernel = KernelDescription(str(record["name"]), tuple(map(_argument, record["arguments"])), grid=grid)
    kernel = kernel.with_formulas(record["computed"]) if "computed" in record else kernel
    symbol_count = len(kernel.quantities)
    if grid and (grid.dim_count, grid.symbol_count, len(grid.results)) != (0, symbol_count, 3):
        raise ValueError("the grid does not fit the arguments")
    preconditions = AffineMap.parse(record["preconditions"]) if "preconditions" in record else None
    if preconditions and (preconditions.dim_count, preconditions.symbol_count) != (0, symbol_count + 3):
        raise ValueError("the preconditions do not fit the arguments")
    accesses = tuple(_access(one, kernel) for one in record.get("accesses", ()))
    reader = _ProgramReader(record, kernel)
    assertions = tuple(Assertion(reader.integer(a["holds"]), str(a["message"])) for a in record.get("assertions", ()))
    kernel = replace(kernel, accesses=accesses, preconditions=preconditions, assertions=assertions)
    if "steps" in record:
        return reader.program(kernel)
    return replace(kernel, workgroup_size=_workgroup_size(record), subgroup_size=_subgroup_size(record))


class _ProgramReader:
    def __init__(self, record: Any, kernel: KernelDescription) -> None:
        self._record = record
        self._integers = [not isinstance(quantity.type, FloatType) for quantity in kernel.quantities]

    def integer(self, record: object, counter_count: int = 0) -> IntegerExpr:
        return from_record(record, self._integers, counter_count)

    def program(self, kernel: KernelDescription) -> KernelDescription:
        record = self._record
        if scratch := record.get("scratch"):
            kernel = replace(kernel, scratch=ScratchBuffer(_slot(scratch), self.integer(scratch["bytes"])))
        if data := record.get("constants"):
            kernel = replace(kernel, constants=ConstantsBuffer(_slot(data), _natural(data["bytes"]), str(data["key"])))
        results = tuple(map(self._result, record.get("results", ())))
        kernel = replace(kernel, results=results, steps=self._steps(record["steps"], 0, 0))
        if kernel.grid or len({binding.slot for binding in kernel.bindings}) < len(kernel.bindings):
            raise ValueError("the steps do not fit the arguments")
        return kernel

    def _result(self, record: Any) -> KernelResult:
        type, sizes = _type(record), tuple(map(self.integer, record["sizes"]))
        is_dense = not isinstance(type, MemRefType) or type == MemRefType(type.shape, type.element)
        if not is_dense or len(sizes) != (type.rank if isinstance(type, MemRefType) else 0):
            raise ValueError("a result does not fit its type")
        if (failures := tuple(map(str, record.get("failures", ())))) and type != I32:
            raise ValueError("the number of a failure is not an i32")
        return KernelResult(str(record["name"]), type, _slot(record), sizes, failures)

    def _steps(self, records: Any, counter_count: int, nesting: int) -> tuple[Step, ...]:
        if not records or nesting > MAX_NESTING:
            raise ValueError("a list of steps is empty, or nested too deeply")
        return tuple(self._step(record, counter_count, nesting + 1) for record in records)

    def _step(self, record: Any, counter_count: int, nesting: int) -> Step:
        if "run" in record:
            grid = self._record["grids"][_natural(record["grid"])]
            x, y, z = (self.integer(count, counter_count) for count in grid["groups"])
            barrier = record.get("barrier") is not False
            return DispatchStep(str(record["run"]), _workgroup_size(grid), (x, y, z), barrier, _subgroup_size(grid))
        if "repeat" in record:
            count = self.integer(record["repeat"], counter_count)
            return LoopStep(count, self._steps(record["steps"], counter_count + 1, nesting))
        if not self._record.get("scratch") or _natural(record["while"]) % 4:
            raise ValueError("a flag is not a word of the scratch buffer")
        return WhileStep(record["while"], self._steps(record["steps"], counter_count, nesting))


def _access(record: Any, kernel: KernelDescription) -> CertainAccess:
    access = CertainAccess(_natural(record["argument"]), _natural(record["axis"]), AffineMap.parse(record["map"]))
    type, map = kernel.arguments[access.argument].type, access.map
    has_axis = isinstance(type, MemRefType) and access.axis < type.rank
    if not (has_axis and map.results and (map.dim_count, map.symbol_count) == (0, len(kernel.quantities))):
        raise ValueError("an access does not fit the arguments")
    return access


def _argument(record: Any) -> KernelArgument:
    if not isinstance(type := _type(record), MemRefType):
        return KernelArgument(str(record["name"]), type)
    return KernelArgument(str(record["name"]), type, _slot(record), bool(record["written"]))


def _type(record: Any) -> Type:
    reader = TypeReader.of(record["type"])
    type = reader.whole(reader.type)
    dtype_of(type.element if isinstance(type, MemRefType) else type)
    return type


def _slot(record: Any) -> tuple[int, int]:
    return _natural(record["set"]), _natural(record["binding"])


def _workgroup_size(record: Any) -> tuple[int, int, int]:
    x, y, z = map(_natural, record["workgroup_size"])
    return x, y, z


def _subgroup_size(record: Any) -> int | None:
    return _natural(record["subgroup_size"]) if "subgroup_size" in record else None


def _natural(number: object) -> int:
    if type(number) is not int or not 0 <= number < 2**32:
        raise ValueError(f"{number!r} is not a 32-bit count")
    return number
