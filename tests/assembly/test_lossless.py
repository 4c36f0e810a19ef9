"""Nothing is lost, and nothing unknown stops the listing."""

import contextlib
import struct
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spvbin
from spvbin import DecodeError, SourceError, SpvbinError, SpvbinWarning, grammar
from tests.assembly.support import SAMPLES, assert_lossless, binary, sample, spirv_as, string_words, words_of

pytestmark = pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")

UINT = ("OpTypeInt", 1, 32, 0)
ACME = ("OpExtInstImport", 2, *string_words(b"Acme.std"))
GLSL = ("OpExtInstImport", 2, *string_words(b"GLSL.std.450"))


@pytest.mark.parametrize(
    ("instructions", "line", "warning"),
    [
        ([(65000, 1, 2)], "OpUnknown(65000, 3) 1 2", "word 5: opcode 65000 is unknown"),
        ([("OpCapability", 77777)], "OpCapability !77777", "Capability 77777 is unknown"),
        ([("OpDecorate", 1, 9999, 16)], "OpDecorate %1 !9999 !0x10", "Decoration 9999"),
        ([("OpVariable", 1, 2, 99, 3)], "%2 = OpVariable %1 !99 %3", "StorageClass 99"),
        ([("OpStore", 1, 2, 0x1002, 4, 5)], "OpStore %1 %2 !4098 !4 !0x5", "MemoryAccess 0x1002"),
        ([ACME, ("OpExtInst", 1, 3, 2, 7, 4)], "%3 = OpExtInst %1 %2 !7 %4", "set 'Acme.std' is unknown"),
        ([GLSL, ("OpExtInst", 1, 3, 2, 999, 4)], "%3 = OpExtInst %1 %2 !999 %4", "instruction 999 of 'GLSL"),
        ([("OpExtInst", 1, 3, 2, 7)], "%3 = OpExtInst %1 %2 !7", "not imported"),
        ([("OpTypeInt", 1, 32, 0, 5)], "%uint = OpTypeInt 32 !0 !0x5", "more words than operands"),
        ([("OpTypeVoid", 1, 5)], "OpUnknown(19, 3) 1 5", "more words than operands"),
        ([("OpConstant", 1, 2, 7), UINT], "%2 = OpConstant %uint !0x7", "literal of an unknown type"),
        ([("OpTypeFloat", 1, 24), ("OpConstant", 1, 2, 7)], "%2 = OpConstant %fp24 !0x7", "unknown type"),
        ([("OpSwitch", 1, 2, 3, 4)], "OpSwitch %1 %2 !0x3 !0x4", "unknown type"),
        ([UINT, UINT], "%uint = OpTypeInt 32 0", "word 9: an id is defined again"),
        ([("OpLabel", 0)], "%0 = OpLabel", "0 is not an id"),
    ],
)
def test_what_is_unknown_prints_with_a_warning_and_is_kept(instructions, line, warning):
    data = binary(*instructions, ("OpNoLine",))
    with warnings.catch_warnings(record=True, action="always") as caught:
        text = spvbin.disassemble(spvbin.load(data))
    assert line in text
    assert text.endswith("OpNoLine\n")
    assert any(warning in str(one.message) and one.category is SpvbinWarning for one in caught)
    assert_lossless(data)


@pytest.mark.parametrize(
    "header",
    [{"version": 0x10700}, {"version": 0x01020304}, {"bound": 0}, {"bound": 1}, {"bound": 2**32 - 1}, {"generator": 9}],
)
def test_any_header_is_kept(header):
    assert_lossless(binary(UINT, ("OpUndef", 1, 2**32 - 1), **header))
    assert_lossless(binary(UINT, **header) + bytes(4 * 70))


def test_a_big_endian_file_prints_like_a_little_endian_one():
    words = words_of(sample("strings"))
    big = struct.pack(f">{len(words)}I", *words)
    with pytest.warns(SpvbinWarning, match="big-endian"):
        assert spvbin.disassemble(spvbin.load(big)) == spvbin.disassemble(spvbin.load(sample("strings")))
    assert_lossless(big)


