"""From a Module to the text of a `spirv.module`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from spvbin.abi.types import I32
from spvbin.compiler import mlir
from spvbin.compiler.dialect.decorations import name_of
from spvbin.compiler.dialect.limits import aliasing_default
from spvbin.compiler.dialect.serializer import KEPT_STRINGS
from spvbin.compiler.dialect.structurizer import Structurizer, source_blocks
from spvbin.compiler.dialect.translator import InstructionTranslator, ModuleContext
from spvbin.compiler.dialect.type_deserializer import SCALAR_CONSTANTS, blame, blaming, enumerant
from spvbin.compiler.ir.attributes import Constant, DialectAttribute, SymbolRef
from spvbin.compiler.ir.core import Block, Operation, Value
from spvbin.compiler.ir.spirv_types import VOID
from spvbin.compiler.ir.types import FunctionType
from spvbin.compiler.mlir.signatures import spirv_enum
from spvbin.compiler.mlir.spelling import UniqueNames
from spvbin.compiler.mlir.spirv_attributes import vce
from spvbin.errors import SourceError, SpvbinError
from spvbin.module import FunctionView, Instruction, Module

# The stem of the symbol for each kind of instruction that has one, where no OpName gives a better.
_SYMBOL_STEMS = {
    "OpFunction": "spirv_fn",
    "OpVariable": "spirv_var",
    "OpSpecConstant": "spirv_spec_const",
    "OpSpecConstantTrue": "spirv_spec_const",
    "OpSpecConstantFalse": "spirv_spec_const",
    "OpSpecConstantComposite": "spirv_spec_const",
    "OpSpecConstantCompositeReplicateEXT": "spirv_spec_const",
}
# These are read where something refers to them.
_READ_ON_DEMAND = ("Type-Declaration", "Constant-Creation", "Annotation", "Debug")
_SIZES = ("LocalSize", "LocalSizeId")
_READ_FOR_THE_MODULE = ("OpCapability", "OpExtension", "OpMemoryModel", "OpExtInstImport", "OpUndef")


def to_mlir(module: Module) -> str:
    """The module in MLIR 22's spirv dialect. What that cannot express is an error that names the instruction."""
    op = _Deserializer(module).run()
    try:
        mlir.verify(op)
        return mlir.to_text(op)
    except SourceError as error:
        raise blame(
            module.instructions[error.location.offset], f"the dialect does not allow this: {error.problem}"
        ) from None


