"""Reflecting, editing, linking, comparing and converting a program. What comes out must still run."""

import numpy as np
import pytest

import spvbin
from tests.host.programs import program, step
from tests.host.sample_program import MESSAGE, TABLE, expected, sample_program
from tests.host.shaders import axpy
from tests.support import assert_valid


def assert_runs(device, module, table=TABLE, **options):
    assert_valid(module)
    result, rounds = device.run(module, 2, np.int32([10, 20, 30]), **options)
    assert (result.tolist(), rounds) == expected(2, [10, 20, 30], table)


def entry_points(module):
    return [one.name for one in module.find("OpEntryPoint")]


def test_the_report_has_the_buffers_and_the_steps():
    [kernel] = spvbin.reflect(sample_program(), entry="f").as_dict()["kernels"]
    length = {"formula": "x_size0", "tree": "s1"}
    assert kernel["results"][0] == {
        "name": "result",
        "type": "memref<?xi32>",
        "set": 0,
        "binding": 2,
        "shape": [length],
    }
    assert kernel["scratch"]["size"] == {"formula": "(x_size0 + 1) * 16", "tree": ["mul", ["add", "s1", 1], 16]}
    assert (kernel["constants"]["binding"], kernel["constants"]["size"]) == (5, 48_400)
    assert kernel["assertions"][0]["message"] == MESSAGE
    repeat = kernel["steps"][1]["steps"][0]
    assert repeat["counter"]["offset"] == 8 and repeat["steps"][0]["groups"][0] == length


def test_the_table_shows_loops_by_indentation():
    assert """
  f_start    groups (1, 1, 1)
  while      the word at 0 in scratch is not 0
    repeat   n times, with round0 at 8
      f_add  groups (x_size0, 1, 1)
    f_test   groups (1, 1, 1)
  f_negate   groups (x_size0, 1, 1)
""" in str(spvbin.reflect(sample_program()))


def test_a_program_is_a_pipeline_layout_by_its_name():
    report = spvbin.reflect_pipeline([spvbin.link([sample_program(), axpy()])], entries=["f"]).as_dict()
    assert [one["entry_point"] for one in report["stages"]] == ["f_start", "f_add", "f_test", "f_negate"]
    assert [one["binding"] for one in report["bindings"]] == [1, 2, 3, 4, 5]
    assert report["push_constant_ranges"] == [{"stages": ["comp"], "offset": 0, "size": 12}]


def test_a_required_subgroup_size_is_a_requirement():
    report = spvbin.reflect(program([step("a", subgroup_size=8)], a="")).as_dict()
    assert report["requirements"]["features"] == ["computeFullSubgroups", "subgroupSizeControl"]


def test_a_program_that_has_lost_a_step_is_stale():
    module = spvbin.load(sample_program())
    module.find("OpEntryPoint")[1].name = "other"
    with pytest.warns(spvbin.SpvbinWarning, match="stale") as caught:
        assert "kernels" not in spvbin.reflect(module).as_dict()
    assert "`f_add`, which the code lacks" in str(caught[0].message)


@pytest.mark.parametrize(
    "edits",
    [
        {"strip": True, "remove_unused": True, "canonical_ids": True},
        {"rebind": {(0, 2): (0, 4), (0, 4): (1, 0), (0, 5): (0, 9)}},
        {"compact_bindings": True},
        {"rename_entry": {"f_add": "plus"}},
    ],
    ids=lambda edits: next(iter(edits)),
)
def test_an_edited_program_runs(device, edits):
    assert_runs(device, spvbin.edit(sample_program(), **edits))


def test_programs_are_renamed_linked_and_parted_as_wholes(device):
    other = spvbin.edit(sample_program(TABLE[5:]), rename_entry={"f": "g"})
    assert entry_points(other) == ["g_start", "g_add", "g_test", "g_negate"]
    linked = spvbin.link([sample_program(), other, axpy()])
    assert_runs(device, linked, entry="f")
    assert_runs(device, linked, TABLE[5:], entry="g")

    alone = spvbin.edit(linked, keep_entry="g", strip=True)
    assert_runs(device, alone, TABLE[5:])
    assert entry_points(alone) == entry_points(other) and len(alone.find("OpString")) == 3
    assert len(spvbin.edit(linked, keep_entry="main").find("OpString")) == 1


def test_a_program_and_an_entry_point_cannot_share_a_name():
    with pytest.raises(spvbin.SpvbinError, match="both have the GLCompute entry point `f`"):
        spvbin.link([sample_program(), spvbin.edit(axpy(), rename_entry={"main": "f"})])
    for renames in ({"main": "f"}, {"f": "main"}, {"f_add": "f"}):
        with pytest.raises(spvbin.SpvbinError, match="collide"):
            spvbin.edit(spvbin.link([sample_program(), axpy()]), rename_entry=renames)


def test_a_step_that_is_kept_alone_is_no_program():
    with pytest.warns(spvbin.SpvbinWarning, match="only some steps of `f`"):
        module = spvbin.edit(sample_program(), keep_entry="f_add")
    assert entry_points(module) == ["f_add"] and not module.find("OpString")


def test_a_diff_shows_the_record_that_changed_and_no_encoded_data():
    moved = spvbin.edit(sample_program(TABLE + 1), rebind={(0, 3): (0, 7)})
    lines = str(spvbin.diff(sample_program(), moved)).splitlines()
    assert max(map(len, lines)) < 200
    assert sum("total" in line and "type" in line for line in lines if line[0] == "+") == 1
    assert not any("f_negate" in line for line in lines if line[0] in "+-")


def test_linked_programs_survive_the_spirv_dialect(device):
    linked = spvbin.link([spvbin.edit(sample_program(TABLE[5:]), rename_entry={"f": "g"}), sample_program()])
    assert_runs(device, spvbin.compile(spvbin.disassemble(linked, format="mlir")), entry="f")
