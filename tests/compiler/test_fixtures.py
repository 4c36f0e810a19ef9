"""Every sample kernel, end to end."""

import functools
import os
import subprocess
import sys

import pytest

import spvbin
from tests import kernel_cases
from tests.support import FIXTURES, assert_valid, need_current_spirv_tools, spvbin_cli, tool

pytestmark = pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
each_fixture = pytest.mark.parametrize("name", sorted(path.stem for path in (FIXTURES / "kernels").glob("*.mlir")))
VERSIONS = {"vulkan1.0": 0, "vulkan1.1": 3, "vulkan1.1spv1.4": 4, "vulkan1.2": 5, "vulkan1.3": 6, "vulkan1.4": 6}


@functools.cache
def built(name):
    return bytes(spvbin.compile(kernel_cases.source(name)))


@each_fixture
def test_gives_numpys_result(device, name):
    kernel_cases.check(device, built(name), name)


@each_fixture
def test_round_trips_and_prints_as_spirv_dis_does(name):
    need_current_spirv_tools()
    module = spvbin.load(built(name))
    assert bytes(module) == built(name)
    assert spvbin.disassemble(module) == tool("spirv-dis", "-", stdin=built(name)).stdout.decode()


@each_fixture
@pytest.mark.parametrize("target_env", ["vulkan1.0", "vulkan1.1", "vulkan1.1spv1.4", "vulkan1.4"])
def test_is_valid_for_the_target(name, target_env):
    need_current_spirv_tools()
    options = {"target_env": target_env, "debug": True, "strict_float": target_env == "vulkan1.4"}
    if (name, target_env) == ("compute_subgroup_reduce", "vulkan1.0"):
        with pytest.raises(spvbin.SourceError, match=r"(?s)1\.3.*gpu\."):
            spvbin.compile(kernel_cases.source(name), **options)
        return
    binary = bytes(spvbin.compile(kernel_cases.source(name), **options))
    assert_valid(binary, target_env)
    assert binary[5] <= VERSIONS[target_env]


@each_fixture
def test_still_runs_after_spirv_opt(device, name):
    kernel_cases.check(device, tool("spirv-opt", "-O", "-", "-o", "-", stdin=built(name)).stdout, name)


@each_fixture
def test_the_transformed_ir_is_mlir_that_means_the_same(device, name):
    shown = spvbin_cli("build", FIXTURES / "kernels" / f"{name}.mlir", "--format", "mlir", "-o", "-").stdout
    generic = tool("mlir-opt", "--mlir-print-op-generic", "--mlir-print-debuginfo", stdin=shown).stdout.decode()
    kernel_cases.check(device, spvbin.compile(generic), name)


def test_the_same_input_gives_the_same_bytes(tmp_path):
    for seed in "12":
        command = [sys.executable, "-m", "spvbin", "build", FIXTURES / "kernels", "-o", tmp_path / seed]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True, capture_output=True)
        assert {path.stem: path.read_bytes() for path in (tmp_path / seed).iterdir()} == {
            name: built(name) for name in kernel_cases.CASES
        }
