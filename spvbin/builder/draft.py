"""A module in the making: its sections, with interned types and constants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spvbin import grammar
from spvbin.builder import implicit_capabilities
from spvbin.builder.arguments import InstructionCall, check_integer, encode, enumerant_name, enumerant_value
from spvbin.builder.requirements import RequirementTracker
from spvbin.builder.sections import Key, Sections
from spvbin.builder.values import Decorations, Entity, Member, Type, Value
from spvbin.errors import SpvbinError
from spvbin.module import Instruction, NumberType
from spvbin.module.sections import Section

SCALARS = ("bool", "int", "float")


class ModuleDraft(Sections):
    """Its methods trust their arguments. `TypesAndConstants` checks those of users first."""

    def __init__(self, owner: object, needs: RequirementTracker) -> None:
        super().__init__(owner, needs)
        self.forward_pointers: list[Type] = []  # Those that await their pointee.
        self.narrow_numbers: list[Type] = []
        self.uses_device_scope = False

    def type(
        self,
        opname: str,
        *operands: Any,
        decorations: Decorations = (),
        members: Sequence[Member] = (),
        name: str | None = None,
    ) -> Type:
        key = type_key(opname, operands, decorations, members, name)
        found: Type | None = self.find(key)
        if found:
            return found
        call = self.checked(InstructionCall(grammar.instruction(opname), operands, {}))
        type = Type(self.owner, self.new_id(), opname, call.fields())
        describe_type(type, decorations, members, name)
        self.note(type)
        # Nothing is added until all that can fail has been done.
        declaration, annotations = call.encode(type.id), self.annotations(type, decorations)
        for position, member in enumerate(members):
            offset = () if member.offset is None else (("Offset", (member.offset,)),)
            annotations += self.annotations(type, offset + member.decorations, position)
        named = [(position, member.name) for position, member in enumerate(members) if member.name is not None]
        member_names = [encode("OpMemberName", type, *one) for one in named]
        implicit_capabilities.for_type(self.needs, type)
        self.name(type, name)
        if type.kind in SCALARS and type.narrow_capabilities:
            self.narrow_numbers.append(type)
        self.add(Section.NAMES, *member_names)
        self.add(Section.ANNOTATIONS, *annotations)
        self.add(Section.GLOBALS, declaration)
        self.interned[key] = type
        return type

    def array(self, element: Type, length: Value | None, stride: int | None) -> Type:
        if length is None:
            return self.type("OpTypeRuntimeArray", element, decorations=stride_decorations(stride))
        return self.type("OpTypeArray", element, length, decorations=stride_decorations(stride))

    def struct(self, members: Sequence[Member], name: str | None, decorations: Decorations) -> Type:
        if self.needs.vulkan and any(member.type.kind == "runtime_array" for member in members[:-1]):
            raise SpvbinError("in Vulkan only the last member of a struct can be a runtime array")
        types = (member.type for member in members)
        return self.type("OpTypeStruct", *types, decorations=decorations, members=members, name=name)

    def forward_pointer(self, storage_class: str) -> Type:
        pointer = Type(self.owner, self.new_id(), "OpTypePointer", {"storage_class": storage_class})
        self.add(Section.GLOBALS, self.encode("OpTypeForwardPointer", pointer, storage_class))
        self.forward_pointers.append(pointer)
        self.note(pointer)
        return pointer

    def complete_pointer(self, pointer: Type, pointee: Type) -> None:
        if pointer not in self.forward_pointers:
            raise SpvbinError(f"{pointer!r} is not an incomplete forward pointer")
        pointer.fields["type"] = pointee
        implicit_capabilities.for_type(self.needs, pointer)
        self.add(Section.GLOBALS, encode("OpTypePointer", pointer, pointer.storage_class, pointee))
        self.interned.setdefault(type_key("OpTypePointer", (pointer.storage_class, pointee)), pointer)
        self.forward_pointers.remove(pointer)

    def constant(self, type: Type, opname: str, *operands: Any) -> Value:
        key = opname, type, operands
        found: Value | None = self.find(key)
        if found is None:
            found = self.interned[key] = self.new_constant(type, opname, *operands)
        return found

    def new_constant(self, type: Type, opname: str, *operands: Any) -> Value:
        call = self.checked(InstructionCall(grammar.instruction(opname), operands, {}, type))
        implicit_capabilities.for_arithmetic(self.needs, type, opname)
        value = self.new_value(type, opname)
        value.constant = scalar_value(type, opname, operands)
        self.add(Section.GLOBALS, call.encode(value.id, literal_words=literal_words(type)))
        return value

    def number(self, number: Any) -> Value:
        """A Python number as a constant, where nothing tells its type: bool, u32, i32 if negative, or f32."""
        number = _python_number(number)
        if isinstance(number, bool):
            type = self.type("OpTypeBool")
        elif isinstance(number, int):
            type = self.type("OpTypeInt", 32, int(number < 0))
        elif isinstance(number, float):
            type = self.type("OpTypeFloat", 32)
        else:
            raise SpvbinError(f"a value or a number is needed, not {number!r:.80}")
        return self.constant(type, *scalar_operands(type, number, "OpConstant"))

    def make_constants(self, call: InstructionCall) -> None:
        """Turn the numbers, strings and enumerants that stand for ids into constants."""
        for argument in call.arguments:
            given = argument.value
            if argument.kind.name in ("IdScope", "IdMemorySemantics"):
                if not isinstance(given, Value):
                    argument.value = self._enumerant_constant(argument.kind.name.removeprefix("Id"), given)
                elif (given.type.kind, given.type.width) != ("int", 32):
                    raise SpvbinError(f"{call.opname}: {argument.name} must be a 32-bit integer, not {given.type}")
            elif argument.kind.category == "Id" and not isinstance(given, Entity):
                argument.value = self.string(given) if isinstance(given, str) else self.number(given)

    def settled_needs(self, addressing_model: str | int | None) -> tuple[RequirementTracker, Instruction]:
        """The final requirements, and the OpMemoryModel that goes with them."""
        needs = self.needs.settled()
        for type in self.narrow_numbers:
            implicit_capabilities.for_unused_type(needs, type)
        return needs, derive_models(needs, addressing_model, uses_device_scope=self.uses_device_scope)

    def _enumerant_constant(self, kind_name: str, given: str | int) -> Value:
        kind = grammar.kind(kind_name)
        value = enumerant_value(kind, given)
        for enumerant in kind.selected(value):
            self.needs.meet(enumerant.requirements, f"{kind.name} {enumerant.name}")
            self.uses_device_scope |= enumerant.name == "Device"
        u32 = self.type("OpTypeInt", 32, 0)
        return self.constant(u32, *scalar_operands(u32, value, "OpConstant"))


def derive_models(
    needs: RequirementTracker, addressing: str | int | None, *, uses_device_scope: bool = False
) -> Instruction:
    """The OpMemoryModel, with what is not given derived from the capabilities, and its own requirements met."""
    memory = needs.target.memory_model or ("Vulkan" if "VulkanMemoryModel" in needs.enabled else "GLSL450")
    if addressing is None:
        physical = "PhysicalStorageBufferAddresses" in needs.enabled
        addressing = "Physical64" if needs.kernel else "PhysicalStorageBuffer64" if physical else "Logical"
    if not needs.kernel:
        needs.capability("Shader", f"MemoryModel {memory}")
    if memory == "Vulkan" and uses_device_scope:
        needs.capability("VulkanMemoryModelDeviceScope", "Scope Device")
    for kind, given in (("AddressingModel", addressing), ("MemoryModel", memory)):
        name = enumerant_name(kind, given)
        needs.meet(grammar.kind(kind).enumerant(name).requirements, f"{kind} {name}")
    return encode("OpMemoryModel", addressing, memory)


def type_key(
    opname: str,
    operands: Sequence[Any],
    decorations: Decorations = (),
    members: Sequence[Member] = (),
    name: str | None = None,
) -> Key:
    return opname, tuple(operands), decorations, tuple(members), name


def describe_type(type: Type, decorations: Decorations, members: Sequence[Member], name: str | None) -> None:
    """Give a type what other instructions than its declaration say of it."""
    type.members, type.name, type.decorations = tuple(members), name, decorations
    (type.stride,) = dict(decorations).get("ArrayStride", (None,))
    type.narrow_capabilities = implicit_capabilities.narrow_capabilities(type)


def stride_decorations(stride: int | None) -> Decorations:
    if stride is None:
        return ()
    if check_integer(stride, "ArrayStride") <= 0:
        raise SpvbinError(f"ArrayStride must be an integer greater than 0, not {stride!r}")
    return (("ArrayStride", (stride,)),)


def scalar_operands(type: Type, value: Any, opname: str) -> tuple[Any, ...]:
    """The opname and operands that declare a scalar. For a boolean, True or False is added to `opname`."""
    value = _python_number(value)
    if type.kind == "bool" and isinstance(value, int | float) and value in (True, False):
        return (f"{opname}{bool(value)}",)
    if type.kind == "bool" or not isinstance(value, int if type.kind == "int" else int | float):
        raise SpvbinError(f"{type} cannot hold {value!r:.80}")
    return opname, _number_type(type).encode(value)


def scalar_value(type: Type, opname: str, operands: Sequence[Any]) -> bool | int | float | None:
    """The inverse of `scalar_operands`, and None for a composite or what can be specialized."""
    if opname in ("OpConstantTrue", "OpConstantFalse"):
        return opname == "OpConstantTrue"
    if opname in ("OpConstant", "OpConstantNull") and type.kind in ("int", "float"):
        return _number_type(type).decode(operands[0] if operands else 0)
    return None


def literal_bits(type: Type, number: int) -> int:
    """The bits of a switch's case."""
    return int(scalar_operands(type, number, "OpSwitch")[1])


def literal_words(type: Type) -> int:
    return _number_type(type).literal_words


def stored_bits(type: Type, bits: int) -> int:
    """The literal for a bit pattern. A narrow signed integer extends its sign to a whole word."""
    bits = check_integer(bits, "bits")
    if type.kind not in ("int", "float") or not -(1 << type.width - 1) <= bits < 1 << type.width:
        raise SpvbinError(f"{type} cannot hold the bits {bits:#x}")
    bits &= (1 << type.width) - 1
    number = _number_type(type)
    return number.encode(number.decode(bits)) if type.signed else bits


def _number_type(type: Type) -> NumberType:
    kind = "uint" if type.kind == "int" and not type.signed else type.kind
    return NumberType(kind, type.width, type.fields.get("floating_point_encoding"))


def _python_number(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    return value.item() if getattr(value, "shape", None) == () else value
