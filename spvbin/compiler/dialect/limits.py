"""Where MLIR 22 is stricter than SPIR-V: operations are adapted if that keeps their meaning, and refused if not."""

from __future__ import annotations

from spvbin import grammar
from spvbin.abi.types import IntegerType, Type, VectorType
from spvbin.compiler.ir.core import Operation, Value
from spvbin.compiler.ir.spirv_types import ArrayType, PointerType
from spvbin.compiler.mlir.constraints import holds
from spvbin.compiler.mlir.signatures import OperationParts, OperationSignature
from spvbin.errors import SpvbinError

# MLIR checks these in C++, so its table of signatures does not have them.
_NEVER_SIGNED = {
    "spirv.ConvertUToPtr": "operand",
    "spirv.ConvertPtrToU": "result",
    "spirv.GroupNonUniformShuffle": "id",
    "spirv.GroupNonUniformShuffleXor": "mask",
    "spirv.GroupNonUniformShuffleUp": "delta",
    "spirv.GroupNonUniformShuffleDown": "delta",
}
_OF_ONE_TYPE = ("spirv.GL.SClamp", "spirv.GL.UClamp")
_INTEGER_DOTS = ("spirv.SDot", "spirv.UDot", "spirv.SUDot")


def admit(op: Operation, signature: OperationSignature, out: list[Operation]) -> Value | None:
    """Add `op` to `out` in a form that MLIR accepts, and return the value that stands for its result."""
    if "image_operands" in op.attributes:
        _limit_image_operands(op)
    parts = OperationParts(op, signature)
    _check(parts)
    wanted = _wanted_types(parts)

    def cast(value: Value, type: Type) -> Value:
        if value.type == type or _signless(value.type) != _signless(type):
            return value
        out.append(Operation("spirv.Bitcast", op.location, [value], [type]))
        return out[-1].result

    named = [(field.name, value) for field in signature.operands for value in parts[field.name]]
    op.operands = [cast(value, wanted.get(name, value.type)) for name, value in named]
    out.append(op)
    if not op.results:
        return None
    declared, made = op.result.type, wanted.get(signature.results[0].name, op.result.type)
    op.result.type = made if _signless(made) == _signless(declared) else declared
    return cast(op.result, declared)


def holds_address(pointer: Type) -> bool:
    """Whether it points to a buffer address or an array of them. MLIR wants that called aliased or restrict."""
    held = getattr(pointer, "pointee", None)
    return _is_address(held.element if isinstance(held, ArrayType) else held)


def aliasing_default(parameter: Type) -> str | None:
    """The decoration that promises nothing, for a parameter that MLIR wants called aliased or restrict."""
    if holds_address(parameter):
        return "AliasedPointer" if _is_address(getattr(parameter, "pointee", None)) else "Aliased"
    return "Aliased" if _is_address(parameter) else None


def _is_address(type: Type | None) -> bool:
    return isinstance(type, PointerType) and type.storage_class == "PhysicalStorageBuffer"


def _limit_image_operands(op: Operation) -> None:
    """MLIR takes values only for Bias, Grad and Lod, and no Lod in a fetch, where 0 is the same as none."""
    flags = op["image_operands"]
    if op.name == "spirv.ImageFetch" and "Lod" in flags and list(map(_constant, op.operands[2:])) == [0]:
        del op.attributes["image_operands"], op.operands[2]
        if flags := flags - {"Lod"}:
            op.attributes["image_operands"] = flags
    allowed = ("Bias", "Grad", "Lod") if "Sample" in op.name else ()
    for name in sorted(flags):
        if name not in allowed and grammar.kind("ImageOperands").enumerant(name).parameters:
            raise SpvbinError(f"the dialect cannot express the image operand {name}")


def _check(parts: OperationParts) -> None:
    op = parts.op
    for name in ("cluster_size", "id") if op.name.endswith("Broadcast") else ("cluster_size",):
        if any(_constant(value) is None for value in parts.values.get(name, ())):
            raise SpvbinError(f"the dialect needs a plain constant as its {name}")
    if "Group" in op.name and op.get("execution_scope", "Subgroup") not in ("Workgroup", "Subgroup"):
        raise SpvbinError("the dialect needs its scope to be Workgroup or Subgroup")
    if op.name == "spirv.Bitcast" and len({isinstance(v.type, PointerType) for v in op.operands + op.results}) > 1:
        raise SpvbinError("the dialect cannot cast between a pointer and a number")
    if op.name.startswith(_INTEGER_DOTS) and _bits(op.result.type) < _bits(op.left.type):
        raise SpvbinError("the dialect needs its result to be as wide as a whole operand")


def _wanted_types(parts: OperationParts) -> dict[str, Type]:
    """The type for each operand or result whose signedness may have to change."""
    signature, wanted = parts.signature, {}
    for field in [*signature.operands, *signature.results]:
        for value in parts[field.name]:
            if field.name == _NEVER_SIGNED.get(signature.name) or not holds(field.constraint, value.type):
                wanted[field.name] = _signless(value.type)
    for group in [list(parts.values)] if signature.name in _OF_ONE_TYPE else signature.same:
        present = [name for name in group if len(parts.values.get(name, ())) == 1]
        # The last of a group is the result, if that is in it.
        wanted |= {name: wanted.get(present[-1], parts.type(present[-1])) for name in present}
    return wanted


def _constant(value: Value) -> object:
    constant = value.made_by("spirv.Constant")
    return getattr(constant["value"], "value", None) if constant else None


def _bits(type: Type) -> int:
    return type.count * _bits(type.element) if isinstance(type, VectorType) else getattr(type, "width", 0)


def _signless(type: Type) -> Type:
    if isinstance(type, VectorType):
        return VectorType(type.shape, _signless(type.element))
    return IntegerType(type.width) if isinstance(type, IntegerType) else type
