"""A module that would crash a driver never reaches one."""

import os
import shutil

import numpy as np
import pytest

import spvbin
from spvbin import Instruction, SpvbinError
from spvbin.host.structure import check_structure
from tests.host.shaders import AXPY, axpy, glsl
from tests.support import tool

CALLING = "int twice(int n) { return n > 0 ? n * 2 : -n; } shared int s; void main() { if (s > 1) s = twice(s); }"


@pytest.mark.parametrize("flags", [(), ("-g",), ("-gVS",)])
def test_a_module_is_refused_wherever_it_is_cut(flags):
    whole = spvbin.load(data := glsl(CALLING, flags=flags))
    check_structure(whole)
    for one in whole:
        with pytest.raises(SpvbinError):
            check_structure(spvbin.load(data[: 4 * one.word_offset]))


def move_first(opname, position):
    def change(module):
        module.instructions.remove(one := module.find(opname)[0])
        module.instructions.insert(position, one)

    return change


def remove_first(opname):
    return lambda module: module.instructions.remove(module.find(opname)[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (move_first("OpTypeVoid", 0), "OpCapability must come before OpTypeVoid"),
        (move_first("OpDecorate", -2), "OpDecorate must come before the functions"),
        (move_first("OpReturn", 9), "OpReturn stands outside any function"),
        (remove_first("OpMemoryModel"), "no OpMemoryModel"),
        (remove_first("OpEntryPoint"), "no OpEntryPoint"),
        (remove_first("OpTypeFloat"), r"uses %\d+, which nothing defines"),
        (remove_first("OpLabel"), "before its function's first block"),
        (remove_first("OpBranch"), "OpLabel stands inside a block, which has no terminator"),
        (remove_first("OpFunctionEnd"), "no OpFunctionEnd"),
        (lambda module: module.instructions.insert(-1, Instruction("OpReturn")), "after a block's terminator"),
        (lambda module: module.find("OpLoad")[0].update(result=1), "%1 is defined twice"),
        (lambda module: module.find("OpBranch")[0].update(target_label=1), "an OpExtInstImport and not an OpLabel"),
        (lambda module: module.find("OpEntryPoint")[0].update(entry_point=1), "and not an OpFunction"),
        (lambda module: setattr(module, "bound", 9), "bound of 9"),
        (lambda module: setattr(module, "bound", 2**32 - 1), "past SPIR-V's limit"),
        (lambda module: module.instructions.insert(-2, Instruction.from_words([0x1FFF0])), "opcode 65520 is unknown"),
    ],
)
def test_a_damaged_module_is_explained(device, change, message):
    change(module := axpy())
    with pytest.raises(SpvbinError, match=message):
        device.run(module, 1, np.ones(1, np.float32), np.ones(1, np.float32))


def test_another_compilers_module_goes_through_spirv_val_once(device, tmp_path, monkeypatch):
    tool("spirv-val", "--version")
    (spy := tmp_path / "spirv-val").write_text(f'#!/bin/sh\necho >>"$0.log"\nexec "{shutil.which("spirv-val")}" "$@"')
    spy.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    module = spvbin.load(glsl(AXPY.replace("a * x[i]", "a * x[i] * 77")))
    call = {"bindings": {1: np.ones(1, np.float32), 2: np.ones(1, np.float32)}, "push": {"a": 1, "n": 1}, "groups": 1}
    with spvbin.Device(vulkan_version=device._logical.hardware.version) as other:
        for runner in device, device, other:
            runner.run(module, **call)
    assert (tmp_path / "spirv-val.log").read_text() == "\n"

    module.find("OpFMul")[0].update(result_type=module.find("OpTypeInt")[0].result)
    with pytest.raises(SpvbinError, match=r"not valid for Vulkan 1\.\d; spirv-val: .*FMul"):
        device.run(module, **call)


def test_a_module_runs_where_spirv_val_is_not_installed(device, monkeypatch):
    module = glsl("layout(binding = 0) buffer B { int n; }; void main() { n = 5150; }")
    monkeypatch.setenv("PATH", "")
    device.run(module, bindings={0: (n := np.zeros(1, np.int32))}, groups=1)
    assert n[0] == 5150
