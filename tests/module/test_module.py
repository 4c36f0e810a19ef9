import copy
import pickle
import struct
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spvbin
from spvbin import DecodeError, Instruction, Module, SpvbinError, grammar
from spvbin.module import NumberType
from tests.assembly.support import SAMPLES, binary, sample, string_words, words_of
from tests.support import assert_valid, spvbin_cli


@pytest.fixture
def scale():
    return spvbin.load(sample("scale"))


def named(module, name):
    return module.find("OpName", name=name)[0].target


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_reading_and_copying_change_nothing(path, tmp_path):
    module = spvbin.load(sample(path.stem))
    for instruction in module:
        assert eval(repr(instruction)).words == instruction.words
    copied = pickle.loads(pickle.dumps(copy.deepcopy(module)))
    assert [one.used_ids() for one in copied] == [one.used_ids() for one in module]
    copied.save(tmp_path / "saved.spv")
    assert bytes(spvbin.load(tmp_path / "saved.spv")) == bytes(module) == sample(path.stem)


def test_an_id_leads_to_its_definition_type_name_and_decorations(scale):
    data, block = named(scale, "data"), named(scale, "Data")
    assert scale.definition(data).storage_class is grammar.StorageClass.StorageBuffer
    assert scale.type_of(data).type == block
    assert (scale.name(data), scale.name(block, 0), scale.name(block, 1)) == ("data", "values", None)
    assert [one.decoration.name for one in scale.decorations(data)] == ["DescriptorSet", "Binding"]
    assert scale.decoration(block, "Offset", member=0).byte_offset == 0
    assert scale.decoration(block, "Offset") is None
    assert [one.opname for one in scale.uses(data)] == ["OpName", "OpDecorate", "OpDecorate", "OpAccessChain"]
    with pytest.raises(SpvbinError, match="no instruction defines %999"):
        scale.definition(999)


@pytest.mark.parametrize("look_up", ["definition", "defines", "uses", "name", "decorations", "type_of"])
def test_a_look_up_by_anything_but_an_id_says_what_to_pass(scale, look_up):
    [variable, *_], [function] = scale.find("OpVariable"), scale.functions
    for wrong, advice in [(variable, r"pass its `\.result`"), (function, r"pass its `\.id`"), ("%3", "not '%3'")]:
        with pytest.raises(SpvbinError, match=advice):
            getattr(scale, look_up)(wrong)
    assert getattr(scale, look_up)(np.uint32(variable.result)) == getattr(scale, look_up)(variable.result)


def test_slips_in_editing_are_refused_and_change_nothing(scale):
    before, (first, second, *_) = bytes(scale), scale.find("OpLoad")
    with pytest.raises(SpvbinError, match="an id is an integer"):
        scale.replace_uses(first, second.result)
    with pytest.raises(SpvbinError, match="an id is an integer"):
        scale.replace_uses(first.result, second)
    with pytest.raises(TypeError, match=r"remove\(\*parts\)"):
        scale.remove(scale.find("OpName"))
    for source in ("scale.spv", before):
        with pytest.raises(TypeError, match=r"spvbin\.load"):
            Module(source)
    assert bytes(scale) == before


def test_decoration_groups_are_seen_through():
    text = "OpDecorate %1 Offset 8 %1 = OpDecorationGroup OpGroupDecorate %1 %2 OpGroupMemberDecorate %1 %3 5"
    module = spvbin.assemble(text)
    assert module.decoration(2, "Offset").parameters == module.decoration(3, "Offset", 5).parameters == (8,)
    assert module.decorations(3) == []


def test_an_edit_changes_only_its_own_words(scale):
    scale.decoration(named(scale, "data"), "Binding").binding_point = 7
    scale.set_constant_value(scale.find("OpConstant")[1].result, -1.0)
    pairs = zip(words_of(sample("scale")), words_of(bytes(scale)), strict=True)
    assert [pair for pair in pairs if pair[0] != pair[1]] == [(0, 7), (0x40200000, 0xBF800000)]
    assert_valid(scale)


def test_an_edit_keeps_what_it_does_not_understand():
    instruction = Instruction.from_words([4 << 16 | 5, 1, 0x78790061, 99])
    instruction.target = 2
    assert instruction.words == (4 << 16 | 5, 2, 0x78790061, 99)


