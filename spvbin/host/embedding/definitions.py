"""What the generated source defines, in terms that C and Rust share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr, Atom, Division, Variable
from spvbin.abi.kernel import Inequality
from spvbin.host.embedding.computed import ComputeFunction
from spvbin.host.embedding.names import NameTable
from spvbin.host.embedding.structs import Struct
from spvbin.host.requirements import vulkan_table

_WORDS_A_LINE = 8


class Enumerants(NamedTuple):
    """A value of one of Vulkan's enumerations, or a mask of several."""

    type: str
    names: tuple[str, ...]

    @property
    def value(self) -> int:
        return sum(vulkan_table()["enumerants"][name] for name in self.names)


class NamedConstant(NamedTuple):
    name: str
    value: int | str | Enumerants
    note: str = ""
    """Never text from the module."""


class SourceNames:
    """The names of one generated file. Constants and arrays have capitals in Rust; types and functions do not."""

    def __init__(self) -> None:
        self.values, self.items = NameTable(), NameTable()

    def constant(self, name: str, value: int | str | Enumerants, note: str = "") -> NamedConstant:
        return NamedConstant(self.values.claim(name).upper(), value, note)


def descriptor_type(name: str) -> Enumerants:
    return Enumerants("VkDescriptorType", (f"VK_DESCRIPTOR_TYPE_{name}",))


class LaunchFunction(NamedTuple):
    """A function of the push constants and the images' sizes."""

    name: str
    exprs: tuple[AffineExpr, ...]
    members: Mapping[int, str]
    """The push constant behind each symbol."""
    parameters: Mapping[int, str]
    """The function's own parameter for each symbol that is an image's size."""

    @property
    def symbols(self) -> list[int]:
        return sorted({atom.position for expr in self.exprs for atom in expr.atoms() if isinstance(atom, Variable)})

    def sources(self, push: str) -> list[tuple[int, str]]:
        """What each symbol that is used stands for. `push` comes before a member's name."""
        names = {position: push + name for position, name in self.members.items()} | dict(self.parameters)
        return [(at, names.get(at) or f"groups[{at - len(names)}]") for at in self.symbols]

    @property
    def divisions(self) -> set[str]:
        return {atom.kind for expr in self.exprs for atom in expr.atoms() if isinstance(atom, Division)}


class Group(NamedTuple):
    """What belongs to one entry point or to one block."""

    constants: list[NamedConstant]
    struct: Struct | None
    grid: LaunchFunction | None = None
    """Gives the best number of workgroups along each axis."""
    preconditions: LaunchFunction | None = None
    """Tells whether none of its expressions is negative. The numbers of workgroups are its last three symbols."""
    compute: ComputeFunction | None = None


class Words(NamedTuple):
    name: str
    words: Sequence[int]

    def lines(self) -> Iterator[str]:
        for start in range(0, len(self.words), _WORDS_A_LINE):
            yield " ".join(f"{word:#010x}," for word in self.words[start : start + _WORDS_A_LINE])


class Table(NamedTuple):
    """An array of one of Vulkan's structures."""

    name: str
    structure: str
    rows: list[tuple[int | Enumerants, ...]]


class StageRow(NamedTuple):
    flag: Enumerants
    words: str
    entry_point: str


class PipelineTables(NamedTuple):
    group: Group
    """The tables' lengths, and a vertex."""
    sets: list[Table]
    others: list[Table]
    stages: list[StageRow]


class SourcePlan(NamedTuple):
    name: str
    needs: str
    extensions: list[str]
    """Those of the device."""
    groups: list[Group]
    modules: list[Words]
    pipeline: PipelineTables | None

    @property
    def divisions(self) -> list[str]:
        functions = (one for group in self.groups for one in (group.grid, group.preconditions) if one)
        return sorted({kind for function in functions for kind in function.divisions})


def conjunction(facts: Sequence[AffineExpr], helper: str) -> str:
    """That none of these is negative, as C or Rust."""
    inequalities = map(Inequality.of, facts)
    return " && ".join(f"{expression(left, helper)} {relation} {bound}" for left, relation, bound in inequalities)


def expression(expr: AffineExpr, helper: str) -> str:
    """As C or Rust, where symbol N is `sN` and `helper` is the pattern of the name of each division's function."""

    def factor(atom: Atom) -> str:
        if not isinstance(atom, Division):
            return str(atom)
        operands = (expression(part, helper) for part in (atom.dividend, atom.divisor))
        return f"{helper.format(atom.kind)}({', '.join(operands)})"

    terms = (
        [*map(factor, product), *[str(scale)] * (scale != 1 or not product)] for product, scale in expr.terms.items()
    )
    return " + ".join(" * ".join(term) for term in terms).replace("+ -", "- ") or "0"
