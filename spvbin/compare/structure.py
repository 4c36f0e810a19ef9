"""What each id outside the functions stands for, whatever its number. Diffs, links and canonical ids share this."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

from spvbin.compare.items import Item, Skeleton, skeleton, split_items
from spvbin.module import Instruction, Module
from spvbin.module.decorations import ANNOTATIONS, GROUP_DECORATIONS

_NAMES = ("OpName", "OpMemberName")
_MEMBER_FORMS = {
    "OpDecorate": "OpMemberDecorate",
    "OpDecorateId": "OpMemberDecorateIdEXT",
    "OpDecorateString": "OpMemberDecorateString",
}


class Node(NamedTuple):
    """The item that defines an id, as digests without ids and a list of the ids that these leave out."""

    item: Item
    form: bytes
    decorations: bytes
    """Empty if it has none. So is `names`, which covers members and the names of entry points."""
    names: bytes
    operands: tuple[int, ...]
    """Those of its instructions, and then those of its decorations."""


class Structure:
    """A snapshot of a module as a graph of its global ids. A function is one node, with all that is in it."""

    def __init__(self, module: Module) -> None:
        self.items = split_items(module)
        self._decorations: defaultdict[int, list[Skeleton]] = defaultdict(list)
        self._names: defaultdict[int, set[tuple[int, ...]]] = defaultdict(set)
        heads = [item.parts[0] for item in self.items if not item.parts[0].unexplained]
        known = {head.instruction: head for head in heads}
        for one in ungrouped(known):
            if one.opname in ANNOTATIONS and one.opname not in _NAMES:
                self._decorations[one.words[1]].append(known.get(one) or skeleton(one))
        for head in heads:
            if head.instruction.opname in (*_NAMES, "OpEntryPoint"):
                target, *interface = head.operands
                self._names[target].add(head.words[1 : len(head.words) - len(interface)])

    @cached_property
    def nodes(self) -> dict[int, Node]:
        """In module order."""
        return {item.id: self._node(item) for item in self.items if item.id is not None}

    def names(self, id: int) -> tuple[tuple[int, ...], ...]:
        """The words of the names of any id, local ones too."""
        return tuple(sorted(self._names.get(id, ())))

    def reach(self, roots: Iterable[int], known: Container[int] = ()) -> set[int]:
        """The roots and all that they are built from or use, less what lies behind the `known` ids."""
        reached: set[int] = set()
        pending = list(roots)
        while pending:
            if (id := pending.pop()) in self.nodes and id not in reached and id not in known:
                reached.add(id)
                pending += self.nodes[id].operands
        return reached

    def fingerprints(self, label: Callable[[int], object] = lambda id: None) -> dict[int, bytes]:
        """A digest for each id, equal for ids that are built and decorated alike from ids that are alike.

        It is the same in every module and process. `label` gives whatever else is to tell ids apart, such as names.
        """
        found: dict[int, bytes] = {}

        def digest_of(id: int, in_cycle: Mapping[int, bytes]) -> bytes:
            node = self.nodes[id]
            operands = [found.get(one) or in_cycle.get(one) for one in node.operands]
            return digest(node.form, node.decorations, label(id), operands)

        for component in self._components:
            # Types that point to each other are told apart round by round, as in the minimization of an automaton.
            colours = {id: digest_of(id, {}) for id in component}
            if len(component) > 1 or component[0] in self.nodes[component[0]].operands:
                classes = 0
                while classes < (classes := len(set(colours.values()))):
                    colours = {id: digest(colours[id], digest_of(id, colours)) for id in component}
                whole = digest(sorted(set(colours.values())))
                colours = {id: digest(colour, whole) for id, colour in colours.items()}
            found |= colours
        return {id: found[id] for id in self.nodes}

    @cached_property
    def _components(self) -> list[list[int]]:
        return list(strong_components({id: node.operands for id, node in self.nodes.items()}))

    def _node(self, item: Item) -> Node:
        local = {one.result: place for place, one in enumerate(item.parts) if one.result is not None}
        # The order of decorations means nothing, and neither does a repeated one.
        decorations = sorted(
            {
                (place, one.words, one.operands[1:])
                for id, place in local.items()
                for one in self._decorations.get(id, ())
            }
        )
        used = [id for one in item.parts for id in one.operands]
        form = digest([one.words for one in item.parts], list(map(local.get, used)))
        used += [id for _, _, ids in decorations for id in ids]
        names = self.names(item.id or 0)
        return Node(
            item,
            form,
            digest([one[:2] for one in decorations]) if decorations else b"",
            digest(names) if names else b"",
            tuple(id for id in used if id not in local),
        )


def digest(*parts: object) -> bytes:
    return blake2b(repr(parts).encode(), digest_size=16).digest()


def ungrouped(instructions: Iterable[Instruction]) -> list[Instruction]:
    """The same instructions, with each use of a decoration group written out as plain decorations."""
    listed = list(instructions)
    groups: dict[int | None, list[Instruction]] = {
        one.result: [] for one in listed if one.opname == "OpDecorationGroup"
    }
    for one in listed:
        if one.opname in _MEMBER_FORMS and one.words[1] in groups:
            groups[one.words[1]].append(one)
    plain = []
    for one in listed:
        if one.opname in GROUP_DECORATIONS:
            plain += [_applied(own, to) for to in one["targets"] for own in groups.get(one["decoration_group"], ())]
        elif one.opname != "OpDecorationGroup" and not (one.opname in ANNOTATIONS and one.words[1] in groups):
            plain.append(one)
    return plain


def _applied(decoration: Instruction, target: int | tuple[int, int]) -> Instruction:
    if isinstance(target, int):
        return decoration.replace(target=target)
    return Instruction(_MEMBER_FORMS[decoration.opname], *target, decoration["decoration"], *decoration.parameters)


def strong_components(graph: Mapping[int, Sequence[int]]) -> Iterator[list[int]]:
    """Each after all that it leads to. This is Tarjan's algorithm, with a stack of its own in place of recursion."""
    low: dict[int, int] = {}  # A place on the stack, or one beyond any once the node's component is out.
    stack: list[int] = []
    path: list[tuple[int, int, Iterator[int]]] = []

    def enter(node: int) -> None:
        low[node] = len(stack)
        path.append((node, len(stack), iter(graph[node])))
        stack.append(node)

    for root in graph:
        if root not in low:
            enter(root)
        while path:
            node, place, successors = path[-1]
            if (unseen := next((one for one in successors if one in graph and one not in low), None)) is not None:
                enter(unseen)
                continue
            path.pop()
            low[node] = min([place, *(low[one] for one in graph[node] if one in graph)])
            if low[node] == place:
                yield stack[place:]
                low |= dict.fromkeys(stack[place:], len(graph))
                del stack[place:]
