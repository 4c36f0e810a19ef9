"""The memref dialect."""

from __future__ import annotations

from itertools import islice

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import INDEX
from spvbin.compiler.ir.attributes import Constant, Verbatim
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.constants import dense
from spvbin.compiler.mlir.format_elements import Directive, OperationLine, types_of
from spvbin.compiler.mlir.operation_state import OperationState, Use
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.spelling import commas, spell_numbers

FORMATS = {
    "memref.alloca_scope": "custom<Results>() $bodyRegion attr-dict",
    "memref.distinct_objects": "$operands attr-dict `:` type($results) custom<SameType>($operands, $results)",
    "memref.dma_start": "custom<DmaOperands>() attr-dict `:` custom<DmaTypes>()",
    "memref.generic_atomic_rmw": "$memref `[` $indices `]` `:` type($memref) $atomic_body attr-dict",
    "memref.prefetch": "$memref `[` $indices `]` `,` custom<Prefetch>() attr-dict `:` type($memref)",
    "memref.transpose": "$in custom<BareMap>($permutation) attr-dict `:` type($in) `to` type($result)",
}


class BareMap(Directive):
    def read(self, parser: Parser, state: OperationState) -> None:
        state.attributes[self.names[0]] = parser.affine_map()

    def write(self, line: OperationLine) -> None:
        line.add(str(line.op[self.names[0]]))


class GlobalMemrefOpTypeAndInitialValue(Directive):
    """`memref<...> = dense<...>`, where the value is a tensor whose type is left out."""

    def read(self, parser: Parser, state: OperationState) -> None:
        start, type = parser.location, parser.type()
        if not isinstance(type, MemRefType) or None in type.shape:
            raise parser.error(f"a global is a memref of static shape, not {type}", start)
        state.attributes["type"] = type
        if not parser.accept("="):
            return
        if parser.accept("uninitialized"):
            state.attributes["initial_value"] = True
        elif parser.peek_word() in ("dense", "dense_resource"):
            state.attributes["initial_value"] = dense(parser, TensorType(type.shape, type.element))
        else:
            state.attributes["initial_value"] = parser.attribute()

    def write(self, line: OperationLine) -> None:
        line.add(str(line.op["type"]))
        match line.op.get("initial_value"):
            case True:
                line.add("= uninitialized")
            case Constant() as constant:
                line.add("=", spell_numbers(constant))
            case Verbatim(text):
                line.add("=", text)


class DmaOperands(Directive):
    """`%source[%i], %target[%j], %count, %tag[%k]`, and perhaps a stride and a count for each."""

    def read(self, parser: Parser, state: OperationState) -> None:
        def item() -> list[Use]:
            return [parser.use(), *(parser.enclosed("[]", parser.use) if parser.peek("[") else [])]

        state.uses["operands"] = [use for uses in parser.separated(item) for use in uses]

    def write(self, line: OperationLine) -> None:
        values, items = iter(line.op.operands), []
        for value in values:
            ranked = isinstance(value.type, MemRefType)
            indices = f"[{line.printer.values(islice(values, value.typed(MemRefType).rank))}]" if ranked else ""
            items.append(line.printer.value(value) + indices)
        line.add(commas(items))


class DmaTypes(Directive):
    """The types of the memrefs alone."""

    def read(self, parser: Parser, state: OperationState) -> None:
        types = iter(parser.separated(parser.type))
        state.types["operands"] = [
            INDEX if use.value.type == INDEX else next(types, INDEX) for use in state.uses["operands"]
        ]

    def write(self, line: OperationLine) -> None:
        line.add(commas(type for type in types_of(line.op.operands) if type != INDEX))
