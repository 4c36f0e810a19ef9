"""The code of a tile: real vector accesses, reuse, and the order of floating-point operations."""

import re

import numpy as np
import pytest

import spvbin
from tests.compiler.loops.harness import assert_runs_like, build, function, numbers, outcome, transformed
from tests.support import FIXTURES, tool


def speed(name, size=8192):
    return re.sub("8192|2048", str(size), (FIXTURES / "speed" / f"{name}.mlir").read_text())


def buffer_loads(text):
    """How many loads of a vec4 and of a float from a buffer the binary has."""
    listing = tool("spirv-dis", "-", stdin=bytes(build(text))).stdout.decode()
    pointers = re.findall(r"(%\w+) = OpAccessChain %_ptr_StorageBuffer", listing)
    loaded = [type for type, pointer in re.findall(r"OpLoad %(\w+) (%\w+)", listing) if pointer in pointers]
    return loaded.count("v4float"), loaded.count("float")


@pytest.mark.parametrize(("name", "vectors"), [("saxpy", 2), ("transpose", 4), ("row_sum", 1), ("matmul", 2 * 2 + 1)])
def test_whole_aligned_tiles_load_only_vectors_and_each_once(name, vectors):
    assert buffer_loads(speed(name)) == (vectors, 0)


def test_a_stencil_loads_the_rows_that_it_shares_once():
    vectors, scalars = buffer_loads(speed("stencil"))
    assert (vectors, scalars - 5) == (4, 4)  # Five are for the points at the edge.


def test_dynamic_sizes_get_vector_loads_too():
    assert buffer_loads(speed("saxpy_dynamic"))[0] >= 2


@pytest.mark.parametrize("window", [np.s_[:8, :16], np.s_[:8, 4:20], np.s_[:8, 1:17], np.s_[::2, ::2], np.s_[:7, :14]])
@pytest.mark.parametrize("width", [32, 33])
def test_dynamic_layouts_are_right_whether_aligned_or_not(device, window, width):
    type = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
    text = function(
        f"%a: {type}",
        f"""%n = memref.dim %a, %c0 : {type} %m = memref.dim %a, %c1 : {type}
        affine.for %i = 0 to %n {{ affine.for %j = 0 to %m {{
            %v = affine.load %a[%i, %j] : {type}
            %w = arith.mulf %v, %v : f32
            affine.store %w, %a[%i, %j] : {type} }} }}""",
    )
    expected = numbers(16, width, dtype=np.float32)
    actual = device.array(expected)
    expected[window] **= 2
    device.run(build(text), actual[window])
    np.testing.assert_array_equal(actual.numpy(), expected)
    assert buffer_loads(text)[0] == 1


@pytest.mark.parametrize("shift", [0, 3, 8])
@pytest.mark.parametrize("type", ["index", "i32"])
def test_an_offset_in_an_argument_is_tested_for_alignment(device, type, shift):
    cast = "arith.addi %shift, %c0 : index" if type == "index" else "arith.index_cast %shift : i32 to index"
    text = function(
        f"%shift: {type}, %a: memref<80xf32>, %b: memref<64xf32>",
        f"""%k = {cast}
        affine.for %i = 0 to 64 {{
            %v = affine.load %a[%i + symbol(%k)] : memref<80xf32>
            affine.store %v, %b[%i] : memref<64xf32> }}""",
    )
    arguments = [shift, numbers(80, dtype=np.float32), numbers(64, dtype=np.float32)]
    assert_runs_like(device, text, lambda k, a, b: np.copyto(b, a[k : k + 64]), arguments, [None])
    assert buffer_loads(text)[0] == 1


def test_each_access_gets_a_permutation_map():
    def maps(name, size):
        return set(
            re.findall(r"permutation_map = affine_map<\(d0, d1\) -> (\(.*?\))>", transformed(speed(name, size))[0])
        )

    assert {"(d1, d0)", "(d0, d1)"} <= maps("transpose", 64)
    assert {"(d0, 0)", "(0, d1)", "(d0, d1)"} <= maps("matmul", 14)


def test_no_vectorize_leaves_scalars_but_still_spreads():
    text, _, warned = transformed(speed("matmul"), vectorize=False)
    assert "vector" not in text
    assert not warned


