"""Functions and their blocks, as views of a module that follow its edits."""

from __future__ import annotations

from typing import TYPE_CHECKING

from spvbin.errors import SpvbinError
from spvbin.grammar.tables import opcodes_of
from spvbin.module.instruction import Instruction

if TYPE_CHECKING:
    from spvbin.module.model import Module

MERGES = ("OpSelectionMerge", "OpLoopMerge")
BRANCHES = ("OpBranch", "OpBranchConditional", "OpSwitch")
TERMINATORS = frozenset(
    {
        *BRANCHES,
        *("OpReturn", "OpReturnValue", "OpUnreachable", "OpKill", "OpTerminateInvocation", "OpAbortKHR"),
        *("OpIgnoreIntersectionKHR", "OpTerminateRayKHR", "OpEmitMeshTasksEXT"),
    }
)
_DEBUG = ("OpLine", "OpNoLine", "OpNop", "OpExtInst")  # What compilers leave between a merge and its branch.


def branch_targets(terminator: Instruction) -> list[int]:
    """The labels that a terminator names, in the order of its operands: true before false, the default first."""
    return label_operands(terminator.opname, terminator.used_ids())


def label_operands(opname: str | None, used_ids: list[int]) -> list[int]:
    """Those of an instruction's ids to which it branches."""
    return [] if opname not in BRANCHES else used_ids if opname == "OpBranch" else used_ids[1:]


class _View:
    """Views are equal if they are of the same instruction."""

    def __init__(self, module: Module, definition: Instruction) -> None:
        self.module = module
        self.definition = definition

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _View) and self.definition is other.definition

    def __hash__(self) -> int:
        return hash(self.definition)

    @property
    def id(self) -> int:
        return self.definition.result or 0

    def _start(self) -> int:
        return self.module.instructions.position(self.definition)

    def _first_after(self, position: int, *opnames: str) -> int:
        return self.module.instructions.lookup.first_after(position, opcodes_of(*opnames))


class FunctionView(_View):
    """A function. Its `definition` is the OpFunction."""

    @property
    def name(self) -> str | None:
        """Its debug name, or else its entry point's name, or else its linkage name."""
        if name := self.module.name(self.id):
            return name
        if entry_points := self.module.find("OpEntryPoint", entry_point=self.id):
            return str(entry_points[0]["name"])
        linkage = self.module.decoration(self.id, "LinkageAttributes")
        return linkage.parameters[0] if linkage else None

    @property
    def parameters(self) -> list[Instruction]:
        start = self._start()
        head = self.module.instructions[start : self._first_after(start, "OpLabel", "OpFunctionEnd")]
        return [one for one in head if one.opname == "OpFunctionParameter"]

    @property
    def blocks(self) -> list[BlockView]:
        """Its blocks in module order, so the entry block is first. An imported function has none."""
        instructions, blocks = self.module.instructions, []
        at = self._first_after(start := self._start(), "OpLabel")
        end = self._first_after(start, "OpFunctionEnd", "OpFunction")
        while at < end:
            blocks.append(BlockView(self.module, instructions[at]))
            at = self._first_after(at, "OpLabel")
        return blocks

    @property
    def instructions(self) -> list[Instruction]:
        """A new list of its instructions, from OpFunction to OpFunctionEnd."""
        start = self._start()
        stop = min(self._first_after(start, "OpFunctionEnd") + 1, self._first_after(start, "OpFunction"))
        return self.module.instructions[start:stop]

    def __repr__(self) -> str:
        return f"<Function %{self.id} {self.name!r}>"


class BlockView(_View):
    """A basic block. Its `definition` is the OpLabel."""

    @property
    def instructions(self) -> list[Instruction]:
        """A new list of its instructions, from the label to the terminator."""
        return self.module.instructions[self._start() : self._terminator_position() + 1]

    @property
    def terminator(self) -> Instruction:
        return self.module.instructions[self._terminator_position()]

    @property
    def merge(self) -> Instruction | None:
        """The OpSelectionMerge or OpLoopMerge, if the block heads a construct."""
        instructions, at = self.module.instructions, self._terminator_position() - 1
        while instructions[at].opname in _DEBUG:
            at -= 1
        return instructions[at] if instructions[at].opname in MERGES else None

    @property
    def successors(self) -> list[BlockView]:
        """The blocks to which it branches, each once, in the order of the terminator's operands."""
        labels = map(self.module.definition, dict.fromkeys(branch_targets(self.terminator)))
        blocks = [BlockView(self.module, label) for label in labels]
        if strays := [block.id for block in blocks if block.definition.opname != "OpLabel"]:
            raise SpvbinError(f"block %{self.id} branches to %{strays[0]}, which is not a label")
        return blocks

    @property
    def predecessors(self) -> list[BlockView]:
        """The blocks that branch to it, in the module's order."""
        branches = (one for one in self.module.uses(self.id) if one.opname in BRANCHES)
        return [block for one in branches if (block := self.module.block_of(one))]

    def __repr__(self) -> str:
        return f"<Block %{self.id}>"

    def _terminator_position(self) -> int:
        """Line information may follow a terminator. One that the grammar lacks is the block's last instruction."""
        start = self._start()
        end = self._first_after(start, "OpLabel", "OpFunctionEnd", "OpFunction")
        instructions = self.module.instructions
        return next((at for at in range(end - 1, start, -1) if instructions[at].opname in TERMINATORS), end - 1)


def enclosing(module: Module, instruction: Instruction, opener: str) -> Instruction | None:
    """The OpFunction or OpLabel under which an instruction stands."""
    closers = ("OpFunctionEnd",) if instruction.opname != "OpFunctionEnd" or opener == "OpLabel" else ()
    at = module.instructions.lookup.last_up_to(module.instructions.position(instruction), opcodes_of(opener, *closers))
    return module.instructions[at] if at >= 0 and module.instructions[at].opname == opener else None
