"""A Rust module, for `include!`. It needs Rust 1.77, and no crate."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator

from spvbin.abi.kernel import MAX_GROUPS
from spvbin.host.embedding import computed
from spvbin.host.embedding.definitions import (
    Enumerants,
    Group,
    LaunchFunction,
    NamedConstant,
    PipelineTables,
    SourcePlan,
    conjunction,
    expression,
)
from spvbin.host.embedding.names import unreserved
from spvbin.host.embedding.structs import Struct, StructMember, inside_out

_DIVISIONS = {"floordiv": "a.div_euclid(b)", "ceildiv": "-(-a).div_euclid(b)", "mod": "a.rem_euclid(b)"}
# Plain counterparts of Vulkan's structures, under the field names that `ash` gives those.
_FIELDS = {
    "VkDescriptorSetLayoutBinding": ("binding", "descriptor_type", "descriptor_count", "stage_flags"),
    "VkDescriptorPoolSize": ("ty", "descriptor_count"),
    "VkPushConstantRange": ("stage_flags", "offset", "size"),
    "VkVertexInputAttributeDescription": ("location", "binding", "format", "offset"),
    "VkVertexInputBindingDescription": ("binding", "stride"),
}
_DERIVE = "#[derive(Clone, Copy, Debug)]"


def write(plan: SourcePlan) -> str:
    body = textwrap.indent("\n\n".join(filter(None, _paragraphs(plan))), "    ")
    notice = textwrap.fill(f"// Written by spvbin; do not edit. Needs {plan.needs}.", 120, subsequent_indent="// ")
    attributes = (
        "#[rustfmt::skip]\n#[allow(dead_code, missing_docs, non_camel_case_types, non_snake_case, clippy::all)]"
    )
    return f"{notice}\n{attributes}\npub mod {unreserved(plan.name)} {{\n{body}\n}}\n"


def _paragraphs(plan: SourcePlan) -> Iterator[str]:
    for kind in plan.divisions:
        yield f"fn {kind}_(a: i64, b: i64) -> i64 {{ {_DIVISIONS[kind]} }}"
    if any(group.grid for group in plan.groups):
        yield f"fn clamp_(n: i64) -> u32 {{ n.clamp(1, {MAX_GROUPS}) as u32 }}"
    for group in plan.groups:
        yield from _group(group)
    if plan.pipeline:
        yield from _group(plan.pipeline.group)
        yield from _tables(plan.pipeline)
    yield _array("extensions", "&[u8]", len(plan.extensions), (f"{_c_string(one)}," for one in plan.extensions))
    for module in plan.modules:
        yield _array(module.name, "u32", len(module.words), module.lines())


def _group(group: Group) -> Iterator[str]:
    yield "\n".join(map(_constant, group.constants))
    if group.struct:
        yield from map(_struct, inside_out(group.struct))
    if group.grid:
        yield _grid(group.grid, group.struct)
    if group.preconditions:
        yield _accepts(group.preconditions, group.struct)
    if group.compute and group.struct:
        yield _compute(group.compute, group.struct)


def _constant(constant: NamedConstant) -> str:
    name, value, note = constant
    if isinstance(value, str):
        return f"pub const {name}: &[u8] = {_c_string(value)};"
    return f"pub const {name}: u32 = {_number(value)};{note and f' // {note}'}"


def _number(value: int | Enumerants) -> str:
    return f"{value.value} /* {' | '.join(value.names) or 'none'} */" if isinstance(value, Enumerants) else str(value)


def _c_string(text: str) -> str:
    data = text.encode(errors="surrogateescape") + b"\0"
    return 'b"' + re.sub(rb"[^\w .:@$-]", lambda found: b"\\x%02x" % found[0][0], data).decode() + '"'


def _array(name: str, type: str, length: int, lines: Iterable[str]) -> str:
    return "\n".join([f"pub static {name.upper()}: [{type}; {length}] = [", *(f"    {line}" for line in lines), "];"])


def _tables(pipeline: PipelineTables) -> Iterator[str]:
    for structure, fields in _FIELDS.items():
        yield f"{_DERIVE}\npub struct {structure[2:]} {{ {', '.join(f'pub {field}: u32' for field in fields)} }}"
    yield f"{_DERIVE}\npub struct Stage {{ pub stage: u32, pub words: &'static [u32], pub entry_point: &'static [u8] }}"
    for name, structure, rows in [*pipeline.sets, *pipeline.others]:
        cells = (map("{}: {}".format, _FIELDS[structure], map(_number, row)) for row in rows)
        yield _array(name, structure[2:], len(rows), (f"{structure[2:]} {{ {', '.join(row)} }}," for row in cells))
    sets = [f"&{one.name.upper()}," for one in pipeline.sets]
    yield _array("set_layouts", "&[DescriptorSetLayoutBinding]", len(sets), sets)
    stages = [
        f"Stage {{ stage: {_number(flag)}, words: &{words.upper()}, entry_point: {_c_string(entry_point)} }},"
        for flag, words, entry_point in pipeline.stages
    ]
    yield _array("stages", "Stage", len(stages), stages)


def _type_name(struct: Struct) -> str:
    """CamelCase, with the underscores kept that tell `a_1` from `a1`."""
    return re.sub(r"(?:^|_)([a-z])", lambda found: found[1].upper(), struct.name)


def _type_and_zero(member: StructMember) -> tuple[str, str]:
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
    named = (one for one in struct.members if one.source is not None)
    checks = [f"core::mem::offset_of!({name}, {one.name}) == {one.offset_bytes}" for one in named]
    checks += [f"core::mem::size_of::<{name}>() == {struct.size_bytes}"] * struct.has_exact_size
    return "\n".join(
        [
            f"#[repr(C)]\n{_DERIVE}\npub struct {name} {{",
            *(f"    pub {field}: {type}," for field, (type, _) in fields.items()),
            f"}}\nimpl Default for {name} {{\n    fn default() -> Self {{ Self {{ {zeros} }} }}\n}}",
            *(f"const _: () = assert!({check});" for check in checks),
        ]
    )


def _grid(grid: LaunchFunction, push: Struct | None) -> str:
    axes = ", ".join(f"clamp_({expression(axis, '{}_')})" for axis in grid.exprs)
    comment = "/// The number of workgroups along x, y and z at which the kernel is fastest."
    return f"{comment}\n{_function(grid, push, [], '[u32; 3]', f'[{axes}]')}"


def _accepts(test: LaunchFunction, push: Struct | None) -> str:
    comment = "/// Whether the kernel was built for these numbers. With any others its results may be wrong."
    return f"{comment}\n{_function(test, push, ['groups: [u32; 3]'], 'bool', conjunction(test.exprs, '{}_'))}"


def _compute(function: computed.ComputeFunction, push: Struct) -> str:
    inputs = [f"push: &mut {_type_name(push)}", *(f"{name}: f64" for name in function.doubles.values())]
    head = f"/// {computed.COMMENT}\n#[allow(unused_parens)]\npub fn {function.name}({', '.join(inputs)}) {{"
    lines = (
        f"push.{to} = {function.spelled(one, computed.RUST, 'push.')} as f32;" for to, one in function.formulas.items()
    )
    return "\n    ".join([head, *lines]) + "\n}"


def _function(function: LaunchFunction, push: Struct | None, last: list[str], result: str, body: str) -> str:
    inputs = [f"push: &{_type_name(push)}"] if push else []
    inputs += [*(f"{name}: i32" for name in function.parameters.values()), *last]
    head = f"#[allow(unused_variables)]\npub fn {function.name}({', '.join(inputs)}) -> {result} {{"
    lines = [f"let s{position} = {source} as i64;" for position, source in function.sources("push.")]
    return "\n    ".join([head, *lines, body]) + "\n}"
