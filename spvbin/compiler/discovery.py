"""Finds the kernels of a file, and what their surroundings say about each."""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from spvbin.abi.kernel import CertainAccess
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.attributes import DialectAttribute
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.private import FIXED_BLOCK_SIZE, KERNEL
from spvbin.errors import SpvbinError, warn

Size = tuple[int, int, int]

_MODULES = ("builtin.module", "gpu.module")


class LaunchSizes(NamedTuple):
    """The sizes of a `gpu.launch_func`, each None unless it is made of constants."""

    grid: Size | None
    block: Size | None


class Entry(NamedTuple):
    """A kernel, and the entry point that it will be."""

    name: str
    function: Operation
    module: Operation
    symbols: Mapping[str, Operation]
    target: DialectAttribute | None
    """The nearest `spirv.target_env`."""
    launches: Sequence[LaunchSizes] = ()
    accesses: tuple[CertainAccess, ...] = ()


def find_entries(root: Operation) -> list[Entry]:
    functions = list(_functions(root, ChainMap(), None))
    has_gpu_func = any(entry.function.name == "gpu.func" for entry in functions)
    entries = [entry for entry in functions if _is_kernel(entry.function, has_gpu_func)]
    if not entries:
        hint = "mark a gpu.func with `kernel`" if has_gpu_func else "write a public func.func without results"
        raise root.error(f"this file has no kernel; {hint}")

    launches = _launches(root)
    entries = [entry._replace(launches=launches[entry.module.get("sym_name"), entry.name]) for entry in entries]
    for spelling in ("{module}", "{module}_{function}", "{function}_{position}"):
        entries = _renamed_where_alike(entries, spelling)
    return entries


def _launches(root: Operation) -> defaultdict[tuple[object, ...], list[LaunchSizes]]:
    """By the names of the module and the kernel."""
    launches: defaultdict[tuple[object, ...], list[LaunchSizes]] = defaultdict(list)
    if not any(op.name == "gpu.launch_func" for op in root.walk()):
        return launches
    facts = Facts()

    def constant_size(operands: Sequence[Sequence[Value]]) -> Size | None:
        numbers = [facts.polynomial(operand).constant or 0 for (operand,) in operands]
        return as_size(numbers) if all(0 < number < 2**31 for number in numbers) else None

    for op in root.walk():
        if op.name == "gpu.launch_func":
            launch = LaunchSizes(grid=constant_size(op.groups[1:4]), block=constant_size(op.groups[4:7]))
            launches[op["kernel"].path[-2:]].append(launch)
    return launches


def _functions(module: Operation, outer: ChainMap[str, Operation], target: DialectAttribute | None) -> Iterator[Entry]:
    operations = [op for block in module.blocks for op in block.operations]
    symbols = outer.new_child({op["sym_name"]: op for op in operations if isinstance(op.get("sym_name"), str)})
    target = _target(module) or target
    for op in operations:
        if op.name in _MODULES:
            yield from _functions(op, symbols, target)
        elif op.name in ("gpu.func", "func.func") and op.blocks:
            yield Entry(op["sym_name"], op, module, symbols, _target(op) or target)


def _target(op: Operation) -> DialectAttribute | None:
    candidates = (op.get("spirv.target_env"), *(op.get("targets", ()) if op.name == "gpu.module" else ()))
    return next((c for c in candidates if isinstance(c, DialectAttribute) and c.name == "spirv.target_env"), None)


def _is_kernel(function: Operation, has_gpu_func: bool) -> bool:
    if function.name == "gpu.func":
        return bool(function.get("gpu.kernel"))
    public = function.get("sym_visibility", "public") == "public"
    return bool(function.get(KERNEL)) or (public and not has_gpu_func and not function["function_type"].results)


def _renamed_where_alike(entries: list[Entry], spelling: str) -> list[Entry]:
    def renamed(position: int, entry: Entry) -> Entry:
        module, function = entry.module.get("sym_name", "module"), entry.function["sym_name"]
        return entry._replace(name=spelling.format(module=module, function=function, position=position))

    counts = Counter(entry.name for entry in entries)
    return [renamed(at, entry) if counts[entry.name] > 1 else entry for at, entry in enumerate(entries)]


def chosen_workgroup_size(entry: Entry, wanted: Sequence[int] | None) -> Size | None:
    """The one that the options want, unless the code depends on the one that the source declares."""
    if wanted and entry.function.get(FIXED_BLOCK_SIZE) and as_size(wanted) != _declared_workgroup_size(entry):
        warn(f"@{entry.name} keeps its workgroup size, which its code depends on", entry.function.location)
        wanted = None
    return as_size(wanted) if wanted else _declared_workgroup_size(entry)


def with_launch_sizes(entry: Entry, size: Size | None, *, keep_grid: bool) -> dict[str, Any]:
    """The attributes of a `gpu.func`, with its sizes among them. A declared grid suits only the declared workgroups."""
    kernel = entry.function
    if size is None:
        raise kernel.error(
            f"@{kernel['sym_name']} has no workgroup size; pass --workgroup-size, or give it the attribute "
            "known_block_size = array<i32: X, Y, Z> or spirv.entry_point_abi"
        )
    attributes = {name: value for name, value in kernel.attributes.items() if name != "known_grid_size"}
    grid = _declared_grid(entry) if keep_grid else None
    return attributes | {"known_block_size": size} | ({"known_grid_size": grid} if grid else {})


def _declared_workgroup_size(entry: Entry) -> Size | None:
    function = entry.function
    abi = abi_fields(function.get("spirv.entry_point_abi"))
    if size := abi.get("workgroup_size") or function.get("known_block_size") or function.get("gpu.known_block_size"):
        return as_size(size)
    sizes = {launch.block for launch in entry.launches}
    if len(sizes - {None}) > 1:
        raise function.error("its launches have different block sizes, but an entry point has one; name one to use")
    return sizes.pop() if len(sizes) == 1 else None


def _declared_grid(entry: Entry) -> Size | None:
    if size := entry.function.get("known_grid_size"):
        return as_size(size)
    sizes = {launch.grid for launch in entry.launches}
    return sizes.pop() if len(sizes) == 1 else None


def as_size(numbers: Any) -> Size:
    """One to three positive integers, filled up with ones."""
    listed = list(numbers) if isinstance(numbers, Iterable) else [numbers]
    if not 1 <= len(listed) <= 3 or not all(isinstance(n, Integral) and 0 < int(n) < 2**31 for n in listed):
        raise SpvbinError(f"a workgroup or grid size is one to three positive integers, not {numbers!r}")
    x, y, z = (*map(int, listed), 1, 1)[:3]
    return x, y, z


def abi_fields(attribute: object) -> Mapping[str, Any]:
    return attribute.fields or {} if isinstance(attribute, DialectAttribute) else {}
