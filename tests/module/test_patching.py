import copy
import gc
import random
import weakref

import pytest

import spvbin
from spvbin import Instruction, Module, SpvbinError
from spvbin.module.sections import Section, split_sections
from tests.assembly.support import SAMPLES, sample
from tests.support import assert_valid, tool

SHADER = """
OpCapability Shader  OpMemoryModel Logical GLSL450
OpEntryPoint GLCompute %main "main" %spare %cell  OpExecutionMode %main LocalSize 1 1 1
%file = OpString "a.comp"
OpName %twice "twice"  OpName %spare "spare"  OpName %cell "cell"  OpName %x "x"  OpName %sum "sum"
OpDecorate %sum RelaxedPrecision  OpDecorate %group RelaxedPrecision
%group = OpDecorationGroup  OpGroupDecorate %group %spare %cell  OpGroupDecorate %group %x
%void = OpTypeVoid  %bool = OpTypeBool  %int = OpTypeInt 32 1  %pointer = OpTypePointer Private %int
%action = OpTypeFunction %void  %unary = OpTypeFunction %int %int
%true = OpConstantTrue %bool  %one = OpConstant %int 1
%spare = OpVariable %pointer Private  %cell = OpVariable %pointer Private
%main = OpFunction %void None %action
%entry = OpLabel  %old = OpLoad %int %cell  OpBranch %header
%header = OpLabel  OpLoopMerge %exit %latch None  OpBranchConditional %true %body %exit
%body = OpLabel  OpSelectionMerge %join None  OpSwitch %old %join 1 %case 2 %case  OpLine %file 1 1
%case = OpLabel  OpStore %cell %old  OpBranch %join
%join = OpLabel  OpBranch %latch
%latch = OpLabel  OpBranch %header
%exit = OpLabel  OpReturn
OpFunctionEnd
%twice = OpFunction %int None %unary  %x = OpFunctionParameter %int
%only = OpLabel  %sum = OpIAdd %int %x %x  OpReturnValue %sum
OpFunctionEnd
"""


@pytest.fixture
def module():
    return spvbin.assemble(SHADER, target_env="vulkan1.2")


def named(module, name):
    return module.find("OpName", name=name)[0].target


def test_functions_have_names_parameters_and_blocks(module):
    main, twice = module.functions
    assert (main.name, twice.name) == ("main", "twice")
    assert [one.result for one in twice.parameters] == [named(module, "x")]
    assert main.instructions + twice.instructions == module.instructions[module.instructions.index(main.definition) :]
    blocks = main.blocks
    assert [[blocks.index(to) for to in one.successors] for one in blocks] == [[1], [2, 6], [4, 3], [4], [5], [1], []]
    assert [blocks.index(one) for one in blocks[1].predecessors] == [0, 5]
    assert [one.merge and one.merge.opname for one in blocks[:3]] == [None, "OpLoopMerge", "OpSelectionMerge"]
    assert [one.opname for one in blocks[2].instructions] == ["OpLabel", "OpSelectionMerge", "OpSwitch"]
    for function in module.functions:
        assert {module.function_of(one) for one in function.instructions} == {function}
        assert [module.block_of(function.instructions[at]) for at in (0, -1)] == [None, None]
        assert all(module.block_of(one) == block for block in function.blocks for one in block.instructions)
    assert module.function_of(module.instructions[0]) is None


def test_a_block_follows_edits(module):
    main = module.functions[0]
    entry, header = main.blocks[:2]
    label = Instruction("OpLabel", module.bound)
    module.insert_before(entry.terminator, Instruction("OpBranch", label.result), label)
    assert [one.definition for one in entry.successors] == [label]
    assert entry.successors[0].successors == [header]
    assert_valid(module, "vulkan1.2")


def test_modules_are_equal_when_their_bytes_are(module):
    other = spvbin.load(module)
    assert module == other != bytes(module)
    assert module.instructions[0] != other.instructions[0]
    other.new_id()
    assert module != other


