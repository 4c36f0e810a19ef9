"""The dialect's operation for each instruction of a function, by the table of signatures."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from spvbin import grammar
from spvbin.abi.types import Type
from spvbin.compiler.dialect.decorations import to_attributes
from spvbin.compiler.dialect.limits import admit, holds_address
from spvbin.compiler.dialect.type_deserializer import TypeDeserializer, blaming, enumerant, zero
from spvbin.compiler.ir import spirv_types as spirv
from spvbin.compiler.ir.attributes import signed
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.mlir.rules.spirv import INITIALIZERS
from spvbin.compiler.mlir.signatures import (
    ArrayKind,
    AttributeField,
    EnumKind,
    OperationSignature,
    ValueField,
    dialect,
    find,
)
from spvbin.errors import Location, Source, SpvbinError
from spvbin.module import Instruction, Module

_Lookup = Callable[[int], Value]

_BINARY = Source("binary", "")

# The dialect lacks these, but has an operation that promises less and computes the same.
_STAND_INS = {"OpInBoundsAccessChain": "OpAccessChain"}
# With one operand, whose type is the result's, these do nothing. The dialect has no such forms.
_COPIES = ("OpCopyObject", "OpBitcast", "OpAccessChain", "OpInBoundsAccessChain")
_CONSTANTS = ("spirv.Constant", "spirv.mlir.referenceof", "spirv.SpecConstantOperation")


@cache
def _operation_names() -> dict[str | tuple[str, int], str]:
    """By an instruction's name, or by an extended set and a number in it."""
    names: dict[str | tuple[str, int], str] = {}
    for name, row in dialect("spirv").rows.items():
        if "extended" in row:
            names[row["extended"][0], row["extended"][1]] = name
        elif "instruction" in row and not name.startswith("spirv.ARM."):
            names[grammar.instruction(row["instruction"]).opname] = name
    return names


def _signature(key: str | tuple[str, int], shown: str) -> OperationSignature:
    if not (signature := find(_operation_names().get(key, ""))):
        raise SpvbinError(f"the dialect has no operation for {shown}")
    return signature


