"""The builder's methods for types and constants, which check what users give and leave the rest to the draft."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from spvbin import grammar
from spvbin.builder import vulkan
from spvbin.builder.arguments import InstructionCall, check_flag, check_integer, check_list, check_text, enumerant_name
from spvbin.builder.draft import SCALARS, ModuleDraft, scalar_operands, stored_bits, stride_decorations
from spvbin.builder.layout import BlockLayout
from spvbin.builder.sections import sorted_decorations
from spvbin.builder.values import Member, Type, Value
from spvbin.errors import SpvbinError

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


class TypesAndConstants:
    """The base of Builder, and all that the type rules may ask of it. `draft` is not for users."""

    def __init__(self, draft: ModuleDraft) -> None:
        self.draft = draft

    @property
    def void(self) -> Type:
        return self.draft.type("OpTypeVoid")

    @property
    def boolean(self) -> Type:
        return self.draft.type("OpTypeBool")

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
        return self.draft.type("OpTypeInt", check_integer(width, "a width"), check_flag(signed, "signed"))

    def float_type(self, width: int, *, encoding: str | None = None) -> Type:
        encodings = [] if encoding is None else [enumerant_name("FPEncoding", encoding)]
        return self.draft.type("OpTypeFloat", check_integer(width, "a width"), *encodings)

    def vector_type(self, component: Type, count: int) -> Type:
        self.draft.check_type(component)
        if component.kind not in SCALARS:
            raise SpvbinError(f"a vector's components must be numbers or booleans, not {component}")
        return self.draft.type("OpTypeVector", component, check_integer(count, "a vector's count"))

    def scalar_or_vector(self, component: Type, count: int) -> Type:
        """A vector of `count` components, or the component itself if `count` is 1."""
        self.draft.check_type(component)
        return component if check_integer(count, "a vector's count") == 1 else self.vector_type(component, count)

    def matrix_type(self, column: Type, count: int) -> Type:
        self.draft.check_type(column)
        count = check_integer(count, "a matrix's count")
        if column.kind != "vector" or column.scalar.kind != "float" or count not in (2, 3, 4):
            raise SpvbinError(f"a matrix has 2 to 4 columns that are vectors of floats, not {count} of {column}")
        return self.draft.type("OpTypeMatrix", column, count)

    def array_type(self, element: Type, length: int | Value | None = None, *, stride: int | None = None) -> Type:
        """An array, or without a `length` a runtime array. `stride` is its ArrayStride in bytes, above 0."""
        self.draft.check_data(element, "an array's element")
        if length is None:
            return self.draft.array(element, None, stride)
        if not isinstance(length, Value):
            length = self.draft.number(length)
        if length.type.kind != "int" or not length.is_constant or (length.constant is not None and length.constant < 1):
            shown = length if length.constant is None else length.constant
            raise SpvbinError(f"an array's length must be an integer constant of at least 1, not {shown!r}")
        return self.draft.array(element, length, stride)

    def member(self, type: Type, *, name: str | None = None, offset: int | None = None, **decorations: Any) -> Member:
        """A member for `struct_type` with a name, an offset or decorations."""
        self.draft.check_data(type, "a struct's member")
        offset = decorations.pop("Offset", offset)
        if offset is not None and check_integer(offset, "a member's offset") < 0:
            raise SpvbinError(f"a member's offset must be an integer that is not negative, not {offset!r}")
        return Member(type, name, offset, sorted_decorations(decorations))

    def struct_type(
        self,
        members: Iterable[Type | Member] | Mapping[str, Type | Member],
        *,
        name: str | None = None,
        layout: str | None = None,
        **decorations: Any,
    ) -> Type:
        """A struct from a list, or from a dictionary by member name.

        `layout` is "std140", "std430" or "scalar". It computes each offset and stride that is not given.
        """
        if isinstance(members, Mapping):
            listed = [self._as_member(member)._replace(name=key) for key, member in members.items()]
        else:
            listed = [self._as_member(member) for member in check_list(members, "a struct's members")]
        for given in (name, *(member.name for member in listed)):
            check_text("" if given is None else given, "a name")
        if layout is not None:
            listed, _, _ = BlockLayout(self.draft, check_text(layout, "a layout")).members(listed)
        if len({member.offset is None for member in listed}) > 1:
            raise SpvbinError("either every member of a struct has an offset or none has; a layout computes the rest")
        return self.draft.struct(listed, name, sorted_decorations(decorations))

    def pointer_type(self, pointee: Type, storage_class: str | int, *, stride: int | None = None) -> Type:
        self.draft.check_type(pointee)
        storage_class = enumerant_name("StorageClass", storage_class)
        return self.draft.type("OpTypePointer", storage_class, pointee, decorations=stride_decorations(stride))

    def forward_pointer(self, storage_class: str | int) -> Type:
        """A pointer to a struct that is not made yet, so that it can hold one. `complete_pointer` must follow."""
        return self.draft.forward_pointer(enumerant_name("StorageClass", storage_class))

    def complete_pointer(self, pointer: Type, pointee: Type) -> None:
        self.draft.check_type(pointee)
        self.draft.check_type(pointer)
        self.draft.complete_pointer(pointer, pointee)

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
        self.draft.check_type(sampled_type)
        if sampled_type.kind not in ("int", "float", "void"):
            raise SpvbinError(f"an image's sampled type must be a number or void, not {sampled_type}")
        depth, sampled = check_integer(depth, "depth"), check_integer(sampled, "sampled")
        if depth not in (0, 1, 2) or sampled not in (0, 1, 2):
            raise SpvbinError(f"an image's depth and sampled are each 0, 1 or 2, not {depth!r} and {sampled!r}")
        dim, format = enumerant_name("Dim", dim), enumerant_name("ImageFormat", format)
        if self.draft.needs.vulkan:
            vulkan.check_image(sampled_type, dim, sampled, format)
        shape = dim, depth, check_flag(arrayed, "arrayed"), check_flag(multisampled, "multisampled"), sampled
        qualifiers = [] if access is None else [enumerant_name("AccessQualifier", access)]
        return self.draft.type("OpTypeImage", sampled_type, *shape, format, *qualifiers)

    def sampled_image_type(self, image: Type) -> Type:
        self.draft.check_type(image)
        if image.kind != "image" or image.fields["sampled"] == 2 or image.fields["dim"] == "SubpassData":
            raise SpvbinError(f"a sampled image needs an image whose Sampled is 0 or 1, not {image}")
        return self.draft.type("OpTypeSampledImage", image)

    def declare_type(self, opname: str, *operands: Any) -> Type:
        """Any type of the grammar, such as `declare_type("OpTypeSampler")`. Numbers given for ids become constants."""
        info = grammar.instruction(check_text(opname, "an opname"))
        if not info.opname.startswith("OpType") or not info.has_result:
            raise SpvbinError(f"{opname} does not declare a type")
        if info.opname in _HAS_OWN_METHOD:
            raise SpvbinError(f"{opname} is declared by Builder.{_HAS_OWN_METHOD[info.opname]}")
        call = InstructionCall(info, operands, {})
        self.draft.make_constants(call)
        return self.draft.type(info.opname, *call.spelt())

    def constant(self, type: Type, value: Any) -> Value:
        """A constant from a number, or from constituents in order or by name. One number fills a composite.

        A number that does not fit is an error.
        """
        self.draft.check_type(type)
        if isinstance(value, Value):
            self.draft.check_owned(value)
            if not (value.is_constant or value.opname == "OpUndef") or value.scope:
                raise SpvbinError(f"{value!r} is not a constant")
            if value.type is type:
                return value
            if type.kind in SCALARS:
                raise SpvbinError(f"a constant of type {type} is needed, not {value!r}")
        if type.kind in SCALARS:
            return self.draft.constant(type, *scalar_operands(type, value, "OpConstant"))
        if isinstance(value, Mapping):
            if set(value) != set(names := [member.name for member in type.members]):
                raise SpvbinError(f"the members of {type} are {names}, not {list(value)}")
            value = [value[name] for name in names]
        parts = [type.scalar] if type.scalar is not type and type.kind != "vector" else type.parts()
        is_single = isinstance(value, str | Value) or getattr(value, "shape", None) == ()
        given = list(value) if isinstance(value, Iterable) and not is_single else [value] * len(parts)
        if len(given) != len(parts):
            raise SpvbinError(f"{type} has {len(parts)} constituents, but {len(given)} were given")
        constituents = [self.constant(part, one) for part, one in zip(parts, given, strict=True)]
        special = any(one.opname.startswith("OpSpec") for one in constituents)
        return self.draft.constant(type, "OpSpecConstantComposite" if special else "OpConstantComposite", *constituents)

    def constant_from_bits(self, type: Type, bits: int) -> Value:
        """The number, or vector filled with it, that has exactly these bits. Negative `bits` are two's complement."""
        self.draft.check_type(type)
        if type.kind == "vector":
            return self.constant(type, self.constant_from_bits(type.scalar, bits))
        return self.draft.constant(type, "OpConstant", stored_bits(type, bits))

    def null(self, type: Type) -> Value:
        self.draft.check_data(type, "a null constant")
        return self.draft.constant(type, "OpConstantNull")

    def undef(self, type: Type) -> Value:
        self.draft.check_data(type, "an undefined value")
        return self.draft.constant(type, "OpUndef")

    def spec_constant(self, type: Type, default: Any, *, name: str | None = None, **decorations: Any) -> Value:
        """A new specialization constant: `spec_constant(u32, 64, SpecId=0)`. `constant` makes composites of them."""
        self.draft.check_type(type)
        if type.kind not in SCALARS:
            raise SpvbinError(f"a specialization constant is a number or a boolean, not {type}")
        value = self.draft.new_constant(type, *scalar_operands(type, default, "OpSpecConstant"))
        self.draft.name(value, name)
        self.draft.decorate(value, decorations)
        return value

    def spec_constant_from_bits(self, type: Type, bits: int) -> Value:
        """A new specialization constant whose default has exactly these bits."""
        self.draft.check_type(type)
        if type.kind == "bool":
            return self.spec_constant(type, bits)
        return self.draft.new_constant(type, "OpSpecConstant", stored_bits(type, bits))

    def _as_member(self, member: Type | Member) -> Member:
        return member if isinstance(member, Member) else self.member(member)
