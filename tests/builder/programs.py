"""Random nests of control flow, as shaders and as Python that computes the same."""

import random

import numpy as np

from tests.builder.shaders import compute

MASK = 0xFFFF


class Leave(Exception):
    """A break, continue or return of the reference interpreter."""


def random_program(rng, depth, in_loop=False):
    """Statements that each change one number."""
    statements = []
    for _ in range(rng.randint(0, 3)):
        kind = rng.choice(["mix", "if", "switch", "for", "while"] if depth else ["mix"])
        arms = {"mix": 0, "if": 2, "switch": 3}.get(kind, 1)
        inside = in_loop or kind in ("for", "while")
        statements.append((kind, rng.randrange(1, 9), [random_program(rng, depth - 1, inside) for _ in range(arms)]))
    if depth < 3 and rng.random() < 0.25:
        statements.append((rng.choice(["break", "continue", "return"] if in_loop else ["return"]), 0, []))
    return statements


def interpret(statements, x):
    for kind, n, arms in statements:
        if kind == "mix":
            x = (x * 5 + n) & MASK
        elif kind == "if":
            x = interpret(arms[0 if x & n > 0 else 1], x)
        elif kind == "switch":
            x = interpret(arms[{0: 0, 1: 1, 5: 1}.get(x & 7, 2)], x)
        elif kind in ("for", "while"):
            x = interpret_loop(arms[0], x, x & 3)
        else:
            raise Leave(kind, x)
    return x


def interpret_loop(body, x, trips):
    for index in range(trips):
        try:
            x = interpret(body, x + index)
        except Leave as leave:
            kind, x = leave.args
            if kind == "return":
                raise
            if kind == "break":
                break
    return x


def emit(b, statements, x, finish, leave):
    """Emit the statements, and hand the number to `finish` unless they end by leaving."""
    for kind, n, arms in statements:
        if kind in leave:
            return leave[kind](x)
        results = [(x * 5 + n) & MASK] if kind == "mix" else EMITTERS[kind](b, n, arms, x, leave).results
        x = results[0] if results else x  # There are none where nothing reaches the end of a construct.
    return finish(x)


def emit_if(b, n, arms, x, leave):
    with b.if_(x & n > 0) as selection:
        emit(b, arms[0], x, selection.yield_, leave)
    with selection.else_():
        emit(b, arms[1], x, selection.yield_, leave)
    return selection


def emit_switch(b, n, arms, x, leave):
    with b.switch(x & 7) as switch:
        for arm, values in zip(arms, [(0,), (1, 5), ()], strict=True):
            with switch.case(*values) if values else switch.default():
                emit(b, arm, x, switch.yield_, leave)
    return switch


def emit_for(b, n, arms, x, leave):
    with b.for_(0, x & 3, carried=[x]) as loop:
        ways = leave | {"break": loop.break_, "continue": loop.continue_}
        emit(b, arms[0], loop.carried[0] + loop.index, loop.continue_, ways)
    return loop


def emit_while(b, n, arms, x, leave):
    with b.loop(x, 0) as loop:
        y, index = loop.carried
        with b.if_(index < x & 3) as more:
            more.yield_(True)
        with more.else_():
            more.yield_(False)
        loop.while_(more.results[0], y)
        ways = leave | {"break": loop.break_, "continue": lambda y: loop.continue_(y, index + 1)}
        emit(b, arms[0], y + index, ways["continue"], ways)
    return loop


EMITTERS = {"if": emit_if, "switch": emit_switch, "for": emit_for, "while": emit_while}


def mapping(make_function):
    """A shader that applies the function that `make_function(builder)` gives to each number in a buffer."""

    def body(b):
        block = b.struct_type([b.array_type(b.u32)], layout="std430", Block=True)
        index = b.extract(b.load(b.built_in("GlobalInvocationId")), 0)
        slot = b.access_chain(b.variable(block, "StorageBuffer", DescriptorSet=0, Binding=0), 0, index)
        b.store(slot, b.call(make_function(b), b.load(slot)))

    return compute(body)


def apply(device, module, numbers):
    data = np.array(numbers, np.uint32)
    device.run(module, bindings={(0, 0): data}, groups=len(data))
    return data.tolist()


def random_shader(seed, numbers):
    """A shader for `apply`, and what it must make of `numbers`."""
    program = random_program(random.Random(seed), 3)

    def make_function(b):
        with b.function("f", [b.u32], returns=b.u32) as function:
            emit(b, program, function.parameters[0], b.return_, {"return": b.return_})
        return function

    def expected(x):
        try:
            return interpret(program, x)
        except Leave as leave:
            return leave.args[1]

    return mapping(make_function), [expected(x) for x in numbers]