class ModuleContext:
    """What all functions of a module share. A location's offset is the position of an instruction."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.type = TypeDeserializer(module)
        self.symbols: dict[int, str] = {}
        self._positions = {one: position for position, one in enumerate(module)}

    def location(self, source: Instruction) -> Location:
        return Location(_BINARY, self._positions[source])

    def symbol(self, id: int) -> str:
        if id not in self.symbols:
            raise SpvbinError(f"%{id} is not a function or a global variable")
        return self.symbols[id]

    def named(self, value: Value, id: int) -> Value:
        value.name = self.module.name(id) or ""
        return value

    def decorate(self, op: Operation, id: int) -> None:
        if annotations := self.module.decorations(id):
            signature = find(op.name)
            op.attributes |= to_attributes(annotations, ["spec_id", *(signature.attributes if signature else ())])

    def import_name(self, instruction: Instruction) -> str:
        return str(self.module.definition(instruction.set).fields.get("name"))

    def is_debug_information(self, instruction: Instruction) -> bool:
        return instruction.opname in ("OpLine", "OpNoLine", "OpNop") or (
            instruction.opname.startswith("OpExtInst")
            and "set" in instruction.fields
            and "DebugInfo" in self.import_name(instruction)
        )


class InstructionTranslator:
    """Makes the operations of one function. Its constants and addresses are gathered in `prelude`, each once."""

    def __init__(self, context: ModuleContext) -> None:
        self.context = context
        self.prelude: list[Operation] = []
        self._imported: dict[int, Value] = {}
        self._literals: dict[tuple[Type, Any], Value] = {}

    def translate(self, one: Instruction, value_of: _Lookup, block: Block) -> Value | None:
        """Add to `block` what stands for an instruction that is no branch, and return its result."""
        context, out = self.context, block.operations
        if context.is_debug_information(one):
            return None
        type = context.type(one.result_type) if one.result_type else spirv.VOID
        location, types = context.location(one), [] if type == spirv.VOID else [type]
        if one.opname == "OpUndef":
            return self.literal(type, None, location) if types else None
        is_copy = one.opname in _COPIES and len(one.words) == 4 and not context.module.decorations(one["result"])
        if is_copy and (operand := value_of(one.words[3])).type == type:
            return operand
        if one.opname == "OpVariable":
            op = self._variable(one, type, value_of, out)
            result: Value | None = op.result
        elif one.opname == "OpFunctionCall":
            arguments, callee = map(value_of, one.arguments), context.symbol(one.function)
            out.append(op := Operation("spirv.FunctionCall", location, arguments, types, {"callee": callee}))
            result = op.result if types else None
        else:
            signature, operands = self._signature_and_operands(one)
            op = self._from_operands(signature, operands, types, value_of, location)
            result = admit(op, signature, out)
        context.decorate(op, one.result or 0)
        return result and context.named(result, one["result"])

    def imported(self, id: int) -> Value:
        """The value for an id that is defined outside functions."""
        if id not in self._imported:
            definition = self.context.module.definition(id)
            with blaming(definition):
                self._imported[id] = self._import(id, definition)
        return self._imported[id]

    def literal(self, type: Type, attribute: Any, location: Location) -> Value:
        """A spirv.Constant, or without an attribute a spirv.Undef."""
        if (type, attribute) not in self._literals:
            name, attributes = ("spirv.Undef", {}) if attribute is None else ("spirv.Constant", {"value": attribute})
            self._literals[type, attribute] = self._hoist(Operation(name, location, (), [type], attributes))
        return self._literals[type, attribute]

    def initialize(self, variable: Instruction) -> None:
        operands = self.imported(variable["result"]), self.imported(variable.initializer)
        self.prelude.append(Operation("spirv.Store", self.context.location(variable), operands))

    def new_variable(self, type: Type, location: Location) -> Value:
        return self._hoist(_variable(spirv.PointerType(type, "Function"), location))

    def _hoist(self, op: Operation) -> Value:
        self.prelude.append(op)
        return op.result

    def _import(self, id: int, definition: Instruction) -> Value:
        context, location = self.context, self.context.location(definition)
        if definition.result_type is None or definition.opname == "OpFunction":
            raise SpvbinError("the dialect cannot use it as a value")
        type = context.type(definition.result_type)
        if (attribute := context.type.attribute(id)) is not None or definition.opname == "OpUndef":
            return self.literal(type, attribute, location)
        if id in context.symbols:
            is_variable = definition.opname == "OpVariable"
            name, key = ("addressof", "variable") if is_variable else ("referenceof", "spec_const")
            reference = Operation(f"spirv.mlir.{name}", location, (), [type], {key: context.symbols[id]})
            return context.named(self._hoist(reference), id)
        match definition.opname:
            case "OpConstantComposite":
                return self._construct(type, [self.imported(part) for part in definition.constituents], location)
            case "OpConstantNull":
                return self._null(type, location)
            case "OpConstantCompositeReplicateEXT" if (part := context.type.attribute(definition.value)) is not None:
                return self._hoist(
                    Operation("spirv.EXT.ConstantCompositeReplicate", location, (), [type], {"value": part})
                )
            case "OpSpecConstantOp":
                return self._spec_constant_operation(definition, type)
        raise SpvbinError("the dialect has no such constant, or its definition does not dominate a use")

    def _construct(self, type: Type, parts: Iterable[Value], location: Location) -> Value:
        return self._hoist(Operation("spirv.CompositeConstruct", location, parts, [type]))

    def _null(self, type: Type, location: Location) -> Value:
        if (attribute := zero(type)) is not None:
            return self.literal(type, attribute, location)
        if isinstance(type, spirv.StructType):
            return self._construct(type, [self._null(member.type, location) for member in type.members], location)
        if isinstance(type, spirv.ArrayType | spirv.MatrixType):
            return self._construct(type, [self._null(spirv.member_type(type, 0), location)] * type.count, location)
        raise SpvbinError(f"the dialect has no null {type}")

    def _spec_constant_operation(self, definition: Instruction, type: Type) -> Value:
        location, opname = self.context.location(definition), f"Op{definition.operation.name}"
        signature = _signature(opname, opname)
        wrapped = self._from_operands(signature, _flat(definition.parameters), [type], self.imported, location)
        # It can hold no cast, so one that mixes signed and unsigned operands is computed when the function runs.
        operations: list[Operation] = []
        result = admit(wrapped, signature, operations)
        is_constant = all(operand.made_by(*_CONSTANTS) for operand in wrapped.operands)
        if result and not (len(operations) == 1 and is_constant):
            self.prelude += operations
            return result
        body = Block((), [wrapped, Operation("spirv.mlir.yield", location, wrapped.results)])
        return self._hoist(Operation("spirv.SpecConstantOperation", location, (), [type], regions=[[body]]))

    def _variable(self, one: Instruction, type: Type, value_of: _Lookup, out: list[Operation]) -> Operation:
        location = self.context.location(one)
        is_restrict = bool(self.context.module.decoration(one["result"], "RestrictPointer"))
        out.append(op := _variable(type, location, is_restrict=is_restrict))
        if one.initializer:
            initializer = value_of(one.initializer)
            if initializer.made_by(*INITIALIZERS):
                op.operands.append(initializer)
            else:
                out.append(Operation("spirv.Store", location, [*op.results, initializer]))
        return op

    def _signature_and_operands(self, one: Instruction) -> tuple[OperationSignature, list[Any]]:
        if one.opname == "OpExtInst":
            import_name = self.context.import_name(one)
            shown = f"{import_name} {one.extended.opname if one.extended else one.instruction}"
            return _signature((import_name, one.instruction), shown), list(one.operands)
        # The storage class of an explicit cast is that of its result.
        fields = [value for name, value in one.fields.items() if name not in ("result_type", "result", "storage")]
        return _signature(_STAND_INS.get(one.opname, one.opname), "it"), _flat([*fields, one.extra])

    def _from_operands(
        self,
        signature: OperationSignature,
        operands: list[Any],
        types: Sequence[Type],
        value_of: _Lookup,
        location: Location,
    ) -> Operation:
        """Assign an instruction's operands to the operands and attributes that the signature lists in their order."""
        op, flags = Operation(signature.name, location, (), types), frozenset[str]()
        for argument in signature.arguments:
            if isinstance(argument, ValueField):
                count = len(operands) if argument.quantifier == "*" else 1
                op.operands += map(value_of, operands[:count])
            elif isinstance(argument.kind, ArrayKind):
                count = len(operands)
                op.attributes[argument.name] = tuple(signed(number, 32) for number in operands)
            else:
                count = int(bool(operands) and (argument.kind != "i32" or "Aligned" in flags))
                if count and ((value := self._attribute(argument, operands[0])) != frozenset() or argument.optional):
                    op.attributes[argument.name] = value
                flags = op.get(argument.name) if isinstance(op.get(argument.name), frozenset) else frozenset()
            del operands[:count]
        if operands:
            raise SpvbinError(f"{signature.name} has no place for its last operand")
        return op

    def _attribute(self, attribute: AttributeField, operand: Any) -> Any:
        if isinstance(attribute.kind, EnumKind):
            is_literal = isinstance(operand, enum.IntEnum | enum.IntFlag)  # A scope is the id of a constant.
            number = int(operand) if is_literal else self.context.type.integer(operand)
            return enumerant(attribute.kind.name.removeprefix("spirv."), number)
        if attribute.kind not in ("type", "i32"):
            raise SpvbinError("it is not allowed inside a function")
        return self.context.type(operand) if attribute.kind == "type" else signed(operand, 32)


def _variable(pointer: Type, location: Location, *, is_restrict: bool = False) -> Operation:
    aliasing = {"aliased_pointer": True} if holds_address(pointer) and not is_restrict else {}
    return Operation("spirv.Variable", location, (), [pointer], {"storage_class": "Function", **aliasing})


def _flat(fields: Iterable[Any]) -> list[Any]:
    return [one for field in fields if field is not None for one in (field if isinstance(field, tuple) else [field])]
