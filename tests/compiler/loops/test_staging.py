"""Contractions whose operands pass through workgroup memory, on registers or on cooperative matrices."""

import re
from contextlib import nullcontext
from typing import Literal

import numpy as np
import pytest

import spvbin
from spvbin.abi.limits import PORTABLE
from spvbin.compiler import driver
from spvbin.errors import Source
from spvbin.host.interface import Interface
from tests.compiler.loops.harness import assert_same, copies, function, numbers, transformed
from tests.compiler.loops.simulator import simulate
from tests.support import missing, tool

GRIDS = [None, (1, 1, 1), (3, 2, 2)]
MULTIPLY_ADD = "%p = arith.muli %x, %y : i32\n%next = arith.addi %sum, %p : i32"
HALVES = """%u = arith.extf %x : f16 to f32
    %v = arith.extf %y : f16 to f32
    %p = arith.mulf %u, %v : f32
    %next = arith.addf %sum, %p fastmath<reassoc> : f32"""


def einsum(spec, sizes, *, dynamic=False, step=MULTIPLY_ADD, operands="i32", sums="i32", layout=""):
    """The loops of `c += einsum(spec, a, b)`, with each sum kept in `c`."""
    subscripts = dict(zip("abc", spec.replace("->", ",").split(","), strict=True))
    types, places, ends = {}, {}, {}
    for name, letters in subscripts.items():
        shape = "".join(f"{'?' if dynamic else sizes[letter]}x" for letter in letters)
        types[name] = f"memref<{shape}{sums if name == 'c' else operands}{layout}>"
        places[name] = f"%{name}[{', '.join(f'%{letter}_' for letter in letters)}] : {types[name]}"
        ends |= {letter: f"memref.dim %{name}, %c{at} : {types[name]}" for at, letter in enumerate(letters)}
    order = dict.fromkeys(subscripts["c"] + subscripts["a"])
    lines = [f"%{letter}_end = {end}" for letter, end in ends.items()]
    lines += [f"scf.for %{letter}_ = %c0 to %{letter}_end step %c1 {{" for letter in order]
    lines += [f"%{value} = memref.load {places[name]}" for value, name in zip(["x", "y", "sum"], "abc", strict=True)]
    lines += [step, f"memref.store %next, {places['c']}", "}" * len(order)]
    return function(", ".join(f"%{name}: {type}" for name, type in types.items()), "\n".join(lines))


def arrays(spec, sizes, operands=np.int32, sums=np.int32):
    shapes = ([sizes[letter] for letter in letters] for letters in spec.replace("->", ",").split(","))
    return [
        numbers(*shape, dtype=dtype) + at
        for at, (shape, dtype) in enumerate(zip(shapes, [operands] * 2 + [sums], strict=True))
    ]


def build(text, limits=PORTABLE, **options):
    return driver.compile_ir(driver.read(Source("kernel.mlir", text)), driver.Options(device=limits, **options))


def is_staged(module):
    return bool(module.find("OpControlBarrier"))


def assert_gives(device, module, arguments, expected, grids=GRIDS):
    for groups in grids:
        device.run(module, *(actual := copies(arguments)), groups=groups)
        np.testing.assert_array_equal(actual[-1], expected)


@pytest.mark.parametrize(
    ("spec", "sizes", "dynamic"),
    [
        ("ik,kj->ij", {"i": 64, "j": 96, "k": 32}, False),
        ("ki,jk->ij", {"i": 44, "j": 36, "k": 20}, False),
        ("ik,jk->ji", {"i": 35, "j": 67, "k": 33}, False),
        ("ik,kj->ij", {"i": 131, "j": 133, "k": 21}, True),
        ("nik,nkj->nij", {"n": 3, "i": 20, "j": 33, "k": 16}, False),
        ("nikl,klj->nij", {"n": 3, "i": 25, "j": 18, "k": 3, "l": 7}, True),
        ("mnik,mnjk->mnij", {"m": 2, "n": 3, "i": 16, "j": 20, "k": 17}, False),
    ],
)
def test_products_on_any_grid(device, spec, sizes, dynamic):
    module, (a, b, c) = build(einsum(spec, sizes, dynamic=dynamic)), arrays(spec, sizes)
    assert is_staged(module)
    assert_gives(device, module, [a, b, c], c + np.einsum(spec, a, b))


