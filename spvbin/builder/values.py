"""Types and values: what a builder hands out in place of ids."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from spvbin.errors import SpvbinError

if TYPE_CHECKING:
    from spvbin.builder.swizzles import Swizzles
else:
    Swizzles = object

# Each decoration's name, with its parameters.
Decorations: TypeAlias = tuple[tuple[str, tuple[Any, ...]], ...]

_KINDS = {
    "OpTypeVoid": "void",
    "OpTypeBool": "bool",
    "OpTypeInt": "int",
    "OpTypeFloat": "float",
    "OpTypeVector": "vector",
    "OpTypeMatrix": "matrix",
    "OpTypeArray": "array",
    "OpTypeRuntimeArray": "runtime_array",
    "OpTypeStruct": "struct",
    "OpTypePointer": "pointer",
    "OpTypeFunction": "function",
    "OpTypeImage": "image",
    "OpTypeSampler": "sampler",
    "OpTypeSampledImage": "sampled_image",
}
_ELEMENT_FIELDS = ("component_type", "column_type", "element_type", "type", "sampled_type", "image_type")
_DESCRIPTION_CHARS = 120
SWIZZLE_LETTERS = ("xyzw", "rgba")


class NoSuchAttribute(SpvbinError, AttributeError):
    """A misspelt instruction or swizzle. It is an AttributeError so that `hasattr` works."""


class ValueOwner(Protocol):
    """What a value's operators need of the builder that made it."""

    def emit(self, opname: str, /, *operands: Any, result_type: Type | None = None) -> Value: ...


class Entity:
    """Anything that has an id. Two entities are equal only if they are the same object."""

    __slots__ = ("id", "owner")

    def __init__(self, owner: Any, id: int) -> None:
        self.owner: ValueOwner = owner
        self.id = id


class Member(NamedTuple):
    """A member of a struct."""

    type: Type
    name: str | None
    offset: int | None
    decorations: Decorations


class Type(Entity):
    """A type. `fields` holds the operands of its declaration, under the grammar's names."""

    def __init__(self, owner: Any, id: int, opname: str, fields: Mapping[str, Any]) -> None:
        super().__init__(owner, id)
        self.kind = _KINDS.get(opname, opname)
        self.fields = dict(fields)
        self.members: tuple[Member, ...] = ()
        self.stride: int | None = None
        self.name: str | None = None
        self.decorations: Decorations = ()
        # Int8, Int16 or Float16, for each such number that it holds other than behind a pointer.
        self.narrow_capabilities: frozenset[str] = frozenset()

    @property
    def element(self) -> Type:
        """What a vector, matrix, array, image or sampled image is made of, or what a pointer points to."""
        for name in _ELEMENT_FIELDS:
            if isinstance(found := self.fields.get(name), Type):
                return found
        raise SpvbinError(f"{self} has no element type")

    @property
    def scalar(self) -> Type:
        """The component of a vector or cooperative matrix. For any other type, the type itself."""
        component: Type = self.fields.get("component_type", self)
        return component

    @property
    def count(self) -> int | None:
        """How many components, columns, elements or members it has, if that is fixed."""
        if self.kind == "array":
            length: Value = self.fields["length"]
            return None if length.constant is None else int(length.constant)
        if self.kind == "struct":
            return len(self.members)
        return self.fields.get("column_count", self.fields.get("component_count") if self.kind == "vector" else None)

    @property
    def lanes(self) -> int:
        """The components of a vector, and 1 for any other type."""
        return int(self.fields["component_count"]) if self.kind == "vector" else 1

    @property
    def width(self) -> int:
        """The bits of a number, or of each number in a vector. 0 for any other type."""
        return int(self.scalar.fields.get("width", 0))

    @property
    def signed(self) -> bool:
        return bool(self.scalar.fields.get("signedness"))

    @property
    def storage_class(self) -> str | None:
        return self.fields.get("storage_class")

    def part(self, index: int) -> Type:
        """The type of the constituent at `index`."""
        if self.kind not in ("vector", "matrix", "array", "runtime_array", "struct") and self.scalar is self:
            raise SpvbinError(f"{self} cannot be indexed")
        if index < 0 or (self.count is not None and index >= self.count):
            raise SpvbinError(f"index {index} is outside {self}, which has {self.count} parts")
        return self.members[index].type if self.kind == "struct" else self.element

    def parts(self) -> list[Type]:
        """The types of all constituents."""
        if self.count is None:
            raise SpvbinError(f"{self} is not a composite of fixed size")
        return [member.type for member in self.members] if self.kind == "struct" else [self.element] * self.count

    def member_position(self, name: str) -> int:
        names = [member.name for member in self.members]
        if name not in names:
            raise SpvbinError(f"{self} has no member named {name!r}")
        return names.index(name)

    @property
    def is_unsized(self) -> bool:
        """Whether it is a runtime array, or a struct that ends with one."""
        last = self
        while last.members:
            last = last.members[-1].type
        return last.kind == "runtime_array"

    def has_decoration(self, decoration: str) -> bool:
        return any(name == decoration for name, _ in self.decorations)

    def __repr__(self) -> str:
        return self._describe(3)[:_DESCRIPTION_CHARS]

    def _describe(self, depth: int) -> str:
        if self.kind in ("int", "float"):
            letter = "f" if self.kind == "float" else "i" if self.signed else "u"
            return self.fields.get("floating_point_encoding") or f"{letter}{self.width}"
        if self.name:
            return f"struct {self.name}"
        parts: Iterable[Any] = [member.type for member in self.members[:8]] or self.fields.values()
        shown = [_describe(part, depth) for part in parts if part is not None and part != ()]
        shown += [f"stride={self.stride}"] if self.stride else []
        return f"{self.kind}<{', '.join(shown)}>" if shown else self.kind


