import struct

import pytest
from construct import ConstructError, GreedyRange, Prefixed, VarInt
from hypothesis import given
from hypothesis import strategies as st

import spvbin
from spvbin import Instruction, SpvbinError, grammar, schema
from spvbin.assembly.batches import DecodedBinary
from spvbin.schema import codec
from spvbin.schema.binary import read_binary
from spvbin.schema.plans import dependent_step
from tests.assembly.support import SAMPLES, binary, sample, spirv_as, words_of
from tests.grammar.samples import IMPORT_NAMES, core_instructions, extended_instructions

BY_HAND = [
    ("%5 = OpTypeArray %2 %4", {"result": 5, "element_type": 2, "length": 4}),
    ("OpDecorate %5 ArrayStride 16", {"target": 5, "decoration": "ArrayStride", "array_stride": 16}),
    ("%3 = OpImageQuerySize %1 %2", {"result_type": 1, "result": 3, "image": 2}),
    ("%3 = OpImageFetch %1 %2 %4", {"result_type": 1, "result": 3, "image": 2, "coordinate": 4}),
    (
        "OpImageWrite %1 %2 %3 Sample|Lod %7 %8",
        {"image": 1, "coordinate": 2, "texel": 3, "image_operands": "Lod|Sample", "sample": 8, "lod": 7},
    ),
    (
        "OpCopyMemory %1 %2 Aligned 4 Aligned 8",
        {"target": 1, "source": 2, "memory_access": 2, "aligned": 4, "memory_access_2": 2, "aligned_2": 8},
    ),
    ('OpName %1 "größe"', {"target": 1, "name": "größe"}),
    ("%2 = OpPhi %1 %3 %4 %5 %6", {"result_type": 1, "result": 2, "incoming": [(3, 4), (5, 6)]}),
    (
        "%2 = OpSpecConstantOp %1 CompositeExtract %3 0 1",
        {"result_type": 1, "result": 2, "operation": "CompositeExtract", "composite": 3, "indexes": [0, 1]},
    ),
]


@pytest.mark.parametrize(("text", "fields"), BY_HAND)
def test_named_fields_build_what_spirv_as_does(text, fields):
    opname = next(word for word in text.split() if word.startswith("Op"))
    expected = spirv_as(text, "--preserve-numeric-ids")[20:]
    assert schema.instruction(opname).build(fields) == bytes(Instruction(opname, **fields)) == expected


def assert_paths_agree(instruction, **context):
    spans = codec.locate(instruction.words, **context)
    assert instruction.id_positions() == [start for step, start, _ in spans if step.shape == "id"]
    layout = schema.instruction(instruction.opcode)
    parsed = layout.parse(bytes(instruction), **context)
    assert layout.build(parsed) == bytes(instruction.replace())
    assert parsed.pop("opname") == instruction.opname
    assert tuple(parsed.pop("extra", ())) == instruction.extra
    plain = {
        k: tuple(v) if isinstance(v, list) else v for k, v in parsed.items() if k not in ("opcode", "literal_words")
    }
    assert repr(plain) == repr(dict(instruction.fields))


def assert_columns_agree(instruction):
    """Where the disassembler understands an instruction, it finds each operand where the plan's walker does."""
    [batch] = DecodedBinary(read_binary(binary() + bytes(instruction))[0], exact=False).batches
    # Text takes a phi's pairs for any number of ids.
    if batch.understood and not (instruction.opname == "OpPhi" and batch.size % 2 == 0):
        assert [(step.name, step.shape, start, stop) for step, start, stop, _ in batch.fields] == [
            (step.name, step.shape, start, stop) for step, start, stop in codec.locate(instruction.words)
        ]
    return batch.understood


def test_every_opcode_and_enumerant_parses_and_builds():
    for instruction in core_instructions():
        assert_paths_agree(instruction)
        assert instruction.replace().words == instruction.words
        assert not instruction.extra
        assert assert_columns_agree(instruction) or dependent_step(instruction.opcode)[0]


@pytest.mark.parametrize("name", IMPORT_NAMES)
def test_every_extended_instruction_parses_and_builds(name):
    for instruction in extended_instructions(name):
        layout, data = schema.extended_instruction(name, instruction.extended.opname), bytes(instruction)[20:]
        assert layout.build(layout.parse(data)) == data


WORDS = st.one_of(st.integers(0, 70), st.integers(0, 2**32 - 1), st.sampled_from([0x61616161, 0x61006161]))
VARIED = [info.opcode for info in grammar.core() if any(kind.category != "Id" for _, kind, _ in info.operands)]


