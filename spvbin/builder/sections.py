"""The lowest layer of a builder: ids, the sections of a module, names and decorations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeAlias

from spvbin import grammar
from spvbin.builder.arguments import InstructionCall, check_text, encode, enumerant_name, keyword_enumerants
from spvbin.builder.requirements import RequirementTracker
from spvbin.builder.values import Decorations, Entity, Type, Value, ValueScope
from spvbin.errors import SpvbinError
from spvbin.module import Instruction
from spvbin.module.sections import Section

# An opname, and all that tells its results apart. Asking twice for the same key gives the same entity.
Key: TypeAlias = tuple[Any, ...]

_MEMBER_FORMS = {
    "OpDecorate": "OpMemberDecorate",
    "OpDecorateId": "OpMemberDecorateIdEXT",
    "OpDecorateString": "OpMemberDecorateString",
}
_STRING_DECORATIONS = ("UserSemantic", "UserTypeGOOGLE")
_TYPE_DECORATIONS = ("Block", "BufferBlock", "ArrayStride", "MatrixStride", "RowMajor", "ColMajor")
_REPEATABLE_DECORATIONS = ("FuncParamAttr", "UserSemantic", "CacheControlLoadINTEL", "CacheControlStoreINTEL")


class Sections:
    """What a new module holds outside its functions. `owner` is the builder, to which every entity points back."""

    def __init__(self, owner: object, needs: RequirementTracker) -> None:
        self.owner = owner
        self.needs = needs
        self.bound = 1
        self.no_type = Type(None, 0, "no value", {})
        self.interned: dict[Key, Any] = {}
        self._sections = defaultdict[Section, list[Instruction]](list)
        self._applied = defaultdict[int, dict[str, Instruction]](dict)
        self.narrow_names: dict[Instruction, frozenset[str]] = {}  # See `add_name`.

    def new_id(self) -> int:
        self.bound += 1
        return self.bound - 1

    def new_value(self, type: Type, opname: str, scope: ValueScope | None = None) -> Value:
        self.note(value := Value(self.owner, self.new_id(), type, opname, scope))
        return value

    def note(self, entity: Entity) -> None:
        """Called for each new value, type and function. A patch must be able to find them by id."""

    def add(self, section: Section, *instructions: Instruction) -> None:
        self._sections[section] += instructions

    def section(self, section: Section) -> list[Instruction]:
        return self._sections[section]

    def find(self, key: Key) -> Any:
        """The entity that was interned under `key`, or None."""
        return self.interned.get(key)

    def string(self, text: str) -> Value:
        return self._holding("OpString", check_text(text, "the text of a string"), Section.SOURCES)

    def imported(self, import_name: str) -> Value:
        if import_name.startswith("NonSemantic."):
            self.needs.extension("SPV_KHR_non_semantic_info", import_name, absorbed=(1, 6))
        return self._holding("OpExtInstImport", import_name, Section.IMPORTS)

    def name(self, target: Entity, name: str | None) -> None:
        self.check_owned(target)
        if name is not None:
            check_has_id(target)
            instruction = encode("OpName", target, check_text(name, "a name"))
            self.add_name(instruction, target.type.narrow_capabilities if isinstance(target, Value) else frozenset())

    def add_name(self, name: Instruction, capabilities: frozenset[str]) -> None:
        """To spirv-val a name is a use, so that of an 8- or 16-bit value is valid only with these capabilities."""
        self.add(Section.NAMES, name)
        if capabilities:
            self.narrow_names[name] = capabilities

    def decorate(self, target: Entity, keywords: Mapping[str, Any]) -> None:
        self.check_owned(target)
        if isinstance(target, Type):
            raise SpvbinError(f"decorations are part of a type's identity; give them when {target} is made")
        for name, parameters in sorted_decorations(keywords):
            check_has_id(target)
            if name in _TYPE_DECORATIONS:
                raise SpvbinError(f"{name} decorates a type, not {target!r}; give it when the type is made")
            (annotation,) = self.annotations(target, ((name, parameters),))
            before = self.decorations(target).get(name)
            if before and before.words[2:] == annotation.words[2:]:
                continue
            if before and name not in _REPEATABLE_DECORATIONS:
                shown = ", ".join(str(getattr(one, "name", one)) for one in before.parameters)
                raise SpvbinError(f"{target!r} already has {name} {shown}")
            self.add(Section.ANNOTATIONS, annotation)
            self._applied[target.id][name] = annotation

    def decorations(self, target: Entity) -> Mapping[str, Instruction]:
        """The instructions that decorate a value or function, by the decoration's name."""
        return self._applied.get(target.id, {})

    def annotations(self, target: Entity, decorations: Decorations, member: int | None = None) -> list[Instruction]:
        instructions = []
        for name, parameters in decorations:
            opname = "OpDecorateString" if name in _STRING_DECORATIONS else "OpDecorate"
            if takes_ids("Decoration", name):
                opname = "OpDecorateId"
            if member is None:
                instructions.append(self.encode(opname, target, name, *parameters))
            else:
                instructions.append(self.encode(_MEMBER_FORMS[opname], target, member, name, *parameters))
        return instructions

    def encode(
        self, opname: str, *operands: Any, result_type: Type | None = None, result: int = 0, **named: Any
    ) -> Instruction:
        """An instruction that needs no constants made, with its requirements met."""
        return self.checked(InstructionCall(grammar.instruction(opname), operands, named, result_type)).encode(result)

    def checked(self, call: InstructionCall) -> InstructionCall:
        """The call, once its ids are known to be ours and its requirements are met."""
        for argument in call.arguments:
            if argument.kind.category == "Id":
                self.check_owned(argument.value)
        self.meet(call)
        return call

    def meet(self, call: InstructionCall) -> None:
        """Provide what the grammar says that an instruction and its enumerants need."""
        self.needs.meet(call.info.requirements, call.opname)
        for kind, enumerant in call.enumerants:
            self.needs.meet(enumerant.requirements, f"{kind.name} {enumerant.name}")

    def check_owned(self, entity: Any) -> None:
        if not isinstance(entity, Entity):
            raise SpvbinError(f"{entity!r:.80} was not made by a Builder")
        if entity.owner is not self.owner:
            raise SpvbinError(f"{entity!r} belongs to another Builder")

    def check_type(self, type: Any) -> None:
        if not isinstance(type, Type):
            raise SpvbinError(f"a type is needed, not {type!r:.80}")
        self.check_owned(type)

    def check_data(self, type: Type, role: str) -> None:
        """Check that values of a type can exist."""
        self.check_type(type)
        if type.kind in ("void", "function"):
            raise SpvbinError(f"{role} cannot be of type {type}")

    def _holding(self, opname: str, text: str, section: Section) -> Value:
        found: Value | None = self.find((opname, text))
        if found is None:
            found = self.new_value(self.no_type, opname)
            self.add(section, encode(opname, found, text))
            self.interned[opname, text] = found
        return found


