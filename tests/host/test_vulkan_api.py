"""The ctypes binding, held to the C headers and to the validation layer."""

import ctypes
import sys

import pytest

from spvbin.host.device import loader
from spvbin.host.device.api import vk
from spvbin.host.requirements import vulkan_table
from tests.host.processes import python, script
from tests.support import ROOT, missing, tool

HEADERS = ROOT / ".tools/include"


def test_layouts_constants_and_commands_are_those_of_the_c_headers(tmp_path):
    if not (HEADERS / "vulkan").exists():
        missing("needs the Vulkan headers that scripts/setup takes from conda-forge")
    table = vulkan_table()
    facts = [f"{name} == {number}" for name, number in table["constants"].items()]
    facts += [f"{name} == {number}" for number, name in table["results"].items()]
    for name in table["structs"]:
        struct = getattr(vk, name)
        facts.append(f"sizeof({name}) == {ctypes.sizeof(struct)} && alignof({name}) == {ctypes.alignment(struct)}")
        for member, type in struct._fields_:
            facts.append(f"offsetof({name}, {member}) == {getattr(struct, member).offset}")
            facts.append(f"sizeof({name}::{member}) == {ctypes.sizeof(type)}")
    for name, types in table["commands"].items():
        sizes = "".join(str(ctypes.sizeof(vk._c_type(type))) for type in types[1:])
        facts.append(f"sizes(PFN_{name}()) == {sizes}")
    head = """#include <cstddef>
    #include <vulkan/vulkan.h>
    template <class R, class... P> constexpr long long sizes(R (*)(P...)) {
        long long digits = 0;
        return ((digits = digits * 10 + sizeof(P)), ...);
    }\n"""
    (tmp_path / "facts.cpp").write_text(head + "".join(f"static_assert({fact});\n" for fact in facts))
    tool("g++", "-std=c++17", "-fsyntax-only", "-isystem", HEADERS, tmp_path / "facts.cpp")


@pytest.mark.parametrize(
    ("platform", "in_sdk", "in_conda"),
    [
        ("linux", "lib/libvulkan.so.1", "lib/libvulkan.so.1"),
        ("darwin", "macOS/lib/libvulkan.1.dylib", "lib/libvulkan.1.dylib"),
        ("win32", "Bin/vulkan-1.dll", "Library/bin/vulkan-1.dll"),
    ],
)
def test_the_loader_is_sought_in_the_sdk_then_in_conda_and_then_by_the_system(
    tmp_path, monkeypatch, platform, in_sdk, in_conda
):
    for variable, path in ("VULKAN_SDK", in_sdk), ("CONDA_PREFIX", in_conda):
        monkeypatch.setenv(variable, str(tmp_path / variable))
        (tmp_path / variable / path).parent.mkdir(parents=True)
        (tmp_path / variable / path).touch()
    for prefix in "prefix", "base_prefix":
        monkeypatch.setattr(sys, prefix, str(tmp_path))
    expected = [str(tmp_path / "VULKAN_SDK" / in_sdk), str(tmp_path / "CONDA_PREFIX" / in_conda), in_sdk.split("/")[-1]]
    assert loader.candidates(platform)[:3] == expected


def test_without_a_loader_the_message_says_what_to_install():
    code = "import spvbin.host.device.loader as loader, spvbin; loader.candidates = lambda _: ['none']; spvbin.Device()"
    assert "no Vulkan loader on this machine; install" in python("-c", code).stderr.splitlines()[-1]


@pytest.mark.usefixtures("device")
def test_without_a_driver_the_message_says_what_to_install(tmp_path):
    nowhere = dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path / "none.json"))
    assert "mesa-vulkan-drivers" in python("-c", "import spvbin; spvbin.Device()", **nowhere).stderr.splitlines()[-1]


VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_VALIDATE_SYNC": "1",
    "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    "VK_LAYER_REPORT_FLAGS": "error,warn,perf",
}


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize("version", ["1.2", "1.4"])
def test_the_device_tests_pass_synchronization_validation(tmp_path, version):
    racy = "from spvbin.host.device.commands import Commands\nCommands.barrier = lambda self: None\nworks()"
    if "hazard" not in script(tmp_path, racy, **VALIDATION).stdout.lower():
        missing("the Khronos validation layer is not installed")
    names = ["launches", *(["arrays", "bindings", "device", "layouts", "programs"] if version == "1.4" else [])]
    tests = [f"tests/host/test_{name}.py" for name in names]
    if version == "1.4":
        tests += ["tests/host/test_survival.py::test_a_device_recovers_from_ctrl_c_at_any_step"]
        tests += ["tests/compiler/test_fixtures.py::test_gives_numpys_result"]
    options = ["-qs", "-pno:cacheprovider", f"--vulkan-version={version}", "-k", "not ten_thousand"]
    done = python("-m", "pytest", *options, *tests, **VALIDATION)
    assert done.returncode == 0, done.stdout
    assert "Validation" not in done.stdout + done.stderr