@pytest.mark.parametrize("vectorize", [True, False])
def test_an_accumulator_in_memory_leaves_the_loop(vectorize):
    _, kernel, _ = transformed((FIXTURES / "kernels" / "loops_matmul_bias.mlir").read_text(), vectorize=vectorize)
    result = kernel.body.arguments[3]
    accumulating = [op for op in kernel.walk() if op.name == "scf.for" and op.results]
    assert accumulating
    assert not any(result in op.operands for loop in accumulating for op in loop.walk())


@pytest.mark.parametrize("size", [36, 37])
def test_floating_point_operations_keep_their_order(device, size):
    def sum_rows(a, sums):
        sums[:] = a.cumsum(axis=1, dtype=np.float32)[:, -1]

    def multiply(a, b, c):
        for k in range(size):
            c += a[:, k, None] * b[k]

    rng = np.random.default_rng(3)
    a, b, c = (rng.standard_normal((size, size)) * 10.0 ** rng.integers(-4, 4, (3, size, size))).astype(np.float32)
    assert_runs_like(device, speed("row_sum", size), sum_rows, [a.copy(), b[0].copy()], strict_float=True)
    unfused = speed("matmul", size).replace(
        "%2 = math.fma %0, %1, %acc : f32", "%p = arith.mulf %0, %1 : f32 %2 = arith.addf %acc, %p : f32"
    )
    assert_runs_like(device, unfused, multiply, [a, b, c], strict_float=True)


def test_a_float_sum_without_fastmath_is_not_shared():
    assert outcome(speed("row_sum").replace("%i = 0 to 8192", "%i = 0 to 1")) == "one invocation"


@pytest.mark.parametrize(
    ("type", "dtype"), [("i1", bool), ("i8", np.int8), ("ui16", np.uint16), ("f16", np.float16), ("f64", np.float64)]
)
def test_every_element_type_is_tiled(device, type, dtype):
    text = speed("transpose", 22).replace("f32", type)
    arguments = [numbers(22, 22, dtype=dtype), np.zeros((22, 22), dtype)]
    assert b"vector.transfer_write" in tool("mlir-opt", stdin=transformed(text)[0]).stdout
    assert_runs_like(device, text, lambda a, b: np.copyto(b, a.T), arguments)


@pytest.mark.parametrize("layout", ["affine_map<(i, j) -> (j, i)>", "affine_map<(i, j) -> (j floordiv 8, i, j mod 8)>"])
def test_any_layout_is_tiled(device, layout):
    text = speed("saxpy", 24).replace("xf32>", f"xf32, {layout}>")
    arguments = [2.0, numbers(24, 24, dtype=np.float32), np.ones((24, 24), np.float32)]
    assert_runs_like(device, text, lambda a, x, y: y.__iadd__(a * x), arguments)


def test_indices_wrap_around_in_a_tile_as_they_do_in_one_point(device):
    text = function(
        "%a: memref<97xi32>, %b: memref<64xi32>",
        """scf.for %i = %c0 to %c64 step %c1 {
            %x = arith.addi %i, %c2147483600 : index
            %at = arith.remui %x, %c97 : index
            %v = memref.load %a[%at] : memref<97xi32>
            memref.store %v, %b[%i] : memref<64xi32> }""",
    )
    places = (np.arange(64) + 2147483600) % 97
    assert_runs_like(device, text, lambda a, b: np.copyto(b, a[places]), [numbers(97), numbers(64)], [None])


@pytest.mark.parametrize("limit", [2**32 + 5, -(2**32) + 50, 30])
def test_a_wide_limit_is_compared_in_full(device, limit):
    text = function(
        "%limit: i64, %a: memref<64xi32>",
        """scf.for %i = %c0 to %c64 step %c1 {
            %wide = arith.index_cast %i : index to i64
            %below = arith.cmpi slt, %wide, %limit : i64
            %v = arith.extui %below : i1 to i32
            memref.store %v, %a[%i] : memref<64xi32> }""",
    )
    assert_runs_like(device, text, lambda n, a: np.copyto(a, np.arange(64) < n), [limit, numbers(64)], [None])


