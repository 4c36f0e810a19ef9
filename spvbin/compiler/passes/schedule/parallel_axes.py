"""Draws parallel axes out of a block, one at a time.

An axis is a *cut* through the block: a set of loops, at any depth, whose iterations are assigned to the same
points so that every dependence stays at one point. What leads to those loops (outer loops, branches, the values
they need) is repeated at every point, and each other statement is given to a single point. So one step fuses
neighbouring nests, shifts them against each other, and moves an inner loop outside a sequential one.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from math import inf
from typing import NamedTuple

from spvbin.abi.expr import AffineExpr, total
from spvbin.abi.types import INDEX
from spvbin.compiler.analysis.accesses import Access, Memories
from spvbin.compiler.analysis.arithmetic import RING
from spvbin.compiler.analysis.dependence import Assignment, Conflict, Dependences
from spvbin.compiler.analysis.facts import Facts
from spvbin.compiler.analysis.independence import is_promised, shared_accesses
from spvbin.compiler.analysis.intervals import MAX_INDEX, Interval
from spvbin.compiler.analysis.nests import depth, is_heavy
from spvbin.compiler.ir.accessors import ForLoop
from spvbin.compiler.ir.core import Block, Operation, Value, defined_in, used_in, yielding
from spvbin.compiler.ir.effects import BRANCHES_AND_LOOPS, LOOPS
from spvbin.compiler.ir.emitter import Emitter
from spvbin.compiler.ir.indexing import as_expr, compute, values_in
from spvbin.compiler.ir.rewriter import Replacement, Rewriter
from spvbin.compiler.passes.tile.band import Axis, Band, holder_of
from spvbin.compiler.passes.tile.references import references

_MAX_AXES = 8
_MAX_ATTEMPTS = 4
_NEARBY = 64


class Obstacle(NamedTuple):
    """Why a loop stays in order."""

    loop: Operation
    cause: Conflict | str


class BandSearch(NamedTuple):
    band: Band
    """It has no axes if nothing can be spread."""
    obstacle: Obstacle | None
    """Why a loop is left out of the first axis."""
    inner_obstacle: Obstacle | None
    """Why there is no further axis."""
    operations: Sequence[Operation]
    tests: Sequence[Value]
    """Unless these all hold, the end of an axis may overflow, and `operations` must run in order instead."""
    is_sparse: bool = False
    """Whether some sizes would leave nearly all of its points idle, as for a wide nest beside a tall one."""


def find_band(operations: Sequence[Operation], memories: Memories, emit: Emitter) -> BandSearch:
    """The operations as a band. The ends of its axes are computed into `emit`."""
    band = Band((), yielding(operations, emit.location))
    obstacles, tests, leaders = [], [], list[set[Hashable]]()
    while len(band.axes) < _MAX_AXES:
        search = _Cut(band, memories)
        found = search.run()
        obstacles.append(search.obstacle)
        if not found:
            break
        tests += [test for end in search.doubtful_ends() for test in _overflow_tests(end, emit)]
        leaders += search.leaders()
        band = _extract(band, search, memories.facts, emit)
    is_sparse = len(leaders) > 1 and not set.intersection(*leaders)
    return BandSearch(band, obstacles[0], obstacles[-1], operations, tests, is_sparse)


def walks_memory(loop: Operation, facts: Facts) -> bool:
    """Whether its counter is in a subscript of an argument, so that it makes no more iterations than there are data."""
    subscripts = (one for one in references(loop.body, facts) if not one.memref.definition)
    return loop.name == "scf.for" and any(one.follows(ForLoop.of(loop).counter) for one in subscripts)


class _Piece(NamedTuple):
    """The points from `start` to `end` run a loop's iterations, or one point runs some statements."""

    start: AffineExpr
    end: AffineExpr
    bounds: Axis
    """The same, widened to what is known before the band starts."""
    operations: Sequence[Operation]


