"""A header for C11 and C++11, and later."""

from __future__ import annotations

import re
import textwrap
import zlib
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
    Table,
    conjunction,
    expression,
)
from spvbin.host.embedding.structs import Struct, inside_out

_FLOATS = {"float32": "float", "float64": "double"}
_DIVISIONS = {
    "floordiv": "a / b - (a % b < 0)",
    "ceildiv": "a / b + (a % b > 0)",
    "mod": "a % b + (a % b < 0 ? b : 0)",
}
_MAY_BE_UNUSED = "#ifdef __GNUC__\n__attribute__((unused))\n#endif"
# VK_VERSION_1_0 is looked up where a constant is used, so Vulkan's header may come before this one, after it or never.
_ENUM_MACROS = """\
/* In C++, Vulkan's enumerations take no plain number. Wherever its header is included, SPVBIN_ENUM_ casts. */
#ifndef SPVBIN_ENUM_
#ifdef __cplusplus
#define SPVBIN_ENUM_(type, number) SPVBIN_ENUM_EXPAND_(VK_VERSION_1_0, type, number)
#define SPVBIN_ENUM_EXPAND_(vulkan, type, number) SPVBIN_ENUM_CHOOSE_(vulkan, type, number)
#define SPVBIN_ENUM_CHOOSE_(vulkan, type, number) SPVBIN_ENUM_IF_##vulkan(type, number)
#define SPVBIN_ENUM_IF_1(type, number) (static_cast<type>(number))
#define SPVBIN_ENUM_IF_VK_VERSION_1_0(type, number) number
#else
#define SPVBIN_ENUM_(type, number) number
#endif
#endif"""
# C has no empty array, so an empty table has one such row, which its count leaves out.
_BLANK_ROWS = {
    "VkDescriptorSetLayoutBinding": "0, VK_DESCRIPTOR_TYPE_SAMPLER, 0, 0, NULL",
    "VkDescriptorSetLayoutCreateInfo": "VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, NULL, 0, 0, NULL",
    "VkDescriptorPoolSize": "VK_DESCRIPTOR_TYPE_SAMPLER, 0",
    "VkPushConstantRange": "0, 0, 0",
    "VkVertexInputAttributeDescription": "0, 0, VK_FORMAT_UNDEFINED, 0",
    "VkVertexInputBindingDescription": "0, 0, VK_VERTEX_INPUT_RATE_VERTEX",
}
_LAST_CELLS = {
    "VkDescriptorSetLayoutBinding": ["NULL"],
    "VkVertexInputBindingDescription": ["VK_VERTEX_INPUT_RATE_VERTEX"],
}


def write(plan: SourcePlan) -> str:
    body = "\n\n".join(filter(None, _paragraphs(plan)))
    # With its content in the guard, a different header of the same name is an error, and not silently skipped.
    guard = f"SPVBIN_{plan.name.upper()}_{zlib.crc32(body.encode()):08X}_H"
    notice = textwrap.fill(f"/* Written by spvbin; do not edit. Needs {plan.needs}. */", 120, subsequent_indent="   ")
    return f"{notice}\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n"


def _paragraphs(plan: SourcePlan) -> Iterator[str]:
    name = plan.name
    yield "#include <assert.h>\n#include <stddef.h>\n#include <stdint.h>"
    yield _ENUM_MACROS
    for kind in plan.divisions:
        yield f"static inline int64_t {name}_{kind}_(int64_t a, int64_t b) {{ return {_DIVISIONS[kind]}; }}"
    if any(group.grid for group in plan.groups):
        clamped = f"n < 1 ? 1u : n > {MAX_GROUPS} ? {MAX_GROUPS}u : (uint32_t)n"
        yield f"static inline uint32_t {name}_clamp_(int64_t n) {{ return {clamped}; }}"
    for group in plan.groups:
        yield from _group(name, group)
    if plan.pipeline:
        yield from _group(name, plan.pipeline.group)
    yield _array("char *const", f"{name}_extensions", [*(f'"{one}",' for one in plan.extensions), "NULL,"])
    for module in plan.modules:
        yield _array("uint32_t", f"{name}_{module.name}", module.lines())
    if plan.pipeline:
        yield "/* These tables are defined if Vulkan's header is included before this one. */\n#ifdef VK_VERSION_1_0"
        yield from _tables(name, plan.pipeline)
        yield "#endif"


def _group(prefix: str, group: Group) -> Iterator[str]:
    yield "\n".join(_constant(prefix, constant) for constant in group.constants)
    if group.struct:
        yield from (_struct(prefix, struct) for struct in inside_out(group.struct))
    if group.grid:
        yield _grid(prefix, group.grid, group.struct)
    if group.preconditions:
        yield _accepts(prefix, group.preconditions, group.struct)
    if group.compute and group.struct:
        yield _compute(prefix, group.compute, group.struct)


