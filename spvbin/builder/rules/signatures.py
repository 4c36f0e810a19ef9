"""Type rules that fit in a table, as signatures such as `floats: T T -> bools`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

from spvbin.builder.arguments import BoundArgument, InstructionCall
from spvbin.builder.declarations import TypesAndConstants
from spvbin.builder.values import Entity, Type, Value
from spvbin.errors import SpvbinError

# Checks a call, turns its numbers into constants, and returns the result type if the operands tell it.
Rule = Callable[[TypesAndConstants, InstructionCall], Type | None]


class _Term(NamedTuple):
    """How an operand or result stands to T, the type that the instruction is used at."""

    wanted: str
    accepts: Callable[[TypesAndConstants, Type, Type], bool]
    default: Callable[[TypesAndConstants, Type], Type | None]


def _shape(type: Type) -> tuple[object, ...]:
    """What is left of a scalar, vector or cooperative matrix without its component type."""
    fields = list(type.fields.values())[1:] if type.scalar is not type else []
    return tuple(
        field.constant if isinstance(field, Value) and field.constant is not None else field for field in fields
    )


def _width(type: Type) -> tuple[int, str | None]:
    return type.width, type.scalar.fields.get("floating_point_encoding")


def _like(kind: str) -> Callable[[TypesAndConstants, Type, Type], bool]:
    return lambda _, t, found: found.scalar.kind == kind and _shape(found) == _shape(t)


def _exactly(wanted: str, make: Callable[[TypesAndConstants, Type], Type]) -> _Term:
    return _Term(wanted, lambda b, t, found: found is make(b, t), make)


_TERMS = {
    "T": _exactly("{T}", lambda _, t: t),
    "component": _exactly("the component type of {T}", lambda _, t: (t.element if t.kind == "matrix" else t).scalar),
    "bool": _exactly("a boolean", lambda b, _: b.boolean),
    "bools": _exactly("a boolean for each component of {T}", lambda b, t: b.scalar_or_vector(b.boolean, t.lanes)),
    "~T": _Term(
        "{T}, of either signedness", lambda b, t, f: _like("int")(b, t, f) and f.width == t.width, lambda _, t: t
    ),
    "int": _Term("an integer", lambda b, t, found: found.kind == "int", lambda b, _: b.u32),
    "float": _Term("a float", lambda b, t, found: found.kind == "float", lambda _, t: t.scalar),
    "ints": _Term(
        "an integer for each component of {T}", _like("int"), lambda _, t: t if t.scalar.kind == "int" else None
    ),
    "exponents": _Term(
        "an integer for each component of {T}", _like("int"), lambda b, t: b.scalar_or_vector(b.i32, t.lanes)
    ),
    "to-ints": _Term("an integer for each component of {T}", _like("int"), lambda _, t: None),
    "to-uints": _Term(
        "an unsigned integer for each component of {T}",
        lambda b, t, f: _like("int")(b, t, f) and not f.signed,
        lambda *_: None,
    ),
    "to-floats": _Term("a float for each component of {T}", _like("float"), lambda _, t: None),
    "ballot": _Term(
        "a vector of four 32-bit integers",
        lambda b, t, found: (found.scalar.kind, found.width, found.lanes) == ("int", 32, 4),
        lambda b, _: b.vector_type(b.u32, 4),
    ),
    "word": _Term("a 32-bit integer", lambda b, t, found: (found.kind, found.width) == ("int", 32), lambda b, _: b.u32),
    "vec2": _exactly("a vector of two f32", lambda b, _: b.vector_type(b.f32, 2)),
    "vec4": _exactly("a vector of four f32", lambda b, _: b.vector_type(b.f32, 4)),
    "pair": _Term(
        "a struct of two {T}",
        lambda _, t, found: [member.type for member in found.members] == [t, t],
        lambda b, t: b.struct_type([t, t]),
    ),
    "*T": _Term("a pointer", lambda b, t, found: found.kind == "pointer", lambda _, t: None),
}

_CLASSES: dict[str, Callable[[Type], bool]] = {
    "floats": lambda t: t.scalar.kind == "float",
    "integers": lambda t: t.scalar.kind == "int",
    "floats of 16 or 32 bits": lambda t: t.scalar.kind == "float" and t.width in (16, 32),
    "unsigned integers": lambda t: t.scalar.kind == "int" and not t.signed,
    "booleans": lambda t: t.scalar.kind == "bool",
    "numbers": lambda t: t.scalar.kind in ("int", "float"),
    "scalars or vectors": lambda t: t.scalar.kind in ("int", "float", "bool"),
    "vectors": lambda t: t.kind == "vector",
    "vectors of floats": lambda t: t.kind == "vector" and t.scalar.kind == "float",
    "vectors of three floats": lambda t: t.scalar.kind == "float" and t.lanes == 3,
    "vectors of booleans": lambda t: t.kind == "vector" and t.scalar.kind == "bool",
    "matrices": lambda t: t.kind == "matrix" or "Matrix" in t.kind,
    "square matrices": lambda t: t.kind == "matrix" and t.count == t.element.lanes,
    "values": lambda t: True,
}

_ORDERINGS = "LessThan GreaterThan LessThanEqual GreaterThanEqual"


def _each(prefixes: str, names: str) -> str:
    return " ".join(prefix + name for prefix in prefixes.split() for name in names.split())


# Scopes, memory semantics and literals are left out. Names without Op are those of GLSL.std.450 and OpenCL.std.
_SIGNATURES = {
    "floats: T T T -> T": (
        "OpFNegate OpFAdd OpFSub OpFMul OpFDiv OpFRem OpFMod OpFmaKHR OpQuantizeToF16 OpDPdx OpDPdy OpFwidth "
        f"{_each('OpDPdx OpDPdy OpFwidth', 'Fine Coarse')} {_each('OpGroupF', 'Add Min Max MulKHR')} "
        "Round RoundEven Trunc FAbs FSign Floor Ceil Fract Sqrt InverseSqrt FMin FMax FClamp FMix Step SmoothStep Fma "
        "Normalize FaceForward Reflect NMin NMax NClamp "
        "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 exp10 expm1 fabs floor "
        "fma fmax fmin fmod log log2 log10 log1p mad mix pow powr rint round rsqrt sin sinh sqrt tan tanh trunc"
    ),
    "floats of 16 or 32 bits: T T -> T": (
        "Radians Degrees Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh Atan2 Pow Exp Log Exp2 Log2"
    ),
    "vectors of three floats: T T -> T": "Cross",
    "values: vec2 -> word": _each("Pack", "Half2x16 Snorm2x16 Unorm2x16"),
    "values: vec4 -> word": _each("Pack", "Snorm4x8 Unorm4x8"),
    "values: word -> vec2": _each("Unpack", "Half2x16 Snorm2x16 Unorm2x16"),
    "values: word -> vec4": _each("Unpack", "Snorm4x8 Unorm4x8"),
    "unsigned integers: T T -> T": "OpUDiv OpUMod",
    "integers: ~T ~T ~T -> ~T": (
        "OpSNegate OpIAdd OpISub OpIMul OpSDiv OpSRem OpSMod OpNot OpBitwiseOr OpBitwiseXor OpBitwiseAnd "
        "SAbs SSign UMin SMin UMax SMax UClamp SClamp FindILsb FindSMsb FindUMsb s_abs s_max s_min u_max u_min clz ctz"
    ),
    "integers: T -> T": (
        f"OpBitReverse {_each('OpGroup', 'IAdd UMin SMin UMax SMax IMulKHR')} "
        + _each("OpGroupNonUniform", "IAdd IMul SMin UMin SMax UMax BitwiseAnd BitwiseOr BitwiseXor")
    ),
    "integers: T T -> pair": "OpIAddCarry OpISubBorrow OpUMulExtended OpSMulExtended",
    "integers: ~T ints -> ~T": "OpShiftLeftLogical OpShiftRightLogical OpShiftRightArithmetic",
    "integers: T -> ints": "OpBitCount",
    "integers: T T int int -> T": "OpBitFieldInsert",
    "integers: T int int -> T": "OpBitFieldSExtract OpBitFieldUExtract",
    "integers: ~T ~T -> bools": f"OpIEqual OpINotEqual {_each('OpU OpS', _ORDERINGS)}",
    "floats: T T -> bools": (
        f"{_each('OpFOrd OpFUnord', f'Equal NotEqual {_ORDERINGS}')} "
        "OpIsNan OpIsInf OpIsFinite OpIsNormal OpSignBitSet OpLessOrGreater OpOrdered OpUnordered"
    ),
    "booleans: T T -> T": _each("OpLogical", "Equal NotEqual Or And Not"),
    "vectors of booleans: T -> bool": "OpAny OpAll",
    "floats: T -> to-ints": "OpConvertFToS",
    "floats: T -> to-uints": "OpConvertFToU",
    "floats: T -> to-floats": "OpFConvert",
    "integers: T -> to-floats": "OpConvertSToF OpConvertUToF",
    "integers: T -> to-ints": "OpSConvert OpSatConvertSToU OpSatConvertUToS",
    "integers: T -> to-uints": "OpUConvert",
    "vectors of floats: T component -> T": "OpVectorTimesScalar",
    "matrices: T component -> T": "OpMatrixTimesScalar",
    "vectors of floats: T T -> component": "OpDot",
    "floats: T T -> component": "Length Distance",
    "floats: T T float -> T": "Refract",
    "floats: T exponents -> T": "Ldexp",
    "square matrices: T -> T": "MatrixInverse",
    "square matrices: T -> component": "Determinant",
    "vectors: T int -> component": "OpVectorExtractDynamic",
    "vectors: T component int -> T": "OpVectorInsertDynamic",
    "values: T -> T": "OpCopyObject",
    "numbers: *T T -> T": "OpAtomicLoad OpAtomicStore OpAtomicExchange",
    "integers: *T T T -> T": _each(
        "OpAtomic", "CompareExchange CompareExchangeWeak IIncrement IDecrement IAdd ISub SMin UMin SMax UMax And Or Xor"
    ),
    "floats: *T T -> T": "OpAtomicFAddEXT OpAtomicFMinEXT OpAtomicFMaxEXT",
    "values: *T T -> T": "OpLoad OpStore",
    "values: bool -> bool": "OpGroupNonUniformAll OpGroupNonUniformAny OpGroupAll OpGroupAny",
    "values: bool -> ballot": "OpGroupNonUniformBallot OpSubgroupBallotKHR",
    "values: ballot -> int": _each("OpGroupNonUniformBallot", "BitCount FindLSB FindMSB"),
    "values: ballot int -> bool": "OpGroupNonUniformInverseBallot OpGroupNonUniformBallotBitExtract",
    "values: -> bool": "OpGroupNonUniformElect",
    "scalars or vectors: T -> bool": "OpGroupNonUniformAllEqual",
    "scalars or vectors: T int int -> T": _each(
        "OpGroupNonUniform",
        "Broadcast BroadcastFirst Shuffle ShuffleXor ShuffleUp ShuffleDown QuadBroadcast QuadSwap RotateKHR",
    ),
    "floats: T -> T": _each("OpGroupNonUniform", "FAdd FMul FMin FMax"),
    "booleans: T -> T": _each("OpGroupNonUniformLogical", "And Or Xor"),
}


@cache
def signature_rules() -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    for signature, opnames in _SIGNATURES.items():
        class_name, _, terms = signature.partition(":")
        *operands, _, result = terms.split()
        rules |= dict.fromkeys(opnames.split(), partial(_check, class_name, operands, result))
    return rules


def value_of(
    builder: TypesAndConstants, call: InstructionCall, argument: BoundArgument, number_type: Type | None = None
) -> Value:
    """An operand as a value. A Python number becomes a constant, of `number_type` if there is one."""
    given = argument.value
    if not isinstance(given, Entity):
        argument.value = builder.constant(number_type, given) if number_type else builder.draft.number(given)
    if not isinstance(argument.value, Value):
        raise SpvbinError(f"{call.opname} takes a value as {argument.name}, not {given!r}")
    return argument.value


def mismatch(call: InstructionCall, name: str, wanted: object, found: object) -> SpvbinError:
    return SpvbinError(f"{call.opname}: {name} must be {wanted}, not {found}")


def expect(builder: TypesAndConstants, call: InstructionCall, argument: BoundArgument, wanted: Type) -> Value:
    value = value_of(builder, call, argument, wanted)
    if value.type is not wanted:
        raise mismatch(call, argument.name, wanted, value.type)
    return value


def _check(
    class_name: str, operands: Sequence[str], result: str, builder: TypesAndConstants, call: InstructionCall
) -> Type | None:
    pairs = list(zip(operands, call.ids(), strict=False))
    t = _used_at(builder, call, pairs, result)
    if not _CLASSES[class_name](t):
        raise SpvbinError(f"{call.opname} works on {class_name}, not {t}")
    for name, argument in pairs:
        term = _TERMS[name]
        number_type = None if isinstance(argument.value, Entity) else term.default(builder, t)
        if not term.accepts(builder, t, found := value_of(builder, call, argument, number_type).type):
            raise mismatch(call, argument.name, term.wanted.format(T=t), found)
    if not call.result_type:
        return _TERMS[result].default(builder, t)
    if not _TERMS[result].accepts(builder, t, call.result_type):
        raise mismatch(call, "the result", _TERMS[result].wanted.format(T=t), call.result_type)
    if call.opname in ("OpFConvert", "OpSConvert", "OpUConvert") and _width(call.result_type) == _width(t):
        raise SpvbinError(f"{call.opname} must change the width of {t}")
    return call.result_type


def _used_at(
    builder: TypesAndConstants, call: InstructionCall, pairs: Sequence[tuple[str, BoundArgument]], result: str
) -> Type:
    deciding = [argument for name, argument in pairs if name in ("T", "~T")]
    if pairs and pairs[0][0] == "*T":
        pointer = value_of(builder, call, pairs[0][1]).type
        if pointer.kind != "pointer":
            raise mismatch(call, pairs[0][1].name, "a pointer", pointer)
        return pointer.element
    for argument in deciding:
        if isinstance(argument.value, Value):
            return argument.value.type
    if call.result_type and result in ("T", "~T"):
        return call.result_type
    return value_of(builder, call, deciding[0]).type if deciding else builder.boolean
