"""The bufferization dialect."""

from __future__ import annotations

from spvbin.abi.memref import MemRefType
from spvbin.abi.types import I1
from spvbin.compiler.ir.types import OpaqueType, TensorType
from spvbin.compiler.mlir.format_elements import Directive, Inference, OperationLine
from spvbin.compiler.mlir.operation_state import OperationState
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.signatures import dialect

FORMATS = {
    "bufferization.alloc_tensor": """`(` $dynamic_sizes `)` (`copy` `(` $copy^ `)`)? (`size_hint` `=` $size_hint^)?
        attr-dict `:` type($result)""",
    "bufferization.dealloc": f"{dialect('bufferization').rows['bufferization.dealloc']['format']} custom<Owned>()",
    "bufferization.to_buffer": "$tensor (`read_only` $read_only^)? attr-dict `:` custom<CastTypes>($tensor, $buffer)",
    "bufferization.to_tensor": """$buffer (`restrict` $restrict^)? (`writable` $writable^)? attr-dict
        `:` custom<CastTypes>($buffer, $result)""",
}


class Owned(Inference):
    """A deallocation gives a flag for each memref that it retains."""

    def read(self, parser: Parser, state: OperationState) -> None:
        state.types["updatedConditions"] = [I1] * len(state.uses["retained"])


class CastTypes(Directive):
    """`type to type`. Before MLIR 20, the text gave the memref alone."""

    def read(self, parser: Parser, state: OperationState) -> None:
        source, result = self.names
        type = parser.type()
        if parser.accept("to"):
            state.types |= {source: [type], result: [parser.type()]}
            return
        tensor = TensorType(type.shape, type.element) if isinstance(type, MemRefType) else None
        if not tensor and not str(type).startswith("memref<*"):
            raise parser.expected("'to'")
        state.types[result if source == "buffer" else source] = [tensor or OpaqueType(f"tensor{str(type)[6:]}")]
        state.types["buffer"] = [type]

    def write(self, line: OperationLine) -> None:
        line.add(f"{line.op.source.type} to {line.op.result.type}")