def test_replacing_uses_spares_annotations_and_the_new_definition(module):
    [add] = module.find("OpIAdd")
    negated = Instruction("OpSNegate", add.result_type, module.new_id(), add.result)
    module.insert_after(add, negated)
    module.replace_uses(add.result, negated.result)
    assert [one.opname for one in module.uses(add.result)] == ["OpName", "OpDecorate", "OpSNegate"]
    assert [one.opname for one in module.uses(negated.result)] == ["OpReturnValue"]
    module.replace_uses(named(module, "cell"), spare := named(module, "spare"))
    assert module.find("OpEntryPoint")[0].interface == (spare,)
    assert_valid(module, "vulkan1.2")


def test_removing_takes_names_decorations_and_interface_entries_along(module):
    cell = named(module, "cell")
    module.remove(module.definition(named(module, "spare")), module.functions[1])
    assert [one.name for one in module.find("OpName")] == ["cell"]
    assert [one.targets for one in module.find("OpGroupDecorate")] == [(cell,)]
    assert_valid(module, "vulkan1.2")
    before = bytes(module)
    with pytest.raises(SpvbinError, match="not in this module"):
        module.remove(module.definition(cell), Instruction("OpNop"))
    assert bytes(module) == before


@pytest.mark.parametrize("path", [one for one in SAMPLES if one.stem != "raw_words"], ids=lambda path: path.stem)
def test_renumbering_numbers_ids_as_spirv_as_does(path):
    module = spvbin.load(sample(path.stem))
    module.renumber({id: 9000 - id for id in range(module.bound)})
    text = tool("spirv-dis", "--raw-id", "-", stdin=bytes(module)).stdout
    module.renumber()
    assert tool("spirv-dis", "--raw-id", "-", stdin=bytes(module)).stdout != text
    expected = spvbin.load(tool("spirv-as", "-", "-o", "-", stdin=text).stdout)
    expected.renumber()
    assert bytes(module)[12:] == bytes(expected)[12:]


def test_renumbering_changes_nothing_unless_it_can_change_all(module):
    before = bytes(module)
    for mapping, message in [({1: 2}, "%1 and %2 would both become %2"), ({9: 0}, "an id is from 1")]:
        with pytest.raises(SpvbinError, match=message):
            module.renumber(mapping)
    module.instructions.append(Instruction(65000, extra=[1]))
    with pytest.raises(SpvbinError, match="which words are ids"):
        module.renumber({1: 500})
    assert bytes(module)[: len(before)] == before


@pytest.mark.parametrize("seed", range(5))
def test_the_index_agrees_with_a_scan_after_any_edits(seed):
    rng, module, plain = random.Random(seed), Module(), []

    def fresh():
        a, b, c = (rng.randrange(1, 9) for _ in range(3))
        new = [Instruction("OpCopyObject", a, b, c), Instruction("OpName", a, f"n{b}"), Instruction("OpStore", a, b)]
        return rng.choice(new + plain[:1])

    for _ in range(300):
        at, to, some = rng.randint(-len(plain) - 1, len(plain)), rng.randint(0, len(plain)), [fresh(), fresh()]
        edits = [("insert", at, some[0]), ("append", some[0]), ("__iadd__", some)] * 2
        edits += [("__setitem__", slice(to, to + 1), some), ("__delitem__", slice(to, to + 2))]
        if plain:
            edits += [("pop", to - 1), ("remove", rng.choice(plain)), ("__setitem__", to - 1, some[0])]
            edits += rng.choices([("reverse",), ("__delitem__", slice(to, None, 9))], k=rng.random() < 0.2)
            changed = rng.choice(plain)
            setattr(
                changed,
                rng.choice([name for name in changed.fields if name not in ("name", "memory_access")]),
                rng.randrange(1, 9),
            )
        method, *arguments = rng.choice(edits)
        assert getattr(module.instructions, method)(*arguments) == getattr(plain, method)(*arguments)
        assert module.instructions == plain
        id = rng.randrange(1, 9)
        assert module.uses(id) == [one for one in plain if id in one.used_ids()]
        assert module.find(result=id) == [one for one in plain if one.result == id]
        assert module.find(pointer=id) == [one for one in plain if one.fields.get("pointer") == id]
        assert module.find("OpName", "OpStore") == [one for one in plain if one.result is None]
        assert module.name(id) == next((one.name for one in plain if one.fields.get("target") == id), None)
        assert list(map(module.instructions.index, plain)) == list(map(plain.index, plain))