def _constant(prefix: str, constant: NamedConstant) -> str:
    name, value, note = constant
    if isinstance(value, Enumerants):
        return f"#define {prefix.upper()}_{name} SPVBIN_ENUM_({value.type}, {value.value}u) /* {_cell(value)} */"
    return f"#define {prefix.upper()}_{name} {_literal(value)}{note and f' /* {note} */'}"


def _array(type: str, name: str, lines: Iterable[str]) -> str:
    return "\n".join([_MAY_BE_UNUSED, f"static const {type} {name}[] = {{", *(f"    {line}" for line in lines), "};"])


def _tables(prefix: str, pipeline: PipelineTables) -> Iterator[str]:
    def array(structure: str, name: str, rows: Iterable[str]) -> str:
        return _array(structure, f"{prefix}_{name}", (f"{{{row}}}," for row in list(rows) or [_BLANK_ROWS[structure]]))

    def table(one: Table) -> str:
        rows = ([*map(_cell, row), *_LAST_CELLS.get(one.structure, ())] for row in one.rows)
        return array(one.structure, one.name, map(", ".join, rows))

    def head(type: str) -> str:
        return f"VK_STRUCTURE_TYPE_{type}_CREATE_INFO, NULL, 0"

    yield from map(table, [*pipeline.sets, *pipeline.others])
    sets = (f"{head('DESCRIPTOR_SET_LAYOUT')}, {len(one.rows)}, {prefix}_{one.name}" for one in pipeline.sets)
    yield array("VkDescriptorSetLayoutCreateInfo", "set_layouts", sets)
    words = (f"{prefix}_{stage.words}" for stage in pipeline.stages)
    modules = (f"{head('SHADER_MODULE')}, sizeof {name}, {name}" for name in words)
    yield array("VkShaderModuleCreateInfo", "modules", modules)
    stages = (
        f"{head('PIPELINE_SHADER_STAGE')}, {_cell(one.flag)}, VK_NULL_HANDLE, {_literal(one.entry_point)}, NULL"
        for one in pipeline.stages
    )
    yield array("VkPipelineShaderStageCreateInfo", "stages", stages)


def _cell(value: int | Enumerants) -> str:
    return " | ".join(value.names) or "0" if isinstance(value, Enumerants) else f"{value}u"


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
    if struct.has_exact_size:
        checks.append(
            f'static_assert(sizeof({name}) == {struct.size_bytes}, "the shader takes {struct.size_bytes} bytes");'
        )
    return "\n".join([f"typedef struct {name} {{", *lines, f"}} {name};", *checks])


def _grid(prefix: str, grid: LaunchFunction, push: Struct | None) -> str:
    axes = (expression(axis, f"{prefix}_{{}}_") for axis in grid.exprs)
    body = [f"groups[{at}] = {prefix}_clamp_({axis});" for at, axis in enumerate(axes)]
    comment = "/* The number of workgroups along x, y and z at which the kernel is fastest. */"
    return f"{comment}\n{_function(prefix, grid, push, 'void', 'uint32_t groups[3]', body)}"


def _accepts(prefix: str, test: LaunchFunction, push: Struct | None) -> str:
    body = ["(void)groups;", f"return {conjunction(test.exprs, f'{prefix}_{{}}_')};"]
    comment = "/* Whether the kernel was built for these numbers. With any others its results may be wrong. */"
    return f"{comment}\n{_function(prefix, test, push, 'int', 'const uint32_t groups[3]', body)}"


def _compute(prefix: str, function: computed.ComputeFunction, push: Struct) -> str:
    inputs = [f"{prefix}_{push.name} *push", *(f"double {name}" for name in function.doubles.values())]
    head = f"/* {computed.COMMENT} */\nstatic inline void {prefix}_{function.name}({', '.join(inputs)}) {{"
    lines = (
        f"push->{to} = (float){function.spelled(one, computed.C, 'push->')};" for to, one in function.formulas.items()
    )
    return "\n    ".join([f"#include <math.h>\n{head}", *lines]) + "\n}"


def _function(
    prefix: str, function: LaunchFunction, push: Struct | None, result: str, last: str, body: list[str]
) -> str:
    inputs = [f"const {prefix}_{push.name} *push"] if push else []
    inputs += [f"int32_t {name}" for name in function.parameters.values()]
    idle = [name for position, name in function.parameters.items() if position not in function.symbols]
    idle += ["push"] if push and function.members.keys().isdisjoint(function.symbols) else []
    lines = [f"const int64_t s{position} = (int64_t){source};" for position, source in function.sources("push->")]
    lines += [*(f"(void){name};" for name in idle), *body]
    head = f"static inline {result} {prefix}_{function.name}({', '.join([*inputs, last])}) {{"
    return "\n    ".join([head, *lines]) + "\n}"
