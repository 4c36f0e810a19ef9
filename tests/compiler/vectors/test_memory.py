import itertools
import operator

import numpy as np
import pytest

from tests.compiler.kernels import build, kernel
from tests.compiler.vectors.kernels import DTYPES, Kernel, affine_map, checked, numbers, shaped, vector

MARGIN = 4


class Fenced:
    """A memref that is a view into the middle of a buffer, so that an access outside it shows."""

    def __init__(self, k, rng, shape, element="f32", dynamic=False):
        self.k = k
        outer = [-(-size // 4) * 4 + 2 * MARGIN for size in shape]
        self.actual = numbers(rng, outer, element)
        self.expected = self.actual.copy()
        self.array = self.expected[(*(slice(MARGIN, MARGIN + size) for size in shape), ...)]
        strides = [stride // self.actual.itemsize for stride in self.actual.strides]
        layout = f"strided<{strides}, offset: {MARGIN * sum(strides)}>"
        self.type = f"memref<{shaped(['?' if dynamic else size for size in shape], element)}, {layout}>"
        whole = f"memref<{shaped(outer, element)}>"
        sizes = ", ".join(k.dynamic(size) if dynamic else str(size) for size in shape)
        box = f"{[MARGIN] * len(shape)} [{sizes}] {[1] * len(shape)}"
        self.name = k.let(f"memref.subview {k.argument(self.actual, whole)}{box} : {whole} to {self.type}")

    def at(self, *indices):
        return f"{self.name}[{', '.join(indices)}]"

    def holds(self, position):
        return all(0 <= at < size for at, size in zip(position, self.array.shape, strict=True))

    def expect(self):
        self.k.expect_memory(self.actual, self.expected)


def random_index(k, rng, number):
    """`number` as a constant, as an unknown, or as a known multiple of an unknown plus a constant."""
    factor = rng.choice([0, 1, 2, 4])
    if not factor:
        return k.index(number)
    multiple = k.let(f"arith.muli {k.dynamic(number // factor)}, {k.index(factor)} : index")
    return k.let(f"arith.addi {multiple}, {k.index(number % factor)} : index")


def box(shape, bounds):
    return np.all([at < bound for at, bound in zip(np.indices(shape), bounds, strict=True)], axis=0)


def random_mask(k, rng, shape):
    mask = numbers(rng, shape, "i1")
    match rng.choice(["loaded", "dense", "constant", "created", "created", "both"]):
        case "loaded":
            return k.vector(mask), mask
        case "dense":
            return k.let(f"arith.constant dense<{str(mask.tolist()).lower()}> : {vector(mask)}"), mask
        case "constant":
            bounds = [int(rng.integers(1, size + 1)) for size in shape]
            return k.let(f"vector.constant_mask {bounds} : {vector(mask)}"), box(shape, bounds)
        case "created":
            bounds = [rng.choice([rng.integers(-1, size + 1), size, size + 3]) for size in shape]
            operands = ", ".join(random_index(k, rng, bound) for bound in bounds)
            return k.let(f"vector.create_mask {operands} : {vector(mask)}"), box(shape, bounds)
    (x, a), (y, b) = random_mask(k, rng, shape), random_mask(k, rng, shape)
    return k.let(f"arith.andi {x}, {y} : {vector(mask)}"), a & b


class Transfer:
    """A random transfer. `lanes` has each lane's position, its place in the memref, and whether its mask is set."""

    def __init__(self, k, rng, reads):
        self.element = rng.choice(["f32", "f32", "i32", "f16", "i8", "i1", "index", "f64"])
        sizes = [int(size) for size in rng.integers(1, 13, rng.choice([0, 1, 1, 2, 2, 2, 3]))]
        self.memref = Fenced(k, rng, sizes, self.element, dynamic=rng.random() < 0.5)
        followed = sorted(rng.permutation(len(sizes))[: rng.choice([0, 1, 1, 2, 2, 3])])
        dims = list(rng.permutation(followed + [None] * (reads * rng.choice([0, 0, 1]))))
        self.shape = tuple(int(rng.integers(1, 10 if len(dims) < 3 else 5)) for _ in dims)
        extents = {dim: size for dim, size in zip(dims, self.shape, strict=True) if dim is not None}
        start = [
            rng.integers(size) if dim not in extents else rng.choice([0, rng.integers(-3, size + 2)])
            for dim, size in enumerate(sizes)
        ]

        mask_shape = tuple(extents[dim] for dim in followed) or (1,)
        self.masking = rng.choice(["none", "operand", "region"]) if dims else "none"
        self.mask, mask = (
            (None, np.ones(mask_shape, bool)) if self.masking == "none" else random_mask(k, rng, mask_shape)
        )
        self.mask_type = vector(mask)

        self.lanes = []
        for position in np.ndindex(self.shape):
            offsets = dict(zip(dims, position, strict=True))
            place = tuple(first + offsets.get(dim, 0) for dim, first in enumerate(start))
            self.lanes.append((position, place, mask[tuple(offsets[dim] for dim in followed) or 0]))
        fits = [dim is None or (0 <= start[dim] <= sizes[dim] - extents[dim] and rng.random() < 0.5) for dim in dims]
        in_bounds = ", ".join(str(flag).lower() for flag in fits)
        self.place = self.memref.at(*(random_index(k, rng, first) for first in start))
        self.tail = f", {self.mask}" * (self.masking == "operand")
        self.tail += f" {{in_bounds = [{in_bounds}], permutation_map = {affine_map(len(sizes), dims)}}}"
        self.type = f"vector<{shaped(self.shape, self.element)}>"


@pytest.mark.parametrize("seed", range(60))
def test_random_transfer_reads_match_the_plain_loops(device, seed):
    rng, k = np.random.default_rng(seed), Kernel()
    t = Transfer(k, rng, reads=True)
    padding = np.array(77, DTYPES[t.element])
    others = np.full(t.shape, padding)
    operation = f"vector.transfer_read {t.place}, {k.scalar(padding, t.element)}{t.tail} : {t.memref.type}, {t.type}"
    if t.masking == "region":
        passthru = ""
        if rng.random() < 0.5:
            others = numbers(rng, t.shape, t.element)
            passthru = f", {k.vector(others, t.element)}"
        operation = f"vector.mask {t.mask}{passthru} {{ {operation} }} : {t.mask_type} -> {t.type}"
    expected = others.copy()
    for position, place, on in t.lanes:
        if on:
            expected[position] = t.memref.array[place] if t.memref.holds(place) else padding
    k.expect(k.let(operation), expected, t.element)
    k.check(device)


@pytest.mark.parametrize("seed", range(1000, 1060))
def test_random_transfer_writes_touch_only_their_lanes(device, seed):
    rng, k = np.random.default_rng(seed), Kernel()
    t = Transfer(k, rng, reads=False)
    a = numbers(rng, t.shape, t.element)
    operation = f"vector.transfer_write {k.vector(a, t.element)}, {t.place}{t.tail} : {t.type}, {t.memref.type}"
    k.do(f"vector.mask {t.mask} {{ {operation} }} : {t.mask_type}" if t.masking == "region" else operation)
    for position, place, on in t.lanes:
        if on and t.memref.holds(place):
            t.memref.array[place] = a[position]
    t.memref.expect()
    k.check(device)


@pytest.mark.parametrize("seed", range(12))
def test_masks_have_the_right_lanes_set(device, seed):
    rng, k = np.random.default_rng(seed), Kernel()
    for rank in (1, 2, 3):
        k.expect(*random_mask(k, rng, tuple(rng.integers(1, 7, rank))))
    k.expect(k.let(f"vector.create_mask {k.dynamic(seed - 5)} : vector<i1>"), np.array(seed > 5))
    k.expect(k.let(f"vector.constant_mask [{seed % 2}] : vector<i1>"), np.array(seed % 2 == 1))
    k.check(device)


@pytest.mark.parametrize("seed", range(12))
def test_a_store_that_overruns_stops_at_the_edge(device, seed):
    rng, k = np.random.default_rng(seed), Kernel()
    sizes, a = rng.integers(1, 10, 2), numbers(rng, (2, 7))
    memref = Fenced(k, rng, sizes, dynamic=seed % 2)
    row, column = rng.integers(sizes)
    place = memref.at(random_index(k, rng, row), random_index(k, rng, column))
    k.do(f"vector.store {k.vector(a)}, {place} : {memref.type}, {vector(a)}")
    inside = memref.array[row : row + 2, column : column + 7]
    inside[...] = a[: inside.shape[0], : inside.shape[1]]
    memref.expect()
    loaded = k.let(f"vector.load {place} : {memref.type}, {vector(a)}")
    where = f"{{offsets = [0, 0], sizes = {list(inside.shape)}, strides = [1, 1]}}"
    k.expect(k.let(f"vector.extract_strided_slice {loaded} {where} : {vector(a)} to {vector(inside)}"), inside)
    k.check(device)


@pytest.mark.parametrize(("lower", "step", "limit"), [(0, 4, 7), (-4, 4, 99), (-3, 2, 8), (1, 3, 6), (0, 4, -1)])
@pytest.mark.parametrize("predicate", ["slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge", "eq", "ne"])
def test_loops_and_conditions_drop_only_guards_that_cannot_fail(device, predicate, lower, step, limit):
    rng, k = np.random.default_rng(0), Kernel()
    memref, a = Fenced(k, rng, [10]), np.arange(20, 24, dtype=np.float32)
    write = f"vector.transfer_write {{}}, {memref.at('%n')} : vector<4xf32>, {memref.type}"
    k.do(f"""scf.for %n = {k.index(lower)} to {k.index(11)} step {k.index(step)} {{
      %holds = arith.cmpi {predicate}, %n, {k.index(limit)} : index
      scf.if %holds {{ {write.format(k.vector(a))} }} else {{ {write.format(k.vector(-a))} }}
    }}""")
    compare = getattr(operator, predicate[-2:])
    for i in range(lower, 11, step):
        holds = compare(i % 2**32, limit % 2**32) if predicate[0] == "u" else compare(i, limit)
        for lane in filter(lambda lane, i=i: memref.holds([i + lane]), range(4)):
            memref.array[i + lane] = a[lane] if holds else -a[lane]
    memref.expect()
    k.check(device)


def test_a_loop_that_never_runs_proves_nothing_after_it(device):
    rng, k = np.random.default_rng(0), Kernel()
    memref, a, n = Fenced(k, rng, [8]), np.arange(20, 24, dtype=np.float32), k.dynamic(-2)
    write = f"vector.transfer_write {k.vector(a)}, {memref.at(n)} : vector<4xf32>, {memref.type}"
    k.do(f"scf.for %n = {k.zero} to {n} step {k.index(1)} {{ {write} }}")
    k.do(write)
    memref.array[:2] = a[2:]
    memref.expect()
    k.check(device)


@pytest.mark.parametrize("seed", range(10))
def test_masked_loads_and_stores_skip_lanes_that_are_off(device, seed):
    rng, k = np.random.default_rng(seed), Kernel()
    shape = [(1,), (4,), (9,), (2, 6), (3, 3)][seed % 5]
    memref, a, (value, mask) = Fenced(k, rng, [4, 12]), numbers(rng, shape) + 20, random_mask(k, rng, shape)
    operands = f"{memref.at(k.index(1), random_index(k, rng, 2))}, {value}, {k.vector(a)}"
    types = f"{memref.type}, {vector(mask)}, {vector(a)}"
    window = memref.array[1 : 1 + a.size // shape[-1], 2 : 2 + shape[-1]].reshape(shape)
    k.expect(k.let(f"vector.maskedload {operands} : {types} into {vector(a)}"), np.where(mask, window, a))
    k.do(f"vector.maskedstore {operands} : {types}")
    window[mask] = a[mask]
    memref.expect()
    k.check(device)


@pytest.mark.parametrize("seed", range(10))
def test_gather_and_scatter_index_the_last_dimension(device, seed):
    rng, k = np.random.default_rng(seed), Kernel()
    shape, element = [((1,), "i32"), ((4,), "index"), ((9,), "i8"), ((2, 6), "i64"), ((3, 3), "i16")][seed % 5]
    memref, a, (value, mask) = Fenced(k, rng, [3, 20]), numbers(rng, shape) + 20, random_mask(k, rng, shape)
    steps = np.where(mask, numbers(rng, shape, element), 11).astype(DTYPES[element])
    operands = f"{memref.at(k.index(1), k.dynamic(10))}[{k.vector(steps, element)}], {value}, {k.vector(a)}"
    types = f"{memref.type}, {vector(steps, element)}, {vector(mask)}, {vector(a)}"
    gathered = np.where(mask, memref.array[1].take(10 + steps, mode="clip"), a)
    k.expect(k.let(f"vector.gather {operands} : {types} into {vector(a)}"), gathered)
    k.do(f"vector.scatter {operands} : {types}")
    for step, number in zip(steps[mask], a[mask], strict=True):
        memref.array[1, 10 + step] = number
    memref.expect()
    k.check(device)


def test_a_gather_under_vector_mask_heeds_both_masks(device):
    rng, k = np.random.default_rng(1), Kernel()
    table, a, own, outer = (
        numbers(rng, (10,)),
        np.full(9, 50, np.float32),
        numbers(rng, (9,), "i1"),
        numbers(rng, (9,), "i1"),
    )
    steps, (place, type) = rng.integers(10, size=9).astype(np.int32), k.buffer(table)
    gather = f"vector.gather {place}[{k.vector(steps)}], {k.vector(own)}, {k.vector(a)}"
    types = f"{type}, vector<9xi32>, vector<9xi1>, vector<9xf32> into vector<9xf32>"
    value = k.let(f"vector.mask {k.vector(outer)} {{ {gather} : {types} }} : vector<9xi1> -> vector<9xf32>")
    k.expect(value, np.where(own & outer, table[steps], a))
    k.check(device)


def test_an_empty_vector_mask_selects(device):
    rng, k = np.random.default_rng(1), Kernel()
    a, b, mask = numbers(rng, (2, 5)), numbers(rng, (2, 5)), numbers(rng, (2, 5), "i1")
    region = f"{{ vector.yield {k.vector(a)} : {vector(a)} }}"
    value = k.let(f"vector.mask {k.vector(mask)}, {k.vector(b)} {region} : {vector(mask)} -> {vector(a)}")
    k.expect(value, np.where(mask, a, b))
    k.check(device)


@pytest.mark.parametrize("seed", range(6))
def test_expandload_and_compressstore_pack_each_row(device, seed):
    rng, k = np.random.default_rng(seed), Kernel()
    shape = [(1,), (9,), (2, 6)][seed % 3]
    memref, a, (value, mask) = Fenced(k, rng, [3, 12]), numbers(rng, shape) + 20, random_mask(k, rng, shape)
    operands = f"{memref.at(k.index(1), k.dynamic(2))}, {value}, {k.vector(a)}"
    types = f"{memref.type}, {vector(mask)}, {vector(a)}"
    expanded = a.copy()
    for row, (out, on) in enumerate(zip(np.atleast_2d(expanded), np.atleast_2d(mask), strict=True)):
        packed = memref.array[1 + row, 2 : 2 + on.sum()]
        out[on], packed[...] = packed.copy(), out[on]
    k.expect(k.let(f"vector.expandload {operands} : {types} into {vector(a)}"), expanded)
    k.do(f"vector.compressstore {operands} : {types}")
    memref.expect()
    k.check(device)


@pytest.mark.parametrize("inner", [(1,), (2,), (4,), (7,), (8,), (2, 3), (2, 2, 4)])
def test_memrefs_hold_vectors_of_any_shape(device, inner):
    rng, k = np.random.default_rng(0), Kernel()
    memory, padding = numbers(rng, (5, *inner)), numbers(rng, inner) + 30
    expected, element = memory.copy(), vector(padding)
    type = f"memref<?x{element}>"
    name, one, three = k.argument(memory, type), k.dynamic(1), k.dynamic(3)
    rows = np.stack([*memory[3:], padding])
    value = k.let(f"vector.transfer_read {name}[{three}], {k.vector(padding)} : {type}, {vector(rows)}")
    k.expect(value, rows)
    dialect, types = ("vector", f"{type}, {element}") if len(inner) <= 1 else ("memref", type)
    first, second = k.let(f"memref.load {name}[{one}] : {type}"), k.let(f"{dialect}.load {name}[{three}] : {types}")
    k.do(f"{dialect}.store {first}, {name}[{k.zero}] : {types}")
    k.do(f"memref.store {second}, {name}[{one}] : {type}")
    k.do(f"vector.transfer_write {value}, {name}[{k.index(4)}] : {vector(rows)}, {type}")
    k.expect_memory(memory, expected[[1, 3, 2, 3, 3]])
    k.check(device)


def test_type_cast_views_a_memref_as_one_vector(device):
    k, memory = Kernel(), np.arange(18, dtype=np.float32).reshape(3, 6)
    type = "memref<vector<3x6xf32>>"
    cast = k.let(f"vector.type_cast {k.argument(memory, 'memref<3x6xf32>')} : memref<3x6xf32> to {type}")
    value = k.let(f"memref.load {cast}[] : {type}")
    k.do(f"memref.store {k.let(f'arith.mulf {value}, {value} : vector<3x6xf32>')}, {cast}[] : {type}")
    k.expect_memory(memory, memory * memory)
    k.check(device)


def test_memrefs_hold_vectors_of_rank_zero(device):
    k, memory, type = Kernel(), np.float32([1, 2, 3]), "memref<3xvector<f32>>"
    name = k.argument(memory, type)
    k.do(f"memref.store {k.let(f'memref.load {name}[{k.dynamic(2)}] : {type}')}, {name}[{k.zero}] : {type}")
    k.expect_memory(memory, np.float32([3, 2, 3]))
    k.check(device)


@pytest.mark.parametrize("type", ["memref<3x10xf32>", "memref<?x?xf32>"])
@pytest.mark.parametrize("factor", [1, 2, 4])
def test_a_tile_is_right_wherever_it_crosses_an_edge(device, type, factor):
    module = checked(
        f"%a: {type}, %b: {type}, %tile: memref<2x6xf32>, %row: index, %step: index",
        f"""%pad = arith.constant -1.0 : f32
        %column = arith.muli %step, %c{factor} : index
        %v = vector.transfer_read %a[%row, %column], %pad : {type}, vector<2x6xf32>
        vector.store %v, %tile[%c0, %c0] : memref<2x6xf32>, vector<2x6xf32>
        vector.transfer_write %v, %b[%row, %column] : vector<2x6xf32>, {type}""",
    )
    a = np.arange(1, 31, dtype=np.float32).reshape(3, 10)
    padded = np.pad(a, 20, constant_values=-1)
    for row, column in itertools.product(range(-2, 4), range(-8, 13, factor)):
        b, tile, window = np.zeros_like(a), np.zeros((2, 6), np.float32), np.s_[20 + row :, 20 + column :]
        device.run(module, a, b, tile, row, column // factor, groups=1)
        covered = np.zeros_like(padded)
        covered[window][:2, :6] = 1
        np.testing.assert_array_equal(tile, padded[window][:2, :6])
        np.testing.assert_array_equal(b, a * covered[20:-20, 20:-20])


@pytest.mark.parametrize("length", [1, 3, 4, 6])
def test_type_cast_views_a_vector_as_rows(device, length):
    k, memory = Kernel(), np.arange(6 * length, dtype=np.float32).reshape(2, 3, length)
    whole, rows = f"memref<{vector(memory)}>", f"memref<2x3xvector<{length}xf32>>"
    cast = k.let(f"vector.type_cast {k.argument(memory, whole)} : {whole} to {rows}")
    row = k.let(f"memref.load {cast}[{k.dynamic(1)}, {k.index(2)}] : {rows}")
    k.do(f"memref.store {row}, {cast}[{k.zero}, {k.dynamic(1)}] : {rows}")
    expected = memory.copy()
    expected[0, 1] = memory[1, 2]
    k.expect_memory(memory, expected)
    k.check(device)


def test_a_lane_of_a_mask_covers_a_whole_vector_element(device):
    k, memory, mask = Kernel(), np.arange(18, dtype=np.float32).reshape(3, 6), np.array([True, False, True])
    type, others = "memref<3xvector<6xf32>>", -memory
    read = (
        f"vector.transfer_read {k.argument(memory, type)}[{k.zero}], {k.vector(memory[0])} : {type}, {vector(memory)}"
    )
    value = k.let(f"vector.mask {k.vector(mask)}, {k.vector(others)} {{ {read} }} : vector<3xi1> -> {vector(memory)}")
    k.expect(value, np.where(mask[:, None], memory, others))
    k.check(device)


@pytest.mark.parametrize("seed", range(20))
def test_an_access_that_is_a_loop_gives_the_same(device, monkeypatch, seed):
    monkeypatch.setattr("spvbin.compiler.passes.vectors.guards._MAX_BRANCHING_LANES", 0)
    test_random_transfer_reads_match_the_plain_loops(device, seed)
    test_random_transfer_writes_touch_only_their_lanes(device, 1000 + seed)
    test_a_store_that_overruns_stops_at_the_edge(device, seed)
    test_masked_loads_and_stores_skip_lanes_that_are_off(device, seed)


@pytest.mark.parametrize(("size", "start"), [(12, 0), (12, 31), (32, 20), (32, -3)])
def test_a_large_guarded_transfer_has_no_branch_for_each_lane(device, size, start):
    body = f"""%pad = arith.constant -1.0 : f32
        %v = vector.transfer_read %a[%at, %at], %pad : memref<?x?xf32>, vector<{size}x{size}xf32>
        vector.transfer_write %v, %b[%c0, %c0] : vector<{size}x{size}xf32>, memref<?x?xf32>"""
    module = build(kernel("%a: memref<?x?xf32>, %b: memref<?x?xf32>, %at: index", body))
    a, b = np.arange(1600, dtype=np.float32).reshape(40, 40), np.zeros((size, size - 1), np.float32)
    device.run(module, a, b, start, groups=1)
    np.testing.assert_array_equal(b, np.pad(a, 40, constant_values=-1)[40 + start :, 40 + start :][:size, : size - 1])
    assert len(module.find("OpSelectionMerge")) < 8


def test_large_transfers_of_several_sizes_share_their_private_memory(device, monkeypatch):
    monkeypatch.setattr("spvbin.compiler.passes.flatten.memories.MAX_PRIVATE_BYTES", 800)
    copies = (
        f"""%v{size} = vector.transfer_read %a[%c0], %pad : memref<?xf64>, vector<{size}xf64>
        vector.transfer_write %v{size}, %b[%c0] : vector<{size}xf64>, memref<?xf64>"""
        for size in (80, 100, 90)
    )
    body = "\n".join(["%pad = arith.constant -1.0 : f64", *copies])
    a, b = np.arange(85.0), np.zeros(110)
    device.run(build(kernel("%a: memref<?xf64>, %b: memref<?xf64>", body)), a, b, groups=1)
    np.testing.assert_array_equal(b, [*a, *[-1] * 15, *[0] * 10])
