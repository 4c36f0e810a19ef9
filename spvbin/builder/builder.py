"""The Builder's own methods: variables, functions, entry points, instructions and control flow."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, cast, overload

from spvbin import grammar
from spvbin.builder import built_ins, implicit_capabilities, vulkan
from spvbin.builder.arguments import (
    check_flag,
    check_integer,
    check_list,
    check_text,
    encode,
    enumerant_name,
    keyword_enumerants,
)
from spvbin.builder.control import CountedLoop, Loop, Selection, Switch
from spvbin.builder.declarations import TypesAndConstants
from spvbin.builder.draft import ModuleDraft
from spvbin.builder.emitter import InstructionEmitter, Namespace
from spvbin.builder.functions import Cursor, Function, Label
from spvbin.builder.requirements import Declared, RequirementTracker, Target, Version, checked_version
from spvbin.builder.values import Entity, Operand, Type, Value
from spvbin.builder.writer import EntryPointDraft, ModuleWriter
from spvbin.errors import SpvbinError
from spvbin.module import Instruction, Module
from spvbin.module.functions import FunctionView
from spvbin.module.sections import Section

if TYPE_CHECKING:
    from spvbin.builder.instructions import CoreInstructions, GlslInstructions
    from spvbin.builder.patching.writer import PatchWriter


class Builder(TypesAndConstants):
    """Builds a new module, or changes `module` in place.

    `target_env` caps the SPIR-V version. `max_version`, `capabilities` and `extensions` limit what it may use:
    a call that needs more raises. The addressing and memory models are derived too, unless they are given.
    """

    _patcher: PatchWriter | None

    def __init__(
        self,
        module: Module | None = None,
        *,
        target_env: str | None = None,
        min_version: Version = (1, 0),
        max_version: Version | None = None,
        capabilities: Iterable[str] | None = None,
        extensions: Iterable[str] | None = None,
        addressing_model: str | int | None = None,
        memory_model: str | int | None = None,
    ) -> None:
        bounds = max_version, capabilities, extensions, memory_model
        if module is None:
            target = Target.checked("vulkan1.1" if target_env is None else target_env, *bounds)
            super().__init__(ModuleDraft(self, RequirementTracker(target, Declared())))
            self._cursor, self._patcher = Cursor(self), None
        else:
            from spvbin.builder.patching.draft import PatchDraft, default_environment
            from spvbin.builder.patching.writer import PatchWriter

            if not isinstance(module, Module):
                raise SpvbinError(f"Builder(module) takes a Module, such as spvbin.load returns, not {module!r:.80}")
            if addressing_model is not None or memory_model is not None:
                raise SpvbinError("an existing module has its own addressing_model and memory_model")
            target = Target.checked(default_environment(module) if target_env is None else target_env, *bounds)
            super().__init__(patched := PatchDraft(self, module, target))
            self._cursor = Cursor(self)
            self._patcher = PatchWriter(patched, self._cursor)
        self._emitter = InstructionEmitter(self, self._cursor)
        self._writer = self._patcher or ModuleWriter(self.draft, addressing_model)
        self._writer.begin(checked_version(min_version, "min_version"))

    def require(self, *names: str) -> None:
        """Declare capabilities and extensions (`SPV_...`) whether or not anything needs them."""
        for name in names:
            self._writer.require(name if isinstance(name, str) else enumerant_name("Capability", name))

    def allows(self, capability: str) -> bool:
        """Whether the target lets the module use a capability."""
        return self.draft.needs.capability_problem(enumerant_name("Capability", capability)) is None

    def string(self, text: str) -> Value:
        """The OpString that holds `text`."""
        return self.draft.string(text)

    def name(self, target: Entity, name: str | None) -> None:
        """Give a value, type, function or label a name for debuggers. None gives it none."""
        self.draft.name(target, name)

    def decorate(self, target: Entity, **decorations: Any) -> None:
        """Decorate a value or function: `decorate(buffer, Binding=2, NonWritable=True)`."""
        self.draft.decorate(target, decorations)

    def line(self, file: str | None, line: int = 0, column: int = 0) -> None:
        """Set the source position of the instructions that follow. A `file` of None clears it."""
        place = check_integer(line, "a line"), check_integer(column, "a column")
        instruction, current = None if file is None else encode("OpLine", self.string(file), *place), self._cursor.line
        if not (instruction and current and instruction.words == current.words):
            self._cursor.line = instruction

    def variable(
        self,
        type: Type,
        storage_class: str | int = "Function",
        *,
        initializer: Any = None,
        name: str | None = None,
        **decorations: Any,
    ) -> Value:
        """A pointer to a new variable. One in Function storage goes to the top of the open function.

        Its initializer then runs once for each call, even if the variable is made inside a loop.
        """
        self.draft.check_data(type, "a variable")
        pointer = self.pointer_type(type, storage_class)
        draft, body = self.draft, self._cursor.body if pointer.storage_class == "Function" else None
        if isinstance(initializer, Value) and initializer.opname == "OpVariable" and not initializer.scope:
            self._cursor.values([initializer], [type], "an initializer")
        elif initializer is not None:
            initializer = self.constant(type, initializer)
        if draft.needs.vulkan:
            vulkan.check_variable(type, pointer.fields["storage_class"], initializer)
        variable = draft.new_value(pointer, "OpVariable", body.scopes[0] if body else None)
        instruction = draft.encode("OpVariable", storage_class, initializer, result_type=pointer, result=variable.id)
        body.variables.append(instruction) if body else draft.add(Section.GLOBALS, instruction)
        draft.name(variable, name)
        draft.decorate(variable, decorations)
        return variable

    def built_in(self, name: str | int, *, type: Type | None = None, storage_class: str | int | None = None) -> Value:
        """A pointer to a built-in variable. The common ones know their type and storage class.

        In an existing module this is its own variable or `gl_PerVertex` member, if it has one.
        """
        name = enumerant_name("BuiltIn", name)
        if name == "WorkgroupSize" and not self.draft.needs.kernel:
            raise SpvbinError('WorkgroupSize is not a variable; give a constant the decoration BuiltIn="WorkgroupSize"')
        shape = built_ins.SHAPES.get(name)
        if storage_class is None:
            storage_class = shape.storage_class if shape else "Input"
        storage_class = enumerant_name("StorageClass", storage_class)
        if type is not None:
            self.draft.check_type(type)
        pointer = self._writer.find_built_in(name, storage_class)
        if pointer is None:
            if type is None:
                if not shape:
                    raise SpvbinError(f"the built-in {name} needs its type given")
                type = self.scalar_or_vector(getattr(self, shape.component), shape.lanes)
            self.draft.needs.meet(grammar.kind("BuiltIn").enumerant(name).requirements, f"BuiltIn {name}")
            pointer = self._writer.built_ins[name, storage_class] = self.variable(type, storage_class, BuiltIn=name)
        if type and pointer.type.element is not type:
            raise SpvbinError(f"the built-in {name} is already a {pointer.type.element}")
        return pointer

    def function(
        self,
        name: str | None = None,
        parameters: Iterable[Type] = (),
        *,
        returns: Type | None = None,
        control: str | int = "None",
        **decorations: Any,
    ) -> Function:
        """A new function, whose body is emitted in a `with` block on it, even in the middle of another function."""
        draft, parameters = self.draft, check_list(parameters, "a function's parameters")
        for parameter in parameters:
            draft.check_data(parameter, "a parameter")
        draft.check_type(returns := self.void if returns is None else returns)
        type = draft.type("OpTypeFunction", returns, *parameters)
        implicit_capabilities.for_arithmetic(draft.needs, type, "a function")
        function = Function(self._cursor, draft.new_id(), name, type, (draft.new_id() for _ in parameters))
        function.head = draft.encode("OpFunction", control, type, result_type=returns, result=function.id)
        draft.note(function)
        draft.name(function, name)
        draft.decorate(function, decorations)
        self._writer.functions.append(function)
        return function

    def entry_point(
        self,
        model: str | int,
        function: Function,
        *,
        name: str | None = None,
        interface: Iterable[Value] = (),
        **modes: Any,
    ) -> None:
        """Make a function an entry point: `entry_point("GLCompute", main, LocalSize=(64, 1, 1))`.

        Its interface is the variables that it uses, after any that `interface` names.
        """
        self._check_function(function)
        spelling, model, interface = (
            model,
            enumerant_name("ExecutionModel", model),
            check_list(interface, "an interface"),
        )
        if name is None and function.name is None:
            raise SpvbinError(f"an entry point needs a name, and {function} has none")
        name = check_text(function.name if name is None else name, "a name")
        if self._writer.has_entry_point(model, name):
            raise SpvbinError(f"there is already a {model} entry point named {name!r}")
        if function.return_type.kind != "void" or (function.parameters and model != "Kernel"):
            raise SpvbinError(f"{function} cannot be an entry point, since it takes or returns values")
        if any(not isinstance(one, Value) or one.scope or not one.type.storage_class for one in interface):
            raise SpvbinError("an interface holds only global variables")
        if isinstance(spelling, str) and spelling.endswith("NV") and model.endswith("KHR"):
            self.require("RayTracingNV")  # MissNV and MissKHR are one number, so only the spelling tells.
        self.draft.encode("OpEntryPoint", model, function, name, *interface)
        self._writer.add_entry_point(EntryPointDraft(model, name, function, interface))
        self.execution_mode(function, **modes)

    def execution_mode(self, function: Function, **modes: Any) -> None:
        """Add execution modes to an entry point. Call it again to repeat a mode for another width or type."""
        self._check_function(function)
        for name, parameters in keyword_enumerants(modes):
            self._writer.add_mode(function, name, parameters)

    @property
    def op(self) -> CoreInstructions:
        """The core instructions, without their Op: `b.op.IAdd(x, y)` is `b.emit("OpIAdd", x, y)`."""
        return cast("CoreInstructions", Namespace(self.emit, grammar.core(), "Op"))

    @property
    def glsl(self) -> GlslInstructions:
        """The instructions of GLSL.std.450."""
        return cast("GlslInstructions", self.extended("GLSL.std.450"))

    def extended(self, import_name: str) -> Namespace:
        """The instructions of an extended set, which is imported when first used."""
        return self._emitter.extended(import_name)

    def emit(self, opname: str, /, *operands: Any, result_type: Type | None = None, **named: Any) -> Value:
        """Emit any instruction. `result_type` is needed only where the operands do not tell it."""
        return self._emitter.emit(opname, *operands, result_type=result_type, **named)

    def load(self, pointer: Value, **memory_access: Any) -> Value:
        return self.emit("OpLoad", pointer, **memory_access)

    def store(self, pointer: Value, value: Any, **memory_access: Any) -> None:
        self.emit("OpStore", pointer, value, **memory_access)

    def access_chain(self, base: Value, *indexes: Value | int | str) -> Value:
        """A pointer to a part of what `base` points to. A string picks a struct's member by name."""
        return self.emit("OpAccessChain", base, *indexes)

    def extract(self, composite: Value, *indexes: int | str) -> Value:
        """A part of a composite value. A string picks a struct's member by name."""
        type, positions = self._cursor.value(composite).type, []
        for index in indexes:
            positions.append(type.member_position(index) if isinstance(index, str) else index)
            type = type.part(positions[-1] if isinstance(positions[-1], int) else 0)
        return self.emit("OpCompositeExtract", composite, *positions)

    def construct(self, type: Type, *constituents: Operand) -> Value:
        return self.emit("OpCompositeConstruct", *constituents, result_type=type)

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        """OpSelect. One boolean may choose between whole vectors, in any version."""
        self._cursor.value(condition)
        lanes = max((one.type.lanes for one in (if_true, if_false) if isinstance(one, Value)), default=1)
        if lanes > 1 and condition.type.kind == "bool":
            condition = self.construct(self.vector_type(self.boolean, lanes), *[condition] * lanes)
        return self.emit("OpSelect", condition, if_true, if_false)

    def call(self, function: Function, *arguments: Operand) -> Value:
        return self.emit("OpFunctionCall", function, *arguments)

    def return_(self, value: Operand | None = None) -> None:
        self.emit("OpReturn") if value is None else self.emit("OpReturnValue", value)

    def if_(self, condition: Value, *, control: str | int = "None") -> AbstractContextManager[Selection]:
        """`with b.if_(condition) as selection:`, and then perhaps `with selection.else_():`."""
        return Selection(self._cursor, self._cursor.condition(condition), control).open()

    def switch(self, selector: Value, *, control: str | int = "None") -> AbstractContextManager[Switch]:
        """`with b.switch(selector) as switch:`, and in it `with switch.case(1, 2):` for each arm."""
        (selector,) = self._cursor.values([selector], None, "switch")
        if selector.type.kind != "int":
            raise SpvbinError(f"the selector of a switch must be an integer, not {selector.type}")
        return Switch(self._cursor, selector, control).open()

    def loop(self, *carried: Operand, **control: Any) -> AbstractContextManager[Loop]:
        """A loop that runs until `while_` or `break_` leaves it. `control` is such as `Unroll=True`."""
        return Loop(self._cursor, self._cursor.values(carried, None, "loop"), control).open()

    def for_(
        self,
        start: Value | int,
        stop: Value | int,
        step: Value | int = 1,
        *,
        carried: Sequence[Operand] = (),
        signed: bool | None = None,
        **control: Any,
    ) -> AbstractContextManager[CountedLoop]:
        """A loop over `range(start, stop, step)`. It counts down only if `step` is a negative constant.

        The bounds are compared as their type says, unless `signed` is given.
        """
        bounds = [start, stop, step]
        known = (one.type for one in bounds if isinstance(one, Value))
        type = next(known, None) or self.int_type(32, signed=any(isinstance(one, int) and one < 0 for one in bounds))
        if type.kind != "int":
            raise SpvbinError(f"the bounds of for_ must be integers, not {type}")
        values = self._cursor.values(bounds, [type] * 3, "for_")
        if values[2].constant == 0:
            raise SpvbinError("the step of for_ must not be 0")
        letter = "S" if (type.signed if signed is None else check_flag(signed, "signed")) else "U"
        comparison = f"Op{letter}{'Greater' if (values[2].constant or 0) < 0 else 'Less'}Than"
        initial = self._cursor.values(check_list(carried, "carried"), None, "for_")
        return CountedLoop(self._cursor, values, initial, comparison, control).open()

    def label(self, *argument_types: Type) -> Label:
        """A block for control flow that is written out by hand, whose structure and dominance are not checked."""
        label = Label(body := self._cursor.body)
        label.take_arguments(argument_types, body.scopes[-1])
        return label

    def place(self, label: Label) -> None:
        """Continue in the block `label`. The one before it must have ended with a branch or another terminator."""
        if not isinstance(label, Label):
            raise SpvbinError(f"a label is needed, not {label!r:.80}")
        self._cursor.use(label)
        if label.placed or not label.body.block.ended_by:
            raise SpvbinError(f"{label!r} can be placed only once, and only after a terminator")
        label.body.place(label)

    def build(self) -> Module:
        """The module so far: a new one, or the one that was given. The builder stays usable."""
        return self._writer.build()

    @overload
    def value(self, id: int) -> Value: ...
    @overload
    def value(self, id: FunctionView) -> Function: ...
    @overload
    def value(self, id: Instruction) -> Any: ...
    def value(self, id: int | FunctionView | Instruction) -> Any:
        """An id of the module, or an instruction's result, as a typed value, a type or a function to call."""
        patcher = self._patching("value")
        definition = id.definition if isinstance(id, FunctionView) else id
        if isinstance(definition, Instruction) and definition.result is None:
            raise SpvbinError(f"{definition.opname} has no result")
        return patcher.entity(check_integer(getattr(definition, "result", definition), "an id"))

    def before(self, instruction: Instruction) -> AbstractContextManager[None]:
        """`with b.before(instruction):` inserts its code there, when the block ends."""
        return self._patching("before").inserting(instruction, after=False)

    def after(self, instruction: Instruction) -> AbstractContextManager[None]:
        """`with b.after(instruction):` inserts its code there, when the block ends."""
        return self._patching("after").inserting(instruction, after=True)

    def _patching(self, method: str) -> PatchWriter:
        if not self._patcher:
            raise SpvbinError(f"{method} works only when patching an existing module: Builder(module)")
        return self._patcher

    def _check_function(self, function: Function) -> None:
        if not isinstance(function, Function):
            raise SpvbinError(f"a function is needed, not {function!r:.80}")
        self.draft.check_owned(function)
