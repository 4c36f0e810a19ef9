"""Finds the kernels of a file, and what their surroundings say about each."""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from spvbin.abi.kernel import CertainAccess, KernelDescription
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.attributes import DialectAttribute
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.private import FIXED_BLOCK_SIZE, KERNEL
from spvbin.errors import SpvbinError, warn

Size = tuple[int, int, int]
Symbols = Mapping[str, Operation]

_MODULES = ("builtin.module", "gpu.module")


class LaunchSizes(NamedTuple):
    """The sizes of a `gpu.launch_func`, each None unless it is made of constants."""

    grid: Size | None
    block: Size | None


class Program(NamedTuple):
    """What `outline` makes of a host function that is more than one plain kernel."""

    description: KernelDescription
    kernels: tuple[Operation, ...]
    """The `gpu.func` of each dispatch."""
    constants: bytes


class Entry(NamedTuple):
    """A kernel, and the entry point or the program that it will be."""

    name: str
    function: Operation
    module: Operation
    symbols: Symbols
    target: DialectAttribute | None
    """The nearest `spirv.target_env`."""
    launches: Sequence[LaunchSizes] = ()
    accesses: tuple[CertainAccess, ...] = ()
    program: Program | None = None

    @property
    def dispatches(self) -> list[Entry]:
        """One for each entry point."""
        if not self.program:
            return [self]
        return [Entry(one["sym_name"], one, self.module, self.symbols, self.target) for one in self.program.kernels]


def find_entries(root: Operation, name: str | None = None) -> list[Entry]:
    """All the kernels, or the function or kernel that has this name."""
    functions = list(_functions(root, ChainMap(), None))
    entries, launches = _kernels(functions), _launches(root)
    entries = [entry._replace(launches=launches[entry.module.get("sym_name"), entry.name]) for entry in entries]
    for spelling in ("{module}", "{module}_{function}", "{function}_{position}"):
        entries = _renamed_where_alike(entries, spelling)
    hosts = [entry for entry in functions if entry.function.name == "func.func"]
    if name is None:
        if not entries:
            raise root.error(f"this file has no kernel; {_hint(functions)}")
        return entries
    launched = next((entry.target for entry in entries if entry.launches and entry.target), None)
    for candidates in [entry._replace(target=entry.target or launched) for entry in hosts], entries:
        if len(named := [entry for entry in candidates if entry.name == name]) == 1:
            return named
    names = [*dict.fromkeys(entry.name for entry in (*entries, *hosts))]
    choices = f"it has {', '.join(names[:10])}{', ...' * (len(names) > 10)}" if names else _hint(functions)
    raise root.error(f"this file has no kernel or func.func that alone is named {name!r}; {choices}")


def _kernels(functions: Sequence[Entry]) -> list[Entry]:
    """The first kind that the file has: marked functions, public ones without results, public ones with results."""
    marked = [entry for entry in functions if entry.function.get("gpu.kernel" if _is_gpu(entry) else KERNEL)]
    if any(map(_is_gpu, functions)):
        return marked
    public = [entry for entry in functions if entry.function.get("sym_visibility", "public") == "public"]
    chosen = {entry.function for entry in (*marked, *public) if not entry.function["function_type"].results}
    if chosen or marked:
        return [entry for entry in functions if entry.function in chosen or entry.function.get(KERNEL)]
    calls = ((entry, op) for entry in public for op in entry.function.walk() if op.name == "func.call")
    helpers = {callee for entry, op in calls if (callee := entry.symbols.get(op["callee"])) is not entry.function}
    return [entry for entry in public if entry.function not in helpers] or public


def _is_gpu(entry: Entry) -> bool:
    return entry.function.name == "gpu.func"


def _hint(functions: Sequence[Entry]) -> str:
    hosts = [entry.name for entry in functions if not _is_gpu(entry)]
    can_be_marked = [
        entry.name for entry in functions if _is_gpu(entry) and not entry.function["function_type"].results
    ]
    hints = [f"mark a gpu.func such as @{name} with `kernel`" for name in can_be_marked[:1]]
    hints += [f"name a func.func, as with `--entry {name}`" for name in hosts[-1:]]
    return ", or ".join(hints) or "write a func.func with a body, or a gpu.func that is marked `kernel`"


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


def symbols_in(module: Operation) -> dict[str, Operation]:
    operations = (op for block in module.blocks for op in block.operations)
    return {op["sym_name"]: op for op in operations if isinstance(op.get("sym_name"), str)}


def _functions(module: Operation, outer: ChainMap[str, Operation], target: DialectAttribute | None) -> Iterator[Entry]:
    symbols = outer.new_child(symbols_in(module))
    target = _target(module) or target
    for op in (op for block in module.blocks for op in block.operations):
        if op.name in _MODULES:
            yield from _functions(op, symbols, target)
        elif op.name in ("gpu.func", "func.func") and op.blocks:
            yield Entry(op["sym_name"], op, module, symbols, _target(op) or target)


def _target(op: Operation) -> DialectAttribute | None:
    candidates = (op.get("spirv.target_env"), *(op.get("targets", ()) if op.name == "gpu.module" else ()))
    return next((c for c in candidates if isinstance(c, DialectAttribute) and c.name == "spirv.target_env"), None)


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