def test_strided_operands_of_any_size(device):
    module = build(einsum("ik,kj->ij", {}, dynamic=True, layout=", strided<[?, ?], offset: ?>"))
    for rows, columns, depth in (1, 1, 1), (5, 130, 0), (0, 3, 3), (65, 3, 16), (9, 7, 35):
        a, b, whole = numbers(40, 70).T[:rows, :depth], numbers(80, 140)[1::2][:depth, :columns], numbers(70, 270)
        expected = whole.copy()
        expected[1:, 3::2][:rows, :columns] += a @ b
        device.run(module, a, b, whole[1:, 3::2][:rows, :columns])
        np.testing.assert_array_equal(whole, expected)


@pytest.mark.parametrize(
    ("spec", "sizes", "dynamic"),
    [
        ("ik,kj->ij", {"i": 36, "j": 20, "k": 20}, False),
        ("ki,jk->ij", {"i": 17, "j": 19, "k": 17}, False),
        ("ik,kj->ij", {"i": 3, "j": 5, "k": 2}, True),
        ("ik,kj->ij", {"i": 4, "j": 68, "k": 16}, False),
        ("ik,kj->ij", {"i": 65, "j": 5, "k": 16}, False),
    ],
)
def test_no_race_and_no_stray_access(spec, sizes, dynamic):
    (_, kernel, _), (a, b, c) = transformed(einsum(spec, sizes, dynamic=dynamic)), arrays(spec, sizes)
    expected = [a.copy(), b.copy(), c + np.einsum(spec, a, b)]
    simulate(kernel, [a, b, c], (1, 1, 1))
    assert_same([a, b, c], expected)


def test_each_sum_keeps_its_order(device):
    sizes, step = {"i": 33, "j": 40, "k": 50}, "%p = arith.mulf %x, %y : f32\n%next = arith.addf %sum, %p : f32"
    module = build(einsum("ik,kj->ij", sizes, step=step, operands="f32", sums="f32"), strict_float=True)
    a, b, c = (array / np.float32(7) for array in arrays("ik,kj->ij", sizes, np.float32, np.float32))
    assert is_staged(module)
    assert_gives(device, module, [a, b, c], sum((a[:, k, None] * b[k] for k in range(50)), c), [None])


