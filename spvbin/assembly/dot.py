"""`dis --format dot`: each function's control flow, for Graphviz."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from spvbin.assembly.printer import InstructionPrinter
from spvbin.module import BlockView, FunctionView, Instruction, Module

# A larger box is of no use in a drawing, and Graphviz refuses labels and edges beyond a certain length.
MAX_LINES = 24
MAX_COLUMNS = 100

# In a label, Graphviz gives a meaning to backslashes and to HTML's entities.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def graph_lines(module: Module, printer: InstructionPrinter) -> Iterator[str]:
    """One cluster for each function. `printer` must be of the binary from which the module was loaded."""
    yield "digraph module {"
    yield '  graph [fontname="monospace", labeljust=l];'
    yield '  node [fontname="monospace", fontsize=10, shape=box];'
    yield '  edge [fontname="monospace", fontsize=10];'
    for function in module.functions:
        if blocks := function.blocks:
            yield f"  subgraph cluster_{function.id} {{"
            yield f'    label="{_label(_title(function, printer))}";'
            for block in blocks:
                yield f'    b{block.id} [label="{_box(block, printer)}"];'
                yield from (f"    b{block.id} -> b{target}{style};" for target, style in _edges(block, printer))
            yield "  }"
    yield "}"


def _title(function: FunctionView, printer: InstructionPrinter) -> str:
    return function.name or printer.id_text(function.id)


def _box(block: BlockView, printer: InstructionPrinter) -> str:
    instructions = [one for one in block.instructions if one.opname not in ("OpLine", "OpNoLine")]
    if len(instructions) <= MAX_LINES:
        lines = [_text(one, printer) for one in instructions]
    else:
        half = MAX_LINES // 2
        lines = [_text(one, printer) for one in instructions[: half - 1] + instructions[-half:]]
        lines.insert(half - 1, f"... {len(instructions) - len(lines)} more instructions")
    return "".join(f"{_label(line)}\\l" for line in lines)


def _edges(block: BlockView, printer: InstructionPrinter) -> Iterator[tuple[int, str]]:
    """Each target, with the attributes of the edge to it."""
    conditions: dict[int, list[str]] = {successor.id: [] for successor in block.successors}
    for target, condition in _conditions(block.terminator, printer):
        conditions[target].append(condition)
    for target, texts in conditions.items():
        yield target, f' [label="{_label(", ".join(texts))}"]' if texts else ""
    if merge := block.merge:
        yield merge.merge_block, ' [label="merge", style=dashed, color=gray50]'
        if merge.opname == "OpLoopMerge":
            yield merge.continue_target, ' [label="continue", style=dotted, color=gray50]'


def _conditions(terminator: Instruction, printer: InstructionPrinter) -> Iterable[tuple[int, str]]:
    if terminator.opname == "OpBranchConditional":
        return [(terminator.true_label, "true"), (terminator.false_label, "false")]
    if terminator.opname != "OpSwitch":
        return []
    literals = _text(terminator, printer).split()[3::2]  # The printer knows their sign.
    labels = (label for _, label in terminator.target)
    return [(terminator.default, "default"), *zip(labels, literals, strict=False)]


def _text(instruction: Instruction, printer: InstructionPrinter) -> str:
    start = instruction.word_offset or 0
    return printer.text(start, start + len(instruction.words))


def _label(text: str) -> str:
    """The inside of a quoted string that Graphviz shows as this one line of text."""
    if len(text) > MAX_COLUMNS:
        text = f"{text[: MAX_COLUMNS - 3]}..."
    if not text.isprintable():
        text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    return text.translate(_ESCAPES)
