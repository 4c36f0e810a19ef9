from functools import reduce

import numpy as np
import pytest

from tests.compiler.vectors.kernels import Kernel, affine_map, numbers, vector


def on(view, function):
    """`function`, with integers read as signed ("i") or unsigned ("u"). As signed, an `i1` that is set is -1."""

    def combine(a, b):
        a, b = np.asarray(a), np.asarray(b)
        if a.dtype == bool:
            sign = -1 if view == "i" else 1
            return function(a * sign, b * sign) % 2 == 1
        return function(a.view(f"{view}{a.itemsize}"), b.view(f"{view}{a.itemsize}")).view(a.dtype)

    return combine


INTEGER_KINDS = {
    "add": on("u", np.add),
    "mul": on("u", np.multiply),
    "and": on("u", np.bitwise_and),
    "or": on("u", np.bitwise_or),
    "xor": on("u", np.bitwise_xor),
    "minui": on("u", np.minimum),
    "maxui": on("u", np.maximum),
    "minsi": on("i", np.minimum),
    "maxsi": on("i", np.maximum),
}
FLOAT_KINDS = {
    "add": np.add,
    "mul": np.multiply,
    "minnumf": np.fmin,
    "maxnumf": np.fmax,
    "minimumf": np.minimum,
    "maximumf": np.maximum,
}


def kinds(element):
    return FLOAT_KINDS if element.startswith("f") else INTEGER_KINDS


def masked(k, mask, operation, type):
    return k.let(f"vector.mask {k.vector(mask)} {{ {operation} }} : {vector(mask)} -> {type}")


@pytest.mark.parametrize("element", ["i1", "i8", "i32", "index", "f32", "f64"])
@pytest.mark.parametrize("shape", [(), (3,), (11,)])
@pytest.mark.usefixtures("current_driver")
def test_reduction_has_every_kind(device, element, shape):
    rng = np.random.default_rng(3)
    a, start, mask = numbers(rng, shape, element), numbers(rng, (), element), numbers(rng, shape, "i1")
    mask.flat[0] = True
    k = Kernel()
    for kind, combine in kinds(element).items():
        value, first, types = k.vector(a, element), k.scalar(start, element), f"{vector(a, element)} into {element}"
        bare, started = (
            f"vector.reduction <{kind}>, {value} : {types}",
            f"vector.reduction <{kind}>, {value}, {first} : {types}",
        )
        k.expect(k.let(bare), reduce(combine, a.flat), element, scalar=True)
        k.expect(k.let(started), reduce(combine, a.flat, start), element, scalar=True)
        if shape:
            k.expect(masked(k, mask, bare, element), reduce(combine, a[mask]), element, scalar=True)
            k.expect(masked(k, mask & False, started, element), start, element, scalar=True)
    k.check(device)


def test_a_nan_is_dropped_or_kept_as_the_kind_says(device):
    k, a = Kernel(), np.array([3, 1, np.nan, 4, 1, 5, 9, 2, 6], np.float32)
    value = k.vector(a)
    for kind in ("minnumf", "maxnumf", "minimumf", "maximumf"):
        operation = f"vector.reduction <{kind}>, {value} : vector<9xf32> into f32"
        k.expect(k.let(operation), FLOAT_KINDS[kind].reduce(a), scalar=True)
        k.expect(masked(k, a > 3, operation, "f32"), FLOAT_KINDS[kind].reduce(a[a > 3]), scalar=True)
    k.check(device)


def test_a_float_sum_keeps_its_order(device):
    rng, k = np.random.default_rng(4), Kernel()
    a = (rng.normal(size=(2, 16)) * 10.0 ** rng.integers(-3, 6, (2, 16))).astype(np.float32)
    start = np.float32(1e4)
    assert reduce(np.add, a[0], start) != a[0].reshape(4, 4).sum(0).sum() + start
    first = k.scalar(start)
    row = k.let(f"vector.reduction <add>, {k.vector(a[0])}, {first} : vector<16xf32> into f32")
    k.expect(row, reduce(np.add, a[0], start), scalar=True)
    everything = k.let(f"vector.multi_reduction <add>, {k.vector(a)}, {first} [0, 1] : {vector(a)} to f32")
    k.expect(everything, reduce(np.add, a.flat, start), scalar=True)
    k.check(device)


