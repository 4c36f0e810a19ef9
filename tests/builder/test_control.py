import re

import numpy as np
import pytest

import spvbin
from tests.builder.programs import apply, mapping, random_shader
from tests.builder.shaders import compute, refused
from tests.support import ROOT


@pytest.mark.parametrize("seed", range(40))
def test_nested_constructs_are_valid_and_compute_what_python_does(device, seed):
    module, expected = random_shader(seed, range(32))
    assert apply(device, module, range(32)) == expected


def test_a_negative_step_counts_down(device):
    def make_function(b):
        with b.function("f", [b.u32], returns=b.u32) as function:
            with b.for_(b.op.Bitcast(function.parameters[0], result_type=b.i32), -3, -2, carried=[0]) as loop:
                loop.continue_(loop.carried[0] + 1)
            b.return_(loop.results[0])
        return function

    assert apply(device, mapping(make_function), range(6)) == [len(range(n, -3, -2)) for n in range(6)]


def test_labels_take_their_arguments_as_phis(device):
    def make_function(b):
        with b.function("f", [b.u32], returns=b.u32) as function:
            (x,), small, merge = function.parameters, b.label(), b.label(b.u32)
            condition = x < 2
            b.op.SelectionMerge(merge, "None")
            b.op.BranchConditional(condition, small, merge(x))
            b.place(small)
            b.op.Branch(merge(9))
            b.place(merge)
            b.return_(merge.arguments[0])
        return function

    assert apply(device, mapping(make_function), range(4)) == [9, 9, 2, 3]


def test_the_manuals_compute_shader_counts_collatz_steps(device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/builder.md").read_text(), re.DOTALL)[1], {})
    numbers = np.array([1, 2, 3, 6, 7, 27], np.uint32)
    device.run(spvbin.load("collatz.spv"), bindings={(0, 0): numbers}, groups=1)
    assert numbers.tolist() == [0, 1, 7, 8, 16, 111]


def test_a_counted_loop_is_as_compact_as_one_written_by_hand():
    def body(b):
        with b.for_(0, 8, Unroll=True) as loop:
            b.store(b.variable(b.u32), loop.index)

    opnames = [one.opname.removeprefix("Op") for one in compute(body)]
    assert " ".join(opnames[opnames.index("Label") : -1]) == (
        "Label Variable Branch Label Phi ULessThan LoopMerge BranchConditional "
        "Label Store Branch Label IAdd Branch Label Return"
    )


def test_an_else_that_only_yields_takes_no_block():
    def body(b):
        with b.if_(unknown(b)) as selection:
            selection.yield_(b.undef(b.u32) + 1)
        with selection.else_():
            selection.yield_(0)
        b.op.Not(selection.results[0])

    assert len(compute(body).find("OpLabel")) == 3


def test_a_value_cannot_bound_a_python_loop(b):
    with pytest.raises(TypeError):
        range(b.undef(b.u32))


def unknown(b):
    return b.undef(b.boolean)


def uses_a_value_of_an_ended_arm(b):
    with b.if_(unknown(b)):
        inner = b.undef(b.u32) + 1
    return inner + 1


def uses_a_value_of_another_function(b):
    outer = b.undef(b.u32) + 1
    with b.function("inner"):
        return outer + 1


def yields_other_types(b):
    with b.if_(unknown(b)) as selection:
        selection.yield_(1)
    with selection.else_():
        selection.yield_(b.undef(b.f32))


def yields_from_one_arm_only(b):
    with b.if_(unknown(b)) as selection:
        selection.yield_(1)
    return selection.results


def yields_from_a_nested_arm(b):
    with b.if_(unknown(b)) as outer, b.if_(unknown(b)):
        outer.yield_()


def delays_else(b):
    with b.if_(unknown(b)) as selection:
        pass
    b.undef(b.u32) + 1
    with selection.else_():
        pass


def repeats_a_case(b):
    with b.switch(b.undef(b.u32)) as switch:
        for _ in range(2):
            with switch.case(3):
                pass


def emits_between_cases(b):
    with b.switch(b.undef(b.u32)):
        b.undef(b.u32) + 1


def breaks_an_outer_loop(b):
    with b.loop() as outer, b.loop():
        outer.break_()


def forgets_the_carried_values(b):
    with b.for_(0, 4, carried=[0]):
        pass


def goes_on_after_returning(b):
    b.return_()
    b.undef(b.u32) + 1


def forgets_to_return(b):
    with b.function("f", returns=b.u32):
        pass


def recurses(b):
    first, second = b.function("first"), b.function("second")
    for caller, callee in [(first, second), (second, first)]:
        with caller:
            b.call(callee)


def abandons_a_construct(b):
    with b.function("f"), refused("must be u32"), b.if_(unknown(b)):
        b.undef(b.u32) + b.undef(b.f32)


def never_places_a_label(b):
    with b.function("f"):
        b.op.Branch(b.label())


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (uses_a_value_of_an_ended_arm, "selection or loop that has ended"),
        (uses_a_value_of_another_function, "belongs to function main"),
        (yields_other_types, "value 0 must be u32, not f32"),
        (yields_from_one_arm_only, "needs an else"),
        (yields_from_a_nested_arm, "directly in an arm"),
        (delays_else, "straight after"),
        (repeats_a_case, "no other case"),
        (emits_between_cases, "nothing can follow"),
        (breaks_an_outer_loop, "not in a loop within"),
        (forgets_the_carried_values, "must end with continue_"),
        (goes_on_after_returning, "nothing can follow OpReturn"),
        (forgets_to_return, "must end by returning"),
        (recurses, "recursion"),
        (abandons_a_construct, "never ended"),
        (never_places_a_label, "never placed"),
        (lambda b: b.if_(b.undef(b.u32) == 1), "use op.IEqual"),
        (lambda b: b.for_(0, 4, 0), "must not be 0"),
        (lambda b: b.build(), "function main is not finished"),
        (lambda b: b.entry_point("Vertex", b.function("f", [b.u32])), "takes or returns values"),
        (lambda b: spvbin.Builder().op.IAdd(1, 2), "belongs in a function"),
        (lambda b: spvbin.Builder().build(), "without an entry point"),
    ],
)
def test_misuse_raises_at_the_call(b, misuse, message):
    with refused(message):
        misuse(b)