def test_a_128_bit_constant_has_its_value():
    data = binary(("OpTypeInt", 1, 128, 1), ("OpConstant", 1, 2, 0, 0, 0, 1 << 31))
    assert f"OpConstant %i128 {-(2**127)}" in assert_lossless(data)


def test_a_function_without_a_body_can_be_nested_and_reordered():
    module = spvbin.assemble(
        "%f = OpFunction %t None %s OpFunctionEnd %g = OpFunction %t None %s %l = OpLabel OpBranch %x"
    )
    assert "OpBranch" in spvbin.disassemble(module, nested_indent=True, reorder_blocks=True)


@pytest.mark.parametrize("string", [b"m\xe4in", b"a\0x", b"a\r\nb\rc\n\\\r\n", b'; %a is %5\n"', "é\u2028".encode()])
def test_strings_survive_an_editor(string):
    data = binary(("OpName", 1, *string_words(string)), ("OpDecorate", 1, 5635, *string_words(string)), UINT)
    text = assert_lossless(data, comment=True, offsets=True)
    assert bytes(spvbin.assemble("\ufeff" + text.encode().decode().replace("\n", "\r\n"))) == data


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_spirv_as_accepts_lossless_text(path):
    theirs = spvbin.load(spirv_as(assert_lossless(sample(path.stem))))
    assert [one.opname for one in theirs] == [one.opname for one in spvbin.load(sample(path.stem))]
    assert spirv_as(assert_lossless(sample(path.stem), raw_id=True), "--preserve-numeric-ids") == sample(path.stem)


def test_changing_one_operand_changes_only_that_operand():
    text = assert_lossless(sample("scale"))
    for old, new in [("%float 2.5", "%float 3"), ("LocalSize 64", "LocalSize 8"), ("Version: 1.3", "Version: 1.2")]:
        edited = words_of(bytes(spvbin.assemble(text.replace(old, new))))
        assert sum(a != b for a, b in zip(edited, words_of(sample("scale")), strict=True)) == 1


def test_a_new_id_takes_the_bound_and_raises_it():
    before = spvbin.load(sample("scale"))
    after = spvbin.assemble(assert_lossless(before) + "%extra = OpTypeBool\n")
    assert (after.instructions[-1].result, after.bound) == (before.bound, before.bound + 1)
    assert [one.words for one in after][:-1] == [one.words for one in before]


def test_format_1_stays_readable():
    text = """; SPIR-V
; Lossless: 1
; Version: 0x00010301
; Generator: 0x0008000b (Khronos Glslang Reference Front End; 11)
; Bound: 2 (fixed)
; Schema: 5
; Byte order: big
%void = OpTypeVoid ; %void is %7
; Padding: 0 0
"""
    assert bytes(spvbin.assemble(text)) == struct.pack(">9I", 0x07230203, 0x10301, 0x8000B, 2, 5, 2 << 16 | 19, 7, 0, 0)
    for old, new, message in [
        ("Lossless: 1", "Lossless: 2", "2:1: error: a newer spvbin"),
        ("Bound: 2", "Bound: two", "5:1: error: cannot read this Bound"),
        ("; Schema: 5\n", "", "needs the comment `; Schema:`"),
        ("; Padding: 0 0", "; %void is %8", "9:1: error: an earlier comment says that %void is %7"),
    ]:
        with pytest.raises(SourceError, match=message):
            spvbin.assemble(text.replace(old, new))


def test_lossless_text_refuses_flags_that_would_lose_something():
    with pytest.raises(SpvbinError, match="order of its blocks"):
        spvbin.disassemble(spvbin.load(sample("scale")), lossless=True, reorder_blocks=True)


@pytest.mark.parametrize(
    ("instruction", "message"),
    [
        (("OpStore", 1), "OpStore ends before its operand object"),
        (("OpStore", 1, 2, 2), "OpStore ends before its operand aligned"),
        (("OpName", 1, 0x61616161), "OpName ends inside its string name"),
        (("OpConstant", 1, 2, 3, 4), "OpConstant has the wrong length for uint32"),
        (("OpUndef", 1), "OpUndef ends before its operand result"),
    ],
)
def test_a_damaged_instruction_is_an_error_unless_lossless(instruction, message):
    data = binary(UINT, instruction)
    with pytest.raises(DecodeError, match=f"word 9: {message}; is its word count"):
        spvbin.disassemble(spvbin.load(data))
    assert_lossless(data)


