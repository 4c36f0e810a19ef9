"""What each operation takes and gives: the tables spec/mlir.*.json, as objects that are made when first asked for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

from spvbin.abi.types import Type
from spvbin.compiler.ir import private
from spvbin.compiler.ir.core import Operation, Value
from spvbin.errors import SpvbinError
from spvbin.files import read_table
from spvbin.grammar.tables import suggestion

T = TypeVar("T")

DIALECTS = (
    "affine",
    "arith",
    "bufferization",
    "builtin",
    "cf",
    "func",
    "gpu",
    "index",
    "linalg",
    "math",
    "memref",
    "scf",
    "spirv",
    "tensor",
    "ub",
    "vector",
)

# What MLIR's C++ treats as an operation's own, though its TableGen definition does not list it, or lets it be anything.
_WORKGROUP_COUNT = ["workgroup_attributions", "?", "i64", 0]
_UNLISTED: dict[str, list[list[Any]]] = {
    "gpu.func": [["sym_name", "", "name"], ["gpu.kernel", "?", "unit"], _WORKGROUP_COUNT],
    "gpu.launch": [_WORKGROUP_COUNT],
    "spirv.Constant": [["value", "", "constants"]],
    "spirv.EXT.ConstantCompositeReplicate": [["value", "", "constants"]],
    "spirv.SpecConstant": [["spec_id", "?", "integer"]],
    "spirv.Variable": [["descriptor_set", "?", "integer"], ["binding", "?", "integer"], ["built_in", "?", "string"]],
}


class EnumKind:
    """An enumeration. Its values are the names of its `cases`, or frozensets of them if it has a `separator`."""

    def __init__(self, name: str, row: dict[str, Any]) -> None:
        self.name = name
        self.cases: dict[str, int] = row["cases"]
        self.separator: str = row.get("separator", "")
        self.storage: str = row["storage"]
        """`brackets` for `#a.b<case>`, `bare` for `#a<b case>`, or the type of the integer that stands for a case."""

    @cached_property
    def names(self) -> dict[int, str]:
        return {number: name for name, number in self.cases.items()}

    def parse(self, text: str) -> Any:
        """The value that `text` spells."""
        names = [name.strip() for name in text.split(self.separator)] if self.separator else [text.strip()]
        number = 0
        for name in names:
            if name not in self.cases:
                hint = f"; use {', '.join(self.cases)}" if len(self.cases) <= 16 else suggestion(name, self.cases)
                raise SpvbinError(f"{name[:80]!r} is no value of {self.name}{hint}")
            number |= self.cases[name]
        return self.of_number(number)

    def of_number(self, number: int) -> Any:
        parts = [1 << bit for bit in range(number.bit_length()) if number >> bit & 1] if self.separator else [number]
        if not all(part in self.names for part in parts):
            raise SpvbinError(f"{number} is no value of {self.name}")
        return frozenset(self.names[part] for part in parts) if self.separator else self.names[number]

    def number(self, value: str | Iterable[str]) -> int:
        return self.cases[value] if isinstance(value, str) else sum(self.cases[name] for name in value)

    def spell(self, value: str | Iterable[str]) -> str:
        if isinstance(value, str):
            return value
        return self.names.get(self.number(value)) or self.separator.join(sorted(value, key=self.cases.__getitem__))


class ArrayKind(NamedTuple):
    storage: str  # `array` for `[1]`, `dense` for `array<i32: 1>`, or `elements` for `dense<[1]> : tensor<1xi32>`.
    element: Kind


Kind: TypeAlias = str | EnumKind | ArrayKind
"""What an attribute holds. `declared_attributes` has the rules for each."""

Constraint: TypeAlias = str | list[Any]
"""What a type must be: a term such as `"float"`, or a tree such as `["and", "vector", ["element", "i1"]]`."""


class ValueField(NamedTuple):
    """A named place for operands or results. Regions and successors have them too."""

    name: str
    quantifier: str  # "" for exactly one, "?" for optional, "*" for any number.
    constraint: Constraint = "any"  # For a region, its number of blocks: "1", "?" or "*".


class AttributeField(NamedTuple):
    name: str
    optional: bool
    kind: Kind
    default: Any = None

    @property
    def is_mask(self) -> bool:
        """Whether it is a set of flags, which has no key when it is empty, unless it is an optional one of spirv."""
        return isinstance(self.kind, EnumKind) and bool(self.kind.separator)


class OperationSignature:
    def __init__(self, name: str, row: dict[str, Any], dialect: Dialect) -> None:
        def field(name: str, quantifier: str, kind: int | str, *default: Any) -> Any:
            if isinstance(kind, int):
                return ValueField(name, quantifier, dialect.types[kind])
            kind = "name" if name == "sym_name" else kind  # spirv declares a string, but writes `@name` like the rest.
            return AttributeField(name, bool(quantifier), dialect.kind(kind), *default)

        self.name = name
        self.arguments: list[ValueField | AttributeField] = [field(*argument) for argument in row.get("arguments", ())]
        """Operands and attributes together. For spirv, this is also the order of the instruction's operands."""
        self.operands = [argument for argument in self.arguments if isinstance(argument, ValueField)]
        self.attributes = {each.name: each for each in self.arguments if isinstance(each, AttributeField)}
        self.attributes |= {extra[0]: field(*extra) for extra in _UNLISTED.get(name, ())}
        self.results: list[ValueField] = [field(*result) for result in row.get("results", ())]
        self.regions = [ValueField(*region) for region in row.get("regions", ())]
        self.successors = [ValueField(*successor) for successor in row.get("successors", ())]
        self.format: str = row.get("format", "")
        self.traits = frozenset[str](row.get("traits", ()))
        self.has_segments = "AttrSizedOperandSegments" in self.traits
        self.has_result_segments = "AttrSizedResultSegments" in self.traits
        """The IR has no place for these, so such an operation, which only host code has, is passed over."""
        self.same: list[list[str]] = row.get("same", [])
        """Groups of operands, results and constants that have one type."""
        self.derived: list[list[str]] = row.get("derived", [])
        """`[target, rule, source]`, where `constraints.DERIVATIONS[rule]` gives the target's type."""
        self.parents: list[str] = row.get("parents", [])
        self.terminator: str = row.get("terminator", "")
        """The one that text may leave out of its regions."""
        self.instruction: str | None = row.get("instruction")
        """For spirv: the name of the core instruction."""
        self.extended: tuple[str, int] | None = tuple(row["extended"]) if "extended" in row else None
        """For spirv: the extended instruction set, and the number in it."""


