"""The ways in which an instruction's operands may be given. spirv-as says what they must become."""

import pickle

import numpy as np
import pytest

import spvbin
from spvbin import Instruction, Module, SpvbinError
from tests.assembly.support import spirv_as

PRELUDE = """
%1 = OpExtInstImport "GLSL.std.450"  %2 = OpExtInstImport "OpenCL.std"
%3 = OpExtInstImport "NonSemantic.Shader.DebugInfo.100"  %4 = OpExtInstImport "NonSemantic.Unheard"
%5 = OpTypeFloat 16  %6 = OpTypeFloat 32  %7 = OpTypeFloat 64  %8 = OpTypeInt 32 1  %9 = OpTypeFloat 16 BFloat16KHR
"""


def assembled(text=""):
    return spvbin.load(spirv_as(PRELUDE + text, "--preserve-numeric-ids"))


def by_appending(module, instruction):
    module.instructions.append(instruction)
    return module


def before_the_rest(module, instruction):
    """The type or set comes later than its user."""
    early = Module([instruction])
    early.instructions[:0] = module.instructions
    return early


JOINS = [
    by_appending,
    before_the_rest,
    lambda module, one: Module([*module, pickle.loads(pickle.dumps(one))]),
    lambda module, one: by_appending(module, eval(repr(one.replace(result=50))).renumbered({50: 20})),
]


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize(
    ("text", "operands"),
    [
        ("OpConstant %5 1.5", (5, 20, 1.5)),
        ("OpConstant %6 0.1", (6, 20, np.float32(0.1))),
        ("OpConstant %7 0.1", (7, 20, 0.1)),
        ("OpSpecConstant %7 -1e300", (7, 20, -1e300)),
        ("OpConstant %8 -3", (8, 20, -3.0)),
        ("OpConstant %9 -0.0", (9, 20, -0.0)),
        ("OpExtInst %6 %1 Sqrt %10", (6, 20, 1, "Sqrt", 10)),
        ("OpExtInst %6 %2 vloadn %10 %11 4", (6, 20, 2, "vloadn", [10, 11, 4])),
        ("OpExtInst %6 %2 vloadn %10 %11 4", (6, 20, 2, 171, 10, 11, 4)),
        ("OpExtInst %6 %3 DebugTypeVector %10 %11", (6, 20, 3, "DebugTypeVector", 10, 11)),
        ("OpAccessChain %6 %10 %11 %12", (6, 20, 10, np.array([11, 12]))),
        ("OpAccessChain %6 %10", (6, 20, 10, [])),
        ("OpPhi %6 %10 %11 %12 %13", (6, 20, [(10, 11), (12, 13)])),
        ("OpPhi %6 %10 %11 %12 %13", (6, 20, (10, 11), (12, 13))),
        ("OpPhi %6 %10 %11", (6, 20, (10, 11))),
    ],
)
def test_operands_become_what_their_text_does(text, operands, join):
    module, expected = join(assembled(), Instruction(text.split()[0], *operands)), assembled(f"%20 = {text}")
    assert bytes(module)[20:] == bytes(expected)[20:]
    assert module.uses(4) == []  # The count of vloadn is no id.
    assert module.definition(20).used_ids() == expected.definition(20).used_ids()


def test_on_its_own_a_float_is_as_wide_as_its_words_and_a_name_is_looked_up():
    assert Instruction("OpConstant", 1, 2, 1.0).value == 0x3F800000
    assert Instruction("OpConstant", 1, 2, 1.0, literal_words=2).value == 0x3FF << 52
    assert Instruction("OpExtInst", 1, 2, 3, "Sin", 4).extended.opcode == 13


@pytest.mark.parametrize("looked_up", [False, True])
def test_assigning_follows_the_type_or_set(looked_up):
    module = assembled("%20 = OpConstant %5 1  %21 = OpExtInst %6 %1 Sin %20")
    constant, call = module.find("OpConstant", "OpExtInst") if looked_up else module.instructions[-2:]
    constant.value = 0.25
    call.update(set=2, instruction="sqrt")
    assert module.constant_value(20) == 0.25
    assert module == assembled("%20 = OpConstant %5 0.25  %21 = OpExtInst %6 %2 sqrt %20")


@pytest.mark.parametrize(
    ("operands", "message"),
    [
        (("OpConstant", 8, 20, 0.5), "int32 cannot hold 0.5"),
        (("OpConstant", 5, 20, 1e9), "float16 cannot hold"),
        (("OpConstant", 1, 20, 0.5), "its type is an OpExtInstImport"),
        (("OpExtInst", 6, 20, 2, "Sqrt", 10), "OpenCL.std has no instruction 'Sqrt'; did you mean sqrt"),
        (("OpExtInst", 6, 20, 1, "Sqrtt", 10), "did you mean Sqrt"),
        (("OpExtInst", 6, 20, 4, "Sqrt", 10), "is unknown, so its instructions go by number"),
        (("OpPhi", 6, 20, [(10, 11, 12)]), "pairs are needed"),
        (("OpAccessChain", 6, 20, 10, [11], 12), r"cannot take \[11\] as indexes"),
        (("OpSwitch", 10, 11, (0.5, 12)), "cannot take 0.5"),
    ],
)
def test_what_does_not_fit_is_refused_and_changes_nothing(operands, message):
    module = assembled()
    with pytest.raises(SpvbinError, match=message):
        module.instructions.append(Instruction(*operands))
    assert module == assembled()


def test_every_operand_of_a_non_semantic_instruction_is_an_id():
    module = assembled("%20 = OpExtInst %6 %3 DebugInfoNone %10 %11  %21 = OpExtInst %6 %4 7 %10")
    module.instructions.append(Instruction("OpExtInst", 6, 22, 3, "DebugTypeVector", 10))  # Fewer than the grammar's.
    assert [one.result for one in module.uses(10)] == [20, 21, 22]
    module.renumber({11: 99})
    assert module.definition(20).operands == (10, 99)
