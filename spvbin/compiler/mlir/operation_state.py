"""An operation while its custom form is being read."""

from __future__ import annotations

from typing import Any, NamedTuple

from spvbin.abi.types import Type
from spvbin.compiler.ir.core import Block, Region, Value
from spvbin.compiler.mlir.constraints import DERIVATIONS, ONLY_TYPE
from spvbin.compiler.mlir.signatures import OperationSignature
from spvbin.errors import Location, SpvbinError


class Use(NamedTuple):
    """A mention of a value."""

    value: Value
    spelling: str
    offset: int


class NamedArgument(NamedTuple):
    """The name that text gives to a block's argument."""

    name: str
    offset: int
    type: Type


class OperationState:
    """What has been read so far, under the names of the signature's fields."""

    def __init__(self, signature: OperationSignature, location: Location) -> None:
        self.signature = signature
        self.location = location
        self.uses: dict[str, list[Use]] = {field.name: [] for field in signature.operands}
        self.types: dict[str, list[Type]] = {}
        self.attributes: dict[str, Any] = {}
        self.regions: dict[str, list[Region]] = {}
        self.successors: dict[str, list[Block]] = {}
        self.entry: list[NamedArgument] = []
        """The arguments of the region that comes next, where the text before it names them."""

    def infer_types(self) -> None:
        """Fill in the types that follow from those in the text."""
        signature, types = self.signature, self.types
        self._spread_same_types()
        for target, rule, source in signature.derived:
            if target not in types and source in types and self.uses.get(target, True):
                types[target] = DERIVATIONS[rule](types[source][0])
                self._spread_same_types()
        for name, quantifier, constraint in signature.operands + signature.results:
            if name not in types and isinstance(constraint, str) and constraint in ONLY_TYPE:
                types[name] = [ONLY_TYPE[constraint]] * (len(self.uses[name]) if name in self.uses else not quantifier)
        for name, quantifier, _ in signature.results:
            if name not in types and not quantifier:
                raise SpvbinError(f"the type of this {signature.name} is not known")

    def _type_of(self, name: str) -> Type | None:
        types = self.types.get(name)
        return types[0] if types else getattr(self.attributes.get(name), "type", None)

    def _spread_same_types(self) -> None:
        for group in self.signature.same:
            if type := next(filter(None, map(self._type_of, group)), None):
                for name in group:
                    self.types.setdefault(name, [type] * (len(self.uses[name]) if name in self.uses else 1))
