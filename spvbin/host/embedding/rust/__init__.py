"""A Rust module, for `include!`. It needs Rust 1.77, and no crate."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator

from spvbin.host.embedding.definitions import Enumerants, Group, NamedConstant, PipelineTables, SourcePlan
from spvbin.host.embedding.names import unreserved
from spvbin.host.embedding.rust.kernel import RustKernelWriter
from spvbin.host.embedding.rust.spelling import array, c_string, expression_writer, type_name
from spvbin.host.embedding.structs import Struct, StructMember, inside_out

# Plain counterparts of Vulkan's structures, under the field names that `ash` gives those.
_FIELDS = {
    "VkDescriptorSetLayoutBinding": ("binding", "descriptor_type", "descriptor_count", "stage_flags"),
    "VkDescriptorPoolSize": ("ty", "descriptor_count"),
    "VkPushConstantRange": ("stage_flags", "offset", "size"),
    "VkVertexInputAttributeDescription": ("location", "binding", "format", "offset"),
    "VkVertexInputBindingDescription": ("binding", "stride"),
}
_ALLOWED = "unused, missing_docs, non_camel_case_types, non_snake_case, clippy::all"
_DERIVE = "#[derive(Clone, Copy, Debug)]"


def write(plan: SourcePlan) -> str:
    body = textwrap.indent("\n\n".join(filter(None, _paragraphs(plan))), "    ")
    notice = textwrap.fill(f"// Written by spvbin; do not edit. Needs {plan.needs}.", 120, subsequent_indent="// ")
    attributes = f"#[rustfmt::skip]\n#[allow({_ALLOWED})]"
    return f"{notice}\n{attributes}\npub mod {unreserved(plan.name)} {{\n{body}\n}}\n"


def _paragraphs(plan: SourcePlan) -> Iterator[str]:
    expressions = expression_writer()
    for group in plan.groups:
        yield from _group(group)
        if group.kernel:
            yield from RustKernelWriter(group.kernel, expressions).functions()
    yield from expressions.helpers()
    if plan.pipeline:
        yield from _group(plan.pipeline.group)
        yield from _tables(plan.pipeline)
    yield array("extensions", "&[u8]", len(plan.extensions), (f"{c_string(one)}," for one in plan.extensions))
    for words in plan.arrays:
        yield array(words.name, "u32", len(words.words), words.lines())


def _group(group: Group) -> Iterator[str]:
    yield "\n".join(map(_constant, group.constants))
    if group.struct:
        yield from map(_struct, inside_out(group.struct))


def _constant(constant: NamedConstant) -> str:
    name, value, note = constant
    if isinstance(value, str):
        return f"pub const {name}: &[u8] = {c_string(value)};"
    return f"pub const {name}: u32 = {_number(value)};{note and f' // {note}'}"


def _number(value: int | Enumerants) -> str:
    return f"{value.value} /* {' | '.join(value.names) or 'none'} */" if isinstance(value, Enumerants) else str(value)


def _tables(pipeline: PipelineTables) -> Iterator[str]:
    for structure, fields in _FIELDS.items():
        yield f"{_DERIVE}\npub struct {structure[2:]} {{ {', '.join(f'pub {field}: u32' for field in fields)} }}"
    yield f"{_DERIVE}\npub struct Stage {{ pub stage: u32, pub words: &'static [u32], pub entry_point: &'static [u8] }}"
    for name, structure, rows in [*pipeline.sets, *pipeline.others]:
        cells = (map("{}: {}".format, _FIELDS[structure], map(_number, row)) for row in rows)
        yield array(name, structure[2:], len(rows), (f"{structure[2:]} {{ {', '.join(row)} }}," for row in cells))
    sets = [f"&{one.name.upper()}," for one in pipeline.sets]
    yield array("set_layouts", "&[DescriptorSetLayoutBinding]", len(sets), sets)
    stages = [
        f"Stage {{ stage: {_number(flag)}, words: &{words.upper()}, entry_point: {c_string(entry_point)} }},"
        for flag, words, entry_point in pipeline.stages
    ]
    yield array("stages", "Stage", len(stages), stages)


def _type_and_zero(member: StructMember) -> tuple[str, str]:
    if isinstance(member.type, Struct):
        type, zero = type_name(member.type.name), f"{type_name(member.type.name)}::default()"
    else:
        type, zero = re.sub(r"\B[a-z]+", "", member.type), "0.0" if member.type.startswith("float") else "0"
    for size in reversed(member.shape):
        type, zero = f"[{type}; {size}]", f"[{zero}; {size}]"
    return type, zero


def _struct(struct: Struct) -> str:
    name, fields = type_name(struct.name), {member.name: _type_and_zero(member) for member in struct.members}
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
