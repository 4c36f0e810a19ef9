"""Emits the contents of a `spirv.module` through a Builder."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from spvbin import builder
from spvbin.abi.constants import holds_constants
from spvbin.abi.description import is_description
from spvbin.compiler.dialect import decorations, kernel_abi
from spvbin.compiler.dialect.type_serializer import TypeSerializer, number
from spvbin.compiler.discovery import abi_fields
from spvbin.compiler.ir.attributes import Constant
from spvbin.compiler.ir.core import Block, Operation, Region, Value
from spvbin.compiler.ir.spirv_types import PointerType
from spvbin.compiler.mlir.signatures import AttributeField, EnumKind, OperationParts, OperationSignature, find
from spvbin.errors import SpvbinError, located
from spvbin.module import NumberType
from spvbin.schema.words import MAX_WORD

KEPT_STRINGS = {"spvbin.description": is_description, "spvbin.constants": holds_constants}
"""The attributes of a module that hold the OpStrings which spvbin's kernels need: one string, or an array of them."""

CONSTRUCTS = ("spirv.mlir.selection", "spirv.mlir.loop")


def _signature(op: Operation) -> OperationSignature:
    signature = find(op.name) if op.name.startswith("spirv.") else None
    if not signature:
        raise SpvbinError(f"{op.name} is not an operation of the spirv dialect")
    if op.name.startswith("spirv.ARM."):
        raise SpvbinError(f"{op.name} is not supported, nor are other ARM graph operations")
    return signature


