"""spirv-dis and spirv-as are the oracles."""

import random
import struct
from decimal import Decimal
from itertools import combinations

import pytest

import spvbin
from spvbin import Instruction, grammar
from tests.assembly.support import (
    SAMPLES,
    assert_assembles_alike,
    assert_lossless,
    assert_prints_alike,
    binary,
    sample,
    spirv_as,
    string_words,
)
from tests.grammar.samples import IMPORT_NAMES, core_instructions, extended_instructions, module_of

FLAGS = ["raw_id", "no_indent", "no_header", "offsets", "comment", "nested_indent", "reorder_blocks", "color"]


def assert_alike_both_ways(data):
    assert_assembles_alike(assert_prints_alike(data))
    assert_lossless(data)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_samples_assemble_and_print_alike(path):
    assert_assembles_alike(path.read_text(encoding="utf-8"))
    assert_alike_both_ways(sample(path.stem))
    for flags in [*([flag] for flag in FLAGS), FLAGS[3:]]:
        assert_prints_alike(sample(path.stem), **dict.fromkeys(flags, True))


def test_flags_combine_alike():
    for flags in [*combinations(FLAGS, 2), *combinations(FLAGS, 6), FLAGS, ["no_color", "color"]]:
        assert_prints_alike(sample("control_flow"), **dict.fromkeys(flags, True))


def test_every_opcode_and_enumerant_is_alike():
    # spirv-dis prints a LiteralFloat as nonsense or nothing, and stops at some kinds of parameter.
    beyond_it = {"max_error", "trigger"}
    rest = [one for one in core_instructions() if beyond_it & one.fields.keys()]
    module = module_of(one for one in core_instructions() if not beyond_it & one.fields.keys())
    assert {one.opcode for one in module} >= {info.opcode for info in grammar.core()} - {12}
    assert_alike_both_ways(module)
    assert_prints_alike(module, color=True, comment=True, offsets=True)
    text = spvbin.disassemble(module_of(rest))
    assert "FPMaxErrorDecorationINTEL 0.15625\n" in text
    assert_assembles_alike(text)


@pytest.mark.parametrize("name", IMPORT_NAMES)
def test_every_extended_instruction_is_alike(name):
    module = module_of(extended_instructions(name), name)
    assert_alike_both_ways(module)
    assert_prints_alike(module, color=True)


def test_every_alias_assembles_alike():
    text = spvbin.disassemble(module_of(core_instructions()), raw_id=True)
    tables = [grammar.core(), *map(grammar.kind, set(grammar.core().kind_names) - {"LiteralSpecConstantOpInteger"})]
    aliases = {}
    for table in tables:
        for alias, number in table.numbers.items():
            aliases.setdefault(table.names[number], []).append(alias)
    unambiguous = {name: names[-1] for name, names in aliases.items() if names.count(name) == 1}
    aliased = "\n".join(" ".join(unambiguous.get(word, word) for word in line.split(" ")) for line in text.split("\n"))
    assert "OpDecorateStringGOOGLE" in aliased
    assert_assembles_alike(aliased)


def test_each_opcode_opens_the_section_that_spirv_dis_gives_it():
    shortest = {one.opname: one for one in reversed(list(core_instructions()))}
    sectioned = [
        one for one in shortest.values() if one.info.category in ("Debug", "Annotation") or "Type" in one.opname
    ]
    for one in sectioned:
        assert_prints_alike(spvbin.Module([one]), comment=True)


def test_every_generator_has_its_name():
    for tool_id in [*range(52), 0xFFFF]:
        assert_prints_alike(binary(generator=tool_id << 16 | 7))


def constants(declaration, patterns, literal_words=1):
    values = [
        Instruction("OpConstant", 1, id, bits, literal_words=literal_words) for id, bits in enumerate(patterns, 2)
    ]
    return spvbin.Module([declaration, *values])


