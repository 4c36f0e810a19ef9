"""Generated whole programs: the nests of `nests`, with reductions, scans, scatters, temporaries and loops of steps."""

import sys
from contextlib import contextmanager

import pytest

import spvbin.compiler.passes.schedule.host_function  # noqa: F401
from spvbin.compiler.passes.reductions.chunks import _Grain
from tests.compiler.loops.harness import GRIDS, assert_same, build
from tests.compiler.loops.nests import Program
from tests.support import assert_valid

_KINDS = {"addi": "wrap({} + {})", "xori": "{} ^ {}", "maxsi": "max({}, {})", "minsi": "min({}, {})"}
_EAGER = {"SMALL_WORK": 8, "DISPATCH": 0.1, "ROUNDS_PER_DISPATCH": 2}
_EAGER |= {"_CHEAP_ITERATIONS": 3, "_UNSPLIT_WORK": 4, "_FEW_ELEMENTS": 4, "_RUN": 16, "_UPDATES_PER_ELEMENT": 0}
_EAGER |= {"_NARROWEST": 1, "_WIDEST": 8, "_ELEMENTS_PER_LANE": 4, "_LEAST_PER_LANE": 2, "_NEIGHBOURS": 4}
_EAGER |= {
    "_BY_TEAMS": _Grain(64, 8, 4),
    "_BY_INVOCATIONS": _Grain(256, 8, 2),
    "_SIDE_BY_SIDE": _Grain(256, 4, 2, True),
}
_COMPARISONS = {"slt": "<", "sle": "<=", "sgt": ">", "sge": ">="}