def check_has_id(entity: Entity) -> None:
    if not entity.id:
        raise SpvbinError("an instruction without a result cannot be an operand")


def enumerant_at(instruction: Instruction, position: int, kind_name: str) -> str:
    """The name of one of its words. Reading the field would build the kind's whole enum, which delays start-up."""
    return grammar.kind(kind_name).names.get(instruction.words[position], "")


def takes_ids(kind_name: str, enumerant: str) -> bool:
    return any(one.kind.category == "Id" for one in grammar.kind(kind_name).enumerant(enumerant).parameters)


def sorted_decorations(keywords: Mapping[str, Any]) -> Decorations:
    """Decorations under their main names and in the grammar's order, so that equal sets compare equal."""
    decorations = [(enumerant_name("Decoration", name), given) for name, given in keyword_enumerants(keywords)]
    for name, parameters in decorations:
        if not all(isinstance(one, str | Real | Entity) for one in parameters):
            raise SpvbinError(f"{name} cannot take the parameters {parameters!r:.80}")
        is_size = len(parameters) == 1 and isinstance(parameters[0], Integral) and int(parameters[0]) > 0
        if name in ("ArrayStride", "MatrixStride") and not is_size:
            raise SpvbinError(f"{name} must be an integer greater than 0")
    return tuple(sorted(decorations, key=lambda one: grammar.kind("Decoration").value(one[0])))
