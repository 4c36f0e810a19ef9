"""The spirv dialect."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

from spvbin.abi.types import I32, Type
from spvbin.compiler.ir.attributes import SymbolRef
from spvbin.compiler.ir.core import Block, Operation
from spvbin.compiler.ir.spirv_types import PointerType, member_type
from spvbin.compiler.ir.types import TensorType
from spvbin.compiler.mlir.constraints import element_of
from spvbin.compiler.mlir.declared_attributes import convert, read_custom
from spvbin.compiler.mlir.format_elements import Directive, Inference, OperationLine, types_of
from spvbin.compiler.mlir.literals import quote
from spvbin.compiler.mlir.operation_state import OperationState
from spvbin.compiler.mlir.parser import Parser
from spvbin.compiler.mlir.signatures import EnumKind, OperationParts
from spvbin.compiler.mlir.spelling import commas, spell
from spvbin.compiler.mlir.spirv_attributes import enumerant
from spvbin.errors import SpvbinError, located

_ACCESS = "custom<MemoryOperands>($memory_access, $alignment)"
_TARGET = "${0}Target (`(` ${0}TargetOperands^ `:` type(${0}TargetOperands) `)`)?"

FORMATS = {
    **dict.fromkeys(["spirv.ARM.Graph", "spirv.ARM.GraphEntryPoint"], ""),
    **{f"spirv.GL.{name}": "operands attr-dict `:` type($result)" for name in ("FClamp", "Fma", "SClamp", "UClamp")},
    **{
        f"spirv.{name}": "attr-dict operands `:` type($result) custom<Halves>()"
        for name in ("IAddCarry", "ISubBorrow", "SMulExtended", "UMulExtended")
    },
    **{
        f"spirv.mlir.{name}": f"""(`control` `(` custom<BareEnumerant>(${name}_control)^ `)`)?
            (`->` type($results)^)? $body"""
        for name in ("loop", "selection")
    },
    "spirv.BranchConditional": f"""$condition custom<Weights>($branch_weights)
        `,` {_TARGET.format("true")} `,` {_TARGET.format("false")}""",
    "spirv.CompositeExtract": "$composite `` $indices `:` type($composite) custom<ComponentType>()",
    "spirv.CompositeInsert": """$object `,` $composite `` $indices `:` type($object)
        `into` type($result) custom<SameType>($composite, $result)""",
    "spirv.Constant": "custom<ConstantValue>($value)",
    "spirv.CopyMemory": f"""custom<Pointer>($target) `,` custom<Pointer>($source) {_ACCESS}
        (`,` custom<MemoryOperands>($source_memory_access, $source_alignment)^)? `:` custom<Pointee>() attr-dict""",
    "spirv.EXT.SpecConstantCompositeReplicate": "$sym_name ` ` `(` $constituent `)` `:` $type",
    "spirv.EntryPoint": "custom<QuotedEnumerant>($execution_model) $fn custom<TrailingList>($interface)",
    "spirv.ExecutionMode": "$fn custom<QuotedEnumerant>($execution_mode) custom<TrailingList>($values)",
    "spirv.GlobalVariable": """$sym_name (`initializer` `(` $initializer^ `)`)?
        custom<BindingOrBuiltIn>() attr-dict `:` $type""",
    "spirv.INTEL.SubgroupBlockWrite": "custom<BlockPointer>($ptr) `,` $value `:` custom<BlockType>()",
    "spirv.Load": f"custom<Pointer>($ptr) {_ACCESS} attr-dict `:` custom<Pointee>($value)",
    "spirv.SpecConstant": "$sym_name (`spec_id` `(` $spec_id^ `)`)? `=` $default_value",
    "spirv.SpecConstantComposite": "$sym_name custom<Constituents>($constituents) `:` $type",
    "spirv.SpecConstantOperation": "`wraps` custom<Wrapped>()",
    "spirv.Store": f"custom<Pointer>($ptr) `,` $value {_ACCESS} `:` custom<Pointee>($value) attr-dict",
    "spirv.Variable": """(`init` `(` $initializer^ `)`)? custom<BindingOrBuiltIn>() attr-dict
        `:` type($pointer) custom<Storage>($storage_class)""",
    "spirv.func": """$sym_name custom<FunctionSignature>() custom<QuotedEnumerant>($function_control)
        attr-dict-with-keyword ($body^)?""",
    "spirv.module": """($sym_name^)? custom<BareEnumerant>($addressing_model) custom<BareEnumerant>($memory_model)
        (`requires` $vce_triple^)? attr-dict-with-keyword $body""",
}


class BareEnumerant(Directive):
    """An enumerant without the brackets that its attribute has. Several flags stand in quotes."""

    def read(self, parser: Parser, state: OperationState) -> None:
        with located(parser.location):
            state.attributes[self.names[0]] = convert(state.signature.attributes[self.names[0]].kind, parser.name())

    def text(self, line: OperationLine) -> str:
        enum = line.parts.signature.attributes[self.names[0]].kind
        assert isinstance(enum, EnumKind)
        return enum.spell(line.op.get(self.names[0], ()))

    def write(self, line: OperationLine) -> None:
        line.add(quote(text) if "|" in (text := self.text(line)) else text)

    def is_present(self, parts: OperationParts) -> bool:
        return self.names[0] in parts.op.attributes


class QuotedEnumerant(BareEnumerant):
    def write(self, line: OperationLine) -> None:
        line.add(quote(self.text(line)))


class MemoryOperands(BareEnumerant):
    """`["Volatile|Aligned", 4]`. Image operands have the same form, without a number."""

    def read(self, parser: Parser, state: OperationState) -> None:
        if parser.accept("["):
            super().read(parser, state)
            if "Aligned" in state.attributes[self.names[0]]:
                parser.expect(",")
                state.attributes[self.names[1]] = read_custom(parser, "i32")
            parser.expect("]")

    def write(self, line: OperationLine) -> None:
        if (flags := line.op.get(self.names[0])) is not None:
            alignment = f", {line.op[self.names[1]]}" if "Aligned" in flags else ""
            line.add(f"[{quote(self.text(line))}{alignment}]")


ImageOperands = MemoryOperands


class Pointer(Directive):
    """`"Function" %pointer`. What it points to comes later."""

    def read(self, parser: Parser, state: OperationState) -> None:
        state.types[self.names[0]] = [PointerType(I32, enumerant(parser, "storage_class"))]
        state.uses[self.names[0]] = [parser.use()]

    def write(self, line: OperationLine) -> None:
        line.add(quote(line.parts.type(self.names[0]).storage_class), line.values(self.names[0]))


def _point_to(state: OperationState, pointee: Type) -> None:
    for types in state.types.values():
        assert isinstance(types[0], PointerType)
        types[0] = PointerType(pointee, types[0].storage_class)


class Pointee(Directive):
    """The type that the pointers so far point to, and that the parameter has."""

    def read(self, parser: Parser, state: OperationState) -> None:
        _point_to(state, type := parser.type())
        state.types |= {name: [type] for name in self.names}

    def write(self, line: OperationLine) -> None:
        line.add(str(line.op.operands[0].typed(PointerType).pointee))


class BlockPointer(Pointer):
    """MLIR's parser demands the storage class here, but its printer leaves it out."""

    def read(self, parser: Parser, state: OperationState) -> None:
        if parser.peek("%"):
            state.uses["ptr"] = [parser.use()]
        else:
            super().read(parser, state)