def test_names_that_double_at_every_step_do_not_explode():
    arrays = [("OpTypeArray", id + 1, id, id) for id in range(1, 90)]
    with pytest.warns(SpvbinWarning, match="long names"):
        assert len(spvbin.disassemble(spvbin.load(binary(UINT, *arrays)))) < 80 << 20


def test_warnings_do_not_flood():
    with pytest.warns(SpvbinWarning) as caught:
        spvbin.disassemble(spvbin.load(binary(*((60000 + opcode,) for opcode in range(500)))))
    assert len(caught) == 21


def test_words_are_shown_beside_their_fields():
    data = binary(("OpDecorate", 1, 6, 16), ("OpName", 1, *string_words(b"a long name\nof two lines")), (65000, 7))
    lines = [line.split(None, 1) for line in spvbin.disassemble(spvbin.load(data), format="words").splitlines()]
    shown = {int(offset): " ".join(rest.split()) for offset, rest in lines}
    assert shown[1] == "00010600 Version: 1.6"
    assert shown[5] == "00040047 OpDecorate (opcode 71, word count 4)"
    assert (shown[7], shown[8]) == ("00000006 decoration = ArrayStride", "00000010 array_stride = 16")
    assert shown[11].endswith('name = "a long name\\nof two lines"')
    assert [int(word, 16) for _, rest in lines for word in rest[:36].split()] == list(words_of(data))


def check_any_binary(data):
    try:
        module = spvbin.load(data)
    except SpvbinError:
        return
    assert bytes(module) == data
    assert_lossless(data)
    assert_lossless(data, comment=True, nested_indent=True, offsets=True)
    for options in ({"reorder_blocks": True, "comment": True, "color": True}, {"format": "words"}):
        with contextlib.suppress(SpvbinError):
            spvbin.disassemble(module, **options)
    for instruction in module:
        with contextlib.suppress(SpvbinError):
            instruction.used_ids(), instruction.fields, repr(instruction)
    assert bytes(module) == data


WORDS = st.one_of(st.integers(0, 12), st.integers(0, 70), st.integers(0, 2**32 - 1))


@settings(max_examples=300)
@given(st.sampled_from([path.stem for path in SAMPLES]), st.data())
def test_any_mutation_or_truncation_is_kept_or_refused(name, data):
    words = list(words_of(sample(name)))
    for at, word in data.draw(st.lists(st.tuples(st.integers(0, len(words) - 1), WORDS), max_size=4)):
        words[at] = words[at] & 0xFFFF0000 | word & 0xFFFF if data.draw(st.booleans()) else word
    cut = data.draw(st.none() | st.integers(0, 4 * len(words)))
    check_any_binary(struct.pack(f"<{len(words)}I", *words)[:cut])


CONTEXTUAL = ["OpTypeInt", "OpTypeFloat", "OpConstant", "OpUndef", "OpSwitch", "OpExtInst", "OpName", "OpLabel"]
OPS = st.sampled_from(CONTEXTUAL) | st.sampled_from(list(grammar.core().names))


@settings(max_examples=200)
@given(st.lists(st.tuples(OPS, st.lists(WORDS, max_size=6)), max_size=12))
def test_binary_text_binary_is_the_identity(instructions):
    check_any_binary(binary(UINT, GLSL, *((op, *words) for op, words in instructions)))


def test_the_indent_stops_growing_past_the_nesting_limit():
    levels = [(("OpLabel", id), ("OpBranchConditional", 1, id + 1, id + 1)) for id in range(1, 1100)]
    module = spvbin.load(binary(*(one for level in levels for one in level), ("OpFunctionEnd",)))
    lines = spvbin.disassemble(module, nested_indent=True, no_indent=True).splitlines()
    assert max(len(line) - len(line.lstrip()) for line in lines) == 4 * 1024 + 2
