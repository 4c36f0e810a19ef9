"""Whatever `Facts` says of a random program of 5-bit integers holds on every run of it."""

import itertools
import operator
import random
from collections import defaultdict

import pytest

from spvbin.abi.expr import AffineExpr
from spvbin.abi.types import I1, I32, INDEX, IntegerType
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.ir.core import Block, Value
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr, values_in

NARROW, SMALL, WIDE = IntegerType(3), IntegerType(5), IntegerType(8)


def wrap(number, width):
    return (number + 2 ** (width - 1)) % 2**width - 2 ** (width - 1)


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


SIGNED = {"addi": operator.add, "subi": operator.sub, "muli": operator.mul, "minsi": min, "maxsi": max}
SIGNED |= {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor, "shli": operator.lshift}
SIGNED |= {"shrsi": operator.rshift, "floordivsi": operator.floordiv, "ceildivsi": lambda a, b: -(-a // b)}
SIGNED |= {"divsi": truncated, "remsi": lambda a, b: a - b * truncated(a, b), "extsi": int, "trunci": int}
SIGNED |= {"select": lambda condition, a, b: a if condition else b}
UNSIGNED = {"minui": min, "maxui": max, "shrui": operator.rshift, "divui": operator.floordiv, "remui": operator.mod}
UNSIGNED |= {"ceildivui": lambda a, b: -(-a // b), "extui": int}
BINARY = ["addi", "subi"] * 4 + ["muli", "minsi", "maxsi", "andi"] * 2 + ["ori", "xori", "minui", "maxui"]
DIVISIONS = ["floordivsi", "ceildivsi", "divsi", "remsi", "divui", "remui", "ceildivui"]
PARTS = ["div", "rem"]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]


class Author(Emitter):
    def __init__(self, seed):
        super().__init__(None, Block([Value(SMALL), Value(SMALL)]))
        self.random = random.Random(seed)
        self.statements(list(self.block.arguments), depth=3)

    def operand(self, values):
        rng = self.random
        return (
            self.constant(rng.choice([0, 1, 2, 3, 4, 7, -1, -4, 15]), SMALL)
            if rng.random() < 0.35
            else rng.choice(values)
        )

    def condition(self, values):
        rng = self.random
        test = self.cmpi(rng.choice(PREDICATES), rng.choice(values), self.operand(values))
        if (choice := rng.random()) < 0.15:
            return self.cmpi("eq", self.arith("andi", rng.choice(values), 3), rng.randrange(2))
        if choice < 0.35:
            return self.arith(rng.choice(["andi", "ori"]), test, self.condition(values))
        if choice < 0.45:
            return self.select(test, self.condition(values), self.constant(rng.randrange(2), I1))
        return self.arith("xori", test, 1) if choice < 0.55 else test

    def expression(self, values):
        rng = self.random
        left, right = rng.choice(values), self.operand(values)
        match rng.randrange(10):
            case 0:
                return self.select(self.condition(values), left, right)
            case 1:
                return self.arith(rng.choice(["shli", "shrsi", "shrui"]), left, rng.randrange(5))
            case 2:
                return self.arith(rng.choice(DIVISIONS), left, rng.choice([1, 2, 3, 4, self.arith("maxsi", right, 1)]))
            case 3:
                wide = (self.value(f"arith.ext{rng.choice('su')}i", [value], WIDE) for value in (left, right))
                return self.value("arith.trunci", [self.arith(rng.choice(BINARY), *wide)], SMALL)
            case 4 if rng.random() < 0.3:
                return self.value(f"arith.ext{rng.choice('su')}i", [self.value("arith.trunci", [left], NARROW)], SMALL)
            case 5 if rng.random() < 0.4:
                divisor = self.arith("maxsi", right, 1)
                return self.arith("subi", *(self.arith(name + rng.choice("su") + "i", left, divisor) for name in PARTS))
        return self.arith(rng.choice(BINARY), left, right)

    def statements(self, values, depth):
        rng, values = self.random, list(values)
        for _ in range(rng.randint(2, 4)):
            values.append(self.expression(values))
        if depth and rng.random() < 0.6:
            self.if_(self.condition(values), *[lambda: self.statements(values, depth - 1)] * 2)
        elif depth:
            steps = [self.constant(step, SMALL) for step in (1, 1, 2, 3, 4)] + [self.arith("maxsi", values[0], 1)]
            bounds = self.operand(values), self.operand(values), rng.choice(steps)
            self.for_(*bounds, [], lambda counter: self.statements([*values, counter, counter], max(depth - 2, 0)))
            self.block.operations[-1].attributes |= {"unsignedCmp": True} if rng.random() < 0.2 else {}


def run(block, numbers, states):
    """Adds, for each block, the numbers of all values at the end of each of its runs."""
    for op in block.operations:
        name, operands = op.name.partition(".")[2], [numbers[operand] for operand in op.operands]
        unsigned = [number % 2**value.type.width for number, value in zip(operands, op.operands, strict=True)]
        if name == "if":
            run(op.blocks[0 if operands[0] else 1], dict(numbers), states)
        elif name == "for":
            for counter in range(*(unsigned if op.get("unsignedCmp") else operands)):
                run(op.body, numbers | {op.body.arguments[0]: wrap(counter, SMALL.width)}, states)
        elif name == "cmpi":
            compare = getattr(operator, op["predicate"][-2:])
            numbers[op.result] = -compare(*(unsigned if op["predicate"][0] == "u" else operands))
        elif name != "yield":
            exact = op["value"].value if name == "constant" else SIGNED[name](*operands) if name in SIGNED else None
            numbers[op.result] = wrap(UNSIGNED[name](*unsigned) if exact is None else exact, op.result.type.width)
    states[block].append(numbers)


@pytest.mark.parametrize("seed", range(16))
def test_every_claim_holds_on_every_run(seed):
    top, facts, states, rng = Author(seed).block, Facts(), defaultdict(list), random.Random(seed)
    facts.read(top.operations)
    for pair in itertools.product(range(-16, 16), repeat=2):
        run(top, dict(zip(top.arguments, pair, strict=True)), states)

    for block, runs in states.items():
        runs = rng.sample(runs, min(len(runs), 1024))

        def numbers(expr, runs=runs):
            values = values_in(expr)
            cases = {tuple(state[value] for value in values) for state in runs}
            return {expr.evaluate(dict(zip(values, case, strict=True)).__getitem__) for case in cases}

        values = [value for value in runs[0] if value.type != I1]
        with facts.at(block.operations[0]):
            for value in values:
                own, (low, high) = AffineExpr.of(value), facts.interval(value)
                assert low <= min(numbers(own)) <= max(numbers(own)) <= high
                assert numbers(facts[value] - own) == {0}
                for congruent in facts.polynomial(value), facts.expanded(value):
                    assert all(number % 2**value.type.width == 0 for number in numbers(congruent - own))
                assert numbers(facts.with_constants(own) - own) == {0}
                cases = facts.cases(value) or [[]]
                for state in runs[:50]:
                    assert any(all(fact.evaluate(state.get) >= 0 for fact in case) for case in cases)
            assert not any(0 in numbers(expr) for expr in facts.nonzero)
            for fact in facts.about(map(AffineExpr.of, values), limits=True):
                assert min(numbers(fact)) >= 0, fact
            for _ in range(12):
                first, second, third = (facts[rng.choice(values)] for _ in range(3))
                expr = rng.choice([first, first - second, first - second, first + second, first * second - third])
                expr = rng.choice([expr, expr, expr % 3 - second, expr.ceildiv(2)])
                seen, (low, high), divisor = numbers(expr), facts.bounds(expr), facts.divisor(expr)
                assert low <= min(seen) and max(seen) <= high
                assert all(number % divisor == 0 if divisor else number == 0 for number in seen)
                assert not facts.proves(expr - min(seen) - 1)
                bound = facts.upper_bound(expr, top.arguments.__contains__)
                assert bound is None or min(numbers(bound - expr)) >= 0
                assert (quotient := facts.quotient(expr, 4)) is None or numbers(quotient * 4 - expr) == {0}


def nest(type, depth):
    """Loops in which each counter is below the one before, and the first below `n`; and the innermost operation."""
    emit = Emitter(None)
    values = [Value(type)]

    def body(counter=None):
        values.extend(filter(None, [counter]))
        if len(values) <= depth:
            emit.for_(emit.constant(0, type), values[-1], emit.constant(1, type), [], body)
        else:
            values.append(emit.arith("addi", counter, depth))

    body()
    facts = Facts()
    facts.read(emit.block.operations)
    return facts, values


@pytest.mark.parametrize("type", [INDEX, I32, SMALL])
def test_orders_chain_and_show_that_a_sum_cannot_wrap(type):
    facts, (n, i, j, total) = nest(type, 2)
    assert facts.proves(as_expr(n) - as_expr(j) - 2) and not facts.proves(as_expr(n) - as_expr(j) - 3)
    assert facts[total] == as_expr(j) + 2
    assert facts.proves(as_expr(n) * as_expr(n) - 1 - (as_expr(i) * as_expr(n) + as_expr(j)))


def test_data_may_wrap_unless_the_source_says_otherwise():
    emit, base = Emitter(None), Value(I32)
    plain = emit.arith("addi", base, 1)
    marked = emit.value("arith.addi", plain.definition.operands, overflowFlags=frozenset(["nsw"]))
    facts = Facts()
    assert (facts[plain], facts[marked]) == (as_expr(plain), as_expr(base) + 1)
    assert not facts.proves(facts[plain] - as_expr(base))


def test_a_condition_holds_only_in_its_scope():
    emit, n, facts = Emitter(None), Value(INDEX), Facts()
    with facts.scope():
        facts.assume_condition(emit.cmpi("eq", emit.arith("andi", n, 3), 0), True)
        facts.assume_condition(emit.cmpi("sle", n, 0), False)
        assert (facts.divisor(as_expr(n) * 3), facts.bounds(as_expr(n)).low) == (12, 4)
    assert (facts.divisor(as_expr(n) * 3), facts.bounds(as_expr(n)).low) == (3, -(2**31))


def test_a_long_chain_needs_no_deep_recursion():
    emit = Emitter(None)
    value = first = emit.arith("andi", Value(I32), 15)
    for _ in range(3000):
        value = emit.arith("addi", value, 1)
    facts = Facts()
    assert facts[value] - facts[first] == AffineExpr.of(3000)


def test_a_chain_of_selections_needs_no_deep_recursion():
    emit, value = Emitter(None), Value(I32)
    for _ in range(400):
        value = emit.select(emit.cmpi("slt", value, 5), emit.constant(7, I32), 9)
    assert Facts()[value] == AffineExpr.of(9)


def test_a_sum_of_many_unknowns_stands_for_itself():
    emit, value, facts = Emitter(None), Value(I32), Facts()
    for _ in range(60):
        value = emit.arith("addi", value, Value(I32))
    assert facts[value] == as_expr(value)


def test_each_result_of_a_branch_has_the_interval_of_its_own_type():
    emit, values = Emitter(None), [Value(NARROW), Value(WIDE)]
    _, wide = emit.if_(Value(I1), lambda: values, lambda: values)
    assert Facts().interval(wide) == (-128, 127)
