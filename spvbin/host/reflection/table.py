"""The report as text to read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spvbin.host.reflection.cross import Record

_MAX_MEMBER_DEPTH = 3
_Rows = list[Sequence[object]]


def table(report: Record) -> str:
    sections = [
        _section("Entry points", ["name", "stage", "workgroup", "push bytes", "bindings used"], _entry_points(report)),
        *(_kernel(kernel) for kernel in report.get("kernels", ())),
        _section("Bindings", ["set:binding", "name", "descriptor", "count", "access", "type"], _bindings(report)),
        *(_blocks(report) if "kernels" not in report else ()),
        _section("Inputs", ["location", "name", "type"], _located(report, "inputs")),
        _section("Outputs", ["location", "name", "type"], _located(report, "outputs")),
        _section("Specialization constants", ["id", "name", "type", "default"], _constants(report)),
        _section("Requirements", [], _requirements(report["requirements"])),
    ]
    return "\n".join(filter(None, sections))


def _section(title: str, heading: Sequence[str], rows: _Rows) -> str:
    if not rows:
        return ""
    cells = [[_printable(cell) for cell in row] for row in [heading, *rows] if row]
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


def _entry_points(report: Record) -> _Rows:
    return [
        (
            entry["name"],
            entry["mode"],
            " x ".join(map(str, entry.get("default_workgroup_size", ()))),
            entry["push_constant_size"],
            " ".join(map(_slot, entry["bindings"])),
        )
        for entry in report["entryPoints"]
    ]


def _kernel(kernel: Record) -> str:
    rows: _Rows = [
        (
            argument["name"],
            argument["type"],
            _slot(argument) + " written" * argument.get("written", False),
            ", ".join(f"{one['name']} at {one['offset']}" for one in argument["push_constants"]),
        )
        for argument in kernel["arguments"]
    ]
    grid = f"best grid ({', '.join(kernel['grid']['groups'])})" if kernel["grid"] else "the caller chooses the grid"
    return _section(f"Kernel {kernel['name']}: {grid}", ["argument", "type", "set:binding", "push constants"], rows)


def _bindings(report: Record) -> _Rows:
    groups = [group for group in report.values() if isinstance(group, list) and group and "type" in group[0]]
    types = {_slot(one): _type(report, one) for group in groups for one in reversed(group)}
    return [
        (
            _slot(binding),
            binding["name"],
            binding["descriptor_type"].removeprefix("VK_DESCRIPTOR_TYPE_"),
            binding["count"] or "any",
            "write" if binding["written"] else "read",
            types.get(_slot(binding), ""),
        )
        for binding in report["bindings"]
    ]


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


def _located(report: Record, group: str) -> _Rows:
    variables = sorted(report.get(group, ()), key=lambda one: one.get("location", -1))
    return [(one.get("location", ""), one["name"], _type(report, one)) for one in variables]


def _constants(report: Record) -> _Rows:
    constants = sorted(report.get("specialization_constants", ()), key=lambda one: one["id"])
    return [(one["id"], one["name"], one["type"], _number(one["default_value"], one["type"])) for one in constants]


def _number(value: object, type: str) -> str:
    return f"{value:.9g}" if isinstance(value, float) and type != "double" else str(value).lower()


def _requirements(needs: Record) -> _Rows:
    lists = ("features", "extensions", "properties", "not_in_vulkan")
    return [
        ("version", f"Vulkan {needs['vulkan_version']} (SPIR-V {needs['spirv_version']})"),
        *((key.replace("_", " ").replace("vulkan", "Vulkan"), ", ".join(needs[key])) for key in lists if needs[key]),
    ]
