"""The capabilities that the specification's prose asks for, and the grammar does not state."""

from __future__ import annotations

from collections.abc import Iterable

from spvbin.builder.arguments import InstructionCall
from spvbin.builder.requirements import RequirementTracker
from spvbin.builder.values import Type, Value
from spvbin.errors import SpvbinError

_NUMBERS = {
    ("int", 8): "Int8",
    ("int", 16): "Int16",
    ("int", 32): None,
    ("int", 64): "Int64",
    ("float", 16): "Float16",
    ("float", 32): None,
    ("float", 64): "Float64",
}

# A module that only loads, stores and converts a narrow type needs its storage capability, not the arithmetic one.
_STORAGE_16 = {
    "StorageBuffer": "StorageBuffer16BitAccess",
    "PhysicalStorageBuffer": "StorageBuffer16BitAccess",
    "Uniform": "UniformAndStorageBuffer16BitAccess",
    "PushConstant": "StoragePushConstant16",
    "Input": "StorageInputOutput16",
    "Output": "StorageInputOutput16",
}
_STORAGE_8 = {
    "StorageBuffer": "StorageBuffer8BitAccess",
    "PhysicalStorageBuffer": "StorageBuffer8BitAccess",
    "Uniform": "UniformAndStorageBuffer8BitAccess",
    "PushConstant": "StoragePushConstant8",
}
_STORAGE = {"Int8": _STORAGE_8, "Int16": _STORAGE_16, "Float16": _STORAGE_16}
_MOVES = frozenset(["OpLoad", "OpStore", "OpCopyObject", "OpFConvert", "OpSConvert", "OpUConvert"])

_FLOAT_ATOMICS = {"OpAtomicFAddEXT": "Add", "OpAtomicFMinEXT": "MinMax", "OpAtomicFMaxEXT": "MinMax"}
_STORAGE_IMAGE_DIMS = {"1D": "Image1D", "Rect": "ImageRect", "Buffer": "ImageBuffer"}
_WITHOUT_FORMAT = {
    "OpImageRead": "StorageImageReadWithoutFormat",
    "OpImageSparseRead": "StorageImageReadWithoutFormat",
    "OpImageWrite": "StorageImageWriteWithoutFormat",
}
_GROUP_OPERATIONS = {
    "Reduce": "GroupNonUniformArithmetic",
    "InclusiveScan": "GroupNonUniformArithmetic",
    "ExclusiveScan": "GroupNonUniformArithmetic",
    "ClusteredReduce": "GroupNonUniformClustered",
}
_INTEGER_DOTS = ("OpSDot", "OpUDot", "OpSUDot", "OpSDotAccSat", "OpUDotAccSat", "OpSUDotAccSat")
_VARIABLE_POINTERS = {
    "StorageBuffer": ("VariablePointers", "VariablePointersStorageBuffer"),
    "Workgroup": ("VariablePointers",),
}


def narrow_capabilities(type: Type) -> frozenset[str]:
    """The capabilities for computing with the 8- and 16-bit numbers in a type."""
    if type.kind in ("int", "float") and "floating_point_encoding" not in type.fields:
        capability = _NUMBERS.get((type.kind, type.width))
        return frozenset([capability] if capability in _STORAGE else [])
    parts = [] if type.kind in ("pointer", "image") else [*type.fields.values(), *(one.type for one in type.members)]
    return frozenset().union(*(part.narrow_capabilities for part in parts if isinstance(part, Type)))


def for_type(needs: RequirementTracker, type: Type) -> None:
    """Provide what declaring a type needs."""
    capabilities: Iterable[str] = ()
    if type.kind in ("int", "float"):
        capabilities = _number(needs, type)
    elif type.kind == "pointer":
        capabilities = _pointer(needs, type)
    elif type.kind == "image":
        capabilities = _image(needs, type)
    elif type.kind == "vector" and type.lanes not in (2, 3, 4):
        if type.lanes not in (8, 16):
            raise SpvbinError(f"a vector has 2, 3, 4, 8 or 16 components, not {type.lanes}")
        capabilities = ["Vector16"]
    elif type.kind == "OpTypeCooperativeMatrixKHR" and not needs.kernel:
        capabilities = ["VulkanMemoryModel"]
    for capability in capabilities:
        needs.capability(capability, f"the type {type}")


def for_arithmetic(needs: RequirementTracker, type: Type, user: str) -> None:
    """Provide full support for the narrow numbers in a type."""
    for capability in sorted(type.narrow_capabilities):
        needs.capability(capability, f"{user} on {type}")


def for_variable_pointer(needs: RequirementTracker, type: Type, user: str) -> None:
    """Provide what it takes to choose among pointers of this type at run time."""
    if not needs.kernel:
        needs.any_capability(_VARIABLE_POINTERS.get(type.storage_class or "", ()), f"{user} on {type}")


