"""The Builder: variables, functions, entry points, control flow, and the finished module."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from copy import copy
from typing import Any, NamedTuple

from spvbin import grammar
from spvbin.builder import unstated, vulkan
from spvbin.builder.binding import Call, encode, enumerant_name, keyword_enumerants
from spvbin.builder.control import CountedLoop, Loop, Selection, Switch
from spvbin.builder.emitting import Emitter
from spvbin.builder.functions import Function, Label
from spvbin.builder.requirements import Needs, Version
from spvbin.builder.rules import member_position
from spvbin.builder.values import Operand, Type, Value
from spvbin.errors import SpvbinError
from spvbin.module import Instruction, Module

# The storage class, component and component count that Vulkan gives a built-in wherever it is most used.
_BUILT_INS = {
    name: shape
    for shape, names in {
        ("Input", "u32", 3): "GlobalInvocationId LocalInvocationId WorkgroupId NumWorkgroups",
        ("Input", "u32", 1): "LocalInvocationIndex SubgroupSize SubgroupId NumSubgroups SubgroupLocalInvocationId",
        ("Input", "u32", 4): "SubgroupEqMask SubgroupGeMask SubgroupGtMask SubgroupLeMask SubgroupLtMask",
        ("Input", "i32", 1): "VertexIndex InstanceIndex BaseVertex BaseInstance DrawIndex ViewIndex SampleId",
        ("Input", "f32", 4): "FragCoord",
        ("Input", "f32", 2): "PointCoord SamplePosition",
        ("Input", "boolean", 1): "FrontFacing HelperInvocation",
        ("Output", "f32", 4): "Position",
        ("Output", "f32", 1): "PointSize FragDepth",
    }.items()
    for name in names.split()
}


class _EntryPoint(NamedTuple):
    model: str
    function: Function
    interface: Sequence[Value]


class Builder(Emitter):
    """Builds one module. docs/builder.md is the manual.

    `target_env` caps the SPIR-V version. `max_version`, `capabilities` and `extensions` bound what may be derived:
    a call that needs more raises. The addressing and memory models are derived too, unless they are given.
    """

    def __init__(
        self,
        *,
        target_env: str = "vulkan1.1",
        min_version: Version = (1, 0),
        max_version: Version | None = None,
        capabilities: Iterable[str] | None = None,
        extensions: Iterable[str] | None = None,
        addressing_model: str | int | None = None,
        memory_model: str | int | None = None,
    ) -> None:
        if memory_model is None and target_env.startswith("opencl"):
            memory_model = "OpenCL"
        self._addressing_model = addressing_model
        self._memory_model = None if memory_model is None else enumerant_name("MemoryModel", memory_model)
        super().__init__(
            Needs(target_env, max_version, capabilities, extensions, kernel=self._memory_model == "OpenCL")
        )
        self._functions: list[Function] = []
        self._entry_points: dict[tuple[str, str], _EntryPoint] = {}
        self._modes: set[tuple[int, ...]] = set()
        self._built_ins: dict[tuple[str, str], Value] = {}
        self._needs.at_least(min_version, "the module")
        self._models()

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

        There its initializer takes effect once a call, even if the variable is made inside a loop.
        """
        self._check_data(type, "a variable")
        pointer = self.pointer_type(type, storage_class)
        function = self._current() if pointer.storage_class == "Function" else None
        if isinstance(initializer, Value) and initializer._opname == "OpVariable" and not initializer._scope:
            self._values([initializer], [type], "an initializer")
        elif initializer is not None:
            initializer = self.constant(type, initializer)
        if self._needs.vulkan:
            vulkan.check_variable(type, pointer.fields["storage_class"], initializer)
        variable = Value(self, self._new_id(), pointer, "OpVariable", function._scopes[0] if function else None)
        instruction = self._encode("OpVariable", storage_class, initializer, result_type=pointer, result=variable.id)
        (function._variables if function else self._sections["globals"]).append(instruction)
        self.name(variable, name)
        self.decorate(variable, **decorations)
        return variable

    def built_in(self, name: str | int, *, type: Type | None = None, storage_class: str | int | None = None) -> Value:
        """A pointer to a built-in variable. The common ones know their type and storage class."""
        name = enumerant_name("BuiltIn", name)
        if name == "WorkgroupSize" and not self._needs.kernel:
            raise SpvbinError('WorkgroupSize is no variable; give a constant the decoration BuiltIn="WorkgroupSize"')
        usual_class, component, count = _BUILT_INS.get(name, ("Input", None, 0))
        key = name, enumerant_name("StorageClass", usual_class if storage_class is None else storage_class)
        if key not in self._built_ins:
            if type is None:
                if not component:
                    raise SpvbinError(f"the built-in {name} needs its type given")
                type = getattr(self, component) if count == 1 else self.vector_type(getattr(self, component), count)
            self._needs.meet(grammar.kind("BuiltIn").enumerant(name).requirements, f"BuiltIn {name}")
            self._built_ins[key] = self.variable(type, key[1], BuiltIn=name)
        if type and self._built_ins[key].type.element is not type:
            raise SpvbinError(f"the built-in {name} is already a {self._built_ins[key].type.element}")
        return self._built_ins[key]

    def function(
        self,
        name: str | None = None,
        parameters: Iterable[Type] = (),
        *,
        returns: Type | None = None,
        control: str | int = "None",
        **decorations: Any,
    ) -> Function:
        """A new function, whose body is emitted by `with` it. That may be done in the middle of another."""
        parameters = list(parameters)
        for parameter in parameters:
            self._check_data(parameter, "a parameter")
        self._check_type(returns := self.void if returns is None else returns)
        type = self._type("OpTypeFunction", returns, *parameters)
        unstated.compute_with(self._needs, type, "a function")
        function = Function(self, name, type, control)
        self.name(function, name)
        self.decorate(function, **decorations)
        self._functions.append(function)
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
        model, name, interface = (
            enumerant_name("ExecutionModel", model),
            function.name if name is None else name,
            [*interface],
        )
        if name is None:
            raise SpvbinError(f"an entry point needs a name, and {function} has none")
        if (model, name) in self._entry_points:
            raise SpvbinError(f"there is already a {model} entry point named {name!r}")
        if function.return_type.kind != "void" or (function.parameters and model != "Kernel"):
            raise SpvbinError(f"{function} cannot be an entry point, since it takes or returns values")
        self._encode("OpEntryPoint", model, function, name, *interface)
        if any(not isinstance(one, Value) or one._scope or not one.type.storage_class for one in interface):
            raise SpvbinError("an interface holds only global variables")
        self._entry_points[model, name] = _EntryPoint(model, function, interface)
        self.execution_mode(function, **modes)

    def execution_mode(self, function: Function, **modes: Any) -> None:
        """Add execution modes to an entry point. Call it again to repeat a mode with other parameters."""
        self._check_function(function)
        for name, parameters in keyword_enumerants(modes):
            takes_ids = any(
                one.kind.category == "Id" for one in grammar.kind("ExecutionMode").enumerant(name).parameters
            )
            call = Call(grammar.instruction("OpExecutionMode" + "Id" * takes_ids), [function, name, *parameters], {})
            self._make_constants(call)
            instruction = self._checked(call).encode()
            if instruction.words not in self._modes:
                self._modes.add(instruction.words)
                self._sections["modes"].append(instruction)

    def load(self, pointer: Value, **memory_access: Any) -> Value:
        return self.emit("OpLoad", pointer, **memory_access)

    def store(self, pointer: Value, value: Any, **memory_access: Any) -> None:
        self.emit("OpStore", pointer, value, **memory_access)

    def access_chain(self, base: Value, *indexes: Value | int | str) -> Value:
        """A pointer to a part of what `base` points to. A string picks a struct's member by name."""
        return self.emit("OpAccessChain", base, *indexes)

    def extract(self, composite: Value, *indexes: int | str) -> Value:
        """A part of a composite value. A string picks a struct's member by name."""
        self._check_usable(composite)
        type, positions = composite.type, []
        for index in indexes:
            positions.append(member_position(type, index) if isinstance(index, str) else index)
            type = type._part(positions[-1] if isinstance(positions[-1], int) else 0)
        return self.emit("OpCompositeExtract", composite, *positions)

    def construct(self, type: Type, *constituents: Operand) -> Value:
        return self.emit("OpCompositeConstruct", *constituents, result_type=type)

    def select(self, condition: Value, if_true: Operand, if_false: Operand) -> Value:
        """OpSelect. One boolean may choose between whole vectors, in any version."""
        self._check_usable(condition)
        lanes = max((one.type.lanes for one in (if_true, if_false) if isinstance(one, Value)), default=1)
        if lanes > 1 and condition.type.kind == "bool":
            condition = self.construct(self.vector_type(self.boolean, lanes), *[condition] * lanes)
        return self.emit("OpSelect", condition, if_true, if_false)

    def call(self, function: Function, *arguments: Operand) -> Value:
        return self.emit("OpFunctionCall", function, *arguments)

    def return_(self, value: Operand | None = None) -> None:
        self.emit("OpReturn") if value is None else self.emit("OpReturnValue", value)

    def if_(self, condition: Value, *, control: str | int = "None") -> AbstractContextManager[Selection]:
        """`with builder.if_(condition) as selection:`, and then perhaps `with selection.else_():`."""
        return Selection(self._current(), self._condition(condition), control)._run()

    def switch(self, selector: Value, *, control: str | int = "None") -> AbstractContextManager[Switch]:
        """`with builder.switch(selector) as switch:`, and in it `with switch.case(1, 2):` for each arm."""
        (selector,) = self._values([selector], None, "switch")
        if selector.type.kind != "int":
            raise SpvbinError(f"the selector of a switch must be an integer, not {selector.type}")
        return Switch(self._current(), selector, control)._run()

    def loop(self, *carried: Operand, **control: Any) -> AbstractContextManager[Loop]:
        """A loop that runs until `while_` or `break_` leaves it. `control` is such as `Unroll=True`."""
        return Loop(self._current(), self._values(carried, None, "loop"), control)._run()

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

        `signed` says how to compare, where that is not as the type of the bounds has it.
        """
        bounds = [start, stop, step]
        known = (one.type for one in bounds if isinstance(one, Value))
        type = next(known, None) or self.int_type(32, signed=any(isinstance(one, int) and one < 0 for one in bounds))
        if type.kind != "int":
            raise SpvbinError(f"the bounds of for_ must be integers, not {type}")
        values = self._values(bounds, [type] * 3, "for_")
        if values[2].constant == 0:
            raise SpvbinError("the step of for_ must not be 0")
        letter = "S" if (type.signed if signed is None else signed) else "U"
        comparison = f"Op{letter}{'Greater' if (values[2].constant or 0) < 0 else 'Less'}Than"
        return CountedLoop(self._current(), values, self._values(carried, None, "for_"), comparison, control)._run()

    def label(self, *argument_types: Type) -> Label:
        """A block for control flow that is written out by hand, whose structure and dominance are not checked."""
        function = self._current()
        label = Label(function)
        label._take_arguments(argument_types, function._scopes[-1])
        return label

    def place(self, label: Label) -> None:
        """Go on in the block `label`. The one before it must have ended with a branch or another terminator."""
        self._check_usable(label)
        if label._placed or not self._current()._block._ended_by:
            raise SpvbinError(f"{label!r} can be placed only once, and only after a terminator")
        self._current()._place(label)

    def build(self) -> Module:
        """The module as it stands. The builder can go on afterwards."""
        self._check_complete()
        for type in self._types.values():
            unstated.finish_type(self._needs, type)
        if not self._entry_points:
            self._needs.capability("Linkage", "a module without an entry point")
        models = self._models()
        instructions = [
            *(encode("OpCapability", name) for name in self._needs.capabilities()),
            *(encode("OpExtension", name) for name in self._needs.extensions()),
            *(encode("OpExtInstImport", id, name) for name, id in self._imports.items()),
            models,
            *self._encode_entry_points(),
            *self._encode_sections(),
            *(one for function in sorted(self._functions, key=lambda f: bool(f._blocks)) for one in function._encode()),
        ]
        # Copies, so that editing the module leaves the builder as it is.
        return Module(map(copy, instructions), version=self._needs.version, bound=self._bound)

    def _check_function(self, function: Function) -> None:
        self._check_owned(function)
        if not isinstance(function, Function):
            raise SpvbinError(f"a function is needed, not {function!r}")

    def _check_complete(self) -> None:
        if self._incomplete:
            raise SpvbinError(f"the forward pointer {self._incomplete[0]} was never completed")
        for function in self._functions:
            if function._blocks and function._scopes[0].open:
                raise SpvbinError(f"{function} is not finished")
            if not function._blocks and (function.id, "LinkageAttributes") not in self._applied:
                raise SpvbinError(f"{function} has no body, and no LinkageAttributes to import one")
        if self._needs.vulkan:
            self._check_entry_points()

    def _check_entry_points(self) -> None:
        """What Vulkan needs of them may be given at any time, so it can be missed only at the end."""
        built_ins = {
            enumerant_name("BuiltIn", *given) for (_, name), given in self._applied.items() if name == "BuiltIn"
        }
        modes = defaultdict[int, set[str]](set)
        for one in self._sections["modes"]:
            if one.opname.startswith("OpExecutionMode"):
                modes[one.entry_point].add(one.mode.name)
        for (_, name), (model, function, _) in self._entry_points.items():
            vulkan.check_modes(model, name, modes[function.id] | built_ins)
            for used in function._reached():
                is_descriptor = isinstance(used, Value) and used.type.storage_class in vulkan.DESCRIPTOR_CLASSES
                is_bound = (used.id, "DescriptorSet") in self._applied and (used.id, "Binding") in self._applied
                if is_descriptor and not is_bound and (used.id, "BuiltIn") not in self._applied:
                    raise SpvbinError(f"{used!r} needs a DescriptorSet and a Binding")

    def _models(self) -> Instruction:
        enabled = self._needs.enabled
        memory = self._memory_model or ("Vulkan" if "VulkanMemoryModel" in enabled else "GLSL450")
        addressing = self._addressing_model
        if addressing is None:
            physical = "PhysicalStorageBufferAddresses" in enabled
            addressing = "Physical64" if self._needs.kernel else "PhysicalStorageBuffer64" if physical else "Logical"
        if not self._needs.kernel:
            self._needs.capability("Shader", f"MemoryModel {memory}")
        if memory == "Vulkan" and "Device" in self._scopes_used:
            self._needs.capability("VulkanMemoryModelDeviceScope", "Scope Device")
        return self._encode("OpMemoryModel", addressing, memory)

    def _encode_entry_points(self) -> Iterator[Instruction]:
        lists_all = self._needs.version >= (1, 4)
        for (_, name), (model, function, given) in self._entry_points.items():
            used = sorted((one for one in function._reached() if isinstance(one, Value)), key=lambda one: one.id)
            variables = dict.fromkeys([*given, *used])
            interface = [one for one in variables if lists_all or one.type.storage_class in ("Input", "Output")]
            yield encode("OpEntryPoint", model, function, name, *interface)
