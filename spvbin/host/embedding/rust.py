"""A Rust module, for `include!`. It needs Rust 1.77, and no crate."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from spvbin.abi.kernel import MAX_GROUPS
from spvbin.host.embedding.names import unreserved
from spvbin.host.embedding.plan import Constant, Grid, Plan, expression
from spvbin.host.embedding.structs import Member, Struct, inside_out

_DIVISIONS = {"floordiv": "a.div_euclid(b)", "ceildiv": "-(-a).div_euclid(b)", "mod": "a.rem_euclid(b)"}


def write(plan: Plan) -> str:
    body = textwrap.indent("\n\n".join(filter(None, _paragraphs(plan))), "    ")
    notice = textwrap.fill(f"// Written by spvbin; do not edit. Needs {plan.needs}.", 120, subsequent_indent="// ")
    attributes = (
        "#[rustfmt::skip]\n#[allow(dead_code, missing_docs, non_camel_case_types, non_snake_case, clippy::all)]"
    )
    return f"{notice}\n{attributes}\npub mod {unreserved(plan.name)} {{\n{body}\n}}\n"


def _paragraphs(plan: Plan) -> Iterator[str]:
    grids = [entry.grid for entry in plan.entries if entry.grid]
    yield "\n".join(map(_constant, plan.constants))
    for kind in sorted({kind for grid in grids for kind in grid.divisions}):
        yield f"fn {kind}_(a: i64, b: i64) -> i64 {{ {_DIVISIONS[kind]} }}"
    if grids:
        yield f"fn clamp_(n: i64) -> u32 {{ n.clamp(1, {MAX_GROUPS}) as u32 }}"
    for entry in plan.entries:
        yield "\n".join(map(_constant, entry.constants))
        if entry.push:
            yield from map(_struct, inside_out(entry.push))
        if entry.grid:
            yield _grid(entry.grid, entry.push)
    words = "".join(f"    {line}\n" for line in plan.word_lines())
    yield f"pub static WORDS: [u32; {len(plan.words)}] = [\n{words}];"


def _constant(constant: Constant) -> str:
    name, value, note = constant
    if isinstance(value, int):
        return f"pub const {name}: u32 = {value};{note and f' // {note}'}"
    data = value.encode(errors="surrogateescape") + b"\0"
    text = re.sub(rb"[^\w .:@$-]", lambda found: b"\\x%02x" % found[0][0], data).decode()
    return f'pub const {name}: &[u8] = b"{text}";'


def _type_name(struct: Struct) -> str:
    """CamelCase, with the underscores kept that tell `a_1` from `a1`."""
    return re.sub(r"(?:^|_)([a-z])", lambda found: found[1].upper(), struct.name)


def _type_and_zero(member: Member) -> tuple[str, str]:
    if isinstance(member.type, Struct):
        type, zero = _type_name(member.type), f"{_type_name(member.type)}::default()"
    else:
        type, zero = re.sub(r"\B[a-z]+", "", member.type), "0.0" if member.type.startswith("float") else "0"
    for size in reversed(member.shape):
        type, zero = f"[{type}; {size}]", f"[{zero}; {size}]"
    return type, zero


def _struct(struct: Struct) -> str:
    name, fields = _type_name(struct), {member.name: _type_and_zero(member) for member in struct.members}
    zeros = ", ".join(f"{field}: {zero}" for field, (_, zero) in fields.items())
    named = (member for member in struct.members if member.source is not None)
    return "\n".join(
        [
            f"#[repr(C)]\n#[derive(Clone, Copy, Debug)]\npub struct {name} {{",
            *(f"    pub {field}: {type}," for field, (type, _) in fields.items()),
            f"}}\nimpl Default for {name} {{\n    fn default() -> Self {{ Self {{ {zeros} }} }}\n}}",
            *(
                f"const _: () = assert!(core::mem::offset_of!({name}, {one.name}) == {one.offset_bytes});"
                for one in named
            ),
        ]
    )


def _grid(grid: Grid, push: Struct | None) -> str:
    inputs = [f"push: &{_type_name(push)}"] if push else []
    inputs += [f"{name}: i32" for name in grid.parameters.values()]
    values = {position: f"push.{name}" for position, name in grid.members.items()} | dict(grid.parameters)
    axes = ", ".join(f"clamp_({expression(axis, '{}_')})" for axis in grid.axes)
    return "\n".join(
        [
            "/// The number of workgroups along x, y and z at which the kernel is fastest.",
            f"#[allow(unused_variables)]\npub fn {grid.name}({', '.join(inputs)}) -> [u32; 3] {{",
            *(f"    let s{position} = {values[position]} as i64;" for position in grid.symbols),
            f"    [{axes}]\n}}",
        ]
    )
