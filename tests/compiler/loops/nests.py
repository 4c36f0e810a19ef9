"""A seeded generator of loop nests. Each program is written twice, line by line: as MLIR and as Python."""

import itertools
import random
from contextlib import contextmanager

import numpy as np

_EXTENTS = [0, 1, 2, 3, 4, 5, 7, 8, 8, 9, 11, 12, 12, 13, 16, 17, 20]


class Program:
    readable = "abcdedede", "abcdede"
    """What the first load of an expression, and the others, choose from."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.affine = rng.random() < 0.5
        self.wildness = rng.choice([0, 0.05, 0.15, 0.4])
        """How often an access strays from its array's usual indices."""
        depth = rng.choice([1, 2, 2, 2, 3])
        self.ranges = {name: self._range(20 if depth < 3 else 9) for name in "ijk"[:depth]}
        self.homes = {array: rng.sample(list(self.ranges), rng.randint(max(depth - 1, 1), depth)) for array in "abcde"}
        self.outputs = "abc"[: rng.randint(1, 3)]
        self.numbers = {}
        self._mlir, self._python, self._indent = [], ["def kernel(a, b, c, d, e, fresh=None):"], 1
        self._serials = itertools.count()
        self._body()
        self._finish()

    def _body(self):
        rng, depth, top = self.random, len(self.ranges), []
        for _ in range(rng.choice([1, 1, 2, 2, 3])):
            if rng.random() < 0.25:
                self._statement([], top)
            order = rng.sample(list(self.ranges), depth) if rng.random() < 0.4 else list(self.ranges)
            self._nest(order[: depth - (depth > 1 and rng.random() < 0.2)], [], top)
        if rng.random() < 0.15:
            self._statement([], top)

    def arguments(self):
        """Fresh arrays, some of them slices of larger ones, and then the dynamic bounds."""
        rng = np.random.default_rng(5)
        whole = {array: rng.integers(-99, 99, shape, np.int32) for array, (shape, _) in self._storage.items()}
        return [*(whole[array][window] for array, (_, window) in self._storage.items()), *self.numbers.values()]

    def expected(self):
        arguments = self.arguments()
        arrays = [_Shifted(array, self._shifts[name]) for name, array in zip("abcde", arguments, strict=False)]
        self._run([*arrays, lambda: _Shifted(np.zeros(self._temporary_shape, np.int32), self._shifts["t"])])
        return arguments

    def _run(self, arrays):
        scope = {"wrap": lambda number: (number + 2**31) % 2**32 - 2**31}
        exec("\n".join(self._python), scope)
        scope["kernel"](*arrays)

    def _finish(self):
        """A dry run finds the indices that are reached, and each array is made just large enough for them."""
        rng, probes = self.random, {array: _Probe(len(self.homes[array])) for array in "abcde"}
        temporary = _Probe(len(self.homes.get("t", ())))
        self._run([*probes.values(), lambda: temporary])
        self._shifts, self._storage = {array: [-low for low in temporary.lows] for array in "tu"}, {}
        self._temporary_shape = [high + 1 - low for high, low in zip(temporary.highs, temporary.lows, strict=True)]
        types = {}
        for array, probe in probes.items():
            self._shifts[array] = [max(-low, 0) for low in probe.lows]
            shape = [high + 1 + shift for high, shift in zip(probe.highs, self._shifts[array], strict=True)]
            if rng.random() < 0.5:
                shape[-1] += -shape[-1] % 4
            kind = rng.choice(["static", "static", "dynamic", "strided"])
            margin = rng.choice([1, 4, 4]) * (kind == "strided")
            self._storage[array] = (
                [size + 2 * margin for size in shape],
                tuple(slice(margin, margin + n) for n in shape),
            )
            layout = f", strided<[{', '.join('?' * len(shape))}], offset: ?>" if margin else ""
            sizes = map(str, shape) if kind == "static" else "?" * len(shape)
            types[array] = f"memref<{'x'.join(sizes)}xi32{layout}>"
        parameters = [*(f"%{array}: {type}" for array, type in types.items()), *(f"{n}: index" for n in self.numbers)]
        types |= dict.fromkeys("tu", self._temporary_type())
        body = "\n".join(self._mlir).format(type=types, shift=self._shifts, size=self._temporary_shape)
        self.text = f"func.func @kernel({', '.join(parameters)}) {{\n{body}\nreturn\n}}"

    def _temporary_type(self):
        return None

    def _name(self, array):
        return array

    def _range(self, longest):
        lower = self.random.choice([0, 0, 0, 0, 1, 2, 4, -3])
        step = self.random.choice([1] * 8 + [2, 3])
        return lower, lower + step * self.random.choice([n for n in _EXTENTS if n <= longest]), step

    def _write(self, mlir, python=None):
        self._mlir.append("  " * self._indent + mlir)
        self._python += ["  " * self._indent + python] if python else []

    def _value(self, mlir, python):
        name = f"v{next(self._serials)}"
        self._write(f"%{name} = {mlir}", f"{name} = {python}")
        return name

    @contextmanager
    def _block(self, mlir, python):
        self._write(f"{mlir} {{{{", f"{python}:")
        self._indent += 1
        yield
        self._indent -= 1
        self._write("}}")

    def _bound(self, number):
        if self.random.random() < 0.3:
            self.numbers[name := f"%n{number}".replace("-", "_")] = number
            return name
        return number if self.affine else "%" + self._value(f"arith.constant {number} : index", number)

    def _loop(self, index, scope, carried=""):
        lower, upper, step = self.ranges[index]
        if self.random.random() < 0.2:
            lower, upper = lower + self.random.randint(0, 1), upper - self.random.randint(0, 3)
        python, mlir = [lower, upper], [self._bound(lower), self._bound(upper)]
        if scope and self.random.random() < 0.12:
            side, outer = self.random.randint(0, 1), self.random.choice(scope)
            python[side], mlir[side] = outer, f"affine_map<(d0) -> (d0)>(%{outer})" if self.affine else f"%{outer}"
        stride = step if self.affine else self._bound(step)
        head = f"{'affine' if self.affine else 'scf'}.for %{index} = {mlir[0]} to {mlir[1]} step {stride}"
        head = f"%{carried}_total = {head} iter_args(%{carried}_in = %{carried}) -> (i32)" if carried else head
        return self._block(head, f"for {index} in range({python[0]}, {python[1]}, {step})")

    def _nest(self, indices, scope, values):
        rng, values = self.random, list(values)
        if not indices:
            for _ in range(rng.choice([1, 1, 1, 2])):
                self._statement(scope, values)
        elif scope and len(indices) == 1 and rng.random() < 0.25:
            total = self._load(rng.choice("abcde"), scope)
            with self._loop(indices[0], scope, total):
                term = self._expression([*scope, *indices], list(values))
                self._write(
                    f"%{total}_out = arith.addi %{total}_in, %{term} : i32", f"{total} = wrap({total} + {term})"
                )
                self._write(f"{'affine' if self.affine else 'scf'}.yield %{total}_out : i32")
            self._store(self._value(f"arith.addi %{total}_total, %{total}_total : i32", f"wrap(2 * {total})"), scope)
        else:
            with self._loop(indices[0], scope):
                scope = [*scope, indices[0]]
                if rng.random() < 0.12:
                    self._statement(scope, values)
                for _ in range(rng.choice([1] * 7 + [2])):
                    self._nest(indices[1:], scope, values)

    def _statement(self, scope, values):
        rng = self.random
        if not scope or rng.random() > 0.2:
            return self._store(self._expression(scope, values), scope)
        left, number = rng.choice(scope), rng.randint(0, 9)
        right = rng.choice([*scope, self._value(f"arith.constant {number} : index", number)])
        predicate, sign = rng.choice([("slt", "<"), ("sge", ">="), ("sgt", ">"), ("eq", "=="), ("ne", "!=")])
        test = self._value(f"arith.cmpi {predicate}, %{left}, %{right} : index", f"{left} {sign} {right}")
        with self._block(f"scf.if %{test}", f"if {test}"):
            self._store(self._expression(scope, list(values)), scope)
        if rng.random() < 0.4:
            with self._block("else", "else"):
                self._store(self._expression(scope, list(values)), scope)

    def _expression(self, scope, values):
        rng = self.random
        result = self._load(rng.choice(self.readable[0]), scope)
        for _ in range(rng.randint(0, 3)):
            if values and rng.random() < 0.2:
                other = rng.choice(values)
            elif scope and rng.random() < 0.15:
                other = self._value(f"arith.index_cast %{(index := rng.choice(scope))} : index to i32", index)
            else:
                other = self._load(rng.choice(self.readable[1]), scope)
            name, sign = rng.choice([("addi", "+"), ("subi", "-"), ("muli", "*"), ("xori", "^")])
            result = self._value(f"arith.{name} %{result}, %{other} : i32", f"wrap({result} {sign} {other})")
        values.append(result)
        return result

    def _index(self, usual, scope, strays):
        """An affine expression or a clamped one, in Python's syntax."""
        rng = self.random
        if not scope or (usual not in scope and rng.random() < 0.7):
            return str(rng.randint(0, 3))
        if usual in scope and not strays:
            return usual
        i, j, n = usual if usual in scope else rng.choice(scope), rng.choice(scope), rng.randint(1, 5)
        shifted = [f"{i} + 1", f"{i} - 1", f"{i} + {n}", f"{i} - {n}", f"{i} + 20"]
        scaled = [f"{n} - {i}", f"{i} * 2", f"{i} * 2 + 1", f"{i} + {j}", f"{i} * {n * 4} + {j}"]
        clamped = [] if self.affine else [f"min({i} + 1, {n * 3})", f"max({i} - {n}, 0)", f"min({i}, {j})"]
        return rng.choice([*shifted, *shifted, *scaled, *clamped, j, j, f"{i} // {n}", f"{i} % {n}", str(n)])

    def _element(self, array, scope):
        wildness = self.wildness if array in self.outputs else 0.3
        exprs = [self._index(usual, scope, self.random.random() < wildness) for usual in self.homes[array]]
        return self._element_at(array, scope, exprs)

    def _element_at(self, array, scope, exprs):
        names, operands = ", ".join(scope), ", ".join(f"%{index}" for index in scope)
        indices = []
        for axis, python in enumerate(exprs):
            name, _, sides = python.partition("(") if "(" in python else ("apply", "", python)
            sides = sides.rstrip(")").replace("//", "floordiv").replace("%", "mod").split(", ")
            results = ", ".join(f"{side} + {{shift[{array}][{axis}]}}" for side in sides)
            indices.append(f"%x{next(self._serials)}")
            self._write(f"{indices[-1]} = affine.{name} affine_map<({names}) -> ({results})>({operands})")
        return f"%{self._name(array)}[{', '.join(indices)}] : {{type[{array}]}}", f"{array}[{', '.join(exprs)},]"

    def _load(self, array, scope):
        mlir, python = self._element(array, scope)
        return self._value(f"{'affine' if self.affine else 'memref'}.load {mlir}", python)

    def _store(self, value, scope):
        mlir, python = self._element(self.random.choice(self.outputs), scope)
        self._write(f"{'affine' if self.affine else 'memref'}.store %{value}, {mlir}", f"{python} = {value}")


class _Probe:
    def __init__(self, rank):
        self.lows, self.highs = [0] * rank, [0] * rank

    def __getitem__(self, indices):
        self.lows, self.highs = list(map(min, self.lows, indices)), list(map(max, self.highs, indices))
        return 0

    def __setitem__(self, indices, _):
        self[indices]


class _Shifted:
    def __init__(self, array, shifts):
        self.array, self.shifts = array, shifts

    def __getitem__(self, indices):
        return int(self.array[tuple(np.add(indices, self.shifts))])

    def __setitem__(self, indices, value):
        self.array[tuple(np.add(indices, self.shifts))] = value