def _describe(part: Any, depth: int) -> str:
    if isinstance(part, Type):
        return part._describe(depth - 1) if depth else "..."
    if isinstance(part, Value):
        return f"%{part.id}" if part.constant is None else str(part.constant)
    return str(part)


class ValueScope:
    """A stretch of a function whose values dominate all that is emitted while it is open."""

    def __init__(self, function: Entity) -> None:
        self.function = function
        self.open = True


def _binary(symbol: str) -> tuple[Callable[[Value, Operand], Value], Callable[[Value, Operand], Value]]:
    """An operator's method, and its reflected one."""
    return lambda self, other: self._apply(symbol, self, other), lambda self, other: self._apply(symbol, other, self)


class Value(Entity, Swizzles):
    """The result of an instruction. Arithmetic, bitwise and ordering operators emit what suits its type."""

    __slots__ = ("constant", "opname", "scope", "type")  # So that `vector.x = 1` is an error.
    __array_ufunc__ = None  # NumPy scalars on the left defer to the reflected operators.

    def __init__(self, owner: Any, id: int, type: Type, opname: str, scope: ValueScope | None = None) -> None:
        super().__init__(owner, id)
        self.type = type
        self.constant: bool | int | float | None = None  # Of a scalar constant that cannot be specialized.
        self.opname = opname
        self.scope = scope  # None at module level.

    def __repr__(self) -> str:
        return f"<Value %{self.id}: {self.type}>"

    @property
    def is_constant(self) -> bool:
        return self.opname.startswith(("OpConstant", "OpSpecConstant"))

    @property
    def is_variable(self) -> bool:
        return self.opname in ("OpVariable", "OpUntypedVariableKHR")

    __add__, __radd__ = _binary("+")
    __sub__, __rsub__ = _binary("-")
    __mul__, __rmul__ = _binary("*")
    __truediv__, __rtruediv__ = _binary("/")
    __floordiv__, __rfloordiv__ = _binary("//")
    __mod__, __rmod__ = _binary("%")
    __and__, __rand__ = _binary("&")
    __or__, __ror__ = _binary("|")
    __xor__, __rxor__ = _binary("^")
    __lshift__, __rlshift__ = _binary("<<")
    __rshift__, __rrshift__ = _binary(">>")
    __lt__, __gt__ = _binary("<")[0], _binary(">")[0]
    __le__, __ge__ = _binary("<=")[0], _binary(">=")[0]

    def __neg__(self) -> Value:
        return self._apply("unary -", self)

    def __invert__(self) -> Value:
        return self._apply("~", self)

    def __matmul__(self, other: Value) -> Value:
        kinds = self.type.kind, other.type.kind if isinstance(other, Value) else "vector"
        if kinds not in _PRODUCTS:
            raise SpvbinError(f"@ multiplies vectors and matrices, not {self!r} and {other!r}")
        return self.owner.emit(_PRODUCTS[kinds], self, other)

    def _apply(self, symbol: str, *operands: Operand) -> Value:
        scalar = self.type.scalar
        opname = _OPERATORS.get(symbol, {}).get("uint" if scalar.kind == "int" and not scalar.signed else scalar.kind)
        if not opname:
            raise SpvbinError(f"{symbol} is not defined on {self.type}; name the instruction with Builder.op")
        types = [one.type for one in operands if isinstance(one, Value)]
        if "Than" in opname and len({type.signed for type in types if type.scalar.kind == "int"}) > 1:
            raise SpvbinError(f"{symbol} could compare {types[0]} and {types[1]} in two ways; name the instruction")
        widest = max(types, key=lambda type: type.lanes)
        return self.owner.emit(opname, *(_filled(one, widest) for one in operands))

    def __getitem__(self, key: Index | slice | tuple[Index, ...]) -> Value:
        """A part of a composite, or from a pointer a pointer to a part. A string names a member."""
        if isinstance(key, slice):
            bounds = (key.start, key.stop, key.step)
            if self.type.kind != "vector" or not all(one is None or isinstance(one, int) for one in bounds):
                raise SpvbinError(f"only a vector can be sliced, and only by numbers, not {self!r}")
            return self._components(range(self.type.lanes)[key])
        indexes = key if isinstance(key, tuple) else (key,)
        if self.type.kind == "pointer":
            return self.owner.emit("OpAccessChain", self, *_positions(self.type.element, indexes))
        positions = _positions(self.type, indexes)
        if not any(isinstance(one, Value) for one in positions):
            return self.owner.emit("OpCompositeExtract", self, *positions)
        if len(positions) > 1:
            return self[positions[0]][tuple(positions[1:])]
        if self.type.kind != "vector":
            raise SpvbinError(f"only a vector or a pointer takes an index that is not constant, not {self.type}")
        return self.owner.emit("OpVectorExtractDynamic", self, *positions)

    def __iter__(self) -> Iterator[Value]:
        """The parts of a composite: `x, y, z = vector`."""
        return (self[position] for position in range(len(self.type.parts())))

    def _swizzle(self, name: str) -> Value:
        """`vector.zyx` or `colour.rgb`. From a pointer to a vector, one letter gives a pointer to that component."""
        letters = next((one for one in SWIZZLE_LETTERS if set(name) <= set(one)), None)
        if not letters or len(name) > 4:
            raise NoSuchAttribute(f"a value has no attribute {name!r}; a swizzle has up to four of xyzw or of rgba")
        is_pointer = self.type.kind == "pointer"
        vector, lanes = self.type.element if is_pointer else self.type, [letters.index(one) for one in name]
        if vector.kind != "vector" or max(lanes) >= vector.lanes:
            raise NoSuchAttribute(f"{vector} has no component {letters[max(lanes)]}")
        if is_pointer and len(lanes) > 1:
            raise NoSuchAttribute(f"a pointer can point to one component only; load it before taking .{name}")
        return self._components(lanes)

    if not TYPE_CHECKING:  # A visible __getattr__ would hide misspellings from mypy.
        __getattr__ = _swizzle

    def _components(self, lanes: Sequence[int]) -> Value:
        return self[lanes[0]] if len(lanes) == 1 else self.owner.emit("OpVectorShuffle", self, self, *lanes)

    def __bool__(self) -> bool:
        if self.type.scalar.kind == "bool":
            raise SpvbinError("a condition is known only when the shader runs; use Builder.if_, & and |")
        return True


