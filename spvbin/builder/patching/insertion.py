"""The code of one `with builder.before(...)` or `after(...)`, and how it joins its function."""

from __future__ import annotations

from collections import defaultdict

from spvbin.builder.functions import Cursor, Function, FunctionBody, Label
from spvbin.builder.patching import calls
from spvbin.builder.patching.draft import PatchDraft
from spvbin.builder.patching.splitting import BlockSplitter, entry_label
from spvbin.builder.values import Value, ValueScope
from spvbin.errors import SpvbinError
from spvbin.module import Instruction, Module
from spvbin.module.functions import BlockView


class Dominance:
    """Answers single questions while the module changes. Splitting a block never changes an answer about labels."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._dominated = defaultdict[BlockView, set[BlockView]](set)

    def holds(self, definition: Instruction, use: Instruction) -> bool:
        """Whether every path to `use` passes through `definition`, in the same function."""
        module = self._module
        home, block, function = module.block_of(definition), module.block_of(use), module.function_of(use)
        if not (home and block and function) or home == block:
            return module.instructions.position(definition) < module.instructions.position(use)
        entry = BlockView(module, entry_label(module, function.definition))
        known, seen, pending = self._dominated[home], {block}, [block] * (home != entry)
        while pending:
            if (block := pending.pop()) == entry:
                return False
            if block not in known:
                pending += (fresh := [one for one in block.predecessors if one != home and one not in seen])
                seen.update(fresh)
        known |= seen
        return True


class InsertedBody(FunctionBody):
    """It is emitted like a function's body, but its first block and its last are parts of an existing one.

    Until then `marker`, an OpNop, holds its place in the module, whatever else is inserted or removed around it.
    """

    def __init__(
        self, cursor: Cursor, draft: PatchDraft, function: Function, marker: Instruction, dominance: Dominance
    ) -> None:
        self._patched = draft
        self.marker = marker
        self._dominance = dominance
        self._splitter = BlockSplitter(draft.module, draft.new_id)
        super().__init__(cursor, function, ValueScope(function), self._splitter.block_of(marker).id)

    def use_local(self, value: Value) -> None:
        super().use_local(value)
        module = self._patched.module
        if module.defines(value.id):
            definition = module.definition(value.id)
        elif value.scope in self.scopes:
            return
        else:  # It is from an enclosing `with` block, and will stand where that one's marker does.
            outer = (one for one in self.cursor.bodies if isinstance(one, InsertedBody))
            definition = next((one.marker for one in outer if one.scopes[0] is value.scope), self.marker)
        if not self._dominance.holds(definition, self.marker):
            raise SpvbinError(f"{value!r} cannot be used here, since some path to this place does not compute it")

    def is_called_by(self, caller: Function) -> bool:
        return caller.id in calls.callers(self._patched.module, self.function.id)

    def finish(self) -> None:
        """Put the code in place of the marker."""
        self.check_targets()
        self.join_all()
        if self.block.ended_by:  # It always leaves. What followed still needs a block, which nothing reaches.
            self.place(Label(self))
        draft, splitter, marker = self._patched, self._splitter, self.marker
        module, splits = draft.module, len(self.blocks) > 1
        position = module.instructions.position
        restored = splitter.debug_state(marker) if splits or self.block.line else []
        if self.block.line and not (restored and restored[-1].opname == "OpLine"):
            restored.append(Instruction("OpNoLine"))
        if splits:
            splitter.keep_in_entry_block(marker)
            splitter.leave_loop_header(marker)
            self.blocks[0].id = splitter.block_of(marker).id
            splitter.move_edges(self.blocks[0].id, self.block.id)
        _, *code = self.encode()
        has_images = module.find("OpTypeSampledImage")
        neighbours = splitter.shorter_side(marker) if splits and has_images else []
        draft.insert(position(marker), [*code, *restored])
        draft.insert(position(entry_label(module, module.definition(self.function.id))) + 1, self.variables)
        if has_images:
            splitter.repeat_sampled_images([*neighbours, *code])
        self.finished = True
