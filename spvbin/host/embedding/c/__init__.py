"""A header for C99 and C++11, and later."""

from __future__ import annotations

import textwrap
import zlib
from collections.abc import Iterable, Iterator

from spvbin.host.embedding.c.kernel import CKernelWriter
from spvbin.host.embedding.c.spelling import array, expression_writer, literal
from spvbin.host.embedding.definitions import Enumerants, Group, NamedConstant, PipelineTables, SourcePlan, Table
from spvbin.host.embedding.structs import Struct, inside_out

_FLOATS = {"float32": "float", "float64": "double"}
_ASSERT_MACRO = """\
#ifndef SPVBIN_ASSERT_
#if defined(__cplusplus) || (defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L)
#define SPVBIN_ASSERT_(holds, message) static_assert(holds, message)
#else
#define SPVBIN_ASSERT_(holds, message) extern char spvbin_struct_is_laid_out_as_the_shader_reads_it[(holds) ? 1 : -1]
#endif
#endif"""
_VULKAN_MACROS = """\
/* These functions are defined if Vulkan's header is included before this one. With VK_NO_PROTOTYPES, include volk
   first, or define SPVBIN_VK(function) as the way to reach each function, such as `my_table.function`. */
#if defined(VK_VERSION_1_0) && \\
    (!defined(VK_NO_PROTOTYPES) || defined(SPVBIN_VK) || (defined(VOLK_H_) && !defined(VOLK_NO_DEVICE_PROTOTYPES)))
#ifndef SPVBIN_VK
#define SPVBIN_VK(function) function
#endif
#ifndef SPVBIN_INFO_
#define SPVBIN_INFO_(type, name, tag) type name; memset(&name, 0, sizeof name); name.sType = VK_STRUCTURE_TYPE_##tag
#endif"""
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
    name, expressions = plan.name, expression_writer(plan.name)
    kernels = [CKernelWriter(name, group.kernel, expressions) for group in plan.groups if group.kernel]
    functions = [function for kernel in kernels for function in kernel.plain_functions()]
    yield "#include <assert.h>\n#include <stddef.h>\n#include <stdint.h>" + "\n#include <string.h>" * bool(kernels)
    yield from (_ASSERT_MACRO, _ENUM_MACROS)
    for group in plan.groups:
        yield from _group(name, group)
    if plan.pipeline:
        yield from _group(name, plan.pipeline.group)
    yield array("char *const", f"{name}_extensions", [*(f'"{one}",' for one in plan.extensions), "NULL,"])
    for words in plan.arrays:
        yield array("uint32_t", f"{name}_{words.name}", words.lines())
    yield from (*expressions.helpers(), *functions)
    if plan.pipeline:
        yield "/* These tables are defined if Vulkan's header is included before this one. */\n#ifdef VK_VERSION_1_0"
        yield from _tables(name, plan.pipeline)
        yield "#endif"
    if kernels:
        yield from (_VULKAN_MACROS, *(kernel.vulkan_functions() for kernel in kernels), "#endif")


def _group(prefix: str, group: Group) -> Iterator[str]:
    yield "\n".join(_constant(prefix, constant) for constant in group.constants)
    if group.struct:
        yield from (_struct(prefix, struct) for struct in inside_out(group.struct))


def _constant(prefix: str, constant: NamedConstant) -> str:
    name, value, note = constant
    if isinstance(value, Enumerants):
        return f"#define {prefix.upper()}_{name} SPVBIN_ENUM_({value.type}, {value.value}u) /* {_cell(value)} */"
    return f"#define {prefix.upper()}_{name} {literal(value)}{note and f' /* {note} */'}"


def _tables(prefix: str, pipeline: PipelineTables) -> Iterator[str]:
    def structures(structure: str, name: str, rows: Iterable[str]) -> str:
        return array(structure, f"{prefix}_{name}", (f"{{{row}}}," for row in list(rows) or [_BLANK_ROWS[structure]]))

    def table(one: Table) -> str:
        rows = ([*map(_cell, row), *_LAST_CELLS.get(one.structure, ())] for row in one.rows)
        return structures(one.structure, one.name, map(", ".join, rows))

    def head(type: str) -> str:
        return f"VK_STRUCTURE_TYPE_{type}_CREATE_INFO, NULL, 0"

    yield from map(table, [*pipeline.sets, *pipeline.others])
    sets = (f"{head('DESCRIPTOR_SET_LAYOUT')}, {len(one.rows)}, {prefix}_{one.name}" for one in pipeline.sets)
    yield structures("VkDescriptorSetLayoutCreateInfo", "set_layouts", sets)
    words = (f"{prefix}_{stage.words}" for stage in pipeline.stages)
    modules = (f"{head('SHADER_MODULE')}, sizeof {name}, {name}" for name in words)
    yield structures("VkShaderModuleCreateInfo", "modules", modules)
    stages = (
        f"{head('PIPELINE_SHADER_STAGE')}, {_cell(one.flag)}, VK_NULL_HANDLE, {literal(one.entry_point)}, NULL"
        for one in pipeline.stages
    )
    yield structures("VkPipelineShaderStageCreateInfo", "stages", stages)


def _cell(value: int | Enumerants) -> str:
    return " | ".join(value.names) or "0" if isinstance(value, Enumerants) else f"{value}u"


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
            checks.append(f'SPVBIN_ASSERT_({holds}, "the shader reads {member.name} at {member.offset_bytes}");')
    if struct.has_exact_size:
        checks.append(
            f'SPVBIN_ASSERT_(sizeof({name}) == {struct.size_bytes}, "the shader takes {struct.size_bytes} bytes");'
        )
    return "\n".join([f"typedef struct {name} {{", *lines, f"}} {name};", *checks])
