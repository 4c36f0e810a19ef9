"""Making room for new blocks in the middle of an existing one.

    %a: phis; head; tail; branch     becomes     %a: phis; head; (new code) ... %b: (new code); tail; branch

The first part keeps the label, so branches to it and merge instructions that name it stay right. What refers to the
block's end, or holds only within one block, is put right here. Each step costs O(log n) for each thing it changes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from itertools import islice

from spvbin.errors import SpvbinError
from spvbin.grammar.tables import opcodes_of
from spvbin.module import Instruction, Module
from spvbin.module.functions import TERMINATORS, BlockView, branch_targets

_AT_THE_TOP = ("OpLabel", "OpPhi", "OpVariable", "OpUntypedVariableKHR")
_DEBUG_SCOPES = ("DebugScope", "DebugNoScope")
_DEBUG_LINES = ("DebugLine", "DebugNoLine")


def entry_label(module: Module, function: Instruction) -> Instruction:
    instructions = module.instructions
    found = instructions.lookup.first_after(instructions.position(function), opcodes_of("OpLabel", "OpFunctionEnd"))
    if found == len(instructions) or instructions[found].opname != "OpLabel":
        raise SpvbinError(f"function %{function.result} has no body to insert into")
    return instructions[found]


def insertion_point(module: Module, anchor: Instruction, *, after: bool) -> int:
    """The position nearest to `anchor` at which code may stand: below phis and variables, and above a merge."""
    instructions = module.instructions
    if not (function := module.function_of(anchor)) or anchor.opname == "OpFunctionEnd":
        raise SpvbinError(f"code can be inserted only inside a function, and this {anchor.opname} is not in one")
    if after and anchor.opname in TERMINATORS:
        raise SpvbinError(f"nothing can follow {anchor.opname} in its block; insert before it")
    if not after and anchor.opname in ("OpFunction", "OpFunctionParameter", "OpLabel"):
        raise SpvbinError(f"no code can stand before an {anchor.opname}; insert after it")
    block = module.block_of(anchor) or BlockView(module, entry_label(module, function.definition))
    end = instructions.position(block.merge or block.terminator)
    return min(max(instructions.position(anchor) + after, _top(block)), end)


class BlockSplitter:
    def __init__(self, module: Module, new_id: Callable[[], int]) -> None:
        self._module = module
        self._new_id = new_id
        self._has_debug_info = any("DebugInfo" in one["name"] for one in module.find("OpExtInstImport"))

    def block_of(self, instruction: Instruction) -> BlockView:
        block = self._module.block_of(instruction)
        assert block
        return block

    def leave_loop_header(self, marker: Instruction) -> None:
        """A back edge must lead to the block that holds OpLoopMerge. Leave only that and the phis in the header."""
        module, header = self._module, self.block_of(marker)
        merge, branch = header.merge, header.terminator
        if not merge or merge.opname != "OpLoopMerge":
            return
        body = last = self._new_id()
        module.instructions.remove(merge)
        if header.id in branch_targets(branch):  # A loop of one block. Keep the new code out of its continue construct.
            merge.continue_target = last = self._new_id()
            module.insert_before(branch, *_fall_into(last))
        top = _top(header)
        module.instructions[top:top] = [merge, *_fall_into(body)]
        self.move_edges(header.id, last)

    def move_edges(self, old: int, new: int) -> None:
        """Tell the phis that the branch which ended block `old` now ends block `new`."""
        phis = [one for one in self._module.uses(old) if one.opname == "OpPhi"]
        self._module.replace_uses(old, new, among=phis)

    def debug_state(self, marker: Instruction) -> list[Instruction]:
        """Copies of the instructions that give the marker its source line and scope, which end with a block."""
        state: list[Instruction] = []
        for one in self._above(marker, "OpExtInst") if self._has_debug_info else ():
            name = one.extended.opname if one.extended else ""
            if name in _DEBUG_SCOPES or (name in _DEBUG_LINES and not state):
                state.insert(0, one.replace(result=self._new_id()))
            if name in _DEBUG_SCOPES:
                break
        return state + [copy(line) for line in islice(self._above(marker, "OpLine", "OpNoLine"), 1)]

    def keep_in_entry_block(self, marker: Instruction) -> None:
        """DebugFunctionDefinition must stay in the first block of its function."""
        module, block = self._module, self.block_of(marker)
        function = module.function_of(marker)
        if self._has_debug_info and function and entry_label(module, function.definition) is block.definition:
            for one in module.uses(function.id):
                is_below = module.block_of(one) == block and self._position(one) > self._position(marker)
                if is_below and one.opname == "OpExtInst":
                    module.instructions.remove(one)
                    module.insert_before(marker, one)

    def shorter_side(self, marker: Instruction) -> list[Instruction]:
        """The block's instructions above the marker or those below it. Either shows what is live across it."""
        block, at = self.block_of(marker), self._position(marker)
        start, end = self._position(block.definition), self._position(block.terminator)
        return self._module.instructions[slice(start, at) if at - start < end - at else slice(at, end)]

    def repeat_sampled_images(self, instructions: Iterable[Instruction]) -> None:
        """OpSampledImage must be in the same block as its users. See to any that these define or use."""
        module = self._module
        ids = dict.fromkeys(one.words[at] for one in instructions for at in one.id_positions())
        for id in [id for id in ids if module.defines(id) and module.definition(id).opname == "OpSampledImage"]:
            definition = module.definition(id)
            for user in module.uses(id):
                if module.block_of(user) not in (None, module.block_of(definition)):
                    module.insert_before(user, definition.replace(result=(again := self._new_id())))
                    module.replace_uses(id, again, among=[user])
                    for decoration in module.decorations(id):
                        module.insert_after(decoration, decoration.replace(target=again))

    def _above(self, marker: Instruction, *opnames: str) -> Iterator[Instruction]:
        """Such instructions from the marker up to the start of its block."""
        instructions, at, opcodes = self._module.instructions, self._position(marker), opcodes_of("OpLabel", *opnames)
        while instructions[at := instructions.lookup.last_up_to(at - 1, opcodes)].opname != "OpLabel":
            yield instructions[at]

    def _position(self, instruction: Instruction) -> int:
        return self._module.instructions.position(instruction)


def _top(block: BlockView) -> int:
    """The position after the block's label, phis and variables."""
    instructions = block.module.instructions
    return instructions.lookup.last_up_to(instructions.position(block.terminator), opcodes_of(*_AT_THE_TOP)) + 1


def _fall_into(label: int) -> list[Instruction]:
    return [Instruction("OpBranch", label), Instruction("OpLabel", label)]