@pytest.mark.parametrize(
    ("width", "encoding"), [(8, "Float8E4M3EXT"), (8, "Float8E5M2EXT"), (16, None), (16, "BFloat16KHR")]
)
def test_every_narrow_float_is_alike(width, encoding):
    module = constants(Instruction("OpTypeFloat", 1, width, encoding), range(1 << width))
    text = assert_prints_alike(module)
    assert bytes(spvbin.assemble(text)) == spirv_as(text) == bytes(module)


@pytest.mark.parametrize(("width", "fraction_bits"), [(32, 23), (64, 52)])
def test_wide_floats_are_alike_at_every_exponent(width, fraction_bits):
    rng = random.Random(width)
    patterns = [
        top << fraction_bits | fraction
        for top in range(1 << width - fraction_bits)
        for fraction in (0, 1, rng.getrandbits(fraction_bits))
    ]
    assert_alike_both_ways(constants(Instruction("OpTypeFloat", 1, width), patterns, width // 32))


def test_decimals_round_once_to_32_bits():
    rng, lines = random.Random(1), ["%f = OpTypeFloat 32"]
    for index in range(300):
        bits = rng.randrange(0x7F7FFFFF if index % 3 else 0x1000000)
        low, high = struct.unpack("<2f", struct.pack("<2I", bits, bits + 1))
        tie = f"{Decimal((low + high) / 2):.160f}"
        below = f"{int(tie.replace('.', '')) - 1}e-160"
        lines += [f"%c{index}_{n} = OpConstant %f {text}" for n, text in enumerate([tie, tie + "1", below])]
    assert_assembles_alike("\n".join(lines))


@pytest.mark.parametrize(
    ("declaration", "literals"),
    {
        "Float 32": "1e39 3.4028235e38 3.4028236e38 1e-50 -1e-50 1e-45 0x1p200 0x1.8p128 0x1.8p129 0x1p-150 0x1.8p-149 "
        "0x.8p1 0x1 0x1.8 0x1p 0X1P1 +1 +0x1p1 --1 1. .5 . 1e 1E5 017 -0x0p0 0xp1 0x123456789p0 0x1p99999999999 "
        "0x1p-99999999999 1e99999999999 1e-99999999999 1_0 0x3p127 inf nan 1.0f",
        "Float 64": "1e309 1e-330 0x1p1025 5e-324 0.1 0x1.00000000000008p0",
        "Float 16": "65519 65535 65536 1e-7 5e-8 -1e-9 0x1p17 0x1.8p16 0x1.ffffp15 0x1.8p-25 0.99999999999 1e39",
        "Float 16 BFloat16KHR": "3.4e38 1e-40 1e39 0x1p129 1.007",
        "Float 8 Float8E4M3EXT": "255 448 449 -448 0x1p8 0x1.fp8 -0x1p9 0.003 0.001 1.99",
        "Float 8 Float8E5M2EXT": "60000 65536 0x1.8p17 2e-5",
        "Float 24": "1",
        "Int 8 1": "127 128 -128 -129 0x80 0x100 -0x80 0200 +5 -0 0X7f 08 0b1 1.0 0x -017 +0x80",
        "Int 8 0": "-0 -1 +5 255 256",
        "Int 1 1": "0 1 -1 0x1",
        "Int 48 1": "-1 0x800000000000 140737488355328",
        "Int 64 1": "0xffffffffffffffff -0x8000000000000000 9223372036854775808",
        "Bool": "1",
    }.items(),
)
def test_literals_are_read_or_refused_alike(declaration, literals):
    for literal in literals.split():
        assert_same_outcome(f"%t = OpType{declaration}\n%c = OpConstant %t {literal}")


def assert_same_outcome(text, *flags, **options):
    try:
        ours = bytes(spvbin.assemble(text, **options))
    except spvbin.SpvbinError:
        ours = None
    assert ours == spirv_as(text, *flags), text


SYNTAX = r"""
OpNop OpNop
%a=OpTypeVoid
%a =OpTypeVoid
%a = OpTypeVoid;x
%a.b = OpTypeVoid
% = OpTypeVoid
%é = OpTypeVoid
%a =
%a
= OpNop
OpTypeVoid
%a = OpNop
%a = OpTypeVoid %a = OpTypeBool
%b = OpTypeBool %a = OpUndef %b %a = OpUndef %b
OpName %a abc
OpName %a "a"b
OpName %a "a""b"
OpName %a "a
OpName %a "a\\"
OpName %a "(,;)"
OpName 5 "a"
OpLine %a -1 1
OpLine %a 0x10 010
OpLine %a 4294967296 1
OpCapability 1
OpCapability
OpCapability Shader, OpNop
OpCapability !1 2 %a "x" 1.5 -3 1e3
OpCapability !1 5000000000
OpCapability !1 Shader
OpCapability !-1
OpCapability !010
OpCapability !
OpCapability Shader !0x30005 %a "x"
!0x10000 OpNop
%a = !5
%a = OpVariable !1 %x 4
%a = OpVariable !1
%a = OpIAdd %t !1 %b
OpStore %a %b Aligned|Volatile|Aligned 4
OpStore %a %b Aligned
OpStore %a %b Aligned|2 4
OpStore %a %b Volatile|
OpStore %a !5 Volatile
OpExecutionMode %a LocalSize 1 !2 3
OpUnknown (5 , 3 ) %a "x"
OpUnknown(5, 3) %a
OpUnknown(5, 2) %a %b
OpUnknown(5, 0)
OpUnknown(65536, 1)
OpUnknown(0x10, 2) -1
OpUnknown 5
%a = OpUnknown(19, 2)
%s = OpExtInstImport "NonSemantic.x" %a = OpExtInst %t %s 5 %b 6
%s = OpExtInstImport "GLSL.std.450" %a = OpExtInst %t %s 13 %b
%s = OpExtInstImport "GLSL.std.450" %a = OpExtInst %t %s Sin %b %c
%s = OpExtInstImport "GLSL.std.450" %a = OpExtInst %t %s !13 %b %c
%s = OpExtInstImport "OpenCL.std" %a = OpExtInst %t %s sin %b %c
%s = OpExtInstImport "NonSemantic.Shader.DebugInfo.100" %a = OpExtInst %t %s 1 %b
%s = OpExtInstImport "NonSemantic.Shader.DebugInfo.100" %a = OpExtInst %t %s DebugInfoNone %b
%s = OpExtInstImport "NonSemantic.ClspvReflection.5" %a = OpExtInst %t %s SpecConstantWorkDim %b %c
%s = OpExtInstImport "DebugInfo" %a = OpExtInst %t %s DebugInfoNone %b
%a = OpExtInst %t %s 1 %b
%a = OpExtInst %t %s Sin %b %s = OpExtInstImport "GLSL.std.450"
%a = OpSpecConstantOp %t OpIAdd %b %c
%a = OpSpecConstantOp %t Dot %b %c
%c = OpConstant %t 1 %t = OpTypeInt 32 0
OpSwitch %a %b
OpSwitch %a %b 1 %c
%t = OpTypeInt 8 1 %a = OpUndef %t OpSwitch %a %b 1
%t = OpTypeFloat 32 %a = OpUndef %t OpSwitch %a %b 1 %c
%a = OpPhi %t %b
OpGroupMemberDecorate %a %b
; only a comment
"""


def test_odd_syntax_is_read_or_refused_alike():
    for text in ["", " ", 'OpName %a "a\r\nb"', *SYNTAX.strip().split("\n")]:
        assert_same_outcome(text)


@pytest.mark.parametrize(
    "start",
    [
        "; Version: 1.3",
        "; a\n\n ; Version: 1.0x",
        ";Version: 1.3",
        "; Version: 1.7",
        "; Version: 1.10",
        "OpNop ; Version: 1.2",
    ],
)
def test_a_leading_comment_sets_the_version(start):
    assert_same_outcome(f"{start}\nOpNop")


def test_every_target_environment_sets_its_version():
    for name in grammar.environments.ENVIRONMENTS:
        for text in ("; Version: 1.1\nOpTerminateInvocation", "%a = OpCopyLogical %b %c"):
            assert_same_outcome(text, "--target-env", name, target_env=name)


@pytest.mark.parametrize("ids", ["5 a 1 b 9", "0x10 010 x 08", "0 a", "4294967296 2"])
def test_numeric_ids_are_preserved_alike(ids):
    text = "\n".join(f"%{id} = OpTypeVoid" for id in ids.split())
    assert_same_outcome(text, "--preserve-numeric-ids", preserve_numeric_ids=True)


def test_names_collide_alike():
    rng = random.Random(0)
    pool = [b"", b"1", b"2", b"7", b"7_0", b"a", b"a_0", b"int", b"int_1", b"v2int", b"{0}", b"\xff", b"_struct_5"]
    for _ in range(40):
        ids = rng.sample(range(1, 12), 11)
        definitions = [
            ("OpTypeInt", ids[0], 32, 1),
            *(("OpConstant", ids[0], id, rng.randrange(2)) for id in ids[1:4]),
            ("OpTypeVector", ids[4], ids[0], 2),
            ("OpTypePointer", ids[5], 7, rng.choice(ids)),
            ("OpTypeStruct", ids[6]),
            *(("OpLabel", id) for id in ids[7:10]),
        ]
        for _ in range(8):
            name = ("OpName", rng.choice(ids), *string_words(rng.choice(pool)))
            annotation = name if rng.random() < 0.8 else ("OpDecorate", rng.choice(ids), 11, 0)
            definitions.insert(rng.choice([0, 0, rng.randrange(len(definitions))]), annotation)
        assert_prints_alike(binary(*definitions))
        assert_lossless(binary(*definitions))


def test_stray_high_bits_print_alike():
    types = [("OpTypeInt", 1, 8, 0), ("OpTypeInt", 2, 8, 1), ("OpTypeFloat", 3, 16), ("OpTypeInt", 4, 48, 1)]
    values = [(1, 5, 0x1FF), (2, 6, 0xFF), (2, 7, 0x80000001), (3, 8, 0x13C00), (4, 9, 0, 0x8000)]
    data = binary(*types, *(("OpConstant", *value) for value in values), ("OpSwitch", 6, 1, 0xFF, 1, 2**32 - 1, 1))
    assert_prints_alike(data)
    assert_lossless(data)


def test_a_long_line_pushes_later_comments_alike():
    names = [b"a", b"b" * 60, b"c", b"d" * 300, b"\x1b[m\xc3\xa9", b"e\nf"]
    assert_prints_alike(
        binary(*(("OpName", id, *string_words(name)) for id, name in enumerate(names, 1))), offsets=True
    )


@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
@pytest.mark.parametrize("flags", [[], ["no_indent"], ["comment", "offsets", "color"], ["nested_indent", "offsets"]])
def test_unknown_opcodes_are_handled_alike_on_request(flags):
    data = binary(
        ("OpExtInstImport", 9, *string_words(b"GLSL.std.450")),
        ("OpName", 1, *string_words(b"long" * 20)),
        (9999, 1, 2),
        ("OpName", 2, 98),
        ("OpTypePointer", 4, 99, 3),
        ("OpTypePipe", 10, 99),
        ("OpTypeFloat", 11, 16, 99),
        ("OpTypeVector", 12, 11, 2),
        ("OpDecorate", 13, 11, 99999),
        ("OpUndef", 10, 13),
        ("OpFunction", 4, 5, 1 << 30, 4),
        ("OpLabel", 6),
        ("OpExtInst", 4, 7, 9, 999, 1),
        ("OpStore", 4, 7, 1 << 30),
        ("OpReturn",),
        ("OpFunctionEnd",),
    )
    assert_prints_alike(data, handle_unknown_opcodes=True, **dict.fromkeys(flags, True))
