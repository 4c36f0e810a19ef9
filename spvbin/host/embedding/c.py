"""A header for C11 and C++11, and later."""

from __future__ import annotations

import re
import textwrap
import zlib
from collections.abc import Iterator

from spvbin.abi.kernel import MAX_GROUPS
from spvbin.host.embedding.plan import Constant, Grid, Plan, expression
from spvbin.host.embedding.structs import Struct, inside_out

_FLOATS = {"float32": "float", "float64": "double"}
_DIVISIONS = {
    "floordiv": "a / b - (a % b < 0)",
    "ceildiv": "a / b + (a % b > 0)",
    "mod": "a % b + (a % b < 0 ? b : 0)",
}


def write(plan: Plan) -> str:
    body = "\n\n".join(filter(None, _paragraphs(plan)))
    # With its content in the guard, a different header of the same name is an error, and not silently skipped.
    guard = f"SPVBIN_{plan.name.upper()}_{zlib.crc32(body.encode()):08X}_H"
    notice = textwrap.fill(f"/* Written by spvbin; do not edit. Needs {plan.needs}. */", 120, subsequent_indent="   ")
    return f"{notice}\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n"


def _paragraphs(plan: Plan) -> Iterator[str]:
    name, grids = plan.name, [entry.grid for entry in plan.entries if entry.grid]
    yield "#include <assert.h>\n#include <stddef.h>\n#include <stdint.h>"
    yield _constants(name, plan.constants)
    for kind in sorted({kind for grid in grids for kind in grid.divisions}):
        yield f"static inline int64_t {name}_{kind}_(int64_t a, int64_t b) {{ return {_DIVISIONS[kind]}; }}"
    if grids:
        clamped = f"n < 1 ? 1u : n > {MAX_GROUPS} ? {MAX_GROUPS}u : (uint32_t)n"
        yield f"static inline uint32_t {name}_clamp_(int64_t n) {{ return {clamped}; }}"
    for entry in plan.entries:
        yield _constants(name, entry.constants)
        if entry.push:
            yield from (_struct(name, struct) for struct in inside_out(entry.push))
        if entry.grid:
            yield _grid(name, entry.grid, entry.push)
    words = "".join(f"    {line}\n" for line in plan.word_lines())
    yield f"#ifdef __GNUC__\n__attribute__((unused))\n#endif\nstatic const uint32_t {name}_words[] = {{\n{words}}};"


def _constants(prefix: str, constants: list[Constant]) -> str:
    return "\n".join(
        f"#define {prefix.upper()}_{name} {_literal(value)}{note and f' /* {note} */'}"
        for name, value, note in constants
    )


def _literal(value: int | str) -> str:
    if isinstance(value, int):
        return f"{value}u"
    # Octal escapes end by themselves after three digits, which hexadecimal ones do not.
    data = value.encode(errors="surrogateescape")
    return '"' + re.sub(rb"[^\w .:@$-]", lambda found: b"\\%03o" % found[0][0], data).decode() + '"'


def _struct(prefix: str, struct: Struct) -> str:
    name, lines, checks = f"{prefix}_{struct.name}", [], []
    for member in struct.members:
        if isinstance(member.type, Struct):
            type = f"struct {prefix}_{member.type.name}"
        else:
            type = _FLOATS.get(member.type, f"{member.type}_t")
        lines.append(f"    {type} {member.name}{''.join(f'[{size}]' for size in member.shape)};")
        if member.source is not None:
            holds = f"offsetof({name}, {member.name}) == {member.offset_bytes}"
            checks.append(f'static_assert({holds}, "the shader reads {member.name} at {member.offset_bytes}");')
    return "\n".join([f"typedef struct {name} {{", *lines, f"}} {name};", *checks])


def _grid(prefix: str, grid: Grid, push: Struct | None) -> str:
    inputs = [f"const {prefix}_{push.name} *push"] if push else []
    inputs += [f"int32_t {name}" for name in grid.parameters.values()]
    values = {position: f"push->{name}" for position, name in grid.members.items()} | dict(grid.parameters)
    idle = [name for position, name in grid.parameters.items() if position not in grid.symbols]
    idle += ["push"] if push and grid.members.keys().isdisjoint(grid.symbols) else []
    return "\n".join(
        [
            "/* The number of workgroups along x, y and z at which the kernel is fastest. */",
            f"static inline void {prefix}_{grid.name}({', '.join([*inputs, 'uint32_t groups[3]'])}) {{",
            *(f"    const int64_t s{position} = (int64_t){values[position]};" for position in grid.symbols),
            *(f"    (void){name};" for name in idle),
            *(
                f"    groups[{at}] = {prefix}_clamp_({expression(axis, f'{prefix}_{{}}_')});"
                for at, axis in enumerate(grid.axes)
            ),
            "}",
        ]
    )
