"""Emitting any instruction: checking its operands, meeting its needs and finding its place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from spvbin import grammar
from spvbin.builder import implicit_capabilities
from spvbin.builder.arguments import InstructionCall, check_integer, check_text, encode
from spvbin.builder.declarations import TypesAndConstants
from spvbin.builder.draft import literal_words
from spvbin.builder.functions import Cursor, Jump, Label
from spvbin.builder.rules import rule_for
from spvbin.builder.rules.signatures import expect, mismatch
from spvbin.builder.sections import check_has_id
from spvbin.builder.values import Entity, NoSuchAttribute, Type, Value
from spvbin.errors import SpvbinError
from spvbin.grammar import InstructionInfo
from spvbin.module import Instruction
from spvbin.module.functions import BRANCHES, MERGES, TERMINATORS
from spvbin.module.sections import Section, section_of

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
# These may also stand outside functions. Vendors' instructions have no category that would tell.
_ANYWHERE = ("OpUndef", "OpUntypedVariableKHR", "OpPoisonKHR", "@exclude", "Reserved", "Graph", "Extension")


def method_for(opname: str) -> str | None:
    """The builder's method that emits an instruction, if `emit` does not."""
    return _DERIVED.get(opname, "declare_type" if opname.startswith("OpType") else None)


class Namespace:
    """Instructions as methods: `builder.op.IAdd(x, y)`, `builder.glsl.Sin(x)`."""

    def __init__(self, emit: Callable[..., Value], instructions: grammar.InstructionSet, prefix: str = "") -> None:
        self._emit = emit
        self._instructions = instructions
        self._prefix = prefix

    def __getitem__(self, key: str | int) -> Callable[..., Value]:
        """The instruction of this name or number."""
        key = self._prefix + key if isinstance(key, str) else check_integer(key, "an opcode")
        info = self._instructions.instruction(key)
        return partial(self._emit, info.opname)

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            return self[name]
        except SpvbinError as error:
            raise NoSuchAttribute(str(error)) from None

    def __dir__(self) -> list[str]:
        return [name.removeprefix(self._prefix) for name in self._instructions.numbers]