class Serializer:
    """`renamed` holds the entry points that do not go by their function's name. `capabilities` are the target's."""

    def __init__(
        self, module: Operation, target: builder.Builder, renamed: Mapping[str, str], capabilities: Collection[str]
    ) -> None:
        self._module = module
        self._renamed = renamed
        self._capabilities = capabilities
        self._kernels = kernel_abi.kernels_of(module)
        self._builder = target
        self._type = TypeSerializer(target, module)
        self._definitions = {op["sym_name"]: op for op in module.body.operations if "sym_name" in op.attributes}
        self._symbols: dict[str, Any] = {}
        self._values: dict[Value, builder.Value] = {}
        self._labels: dict[Block, builder.Label] = {}
        self._merge: Callable[[], object] | None = None  # Emits the merge instruction that the next branch needs.

    def run(self) -> None:
        for key in KEPT_STRINGS:
            value = self._module.get(key, ())
            for text in value if isinstance(value, tuple) else [value]:
                if not isinstance(text, str):
                    raise self._module.error(f"{key} must be a string, or an array of strings")
                self._builder.string(text)
        for name in self._definitions:
            self._symbol(name)
        for op in self._module.body.operations:
            if op.name == "spirv.func" and op.blocks:
                self._function_body(op)
            elif "sym_name" not in op.attributes:
                self._operation(op)
        for name, kernel in self._kernels.items():
            with located(kernel.location):
                model = "Kernel" if self._module["memory_model"] == "OpenCL" else "GLCompute"
                self._entry_point(model, name, **kernel_abi.execution_modes(kernel, self._capabilities))

    def _entry_point(self, model: str | int, name: str, **options: Any) -> None:
        self._builder.entry_point(model, self._symbol(name), name=self._renamed.get(name, name), **options)

    def _symbol(self, name: str) -> Any:
        if name not in self._symbols:
            if name not in self._definitions:
                raise SpvbinError(f"the module defines no @{name}")
            op, self._symbols[name] = self._definitions[name], None
            with located(op.location):
                signature = _signature(op)
                self._decorate(made := self._define(op), op, signature)
            self._symbols[name] = made
        if self._symbols[name] is None:
            raise SpvbinError(f"@{name} is defined in terms of itself")
        return self._symbols[name]

    def _define(self, op: Operation) -> builder.Value | builder.Function:
        b, name = self._builder, op["sym_name"]
        match op.name:
            case "spirv.func":
                return self._function(op)
            case "spirv.GlobalVariable":
                initializer = self._symbol(op["initializer"]) if "initializer" in op.attributes else None
                value = self._variable(op["type"], initializer)
            case "spirv.SpecConstant":
                default: Constant = op["default_value"]
                value = b.spec_constant_from_bits(self._type(default.type), default.bits[0])
            case "spirv.SpecConstantComposite":
                constituents = [self._symbol(symbol.path[0]) for symbol in op["constituents"]]
                value = b.op.SpecConstantComposite(*constituents, result_type=self._type(op["type"]))
            case "spirv.EXT.SpecConstantCompositeReplicate":
                constituent = self._symbol(op["constituent"].path[0])
                value = b.op.SpecConstantCompositeReplicateEXT(constituent, result_type=self._type(op["type"]))
            case _:
                raise SpvbinError(f"{op.name} is not allowed directly inside a spirv.module")
        b.name(value, name)
        return value

    def _variable(self, pointer: Any, initializer: builder.Value | None) -> builder.Value:
        if not isinstance(pointer, PointerType):
            raise SpvbinError(f"a variable's type is a pointer, not {pointer}")
        storage_class = number("storage_class", pointer.storage_class)
        return self._builder.variable(self._type(pointer.pointee), storage_class, initializer=initializer)

    def _function(self, op: Operation) -> builder.Function:
        type = op["function_type"]
        if not op.blocks and abi_fields(op.get("linkage_attributes")).get("linkage_type") != "Import":
            raise SpvbinError("a function without a body needs linkage_attributes that import it")
        slots = self._slots(op)
        function = self._builder.function(
            op["sym_name"],
            [self._type(input) for position, input in enumerate(type.inputs) if position not in slots],
            returns=self._type(type.results[0]) if type.results else None,
            control=number("function_control", op.get("function_control", ())),
        )
        kept = [attributes for position, attributes in enumerate(op.get("arg_attrs", ())) if position not in slots]
        for parameter, attributes in zip(function.parameters, kept, strict=False):
            if decoration := attributes.get("spirv.decoration"):
                self._builder.decorate(parameter, **{decoration.body: True})
        return function

    def _slots(self, function: Operation) -> dict[int, kernel_abi.Slot]:
        return kernel_abi.slots_of(function) if function["sym_name"] in self._kernels else {}

    def _decorate(self, target: builder.Value | builder.Function, op: Operation, signature: OperationSignature) -> None:
        attributes = {key: value for key, value in op.attributes.items() if key not in signature.attributes}
        if signature.instruction or signature.extended or op.name == "spirv.GlobalVariable":
            decorations.check_names(attributes)  # MLIR's passes leave other attributes on functions.
        if not signature.instruction:  # A symbol's signature declares some decorations, such as `binding`.
            attributes = op.attributes
        for name, parameters in decorations.from_attributes(attributes):
            self._builder.decorate(target, **{name: parameters})

    def _function_body(self, op: Operation) -> None:
        with located(op.location), self._symbol(op["sym_name"]) as function:
            slots, parameters = self._slots(op), iter(function.parameters)
            for position, argument in enumerate(op.body.arguments):
                if slot := slots.get(position):
                    type, name = self._type(argument.type), f"{function.name}_arg_{position}"
                    self._values[argument] = kernel_abi.bind_argument(self._builder, type, slot, name)
                else:
                    self._values[argument] = next(parameters)
            self._make_labels(op.regions[0])
            self._blocks(op.body, ())

    def _make_labels(self, region: Region) -> None:
        for block in region[1:]:
            label = self._labels[block] = self._builder.label(*(self._type(value.type) for value in block.arguments))
            self._values.update(zip(block.arguments, label.arguments, strict=True))

    def _blocks(self, first: Block, held_back: tuple[Block, ...]) -> None:
        """Emit the blocks that `first` leads to, depth first, which puts each after those that dominate it."""
        seen, pending = set(held_back), [first]
        while pending:
            if (block := pending.pop()) not in seen:
                seen.add(block)
                self._block(block)
                pending += reversed(block.terminator.successors)

    def _block(self, block: Block) -> None:
        if block in self._labels:
            self._builder.place(self._labels[block])
        for op in block.operations:
            self._operation(op)

    def _new_block(self) -> None:
        self._builder.op.Branch(label := self._builder.label())
        self._builder.place(label)

    def _construct(self, op: Operation) -> None:
        region = op.regions[0]
        if not region:
            return
        if self._merge:  # A loop's header holds this construct, and must branch before it.
            self._emit_merge()
            self._new_block()
        self._make_labels(region)
        b, labels, merge = self._builder, self._labels, region[-1]
        if op.name == "spirv.mlir.selection":
            self._selection(region, number("selection_control", op.get("selection_control", ())))
        else:
            control, header, latch = number("loop_control", op.get("loop_control", ())), region[1], region[-2]
            self._block(region[0])
            self._merge = lambda: b.op.LoopMerge(labels[merge], labels[latch], control)
            self._blocks(header, (latch, merge))
            self._block(latch)
        b.place(labels[merge])
        self._values.update(zip(op.results, map(self._value, merge.terminator.operands), strict=True))

    def _selection(self, region: Region, control: int) -> None:
        header, merge = region[0], region[-1]
        self._new_block()  # MLIR's deserializer can crash on a header that holds anything else.
        for op in header.operations[:-1]:
            self._operation(op)
        if len(header.terminator.successors) > 1 or header.terminator.name == "spirv.Switch":
            self._builder.op.SelectionMerge(self._labels[merge], control)
        self._blocks(Block(operations=[header.terminator]), (merge,))

    def _emit_merge(self) -> None:
        merge, self._merge = self._merge, None
        if merge:
            merge()

    def _value(self, value: Value) -> builder.Value:
        if value not in self._values:
            raise SpvbinError(f"{value} is defined in a block that nothing branches to")
        return self._values[value]

    def _operation(self, op: Operation) -> None:
        with located(op.location):
            signature = _signature(op)
            if op.name in CONSTRUCTS:
                return self._construct(op)
            if op.successors:
                return self._branch(op, signature)
            if self._merge and "Terminator" in signature.traits:
                self._emit_merge()
                self._new_block()
            if (result := self._emit(op, signature)) is not None and op.results:
                self._values[op.result] = result
                self._decorate(result, op, signature)

    def _branch(self, op: Operation, signature: OperationSignature) -> None:
        jumps, detours = [], []
        first_handed: dict[Block, list[Value]] = {}
        for block, values in zip(op.successors, OperationParts(op, signature).successor_operands(), strict=True):
            jumps.append(self._labels[block](*map(self._value, values)))
            if first_handed.setdefault(block, values) != values:  # A phi has one value for each predecessor.
                detours.append((label := self._builder.label(), jumps.pop()))
                jumps.append(label())
        self._emit_merge()
        match op.name:
            case "spirv.Branch":
                self._builder.op.Branch(*jumps)
            case "spirv.BranchConditional":
                weights = [weight & MAX_WORD for weight in op.get("branch_weights", ())]
                self._builder.op.BranchConditional(self._value(op.condition), *jumps, *weights)
            case _:
                selector = self._value(op.condition)
                reading = NumberType("int" if selector.type.signed else "uint", selector.type.width)
                cases = zip(map(reading.decode, op.get("literals", ())), jumps[1:], strict=True)
                self._builder.op.Switch(selector, jumps[0], *cases)
        for label, jump in detours:
            self._builder.place(label)
            self._builder.op.Branch(jump)

    def _emit(self, op: Operation, signature: OperationSignature) -> builder.Value | None:
        b, type = self._builder, self._type(op.result.type) if op.results else None
        match op.name.removeprefix("spirv."):
            case "Constant" if type:
                return self._type.constant(type, op["value"])
            case "EXT.ConstantCompositeReplicate" if type:
                return self._replicate(type, op["value"])
            case "Undef" if type:
                return b.undef(type)
            case "Variable":
                return self._variable(op.result.type, self._value(op.operands[0]) if op.operands else None)
            case "mlir.addressof" | "mlir.referenceof":
                symbol: builder.Value = self._symbol(op.get("variable") or op["spec_const"])
                return symbol
            case "SpecConstantOperation":
                wrapped = op.body.operations[0]
                opname = (_signature(wrapped).instruction or wrapped.name).removeprefix("Op")
                return b.op.SpecConstantOp(opname, *self._operands(wrapped, _signature(wrapped)), result_type=type)
            case "FunctionCall":
                return b.op.FunctionCall(self._symbol(op["callee"]), *map(self._value, op.operands), result_type=type)
            case "GenericCastToPtrExplicit" if type:
                return b.op["GenericCastToPtrExplicit"](self._value(op.source), type.storage_class, result_type=type)
            case "EntryPoint":
                interface = [self._symbol(symbol.path[0]) for symbol in op.get("interface", ())]
                self._entry_point(number("execution_model", op["execution_model"]), op["fn"], interface=interface)
                return None
        operands = list(self._operands(op, signature))
        if signature.extended:
            import_name, opcode = signature.extended
            return b.extended(import_name)[opcode](*operands, result_type=type)
        if not signature.instruction:
            raise SpvbinError(f"{op.name} cannot stand here")
        return b.emit(signature.instruction, *operands, result_type=type)

    def _replicate(self, type: builder.Type, value: Any) -> builder.Value:
        """`value` is one element of the result, or a number that fills one."""
        inner = type.members[0].type if type.members else type.element
        return self._builder.op.ConstantCompositeReplicateEXT(self._type.constant(inner, value), result_type=type)

    def _operands(self, op: Operation, signature: OperationSignature) -> Iterator[Any]:
        """The instruction's operands: the signature lists operands and attributes in their order."""
        parts = OperationParts(op, signature)
        for argument in signature.arguments:
            if isinstance(argument, AttributeField):
                yield from self._literals(op, argument)
            else:
                yield from map(self._value, parts[argument.name])

    def _literals(self, op: Operation, attribute: AttributeField) -> list[Any]:
        value = op.get(attribute.name)
        if isinstance(attribute.kind, EnumKind):
            stands_before_another = attribute.name == "memory_access" and op.get("source_memory_access")
            is_absent = value is None and attribute.optional and not stands_before_another
            return [] if is_absent else [attribute.kind.number(value or ())]
        if attribute.kind == "type":
            return [self._type(value)]
        if attribute.kind == "symbol":
            return [self._symbol(value)]
        return [] if value is None else [one & MAX_WORD for one in (value if isinstance(value, tuple) else [value])]