def test_a_loop_over_the_module_may_edit_it(module):
    original, seen = list(module), []
    for one in module:
        seen.append(one)
        if one.opname == "OpName":
            module.remove(one)
        elif one.opname == "OpStore":
            module.insert_before(one, one.replace())
        elif one.opname == "OpFunctionParameter":
            module.remove(*module.functions[1].instructions)
    assert seen == original[:-4]
    assert (len(module.find("OpName")), len(module.find("OpStore"))) == (0, 2)


def test_a_loop_over_the_module_may_count_positions(module):
    for position, one in enumerate(module):
        assert module.instructions[position] is one
        if one.opname == "OpLabel":
            module.instructions.insert(position + 1, Instruction("OpNop"))
        elif one.opname == "OpStore":
            module.instructions[position : position + 1] = [Instruction("OpNop"), Instruction("OpNop")]
    assert len(module.find("OpNop")) == 8 + 2


def test_order_holds_when_inserts_crowd_one_place(module):
    for _ in range(2000):
        module.instructions.insert(len(module.instructions) // 2, one := Instruction("OpNop"))
        assert module.instructions[module.instructions.index(one)] is one
    assert module.find("OpNop") == [one for one in module if one.opname == "OpNop"]


def test_a_patching_loop_reads_each_instruction_a_few_times(monkeypatch):
    module = Module(Instruction("OpCopyObject", 1, id + 1, id) for id in range(2, 502))
    reads, used_ids = [], Instruction.used_ids
    monkeypatch.setattr(Instruction, "used_ids", lambda self: reads.append(self) or used_ids(self))
    for one in module.find("OpCopyObject"):
        module.instructions.insert(module.instructions.index(one), new := one.replace(result=module.new_id()))
        for user in module.uses(one.result):
            user.operand = new.result
        module.remove(*module.find(result=one.result))
    assert len(reads) < 10 * 500


def test_an_instruction_may_stand_in_two_modules_and_keeps_neither_alive(module):
    [store] = module.find("OpStore")
    other, copied = Module(module.instructions), copy.deepcopy(module)
    assert store in module.uses(store.object) and store in other.uses(store.object)
    store.object = 777
    assert (module.uses(777), other.uses(777), copied.uses(777)) == ([store], [store], [])
    index = weakref.ref(other.instructions.lookup)
    del other
    gc.collect()
    assert index() is None


@pytest.mark.parametrize(
    ("opnames", "fields", "message"),
    [
        (["OpVariable"], {"storageclass": "Input"}, "no OpVariable has a field storageclass; .* storage_class"),
        (["OpTypeImage"], {"storage_class": 1}, "no OpTypeImage has a field storage_class"),
        ([], {"reslt": 1}, "no instruction has a field reslt; did you mean result"),
        (["OpTypeImage"], {"dim": "Cub"}, "dim is never 'Cub'; did you mean Cube"),
        (["OpExtInst"], {"instruction": "Sqrtt"}, "did you mean Sqrt"),
        (["OpName"], {"target": "main"}, "target is never 'main'"),
    ],
)
def test_a_search_that_can_never_match_is_an_error(module, opnames, fields, message):
    with pytest.raises(SpvbinError, match=message):
        module.find(*opnames, **fields)


def test_a_search_may_name_a_parameter_or_a_field_of_one_opname(module):
    assert module.find("OpDecorate", binding_point=0) == module.find(aligned_2=4) == []
    assert len(module.find("OpVariable", "OpLoad", storage_class="Private")) == 2


def test_sections_put_a_module_in_the_order_that_spirv_val_wants(module):
    sections = split_sections(module)
    assert [one for section in sections.values() for one in section] == module.instructions
    functions = sections.pop(Section.FUNCTIONS)
    backward = [one for section in reversed(sections.values()) for one in section] + functions
    module.instructions = [one for section in split_sections(backward).values() for one in section]
    assert_valid(module, "vulkan1.2")