class BlockType(Directive):
    """The value's type. The pointer is to one of its scalars."""

    def read(self, parser: Parser, state: OperationState) -> None:
        type = parser.type()
        _point_to(state, element_of(type))
        state.types["value"] = [type]

    def write(self, line: OperationLine) -> None:
        line.add(str(line.parts.type("value")))


class Storage(Inference):
    def read(self, parser: Parser, state: OperationState) -> None:
        if not isinstance(pointer := state.types["pointer"][0], PointerType):
            raise SpvbinError(f"a variable's type is a pointer, not {pointer}")
        state.attributes["storage_class"] = pointer.storage_class
        state.types["initializer"] = [pointer.pointee] * len(state.uses["initializer"])


class ComponentType(Inference):
    def read(self, parser: Parser, state: OperationState) -> None:
        state.types["component"] = [reduce(member_type, state.attributes["indices"], state.types["composite"][0])]


class Halves(Inference):
    def read(self, parser: Parser, state: OperationState) -> None:
        state.types["operand1"] = state.types["operand2"] = [member_type(state.types["result"][0], 0)]


class BindingOrBuiltIn(Directive):
    """`bind(0, 1)` or `built_in("Position")`."""

    def spells(self, parts: OperationParts) -> Iterable[str]:
        slot = {"descriptor_set", "binding"}
        return slot if slot.issubset(parts.op.attributes) else ["built_in"]

    def read(self, parser: Parser, state: OperationState) -> None:
        if parser.accept("bind"):
            start, slot = parser.location, parser.enclosed("()", lambda: read_custom(parser, "integer"))
            if len(slot) != 2:
                raise parser.error("expected (set, binding)", start)
            state.attributes["descriptor_set"], state.attributes["binding"] = slot
        elif parser.accept("built_in"):
            parser.expect("(")
            state.attributes["built_in"] = enumerant(parser, "built_in")
            parser.expect(")")

    def write(self, line: OperationLine) -> None:
        if "binding" in line.spelled:
            line.add(f"bind({line.op['descriptor_set']}, {line.op['binding']})")
        elif name := line.op.get("built_in"):
            line.add(f"built_in({quote(name)})")


