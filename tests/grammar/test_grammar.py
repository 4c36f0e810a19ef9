import json
import runpy
import shutil
import subprocess
import sys

import pytest

import spvbin
from spvbin import SpvbinError, grammar
from tests.support import ROOT, missing

SCRIPT = ROOT / "scripts/extract_grammar.py"


@pytest.fixture
def headers():
    if not any((ROOT / ".tools").glob("conda-meta/spirv-headers-*")):
        missing("needs spirv-headers, which scripts/test takes from conda-forge")
    return ROOT / ".tools/include/spirv"


def test_the_tables_are_not_stale(headers):
    subprocess.run([sys.executable, SCRIPT, "--check"], check=True)


def test_a_new_release_adds_field_names_and_changes_none(headers, tmp_path):
    shutil.copytree(headers, tmp_path / "include/spirv")
    shutil.copytree(ROOT / "spec", tmp_path / "spec")
    core = tmp_path / "include/spirv/unified1/spirv.core.grammar.json"
    newer = json.loads(core.read_text())
    array = next(one for one in newer["instructions"] if one["opname"] == "OpTypeArray")
    array["operands"][1]["name"] = "Type Of Each Element"
    array["operands"].append({"kind": "IdRef", "quantifier": "?", "name": "Row Pitch"})
    core.write_text(json.dumps(newer))
    command = [sys.executable, SCRIPT, tmp_path, "--release", "9", "--spec", tmp_path / "spec"]

    assert b"stale" in subprocess.run([*command, "--check"], capture_output=True).stderr
    subprocess.run(command, check=True)

    operands = json.loads((tmp_path / "spec/spirv.json").read_text())["instructions"]["OpTypeArray"]["operands"]
    assert operands == "result:IdResult element_type:IdRef length:IdRef row_pitch:IdRef?"


def test_numbers_agree_with_the_header_that_khronos_generates(headers):
    khronos = runpy.run_path(str(headers / "unified1/spirv.py"))["spv"]
    assert grammar.core().numbers == khronos["Op"]
    for kind in ("StorageClass", "Decoration", "Capability", "BuiltIn"):
        assert {name: int(value) for name, value in getattr(grammar, kind).__members__.items()} == khronos[kind]


def test_enums_have_aliases_and_let_unknown_values_through():
    assert grammar.StorageClass.Workgroup == 4
    assert grammar.StorageClass.PhysicalStorageBufferEXT.name == "PhysicalStorageBuffer"
    assert grammar.Dim["2D"] == 1
    assert isinstance(grammar.StorageClass(999), grammar.StorageClass)
    assert grammar.ImageOperands.Lod in grammar.ImageOperands(1 << 30 | 2)
    assert not hasattr(grammar, "IdRef")
    assert "Scope" in dir(grammar)


def test_requirements_are_recorded():
    assert grammar.instruction(104).requirements == (("Kernel", "ImageQuery"), (), (1, 0), None)
    assert grammar.kind("Decoration").enumerant("BufferBlock").requirements.last_version == (1, 3)
    assert "SPV_KHR_8bit_storage" in grammar.kind("Capability").enumerant(4448).requirements.extensions
    centroid = grammar.extended_set("GLSL.std.450").instruction("InterpolateAtCentroid")
    assert centroid.requirements.capabilities == ("InterpolationFunction",)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(SpvbinError, match="did you mean OpReturn"):
        grammar.instruction("OpRetrun")
    with pytest.raises(SpvbinError, match="did you mean Workgroup"):
        grammar.kind("StorageClass").enumerant("WorkGroup")


def test_no_field_hides_another_or_an_attribute():
    attributes = {*dir(spvbin.Instruction), "literal_words", "extended_set"} - {"result", "result_type"}
    for info in grammar.core():
        names = [operand.name for operand in info.operands]
        assert len({*names} - attributes) == len(names), info.opname
        for kind in (kind for _, kind, _ in info.operands if kind.is_enum):
            groups = [[parameter.name for parameter in one.parameters] for one in kind]
            for group in [[name for one in groups for name in one]] if kind.is_mask else groups:
                assert len({*group} - {*names} - attributes) == len(group), (info.opname, group)
