"""Calls, checks and lifetimes."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import spvbin
from spvbin import SpvbinError
from spvbin.host.device.pipeline import Pipelines
from tests.host.shaders import AXPY, axpy, described, glsl
from tests.support import ROOT, tool


def floats(*shape):
    return np.ones(shape, np.float32)


def test_a_module_is_a_module_or_bytes_or_a_path_in_either_byte_order(device, tmp_path):
    swapped = axpy()
    swapped.byte_order, swapped.padding_words = "big", 2
    axpy().save(tmp_path / "axpy.spv")
    y = floats(9)
    for module in (axpy(), bytes(axpy()), tmp_path / "axpy.spv", str(tmp_path / "axpy.spv"), bytes(swapped)):
        device.run(module, 2, floats(9), y)
    assert y.tolist() == [11] * 9


def test_given_groups_override_the_best_grid(device):
    y = floats(9)
    device.run(axpy(), 1, floats(9), y, groups=1)
    assert y.tolist() == [2] * 4 + [1] * 5


def test_scalars_are_packed_at_their_natural_alignment(device):
    source = """
    layout(binding = 7) buffer Out { uint words[7]; };
    layout(push_constant) uniform P { uint pushed[7]; };
    void main() { words = pushed; }"""
    types = ["i1", "i16", "i8", "f64", "f16", "index", "ui8"]
    module = described(source, *(f"s{at}: {type}" for at, type in enumerate(types)), "!out: memref<7xi32>")
    out = np.zeros(7, np.uint32)
    device.run(module, True, -2, 200, 0.1, np.float32(1.5), np.int64(-7), np.array(9), out, groups=1)
    expected = np.zeros((), np.dtype("?, i2, u1, f8, f2, i4, u1", align=True))
    expected[()] = True, -2, 200, 0.1, 1.5, -7, 9
    assert out.view(np.uint8).tolist() == list(np.frombuffer(expected.data, np.uint8)[:28])


def test_an_argument_whose_binding_was_optimized_away_is_still_taken(device):
    source = AXPY.replace("a * x[i]", "a")
    module = described(source, "a: f32", "x: memref<?xf32>", "!y: memref<?xf32>")
    optimized = tool("spirv-opt", "-O", "-", "-o", "-", stdin=bytes(module)).stdout
    assert len(spvbin.reflect(optimized).as_dict()["bindings"]) == 1
    y = floats(3)
    device.run(optimized, 2, floats(3), y, groups=1)
    assert y.tolist() == [3, 3, 3]


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1, floats(4)), r"takes 3 arguments, not 2: \(a: f32, x: memref<\?xf32>"),
        ((1, np.ones(4), floats(4)), "`x` has dtype float64, but memref<.xf32> takes float32"),
        ((1, floats(2, 2), floats(4)), "`x` has rank 2, but .* takes rank 1"),
        ((1, [1.0], floats(4)), "`x` must be a NumPy array or a device array, not list"),
        ((floats(2), floats(4), floats(4)), "`a` takes one float32, not an array"),
        (("1", floats(4), floats(4)), "`a` takes float32, not '1'"),
        ((1e39, floats(4), floats(4)), "cannot hold 1e"),
        ((1, floats(4), read_only(floats(4))), "`y` is written, but the array is read-only"),
        ((1, floats(4), as_strided(floats(4), (4,), (0,))), "`y` is written, and overlaps itself"),
        ((1, floats(4), as_strided(floats(4), (4,), (2,))), "`y` is written, and overlaps itself"),
        ((1, (both := floats(6))[:4], both[2:]), "`y` is written, and overlaps argument `x`"),
        ((1, np.broadcast_to(np.float32(1), 2**31), floats(4)), "indices have 32 bits"),
        ((1, np.broadcast_to(np.float32(1), 2**31 - 1), floats(4)), "maxStorageBufferRange"),
    ],
)
def test_bad_arguments_are_explained(device, arguments, message):
    with pytest.raises(SpvbinError, match=message):
        device.run(axpy(), *arguments)


@pytest.mark.parametrize(
    ("type", "value", "message"),
    [
        ("memref<2x?xf32>", floats(3, 1), r"has the shape \(3, 1\), but .* takes \(2, \?\)"),
        ("memref<?xvector<4xf32>>", floats(3, 2), r"takes \(\?, 4\)"),
        ("memref<?xui32>", np.ones(1, np.int32), "takes uint32"),
        ("memref<?xsi32>", np.ones(1, np.uint32), "takes int32"),
        ("i32", 1.5, "takes int32, not 1.5"),
        ("i8", 256, "cannot hold 256"),
        ("si8", 128, "cannot hold 128"),
        ("ui64", -1, "cannot hold -1"),
        ("i1", 2, "cannot hold 2"),
    ],
)
def test_types_are_checked_even_where_the_code_ignores_the_argument(device, type, value, message):
    with pytest.raises(SpvbinError, match=message):
        device.run(described("void main() {}", f"a: {type}"), value, groups=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": (1, 1, 1, 1)}, "one to three counts"),
        ({"groups": -1}, "one to three counts"),
        ({"groups": 1.5}, "one to three counts"),
        ({"groups": (1, 2**32)}, "along y is 4,294,967,296.*maxComputeWorkGroupCount"),
        ({"entry": "other"}, "no compute entry point `other`, only: main"),
        ({"bindings": {}}, "either arguments or bindings"),
    ],
)
def test_bad_options_are_explained_before_anything_runs(device, options, message):
    y = floats(4)
    with pytest.raises(SpvbinError, match=message):
        device.run(axpy(), 1, floats(4), y, **options)
    assert y.tolist() == [1] * 4


@pytest.mark.filterwarnings("ignore:.*rearranged on the host")
@pytest.mark.parametrize("resident", [False, True])
def test_interleaved_views_do_not_overlap(device, resident):
    both = np.arange(6, dtype=np.float32)
    both = device.array(both) if resident else both
    device.run(axpy(), 10, both[1::2], both[::2])
    assert np.asarray(both).tolist() == [10, 1, 32, 3, 54, 5]
    with pytest.raises(SpvbinError, match="overlaps"):
        device.run(axpy(), 10, both[:3], both[2:5])


@pytest.mark.parametrize(
    ("source", "limit"),
    [
        ("layout(local_size_x = 1024, local_size_y = 1024) in; void main() {}", "maxComputeWorkGroupInvocations"),
        ("shared float a[1 << 20]; void main() { a[1] = 0; }", "maxComputeSharedMemorySize"),
        ("layout(push_constant) uniform P { float a[9999]; }; void main() { float b = a[1]; }", "maxPushConstantsSize"),
        ("layout(set = 62, binding = 0) buffer A { float a; }; void main() { a = 1; }", "maxBoundDescriptorSets"),
    ],
)
def test_a_module_past_a_limit_names_the_limit(device, source, limit):
    with pytest.raises(SpvbinError, match=limit):
        device.run(glsl(source), groups=1)


LONG_SUM = """#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
shared int64_t s; void main() { s = subgroupAdd(s); }"""


@pytest.mark.parametrize(
    ("source", "feature", "cause"),
    [
        ("shared double d; void main() { d = 77; }", "shaderFloat64", "the capability Float64"),
        (LONG_SUM, "shaderSubgroupExtendedTypes", "OpGroupNonUniformIAdd"),
    ],
    ids=["capability", "use"],
)
def test_a_feature_is_enabled_and_its_absence_is_named(device, hardware, monkeypatch, source, feature, cause):
    with monkeypatch.context() as patch:
        patch.setattr(hardware, "features", hardware.features - {feature})
        with pytest.raises(SpvbinError, match=f"needs the feature {feature} for {cause}"):
            device.run(glsl(source), groups=1)
    device.run(glsl(source), groups=1)


def test_what_is_no_vulkan_compute_module_is_explained(device):
    with pytest.raises(SpvbinError, match="no compute entry point: `main` is Vertex"):
        device.run(glsl("void main() {}", "vert"))
    module = axpy()
    module.instructions.insert(0, spvbin.Instruction("OpCapability", "Kernel"))
    with pytest.raises(SpvbinError, match="capability Kernel, which Vulkan does not allow"):
        device.run(module)
    with pytest.raises(SpvbinError, match="expected a module, a path or bytes, not int"):
        device.run(3)
    for source in (path := ROOT / "examples/saxpy/saxpy.mlir", path.read_text()):
        with pytest.raises(SpvbinError, match=r"spvbin\.compile"):
            device.run(source)


def test_resources_of_different_types_at_one_binding_are_named(device):
    source = "layout(binding = 0) buffer A { int a; }; layout(binding = 0) uniform B { int b; }; void main() { a = b; }"
    with pytest.raises(SpvbinError, match="`A` and `B` share binding 0:0"):
        device.run(glsl(source), groups=1)


def test_a_missing_description_is_explained(device):
    stripped = tool("spirv-opt", "--strip-debug", "-", "-o", "-", stdin=bytes(axpy())).stdout
    with pytest.raises(SpvbinError, match="no kernel description"):
        device.run(stripped, 1, floats(4), floats(4))


@pytest.mark.parametrize(
    ("before", "after"),
    [("Binding 2", "Binding 9"), ('%main "main"', '%main "other"'), ("%uint 4", "%uint 8"), ("Offset 4", "Offset 64")],
)
def test_a_stale_description_is_explained(device, before, after):
    module = spvbin.assemble(spvbin.disassemble(axpy()).replace(before, after))
    with pytest.raises(SpvbinError, match="description is stale"):
        device.run(module, 1, floats(4), floats(4))


def test_a_pipeline_is_made_once_and_follows_changes_to_the_module(device, monkeypatch):
    made, make = [], Pipelines.__init__
    monkeypatch.setattr(Pipelines, "__init__", lambda *arguments: made.append(make(*arguments)))
    module = described(AXPY.replace("a * x[i]", "123.5"), "a: f32", "x: memref<?xf32>", "!y: memref<?xf32>")
    for size in (1, 2, 3):
        device.run(module, 1, floats(size), floats(size), groups=1)
    assert len(made) == 1

    module.find("OpConstant", value=int(np.float32(123.5).view(np.uint32)))[0].value = 0
    device.run(module, 1, floats(1), y := floats(1), groups=1)
    assert (len(made), y.tolist()) == (2, [1])


def test_timing_repeats_the_dispatch_and_leaves_numpy_arrays_alone(device):
    y, resident = floats(64), device.array(floats(64))
    assert 0 < device.time(axpy(), 1, floats(64), y, seconds=0) < 60
    device.time(axpy(), 1, floats(64), resident, seconds=0)
    assert y.tolist() == [1] * 64
    assert resident.numpy().tolist() == [3] * 64


def test_device_arrays_slice_and_assign_as_numpy_does(device):
    expected = np.arange(24, dtype=np.int8).reshape(2, 3, 4)
    actual = device.array(expected)
    for key in (np.s_[1], np.s_[..., ::-2], np.s_[1, 2, 3], np.s_[None, :, 5:], np.s_[:, -1]):
        np.testing.assert_array_equal(actual[key].T.numpy(), expected[key].T, strict=True)
        actual[key] = expected[key] = -expected[key]
    np.testing.assert_array_equal(actual, expected, strict=True)
    with pytest.raises(SpvbinError, match="only integers, slices"):
        actual[[0, 1]]
    with pytest.raises(SpvbinError, match="cannot write"):
        actual[...] = 1.5


def test_threads_can_share_a_device(device):
    def work(scale):
        y = floats(100)
        for _ in range(20):
            device.run(code, scale, floats(100), y)
        return set(y.tolist())

    code = bytes(axpy())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{1}, {21}, {41}, {61}]


def test_closing_frees_arrays_and_refuses_further_use(device):
    with spvbin.Device(device.name.upper()) as other:
        array = other.array(floats(4))
        with pytest.raises(SpvbinError, match="on another device"):
            device.run(axpy(), 1, floats(4), array)
    for use in (array.numpy, lambda: other.run(axpy()), lambda: other.array([1])):
        with pytest.raises(SpvbinError, match="closed"):
            use()
    other.close()


@pytest.mark.usefixtures("device")
def test_more_arrays_than_the_driver_allocates_are_refused():
    with spvbin.Device() as small:
        small._logical.hardware.limits.maxMemoryAllocationCount = 8
        with pytest.raises(SpvbinError, match="maxMemoryAllocationCount"):
            _ = [small.array([1]) for _ in range(9)]
        assert small.array([2]).numpy() == 2


def test_an_unknown_device_lists_those_that_exist(device):
    with pytest.raises(SpvbinError, match=r"no Vulkan device matches 'abacus'\. There are: 0: "):
        spvbin.Device("abacus")


def test_ten_thousand_launches_leak_nothing(device):
    def launch(count):
        for step in range(count):
            device.run(code, 1, x, device.array(y) if step % 10 == 0 else y)
        gc.collect()
        return len(device._logical.owned), sys.getallocatedblocks()

    code, x, y = bytes(axpy()), floats(8), floats(8)
    owners, blocks = launch(2000)
    later_owners, later_blocks = launch(10_000)
    assert y[0] == 1 + 10_800
    assert later_owners == owners
    assert later_blocks - blocks < 500
