"""The lowest layer of a builder: ids, the sections of a module, names and decorations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from spvbin import grammar
from spvbin.builder.binding import Call, encode, enumerant_name, keyword_enumerants
from spvbin.builder.requirements import Needs
from spvbin.builder.values import Decorations, Entity, Type, Value
from spvbin.errors import SpvbinError
from spvbin.module import Instruction

# The sections between the entry points and the functions, in the order that the specification gives them.
_SECTIONS = ("modes", "sources", "names", "processes", "annotations", "globals")
_MEMBER_FORMS = {
    "OpDecorate": "OpMemberDecorate",
    "OpDecorateId": "OpMemberDecorateIdEXT",
    "OpDecorateString": "OpMemberDecorateString",
}
_STRING_DECORATIONS = ("UserSemantic", "UserTypeGOOGLE")
_TYPE_DECORATIONS = ("Block", "BufferBlock", "ArrayStride", "MatrixStride", "RowMajor", "ColMajor")
_REPEATABLE_DECORATIONS = ("FuncParamAttr", "UserSemantic", "CacheControlLoadINTEL", "CacheControlStoreINTEL")


class Sections:
    def __init__(self, needs: Needs) -> None:
        self._needs = needs
        self._bound = 1
        self._sections: dict[str, list[Instruction]] = {name: [] for name in _SECTIONS}
        self._strings: dict[str, Value] = {}
        self._applied: dict[tuple[int, str], tuple[Any, ...]] = {}
        self._narrow_names: dict[Instruction, frozenset[str]] = {}
        self._no_type = Type(None, 0, "no value", {})

    def require(self, *names: str) -> None:
        """Declare capabilities and extensions (`SPV_...`) whether or not anything needs them."""
        for name in names:
            if name.startswith("SPV_"):
                self._needs.extension(name, "the module")
            else:
                self._needs.capability(name, "the module")

    def allows(self, capability: str) -> bool:
        """Whether the target lets the module use a capability."""
        return self._needs.capability_problem(capability) is None

    def string(self, text: str) -> Value:
        """The OpString that holds `text`."""
        if text not in self._strings:
            string = Value(self, self._new_id(), self._no_type, "OpString")
            self._sections["sources"].append(encode("OpString", string, text))
            self._strings[text] = string
        return self._strings[text]

    def name(self, target: Entity, name: str | None) -> None:
        """Give a value, type, function or label a name for debuggers. None gives it none."""
        self._check_owned(target)
        if name is not None:
            self._check_has_id(target)
            self._sections["names"].append(instruction := encode("OpName", target, name))
            if isinstance(target, Value) and target.type._narrow:
                self._narrow_names[instruction] = target.type._narrow

    def decorate(self, target: Entity, **decorations: Any) -> None:
        """Decorate a value or function: `decorate(buffer, Binding=2, NonWritable=True)`."""
        self._check_owned(target)
        if isinstance(target, Type):
            raise SpvbinError(f"decorations are part of a type's identity; give them when {target} is made")
        for name, parameters in self._decorations(decorations):
            self._check_has_id(target)
            if name in _TYPE_DECORATIONS:
                raise SpvbinError(f"{name} decorates a type, not {target!r}; give it when the type is made")
            before = self._applied.get((target.id, name))
            if before == parameters:
                continue
            if before is not None and name not in _REPEATABLE_DECORATIONS:
                raise SpvbinError(f"{target!r} already has {name} {', '.join(map(str, before))}")
            self._sections["annotations"] += self._annotations(target.id, ((name, parameters),))
            self._applied[target.id, name] = parameters

    def _encode_sections(self) -> Iterator[Instruction]:
        # To spirv-val a name is a use, for which a storage capability alone is not enough.
        unnamed = {name for name, needed in self._narrow_names.items() if not needed <= self._needs.enabled}
        return (one for section in self._sections.values() for one in section if one not in unnamed)

    def _new_id(self) -> int:
        self._bound += 1
        return self._bound - 1

    def _check_owned(self, entity: Any) -> None:
        if not isinstance(entity, Entity):
            raise SpvbinError(f"{entity!r:.80} was not made by a Builder")
        if entity._owner is not self:
            raise SpvbinError(f"{entity!r} belongs to another Builder")

    def _check_has_id(self, entity: Entity) -> None:
        if not entity.id:
            raise SpvbinError("an instruction without a result cannot be an operand")

    def _check_type(self, type: Any) -> None:
        if not isinstance(type, Type):
            raise SpvbinError(f"a type is needed, not {type!r:.80}")
        self._check_owned(type)

    def _meet(self, call: Call) -> None:
        """Provide what the grammar says that an instruction and its enumerants need."""
        self._needs.meet(call.info.requirements, call.opname)
        for kind, enumerant in call.enumerants:
            self._needs.meet(enumerant.requirements, f"{kind.name} {enumerant.name}")

    def _checked(self, call: Call) -> Call:
        """A call that has no need of constants, once its ids are known to be ours and its requirements are met."""
        for argument in call.arguments:
            if argument.kind.category == "Id":
                self._check_owned(argument.value)
        self._meet(call)
        return call

    def _decorations(self, keywords: dict[str, Any]) -> Decorations:
        decorations = [(enumerant_name("Decoration", name), given) for name, given in keyword_enumerants(keywords)]
        for name, parameters in decorations:
            if name in ("ArrayStride", "MatrixStride") and parameters == (0,):
                raise SpvbinError(f"{name} must be greater than 0")
        return tuple(sorted(decorations, key=lambda one: grammar.kind("Decoration").value(one[0])))

    def _annotations(self, target: int, decorations: Decorations, member: int | None = None) -> Iterable[Instruction]:
        instructions = []
        for name, parameters in decorations:
            takes_ids = any(one.kind.category == "Id" for one in grammar.kind("Decoration").enumerant(name).parameters)
            opname = (
                "OpDecorateId" if takes_ids else "OpDecorateString" if name in _STRING_DECORATIONS else "OpDecorate"
            )
            place: list[Any] = [Entity(self, target)]
            if member is not None:
                opname, place = _MEMBER_FORMS[opname], [*place, member]
            instructions.append(
                self._checked(Call(grammar.instruction(opname), [*place, name, *parameters], {})).encode()
            )
        return instructions