class _Cut:
    def __init__(self, band: Band, memories: Memories) -> None:
        self.band, self.memories, self.facts = band, memories, memories.facts
        operations = band.body.operations
        self.local = defined_in(operations).union(band.body.arguments)
        self.dependences = Dependences(self.facts, defined_in(_outer_loops(band.body)), used_in(operations))
        self.obstacle: Obstacle | None = None
        self.loops: dict[Operation, _Piece] = {}
        self.statements: list[_Piece] = []
        self._holders: set[Operation] = set()
        self._refused: dict[Operation, Obstacle] = {}
        self._loops_to_skip = 0

    def run(self) -> bool:
        """Greedily, outer loops first. If the rest will not fit the first loop, try again without it."""
        first_obstacle = None
        for attempt in range(_MAX_ATTEMPTS):
            self.dependences.restart()
            self.loops, self.statements, self._holders, self._refused = {}, [], set(), {}
            self._loops_to_skip, self.obstacle = attempt, None
            if not self._choose(self.band.body, repeated=False):
                first_obstacle = first_obstacle or next(iter(self._refused.values()), None)
                break
            if self._place_rest(self.band.body, set()):
                return True
            # What keeps an outer loop in order says more than why the loops inside it do not fit together.
            around = (one for one in self._refused.values() if self.obstacle and self.obstacle.loop in one.loop.walk())
            first_obstacle = first_obstacle or next(around, self.obstacle)
        self.obstacle = first_obstacle
        return False

    @property
    def pieces(self) -> list[_Piece]:
        return [*self.loops.values(), *self.statements]

    def leaders(self) -> Iterator[set[Hashable]]:
        """The writes of the pieces that span the axis, give or take a little. Nothing, if they all do."""

        def is_longest(piece: _Piece) -> bool:
            length = piece.bounds.upper - piece.bounds.lower + _NEARBY
            others = (other.bounds.upper - other.bounds.lower for other in self.pieces)
            return all((other.constant or inf) <= _NEARBY or self.facts.proves(length - other) for other in others)

        if len(self.pieces) > 1 and len(longest := list(filter(is_longest, self.pieces))) < len(self.pieces):
            accesses = self.memories.accesses(op for piece in longest for op in piece.operations)
            yield {(access.op.location.offset, access.memories) for access in accesses if access.writes}

    def doubtful_ends(self) -> list[AffineExpr]:
        """The ends of the pieces that may not fit an index."""
        ends = dict.fromkeys(end for piece in self.pieces for end in (piece.bounds.lower, piece.bounds.upper))
        # A loop's own bounds fit if it is reached. If it is not, they can harm only another piece.
        reached = (ForLoop.of(op) for op in self.loops if len(ends) <= 2 or op in self.band.body.operations)
        own = {self.facts.unwrapped(bound) for loop in reached for bound in (loop.lower, loop.upper)}
        return [end for end in ends if end not in own and not self.facts.fits(end, Interval.of(INDEX))]

    def _choose(self, block: Block, repeated: bool) -> bool:
        """Take the outermost loops that fit, and tell whether there were any."""
        found = False
        for op in block.operations:
            if op.name in LOOPS and self._take(op, repeated):
                found = True
            elif op.name in BRANCHES_AND_LOOPS:
                for inner in op.blocks:
                    if self._choose(inner, repeated or op.name in LOOPS):
                        self._holders.add(op)
                        found = True
        return found

    def _take(self, loop: Operation, repeated: bool) -> bool:
        if loop.name != "scf.for":
            return self._refuse(loop, "its number of iterations is not known when it starts")
        parts = ForLoop.of(loop)
        if parts.carried:
            return self._refuse(loop, "it carries a value from each iteration to the next")
        index, point = parts.counter, as_expr(self.dependences.point)
        lower, upper = self.facts.unwrapped(parts.lower), self.facts.unwrapped(parts.upper)
        accesses = shared_accesses([loop], self.memories)
        # The source promises nothing about two runs of the same loop.
        promise = loop if not repeated and is_promised(loop, accesses, self.memories) else None
        for start in self._starts(accesses, index, lower, upper):
            end = start + upper - lower
            if not (bounds := self._bounds(start, end)):
                self._refuse(loop, "its bounds are not known when the kernel starts")
                continue
            placement = Assignment({index: point - start + lower}, (), promise)
            if conflict := self.dependences.add(accesses, placement):
                self._refuse(loop, conflict)
            elif self._loops_to_skip:
                self._loops_to_skip -= 1
                self.dependences.restart()
                return False
            else:
                self.loops[loop] = _Piece(start, end, bounds, [loop])
                return True
        return False

    def _refuse(self, loop: Operation, cause: Conflict | str) -> bool:
        self._refused.setdefault(loop, Obstacle(loop, cause))
        return False

    def _starts(
        self, accesses: Sequence[Access], index: Value, lower: AffineExpr, upper: AffineExpr
    ) -> list[AffineExpr]:
        """The points worth trying for a loop's first iteration, best first."""
        starts = [lower] if self._is_known(lower) else [AffineExpr(), lower]
        if self._is_known(upper):  # A triangle is no wider unshifted, and its columns then stay columns.
            starts.insert(0, lower)
        if self.loops:
            first = next(iter(self.loops.values())).bounds.lower
            distance = (first - lower).constant
            starts.insert(len(starts) if distance is not None and abs(distance) < _NEARBY else 0, first)
            starts[:0] = filter(self._is_known, self.dependences.points_that_own(accesses, {index: lower}))
        return list(dict.fromkeys(starts))

    def _is_known(self, expr: AffineExpr) -> bool:
        return self.local.isdisjoint(values_in(expr))

    def _bounds(self, start: AffineExpr, end: AffineExpr) -> Axis | None:
        if not all(-MAX_INDEX - 1 <= expr.offset <= MAX_INDEX for expr in (start, end)):
            return None
        # A bound on loaded data can be far too wide to be worth spreading over.
        for value in self.local.intersection(values_in(start, end, *self.facts.about([start, end]))):
            if value.definition and not value.made_by(*RING, "arith.minsi", "arith.maxsi"):
                return None
        below, above = (self.facts.upper_bound(expr, lambda v: v not in self.local) for expr in (-start, end))
        return None if below is None or above is None else Axis(-below, above)

    def _place_rest(self, block: Block, needed: set[Value]) -> bool:
        """Place all that is not in the chosen loops. It goes backwards, so that `needed` tells what to repeat."""
        lone: list[Operation] = []
        for op in reversed(block.operations):
            if op in self.loops or op in self._holders:
                if not self._assign_to_one_point(lone[::-1]):
                    return False
                needed |= used_in(lone) | (used_in([op]) if op in self.loops else set(op.operands))
                lone = []
                for inner in () if op in self.loops else op.blocks:
                    if not self._place_rest(inner, needed):
                        return False
            elif op is block.terminator or not needed.isdisjoint(op.results):
                if not self._repeat(op):
                    return False
                needed |= used_in([op])
            else:
                lone.append(op)
        needed |= used_in(lone)
        return self._assign_to_one_point(lone[::-1])

    def _repeat(self, op: Operation) -> bool:
        if is_heavy(op):
            return self._blame([op], "its result is needed by the loops after it")
        accesses = shared_accesses([op], self.memories)
        conflict = next((Conflict(access, access) for access in accesses if access.writes), None)
        conflict = conflict or self.dependences.add(accesses, Assignment({}))
        return self._blame([op], conflict) if conflict else True

    def _assign_to_one_point(self, operations: list[Operation]) -> bool:
        if not operations:
            return True
        if any(map(is_heavy, operations)):
            self._blame(operations, "it does not fit the loops beside it")
            if self.band.axes:  # The other invocations of its subgroup would wait for it.
                return False
        accesses, point = shared_accesses(operations, self.memories), as_expr(self.dependences.point)
        owners = filter(self._is_known, self.dependences.points_that_own(accesses, {}))
        conflicts = []
        for at in (*owners, next(iter(self.loops.values())).bounds.lower):
            if not (conflict := self.dependences.add(accesses, Assignment({}, (point - at, at - point), at))):
                self.statements.append(_Piece(at, at + 1, Axis(at, at + 1), operations))
                return True
            conflicts.append(conflict)
        return self._blame(operations, conflicts[0])

    def _blame(self, operations: Sequence[Operation], cause: Conflict | str) -> bool:
        """Note the obstacle: what kept a loop among `operations` out of the cut, or else `cause`."""
        refused = (self._refused[op] for op in Block(operations=operations).walk() if op in self._refused)
        involved = {cause.first.op, cause.second.op} if isinstance(cause, Conflict) else set()
        loops = [loop for loop in self.loops if not involved.isdisjoint(loop.walk())] or list(self.loops)
        self.obstacle = next(refused, None) or Obstacle(loops[0], cause)
        if not is_heavy(self.obstacle.loop):  # The user cares more for the loop around it.
            self.obstacle = next(iter(self._refused.values()), self.obstacle)
        return False


