"""Generated loop nests give what the same loops give in Python."""

from collections import Counter

import pytest

from tests.compiler.loops import control
from tests.compiler.loops.harness import GRIDS, assert_same, build, outcome, transformed
from tests.compiler.loops.nests import Program
from tests.compiler.loops.phased import PhasedProgram, check, eager_scheduling
from tests.compiler.loops.simulator import simulate
from tests.support import assert_valid, tool

SIZES = [(4, 1, 1), (2, 2, 1), (3, 1, 2), (1, 5, 1)]


@pytest.mark.parametrize("vectorize", [True, False])
@pytest.mark.parametrize("seed", range(20))
def test_nests_give_the_sequential_result_on_any_grid(device, seed, vectorize):
    program = Program(seed)
    module, expected = build(program.text, vectorize=vectorize), program.expected()
    assert_valid(module)
    for groups in GRIDS:
        device.run(module, *(arguments := program.arguments()), groups=groups)
        assert_same(arguments, expected)


@pytest.mark.parametrize("seed", range(100, 170))
def test_nests_neither_race_nor_leave_their_memrefs(seed):
    program = Program(seed)
    _, kernel, _ = transformed(program.text, vectorize=seed % 5 > 0, workgroup_size=SIZES[seed % 4])
    simulate(kernel, arguments := program.arguments(), GRIDS[1 + seed % 3])
    assert_same(arguments, program.expected())


@pytest.mark.parametrize("seed", range(300, 312))
def test_the_transformed_text_is_mlir_that_builds_again(device, seed):
    program = Program(seed)
    text, _, _ = transformed(program.text)
    reprinted = tool("mlir-opt", stdin=text).stdout.decode()
    device.run(build(reprinted), *(arguments := program.arguments()))
    assert_same(arguments, program.expected())


@pytest.mark.parametrize("seed", range(24))
def test_whole_programs_do_not_race_within_dispatches_or_between_them(seed):
    program = PhasedProgram(seed)
    with eager_scheduling(seed % 4 > 0):
        _, host, _ = transformed(program.text, vectorize=seed % 5 == 0, workgroup_size=(2, 2, 1))
    simulate(host, arguments := program.arguments(), (2, 1, 2))
    assert_same(arguments, program.expected())


@pytest.mark.parametrize("seed", [*range(30, 36), 2027, 2076])
def test_whole_programs_give_the_sequential_result(device, seed):
    check(device, seed)


@pytest.mark.parametrize("seed", range(6))
def test_loops_and_branches_around_dispatches_give_the_sequential_result(device, seed):
    control.check(device, seed)


def test_the_generator_reaches_every_way_of_running():
    outcomes = Counter(outcome(Program(seed).text, vectorize=False) for seed in range(100, 140))
    assert min(outcomes[way] for way in ("grid", "one workgroup", "one invocation")) >= 2
