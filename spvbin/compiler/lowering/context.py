"""What every lowering rule works with."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from spvbin import builder as spv
from spvbin.abi.types import I1, FloatType, Type, VectorType, dtype_of, scalar_of
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.rewriter import Rules
from spvbin.compiler.lowering.usage import survey
from spvbin.compiler.options import Options
from spvbin.errors import SpvbinError, located

if TYPE_CHECKING:
    from spvbin.compiler.lowering.arrays import FlatArray
    from spvbin.compiler.lowering.images import ImageVariable

Lowered = spv.Value | Sequence[spv.Value] | None

lowers: Rules[Lowering, Lowered] = Rules()

RULE_FILES = {
    "arith": ["arith"],
    "builtin": ["builtin"],
    "gpu": ["gpu", "collectives", "printf"],
    "math": ["math"],
    "scf": ["scf"],
    "spvbin": ["memory", "collectives", "vector", "matrices"],
    "ub": ["builtin"],
    "vector": ["vector"],
}
"""Where each dialect's rules are. A file is imported when a kernel first needs it."""


class Lowering:
    """One kernel on its way into the builder. `self[value]` is the SPIR-V value of an IR value."""

    def __init__(self, builder: spv.Builder, kernel: Operation, options: Options, *, explicit_sharing: bool) -> None:
        self.builder = builder
        self.kernel = kernel
        self.options = options
        self.explicit_sharing = explicit_sharing
        """Whether the module has Vulkan's memory model, where each access says if other invocations take part."""
        self.workgroup_size: tuple[int, int, int] = kernel["known_block_size"]
        self.usages = survey(kernel)
        self.facts = Facts.of(kernel)
        self.memories: dict[Value, FlatArray | ImageVariable] = {}
        self.pooled: dict[Value, tuple[spv.Value, int]] = {}
        """The workgroup memory that lies in a variable of several entry points, and where in that."""
        self.quantities: dict[tuple[Value, object], spv.Value] = {}
        """The push constants that describe buffers, by memref and parameter."""
        self._values: dict[Value, spv.Value] = {}
        self._named: set[int] = set()
        self._pointers: ChainMap[tuple[int, ...], spv.Value] = ChainMap()

    def __getitem__(self, value: Value) -> spv.Value:
        if value not in self._values and value.definition:  # A constant, which is declared once something uses it.
            self._lower(value.definition)
        return self._values[value]

    def operands(self, op: Operation) -> list[spv.Value]:
        return [self[operand] for operand in op.operands]

    def type(self, type: Type, *, packed: bool = False) -> spv.Type:
        """Integers are all unsigned, since MLIR's operations say how they read their operands.

        Those of 8 and 16 bits have 32, unless they are `packed` in memory.
        """
        dtype_of(type)
        scalar = scalar_of(type)
        if isinstance(type, VectorType):
            if type.shape not in ((2,), (3,), (4,)):
                raise SpvbinError(f"{type} is not supported here, where a vector has 2 to 4 lanes")
            return self.builder.vector_type(self.type(scalar, packed=packed), type.count)
        if isinstance(scalar, FloatType):
            return self.builder.float_type(scalar.width)
        if scalar.width == I1.width:
            return self.builder.boolean
        return self.builder.int_type(scalar.width if packed else max(scalar.width, 32), signed=False)

    def builtin(self, name: str) -> spv.Value:
        return self.builder.load(self.builder.built_in(name))

    def access_chain(self, variable: spv.Value, *indices: spv.Value) -> spv.Value:
        """A pointer, which later accesses share while it is in scope."""
        key = (variable.id, *(index.id for index in indices))
        if key not in self._pointers:
            self._pointers[key] = self.builder.access_chain(variable, *indices)
        return self._pointers[key]

    def bind(self, values: Iterable[Value], lowered: Iterable[spv.Value]) -> None:
        for value, result in zip(values, lowered, strict=True):
            self._values[value] = result
            is_constant = value.definition and value.definition.name in ("arith.constant", "ub.poison")
            is_source_name = value.name and not value.name.isdigit()
            if is_source_name and not is_constant and result.constant is None and result.id not in self._named:
                self._named.add(result.id)
                self.builder.name(result, value.name)

    def inline(self, block: Block, arguments: Sequence[spv.Value] = ()) -> list[spv.Value]:
        """Lower a block, less its terminator, and return what it yields."""
        self.bind(block.arguments, arguments)
        self._pointers = self._pointers.new_child()
        self.lower(block.operations[:-1])
        self._pointers = self._pointers.parents
        return self.operands(block.terminator)

    def lower(self, operations: Iterable[Operation]) -> None:
        for op in operations:
            if op.name != "arith.constant":
                if self.options.debug:
                    self.builder.line(op.location.source.name, op.location.line, op.location.column)
                with located(op.location):
                    self._lower(op)

    def _lower(self, op: Operation) -> None:
        if op.name not in lowers:
            _load_rule(op)
        lowered = lowers[op.name](self, op)
        if lowered is not None and op.results:
            self.bind(op.results, [lowered] if isinstance(lowered, spv.Value) else lowered)


def _load_rule(op: Operation) -> None:
    for name in RULE_FILES.get(op.name.partition(".")[0], ()):
        import_module(f"{__package__}.{name}")
        if op.name in lowers:
            return
    raise op.error(f"{op.name} is not supported in a kernel")
