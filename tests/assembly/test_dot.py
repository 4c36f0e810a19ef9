import re
from xml.etree import ElementTree

import pytest

import spvbin
from spvbin import Instruction, SpvbinError
from tests.assembly.support import sample
from tests.support import spvbin_cli, tool

BRANCHING = """
%void = OpTypeVoid  %long = OpTypeInt 64 1  %action = OpTypeFunction %void  %x = OpUndef %long
%20 = OpFunction %void None %action
%21 = OpLabel  OpLoopMerge %24 %23 None  OpBranchConditional %x %22 %24
%22 = OpLabel  OpSelectionMerge %23 None  OpSwitch %x %23 -1 %24 5000000000 %24
%23 = OpLabel  OpBranch %21
%24 = OpLabel  OpReturn
OpFunctionEnd
"""


def drawn(module):
    """The lines of text that Graphviz draws in each cluster, block and edge."""
    done = tool("dot", "-Tsvg", stdin=spvbin.disassemble(module, format="dot"))
    assert not done.stderr
    parts = ElementTree.fromstring(done.stdout).findall("{*}g/{*}g")
    return sorted((one.findtext("{*}title"), *(text.text for text in one.findall("{*}text"))) for one in parts)


@pytest.fixture
def branching():
    return spvbin.assemble(BRANCHING, preserve_numeric_ids=True)


def test_edges_say_why_they_are_taken(branching):
    assert [part for part in drawn(branching) if "->" in part[0]] == [
        ("b21->b22", "true"),
        ("b21->b23", "continue"),
        ("b21->b24", "false"),
        ("b21->b24", "merge"),
        ("b22->b23", "default"),
        ("b22->b23", "merge"),
        ("b22->b24", "-1, 5000000000"),
        ("b23->b21",),
    ]


def test_the_edges_are_those_of_spirv_cfg():
    ours = spvbin_cli("dis", "--format", "dot", stdin=sample("control_flow")).stdout.decode()
    theirs = tool("spirv-cfg", "-", stdin=sample("control_flow")).stdout.decode()
    assert set(re.findall(r"b(\d+) -> b(\d+)", ours)) == set(re.findall(r"(\d+) -> (\d+)", theirs)) != set()


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        *((name, name) for name in ['a"]; x -> y; //', "\\N\\l\\", "&lt;b&gt; & <b>{x|y}", "größe"]),
        ("a\nb\x1b\udcff", "a\\nb\\x1b\\udcff"),
        ("x" * 40_000, "x" * 97 + "..."),
    ],
    ids=range(6),
)
def test_a_name_stays_text(branching, name, shown):
    branching.instructions[:0] = [Instruction("OpName", 20, name), Instruction("OpName", 21, name)]
    *others, cluster = drawn(branching)
    assert (cluster, len(others)) == (("cluster_20", shown), 4 + 8)


def test_a_long_block_shows_its_ends(branching):
    branching.insert_before(branching.find("OpReturn")[0], *(Instruction("OpNop") for _ in range(9000)))
    _, *lines = drawn(branching)[-2]
    assert (len(lines), lines[11], lines[-1]) == (24, "... 8979 more instructions", "OpReturn")


def test_a_branch_to_nowhere_is_an_error(branching):
    branching.find("OpBranch")[0].target_label = 20
    with pytest.raises(SpvbinError, match="%23 branches to %20, which is not a label"):
        spvbin.disassemble(branching, format="dot")
