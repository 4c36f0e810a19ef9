"""What a launch reuses, what a shader sees of its buffers, and how a module is adapted to the device."""

import sys
import warnings
from contextlib import nullcontext

import numpy as np
import pytest

import spvbin
from spvbin import Instruction, SpvbinError
from spvbin.host.device.api import vk
from spvbin.host.requirements import vulkan_table
from tests.host.shaders import axpy, glsl
from tests.support import assert_valid, missing

NARROW = "#extension GL_EXT_shader_explicit_arithmetic_types : require\n"


@spvbin.kernel
def saxpy(a, x, y):
    for i in range(len(x)):
        y[i] = a * x[i] + y[i]


def spy_on(monkeypatch, command):
    """The arguments of each call of a Vulkan command from now on."""
    calls, real = [], getattr(vk, command)

    def spy(*arguments):
        calls.append(arguments)
        return real(*arguments)

    spy.argtypes = real.argtypes
    monkeypatch.setattr(vk, command, spy)
    return calls


@pytest.mark.usefixtures("current_driver")
def test_a_warm_launch_makes_few_calls(device):
    x, y, events = device.array(np.ones(8, np.float32)), device.zeros(8, np.float32), []
    saxpy(2.0, x, y)
    sys.setprofile(lambda frame, event, argument: events.append(event))
    saxpy(2.0, x, y)
    sys.setprofile(None)
    assert events.count("call") + events.count("c_call") <= 80
    assert y.tolist() == [4] * 8


def test_commands_and_descriptors_are_reused_for_as_long_as_they_are_right(device, monkeypatch):
    x, first, second = (device.array(np.ones(4, np.float32)) for _ in range(3))
    recorded, described = spy_on(monkeypatch, "vkCmdDispatch"), spy_on(monkeypatch, "vkAllocateDescriptorSets")
    for a in 2.0, 2.0, 2.0, 3.0:
        saxpy(a, x, first)
        saxpy(a, x, second[:])
    assert (len(recorded), len(described)) == (4, 2)
    assert first.tolist() == second.tolist() == [10] * 4


def test_a_launch_never_takes_an_earlier_ones_arrays_or_numbers(device):
    random, code = np.random.default_rng(0), bytes(axpy())
    for _ in range(300):
        a, size, start = random.choice([0.0, 2.0]), random.choice([1, 2, 3000, 9000]), random.choice([0, 1, 64])
        x, expected = random.integers(9, size=(2, size + 64)).astype(np.float32)
        ours = [device.array(one) if random.random() < 0.5 else one.copy() for one in (x, expected)]
        device.run(code, a, ours[0][:size], ours[1][start : start + size])
        expected[start : start + size] += a * x[:size]
        assert np.array_equal(ours[1], expected)


def test_a_warm_launch_is_still_checked(device):
    both, other = np.ones(8, np.float32), np.ones(4, np.float32)
    device.run(saxpy, 2.0, both[:4], other)
    with pytest.raises(SpvbinError, match="overlaps"):
        device.run(saxpy, 2.0, both[:4], both[2:6])
    other.flags.writeable = False
    with pytest.raises(SpvbinError, match="read-only"):
        device.run(saxpy, 2.0, both[:4], other)


