"""Emitting any instruction: checking its operands, meeting its needs and finding its place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from spvbin import grammar
from spvbin.builder import unstated
from spvbin.builder.binding import Call, encode
from spvbin.builder.functions import Function, Jump, Label
from spvbin.builder.interning import Types
from spvbin.builder.requirements import Needs
from spvbin.builder.rules import rule_for
from spvbin.builder.signatures import expect, mismatch
from spvbin.builder.values import Entity, Operand, Type, Value
from spvbin.errors import SpvbinError
from spvbin.grammar import InstructionInfo
from spvbin.module import Instruction

_TERMINATORS = frozenset(
    f"Op{name}"
    for name in (
        *("Branch", "BranchConditional", "Switch", "Return", "ReturnValue", "Unreachable", "Kill", "AbortKHR"),
        *("TerminateInvocation", "IgnoreIntersectionKHR", "TerminateRayKHR", "EmitMeshTasksEXT"),
    )
)
_MERGES = ("OpSelectionMerge", "OpLoopMerge")

# Instructions whose place or operands the builder derives, with what makes each.
_DERIVED = {
    "OpCapability": "require",
    "OpExtension": "require",
    "OpExtInstImport": "extended",
    "OpExtInst": "extended",
    "OpMemoryModel": "__init__",
    "OpEntryPoint": "entry_point",
    "OpFunction": "function",
    "OpFunctionParameter": "function",
    "OpFunctionEnd": "function",
    "OpLabel": "label",
    "OpPhi": "label",
    "OpVariable": "variable",
    "OpConstant": "constant",
    "OpSpecConstant": "spec_constant",
    "OpLine": "line",
    "OpNoLine": "line",
    "OpTypeForwardPointer": "forward_pointer",
}
_SECTIONS = {
    "OpName": "names",
    "OpMemberName": "names",
    "OpModuleProcessed": "processes",
    "OpSamplerImageAddressingModeNV": "modes",
    "Debug": "sources",
    "Mode-Setting": "modes",
    "Annotation": "annotations",
}
# These may also stand outside functions. Vendors' instructions have no category that would tell.
_ANYWHERE = ("OpUndef", "OpUntypedVariableKHR", "OpPoisonKHR", "@exclude", "Reserved", "Graph", "Extension")
_GLOBAL_VARIABLES = ("OpVariable", "OpUntypedVariableKHR")


class _NoSuchInstruction(SpvbinError, AttributeError):
    """So that `hasattr` and `getattr` with a default work on a Namespace."""


class Namespace:
    """Instructions as methods: `builder.op.IAdd(x, y)`, `builder.glsl.Sin(x)`."""

    def __init__(self, emit: Callable[..., Value], instructions: grammar.InstructionSet, prefix: str = "") -> None:
        self._emit = emit
        self._instructions = instructions
        self._prefix = prefix

    def __getitem__(self, key: str | int) -> Callable[..., Value]:
        """The instruction of this name or number."""
        info = self._instructions.instruction(self._prefix + key if isinstance(key, str) else key)
        return partial(self._emit, info.opname)

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except SpvbinError as error:
            raise _NoSuchInstruction(str(error)) from None

    def __dir__(self) -> list[str]:
        return [name.removeprefix(self._prefix) for name in self._instructions.numbers]


class Emitter(Types):
    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._imports: dict[str, int] = {}
        self._open_functions: list[Function] = []
        self._line: Instruction | None = None

    @property
    def op(self) -> Namespace:
        """The core instructions, without their Op: `op.IAdd(x, y)` is `emit("OpIAdd", x, y)`."""
        return Namespace(self.emit, grammar.core(), "Op")

    @property
    def glsl(self) -> Namespace:
        """The instructions of GLSL.std.450."""
        return self.extended("GLSL.std.450")

    def extended(self, import_name: str) -> Namespace:
        """The instructions of an extended set, which is imported when first used."""
        if not (instructions := grammar.extended_set(import_name)):
            raise SpvbinError(f"the extended instruction set {import_name!r} is not known")
        return Namespace(partial(self._emit_extended, import_name, instructions), instructions)

    def emit(self, opname: str, /, *operands: Any, result_type: Type | None = None, **named: Any) -> Value:
        """Emit any instruction. `result_type` is needed only where the operands do not tell it."""
        info = grammar.instruction(opname)
        if method := _DERIVED.get(info.opname, "declare_type" if info.opname.startswith("OpType") else None):
            raise SpvbinError(f"{opname} is emitted by Builder.{method}")
        call = Call(info, operands, named, result_type)
        edges = self._take_edges(call)
        self._check(call, info.has_result_type)
        words = -(-call.ids()[0].value.type.width // 32) if info.opname == "OpSwitch" else 1
        return self._add(call, info, partial(call.encode, literal_words=words), edges)

    def line(self, file: str | None, line: int = 0, column: int = 0) -> None:
        """Say where the instructions that follow come from. A `file` of None ends that."""
        instruction = None if file is None else encode("OpLine", self.string(file), line, column)
        if not (instruction and self._line and instruction.words == self._line.words):
            self._line = instruction

    def _emit_extended(
        self,
        import_name: str,
        instructions: grammar.InstructionSet,
        opname: str,
        /,
        *operands: Any,
        result_type: Type | None = None,
        **named: Any,
    ) -> Value:
        call = Call(instructions.instruction(opname), operands, named, result_type)
        informative = import_name.startswith("NonSemantic.") or "DebugInfo" in import_name
        if informative:
            call.result_type = result_type or self.void
        elif not import_name.startswith("SPV_"):
            self._current()
        self._check(call, True)
        if import_name not in self._imports:
            if import_name.startswith("NonSemantic."):
                self._needs.extension("SPV_KHR_non_semantic_info", import_name, absorbed=(1, 6))
            self._imports[import_name] = self._new_id()
        head = self._imports[import_name], call.info.opcode

        def encode_call(result: int | None) -> Instruction:
            values = [argument.value for argument in call.arguments]
            return encode("OpExtInst", call.result_type, result, *head, *values, extended_set=import_name)

        return self._add(call, grammar.instruction("OpExtInst"), encode_call)

    def _check(self, call: Call, has_result_type: bool) -> None:
        """Check the operands, settle the result type, and meet every requirement."""
        if call.result_type is not None:
            self._check_type(call.result_type)
            if not has_result_type:
                raise SpvbinError(f"{call.opname} has no result type")
        for argument in call.arguments:
            if isinstance(argument.value, Entity):
                self._check_usable(argument.value, as_operand=call.info.category not in _SECTIONS)
        if call.opname in ("OpReturn", "OpReturnValue"):
            self._check_return(call)
        rule = rule_for(call.opname)
        derived = rule(self, call) if rule else None
        if has_result_type:
            if derived and call.result_type and derived is not call.result_type:
                raise mismatch(call, "the result", derived, call.result_type)
            call.result_type = call.result_type or derived
            if not call.result_type:
                raise SpvbinError(f"{call.opname} needs a result_type")
        self._make_constants(call)
        unstated.instruction(self._needs, call)
        self._meet(call)

    def _check_usable(self, entity: Entity, *, as_operand: bool = True) -> None:
        self._check_owned(entity)
        self._check_has_id(entity)
        if not as_operand:
            return
        function = self._open_functions[-1] if self._open_functions else None
        if isinstance(entity, Label) and entity._function is not function:
            raise SpvbinError(f"{entity!r} belongs to {entity._function}")
        if isinstance(entity, Value) and (scope := entity._scope):
            if scope.function is not function:
                raise SpvbinError(f"{entity!r} belongs to {scope.function}")
            if not scope.open:
                raise SpvbinError(f"{entity!r} was made in a selection or loop that has ended; hand it out as a result")
        elif function and (isinstance(entity, Function) or getattr(entity, "_opname", None) in _GLOBAL_VARIABLES):
            self._note_use(function, entity)

    def _note_use(self, function: Function, used: Entity) -> None:
        if isinstance(used, Function) and used not in function._uses:
            if self._needs.vulkan and (used is function or (function._is_called and function in used._reached())):
                raise SpvbinError(f"calling {used} here is recursion, which Vulkan does not allow")
            used._is_called = True
        function._uses[used] = None

    def _check_return(self, call: Call) -> None:
        function = self._current()
        if (call.opname == "OpReturn") != (function.return_type.kind == "void"):
            raise SpvbinError(f"{function} returns {function.return_type}")
        for argument in call.ids():
            expect(self, call, argument, function.return_type)

    def _take_edges(self, call: Call) -> list[tuple[Label, Sequence[Value]]]:
        """Check the labels of a branch or merge, and strip them of the values that they are handed."""
        if call.opname not in ("OpBranch", "OpBranchConditional", "OpSwitch", *_MERGES):
            return []
        edges: list[tuple[Label, Sequence[Value]]] = []
        for argument in call.ids()[call.opname in ("OpBranchConditional", "OpSwitch") :]:
            label, values = argument.value if isinstance(argument.value, Jump) else (argument.value, ())
            if not isinstance(label, Label):
                raise mismatch(call, argument.name, "a label", repr(label))
            argument.value = label
            self._current()._targets.append(label)
            if call.opname not in _MERGES:
                edges.append(
                    (label, self._values(values, [one.type for one in label.arguments], f"a branch to {label}"))
                )
        return edges

    def _add(
        self,
        call: Call,
        info: InstructionInfo,
        encode_call: Callable[[int | None], Instruction],
        edges: Sequence[tuple[Label, Sequence[Value]]] = (),
    ) -> Value:
        opname, section = info.opname, self._section(call, info)
        key = call.result_type, opname, tuple(argument.value for argument in call.arguments)
        interned = section == "globals" and opname.startswith("OpConstant")
        if interned and key in self._constants:
            return self._constants[key]
        function = None if section else self._current()
        id = self._new_id() if info.has_result else 0
        value = Value(self, id, call.result_type or self._no_type, opname, function._scopes[-1] if function else None)
        instruction = encode_call(id)
        if not function:
            self._sections[section or ""].append(instruction)
        elif opname in _TERMINATORS:
            function._end(instruction, edges)
        else:
            if opname in _MERGES:
                function._leave_header()
            function._append(instruction)
        if interned:
            self._constants[key] = value
        return value

    def _section(self, call: Call, info: InstructionInfo) -> str | None:
        """Where an instruction goes, or None for the open function."""
        if info.opname.startswith(("OpConstant", "OpSpecConstant")):
            if any(isinstance(argument.value, Value) and argument.value._scope for argument in call.arguments):
                raise SpvbinError(f"the operands of {info.opname} must be constants")
            return "globals"
        if not self._open_functions and (info.opname in _ANYWHERE or info.category in _ANYWHERE):
            return _SECTIONS.get(info.opname, "globals")
        return _SECTIONS.get(info.opname) or _SECTIONS.get(info.category)

    def _current(self) -> Function:
        if not self._open_functions:
            raise SpvbinError("this belongs in a function: call it inside `with builder.function(...):`")
        return self._open_functions[-1]

    def _encode(
        self, opname: str, *operands: Any, result_type: Type | None = None, result: int = 0, **named: Any
    ) -> Instruction:
        return self._checked(Call(grammar.instruction(opname), operands, named, result_type)).encode(result)

    def _values(self, given: Sequence[Operand], types: Sequence[Type] | None, user: str) -> list[Value]:
        """Values that are usable here, and of `types` if those are known."""
        if types is not None and len(given) != len(types):
            raise SpvbinError(f"{user} must hand over {len(types)} values here, not {len(given)}")
        values = []
        for position, one in enumerate(given):
            if not isinstance(one, Value):
                one = self.constant(types[position], one) if types else self._number(one)
            self._check_usable(one)
            if types and one.type is not types[position]:
                raise SpvbinError(f"{user}: value {position} must be {types[position]}, not {one.type}")
            values.append(one)
        return values

    def _condition(self, condition: Value) -> Value:
        if not isinstance(condition, Value) or condition.type.kind != "bool":
            hint = "; == compares Python objects, so use op.IEqual or op.FOrdEqual" * isinstance(condition, bool)
            raise SpvbinError(f"a condition must be a boolean value, not {condition!r:.80}{hint}")
        self._check_usable(condition)
        return condition