class _Deserializer:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._context = ModuleContext(module)
        self._names = UniqueNames()
        self._operations: list[Operation] = []
        self._globals, self._functions = _outside_functions(module), module.functions
        self._is_linkable = bool(module.find("OpCapability", capability="Linkage"))
        modes = module.find("OpExecutionMode", "OpExecutionModeId")
        self._sized = {mode.entry_point for mode in modes if mode.mode.name in _SIZES}
        self._interfaces = {entry.entry_point: set(entry.interface) for entry in module.find("OpEntryPoint")}
        self._initialized: list[Instruction] = []  # The variables whose initializers the dialect cannot hold.

    def run(self) -> Operation:
        context = self._context
        for annotation in self._module.find("OpDecorate", decoration="ArrayStride"):
            with blaming(annotation):
                name_of(annotation)
        self._name_symbols()
        for one in self._globals:
            with blaming(one):
                self._global(one)
        for function in self._functions:
            with blaming(function.definition):
                self._function(function)
        for one in self._globals:
            with blaming(one):
                self._mode_setting(one)
        models = self._module.find("OpMemoryModel")
        if not models:
            raise SpvbinError("the module has no OpMemoryModel")
        body = [[Block(operations=self._operations)]]
        return Operation(
            "spirv.module", context.location(models[0]), attributes=self._attributes(models[0]), regions=body
        )

    def _attributes(self, models: Instruction) -> dict[str, Any]:
        module, (major, minor) = self._module, self._module.version
        if f"v{major}.{minor}" not in spirv_enum("version").cases:
            raise SpvbinError(f"the dialect has no SPIR-V version {major}.{minor}")
        capabilities, extensions = [], []
        for one in module.find("OpCapability", "OpExtension"):
            with blaming(one):
                if one.opname == "OpCapability":
                    capabilities.append(enumerant("capability", one.capability))
                elif one.name in spirv_enum("ext").cases:
                    extensions.append(one.name)
                else:
                    raise SpvbinError(f"the dialect has no extension {one.name}")
        with blaming(models):
            attributes = {name: enumerant(name, value) for name, value in models.fields.items()}
        attributes["vce_triple"] = vce(module.version, (*dict.fromkeys(capabilities),), (*dict.fromkeys(extensions),))
        for key, is_kept in KEPT_STRINGS.items():
            if texts := tuple(filter(is_kept, (one.string for one in module.find("OpString")))):
                attributes[key] = texts if len(texts) > 1 else texts[0]
        return attributes

    def _name_symbols(self) -> None:
        symbols = self._context.symbols
        for entry in self._module.find("OpEntryPoint"):  # The dialect takes its name from its function.
            if entry.entry_point not in symbols:
                symbols[entry.entry_point] = self._names.take(entry.name)
            if symbols[entry.entry_point] != entry.name:
                raise blame(entry, "the dialect needs each entry point to have a function and a name of its own")
        for one in [*self._globals, *(function.definition for function in self._functions)]:
            if one.opname in _SYMBOL_STEMS and (id := one["result"]) not in symbols:
                symbols[id] = self._names.take(self._module.name(id) or f"{_SYMBOL_STEMS[one.opname]}_{id}")

    def _add(self, name: str, source: Instruction, **attributes: Any) -> Operation:
        """A symbol's operation, with its name and decorations."""
        attributes = {"sym_name": self._context.symbols[source["result"]], **attributes}
        op = Operation(name, self._context.location(source), attributes=attributes)
        self._context.decorate(op, source["result"])
        self._operations.append(op)
        return op

    def _global(self, one: Instruction) -> None:
        context = self._context
        match one.opname:
            case "OpVariable":
                self._variable(one)
            case "OpSpecConstant" | "OpSpecConstantTrue" | "OpSpecConstantFalse":
                self._add("spirv.SpecConstant", one, default_value=context.type.scalar(one))
            case "OpSpecConstantComposite":
                constituents = tuple(map(self._constituent, one.constituents))
                self._add(
                    "spirv.SpecConstantComposite", one, type=context.type(one["result_type"]), constituents=constituents
                )
            case "OpSpecConstantCompositeReplicateEXT":
                attributes = {"type": context.type(one["result_type"]), "constituent": self._constituent(one.value)}
                self._add("spirv.EXT.SpecConstantCompositeReplicate", one, **attributes)
            case "OpEntryPoint" | "OpExecutionMode" | "OpExecutionModeId":
                pass
            case opname:
                known = opname in _READ_FOR_THE_MODULE or (one.info and one.info.category in _READ_ON_DEMAND)
                if not known and not context.is_debug_information(one):
                    raise SpvbinError("the dialect has no such operation")

    def _variable(self, variable: Instruction) -> None:
        context, initializer = self._context, variable.initializer
        op = self._add("spirv.GlobalVariable", variable, type=context.type(variable["result_type"]))
        if initializer in context.symbols:
            op.attributes["initializer"] = context.symbols[initializer]
        elif initializer:
            if variable.storage_class.name not in ("Private", "Output") or self._is_linkable:
                raise SpvbinError("the dialect cannot give this variable a constant initializer")
            self._initialized.append(variable)

    def _constituent(self, id: int) -> SymbolRef:
        """The dialect composes only scalar specialization constants. One without a SpecId stands for a plain one."""
        context, constant = self._context, self._module.definition(id)
        if constant.opname.replace("OpSpec", "Op") not in SCALAR_CONSTANTS:
            raise SpvbinError(f"the dialect needs a scalar constant in place of %{id}")
        if id not in context.symbols:
            context.symbols[id] = self._names.take(f"spirv_spec_const_{id}")
            self._add("spirv.SpecConstant", constant, default_value=context.type.scalar(constant))
        return SymbolRef((context.symbols[id],))

    def _function(self, function: FunctionView) -> None:
        context, head, parameters = self._context, function.definition, function.parameters
        if function.instructions[-1].opname != "OpFunctionEnd":
            raise SpvbinError("it has no OpFunctionEnd")
        arguments = {
            one["result"]: context.named(Value(context.type(one["result_type"])), one["result"]) for one in parameters
        }
        result = context.type(head["result_type"])
        type = FunctionType(tuple(value.type for value in arguments.values()), () if result == VOID else (result,))
        op = self._add("spirv.func", head, function_type=type)
        if control := enumerant("function_control", head.function_control):
            op.attributes["function_control"] = control
        if any(attributes := tuple(map(self._parameter_attributes, parameters))):
            op.attributes["arg_attrs"] = attributes
        op.regions = [[]]
        if sources := source_blocks(function, context.is_debug_information):
            translator = InstructionTranslator(context)
            for variable in self._initialized_by(head["result"]):
                translator.initialize(variable)
            op.regions = [Structurizer(translator, sources, arguments).run()]

    def _initialized_by(self, function: int) -> Iterator[Instruction]:
        """The dialect has no constant initializers for global variables, so each entry point stores them first."""
        for variable in self._initialized if function in self._interfaces else ():
            is_unlisted_kind = variable.storage_class.name == "Private" and self._module.version < (1, 4)
            if is_unlisted_kind or variable.result in self._interfaces[function]:
                yield variable

    def _parameter_attributes(self, parameter: Instruction) -> dict[str, Any]:
        with blaming(parameter):
            annotations = self._module.decorations(parameter["result"])
            names = [name_of(annotation) for annotation in annotations]
            if len(names) > 1 or any(annotation.parameters for annotation in annotations):
                raise SpvbinError(
                    f"the dialect allows a parameter only one decoration, with no operands; it has {', '.join(names)}"
                )
            default = aliasing_default(self._context.type(parameter["result_type"]))
            if default and names and names[0] not in (default, default.replace("Aliased", "Restrict")):
                raise SpvbinError(f"the dialect needs this parameter to be {default}, so it cannot be {names[0]}")
        name = names[0] if names else default
        return {"spirv.decoration": DialectAttribute("spirv.decoration", name)} if name else {}

    def _mode_setting(self, one: Instruction) -> None:
        context = self._context
        if one.opname == "OpEntryPoint":
            interface = tuple(SymbolRef((context.symbol(id),)) for id in one.interface)
            attributes = {"execution_model": enumerant("execution_model", one.execution_model), "interface": interface}
            self._add_mode("spirv.EntryPoint", one, attributes)
            if one.execution_model.name == "GLCompute" and one.entry_point not in self._sized and self._fixed_size:
                self._add_execution_mode(one, "LocalSize", self._fixed_size)
        elif one.opname.startswith("OpExecutionMode"):
            if one.mode.name in _SIZES:
                given = map(context.type.integer, one.parameters) if one.opname.endswith("Id") else one.parameters
                self._add_execution_mode(one, "LocalSize", self._fixed_size or tuple(given))
            elif one.opname.endswith("Id"):
                raise SpvbinError(f"the dialect has no operands for {one.mode.name}")
            else:
                self._add_execution_mode(one, enumerant("execution_mode", one.mode), one.words[3:])

    @cached_property
    def _fixed_size(self) -> tuple[int, ...]:
        """The WorkgroupSize built-in, if it is a plain constant. It overrides LocalSize."""
        for annotation in self._module.find("OpDecorate", built_in="WorkgroupSize"):
            if (constant := self._module.definition(annotation.target)).opname == "OpConstantComposite":
                return tuple(map(self._context.type.integer, constant.constituents))
        return ()

    def _add_execution_mode(self, source: Instruction, mode: str, values: tuple[int, ...]) -> None:
        values = tuple(Constant.of(value, I32).value for value in values)
        self._add_mode("spirv.ExecutionMode", source, {"execution_mode": mode, "values": values})

    def _add_mode(self, name: str, source: Instruction, attributes: dict[str, Any]) -> None:
        attributes["fn"] = self._context.symbol(source.entry_point)
        self._operations.append(Operation(name, self._context.location(source), attributes=attributes))


def _outside_functions(module: Module) -> list[Instruction]:
    inside = {one for function in module.functions for one in function.instructions}
    return [one for one in module if one not in inside]