def test_an_enumerant_changes_with_its_parameters():
    load = Instruction("OpLoad", 1, 2, 3)
    with pytest.raises(SpvbinError, match="needs its operand aligned"):
        load.memory_access = "Aligned"
    load.update(memory_access="Aligned", aligned=4)
    assert load.words[4:] == (2, 4)
    load.memory_access = None
    assert load.words == (4 << 16 | 61, 1, 2, 3)
    with pytest.raises(SpvbinError, match="a MemoryAccess is needed"):
        load.memory_access = grammar.StorageClass.Input
    with pytest.raises(SpvbinError, match="no field pointr"):
        load.pointr = 4


def test_look_ups_follow_every_change(scale):
    data, fresh = named(scale, "data"), scale.new_id()
    scale.find("OpName", target=data)[0].target = fresh
    assert (scale.name(data), scale.name(fresh)) == (None, "data")
    scale.instructions.append(Instruction("OpTypeBool", fresh))
    assert scale.definition(fresh).opname == "OpTypeBool"
    scale.instructions[-1] = Instruction("OpTypeVoid", fresh)
    assert scale.definition(fresh).opname == "OpTypeVoid"
    del scale.instructions[-1]
    assert not scale.defines(fresh)
    scale.instructions = [one for one in scale if one.opname != "OpName"]
    assert scale.find("OpName") == []
    assert scale.bound == fresh + 1


def test_ids_are_told_from_literals():
    module = spvbin.assemble(
        """%1 = OpExtInstImport "OpenCL.std"  %2 = OpTypeInt 64 0  %3 = OpUndef %2
        %4 = OpExtInst %2 %1 vloadn %3 %3 16
        OpSwitch %3 %5 9 %6 0x100000000 %7"""
    )
    call, switch = module.instructions[3:]
    assert (call.extended.opname, call.used_ids()) == ("vloadn", [2, 1, 3, 3])
    assert module.find("OpExtInst", instruction="vloadn") == [call]
    assert module.find("OpExtInst", instruction="vstoren") == []
    assert (switch.target, switch.id_positions()) == (((9, 6), (1 << 32, 7)), [1, 2, 5, 8])


def test_a_module_is_built_from_instructions():
    module = Module([Instruction("OpTypeVoid", 99), Instruction(65000, extra=[1])], version=(1, 6))
    assert bytes(module) == binary(("OpTypeVoid", 99), (65000, 1))


def test_constants_have_their_values():
    module = spvbin.assemble(
        """%1 = OpTypeInt 8 1  %2 = OpTypeFloat 16  %3 = OpTypeBool  %4 = OpTypeInt 64 0
        %5 = OpConstant %1 -3  %6 = OpSpecConstant %2 1.5  %7 = OpConstantTrue %3  %8 = OpConstantNull %2
        %9 = OpConstant %4 0xffffffffffffffff  %10 = OpConstantNull %3"""
    )
    assert repr([module.constant_value(id) for id in range(5, 11)]) == repr([-3, 1.5, True, 0.0, 2**64 - 1, False])
    for id, value in [(5, 128), (5, 1.5), (6, 1e9), (9, -1), (7, 1)]:
        with pytest.raises(SpvbinError):
            module.set_constant_value(id, value)


@pytest.mark.parametrize("width", [16, 32, 64])
@given(data=st.data())
def test_floats_round_as_numpy_rounds_them(width, data):
    number, greatest = NumberType("float", width), float(np.finfo(f"f{width // 8}").max)
    value = data.draw(st.floats(-greatest, greatest) | st.floats(-1e-6, 1e-6) | st.just(-np.inf))
    expected = np.array(value, f"f{width // 8}")
    assert number.encode(value) == expected.view(f"u{width // 8}")
    assert repr(number.decode(number.encode(value))) == repr(float(expected))


def test_a_damaged_instruction_raises_at_its_word_when_read():
    module = spvbin.load(binary(("OpNop",), ("OpName", 1, 0x61616161)))
    with pytest.raises(DecodeError, match="word 6: OpName ends inside its string"):
        module.name(1)


CODE = binary(("OpString", 1, *string_words(b"text")))
WORDS = words_of(CODE)