class Dialect:
    def __init__(self, name: str) -> None:
        table: Any = private.DIALECT if name == "spvbin" else read_table(f"mlir.{name}")
        self.name = name
        self.types: list[Constraint] = table["types"]
        self.enums = {key: EnumKind(key, row) for key, row in table["enums"].items()}
        self.rows: dict[str, dict[str, Any]] = {f"{name}.{key}": row for key, row in table["operations"].items()}
        self._signatures: dict[str, OperationSignature] = {}

    def find(self, name: str) -> OperationSignature | None:
        if name not in self._signatures and name in self.rows:
            self._signatures[name] = OperationSignature(name, self.rows[name], self)
        return self._signatures.get(name)

    def kind(self, spelling: str) -> Kind:
        head, _, rest = spelling.partition(":")
        return self.enums[rest] if head == "enum" else ArrayKind(head, self.kind(rest)) if rest else head


@cache
def dialect(name: str) -> Dialect:
    return Dialect(name)


def find(name: str) -> OperationSignature | None:
    """The signature of the operation with this full name, if it is one that spvbin knows."""
    prefix = name.partition(".")[0]
    return dialect(prefix).find(name) if prefix in DIALECTS or prefix == "spvbin" else None


def has_trait(name: str, trait: str) -> bool:
    signature = find(name)
    return bool(signature and trait in signature.traits)


def spirv_enum(mnemonic: str) -> EnumKind:
    """The enumeration of `#spirv.MNEMONIC<...>`, such as `storage_class`."""
    return dialect("spirv").enums[f"spirv.{mnemonic}"]


def distribute(
    fields: Sequence[ValueField], items: Sequence[T], noun: str, sizes: Sequence[int] | None = None
) -> dict[str, list[T]]:
    """Share out `items` among `fields`. Without `sizes`, the fields that vary share what the others leave."""
    if sizes is None:
        varying = [field.quantifier for field in fields if field.quantifier]
        fixed = len(fields) - len(varying)
        share = max(len(items) - fixed, 0) // max(len(varying), 1)
        sizes = [{"": 1, "?": min(share, 1), "*": share}[field.quantifier] for field in fields]
        if sum(sizes) != len(items):
            bound = "at least " if "*" in varying else f"{fixed} to " if varying else ""
            wanted = counted(fixed if "*" in varying else len(fields), noun)
            raise SpvbinError(f"expected {bound}{wanted}, found {len(items)}")
    elif len(sizes) != len(fields) or sum(sizes) != len(items) or not all(map(_fits, fields, sizes)):
        shape = ", ".join(field.name + field.quantifier for field in fields)
        raise SpvbinError(f"operandSegmentSizes {list(sizes)} does not split {counted(len(items), noun)} into {shape}")
    rest = iter(items)
    return {field.name: list(islice(rest, size)) for field, size in zip(fields, sizes, strict=True)}


def _fits(field: ValueField, size: int) -> bool:
    return size == 1 or (size == 0 and field.quantifier != "") or (size > 1 and field.quantifier == "*")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun if number == 1 else 'indices' if noun == 'index' else noun + 's'}"


class OperationParts:
    """An operation's operands and results, under the names that its signature gives them."""

    def __init__(self, op: Operation, signature: OperationSignature) -> None:
        self.op = op
        self.signature = signature
        sizes = op.segments if signature.has_segments else None
        self.values = distribute(signature.operands, op.operands, "operand", sizes)
        self.values |= distribute(signature.results, op.results, "result")

    def __getitem__(self, name: str) -> list[Value]:
        return self.values[name]

    def types(self, name: str) -> list[Type]:
        return [value.type for value in self.values[name]]

    def type(self, name: str) -> Any:
        """The type of a single operand or result, which is of whatever class its constraint says."""
        return self.values[name][0].type

    def successor_operands(self) -> list[list[Value]]:
        """The values that a branch passes to each of its successors."""
        groups = [self[field.name] for field in self.signature.operands if field.quantifier == "*"]
        if "case_operand_segments" not in self.signature.attributes:
            return groups
        default, rest = groups[0], iter(groups[1])
        return [default, *(list(islice(rest, size)) for size in self.op["case_operand_segments"])]
