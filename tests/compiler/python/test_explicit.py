import runpy
from typing import Annotated

import numpy as np
import pytest

import spvbin
from spvbin import gpu
from tests.compiler.python.harness import agree, define, refused, well_formed
from tests.support import FIXTURES

SAMPLES = runpy.run_path(str(FIXTURES / "python/kernels.py"))


def test_ids_tell_each_invocation_its_place(device):
    @spvbin.kernel(workgroup_size=(4, 2))
    def f(out):
        here = out[gpu.global_id(2), gpu.global_id(axis=1), gpu.global_id()]
        for axis in 0, 1, 2:
            here[axis] = gpu.local_id(axis), gpu.group_id(axis), gpu.group_size(axis), gpu.group_count(axis)

    out = np.zeros((2, 6, 20, 3, 4), np.int32)
    device.run(f, out, groups=(5, 3, 2))
    for z, y, x in np.ndindex(2, 6, 20):
        assert out[z, y, x].tolist() == [[x % 4, x // 4, 4, 5], [y % 2, y // 2, 2, 3], [0, z, 1, 2]]
    well_formed(f, out)


def test_a_workgroup_shares_memory_across_barriers(device):
    x, result = np.arange(1000, dtype=np.int32), device.array(np.zeros(1, np.int32))
    SAMPLES["total"][16](x, result=result)
    assert result.numpy()[0] == x.sum()
    well_formed(SAMPLES["total"])


def test_an_expert_kernel_stays_in_32_bits():
    @spvbin.kernel(workgroup_size=64)
    def f(x):
        i = gpu.group_id() * gpu.group_size() + gpu.local_id()
        while i < len(x):
            x[i] = int(x[i])
            i += gpu.group_size() * gpu.group_count()

    assert "i64" not in f.mlir(np.zeros(4, np.float32))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.float32])
def test_atomics_do_what_their_python_versions_do(device, dtype):
    def f(x, cells, earlier):
        for i in range(len(x)):
            earlier[i, 0] = gpu.atomic_add(cells, (0, i % 2), x[i])
            earlier[i, 1] = gpu.atomic_min(cells[1], i % 2, x[i])
            earlier[i, 2] = gpu.atomic_max(cells, (2, -1), x[i])
            earlier[i, 3] = gpu.atomic_exchange(cells[3], 0, x[i])
            if cells.dtype.kind != "f":
                earlier[i, 4] = gpu.atomic_and(cells[4], 0, x[i]) + gpu.atomic_or(cells[4], 1, x[i])
                earlier[i, 5] = gpu.atomic_xor(cells[5], 0, x[i])
                earlier[i, 6] = gpu.atomic_compare_exchange(cells[5], 1, 7 - i, x[i])

    arguments = np.array([6, -3, 12, 5]).astype(dtype), np.full((6, 2), 7, dtype), np.zeros((4, 7), dtype)
    agree(device, f, *arguments)
    well_formed(spvbin.kernel(f), *arguments)


def test_atomics_lose_no_update_between_invocations(device):
    @spvbin.kernel(workgroup_size=32)
    def f(x, counts):
        for i in range(gpu.global_id(), len(x), gpu.group_count() * gpu.group_size()):
            gpu.atomic_add(counts, x[i] % 11, 1)

    x, counts = np.arange(-5000, 5000, dtype=np.int32) * 7 // 3, np.zeros(11, np.uint32)
    device.run(f, x, counts, groups=9)
    np.testing.assert_array_equal(counts, np.bincount(x % 11))


def test_images_are_read_and_written_as_arrays(device):
    picture, gray = np.random.default_rng(0).integers(0, 256, (9, 14, 4), np.uint8), np.zeros((9, 14), np.float32)
    device.run(SAMPLES["grayscale"], picture, gray, groups=(2, 2))
    np.testing.assert_array_equal(gray, picture @ [0.25, 0.5, 0.25, 0])
    assert {"OpImageFetch", "OpImageWrite"} <= {i.opname for i in SAMPLES["grayscale"].module().instructions}
    well_formed(SAMPLES["grayscale"])


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int16])
def test_texels_are_written_whole_or_by_channel(device, dtype):
    def f(source: Annotated[np.ndarray, gpu.Image(channels=4)], target: Annotated[np.ndarray, gpu.Image(channels=2)]):
        for y in range(len(source)):
            for x, texel in enumerate(source[y, ::-1]):
                target[y, x] = texel[2] + 1, texel[x % 4]
                target[y, x, y % 2] += texel[-1]

    arguments = np.arange(60).reshape(3, 5, 4).astype(dtype), np.zeros((3, 5, 2), dtype)
    agree(device, f, *arguments)
    well_formed(spvbin.kernel(f), *arguments)


def test_a_workgroup_size_asks_for_a_grid():
    with pytest.raises(spvbin.SpvbinError, match=r"write total\[groups\]\(...\)"):
        SAMPLES["total"](np.zeros(1, np.int32), np.zeros(1, np.int32))


def test_py_func_has_no_invocations():
    with pytest.raises(spvbin.SpvbinError, match="only while a kernel runs on a device"):
        SAMPLES["total"].py_func(np.zeros(1, np.int32), np.zeros(1, np.int32))


@pytest.mark.parametrize(
    ("statement", "size", "match"),
    [
        ("gpu.global_id()", None, r"write @spvbin.kernel\(workgroup_size=64\)"),
        ("gpu.barrier()", None, "explicit style"),
        ("gpu.local_id(3)", 8, "0, 1 or 2"),
        ("gpu.shared(len(x), np.float32)", 8, "constant, positive shape"),
        ("gpu.shared(4)", 8, "missing a required argument: 'dtype'"),
        ("gpu.atomic_add(x[0, 0], 0, 1)", 8, "takes an array"),
        ("gpu.atomic_add(x, 0, 1)", 8, "must pick one element"),
        ("gpu.atomic_or(x, (0, 0), 1)", 8, "integers, not np.float32"),
    ],
)
def test_misuse_is_refused_at_the_call(statement, size, match):
    function = define(f"def f(x):\n {statement}")
    refused(function, np.zeros((2, 2), np.float32), match=match, at=statement, workgroup_size=size)
