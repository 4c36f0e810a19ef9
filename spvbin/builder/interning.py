"""Interned types and constants. They need each other: an array's length is a constant."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

from spvbin import grammar
from spvbin.builder import unstated, vulkan
from spvbin.builder.binding import Call, encode, enumerant_name, enumerant_value
from spvbin.builder.layout import Layout
from spvbin.builder.requirements import Needs
from spvbin.builder.sections import Sections
from spvbin.builder.values import Decorations, Entity, Member, Type, Value
from spvbin.errors import SpvbinError
from spvbin.module import NumberType

_SCALARS = ("bool", "int", "float")


class Types(Sections):
    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._types: dict[tuple[Any, ...], Type] = {}
        self._constants: dict[tuple[Any, ...], Value] = {}
        self._incomplete: list[Type] = []
        self._scopes_used: set[str] = set()

    @property
    def void(self) -> Type:
        return self._type("OpTypeVoid")

    @property
    def boolean(self) -> Type:
        return self._type("OpTypeBool")

    @property
    def i32(self) -> Type:
        return self.int_type(32, signed=True)

    @property
    def u32(self) -> Type:
        return self.int_type(32, signed=False)

    @property
    def f32(self) -> Type:
        return self.float_type(32)

    def int_type(self, width: int, *, signed: bool) -> Type:
        return self._type("OpTypeInt", width, int(signed))

    def float_type(self, width: int, *, encoding: str | None = None) -> Type:
        return self._type("OpTypeFloat", width, encoding and enumerant_name("FPEncoding", encoding))

    def vector_type(self, component: Type, count: int) -> Type:
        self._check_type(component)
        if component.kind not in _SCALARS:
            raise SpvbinError(f"a vector's components must be numbers or booleans, not {component}")
        return self._type("OpTypeVector", component, count)

    def matrix_type(self, column: Type, count: int) -> Type:
        self._check_type(column)
        if column.kind != "vector" or column.scalar.kind != "float" or count not in (2, 3, 4):
            raise SpvbinError(f"a matrix has 2 to 4 columns that are vectors of floats, not {count} of {column}")
        return self._type("OpTypeMatrix", column, count)

    def array_type(self, element: Type, length: int | Value | None = None, *, stride: int | None = None) -> Type:
        """An array, or without a `length` a runtime array. `stride` is its ArrayStride in bytes."""
        self._check_data(element, "an array's element")
        decorations = self._stride(stride)
        if length is None:
            return self._type("OpTypeRuntimeArray", element, decorations=decorations)
        if not isinstance(length, Value):
            length = self._number(length)
        if (
            length.type.kind != "int"
            or not length._is_constant
            or (length.constant is not None and length.constant < 1)
        ):
            shown = length if length.constant is None else length.constant
            raise SpvbinError(f"an array's length must be an integer constant of at least 1, not {shown!r}")
        return self._type("OpTypeArray", element, length, decorations=decorations)

    def member(self, type: Type, *, name: str | None = None, offset: int | None = None, **decorations: Any) -> Member:
        """A member for `struct_type` that has more to it than a type."""
        self._check_data(type, "a struct's member")
        offset = decorations.pop("Offset", offset)
        if offset is not None and not (isinstance(offset, Integral) and int(offset) >= 0):
            raise SpvbinError(f"a member's offset must be an integer that is not negative, not {offset!r}")
        return Member(type, name, offset, self._decorations(decorations))

    def struct_type(
        self,
        members: Iterable[Type | Member] | Mapping[str, Type | Member],
        *,
        name: str | None = None,
        layout: str | None = None,
        **decorations: Any,
    ) -> Type:
        """A struct. `layout` is "std140", "std430" or "scalar", and computes each offset and stride left open."""
        if isinstance(members, Mapping):
            listed = [self._as_member(member)._replace(name=key) for key, member in members.items()]
        else:
            listed = [self._as_member(member) for member in members]
        if layout:
            listed, _, _ = Layout(self, layout).members(listed)
        if len({member.offset is None for member in listed}) > 1:
            raise SpvbinError("either every member of a struct has an offset or none has; a layout computes the rest")
        return self._struct(listed, name, self._decorations(decorations))

    def pointer_type(self, pointee: Type, storage_class: str | int, *, stride: int | None = None) -> Type:
        self._check_type(pointee)
        storage_class = enumerant_name("StorageClass", storage_class)
        return self._type("OpTypePointer", storage_class, pointee, decorations=self._stride(stride))

    def forward_pointer(self, storage_class: str | int) -> Type:
        """A pointer to a struct that is yet to be made, and may hold it. `complete_pointer` must follow."""
        pointer = Type(self, self._new_id(), "OpTypePointer", {})
        call = self._checked(Call(grammar.instruction("OpTypeForwardPointer"), [pointer, storage_class], {}))
        self._sections["globals"].append(call.encode())
        pointer.fields["storage_class"] = call.fields()["storage_class"]
        self._incomplete.append(pointer)
        return pointer

    def complete_pointer(self, pointer: Type, pointee: Type) -> None:
        self._check_type(pointee)
        if pointer not in self._incomplete:
            raise SpvbinError(f"{pointer!r} is not a forward pointer that awaits its pointee")
        pointer.fields["type"] = pointee
        unstated.declare_type(self._needs, pointer)
        self._sections["globals"].append(encode("OpTypePointer", pointer, pointer.storage_class, pointee))
        self._types.setdefault(("OpTypePointer", (pointer.storage_class, pointee), (), (), None), pointer)
        self._incomplete.remove(pointer)

    def image_type(
        self,
        sampled_type: Type,
        dim: str | int,
        *,
        depth: int = 0,
        arrayed: bool = False,
        multisampled: bool = False,
        sampled: int = 1,
        format: str | int = "Unknown",
        access: str | int | None = None,
    ) -> Type:
        """An image. `sampled` is 1 for one used with a sampler, 2 for a storage image, 0 if that is not known."""
        self._check_type(sampled_type)
        if sampled_type.kind not in ("int", "float", "void"):
            raise SpvbinError(f"an image's sampled type must be a number or void, not {sampled_type}")
        if depth not in (0, 1, 2) or sampled not in (0, 1, 2):
            raise SpvbinError(f"an image's depth and sampled are each 0, 1 or 2, not {depth!r} and {sampled!r}")
        dim, format = enumerant_name("Dim", dim), enumerant_name("ImageFormat", format)
        if self._needs.vulkan:
            vulkan.check_image(sampled_type, dim, sampled, format)
        shape = dim, int(depth), int(arrayed), int(multisampled), int(sampled)
        access = None if access is None else enumerant_name("AccessQualifier", access)
        return self._type("OpTypeImage", sampled_type, *shape, format, access)

    def sampled_image_type(self, image: Type) -> Type:
        self._check_type(image)
        if image.kind != "image" or image.fields["sampled"] == 2 or image.fields["dim"] == "SubpassData":
            raise SpvbinError(f"a sampled image needs an image whose Sampled is 0 or 1, not {image}")
        return self._type("OpTypeSampledImage", image)

    def declare_type(self, opname: str, *operands: Any) -> Type:
        """Any type of the grammar, such as `declare_type("OpTypeSampler")`. Numbers given for ids become constants."""
        info = grammar.instruction(opname)
        if not info.opname.startswith("OpType") or not info.has_result:
            raise SpvbinError(f"{opname} does not declare a type")
        if info.opname in _HAS_OWN_METHOD:
            raise SpvbinError(f"{opname} is declared by Builder.{_HAS_OWN_METHOD[info.opname]}")
        call = Call(info, operands, {})
        self._make_constants(call)
        return self._type(info.opname, *(argument.value for argument in call.arguments))

    def constant(self, type: Type, value: Any) -> Value:
        """A constant from a number, or from constituents in order or by name. One number fills a composite."""
        self._check_type(type)
        if isinstance(value, Value):
            self._check_owned(value)
            if not (value._is_constant or value._opname == "OpUndef") or value._scope:
                raise SpvbinError(f"{value!r} is not a constant")
            if value.type is type:
                return value
            if type.kind in _SCALARS:
                raise SpvbinError(f"a constant of type {type} is needed, not {value!r}")
        if type.kind in _SCALARS:
            return self._constant(type, *self._scalar_operands(type, value, "OpConstant"))
        if isinstance(value, Mapping):
            if set(value) != set(names := [member.name for member in type.members]):
                raise SpvbinError(f"the members of {type} are {names}, not {list(value)}")
            value = [value[name] for name in names]
        parts = [type.scalar] if type.scalar is not type and type.kind != "vector" else type._parts()
        given = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value] * len(parts)
        if len(given) != len(parts):
            raise SpvbinError(f"{type} has {len(parts)} constituents, but {len(given)} were given")
        constituents = [self.constant(part, one) for part, one in zip(parts, given, strict=True)]
        special = any(one._opname.startswith("OpSpec") for one in constituents)
        return self._constant(type, "OpSpecConstantComposite" if special else "OpConstantComposite", *constituents)

    def constant_from_bits(self, type: Type, bits: int) -> Value:
        """The number, or vector filled with it, that has exactly these bits. Negative `bits` are two's complement."""
        self._check_type(type)
        if type.kind == "vector":
            return self.constant(type, self.constant_from_bits(type.scalar, bits))
        return self._constant(type, "OpConstant", _stored_bits(type, bits))

    def null(self, type: Type) -> Value:
        self._check_data(type, "a null constant")
        return self._constant(type, "OpConstantNull")

    def undef(self, type: Type) -> Value:
        self._check_data(type, "an undefined value")
        return self._constant(type, "OpUndef")

    def spec_constant(self, type: Type, default: Any, *, name: str | None = None, **decorations: Any) -> Value:
        """A new specialization constant: `spec_constant(u32, 64, SpecId=0)`. `constant` makes composites of them."""
        self._check_type(type)
        if type.kind not in _SCALARS:
            raise SpvbinError(f"a specialization constant is a number or a boolean, not {type}")
        value = self._new_constant(type, *self._scalar_operands(type, default, "OpSpecConstant"))
        self.name(value, name)
        self.decorate(value, **decorations)
        return value

    def _spec_constant_from_bits(self, type: Type, bits: int) -> Value:
        if type.kind == "bool":
            return self.spec_constant(type, bits)
        return self._new_constant(type, "OpSpecConstant", _stored_bits(type, bits))

    def _type(
        self,
        opname: str,
        *operands: Any,
        decorations: Decorations = (),
        members: Sequence[Member] = (),
        name: str | None = None,
    ) -> Type:
        key = opname, operands, decorations, tuple(members), name
        if found := self._types.get(key):
            return found
        call = self._checked(Call(grammar.instruction(opname), operands, {}))
        type = Type(self, self._new_id(), opname, call.fields())
        type.members, type._name, type._decorations = tuple(members), name, decorations
        (type.stride,) = dict(decorations).get("ArrayStride", (None,))
        declaration, annotations = call.encode(type.id), [*self._annotations(type.id, decorations)]
        for position, member in enumerate(members):
            offset = () if member.offset is None else (("Offset", (member.offset,)),)
            annotations += self._annotations(type.id, offset + member.decorations, position)
        named = [(position, member.name) for position, member in enumerate(members) if member.name is not None]
        member_names = [encode("OpMemberName", type, *one) for one in named]
        unstated.declare_type(self._needs, type)
        self.name(type, name)
        self._sections["names"] += member_names
        self._sections["annotations"] += annotations
        self._sections["globals"].append(declaration)
        self._types[key] = type
        return type

    def _struct(self, members: Sequence[Member], name: str | None, decorations: Decorations) -> Type:
        if self._needs.vulkan and any(member.type.kind == "runtime_array" for member in members[:-1]):
            raise SpvbinError("in Vulkan only the last member of a struct can be a runtime array")
        types = (member.type for member in members)
        return self._type("OpTypeStruct", *types, decorations=decorations, members=members, name=name)

    def _as_member(self, member: Type | Member) -> Member:
        return member if isinstance(member, Member) else self.member(member)

    def _check_data(self, type: Type, role: str) -> None:
        self._check_type(type)
        if type.kind in ("void", "function"):
            raise SpvbinError(f"{role} cannot be of type {type}")

    def _stride(self, stride: int | None) -> Decorations:
        if stride is not None and not (isinstance(stride, Integral) and int(stride) > 0):
            raise SpvbinError(f"ArrayStride must be an integer greater than 0, not {stride!r}")
        return () if stride is None else (("ArrayStride", (stride,)),)

    def _shaped(self, scalar: Type, like: Type) -> Type:
        """`scalar`, or a vector of it if `like` is a vector."""
        return self.vector_type(scalar, like.lanes) if like.kind == "vector" else scalar

    def _scalar_operands(self, type: Type, value: Any, opname: str) -> tuple[Any, ...]:
        value = value.item() if getattr(value, "shape", None) == () else value
        if type.kind == "bool" and value in (True, False):
            return (f"{opname}{bool(value)}",)
        if type.kind == "bool" or not isinstance(value, int if type.kind == "int" else int | float):
            raise SpvbinError(f"{type} cannot hold {value!r:.80}")
        return opname, _number_type(type).encode(value)

    def _constant(self, type: Type, opname: str, *operands: Any) -> Value:
        key = type, opname, operands
        if key not in self._constants:
            self._constants[key] = self._new_constant(type, opname, *operands)
        return self._constants[key]

    def _new_constant(self, type: Type, opname: str, *operands: Any) -> Value:
        call = self._checked(Call(grammar.instruction(opname), operands, {}, type))
        unstated.compute_with(self._needs, type, opname)
        value = Value(self, self._new_id(), type, opname)
        self._sections["globals"].append(call.encode(value.id, literal_words=max(-(-type.width // 32), 1)))
        if opname == "OpConstant" or (opname == "OpConstantNull" and type.kind in ("int", "float")):
            value.constant = _number_type(type).decode(operands[0] if operands else 0)
        elif opname in ("OpConstantTrue", "OpConstantFalse"):
            value.constant = opname == "OpConstantTrue"
        return value

    def _number(self, number: Any) -> Value:
        """A Python number as a constant, where nothing tells its type: bool, u32, i32 if negative, or f32."""
        number = number.item() if getattr(number, "shape", None) == () else number
        if isinstance(number, bool):
            return self.constant(self.boolean, number)
        if isinstance(number, int):
            return self.constant(self.int_type(32, signed=number < 0), number)
        if isinstance(number, float):
            return self.constant(self.f32, number)
        raise SpvbinError(f"a value or a number is needed, not {number!r:.80}")

    def _literal(self, type: Type, number: int) -> int:
        """The bits of a switch's case."""
        return int(self._scalar_operands(type, number, "OpSwitch")[1])

    def _make_constants(self, call: Call) -> None:
        """Turn the numbers, strings and enumerants that stand for ids into constants."""
        for argument in call.arguments:
            given = argument.value
            if argument.kind.name in ("IdScope", "IdMemorySemantics"):
                if not isinstance(given, Value):
                    argument.value = self._enumerant_constant(argument.kind.name.removeprefix("Id"), given)
                elif (given.type.kind, given.type.width) != ("int", 32):
                    raise SpvbinError(f"{call.opname}: {argument.name} must be a 32-bit integer, not {given.type}")
            elif argument.kind.category == "Id" and not isinstance(given, Entity):
                argument.value = self.string(given) if isinstance(given, str) else self._number(given)

    def _enumerant_constant(self, kind_name: str, given: str | int) -> Value:
        kind = grammar.kind(kind_name)
        value = enumerant_value(kind, given)
        for enumerant in kind.selected(value):
            self._needs.meet(enumerant.requirements, f"{kind.name} {enumerant.name}")
            self._scopes_used.add(enumerant.name)
        return self.constant(self.u32, value)


_HAS_OWN_METHOD = {
    "OpTypeInt": "int_type",
    "OpTypeFloat": "float_type",
    "OpTypeVector": "vector_type",
    "OpTypeMatrix": "matrix_type",
    "OpTypeArray": "array_type",
    "OpTypeRuntimeArray": "array_type",
    "OpTypeStruct": "struct_type",
    "OpTypePointer": "pointer_type",
    "OpTypeImage": "image_type",
    "OpTypeSampledImage": "sampled_image_type",
}


def _number_type(type: Type) -> NumberType:
    kind = "uint" if type.kind == "int" and not type.signed else type.kind
    return NumberType(kind, type.width, type.fields.get("floating_point_encoding"))


def _stored_bits(type: Type, bits: int) -> int:
    """The literal for a bit pattern. A narrow signed integer extends its sign to a whole word."""
    if type.kind not in ("int", "float") or not -(1 << type.width - 1) <= bits < 1 << type.width:
        raise SpvbinError(f"{type} cannot hold the bits {bits:#x}")
    bits = int(bits) & (1 << type.width) - 1
    number = _number_type(type)
    return number.encode(number.decode(bits)) if type.signed else bits