def for_unused_type(needs: RequirementTracker, type: Type) -> None:
    """A narrow number that was never used still needs some capability in order to be declared."""
    needs.any_capability(_declaring(*type.narrow_capabilities), f"the type {type}")


def for_instruction(needs: RequirementTracker, call: InstructionCall) -> None:
    """Provide what an instruction needs for the types that it is given."""
    opname = call.opname
    types = [argument.value.type for argument in call.arguments if isinstance(argument.value, Value)]
    for type in [*types, call.result_type] if call.result_type else types:
        if type.narrow_capabilities and (opname not in _MOVES or type.kind in ("struct", "array")):
            for_arithmetic(needs, type, opname)
    if opname in ("OpSelect", "OpPtrAccessChain") and call.result_type:
        for_variable_pointer(needs, call.result_type, opname)
    for capability in _by_operands(needs, call, types):
        needs.capability(capability, f"{opname} on {types[0]}" if types else opname)


def _by_operands(needs: RequirementTracker, call: InstructionCall, types: list[Type]) -> Iterable[str]:
    opname = call.opname
    if call.info.category == "Atomic" and types[0].kind == "pointer":
        yield from _atomic(opname, types[0].element)
    elif call.info.category == "Non-Uniform" and "GroupNonUniformArithmetic" in call.info.requirements.capabilities:
        yield _GROUP_OPERATIONS.get(call.fields()["operation"], "GroupNonUniformPartitionedEXT")
    elif opname in _WITHOUT_FORMAT and not needs.kernel:
        if types[0].fields["image_format"] == "Unknown" and types[0].fields["dim"] != "SubpassData":
            yield _WITHOUT_FORMAT[opname]
    elif opname in _INTEGER_DOTS:
        bytes_4 = (types[0].lanes, types[0].width) == (4, 8)
        yield "DotProductInput" + ("4x8BitPacked" if types[0].lanes == 1 else "4x8Bit" if bytes_4 else "All")
    elif opname == "OpDot" and types[0].scalar.fields.get("floating_point_encoding") == "BFloat16KHR":
        yield "BFloat16DotProductKHR"


def _atomic(opname: str, type: Type) -> Iterable[str]:
    if opname in _FLOAT_ATOMICS:
        yield "AtomicFloat16VectorNV" if type.lanes > 1 else f"AtomicFloat{type.width}{_FLOAT_ATOMICS[opname]}EXT"
    elif type.kind == "int" and type.width == 64:
        yield "Int64Atomics"


def _declaring(arithmetic: str) -> list[str]:
    return [arithmetic, *_STORAGE[arithmetic].values()]


def _number(needs: RequirementTracker, type: Type) -> Iterable[str]:
    if "floating_point_encoding" in type.fields:
        if type.width != (16 if type.fields["floating_point_encoding"] == "BFloat16KHR" else 8):
            raise SpvbinError(f"{type} does not have {type.width} bits")
        return
    if (type.kind, type.width) not in _NUMBERS:
        widths = ", ".join(str(width) for kind, width in _NUMBERS if kind == type.kind)
        raise SpvbinError(
            f"the width of {'an integer' if type.kind == 'int' else 'a float'} is one of {widths}, not {type.width}"
        )
    capability = _NUMBERS[type.kind, type.width]
    if capability in _STORAGE:
        needs.choose(_declaring(capability), f"the type {type}")
    elif capability:
        yield capability


def _pointer(needs: RequirementTracker, type: Type) -> Iterable[str]:
    block = type.element
    while block.kind in ("array", "runtime_array"):
        block = block.element
    storage_class = type.storage_class or ""
    if storage_class == "Uniform" and not block.has_decoration("Block"):
        storage_class = "StorageBuffer"  # A BufferBlock, or a part of a block whose own pointer has been seen to.
    for arithmetic in sorted(type.element.narrow_capabilities):
        yield arithmetic if needs.kernel else _STORAGE[arithmetic].get(storage_class, arithmetic)
    is_descriptor = (
        block.has_decoration("Block") or block.has_decoration("BufferBlock") or storage_class == "UniformConstant"
    )
    if type.element.kind == "runtime_array" and is_descriptor:
        yield "RuntimeDescriptorArray"


def _image(needs: RequirementTracker, type: Type) -> Iterable[str]:
    dim, storage, arrayed = type.fields["dim"], type.fields["sampled"] == 2, type.fields["arrayed"]
    if needs.kernel:
        yield "ImageReadWrite" if type.fields.get("access_qualifier") == "ReadWrite" else "ImageBasic"
        return
    if type.element.kind == "int" and type.element.width == 64:
        yield "Int64ImageEXT"
    if storage and dim in _STORAGE_IMAGE_DIMS:
        yield _STORAGE_IMAGE_DIMS[dim]
    if dim == "Cube" and arrayed:
        yield "ImageCubeArray" if storage else "SampledCubeArray"
    if storage and type.fields["ms"] and dim != "SubpassData":
        yield "StorageImageMultisample"
        if arrayed:
            yield "ImageMSArray"