def test_code_grows_in_step_with_a_long_function():
    def lines(nests):
        nest = """affine.for %i = 0 to 99 {{ %v = affine.load %a[%i] : memref<99xf32>
            %k = arith.constant {}.5 : f32 %w = arith.mulf %v, %k : f32 affine.store %w, %a[%i] : memref<99xf32> }}"""
        text, _, warned = transformed(function("%a: memref<99xf32>", "\n".join(map(nest.format, range(nests)))))
        assert not warned
        return text.count("\n")

    assert lines(200) < 5 * lines(50)


def gather(table, places, out):
    for i in range(len(out)):
        out[i] = table[places[i]] + 1


def test_a_loop_with_a_fault_check_is_vectorized_and_reports_the_first_fault(device):
    kernel, table, places, out = spvbin.kernel(gather), numbers(10), numbers(103), numbers(103)
    assert "v4uint" in spvbin.disassemble(device._resolve(kernel, (table, places, out), None)[0])
    device.run(kernel, table, places, out)
    np.testing.assert_array_equal(out, table[places] + 1)
    places[[42, 43, 77]] = 11, 12, 13
    with pytest.raises(IndexError, match="11"):
        device.run(kernel, table, places, out)


@pytest.mark.parametrize(("rows", "columns"), [(1, 40), (9, 9)])
def test_wide_windows(device, rows, columns):
    image, weights = f"memref<{8 + rows}x{20 + columns}xi32>", f"memref<{rows}x{columns}xi32>"
    text = function(
        f"%image: {image}, %weights: {weights}, %out: memref<9x21xi32>",
        f"""affine.for %y = 0 to 9 {{ affine.for %x = 0 to 21 {{
          affine.for %r = 0 to {rows} {{ affine.for %s = 0 to {columns} {{
            %pixel = affine.load %image[%y + %r, %x + %s] : {image}
            %weight = affine.load %weights[%r, %s] : {weights}
            %old = affine.load %out[%y, %x] : memref<9x21xi32>
            %product = arith.muli %pixel, %weight : i32
            %new = arith.addi %old, %product : i32
            affine.store %new, %out[%y, %x] : memref<9x21xi32>
        }} }} }} }}""",
    )

    def reference(image, weights, out):
        out += (np.lib.stride_tricks.sliding_window_view(image, weights.shape) * weights).sum((2, 3), np.int32)

    arguments = [numbers(8 + rows, 20 + columns), numbers(rows, columns), numbers(9, 21)]
    assert_runs_like(device, text, reference, arguments, [None])


def distances(points, sources, out):
    for i in range(len(points)):
        for j in range(len(sources)):
            out[i] = 3 * out[i] + abs(points[i, 0] - sources[j, 0]) + abs(points[i, 1] - sources[j, 1])


def all_pairs(points, sources, out):
    for i in range(len(points)):
        for j in range(len(points)):
            out[i] = 3 * out[i] + abs(points[i, 0] - sources[j, 0]) + abs(points[i, 1] - sources[j, 1])


@pytest.mark.parametrize(("loops", "tile"), [(distances, 4), (all_pairs, 1)])
def test_points_that_read_the_same_elements_share_a_tile_if_they_are_many(device, loops, tile):
    kernel, (points, sources) = spvbin.kernel(loops), numbers(2, 15, 2, dtype=np.int32)
    out = np.zeros(15, np.int32)
    assert f"a tile of {tile} for each invocation" in kernel.explain(points, sources, out)
    device.run(kernel, points, sources, out)
    np.testing.assert_array_equal(out, abs(points[:, None] - sources).sum(axis=2) @ 3 ** np.arange(15)[::-1])


def doubled(x):
    return 2 * x


def column_sums(x):
    return x.sum(axis=0)


@pytest.mark.parametrize(
    ("arrays", "shape", "tile"),
    [
        (doubled, (5001, 14), "4x1"),
        (doubled, (1401, 7, 7), "4x1x1"),
        (doubled, (5001, 16), "1x4"),
        (doubled, (101, 1001), "1x4"),
        (column_sums, (20, 20001), "1"),
        (column_sums, (20, 20004), "4"),
    ],
)
def test_an_odd_axis_gets_no_tile_where_its_edge_would_cost_much(device, arrays, shape, tile):
    kernel, x = spvbin.kernel(arrays), numbers(*shape, dtype=np.float32)
    assert f"a tile of {tile} for each invocation" in kernel.explain(x)
    np.testing.assert_array_equal(device.run(kernel, x), arrays(x))
