"""The report as text to read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import compress

from spvbin.host.reflection.cross import Record

_MAX_MEMBER_DEPTH = 3
_BINDING_HEADING = ("set:binding", "name", "descriptor", "count", "access")
_VARYING_HEADING = ("location", "component", "name", "type", "qualifiers", "semantic")
_QUALIFIERS = ("centroid", "sample", "patch", "invariant", "per_primitive")
_Rows = list[Sequence[object]]


def table(report: Record) -> str:
    kernels = report.get("kernels", ())
    names = (step.get("dispatch", "") for kernel in kernels for _, step in _nested(kernel.get("steps", ())))
    steps = {name: place for place, name in enumerate(names) if name}
    sections = [
        _entry_points(report, steps),
        *(_entry_details(entry) for entry in report["entryPoints"] if entry["name"] not in steps),
        *(section for kernel in kernels for section in _kernel(kernel)),
        _section("Bindings", [*_BINDING_HEADING, "type"], _bindings(report)),
        *(_blocks(report) if "kernels" not in report else ()),
        _section("Inputs", _VARYING_HEADING, _varyings(report, "inputs")),
        _section("Outputs", _VARYING_HEADING, _varyings(report, "outputs")),
        _section("Specialization constants", ["id", "name", "type", "default"], _constants(report)),
        _section("Requirements", [], _requirements(report["requirements"])),
    ]
    return "\n".join(filter(None, sections))


def pipeline_table(report: Record) -> str:
    def ranges(key: str) -> _Rows:
        return [(one["offset"], one["size"], " ".join(one["stages"])) for one in report[key]]

    def bindings(key: str) -> _Rows:
        return [(*_binding(one), " ".join(one["stages"])) for one in report[key]]

    def formats(key: str) -> _Rows:
        return [
            (one["location"], one["name"], one["format"].removeprefix("VK_FORMAT_"), one.get("semantic", ""))
            for one in report[key]
        ]

    stages: _Rows = [(one["stage"], one["entry_point"], one["file"]) for one in report["stages"]]
    updates = (
        ranges("push_constant_updates") if ranges("push_constant_updates") != ranges("push_constant_ranges") else []
    )
    sections = [
        _section(f"Stages of a {report['kind']} pipeline", ["stage", "entry point", "file"], stages),
        _section("Bindings", [*_BINDING_HEADING, "stages"], bindings("bindings")),
        _section("Bindings that no stage uses", [*_BINDING_HEADING, "stages"], bindings("unused_bindings")),
        _section("Push-constant ranges", ["offset", "size", "stages"], ranges("push_constant_ranges")),
        _section("Push-constant updates", ["offset", "size", "stages"], updates),
        _section("Vertex attributes", ["location", "name", "format", "semantic"], formats("vertex_attributes")),
        _section("Fragment outputs", ["location", "name", "format", "semantic"], formats("fragment_outputs")),
        _section("Requirements", [], _requirements(report["requirements"])),
    ]
    return "\n".join(filter(None, sections))


def _section(title: str, heading: Sequence[str], rows: _Rows) -> str:
    """A column with nothing in it is left out."""
    if not rows:
        return ""
    filled = [any(cell != "" for cell in column) for column in zip(*rows, strict=True)]
    cells = [[_printable(cell) for cell in compress(row, filled)] for row in [heading, *rows] if row]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    return f"{_printable(title)}\n" + "".join(f"  {line}\n" for line in lines)


def _printable(cell: object) -> str:
    """Names come from the module, and must not steer the terminal."""
    return "".join(one if one.isprintable() else ascii(one)[1:-1] for one in str(cell))


def _slot(record: Record) -> str:
    return f"{record.get('set', 0)}:{record['binding']}" if "binding" in record else ""


def _type(report: Record, record: Record) -> str:
    name = report.get("types", {}).get(record["type"], {}).get("name", record["type"])
    sizes = zip(record.get("array", ()), record.get("array_size_is_literal", ()), strict=True)
    axes = [f"[{size or ''}]" if literal else f"[{_constant_name(report, size)}]" for size, literal in sizes]
    notes = [record.get("format"), record.get("row_major") and "row_major"]
    return " ".join(filter(None, [name + "*" * ("physical_pointer" in record) + "".join(axes[::-1]), *notes]))


def _constant_name(report: Record, id: int) -> str:
    named = (one["name"] for one in report.get("specialization_constants", ()) if one["variable_id"] == id)
    return next(named, "") or f"%{id}"


def _entry_points(report: Record, places: dict[str, int]) -> str:
    """`places` has the order of the programs' steps."""
    rows: _Rows = [
        (
            entry["name"],
            entry["mode"],
            " x ".join(map(str, entry.get("default_workgroup_size", ()))),
            f"{entry['workgroup_memory_size']} bytes" if entry.get("workgroup_memory_size") else "",
            entry["push_constant_size"],
            " ".join(map(_slot, entry["bindings"])),
        )
        for entry in sorted(report["entryPoints"], key=lambda entry: places.get(entry["name"], -1))
    ]
    return _section(
        "Entry points", ["name", "stage", "workgroup", "workgroup memory", "push bytes", "bindings used"], rows
    )