@given(
    st.lists(st.tuples(st.sampled_from([*VARIED, 65000]), st.lists(WORDS, max_size=9)), min_size=8), st.integers(1, 2)
)
def test_schema_and_plan_agree_on_any_words(cases, literal_words):
    for opcode, operands in cases:
        instruction = Instruction.from_words([len(operands) + 1 << 16 | opcode, *operands], literal_words=literal_words)
        assert_columns_agree(instruction)
        try:
            instruction.fields  # noqa: B018
        except SpvbinError:
            with pytest.raises(SpvbinError):
                schema.instruction(opcode).parse(bytes(instruction), literal_words=literal_words)
        else:
            assert_paths_agree(instruction, literal_words=literal_words)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
@pytest.mark.parametrize("order", "<>")
def test_a_whole_module_parses_and_builds(path, order):
    words = (*words_of(sample(path.stem)), 65000 | 2 << 16, 0, 0, 0)
    data = struct.pack(f"{order}{len(words)}I", *words)
    parsed = schema.module.parse(data)
    assert schema.module.build(parsed) == data
    assert parsed.padding_words == 2
    for fields, instruction in zip(parsed.instructions, spvbin.load(data), strict=True):
        assert all(fields[k] == (list(v) if type(v) is tuple else v) for k, v in instruction.fields.items())


@given(st.sampled_from("<>"), st.dictionaries(st.integers(1, 160), WORDS, max_size=2), st.integers(0, 40))
def test_load_and_the_schema_agree_on_a_damaged_file(order, changes, cut_bytes):
    words = [changes.get(at, word) for at, word in enumerate(words_of(sample("switch_widths")))]
    data = struct.pack(f"{order}{len(words)}I", *words)[: 4 * len(words) - cut_bytes]
    try:
        module = spvbin.load(data)
        found = [(one.opcode, len(one.fields)) for one in module]
    except SpvbinError:
        with pytest.raises(SpvbinError):
            schema.module.parse(data)
        return
    parsed = schema.module.parse(data)
    assert {name: parsed.header[name] for name in module.header._fields} == module.header._asdict()
    assert (parsed.byte_order, parsed.padding_words) == (module.byte_order, module.padding_words)
    framing = {"opname", "opcode", "literal_words", "extra"}
    assert [(one.opcode, len(one.keys() - framing)) for one in parsed.instructions] == found


def test_a_module_builds_from_plain_dicts():
    module = {"header": {"version": 0x10600, "bound": 100}, "instructions": [{"opname": "OpTypeVoid", "result": 1}]}
    assert schema.module.build(module) == binary(("OpTypeVoid", 1))


def test_every_operand_kind_has_a_schema():
    for name in grammar.core().kind_names:
        data = bytes(8 if name.startswith("Pair") else 4)
        assert schema.operand(name).build(schema.operand(name).parse(data)) == data


def test_schemas_nest_in_other_constructs():
    archive = Prefixed(VarInt, GreedyRange(schema.instruction("OpCapability")))
    parsed = archive.parse(archive.build([{"capability": "Shader"}, {"capability": 77777}]))
    assert [one.capability for one in parsed] == [grammar.Capability.Shader, 77777]


@pytest.mark.parametrize(
    ("opname", "fields", "message"),
    [
        ("OpTypeArray", {"result": 1, "element_type": 2}, "length is missing"),
        ("OpTypeVoid", {"result": 1, "lenght": 2}, "no field lenght"),
        ("OpTypeVoid", {"result": -1}, "result"),
        ("OpCapability", {"capability": "Shadr"}, "did you mean Shader"),
        ("OpSource", {"source_language": 0, "version": 0, "source": "x"}, "without file"),
        ("OpConstant", {"result_type": 1, "result": 2, "value": 1 << 32}, "literal_words"),
        ("OpString", {"result": 1, "string": "a\0b"}, "NUL"),
        ("OpString", {"result": 1, "string": "x" * 300_000}, "65535"),
    ],
)
def test_bad_fields_are_refused_on_both_paths(opname, fields, message):
    with pytest.raises(ConstructError, match=message) as caught:
        schema.instruction(opname).build(fields)
    assert isinstance(caught.value, SpvbinError)
    with pytest.raises(SpvbinError, match=message.removesuffix(" is missing")):
        Instruction(opname, **fields)


@pytest.mark.parametrize(
    ("part", "value"),
    [
        (schema.header, {"version": -1}),
        (schema.operand("IdRef"), -1),
        (schema.operand("LiteralString"), "a\0b"),
        (schema.extended_instruction("GLSL.std.450", "Sin"), {}),
    ],
)
def test_a_part_on_its_own_refuses_as_an_instruction_does(part, value):
    for act in (lambda: part.parse(b"abc"), lambda: part.build(value)):
        with pytest.raises(ConstructError) as caught:
            act()
        assert isinstance(caught.value, SpvbinError)


def test_a_damaged_module_is_refused_at_its_word():
    with pytest.raises(SpvbinError, match="word 7: OpMemoryModel"):
        schema.module.parse(sample("scale")[:36])
