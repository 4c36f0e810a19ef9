"""The vector dialect."""

from __future__ import annotations

from spvbin.abi.affine import AffineMap
from spvbin.abi.expr import AffineExpr, dim
from spvbin.abi.memref import MemRefType
from spvbin.abi.types import VectorType
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.declared_attributes import convert
from spvbin.compiler.mlir.format_elements import Directive, Inference, OperationLine
from spvbin.compiler.mlir.operation_state import OperationState
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.spelling import spell
from spvbin.errors import SpvbinError, located

FORMATS = {
    "vector.contract": """custom<ContractionTraits>() operands attr-dict
        `:` type($lhs) `,` type($rhs) `into` type($result) custom<SameType>($acc, $result)""",
    "vector.mask": """$mask (`,` $passthru^)? $maskRegion attr-dict `:` type($mask) (`->` type($results)^)?""",
    "vector.outerproduct": "operands attr-dict `:` type($lhs) `,` type($rhs) custom<ProductType>()",
    "vector.shuffle": "operands $mask attr-dict `:` type(operands) custom<ShuffledType>()",
    "vector.transfer_read": """$base `[` $indices `]` `,` $padding (`,` $mask^)? attr-dict
        `:` type($base) `,` type($vector) custom<TransferDefaults>($vector)""",
    "vector.transfer_write": """$valueToStore `,` $base `[` $indices `]` (`,` $mask^)? attr-dict
        `:` type($valueToStore) `,` type($base) custom<TransferDefaults>($valueToStore)""",
}


def _vector(state: OperationState, name: str) -> VectorType:
    if not isinstance(type := state.types[name][0], VectorType):
        raise SpvbinError(f"{state.signature.name} needs a vector of fixed length here, not {type}")
    return type


class ContractionTraits(Directive):
    """A dictionary, or an alias of one, that holds the operation's own attributes."""

    spelled = ("indexing_maps", "iterator_types", "kind")

    def read(self, parser: Parser, state: OperationState) -> None:
        with located(parser.location):
            for name, value in convert("dictionary", parser.attribute()).items():
                declared = state.signature.attributes.get(name)
                state.attributes[name] = convert(declared.kind, value) if declared else value

    def write(self, line: OperationLine) -> None:
        maps, iterators = spell(line.op["indexing_maps"]), spell(line.op["iterator_types"])
        kind = f"#vector.kind<{line.op.get('kind', 'add')}>"
        line.add(f"{{indexing_maps = {maps}, iterator_types = {iterators}, kind = {kind}}}")


class ProductType(Inference):
    def read(self, parser: Parser, state: OperationState) -> None:
        left, right = _vector(state, "lhs"), state.types["rhs"][0]
        shape = left.shape + (right.shape if isinstance(right, VectorType) else ())
        state.types["result"] = [VectorType(shape, left.element)]


class ShuffledType(Inference):
    def read(self, parser: Parser, state: OperationState) -> None:
        first = _vector(state, "v1")
        state.types["vector"] = [VectorType((len(state.attributes["mask"]), *first.shape[1:]), first.element)]


class TransferDefaults(Inference):
    """A transfer is along the last dimensions, and may run out of bounds, unless its attributes say otherwise."""

    def read(self, parser: Parser, state: OperationState) -> None:
        base, vector = state.types["base"][0], _vector(state, self.names[0])
        if not isinstance(base, MemRefType | TensorType):
            raise SpvbinError(f"{state.signature.name} needs a ranked memref or tensor, not {base}")
        if "permutation_map" not in state.attributes:
            element_rank = len(base.element.shape) if isinstance(base.element, VectorType) else 0
            rank, count = len(base.shape), len(vector.shape) - element_rank
            if not rank and vector.shape == (1,):
                state.attributes["permutation_map"] = AffineMap(0, 0, (AffineExpr(),))
            elif not 0 <= count <= rank:
                raise SpvbinError(f"a transfer between {base} and {vector} needs a permutation_map")
            else:
                state.attributes["permutation_map"] = AffineMap(rank, 0, tuple(map(dim, range(rank - count, rank))))
        state.attributes.setdefault("in_bounds", (False,) * len(state.attributes["permutation_map"].results))
        if isinstance(base, TensorType) and state.signature.name == "vector.transfer_write":
            state.types["result"] = [base]