def _entry_details(entry: Record) -> str:
    def built_ins(direction: str) -> list[str]:
        found = (one for one in entry["built_ins"] if one["direction"] == direction)
        return [one["name"] + (f" ({one['semantic']})" if "semantic" in one else "") for one in found]

    modes = (mode for mode in entry["execution_modes"] if mode["name"] not in ("LocalSize", "LocalSizeId"))
    lists = {
        "execution modes": [" ".join(map(str, [mode["name"], *mode["operands"]])) for mode in modes],
        "built-in inputs": built_ins("input"),
        "built-in outputs": built_ins("output"),
    }
    rows: _Rows = [(label, ", ".join(names)) for label, names in lists.items() if names]
    return _section(f"Entry point {entry['name']} ({entry['mode']})", [], rows)


def _kernel(kernel: Record) -> Iterator[str]:
    rows: _Rows = [
        (
            argument["name"],
            argument["type"],
            _slot(argument) + " written" * argument.get("written", False),
            ", ".join(f"{one['name']} at {one['offset']}" for one in argument["push_constants"]),
        )
        for argument in kernel["arguments"]
    ]
    name = kernel["name"]
    title = f"Program {name}" if "steps" in kernel else f"Kernel {name}: {_grid(kernel['grid'])}"
    title += f"; only for {' and '.join(kernel['preconditions'])}" if kernel["preconditions"] else ""
    yield _section(title, ["argument", "type", "set:binding", "push constants"], rows) or f"{_printable(title)}\n"
    assertions: _Rows = [(one["holds"]["formula"], one["message"]) for one in kernel["assertions"]]
    yield _section(f"Assertions of {name}", ["must hold", "message"], assertions)
    if "steps" in kernel:
        yield _section(f"Further buffers of {name}", ["buffer", "type", "set:binding", "size"], _buffers(kernel))
        for result in kernel["results"]:
            failures: _Rows = [*enumerate(result.get("failures", ()), 1)]
            yield _section(f"Failed assertions, by the value of {result['name']}", [], failures)
        steps = [_step("  " * depth, step) for depth, step in _nested(kernel["steps"])]
        yield _section(f"Steps of {name}, with groups from 1 to {kernel['max_groups']}", [], steps)
        yield _section("Where", [], [(f"{part} =", formula) for part, formula in kernel["where"].items()])


def _buffers(program: Record) -> _Rows:
    rows: _Rows = [(one["name"], one["type"], _slot(one), _formulas(one["shape"])) for one in program["results"]]
    if scratch := program["scratch"]:
        rows.append(("scratch", "", _slot(scratch), f"{scratch['size']['formula']} bytes"))
    if constants := program["constants"]:
        rows.append(("constants", "", _slot(constants), f"{constants['size']} bytes"))
    return rows


def _nested(steps: Sequence[Record], depth: int = 0) -> Iterator[tuple[int, Record]]:
    for step in steps:
        yield depth, step
        yield from _nested(step.get("steps", ()), depth + 1)