def layer(x, scale, w, bias, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            total = bias[j]
            for k in range(x.shape[1]):
                total += max(x[i, k] * scale[i], 0) * np.int32(w[k, j])
            if total > 0:
                out[i, j] = total


def nearest(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            best, where = np.int32(1000), np.int32(-1)
            for k in range(a.shape[1]):
                if i != j and a[i, k] + b[k, j] < best:
                    best, where = a[i, k] + b[k, j], np.int32(k)
            out[i, j] = best * 100 + where


def convolve(image, filters, out):
    for n in range(out.shape[0]):
        for f in range(out.shape[1]):
            for y in range(out.shape[2]):
                for x in range(out.shape[3]):
                    out[n, f, y, x] = 0
                    for c in range(filters.shape[1]):
                        for r in range(3):
                            for s in range(3):
                                inside = 0 <= y + r - 1 < image.shape[2] and 0 <= x + s - 1 < image.shape[3]
                                pixel = image[n, c, y + r - 1, x + s - 1] if inside else np.int32(0)
                                out[n, f, y, x] += pixel * filters[f, c, r, s]


def lower_triangle(a, out):
    for i in range(a.shape[0]):
        for j in range(i + 1):
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * a[j, k]


def fill_then_multiply(a, b, out):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            out[i, j] = 7
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            for k in range(a.shape[1]):
                out[i, j] += a[i, k] * b[k, j]


PYTHON = {
    layer: [numbers(21, 18), numbers(21), numbers(18, 23, dtype=np.int8), numbers(23), numbers(21, 23)],
    nearest: [numbers(19, 18), numbers(18, 21), numbers(19, 21)],
    convolve: [numbers(2, 2, 5, 6), numbers(5, 2, 3, 3), numbers(2, 5, 5, 6)],
    lower_triangle: [numbers(200, 2), numbers(200, 200)],
    fill_then_multiply: [numbers(70, 3), numbers(3, 130), numbers(72, 131)],
}


@pytest.mark.parametrize("loops", PYTHON)
def test_what_surrounds_the_product_is_fused(device, loops):
    loops(*(expected := copies(PYTHON[loops])))
    module = spvbin.kernel(loops, checked=False).module(*PYTHON[loops])
    assert is_staged(module)
    assert_gives(device, module, PYTHON[loops], expected[-1], GRIDS[:2])


def static(*shape):
    return np.ndarray[tuple[tuple(Literal[size] for size in shape)], np.dtype[np.int32]]


def convolve_inside(image: static(2, 5, 6), filters: static(16, 2, 3, 3), out: static(16, 5, 6)):
    for f in range(16):
        for y in range(5):
            for x in range(6):
                total = np.int32(0)
                for c in range(2):
                    for r in range(3):
                        for s in range(3):
                            if 0 <= y + r - 1 < 5:
                                if x + s < 1 or x + s > 6:
                                    continue
                                total += image[c, y + r - 1, x + s - 1] * filters[f, c, r, s]
                out[f, y, x] = total


def test_a_guard_around_the_product_becomes_a_selection(device):
    arguments = [numbers(2, 5, 6), numbers(16, 2, 3, 3), numbers(16, 5, 6)]
    convolve_inside(*(expected := copies(arguments)))
    module = spvbin.kernel(convolve_inside, checked=False).module()
    assert is_staged(module)
    assert_gives(device, module, arguments, expected[-1], [None])


def triangle(a: static(40, 16), out: static(40, 40)):
    for i in range(40):
        for j in range(i + 1):
            for k in range(16):
                out[i, j] += a[i, k] * a[j, k]


def mirrored(a: static(16, 40), out: static(40, 40)):
    for i in range(40):
        for j in range(i, 40):
            out[i, j] = 0
            for k in range(16):
                out[i, j] += a[k, i] * a[k, j]
            out[j, i] = out[i, j]


def inner_rows(a: static(38, 16), b: static(16, 40), out: static(40, 40)):
    for i in range(40):
        for j in range(40):
            if i >= j + 2:
                for k in range(16):
                    out[i, j] += a[i - 2, k] * b[k, j]


@pytest.mark.parametrize(
    ("loops", "shapes", "is_sunk"),
    [
        (triangle, [(40, 16), (40, 40)], True),
        (mirrored, [(16, 40), (40, 40)], True),
        (inner_rows, [(38, 16), (16, 40), (40, 40)], False),
    ],
)
def test_a_tile_on_a_boundary_is_staged_if_it_reads_in_bounds(device, loops, shapes, is_sunk):
    arguments, text = [numbers(*shape) for shape in shapes], spvbin.kernel(loops, checked=False).mlir()
    loops(*(expected := copies(arguments)))
    _, kernel, _ = transformed(text)
    simulate(kernel, actual := copies(arguments), (1, 1, 1))
    assert_same(actual, expected)
    assert_gives(device, build(text), arguments, expected[-1], [None])
    # Without their barriers the staged tiles race. Every tile here that has work lies on the boundary.
    for block in (block for op in list(kernel.walk()) for block in op.blocks):
        block.operations = [op for op in block.operations if op.name != "gpu.barrier"]
    with pytest.raises(AssertionError) if is_sunk else nullcontext():
        simulate(kernel, copies(arguments), (1, 1, 1))


def taps(signal, filters, start):
    total = start.copy()
    for tap in range(3):
        total += signal[tap : tap + len(total)] @ filters[tap]
    return total


def damped_taps(signal, filters, start):
    total = start.copy()
    for tap in range(3):
        total += signal[tap : tap + len(total)] @ filters[tap]
        total *= 2
    return total


@pytest.mark.parametrize("function", [taps, damped_taps])
def test_a_sum_of_products_is_one_contraction(device, function):
    signal, filters, start = (numbers(*shape, dtype=np.float32) for shape in [(22, 6), (3, 6, 21), (20, 21)])
    signal[:3], filters[:, :, 0], start[0, 0] = 0, -1, -0.0
    module = spvbin.kernel(function).module(signal, filters, start)
    assert is_staged(module) == (function is taps)
    result = device.run(module, signal, filters, start)
    np.testing.assert_array_equal(result, function(signal, filters, start))
    assert not np.signbit(result[0, 0])


def two_layers(x: static(70, 66), first: static(66, 68), second: static(68, 72)):
    hidden, out = np.zeros((70, 68), np.int32), np.zeros((70, 72), np.int32)
    for i in range(70):
        for j in range(68):
            for k in range(66):
                hidden[i, j] += x[i, k] * first[k, j]
    for i in range(70):
        for j in range(72):
            for k in range(68):
                out[i, j] += hidden[i, k] * second[k, j]
    return out


def beside_a_wider_nest(x: static(70, 66), first: static(66, 68), other: static(68, 72)):
    out = np.zeros((70, 68), np.int32)
    for i in range(70):
        for j in range(68):
            for k in range(66):
                out[i, j] += x[i, k] * first[k, j]
    for i in range(68):
        for j in range(72):
            other[i, j] += 1
    return out


@pytest.mark.parametrize(
    ("loops", "writes"), [(two_layers, ["hidden", "result0"]), (beside_a_wider_nest, ["result0", "other"])]
)
def test_a_product_takes_in_its_own_fill_and_no_wider_nest(device, loops, writes):
    kernel, arguments = spvbin.kernel(loops, checked=False), [numbers(70, 66), numbers(66, 68), numbers(68, 72)]
    assert re.findall(r"writes (.*)", kernel.explain()) == writes
    result = device.run(kernel.module(), *(actual := copies(arguments)))
    assert_same([result, *actual], [loops(*arguments), *arguments])


def moments(x: np.ndarray[tuple[int, Literal[20]], np.dtype[np.int32]]):
    out = np.zeros((20, 20), np.int32)
    for i in range(20):
        for j in range(20):
            for k in range(len(x)):
                out[i, j] += x[k, i] * x[k, j]
    return out


def test_a_long_sum_of_unknown_length_is_staged_whether_it_is_split_or_not(device):
    kernel = spvbin.kernel(moments, checked=False)
    assert kernel.explain().count("staged") == 2
    module = kernel.module()
    for length in 0, 30, 2500:
        x = numbers(length, 20)
        np.testing.assert_array_equal(device.run(module, x), x.T @ x)


def test_no_staging_where_it_does_not_pay():
    assert not is_staged(build(einsum("ik,kj->ij", {"i": 64, "j": 64, "k": 8})))
    assert not is_staged(build(einsum("ik,kj->ij", dict.fromkeys("ijk", 20)), PORTABLE._replace(is_cpu=True)))
    assert not is_staged(build(einsum("ijk,kj->ij", dict.fromkeys("ijk", 20))))
    assert not is_staged(build(einsum("nik,nkj->nij", dict.fromkeys("nijk", 16))))


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_a_build_keeps_to_vulkans_minimum(element):
    step = f"%p = arith.mulf %x, %y : {element}\n%next = arith.addf %sum, %p : {element}"
    _, kernel, _ = transformed(einsum("ik,jk->ij", {}, dynamic=True, step=step, operands=element, sums=element))
    arrays = [op.result.type for op in kernel.walk() if op.name == "memref.alloc"]
    assert 0 < sum(np.prod(type.shape) * type.element.width // 8 for type in arrays) <= 16384
    assert np.prod(kernel["known_block_size"]) <= 128


@pytest.fixture
def with_matrices(device):
    if not device._profile.matrix_shape:
        missing("needs a device with cooperative matrices")
    return device._profile


@pytest.mark.parametrize(
    ("spec", "sizes", "dynamic"),
    [
        ("ik,kj->ij", {"i": 64, "j": 32, "k": 128}, False),
        ("ki,jk->ij", {"i": 44, "j": 36, "k": 20}, False),
        ("nik,njk->nji", {"n": 2, "i": 35, "j": 19, "k": 33}, False),
        ("ik,kj->ij", {"i": 131, "j": 67, "k": 64}, True),
    ],
)
def test_products_of_halves_use_cooperative_matrices(device, with_matrices, spec, sizes, dynamic):
    module = build(
        einsum(spec, sizes, dynamic=dynamic, step=HALVES, operands="f16", sums="f32"),
        with_matrices._replace(workgroup_bytes=64 * with_matrices.matrix_shape.m**2),
    )
    a, b, c = arrays(spec, sizes, np.float16, np.float32)
    a[..., -1, -1] = np.inf  # What stands in for the steps past the end must not spread it.
    assert module.find("OpCooperativeMatrixMulAddKHR")
    tool("spirv-val", "--target-env", "vulkan1.1", "-", stdin=bytes(module))
    with np.errstate(invalid="ignore"):
        assert_gives(device, module, [a, b, c], c + np.einsum(spec, a, b, dtype=np.float32), GRIDS[:2])


def test_matrices_change_neither_precision_nor_a_fixed_order(with_matrices):
    sizes, singles = dict.fromkeys("ijk", 32), "%p = arith.mulf %x, %y : f32\n" + HALVES.splitlines()[-1]
    halves = einsum("ik,kj->ij", sizes, step=HALVES, operands="f16", sums="f32")
    for module in (
        build(einsum("ik,kj->ij", sizes, step=singles, operands="f32", sums="f32"), with_matrices),
        build(halves.replace("fastmath<reassoc>", ""), with_matrices),
        build(halves, with_matrices, strict_float=True),
        build(halves),
    ):
        assert not module.find("OpCooperativeMatrixMulAddKHR")


def chain(a, b):
    return a @ b @ b.T


def test_the_steps_of_a_program_share_workgroup_memory(device):
    a, b = numbers(40, 40), numbers(40, 20)
    module = spvbin.kernel(chain).module(a, b)
    assert len(module.find("OpEntryPoint")) == 2
    assert len(module.find("OpVariable", storage_class="Workgroup")) == 1
    np.testing.assert_array_equal(device.run(module, a, b), chain(a, b))


def test_sharing_takes_no_kernel_past_the_limit(device):
    def kernel(name, floats, integers):
        f, i = (f"memref<{shape}, #gpu.address_space<workgroup>>" for shape in (f"{floats}xf32", f"{integers}xi32"))
        return f"""gpu.func @{name}(%out: memref<f32>) workgroup(%f: {f}, %g: {f}, %i: {i}) kernel {{
            %at = arith.constant 0 : index
            %one = arith.constant 1 : i32
            %x = memref.load %out[] : memref<f32>
            %y = arith.addf %x, %x : f32
            memref.store %x, %f[%at] : {f}
            memref.store %y, %g[%at] : {f}
            memref.store %one, %i[%at] : {i}
            gpu.barrier
            %z = memref.load %f[%at] : {f}
            %w = arith.addf %z, %y : f32
            memref.store %w, %out[] : memref<f32>
            gpu.return }}"""

    kernels = kernel("a", 2000, 8), kernel("b", 4, 4000), kernel("c", 3, 3), kernel("d", 2001, 94)
    module = build(f"gpu.module @m {{ {' '.join(kernels)} }}", workgroup_size=(1, 1, 1))
    interface = Interface(module)
    assert all(interface.workgroup_bytes(entry) <= 16384 for entry in interface.compute_entries.values())
    for name in "abcd":
        device.run(module, out := np.array(1, np.float32), entry=name, groups=1)
        assert out == 3