class InstructionEmitter:
    def __init__(self, declarations: TypesAndConstants, cursor: Cursor) -> None:
        self._declarations = declarations
        self._draft = declarations.draft
        self._cursor = cursor

    def extended(self, import_name: str) -> Namespace:
        if not (instructions := grammar.extended_set(check_text(import_name, "the name of an instruction set"))):
            raise SpvbinError(f"the extended instruction set {import_name!r} is not known")
        return Namespace(partial(self._emit_extended, import_name, instructions), instructions)

    def emit(self, opname: str, /, *operands: Any, result_type: Type | None = None, **named: Any) -> Value:
        info = grammar.instruction(check_text(opname, "an opname"))
        if method := method_for(info.opname):
            raise SpvbinError(f"{opname} is emitted by Builder.{method}")
        call = InstructionCall(info, operands, named, result_type)
        edges = self._take_edges(call)
        self._check(call, info.has_result_type)
        words = literal_words(call.ids()[0].value.type) if info.opname == "OpSwitch" else 1
        return self._add(call, info, partial(call.encode, literal_words=words), edges)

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
        call = InstructionCall(instructions.instruction(opname), operands, named, result_type)
        informative = import_name.startswith("NonSemantic.") or "DebugInfo" in import_name
        if informative:
            call.result_type = result_type or self._declarations.void
        elif not import_name.startswith("SPV_"):
            self._cursor.check_in_function()
        self._check(call, True)
        head = self._draft.imported(import_name), call.info.opcode

        def encode_call(result: int | None) -> Instruction:
            values = [argument.value for argument in call.arguments]
            return encode("OpExtInst", call.result_type, result, *head, *values, extended_set=import_name)

        return self._add(call, grammar.instruction("OpExtInst"), encode_call)

    def _check(self, call: InstructionCall, has_result_type: bool) -> None:
        """Check the operands, settle the result type, and meet every requirement."""
        if call.result_type is not None:
            self._draft.check_type(call.result_type)
            if not has_result_type:
                raise SpvbinError(f"{call.opname} has no result type")
        for argument in call.arguments:
            if isinstance(argument.value, Entity) and section_of(call.opname) < Section.GLOBALS:
                self._draft.check_owned(argument.value)  # A name or decoration may be given from anywhere.
                check_has_id(argument.value)
            elif isinstance(argument.value, Entity):
                self._cursor.use(argument.value)
        if call.opname in ("OpReturn", "OpReturnValue"):
            self._check_return(call)
        rule = rule_for(call.opname)
        derived = rule(self._declarations, call) if rule else None
        if has_result_type:
            if derived and call.result_type and derived is not call.result_type:
                raise mismatch(call, "the result", derived, call.result_type)
            call.result_type = call.result_type or derived
            if not call.result_type:
                raise SpvbinError(f"{call.opname} needs a result_type")
        self._draft.make_constants(call)
        implicit_capabilities.for_instruction(self._draft.needs, call)
        self._draft.meet(call)

    def _check_return(self, call: InstructionCall) -> None:
        function = self._cursor.body.function
        if (call.opname == "OpReturn") != (function.return_type.kind == "void"):
            raise SpvbinError(f"{function} returns {function.return_type}")
        for argument in call.ids():
            expect(self._declarations, call, argument, function.return_type)

    def _take_edges(self, call: InstructionCall) -> list[tuple[Label, Sequence[Value]]]:
        """Check the labels of a branch or merge, and strip them of the values that they are handed."""
        if call.opname not in (*BRANCHES, *MERGES):
            return []
        edges: list[tuple[Label, Sequence[Value]]] = []
        for argument in call.ids()[call.opname in ("OpBranchConditional", "OpSwitch") :]:
            label, values = argument.value if isinstance(argument.value, Jump) else (argument.value, ())
            if not isinstance(label, Label):
                raise mismatch(call, argument.name, "a label", repr(label))
            argument.value = label
            self._cursor.body.targets.append(label)
            if call.opname not in MERGES:
                edges.append(
                    (label, self._cursor.values(values, [one.type for one in label.arguments], f"a branch to {label}"))
                )
        return edges

    def _add(
        self,
        call: InstructionCall,
        info: InstructionInfo,
        encode_call: Callable[[int | None], Instruction],
        edges: Sequence[tuple[Label, Sequence[Value]]] = (),
    ) -> Value:
        opname, section = info.opname, self._section(call, info)
        draft, key = self._draft, None
        if section == Section.GLOBALS and opname.startswith("OpConstant"):
            key = opname, call.result_type, tuple(argument.value for argument in call.arguments)
            found: Value | None = draft.find(key)
            if found is not None:
                return found
        body = None if section else self._cursor.body
        type, scope = call.result_type or draft.no_type, body.scopes[-1] if body else None
        value = draft.new_value(type, opname, scope) if info.has_result else Value(draft.owner, 0, type, opname, scope)
        instruction = encode_call(value.id)
        if not body:
            draft.add(section or Section.GLOBALS, instruction)
        elif opname in TERMINATORS:
            body.end(instruction, edges)
        else:
            if opname in MERGES:
                body.leave_header()
            body.append(instruction)
        if key:
            draft.interned[key] = value
        return value

    def _section(self, call: InstructionCall, info: InstructionInfo) -> Section | None:
        """Where an instruction goes, or None for the open function."""
        if info.opname.startswith(("OpConstant", "OpSpecConstant")):
            if any(isinstance(argument.value, Value) and argument.value.scope for argument in call.arguments):
                raise SpvbinError(f"the operands of {info.opname} must be constants")
            return Section.GLOBALS
        if (section := section_of(info.opname)) < Section.GLOBALS:
            return section
        is_outside = not self._cursor.bodies and (info.opname in _ANYWHERE or info.category in _ANYWHERE)
        return Section.GLOBALS if is_outside else None
