"""The spirv dialect. The builder checks the rest, as it does for any instruction."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

from spvbin.abi.types import FloatType, IntegerType, ScalarType, Type, VectorType, shaped_like
from spvbin.compiler.ir.attributes import Verbatim
from spvbin.compiler.ir.core import Value
from spvbin.compiler.ir.spirv_types import (
    ArrayType,
    CooperativeMatrixType,
    MatrixType,
    PointerType,
    StructType,
    member_type,
)
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.constraints import element_of
from spvbin.compiler.mlir.rules.checker import (
    Checker,
    RuleBook,
    check_call,
    check_dialect_attribute,
    check_function,
    check_return,
)
from spvbin.compiler.mlir.signatures import dialect, has_trait
from spvbin.errors import SpvbinError

INITIALIZERS = ("spirv.Constant", "spirv.mlir.referenceof", "spirv.mlir.addressof")
"""What may give a variable in a function its first value."""

rules = RuleBook("spirv")
rules("FunctionCall")(check_call)
rules("Return", "ReturnValue")(check_return)


@rules("module")
def _module(check: Checker) -> None:
    for op in check.op.body.operations:
        if not op.name.startswith("spirv."):
            raise op.error(f"a spirv.module holds only operations of the spirv dialect, not {op.name}")
    if (triple := check.op.get("vce_triple")) is not None and getattr(triple, "name", "") != "spirv.vce":
        raise SpvbinError("`requires` takes a #spirv.vce<...>")


@rules("func")
def _function(check: Checker) -> None:
    check_dialect_attribute(check.op.attributes, "linkage_attributes")
    if len(check_function(check).results) > 1:
        raise SpvbinError("it cannot have more than one result")
    for op in check.op.walk():
        if not op.name.startswith("spirv."):
            raise op.error(f"a spirv.func holds only operations of the spirv dialect, not {op.name}")


@rules("EntryPoint", "ExecutionMode")
def _entry_point(check: Checker) -> None:
    check.symbol(check.op["fn"], "spirv.func")
    for variable in check.declared("interface", ()):
        check.symbol("::".join(variable.path), "spirv.GlobalVariable")


@rules("GlobalVariable")
def _global_variable(check: Checker) -> None:
    op = check.op
    check_dialect_attribute(op.attributes, "linkage_attributes")
    if not isinstance(op["type"], PointerType) or op["type"].storage_class in ("Function", "Generic"):
        raise SpvbinError(f"its type must be a pointer, in neither Function nor Generic storage, not {op['type']}")
    if "initializer" in op.attributes:
        check.symbol(op["initializer"], "spirv.GlobalVariable", *_SPECIALIZATION_CONSTANTS)


_SPECIALIZATION_CONSTANTS = (
    "spirv.SpecConstant",
    "spirv.SpecConstantComposite",
    "spirv.EXT.SpecConstantCompositeReplicate",
)


def _symbol_type(check: Checker, name: str, *kinds: str) -> Type:
    op = check.symbol(name, *kinds)
    type: Type = op["default_value"].type if op.name == "spirv.SpecConstant" else op["type"]
    return type


@rules("mlir.addressof")
def _address_of(check: Checker) -> None:
    check.match("its type", check.op.results, [_symbol_type(check, check.op["variable"], "spirv.GlobalVariable")])


@rules("mlir.referenceof")
def _reference_of(check: Checker) -> None:
    check.match("its type", check.op.results, [_symbol_type(check, check.op["spec_const"], *_SPECIALIZATION_CONSTANTS)])


@rules("SpecConstant")
def _specialization_constant(check: Checker) -> None:
    if check.op.get("spec_id", 0) < 0:
        raise SpvbinError("spec_id cannot be negative")
    if not isinstance(type := check.op["default_value"].type, IntegerType | FloatType):
        raise SpvbinError(f"its default must be a boolean, an integer or a float, not {type}")
    _check_constant(check.op["default_value"], type)


def _member_count(type: Type) -> int:
    """How many values make up a composite."""
    match type:
        case StructType():
            return len(type.members)
        case ArrayType(count) | MatrixType(count) | VectorType((count,)):
            return count
        case CooperativeMatrixType():
            return 1
    raise SpvbinError(f"{type} is no composite of known length")


def _check_members(check: Checker, found: Sequence[Value | Type], composite: Type) -> None:
    check.count("constituent", found, _member_count(composite))
    check.match("its constituents", found, [member_type(composite, index) for index in range(len(found))])


@rules("SpecConstantComposite")
def _specialization_composite(check: Checker) -> None:
    names = ["::".join(symbol.path) for symbol in check.op["constituents"]]
    _check_members(check, [_symbol_type(check, name, *_SPECIALIZATION_CONSTANTS) for name in names], check.op["type"])


@rules("EXT.SpecConstantCompositeReplicate")
def _replicated_specialization(check: Checker) -> None:
    part = _symbol_type(check, "::".join(check.op["constituent"].path), *_SPECIALIZATION_CONSTANTS)
    check.match("its constituent", [part], [member_type(check.op["type"], 0)])


@rules("SpecConstantOperation")
def _specialization_operation(check: Checker) -> None:
    body = check.op.body
    check.count("operation", body.operations, 2)
    check.yields(body, "spirv.mlir.yield", check.op.results)
    if not has_trait(body.operations[0].name, "UsableInSpecConstantOp"):
        raise SpvbinError(f"it cannot wrap {body.operations[0].name}")


def _check_constant(value: Any, type: Type) -> None:
    if value.__class__ is tuple:
        if len(value) != _member_count(type):
            raise SpvbinError(f"a list of {len(value)} is no value of {type}")
        for index, item in enumerate(value):
            _check_constant(item, member_type(type, index))
    elif isinstance(value, Verbatim):
        raise SpvbinError(f"a constant of {value.type} in this form is not supported")
    elif value.type != type:
        count, element = 1, type
        while isinstance(element, ArrayType | MatrixType):
            count, element = count * element.count, member_type(element, 0)
        if isinstance(element, VectorType):
            count, element = count * element.count, element.element
        is_tensor = isinstance(value.type, TensorType)
        if not is_tensor or prod(size or 0 for size in value.type.shape) != count or value.type.element != element:
            raise SpvbinError(f"a constant of {value.type} is no value of {type}")


@rules("Constant")
def _constant(check: Checker) -> None:
    _check_constant(check.op["value"], check.op.result.type)


@rules("EXT.ConstantCompositeReplicate")
def _replicated_constant(check: Checker) -> None:
    value, part = check.op["value"], member_type(check.op.result.type, 0)
    while not isinstance(value, tuple) and value.type != part and not isinstance(part, ScalarType):
        part = member_type(part, 0)
    _check_constant(value, part)


@rules("Variable")
def _variable(check: Checker) -> None:
    pointer = check.type("pointer")
    if {pointer.storage_class, check.op["storage_class"]} != {"Function"}:
        raise SpvbinError("it must be in Function storage; use spirv.GlobalVariable for any other")
    for value in check["initializer"]:
        if not value.made_by(*INITIALIZERS):
            raise SpvbinError("its initializer must be a constant or a global variable")


@rules("Load", "Store", "CopyMemory")
def _access(check: Checker) -> None:
    op = check.op
    first, second = op.operands + op.results
    other = second.typed(PointerType).pointee if op.name == "spirv.CopyMemory" else second
    check.match("the value", [other], [first.typed(PointerType).pointee])
    for prefix in ("", "source_"):
        if ("Aligned" in check.declared(f"{prefix}memory_access", ())) != bool(check.declared(f"{prefix}alignment", 0)):
            raise SpvbinError("an alignment and the memory access Aligned go together")


@rules("AccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")
def _access_chain(check: Checker) -> None:
    def step(type: Type, index: Value) -> Type:
        constant = index.made_by("spirv.Constant") if isinstance(type, StructType) else None
        return member_type(type, constant["value"].value if constant else None)

    base = check.type("base_ptr")
    pointee = reduce(step, check["indices"], base.pointee)
    check.match("its result", check.op.results, [PointerType(pointee, base.storage_class)])


@rules("CompositeExtract", "CompositeInsert")
def _composite_part(check: Checker) -> None:
    if not check.op["indices"]:
        raise SpvbinError("it needs at least one index")
    part = reduce(member_type, check.op["indices"], check.type("composite"))
    check.match("the part", check.values.get("object", check.op.results), [part])
    if check.op.name == "spirv.CompositeInsert":
        check.match("its result", check.op.results, check["composite"])


@rules("CompositeConstruct")
def _composite_construct(check: Checker) -> None:
    type, parts = check.op.result.type, check.types("constituents")
    if isinstance(type, VectorType):  # Its constituents may be vectors too.
        parts = [element_of(part) for part in parts for _ in range(part.count if isinstance(part, VectorType) else 1)]
    _check_members(check, parts, type)


@rules("VectorShuffle")
def _vector_shuffle(check: Checker) -> None:
    result, lanes = check.type("result"), check.type("vector1").count + check.type("vector2").count
    check.count("component", check.op["components"], result.count)
    if not all(-1 <= component < lanes for component in check.op["components"]):
        raise SpvbinError(f"a component is from 0 to {lanes - 1}, or -1")


@rules("IAddCarry", "ISubBorrow", "SMulExtended", "UMulExtended")
def _extended(check: Checker) -> None:
    check.match("its second operand", check["operand2"], check["operand1"])
    _check_members(check, check.op.operands, check.op.result.type)


@rules("GL.FrexpStruct")
def _frexp(check: Checker) -> None:
    operand, result = check.type("operand"), check.type("result")
    sign = getattr(element_of(member_type(result, 1)), "sign", "")  # The exponent may have any.
    _check_members(check, [operand, shaped_like(operand, IntegerType(32, sign))], result)


@rules("PtrCastToGeneric", "GenericCastToPtr", "GenericCastToPtrExplicit")
def _generic_cast(check: Checker) -> None:
    specific, generic = check.type("pointer"), check.type("result")
    if check.op.name != "spirv.PtrCastToGeneric":
        specific, generic = generic, specific
    check.match("the generic pointer", [generic], [PointerType(specific.pointee, "Generic")])
    if specific.storage_class not in ("Workgroup", "CrossWorkgroup", "Function"):
        raise SpvbinError(f"{specific} must be in Workgroup, CrossWorkgroup or Function storage")


@rules("INTEL.SubgroupBlockRead", "INTEL.SubgroupBlockWrite")
def _block_access(check: Checker) -> None:
    check.match("the value's scalars", [element_of(check.type("value"))], [check.type("ptr").pointee])


@rules("SDot", "SUDot", "UDot", "SDotAccSat", "SUDotAccSat", "UDotAccSat")
def _integer_dot(check: Checker) -> None:
    factor = check.type("vector1")
    packed = not isinstance(factor, VectorType)
    if packed != ("format" in check.op.attributes) or (packed and factor.width != 32):
        raise SpvbinError("it takes vectors, or integers of 32 bits and a packed vector format")
    if not packed and check.type("result").width < factor.element.width:
        raise SpvbinError(f"its result cannot be narrower than {factor.element}")


@rules(*(name[6:] for name, row in dialect("spirv").rows.items() if "$cluster_size" in row.get("format", "")))
def _clustered(check: Checker) -> None:
    for size in check["cluster_size"]:
        if not (constant := size.made_by("spirv.Constant")) or constant["value"].bits[0].bit_count() != 1:
            raise SpvbinError("its cluster size must be a constant power of two")


@rules("KHR.CooperativeMatrixLength")
def _matrix_length(check: Checker) -> None:
    if not isinstance(type := check.op["cooperative_matrix_type"], CooperativeMatrixType):
        raise SpvbinError(f"expected a cooperative matrix, found {type}")


@rules("KHR.CooperativeMatrixMulAdd")
def _matrix_product(check: Checker) -> None:
    a, b, c = (check.type(name) for name in "abc")
    if (a.use, b.use, c.use) != ("MatrixA", "MatrixB", "MatrixAcc") or not a.scope == b.scope == c.scope:
        raise SpvbinError("it takes a MatrixA, a MatrixB and a MatrixAcc of one scope")
    if a.shape[1] != b.shape[0] or c.shape != (a.shape[0], b.shape[1]):
        raise SpvbinError("it takes matrices of M x K, K x N and M x N")


@rules("mlir.selection", "mlir.loop")
def _structured(check: Checker) -> None:
    """A header, any blocks, for a loop a continue block, and then a block that only merges."""
    blocks, is_loop = check.op.blocks, check.op.name == "spirv.mlir.loop"
    if not blocks:
        check.count("result", check.op.results, 0)
        return
    if len(blocks) < (4 if is_loop else 2) or len(blocks[-1].operations) != 1:
        parts = "an entry block, a header, a continue block" if is_loop else "a header"
        raise SpvbinError(f"it needs {parts} and, last, a block that holds only spirv.mlir.merge")
    check.arguments(blocks[0], [])
    check.yields(blocks[-1], "spirv.mlir.merge", check.op.results)
    for block in blocks[:-1]:
        if block.terminator.name == "spirv.mlir.merge":
            raise block.terminator.error("spirv.mlir.merge belongs in the last block alone")
    if is_loop:
        entry, header, *_, latch, _ = blocks
        if [(op.name, op.successors) for op in entry.operations] != [("spirv.Branch", (header,))]:
            raise SpvbinError("its first block must only branch to the second, the header")
        if [block for block in blocks[1:] if header in block.terminator.successors] != [latch]:
            raise SpvbinError("its second to last block, and no other, must branch back to the header")