@contextmanager
def eager_scheduling(is_eager=True):
    """Has the scheduler treat these small programs as it would treat large ones."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            for constant in _EAGER.keys() & vars(module) if is_eager and name.startswith("spvbin.compiler") else ():
                patch.setattr(module, constant, _EAGER[constant])
        yield


def check(device, seed):
    program = PhasedProgram(seed)
    one_dispatch = seed % 16 == 0 and not program.is_dynamic  # It has no scratch buffer.
    with eager_scheduling(seed % 4 > 0):
        module = build(program.text, vectorize=seed % 3 == 0, one_dispatch=one_dispatch)
    assert_valid(module)
    for groups in GRIDS[::2]:
        device.run(module, *(arguments := program.arguments()), groups=groups)
        assert_same(arguments, program.expected())


class PhasedProgram(Program):
    """`t` and `u` are temporaries. Whatever the data decide, the dry run takes every path: `dry` tells it so."""

    readable = "abcdetut", "abcdedetu"

    def _body(self):
        rng = self.random
        self.affine, self.wildness, self._names = False, self.wildness / 2, {}
        self.homes |= dict.fromkeys("tu", rng.choice([self.homes["a"], list(self.ranges)]))
        self.outputs += "tu"
        self.is_dynamic = rng.random() < 0.5
        self._python.append("  dry = not hasattr(a, 'array')")
        for array in "tu":
            self._allocate(array)
        values = []
        self._phases([], values, rng.randint(2, 4), 2)
        with self._loops(list(self.ranges), []) as scope:
            self._store_to("a", self._expression(scope, values), scope)

    def _temporary_type(self):
        return f"memref<{''.join('?x' if self.is_dynamic else f'{n}x' for n in self._temporary_shape)}i32>"

    def _name(self, array):
        return self._names.get(array, array)

    def _serial(self, stem):
        return f"{stem}{next(self._serials)}"

    def _constant(self, number, type="i32"):
        return self._value(f"arith.constant {number} : {type}", number)

    def _allocate(self, array):
        name, axes = self._serial(array), range(len(self.homes[array]))
        zero, start, step = self._constant(0), self._constant(0, "index"), self._constant(1, "index")
        self.numbers["%zero"] = 0
        sizes = [self._serial("%size") for _ in axes]
        for axis, size in enumerate(sizes):
            self._write(f"{size}_ = arith.constant {{size[{axis}]}} : index")
            self._write(f"{size} = arith.addi {size}_, %{'zero' if self.is_dynamic else start} : index")
        self._write(f"%{name} = memref.alloc({', '.join(sizes) * self.is_dynamic}) : {{type[t]}}", f"{array} = fresh()")
        heads = "".join(f"scf.for {size}_i = %{start} to {size} step %{step} {{{{ " for size in sizes)
        element = ", ".join(f"{size}_i" for size in sizes)
        self._write(f"{heads}memref.store %{zero}, %{name}[{element}] : {{type[t]}}{' }}' * len(sizes)}")
        self._names[array] = name

    def _store_to(self, array, value, scope):
        mlir, python = self._element(array, scope)
        self._write(f"memref.store %{value}, {mlir}", f"{python} = {value}")

    @contextmanager
    def _loops(self, indices, scope):
        if not indices:
            yield scope
            return
        with self._loop(indices[0], scope), self._loops(indices[1:], [*scope, indices[0]]) as inner:
            yield inner

    def _free(self, scope):
        free = [index for index in self.ranges if index not in scope]
        return self.random.sample(free, len(free)) if self.random.random() < 0.3 else free

    def _phases(self, scope, values, count, depth):
        plain = [self._map] * 4 + [self._reduction] * 2 + [self._scan, self._scatter, self._statement]
        plain += [self._selection, self._recurrence]
        nested = [self._steps, self._steps, self._until, self._branch, self._rows, self._rows]
        for _ in range(count):
            if not self._free(scope):
                self._statement(scope, values)
            elif depth and self.random.random() < 0.4:
                self.random.choice(nested)(scope, values, depth - 1)
            else:
                self.random.choice(plain)(scope, values)

    def _map(self, scope, values):
        self._nest(self._free(scope), scope, values)

    def _accumulate(self, indices, scope, values, total, kind, stores):
        """Returns the name of the total."""
        if not indices:
            term = self._expression(scope, list(values))
            after = self._value(f"arith.{kind} %{total}, %{term} : i32", _KINDS[kind].format(total, term))
            if self.random.random() < 0.3:
                after = self._select(self._compare(self._load("d", scope), self._constant(0)), after, total)
            if stores:
                self._store(self.random.choice([after, after, total]), scope)
            return after
        start = self._value(f"arith.ori %{total}, %{total} : i32", total)
        with self._loop(indices[0], scope, start):
            given = self._value(f"arith.ori %{start}_in, %{start}_in : i32", start)
            given = self._accumulate(indices[1:], [*scope, indices[0]], values, given, kind, stores)
            self._write(f"scf.yield %{given} : i32", f"{start} = {given}")
        return self._value(f"arith.ori %{start}_total, %{start}_total : i32", start)

    def _reduction(self, scope, values, stores=False):
        start = self._load(self.random.choice("abcde"), scope)
        kind = self.random.choice(["addi", *_KINDS])
        values.append(self._accumulate(self._free(scope), scope, values, start, kind, stores))
        self._store(values[-1], scope)

    def _scan(self, scope, values):
        *outer, _ = self._free(scope)
        with self._loops(outer, scope) as inner:
            self._reduction(inner, list(values), stores=True)

    def _compare(self, left, right):
        predicate, sign = self.random.choice(list(_COMPARISONS.items()))
        return self._value(f"arith.cmpi {predicate}, %{left}, %{right} : i32", f"{left} {sign} {right}")

    def _select(self, test, one, other):
        return self._value(f"arith.select %{test}, %{one}, %{other} : i32", f"{one} if {test} else {other}")

    def _selection(self, scope, values):
        """The best key and what stands beside it. There are few keys, so that ties are common."""
        state = self._choose(self._free(scope), scope, self._constant(2), self._load("e", scope))
        values += state
        self._store(state[1], scope)

    def _choose(self, indices, scope, best, beside):
        if not indices:
            load, mask = self._load(self.random.choice(self.readable[0]), scope), self._constant(3)
            key = self._value(f"arith.andi %{load}, %{mask} : i32", f"{load} & 3")
            test, payload = self._compare(*self.random.sample([key, best], 2)), self._expression(scope, [])
            state = [self._select(test, key, best), self._select(test, payload, beside)]
            if self.random.random() < 0.2:
                self._store(state[1], scope)
            return state
        (lower, upper, step), index = self.ranges[indices[0]], indices[0]
        key, payload, both = (self._serial(stem) for stem in ("key", "payload", "both"))
        head = f"%{both}:2 = scf.for %{index} = {self._bound(lower)} to {self._bound(upper)} step {self._bound(step)}"
        self._write("", f"{key}, {payload} = {best}, {beside}")
        head += f" iter_args(%{key} = %{best}, %{payload} = %{beside}) -> (i32, i32)"
        with self._block(head, f"for {index} in range({lower}, {upper}, {step})"):
            state = self._choose(indices[1:], [*scope, index], key, payload)
            self._write("scf.yield %{}, %{} : i32, i32".format(*state), "{}, {} = {}, {}".format(key, payload, *state))
        return [
            self._value(f"arith.ori %{both}#{at}, %{both}#{at} : i32", one) for at, one in enumerate((key, payload))
        ]

    def _recurrence(self, scope, values):
        """A scan in memory: each element follows from its neighbour along one axis."""
        array, kind = self.random.choice(self.outputs), self.random.choice(["addi", *_KINDS])
        with self._loops(self._free(scope), scope) as inner:
            here = [index if index in inner else "0" for index in self.homes[array]]
            back = self.random.randrange(len(here))
            mlir, python = self._element_at(array, inner, [*here[:back], f"{here[back]} - 1", *here[back + 1 :]])
            before = self._value(f"memref.load {mlir}", python)
            term = self._load(self.random.choice(["d", array]), inner)
            after = self._value(f"arith.{kind} %{before}, %{term} : i32", _KINDS[kind].format(before, term))
            mlir, python = self._element_at(array, inner, here)
            self._write(f"memref.store %{after}, {mlir}", f"{python} = {after}")

    def _scatter(self, scope, values):
        array, kind = self.random.choice(self.outputs), self.random.choice(["addi", *_KINDS])
        with self._loops(self._free(scope), scope) as inner:
            place = self._value(f"arith.andi %{(v := self._load('d', inner))}, %{self._constant(3)} : i32", f"{v} & 3")
            place = self._value(f"arith.index_cast %{place} : i32 to index", f"3 if dry else {place}")
            indices = [self._serial("%x") for _ in self.homes[array]]
            for axis, index in enumerate(indices):
                self._write(f"{index} = affine.apply affine_map<(p) -> (p + {{shift[{array}][{axis}]}})>(%{place})")
            mlir = f"%{self._name(array)}[{', '.join(indices)}] : {{type[{array}]}}"
            python, term = f"{array}[{f'{place}, ' * len(indices)}]", self._load("e", inner)
            old = self._value(f"memref.load {mlir}", python)
            new = self._value(f"arith.{kind} %{old}, %{term} : i32", _KINDS[kind].format(old, term))
            self._write(f"memref.store %{new}, {mlir}", f"{python} = {new}")

    @contextmanager
    def _round(self, head, python, tail, scope, values, depth, state, *, swaps):
        """A loop's body. It is given `state` as `STATE_in`, and may swap the temporaries."""
        outer = dict(self._names)
        self._names |= {array: f"{state}_{array}" for array in "tu" if swaps}
        with self._block(head, python):
            inner = [*values, self._value(f"arith.ori %{state}_in, %{state}_in : i32", state)]
            yield
            self._phases(scope, inner, self.random.randint(1, 3), 0 if swaps else depth)
            more = f", %{state}_u, %{state}_t" * swaps
            types = ", {type[t]}" * 2 * swaps
            self._write(f"scf.yield {tail[0]}%{inner[-1]}{more} : {tail[1]}i32{types}", f"{state} = {inner[-1]}")
            self._python += ["  " * self._indent + "t, u = u, t"] * swaps
        first = len(tail[0]) > 0
        self._names = outer | {array: f"{state}_out#{first + at}" for at, array in enumerate("tu", 1) if swaps}
        values.append(self._value(f"arith.ori %{state}_out#{+first}, %{state}_out#{+first} : i32", state))

    def _carried(self, scope, depth):
        state, swaps = self._load("e", scope), depth > 0 and self.random.random() < 0.4
        swapped = "".join(f", %{state}_{array} = %{self._name(array)}" for array in "tu" * swaps)
        return state, swaps, f"%{state}_in = %{state}{swapped}", "i32" + ", {type[t]}" * 2 * swaps

    def _steps(self, scope, values, depth):
        (state, swaps, carried, types), counter = self._carried(scope, depth), self._serial("s")
        count = self.random.randint(0, 4)
        bounds = f"{self._bound(1)} to {self._bound(count + 1)} step {self._bound(1)}"
        head = f"%{state}_out:{1 + 2 * swaps} = scf.for %{counter} = {bounds} iter_args({carried}) -> ({types})"
        inner = [*scope, counter] if self.random.random() < 0.4 else scope
        python = f"for {counter} in range(1, {count + 1})"
        with self._round(head, python, ("", ""), inner, values, depth, state, swaps=swaps):
            pass

    def _until(self, scope, values, depth):
        state, swaps, carried, types = self._carried(scope, depth)
        zero, one, three = map(self._constant, (0, 1, 3))
        count, names = self._serial("count"), [f"%{state}_{part}" for part in ("in", *"tu" * swaps)]
        arguments = ", ".join(f"{name}: {type}" for name, type in zip(names, types.split(", "), strict=True))
        head = f"""%{state}_out:{2 + 2 * swaps} = scf.while (%{count} = %{zero}, {carried})
            : (i32, {types}) -> (i32, {types}) {{{{
          %most = arith.andi %{state}_in, %{three} : i32
          %goes_on = arith.cmpi slt, %{count}, %most : i32
          scf.condition(%goes_on) %{count}, {", ".join(names)} : i32, {types}
        }}}} do""".replace("%most", f"%{count}_most").replace("%goes_on", f"%{count}_on")
        self._write("", f"{count} = 0")
        python = f"while {count} < (1 if dry else {state} & 3)"
        with self._round(head, python, (f"%{count}_next, ", "i32, "), scope, values, depth, state, swaps=swaps):
            self._mlir.insert(-1, f"^bb0(%{count}: i32, {arguments}):")
            self._write(f"%{count}_next = arith.addi %{count}, %{one} : i32", f"{count} += 1")

    def _branch(self, scope, values, depth):
        value, zero = self._expression(scope, values), self._constant(0)
        test = self._value(f"arith.cmpi sgt, %{value}, %{zero} : i32", f"{value} > 0")
        for head in [(f"scf.if %{test}", f"if {test} or dry"), ("else", f"if not {test} or dry")][
            : self.random.randint(1, 2)
        ]:
            with self._block(*head):
                self._phases(scope, list(values), self.random.randint(1, 2), 0)

    def _rows(self, scope, values, depth):
        """One loop around several phases, which may have a temporary of their own."""
        index, outer, kept = self._free(scope)[0], dict(self._names), self._serial("kept")
        with self._loop(index, scope):
            if has_own := self.random.random() < 0.5:
                self._write("", f"{kept} = t")
                self._allocate("t")
            self._phases([*scope, index], list(values), self.random.randint(2, 3), 0)
            self._write("", f"t = {kept}" if has_own else None)
        self._names = outer