def _step(indent: str, step: Record) -> Sequence[object]:
    if "while" in step:
        return f"{indent}while", f"the word at {step['while']} in scratch is not 0"
    if "repeat" in step:
        counter = step["counter"]
        return f"{indent}repeat", f"{step['repeat']['formula']} times, with {counter['name']} at {counter['offset']}"
    notes = ", no barrier" * (not step["barrier"])
    notes += f", subgroups of {step['subgroup_size']}" if "subgroup_size" in step else ""
    return indent + step["dispatch"], f"groups {_formulas(step['groups'])}{notes}"


def _formulas(expressions: Sequence[Record]) -> str:
    return f"({', '.join(one['formula'] for one in expressions)})"


def _grid(grid: Record | None) -> str:
    if not grid:
        return "the caller chooses the grid"
    limit = "" if all(map(str.isdecimal, grid["groups"])) else f", each from 1 to {grid['max_groups']}"
    return f"best grid ({', '.join(grid['groups'])}){limit}"


def _bindings(report: Record) -> _Rows:
    groups = [group for group in report.values() if isinstance(group, list) and group and "type" in group[0]]
    types = {_slot(one): _type(report, one) for group in groups for one in reversed(group)}
    return [(*_binding(binding), types.get(_slot(binding), "")) for binding in report["bindings"]]


def _binding(binding: Record) -> Sequence[object]:
    descriptor = binding["descriptor_type"].removeprefix("VK_DESCRIPTOR_TYPE_")
    return (
        _slot(binding),
        binding["name"],
        descriptor,
        binding["count"] or "any",
        "write" if binding["written"] else "read",
    )


def _blocks(report: Record) -> Iterator[str]:
    for group, kind in (("ubos", "Uniform buffer"), ("ssbos", "Storage buffer"), ("push_constants", "Push constants")):
        for block in report.get(group, ()):
            place = f" at {_slot(block)}" if "binding" in block else ""
            title = f"{kind} {block['name']}{place}, {block.get('block_size', block.get('size'))} bytes"
            yield _section(title, ["offset", "member", "type", "stride"], list(_members(report, block, 0, 0)))


def _members(report: Record, owner: Record, start: int, depth: int) -> Iterator[Sequence[object]]:
    for member in report.get("types", {}).get(owner["type"], {}).get("members", ()):
        offset, stride = start + member.get("offset", 0), member.get("array_stride", member.get("matrix_stride", ""))
        yield offset, "  " * depth + member["name"], _type(report, member), stride
        if "physical_pointer" not in member and depth < _MAX_MEMBER_DEPTH:
            yield from _members(report, member, offset, depth + 1)


def _varyings(report: Record, group: str) -> _Rows:
    rows: _Rows = []
    for variable in sorted(report.get(group, ()), key=lambda one: (one.get("location", -1), one.get("component", 0))):
        members = report.get("types", {}).get(variable["type"], {}).get("members", ())
        for indent, one in [("", variable), *(("  ", member) for member in members)]:
            qualifiers = [one.get("interpolation", "smooth"), *filter(one.get, _QUALIFIERS)]
            place = one.get("location", ""), one.get("component", "")
            shown = " ".join(qualifier for qualifier in qualifiers if qualifier != "smooth")
            rows.append((*place, indent + one["name"], _type(report, one), shown, one.get("semantic", "")))
    return rows


def _constants(report: Record) -> _Rows:
    constants = sorted(report.get("specialization_constants", ()), key=lambda one: one["id"])
    return [(one["id"], one["name"], one["type"], _number(one["default_value"], one["type"])) for one in constants]


def _number(value: object, type: str) -> str:
    return f"{value:.9g}" if isinstance(value, float) and type != "double" else str(value).lower()


def _requirements(needs: Record) -> _Rows:
    lists = ("features", "extensions", "instance_extensions", "properties", "not_in_vulkan")
    return [
        ("version", f"Vulkan {needs['vulkan_version']} (SPIR-V {needs['spirv_version']})"),
        *((key.replace("_", " ").replace("vulkan", "Vulkan"), ", ".join(needs[key])) for key in lists if needs[key]),
    ]
