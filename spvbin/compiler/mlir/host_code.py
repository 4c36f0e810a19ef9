"""What host code may hold and a kernel may not: unknown operations and types, and numbers that do not fit a GPU."""

from __future__ import annotations

from collections.abc import Iterable

from spvbin.abi.types import INDEX, Type
from spvbin.compiler.discovery import find_entries, symbols_in
from spvbin.compiler.ir.attributes import Constant, Verbatim
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.ir.types import OpaqueType, TensorType
from spvbin.compiler.mlir.constraints import ASYNC_TOKEN, element_of
from spvbin.errors import SourceError

_CONSTANTS = {"arith.constant": "value", "index.constant": "value", "memref.global": "initial_value"}
_REFERENCES = {"func.call": "callee", "memref.get_global": "name"}


def type_problem(op: Operation) -> str | None:
    """Why a kernel cannot have the values of `op`, if it cannot."""
    for values in (op.operands, op.results, *(block.arguments for block in (op.blocks if op.regions else ()))):
        for value in values:
            type = value.type.element if isinstance(value.type, TensorType) else value.type
            if isinstance(type, OpaqueType) and type != ASYNC_TOKEN:
                return _explain(type)
    return None


def _explain(type: Type) -> str:
    if str(type).startswith("tensor"):
        return f"{type} is not supported in a kernel, whose tensors have a known rank and no encoding"
    if str(type).startswith("vector"):
        return f"{type} is not supported: SPIR-V vectors have a fixed length"
    return f"{type} is not supported in a kernel"


def constant_problem(op: Operation) -> str | None:
    """Why a kernel cannot have the constant that `op` gives, if it cannot."""
    constant = op.get(_CONSTANTS[op.name]) if op.name in _CONSTANTS else None
    if isinstance(constant, Verbatim):
        if constant.text.startswith("dense_resource"):
            return f"the data of {constant.text[:80]} is not in this file"
        return f"a constant of {constant.type} in this form is not supported in a kernel"
    if isinstance(constant, Constant) and element_of(constant.type) == INDEX:
        constant = max(constant.bits, default=0)
    if isinstance(constant, int) and not -(1 << 31) <= constant < 1 << 32:
        return "this constant does not fit in an index, which has 32 bits in a kernel"
    return None


def kernel_operations(root: Operation, entry: str | None) -> set[Operation]:
    """Less those that register a memref with the host: `inline` drops them, and with them the unranked memref."""
    operations = {op for unit in _kernel_code(root, entry) for op in unit.walk()}
    registering = {op for op in operations if op.name in ("gpu.host_register", "gpu.host_unregister")}
    return operations - registering - {op.source.made_by("memref.cast") for op in registering}


def _kernel_code(root: Operation, name: str | None) -> Iterable[Operation]:
    """The kernels and all that they refer to. A file without any is no host code either, so it counts whole."""
    if modules := [op for op in root.walk() if op.name == "spirv.module"]:
        return modules
    try:
        entries = find_entries(root, name)
    except SourceError:
        return [] if name else [root]
    found = {entry.function for entry in entries}
    pending = [(entry.function, entry.symbols) for entry in entries]
    while pending:
        function, symbols = pending.pop()
        for op in function.walk():
            if op.name in _REFERENCES and (target := symbols.get(op[_REFERENCES[op.name]])) and target not in found:
                found.add(target)
                pending.append((target, symbols))
            elif op.name == "gpu.launch_func" and (module := symbols.get(op["kernel"].path[0])):
                inner = {**symbols, **symbols_in(module)}
                if (target := inner.get(op["kernel"].path[-1])) and target not in found:
                    found.add(target)
                    pending.append((target, inner))
    return found