@pytest.mark.parametrize("dims", [[], [0], [1], [2], [0, 1], [2, 0], [0, 1, 2]])
@pytest.mark.parametrize(("element", "kind"), [("f32", "add"), ("f16", "maxnumf"), ("i32", "minui"), ("i64", "mul")])
def test_multi_reduction_takes_any_dimensions(device, dims, element, kind):
    rng, k, combine = np.random.default_rng(5), Kernel(), kinds(element)[kind]
    a, mask = numbers(rng, (2, 3, 9), element), numbers(rng, (2, 3, 9), "i1")
    start = numbers(rng, np.delete(a.shape, dims), element)
    scalar = not start.shape
    first, type = (k.scalar(start), element) if scalar else (k.vector(start), vector(start))
    operation = f"vector.multi_reduction <{kind}>, {k.vector(a)}, {first} {dims} : {vector(a)} to {type}"
    for value, chosen in ((k.let(operation), mask | True), (masked(k, mask, operation, type), mask)):
        expected = start.copy()
        for position in np.argwhere(chosen):
            kept = tuple(np.delete(position, dims))
            expected[kept] = combine(expected[kept], a[tuple(position)])
        k.expect(value, expected, scalar=scalar)
    k.check(device)


@pytest.mark.parametrize(("shape", "along"), [((6,), 0), ((3, 5), 0), ((3, 5), 1), ((2, 3, 4), 1)])
def test_scan_is_inclusive_or_starts_from_the_initial_value(device, shape, along):
    rng, k = np.random.default_rng(6), Kernel()
    a, start = numbers(rng, shape, "i32"), numbers(rng, np.delete(shape, along), "i32")
    inclusive = a.cumsum(along, np.int32)
    for flag, expected in (("true", inclusive), ("false", inclusive - a + np.expand_dims(start, along))):
        how = f"{{inclusive = {flag}, reduction_dim = {along}}}"
        totals, last = k.let(
            f"vector.scan <add>, {k.vector(a)}, {k.vector(start)} {how} : {vector(a)}, {vector(start)}", 2
        )
        k.expect(totals, expected)
        k.expect(last, expected.take(-1, along))
    k.check(device)


@pytest.mark.parametrize(("element", "kind"), [("f32", "add"), ("f32", "minimumf"), ("i32", "add"), ("i16", "xor")])
@pytest.mark.parametrize("right", [(), (1,), (6,)])
def test_outer_product_joins_its_accumulator(device, element, kind, right):
    rng, k = np.random.default_rng(7), Kernel()
    a, b, c = (numbers(rng, shape, element) for shape in ((5,), right, (5, *right)))
    mask, product = numbers(rng, c.shape, "i1"), np.multiply.outer(a, b)
    operands = f"{k.vector(a)}, {k.vector(b) if right else k.scalar(b)}"
    types = f"{vector(a)}, {vector(b) if right else element}"
    operation = f"vector.outerproduct {operands}, {k.vector(c)} {{kind = #vector.kind<{kind}>}} : {types}"
    k.expect(k.let(f"vector.outerproduct {operands} : {types}"), product)
    k.expect(k.let(operation), kinds(element)[kind](c, product))
    k.expect(masked(k, mask, operation, vector(c)), np.where(mask, kinds(element)[kind](c, product), c))
    k.check(device)


@pytest.mark.parametrize(
    ("formula", "narrow", "element", "kind"),
    [
        ("ik,kj->ij", "f32", "f32", "add"),
        ("ki,jk->ji", "f16", "f32", "add"),
        ("ik,k->i", "i8", "i32", "add"),
        ("j,j->", "f32", "f32", "add"),
        ("ij,ji->", "i32", "i32", "maxsi"),
        ("bik,bkj->bij", "f64", "f64", "add"),
        ("kbi,bkj->ji", "f32", "f32", "maxnumf"),
    ],
)
def test_contract_matches_the_plain_loops(device, formula, narrow, element, kind):
    rng, k = np.random.default_rng(8), Kernel()
    terms = formula.replace("->", ",").split(",")
    sizes = {name: size for name, size in {"k": 3, "i": 5, "b": 2, "j": 6}.items() if name in formula}
    a, b, c = (
        numbers(rng, [sizes[n] for n in term], t) for term, t in zip(terms, (narrow, narrow, element), strict=True)
    )
    a *= 9  # So that a product of i8 overflows unless it is widened first.
    mask = numbers(rng, list(sizes.values()), "i1")
    maps = ", ".join(affine_map(len(sizes), map(list(sizes).index, term)) for term in terms)
    iterators = ", ".join('"parallel"' if name in terms[2] else '"reduction"' for name in sizes)
    start, type = (k.vector(c), vector(c)) if c.shape else (k.scalar(c), element)
    operation = (
        f"vector.contract {{indexing_maps = [{maps}], iterator_types = [{iterators}], kind = #vector.kind<{kind}>}} "
        f"{k.vector(a)}, {k.vector(b)}, {start} : {vector(a)}, {vector(b)} into {type}"
    )
    for value, chosen in ((k.let(operation), mask | True), (masked(k, mask, operation, type), mask)):
        expected = c.copy()
        for point in np.argwhere(chosen):
            left, right, out = (tuple(point[list(sizes).index(name)] for name in term) for term in terms)
            expected[out] = kinds(element)[kind](expected[out], a[left].astype(c.dtype) * b[right])
        k.expect(value, expected, scalar=not c.shape)
    k.check(device)