Operand: TypeAlias = Value | bool | int | float
Index: TypeAlias = Value | int | str


def _positions(type: Type, indexes: Iterable[Any]) -> list[Any]:
    """Indexes as numbers where they are known: members' names, constants, and those that count from the end."""
    positions = []
    for index in indexes:
        if isinstance(index, str):
            index = type.member_position(index)
        elif isinstance(index, Value):
            index = index.constant if index.type.kind == "int" and index.constant is not None else index
        elif not isinstance(index, Integral):
            raise SpvbinError(f"an index is an integer, an integer value or a member's name, not {index!r:.80}")
        elif -(type.count or 0) <= int(index) < 0:
            index = int(index) + (type.count or 0)
        type = type.part(0 if isinstance(index, Value) else index)
        positions.append(index)
    return positions


def _filled(operand: Operand, type: Type) -> Operand:
    """A scalar beside a vector of its type stands for each component."""
    if isinstance(operand, Value) and type.kind == "vector" and operand.type is type.scalar:
        return operand.owner.emit("OpCompositeConstruct", *[operand] * type.lanes, result_type=type)
    return operand


_PRODUCTS = {
    ("vector", "vector"): "OpDot",
    ("vector", "matrix"): "OpVectorTimesMatrix",
    ("matrix", "vector"): "OpMatrixTimesVector",
    ("matrix", "matrix"): "OpMatrixTimesMatrix",
}
_OPERATORS = {
    "+": {"float": "OpFAdd", "int": "OpIAdd", "uint": "OpIAdd"},
    "-": {"float": "OpFSub", "int": "OpISub", "uint": "OpISub"},
    "*": {"float": "OpFMul", "int": "OpIMul", "uint": "OpIMul"},
    "/": {"float": "OpFDiv"},
    "unary -": {"float": "OpFNegate", "int": "OpSNegate", "uint": "OpSNegate"},
    "~": {"bool": "OpLogicalNot", "int": "OpNot", "uint": "OpNot"},
    "&": {"bool": "OpLogicalAnd", "int": "OpBitwiseAnd", "uint": "OpBitwiseAnd"},
    "|": {"bool": "OpLogicalOr", "int": "OpBitwiseOr", "uint": "OpBitwiseOr"},
    "^": {"bool": "OpLogicalNotEqual", "int": "OpBitwiseXor", "uint": "OpBitwiseXor"},
    "<<": {"int": "OpShiftLeftLogical", "uint": "OpShiftLeftLogical"},
    ">>": {"int": "OpShiftRightArithmetic", "uint": "OpShiftRightLogical"},
    "<": {"float": "OpFOrdLessThan", "int": "OpSLessThan", "uint": "OpULessThan"},
    "<=": {"float": "OpFOrdLessThanEqual", "int": "OpSLessThanEqual", "uint": "OpULessThanEqual"},
    ">": {"float": "OpFOrdGreaterThan", "int": "OpSGreaterThan", "uint": "OpUGreaterThan"},
    ">=": {"float": "OpFOrdGreaterThanEqual", "int": "OpSGreaterThanEqual", "uint": "OpUGreaterThanEqual"},
}
