"""The kernel description: the text of the one `OpString` that tells how to call a module's kernels.

Users store this inside their binaries, so every version that was ever released must stay readable.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from spvbin.abi.affine import AffineMap
from spvbin.abi.kernel import CertainAccess, KernelArgument, KernelDescription
from spvbin.abi.memref import MemRefType
from spvbin.abi.syntax import TypeReader
from spvbin.abi.types import dtype_of
from spvbin.errors import SourceError, SpvbinError

MARKER = "spvbin.kernels "
_VERSIONS = "1", "2"
"""Version 2 adds `preconditions` and `computed`, which no reader may pass over. It is written only for those."""


def is_description(text: str) -> bool:
    return text.startswith(MARKER)


def write_description(kernels: Iterable[KernelDescription]) -> str:
    records = [_kernel_record(kernel) for kernel in kernels]
    version = _VERSIONS[any("preconditions" in record or "computed" in record for record in records)]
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
        "workgroup_size": kernel.workgroup_size,
    }
    if kernel.grid:
        record["grid"] = str(kernel.grid)
    if kernel.accesses:
        record["accesses"] = [one._asdict() | {"map": str(one.map)} for one in kernel.accesses]
    if kernel.preconditions:
        record["preconditions"] = str(kernel.preconditions)
    if computed := kernel.arguments[len(kernel.given) :]:
        record["computed"] = [argument.formula for argument in computed]
    return record


def _argument_record(argument: KernelArgument) -> dict[str, Any]:
    record: dict[str, Any] = {"name": argument.name, "type": str(argument.type)}
    if argument.slot:
        record |= {"set": argument.slot[0], "binding": argument.slot[1], "written": argument.written}
    return record


def _kernel(record: Any) -> KernelDescription:
    x, y, z = map(_natural, record["workgroup_size"])
    grid = AffineMap.parse(record["grid"]) if "grid" in record else None
    kernel = KernelDescription(str(record["name"]), tuple(map(_argument, record["arguments"])), (x, y, z), grid)
    kernel = kernel.with_formulas(record["computed"]) if "computed" in record else kernel
    symbol_count = len(kernel.quantities)
    if grid and (grid.dim_count, grid.symbol_count, len(grid.results)) != (0, symbol_count, 3):
        raise ValueError("the grid does not fit the arguments")
    preconditions = AffineMap.parse(record["preconditions"]) if "preconditions" in record else None
    if preconditions and (preconditions.dim_count, preconditions.symbol_count) != (0, symbol_count + 3):
        raise ValueError("the preconditions do not fit the arguments")
    accesses = tuple(_access(one, kernel) for one in record.get("accesses", ()))
    return replace(kernel, accesses=accesses, preconditions=preconditions)


def _access(record: Any, kernel: KernelDescription) -> CertainAccess:
    access = CertainAccess(_natural(record["argument"]), _natural(record["axis"]), AffineMap.parse(record["map"]))
    type, map = kernel.arguments[access.argument].type, access.map
    has_axis = isinstance(type, MemRefType) and access.axis < type.rank
    if not (has_axis and map.results and (map.dim_count, map.symbol_count) == (0, len(kernel.quantities))):
        raise ValueError("an access does not fit the arguments")
    return access


def _argument(record: Any) -> KernelArgument:
    reader = TypeReader.of(record["type"])
    type = reader.whole(reader.type)
    dtype_of(type.element if isinstance(type, MemRefType) else type)
    if not isinstance(type, MemRefType):
        return KernelArgument(str(record["name"]), type)
    slot = _natural(record["set"]), _natural(record["binding"])
    return KernelArgument(str(record["name"]), type, slot, bool(record["written"]))


def _natural(number: object) -> int:
    if type(number) is not int or not 0 <= number < 2**32:
        raise ValueError(f"{number!r} is not a 32-bit count")
    return number