@pytest.mark.parametrize(
    "text",
    [
        " ".join(f"{word:08x}" for word in WORDS),
        ",".join(f"{word:#x}" for word in WORDS),
        CODE.hex(),
        CODE.hex(" ").upper(),
        CODE.hex("\n", 4),
        "".join(f"x{byte:02x}" for byte in CODE),
        "".join(f"\\x{byte:02x}" for byte in CODE),
        f"// 1.2\n#pragma once\nconst uint32_t code[9] = {{ /* magic */ {', '.join(f'{w:#010x}u' for w in WORDS)}, }};",
        f"unsigned char a_spv[] = {{{', '.join(f'{byte:#04x}' for byte in CODE)}}};\nunsigned int a_spv_len = 36;",
        f"pub static CODE: [u32; 9] = {list(WORDS)};",
        f"uint8_t code[] = {{{', '.join(map(str, CODE))}}};",
        f"{{0x07230203, {', '.join(map(str, WORDS[1:]))}}}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_hex_text_and_arrays_are_read_as_binaries(text, encoding):
    assert bytes(spvbin.load(text.replace("\n", "\r\n").encode(encoding))) == CODE


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "word 0: the file is empty"),
        (b"\x7fELF" + bytes(40), "7f 45 4c 46, not the magic number"),
        (b"OpCapability Shader", "spvbin as"),
        (b"func.func @f() { return }", "spvbin build"),
        (b"#version 450\nvoid main() {}", "glslangValidator"),
        (CODE.decode("latin-1").encode("utf-16"), "PowerShell"),
        (CODE[:12], "word 3: the header needs 5 words"),
        (CODE[:-4], "word 5: OpString declares 4 words but 3 remain; is the file truncated"),
        (CODE + b"\n", "word 9: the file's 37 bytes are not whole words"),
        (CODE + CODE, "word 9: a second header"),
        (CODE + struct.pack("<I", 17), "word 9: OpCapability declares 0 words; .* the OpString before it"),
        (b"0x07230203, 0x10000, 0x123456789", "word 2: expected a number of 32 bits"),
        (b"0x07230203 00010000", "word 1: expected a number of 32 bits"),
        (b"3, 2, 35, 7, 256", "word 1: expected a number of 8 bits"),
        (b"32357", "word 0"),
    ],
)
def test_what_cannot_be_loaded_says_where_and_why(data, message):
    with pytest.raises(DecodeError, match=message):
        spvbin.load(data)


def test_validation_gives_the_message_of_spirv_val(scale):
    assert_valid(scale)
    spvbin.validate(scale, target_env="vulkan1.1", flags="--scalar-block-layout")
    scale.instructions.remove(scale.decoration(named(scale, "data"), "Binding"))
    with pytest.raises(SpvbinError, match="Binding"):
        spvbin.validate(scale, target_env="vulkan1.1")


def test_validation_says_how_to_get_spirv_val(scale, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SpvbinError, match="spirv-tools"):
        spvbin.validate(scale)


def test_reading_editing_and_printing_do_without_numpy():
    script = (
        f"import spvbin, sys; m = spvbin.load({CODE}); m.find('OpString'); spvbin.disassemble(m); print(*sys.modules)"
    )
    assert "numpy" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with open(tmp_path / "huge.spv", "wb") as file:
        file.write(CODE)
        file.truncate(8 << 30)
    with pytest.raises(SpvbinError, match="limit of 256 MiB"):
        spvbin.load(tmp_path / "huge.spv")
    assert b"limit of 256 MiB" in spvbin_cli("dis", tmp_path / "huge.spv").stderr


def test_a_file_that_cannot_be_opened_is_an_error_of_both_kinds(scale, tmp_path):
    for act in (spvbin.load, scale.save):
        for path, kind in [(tmp_path / "no/such.spv", FileNotFoundError), (tmp_path / ("long" * 99), OSError)]:
            with pytest.raises(kind) as caught:
                act(path)
            copied = pickle.loads(pickle.dumps(caught.value))
            assert isinstance(copied, SpvbinError)
            assert copied.filename == str(path)


@pytest.mark.parametrize("function", [spvbin.load, spvbin.disassemble, spvbin.validate])
def test_a_module_is_given_as_itself_as_bytes_or_as_a_path(function, scale, tmp_path):
    assert_valid(scale)
    scale.save(tmp_path / "scale.spv")
    assert len({repr(function(source)) for source in (scale, bytes(scale), tmp_path / "scale.spv")}) == 1
    for source in (None, 5, [1, 2], "a\0b", "OpNop\n" * 99, tmp_path):
        with pytest.raises(SpvbinError):
            function(source)
