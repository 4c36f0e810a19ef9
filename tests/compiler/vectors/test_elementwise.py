import numpy as np
import pytest

from tests.compiler.vectors.kernels import Kernel, numbers, vector

SHAPES = [(), (1,), (3,), (9,), (2, 7), (2, 1, 4)]


@pytest.mark.parametrize("shape", SHAPES)
def test_arithmetic_applies_to_every_lane(device, shape):
    rng, k = np.random.default_rng(0), Kernel()
    a, b, c = (numbers(rng, shape) for _ in range(3))
    x, y, z, type = k.vector(a), k.vector(b), k.vector(c), vector(a)
    k.expect(k.let(f"vector.fma {x}, {y}, {z} : {type}"), a * b + c)
    k.expect(k.let(f"math.absf {x} : {type}"), np.abs(a))
    k.expect(k.let(f"arith.fptosi {x} : {type} to {vector(a, 'i64')}"), a.astype(np.int64))
    less = k.let(f"arith.cmpf olt, {x}, {y} : {type}")
    k.expect(less, a < b)
    k.expect(k.let(f"arith.select {less}, {x}, {z} : {vector(a < b)}, {type}"), np.where(a < b, a, c))
    k.expect(k.let(f"arith.select {k.scalar(False)}, {x}, {z} : {type}"), c)
    k.check(device)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_operation_may_have_several_results(device, shape):
    rng, k = np.random.default_rng(0), Kernel()
    a, b = (np.array(rng.integers(0, 2**32, shape), np.uint64) for _ in range(2))
    x, y = (k.vector(n.astype(np.int32)) for n in (a, b))
    low, high = k.let(f"arith.mului_extended {x}, {y} : {vector(a, 'i32')}", 2)
    k.expect(low, (a * b).astype(np.int32))
    k.expect(high, (a * b >> 32).astype(np.int32))
    total, carry = k.let(f"arith.addui_extended {x}, {y} : {vector(a, 'i32')}, {vector(a, 'i1')}", 2)
    k.expect(total, (a + b).astype(np.int32))
    k.expect(carry, a + b >= 2**32)
    k.check(device)


def test_constants_keep_every_lane(device):
    k = Kernel()
    table = np.array([[1, 2, 3, 4, 5], [7, 7, 7, 7, -0.5]], np.float16)
    k.expect(k.let(f"arith.constant dense<{table.tolist()}> : {vector(table)}"), table)
    k.expect(k.let("arith.constant dense<-3> : vector<2x6xi8>"), np.full((2, 6), -3, np.int8))
    k.expect(k.let("arith.constant dense<[true, false, false]> : vector<3xi1>"), np.array([True, False, False]))
    k.expect(k.let("arith.constant dense<2.5> : vector<f64>"), np.array(2.5))
    k.check(device)


def test_a_poison_vector_can_be_filled_in(device):
    k, a = Kernel(), np.arange(5, dtype=np.int32)
    value, row = k.let("ub.poison : vector<2x5xi32>"), k.vector(a)
    for number in range(2):
        value = k.let(f"vector.insert {row}, {value}[{k.dynamic(number)}] : vector<5xi32> into vector<2x5xi32>")
    k.expect(value, np.stack([a, a]))
    k.check(device)


def test_subgroup_operations_take_long_vectors(device):
    k, a = Kernel(), np.arange(6, dtype=np.float32)
    value, zero, one = k.vector(a), k.scalar(np.int32(0)), k.scalar(np.int32(1))
    k.expect(k.let(f"gpu.subgroup_reduce add {value} : (vector<6xf32>) -> vector<6xf32>"), a)
    shuffled, valid = k.let(f"gpu.shuffle idx {value}, {zero}, {one} : vector<6xf32>", 2)
    k.expect(shuffled, a)
    k.expect(valid, np.array(True), scalar=True)
    k.expect(k.let(f"gpu.subgroup_broadcast {value}, specific_lane {zero} : vector<6xf32>"), a)
    k.expect(k.let(f"gpu.rotate {value}, 0, 1 : vector<6xf32>", 2)[0], a)
    k.check(device)


@pytest.mark.parametrize("shape", [(), (4,), (2, 7)])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_control_flow_carries_vectors(device, shape, count):
    rng, k = np.random.default_rng(count), Kernel()
    a, b = numbers(rng, shape), numbers(rng, shape)
    x, y, type, n, one = k.vector(a), k.vector(b), vector(a), k.dynamic(count), k.index(1)
    looped = k.let(
        f"""scf.for %n = {k.zero} to {n} step {one} iter_args(%p = {x}, %last = {n}, %q = {y})
            -> ({type}, index, {type}) {{
          %sum = arith.addf %p, %q : {type}
          scf.yield %q, %n, %sum : {type}, index, {type}
        }}""",
        3,
    )
    p, q = a, b
    for _ in range(count):
        p, q = q, p + q
    k.expect(looped[0], p)
    k.expect(looped[2], q)
    repeated = k.let(
        f"""scf.while (%n = {k.zero}, %p = {x}) : (index, {type}) -> ({type}, index) {{
          %more = arith.cmpi slt, %n, {n} : index
          scf.condition(%more) %p, %n : {type}, index
        }} do {{
        ^body(%p: {type}, %n: index):
          %next = arith.addi %n, {one} : index
          %sum = arith.addf %p, {y} : {type}
          scf.yield %next, %sum : index, {type}
        }}""",
        2,
    )
    k.expect(repeated[0], a + b * count)
    first, second = (f"{{ scf.yield {value} : {type} }}" for value in (x, y))
    k.expect(k.let(f"scf.if {k.scalar(count == 1)} -> {type} {first} else {second}"), a if count == 1 else b)
    k.expect(k.let(f"scf.index_switch {n} -> {type} case 3 {first} default {second}"), a if count == 3 else b)
    k.check(device)


def test_a_piece_put_together_in_a_branch_is_not_used_after_it(device):
    k, a = Kernel(), np.arange(16, dtype=np.float32).reshape(4, 4)
    value, type = k.vector(a), vector(a)
    turned = k.let(f"vector.transpose {value}, [1, 0] : {type} to {type}")
    branches = f"{{ scf.yield {turned} : {type} }} else {{ scf.yield {value} : {type} }}"
    chosen = k.let(f"scf.if {k.scalar(False)} -> {type} {branches}")
    k.expect(k.let(f"arith.subf {chosen}, {turned} : {type}"), a - a.T)
    k.check(device)