class Weights(Directive):
    def read(self, parser: Parser, state: OperationState) -> None:
        if parser.peek("["):
            state.attributes["branch_weights"] = tuple(parser.enclosed("[]", lambda: read_custom(parser, "integer")))

    def write(self, line: OperationLine) -> None:
        if weights := line.op.get("branch_weights"):
            line.add(f"[{commas(weights)}]")


class TrailingList(Directive):
    """`, a, b`: an entry point's interface, or the numbers of an execution mode."""

    def read(self, parser: Parser, state: OperationState) -> None:
        def item() -> SymbolRef | int:
            return SymbolRef((parser.symbol(),)) if self.names[0] == "interface" else read_custom(parser, "integer")

        state.attributes[self.names[0]] = tuple(parser.separated(item) if parser.accept(",") else ())

    def write(self, line: OperationLine) -> None:
        line.attach("".join(f", {spell(item)}" for item in line.op.get(self.names[0], ())))


class Constituents(Directive):
    def read(self, parser: Parser, state: OperationState) -> None:
        state.attributes["constituents"] = tuple(SymbolRef((name,)) for name in parser.enclosed("()", parser.symbol))

    def write(self, line: OperationLine) -> None:
        line.add(f"({commas(map(spell, line.op['constituents']))})")


class ConstantValue(Directive):
    """The value, and the result's type where that is not the value's own: after a list or a tensor."""

    def read(self, parser: Parser, state: OperationState) -> None:
        value = state.attributes["value"] = convert("constants", parser.attribute())
        type = getattr(value, "type", None)
        if type is None or isinstance(type, TensorType):
            parser.expect(":")
            type = parser.type()
        state.types["constant"] = [type]

    def write(self, line: OperationLine) -> None:
        value, type = line.op["value"], line.op.result.type
        line.add(spell(value), "" if getattr(value, "type", None) == type else f": {type}")


class Wrapped(Directive):
    """One operation in generic form, whose result is yielded."""

    def read(self, parser: Parser, state: OperationState) -> None:
        if not parser.peek('"'):
            raise parser.expected("an operation in generic form")
        op = parser.unnamed_operation()
        state.types["result"] = list(types_of(op.results))
        if len(op.results) != 1:
            raise op.error("the wrapped operation must have one result")
        state.regions["body"] = [[Block((), [op, Operation("spirv.mlir.yield", op.location, op.results)])]]

    def write(self, line: OperationLine) -> None:
        line.add(line.printer.generic(line.op.body.operations[0]))
