"""An existing module's types, constants and global variables, as the builder's own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from spvbin.builder.arguments import InstructionCall
from spvbin.builder.draft import describe_type, scalar_value, type_key
from spvbin.builder.sections import Key
from spvbin.builder.values import Decorations, Entity, Member, Type, Value
from spvbin.errors import SpvbinError
from spvbin.module import Instruction, Module

# A module may declare these any number of times. Any other type it declares only once.
REPEATABLE_TYPES = ("OpTypeStruct", "OpTypeArray", "OpTypeRuntimeArray", "OpTypePointer", "OpTypeUntypedPointerKHR")


class AdoptedGlobals:
    """One entity for each id outside the functions, made when it is first asked for."""

    def __init__(self, module: Module, owner: object, no_type: Type) -> None:
        self._module = module
        self._owner = owner
        self._no_type = no_type
        self._entities: dict[int, Entity] = {}
        self._words: dict[int, tuple[int, ...]] = {}  # Of each definition, as its entity knows it.

    def __getitem__(self, id: int) -> Any:
        if id not in self._entities or not self.is_current(self._entities[id]):
            definition = self._module.definition(id)
            self.note_definition(definition)
            try:
                self._adopt(id, definition)
            except RecursionError:
                raise SpvbinError(f"%{id} is nested too deeply") from None
        return self._entities[id]

    def note_entity(self, entity: Entity) -> None:
        self._entities[entity.id] = entity

    def note_definition(self, definition: Instruction) -> None:
        self._words[definition.result or 0] = definition.words

    def is_current(self, entity: Entity) -> bool:
        """False once its definition has been changed or removed by other means, such as `set_constant_value`."""
        id = entity.id
        is_unchanged = self._module.defines(id) and self._module.definition(id).words == self._words.get(id)
        return is_unchanged and self._entities.get(id) is entity

    def reusable(self, opname: str) -> Iterator[tuple[Key, Entity]]:
        """What the module declares with this instruction, under the keys that the builder would ask for."""
        for one in self._module.find(opname):
            with suppress(SpvbinError):  # What cannot be understood cannot be asked for either.
                if one.result and not self._module.function_of(one) and (key := self._key(one, self[one.result])):
                    yield key, self[one.result]

    def _key(self, definition: Instruction, entity: Entity) -> Key | None:
        opname = definition.opname
        if isinstance(entity, Type):
            decorations = entity.decorations if opname in REPEATABLE_TYPES else ()
            return type_key(opname, self._operands(definition).spelt(), decorations, entity.members, entity.name)
        if definition.result_type is None:
            return opname, definition.fields["string" if opname == "OpString" else "name"]
        if self._module.decorations(entity.id):  # Such as WorkgroupSize, which is more than its numbers.
            return None
        return opname, self[definition.result_type], tuple(one.value for one in self._operands(definition).arguments)

    def _adopt(self, id: int, definition: Instruction) -> None:
        opname = definition.opname
        if not opname.startswith("OpType"):
            type = self.type(definition.result_type) if definition.result_type else self._no_type
            value = Value(self._owner, id, type, opname)
            with suppress(SpvbinError):  # A number of a format that is not known.
                value.constant = scalar_value(type, opname, [definition.fields.get("value", 0)])
            self._entities[id] = value
            return
        # It is entered before its operands are read, since a pointer among them may lead back to it.
        type = self._entities[id] = Type(self._owner, id, opname, {})
        try:
            type.fields = self._operands(definition).fields()
            members = [self._member(id, *one) for one in enumerate(type.fields.get("member_types", ()))]
        except BaseException:
            del self._entities[id]
            raise
        describe_type(type, self._decorations(id), members, self._module.name(id) if type.kind == "struct" else None)

    def type(self, id: int) -> Type:
        if not self._module.definition(id).opname.startswith("OpType"):
            raise SpvbinError(f"%{id} is used as a type, but is an {self._module.definition(id).opname}")
        found: Type = self[id]
        return found

    def _operands(self, definition: Instruction) -> InstructionCall:
        """A declaration's operands, with entities in place of ids."""
        info = definition.info
        assert info
        operands = []
        for operand in info.operands[info.has_result_type + info.has_result :]:
            given = definition[operand.name]
            listed = given if operand.quantifier == "*" else [] if given is None else [given]
            operands += [self[one] if operand.kind.category == "Id" else one for one in listed]
        return InstructionCall(info, operands, {})

    def _member(self, struct: int, position: int, type: Type) -> Member:
        decorations = dict(self._decorations(struct, position))
        (offset,) = decorations.pop("Offset", (None,))
        return Member(type, self._module.name(struct, position), offset, tuple(decorations.items()))

    def _decorations(self, id: int, member: int | None = None) -> Decorations:
        found = sorted(self._module.decorations(id, member), key=lambda one: int(one.decoration))
        return tuple((one.decoration.name, one.parameters) for one in found)
