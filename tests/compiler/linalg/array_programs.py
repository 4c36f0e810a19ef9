"""Seeded programs of generics, views and control flow on square arrays, each with its meaning in NumPy.

On tensors an update gives a new array. On memrefs it changes the one that is there, under all of its names.
"""

import random
import warnings
from itertools import count
from typing import NamedTuple

import numpy as np

import spvbin
from tests.compiler.kernels import build

N = 10
LENGTHS = {"%n": N, "%less": N - 1, "%half": N // 2, "%c3": 3, "%c1": 1}
OPERATORS = {"addi": np.add, "subi": np.subtract, "muli": np.multiply, "xori": np.bitwise_xor, "maxsi": np.maximum}
MAPS = {"i, j": lambda a: a, "j, i": lambda a: a.T, "i, 0": lambda a: a, "0, j": lambda a: a}
ARGUMENTS = ["%a", "%b", "%c"]
REFUSALS = "a copy of its own", "its sizes must follow"
"""Of memrefs: a loop passes on a new one under two names, or a result is whichever argument a loop chose."""


class Window(NamedTuple):
    array: str
    starts: tuple
    """Each is the name of an index."""
    lengths: tuple
    steps: tuple

    def of(self, state):
        axes = zip(self.starts, self.lengths, self.steps, strict=True)
        rows, columns = (state[start] + np.arange(LENGTHS[length]) * state[step] for start, length, step in axes)
        return np.ix_(rows, columns)


class ArrayProgram:
    def __init__(self, seed, statements=7):
        self.random, self.numbers, self.lines = random.Random(seed), count(), []
        self.kind, self.is_dynamic = ("tensor", "memref")[seed % 2], seed % 4 >= 2
        self.square = self.type(("%n", "%n"))
        self.arrays, self.counters, self.steps = list(ARGUMENTS), [], []
        for _ in range(statements):
            self.statement(depth=0)
        self.results = [self.arrays[-1], self.random.choice(self.arrays)]
        constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(-1, N))
        types = f"{self.square}, {self.square}"
        self.text = f"""func.func @main({", ".join(f"{name}: {self.square}" for name in ARGUMENTS)}) -> ({types}) {{
            {constants}
            %n = {self.kind}.dim %a, %c0 : {self.square}
            %less = arith.subi %n, %c1 : index
            %half = arith.divui %n, %c2 : index
            {chr(10).join(self.lines)}
            return {", ".join(self.results)} : {types}
        }}"""

    def inputs(self):
        return list(np.random.default_rng(0).integers(-9, 10, (len(ARGUMENTS), N, N), np.int32))

    def run(self, arguments):
        """Changes the arguments as the program does, and gives its results."""
        state = dict(zip(ARGUMENTS, arguments, strict=True)) | {f"%c{n}": n for n in range(-1, N)}
        execute(self.steps, state)
        return [state[name] for name in self.results]

    def name(self):
        return f"%v{next(self.numbers)}"

    def type(self, lengths, layout=""):
        shape = "".join("?x" if self.is_open(length) else f"{LENGTHS[length]}x" for length in lengths)
        return f"{self.kind}<{shape}i32{layout if self.kind == 'memref' else ''}>"

    def is_open(self, length):
        return self.is_dynamic and not length.startswith("%c")

    def define(self, text, meaning=None):
        self.lines.append(f"{(name := self.name())} = {text}")
        if meaning:
            self.steps.append(lambda state: state.update({name: meaning(state)}))
        return name

    def pick(self):
        return self.random.choice(self.arrays[-3:] if self.random.random() < 0.7 else self.arrays)

    def window(self, array, lengths):
        def place(length):
            if length == 1 and self.counters:
                return self.random.choice(self.counters), "%c1"
            step = self.random.choice([1, 1, 1, -1, *[2] * (2 * length <= N)])
            start = self.random.randrange(N - (length - 1) * abs(step))
            return f"%c{start if step > 0 else N - 1 - start}", f"%c{step}"

        starts, steps = zip(*(place(LENGTHS[length]) for length in lengths), strict=True)
        return Window(array, starts, lengths, steps)

    def spell(self, window):
        sizes = (length if self.is_open(length) else str(LENGTHS[length]) for length in window.lengths)
        lists = "".join(f"[{', '.join(names)}]" for names in (window.starts, sizes, window.steps))
        return f"{window.array}{lists}", self.type(window.lengths, ", strided<[?, ?], offset: ?>")

    def view(self, window):
        (place, type), name = self.spell(window), "memref.subview" if self.kind == "memref" else "tensor.extract_slice"
        return self.define(f"{name} {place} : {self.square} to {type}", lambda s: s[window.array][window.of(s)]), type

    def generic(self, inputs, maps, output, body, meaning, loops="i, j"):
        """The inputs and the output are names with their types."""
        spelled = ", ".join(f"affine_map<({loops}) -> ({map})>" for map in maps)
        iterators = ", ".join('"reduction"' if loop == "k" else '"parallel"' for loop in loops.split(", "))
        names, types = (", ".join(column) for column in zip(*inputs, strict=True))
        text = f"""linalg.generic {{indexing_maps = [{spelled}], iterator_types = [{iterators}]}}
            ins({names} : {types}) outs({output[0]} : {output[1]}) {{
            ^bb0({"".join(f"%x{at}: i32, " for at in range(len(inputs)))}%old: i32): {body} }}"""
        if self.kind == "tensor":
            return self.define(f"{text} -> {output[1]}", meaning), output[1]
        self.lines.append(text)
        self.steps.append(lambda state: state.update({output[0]: meaning(state)}))
        return output

    def empty(self, lengths):
        sizes, name = ", ".join(filter(self.is_open, lengths)), "empty" if self.kind == "tensor" else "alloc"
        return self.define(f"{self.kind}.{name}({sizes}) : {self.type(lengths)}"), self.type(lengths)

    def operand(self, lengths, depth):
        """A window, or something computed, of these lengths."""
        if depth < 2 and self.random.random() < 0.3:
            return self.expression(lengths, depth + 1)
        return self.view(self.window(self.pick(), lengths))

    def expression(self, lengths, depth=0):
        """A new array."""
        return self.random.choice([self.elementwise] * 3 + [self.copy, self.product])(lengths, depth)

    def copy(self, lengths, depth, source=None):
        source = source or self.operand(lengths, depth)
        body, meaning = "linalg.yield %x0 : i32", lambda state: state[source[0]].copy()
        return self.generic([source], ["i, j"] * 2, self.empty(lengths), body, meaning)

    def elementwise(self, lengths, depth):
        rows, columns = lengths
        shapes = {"i, j": lengths, "j, i": (columns, rows), "i, 0": (rows, "%c1"), "0, j": ("%c1", columns)}
        maps, operator = ["i, j", self.random.choice(list(MAPS))], self.random.choice(list(OPERATORS))
        (left, _), (right, _) = inputs = [self.operand(shapes[map], depth) for map in maps]
        body = f"%y = arith.{operator} %x0, %x1 : i32\nlinalg.yield %y : i32"

        def meaning(state):
            return OPERATORS[operator](state[left], MAPS[maps[1]](state[right]))

        return self.generic(inputs, [*maps, "i, j"], self.empty(lengths), body, meaning)

    def product(self, lengths, depth):
        inner = self.random.choice(list(LENGTHS))
        inputs = [self.operand((lengths[0], inner), depth), self.operand((inner, lengths[1]), depth)]
        start = self.copy(lengths, depth)
        body = "%p = arith.muli %x0, %x1 : i32\n%y = arith.addi %old, %p : i32\nlinalg.yield %y : i32"

        def meaning(state):
            return state[start[0]] + state[inputs[0][0]] @ state[inputs[1][0]]

        return self.generic(inputs, ["i, k", "k, j", "i, j"], start, body, meaning, "i, j, k")

    def statement(self, depth):
        choices = [self.create] * 3 + [self.assign] * 3 + [self.reshape, self.set_element]
        choice = self.random.choice(choices + [self.loop, self.loop, self.branch] * (depth < 2))
        choice(depth)

    def create(self, _):
        self.arrays.append(self.expression(("%n", "%n"))[0])

    def reshape(self, _):
        """Through a flat array and back, with a copy between."""
        flat, source = f"{self.kind}<{'?' if self.is_dynamic else N * N}xi32>", self.copy(("%n", "%n"), 1)[0]
        line = self.define(f"{self.kind}.collapse_shape {source} [[0, 1]] : {self.square} into {flat}")
        shape = "%n, %n" if self.is_dynamic else f"{N}, {N}"
        text = f"{self.kind}.expand_shape {line} [[0, 1]] output_shape [{shape}] : {flat} into {self.square}"
        self.arrays.append(self.define(text, lambda state: state[source]))

    def updated(self, array, text, change):
        if self.kind == "memref":
            self.lines.append(text)
            self.steps.append(lambda state: change(state, state[array]))
        else:
            self.arrays.append(self.define(text, lambda state: state[array].copy()))
            self.steps.append(lambda state, name=self.arrays[-1]: change(state, state[name]))

    def assign(self, _):
        lengths = tuple(self.random.choices(list(LENGTHS), [3, 2, 1, 1, 2], k=2))
        (value, type), window = self.expression(lengths), self.window(self.pick(), lengths)
        if self.kind == "memref":
            target, layout = self.view(window)
            text = f"linalg.copy ins({value} : {type}) outs({target} : {layout})"
        else:
            text = f"tensor.insert_slice {value} into {self.spell(window)[0]} : {type} into {self.square}"
        self.updated(window.array, text, lambda state, array: array.__setitem__(window.of(state), state[value]))

    def set_element(self, _):
        source, target = self.pick(), self.pick()
        row, column = self.random.choices([*self.counters, "%c0", "%c1"], k=2)
        read, write = (
            ("memref.load", "memref.store {},")
            if self.kind == "memref"
            else ("tensor.extract", "tensor.insert {} into")
        )
        text = f"{read} {source}[{row}, {column}] : {self.square}"
        value = self.define(text, lambda state: state[source][state[row], state[column]])
        text = f"{write.format(value)} {target}[{column}, {row}] : {self.square}"
        self.updated(target, text, lambda state, array: array.__setitem__((state[column], state[row]), state[value]))

    def block(self, arguments, yields, depth):
        """Its steps, and the names of the arrays that it yields."""
        outer = self.arrays, self.steps
        self.arrays, self.steps = [*self.arrays, *arguments], []
        for _ in range(self.random.randrange(4)):
            self.statement(depth + 1)
        steps, names = self.steps, [self.pick() for _ in range(yields)]
        self.lines.append(f"scf.yield {', '.join(names)} : {', '.join([self.square] * yields)} }}")
        self.arrays, self.steps = outer
        return steps, names

    def loop(self, depth):
        width, trips, counter = self.random.choice([1, 1, 2]), self.random.choice([0, 2, 3, 3]), self.name()
        initial = [self.pick() for _ in range(width)]
        carried, results, last = ([self.name() for _ in range(width)] for _ in range(3))
        types, end = ", ".join([self.square] * width), self.define(f"arith.minsi %n, %c{trips} : index")
        starts = ", ".join(f"{name} = {first}" for name, first in zip(carried, initial, strict=True))
        if self.random.random() < 0.7:
            head = f"= scf.for {counter} = %c0 to {end} step %c1 iter_args({starts}) -> ({types}) {{"
            self.lines.append(f"{', '.join(results)} {head}")
        else:
            self.lines.append(f"""{", ".join(results)}, {self.name()} = scf.while ({starts}, {counter} = %c0)
                : ({types}, index) -> ({types}, index) {{
                {(test := self.name())} = arith.cmpi slt, {counter}, {end} : index
                scf.condition({test}) {", ".join(carried)}, {counter} : {types}, index
                }} do {{ ^bb0({"".join(f"{name}: {self.square}, " for name in carried)}{counter}: index):
                {last[0]} = arith.addi {counter}, %c1 : index""")
        is_while = "scf.while" in self.lines[-1]
        self.counters.append(counter)
        steps, yielded = self.block(carried, width, depth)
        self.counters.pop()
        if is_while:
            self.lines[-1] = f"scf.yield {', '.join(yielded)}, {last[0]} : {types}, index }}"

        def run(state):
            arrays = [state[name] for name in initial]
            for state[counter] in range(trips):
                state.update(zip(carried, arrays, strict=True))
                execute(steps, state)
                arrays = [state[name] for name in yielded]
            state.update(zip(results, arrays, strict=True))

        self.steps.append(run)
        self.arrays += results

    def branch(self, depth):
        index = self.random.choice([*self.counters, "%half"])
        test, result = self.define(f"arith.cmpi eq, {index}, %c1 : index"), self.name()
        self.lines.append(f"{result} = scf.if {test} -> {self.square} {{")
        then = self.block([], 1, depth)
        self.lines.append("else {")
        otherwise = self.block([], 1, depth)

        def run(state):
            steps, (name,) = then if state.get(index) == 1 else otherwise
            execute(steps, state)
            state[result] = state[name]

        self.steps.append(run)
        self.arrays.append(result)


def execute(steps, state):
    for step in steps:
        step(state)


def judge(device, seed, statements=4, **options):
    """`agreed`, or `refused` for one of REFUSALS. Anything else fails."""
    program = ArrayProgram(seed, statements)
    try:
        with warnings.catch_warnings(action="ignore", category=spvbin.SpvbinWarning):
            module = build(program.text, **options)
    except spvbin.SourceError as error:
        assert program.kind == "memref" and any(reason in error.problem for reason in REFUSALS), error
        return ["refused"]
    arguments, expected = program.inputs(), program.inputs()
    np.testing.assert_equal([*device.run(module, *arguments), *arguments], [*program.run(expected), *expected])
    return ["agreed"]