@pytest.mark.parametrize("type", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("resident", [False, True])
def test_a_shader_sees_the_true_length(device, hardware, type, resident):
    source = f"""{NARROW}layout(binding = 0) readonly buffer In {{ {type}_t x[]; }};
    layout(binding = 1) buffer Out {{ int count; }};
    void main() {{ count = x.length() + (count < 0 ? int(x[0]) : 0); }}"""
    whole, count = device.zeros(9, type) if resident else np.zeros(9, type), np.zeros(1, np.int32)
    for length in 9, 5, 1, 0:
        refused = (length, type) == (0, "uint8") and "nullDescriptor" not in hardware.features
        with pytest.raises(SpvbinError, match="is empty") if refused else nullcontext():
            device.run(glsl(source), bindings={0: whole[:length], 1: count}, groups=1)
            assert count[0] == length


@pytest.mark.parametrize("resident", [False, True])
def test_bytes_that_are_read_as_words_end_in_zeros(device, resident):
    source = """layout(binding = 0) buffer In { uint x[]; }; layout(binding = 1) buffer Out { uint last; };
    void main() { last = x[1]; x[1] = 0x07070707; }"""
    for length, expected in (8, 0xFFFFFFFF), (5, 0xFF):
        whole, last = np.full(8, 255, np.uint8), np.zeros(1, np.uint32)
        whole = device.array(whole) if resident else whole
        device.run(glsl(source), bindings={0: whole[:length], 1: last}, groups=1)
        assert (last[0], whole.tolist()) == (expected, [255] * 4 + [7] * (length - 4) + [255] * (8 - length))


@pytest.mark.parametrize(("columns", "rows"), [(3, 2), (3, 3), (2, 3), (4, 4)])
def test_row_major_matrices_are_given_by_rows_and_gain_their_padding(device, columns, rows):
    source = f"""layout(binding = 0, std140, row_major) buffer B {{ mat{columns}x{rows} all[]; }};
    void main() {{ all[1][{columns - 1}] += all[0][0]; }}"""
    actual = np.arange(2 * rows * columns, dtype=np.float32).reshape(2, rows, columns)
    expected = actual.copy()
    expected[1, :, -1] += expected[0, :, 0]
    device.run(glsl(source), bindings={0: actual}, groups=1)
    assert actual.tolist() == expected.tolist()
    if rows != columns:
        with pytest.raises(SpvbinError, match=rf"row-major matrices, so it takes the shape \(2, {rows}, {columns}\)"):
            device.run(glsl(source), bindings={0: actual.swapaxes(1, 2)}, groups=1)


def test_an_image_may_be_a_view_at_any_offset(device):
    source = "layout(binding = 0, rgba8ui) uniform uimage1D a; void main() { imageStore(a, 1, imageLoad(a, 0).abgr); }"
    whole = device.array(np.arange(10, dtype=np.uint8))
    device.run(glsl(source), bindings={0: whole[1:9].reshape(2, 4)}, groups=1)
    assert whole.tolist() == [0, 1, 2, 3, 4, 4, 3, 2, 1, 9]


def test_an_extension_that_the_device_has_is_never_called_absent(device, hardware):
    for name, options in vulkan_table()["extensions"].items():
        if hardware._offered.intersection(option.get("extension") for option in options):
            module = spvbin.load(glsl("void main() {}", target="vulkan1.2"))
            module.instructions.insert(1, Instruction("OpExtension", name))
            try:
                device.run(module, groups=1)
            except SpvbinError as error:
                assert "spvbin does not enable" in str(error) and "GOOGLE" not in name


def test_a_float_mode_that_the_device_lacks_is_left_out_of_our_kernels_with_one_warning(device, monkeypatch):
    def increment(x):
        x[0] += 1

    kernel, shaders = spvbin.kernel(strict_float=True)(increment), spy_on(monkeypatch, "vkCreateShaderModule")
    with spvbin.Device(device.name) as lacking, warnings.catch_warnings(record=True, action="always") as caught:
        lacking._logical.hardware.properties["shaderSignedZeroInfNanPreserveFloat32"] = False
        for shape in 1, (1, 1):
            lacking.run(kernel, x := np.ones(shape, np.float32))
            assert x.item() == 2
        foreign = kernel.module(x)
        foreign.instructions.remove(foreign.find("OpString")[0])
        with pytest.raises(SpvbinError, match="needs the property shaderSignedZeroInfNanPreserveFloat32"):
            lacking.run(foreign, bindings={0: x}, groups=1)
    assert ["may lose NaN" in str(warning.message) for warning in caught] == [True]
    info = shaders[0][1]
    assert_valid(sent := spvbin.load(np.uint32(info.pCode[: info.codeSize // 4]).tobytes()))
    assert "SignedZeroInfNanPreserve" not in spvbin.disassemble(sent)


def test_subgroups_are_full_where_the_workgroup_allows(device, hardware, monkeypatch):
    if "computeFullSubgroups" not in hardware.features:
        missing("the device cannot be asked for full subgroups")
    source = """#extension GL_KHR_shader_subgroup_arithmetic : require
    layout(local_size_x = {}) in; layout(binding = 0) buffer B {{ uint n; }};
    void main() {{ atomicMax(n, gl_SubgroupSize - subgroupAdd(1)); }}"""
    pipelines, idle = spy_on(monkeypatch, "vkCreateComputePipelines"), np.zeros((2, 1), np.uint32)
    for size, lanes in zip([128, 3], idle, strict=True):
        device.run(glsl(source.format(size)), bindings={0: lanes}, groups=1)
    assert [bool(arguments[3].stage.flags) for arguments in pipelines] == [True, False]
    assert idle[0] == 0 < idle[1]


def test_a_device_opens_under_an_older_version_of_vulkan(device):
    with spvbin.Device(device.name, vulkan_version="1.2") as older:
        older.run(glsl("void main() {}", target="vulkan1.2"), groups=1)
        with pytest.raises(SpvbinError, match=r"needs Vulkan 1\.3 for SPIR-V 1\.6"):
            older.run(glsl("void main() {}", target="vulkan1.3"), groups=1)
    with pytest.raises(SpvbinError, match=r"takes one of '1\.2', .* not 1\.1"):
        spvbin.Device(vulkan_version=1.1)


def test_a_compiler_can_ask_which_types_the_device_lacks(hardware, monkeypatch):
    monkeypatch.setitem(vulkan_table()["feature_structs"]["VkPhysicalDeviceFeatures"], "enable", ["shaderInt64"])
    with spvbin.Device(hardware.name) as lacking:
        assert lacking._profile.missing_types & {"Float64", "Int64"} == {"Float64"}


@pytest.mark.parametrize("checked", [False, True])
def test_only_a_checked_kernel_goes_without_robust_access(device, hardware, monkeypatch, checked):
    def scatter(x, at):
        x[at[0]] = 1

    pipelines = spy_on(monkeypatch, "vkCreateComputePipelines")
    with spvbin.Device(device.name) as robust, spvbin.Device(device.name, robust_access=False) as bare:
        robust.run(spvbin.kernel(checked=checked)(scatter), np.zeros(1), np.zeros(1, np.int32))
        enabled, without = (one._logical.hardware.features for one in (robust, bare))
    assert enabled - without == {"robustBufferAccess"}
    assert bool(pipelines[0][3].pNext) == (checked and "pipelineRobustness" in enabled)