def _outer_loops(block: Block) -> list[Operation]:
    nested = ([op] if op.name in LOOPS else [x for b in op.blocks for x in _outer_loops(b)] for op in block.operations)
    return [loop for loops in nested for loop in loops]


def _overflow_tests(expr: AffineExpr, emit: Emitter) -> list[Value]:
    """That each term is so small that the sum fits an index."""
    terms = (expr - expr.offset).terms or {(): 1}
    limit = max((MAX_INDEX - abs(expr.offset)) // sum(map(abs, terms.values())), -1)
    products = [compute(emit, AffineExpr([(product, 1)])) for product in terms]
    return [emit.cmpi(*test) for product in products for test in (("sle", product, limit), ("sge", product, -limit))]


def _extract(band: Band, cut: _Cut, facts: Facts, emit: Emitter) -> Band:
    lower = _extreme([piece.bounds.lower for piece in cut.pieces], -1, facts, emit)
    upper = _extreme([piece.bounds.upper for piece in cut.pieces], 1, facts, emit)
    axis = Axis(lower, upper, _busy_length(cut.loops) if (upper - lower).constant is None else None)
    body = _Extractor(band, cut, axis, facts).extract()
    return Band((*band.axes, axis), body).with_body(body, facts)


def _busy_length(loops: dict[Operation, _Piece]) -> AffineExpr:
    """The length of the deepest nests. Where theirs differ it is a sum, as a grid's map has no maximum."""
    deepest = max(map(depth, loops))
    lengths: dict[AffineExpr, int] = {}
    for length in (piece.bounds.upper - piece.bounds.lower for loop, piece in loops.items() if depth(loop) == deepest):
        constant = length.offset
        lengths[length - constant] = max(constant, lengths.get(length - constant, constant))
    return total(varying + constant for varying, constant in list(lengths.items())[:3])


def _extreme(exprs: list[AffineExpr], sign: int, facts: Facts, emit: Emitter) -> AffineExpr:
    """The greatest of `exprs`, or with a negative `sign` the least."""
    best, *others = dict.fromkeys(exprs)
    for other in others:
        if facts.proves((other - best) * sign):
            best = other
        elif not facts.proves((best - other) * sign):
            value = emit.arith("maxsi" if sign > 0 else "minsi", compute(emit, best), compute(emit, other))
            facts.declare(value, *((as_expr(value) - side) * sign for side in (best, other)))
            best = as_expr(value)
    return best


class _Extractor(Rewriter):
    """Leaves, of each piece, what one point does."""

    def __init__(self, band: Band, cut: _Cut, axis: Axis, facts: Facts) -> None:
        super().__init__(holder_of(band.body))
        self.loops, self.axis, self.facts = cut.loops, axis, facts
        self.statements = {op: piece for piece in cut.statements for op in piece.operations}
        self.point = Value(INDEX, ForLoop.of(next(iter(cut.loops))).counter.name)

    def extract(self) -> Block:
        body = self.copy_block(self.function.body)
        body.arguments.append(self.point)
        return body

    def rewrite(self, op: Operation) -> Replacement:
        if piece := self.loops.pop(op, None):
            loop = ForLoop.of(op)
            shift, tests = self.facts.unwrapped(loop.lower) - piece.start, self._tests(piece)
            if shift.terms and Axis(piece.start, piece.end) != piece.bounds:  # If it is empty, its ends may overflow.
                tests.append(self.cmpi("slt", self[loop.lower], self[loop.upper]))
            index = self.arith("addi", self.point, compute(self, shift, self.__getitem__))
            self.if_(self.all_of(tests), lambda: self.inline(op.body, [index]))
        elif not (piece := self.statements.pop(op, None)):
            return self.copy(op).results
        elif op is piece.operations[-1]:
            self.if_(self.all_of(self._tests(piece)), lambda: self.visit(piece.operations))
        return None

    def _tests(self, piece: _Piece) -> list[Value]:
        """That the point is one of the piece's."""
        sides = [("sge", piece.start, self.axis.lower - piece.start), ("slt", piece.end, piece.end - self.axis.upper)]
        return [
            self.cmpi(predicate, self.point, compute(self, limit, self.__getitem__))
            for predicate, limit, slack in sides
            if not self.facts.proves(slack)
        ]
