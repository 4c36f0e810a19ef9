"""Running programs: steps, loops, results, and the batches and memory that they take."""

import gc
import tracemalloc

import numpy as np
import pytest

import spvbin
from spvbin import SpvbinError
from spvbin.abi.integers import apply
from spvbin.abi.program import Assertion, LoopStep, WhileStep
from spvbin.cli import main
from spvbin.host.device import DeviceArray, Specialized, execution
from spvbin.host.device.api import VulkanError, vk
from tests.host.programs import ARRAY_RESULT, INNER, LENGTH, OUTER, SCALAR_RESULT, N, program, step
from tests.host.test_launches import spy_on


def words(*values):
    return np.array(values, np.int32)


def counting():
    return program([LoopStep(N, (step("add"),))], counters=1, add="x[0] = x[0] * 3 + d0;")


def counted(n):
    total = 0
    for counter in range(n):
        total = (total * 3 + counter) % 2**32
    return np.uint32(total).view(np.int32)


def doubling():
    """It returns 2 * x + n, by way of the scratch buffer, and the sum of that."""
    return program(
        [step("twice", LENGTH), step("shift", LENGTH), step("sum")],
        results=(ARRAY_RESULT, SCALAR_RESULT),
        twice="if (at < size) scratch[at] = 2 * x[at];",
        shift="if (at < size) result[at] = scratch[at] + n;",
        sum="int s = 0; for (int i = 0; i < size; i++) s += result[i]; total[0] = s;",
    )


@pytest.mark.parametrize("resident", [False, True])
def test_a_loop_passes_its_counter_on_every_call(device, resident):
    code = counting()
    for n in 5, 5, 5, 0, -3, 1300, 1300, 1300, 7:
        x = device.zeros(1, np.int32) if resident else words(0)
        assert device.run(code, n, x) is None
        assert x[0] == counted(n)


def test_grids_and_counts_follow_the_counters(device):
    inner = LoopStep(apply("add", OUTER, 1), (step("add", apply("add", INNER, 1)),))
    device.run(program([LoopStep(N, (inner,))], counters=2, add="x[at] += 10 * d0 + d1;"), 4, x := words(0, 0, 0, 0))
    assert x.tolist() == [sum(10 * i + j for i in range(4) for j in range(at, i + 1)) for at in range(4)]


@pytest.mark.parametrize("size", [0, 1, 5])
def test_results_are_where_the_arguments_are(device, size):
    x = np.arange(size, dtype=np.int32)
    for given in x, device.array(x):
        result, total = device.run(doubling(), 7, given)
        assert (type(result), type(total)) == (type(given), np.int32)
        np.testing.assert_array_equal(result, 2 * x + 7, strict=True)
        assert total == (2 * x + 7).sum()


def test_a_result_outlives_later_calls_and_may_feed_them(device):
    code, results = doubling(), [device.array(words(1, 2, 3))]
    for _ in range(4):
        results.append(device.run(code, 0, results[-1])[0][:])
    assert [result.tolist() for result in results] == [[2**k, 2 * 2**k, 3 * 2**k] for k in range(5)]


def test_a_warm_call_allocates_and_records_nothing(device, monkeypatch):
    code, x = doubling(), device.zeros(1000, np.int32)
    for _ in range(8):
        result, _ = device.run(code, 1, x)
    spies = [spy_on(monkeypatch, name) for name in ("vkAllocateMemory", "vkCmdDispatch", "vkQueueSubmit")]
    for _ in range(4):
        result, _ = device.run(code, 1, x)
    assert [*map(len, spies)] == [0, 0, 4]
    assert isinstance(result, DeviceArray) and result[-1] == 1


def test_spare_memory_is_given_back_when_the_device_is_full(device, monkeypatch):
    with spvbin.Device(device.name) as small:
        allocate, logical = vk.vkAllocateMemory, small._logical

        def at_most_three(*arguments):
            if len(logical.allocations) >= 3:
                raise VulkanError("VK_ERROR_OUT_OF_DEVICE_MEMORY", "vkAllocateMemory")
            return allocate(*arguments)

        at_most_three.argtypes = allocate.argtypes
        monkeypatch.setattr(vk, "vkAllocateMemory", at_most_three)
        for power in range(10):
            small.empty(4**power)
        with pytest.raises(SpvbinError, match="out of memory"):
            _ = [small.empty(1) for _ in range(4)]


def test_an_array_that_dies_in_a_cycle_leaves_a_live_buffer(device):
    cycle = [device.empty(12345, np.uint8)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert device._logical.spare.keys() <= device._logical.owned.keys()
    assert not device.zeros(12345, np.uint8).numpy().any()


def test_spare_memory_is_limited(device):
    with spvbin.Device(device.name) as small:
        small._logical.hardware.memory_bytes = 8 * 4000
        arrays = [small.empty(1000, np.uint8) for _ in range(10)]
        del arrays
        assert len(small._logical.allocations) == 4


def test_constants_are_uploaded_once(device, monkeypatch):
    table = np.arange(30_000, dtype=np.int32) * 7
    code = program([step("look", LENGTH)], constants=table.tobytes(), look="x[at] = constants[x[at]];")
    first, second = device.array(words(3, 29_999)), device.array(words(1, 2, 4))
    device.run(code, 0, first)
    copies = spy_on(monkeypatch, "vkCmdCopyBuffer")
    device.run(code, 0, second)
    assert (len(copies), first.tolist(), second.tolist()) == (0, [21, 209_993], [7, 14, 28])


def test_a_failed_assertion_gives_its_message(device):
    code = program([step("a")], assertions=(Assertion(apply("le", N, LENGTH), "x is too short"),), a="x[n - 1] = 1;")
    with pytest.raises(SpvbinError, match="x is too short"):
        device.run(code, 3, x := words(0, 0))
    device.run(code, 2, x)
    assert x.tolist() == [0, 1]


def test_a_step_that_never_runs_gets_no_pipeline(device, monkeypatch):
    code = program([LoopStep(N, (step("rare"),)), step("always")], rare="x[0] = 17;", always="x[0] += 19;")
    made = spy_on(monkeypatch, "vkCreateComputePipelines")
    device.run(code, 0, x := words(0))
    assert (len(made), x[0]) == (1, 19)


@pytest.mark.parametrize("start", [1, 2, 27, 97])
def test_a_loop_ends_on_data(device, start):
    """Collatz's steps, whose inner loop halves. Its flag is left set while the outer one is not."""
    halving = WhileStep(4, (step("halve"),))
    code = program(
        [step("begin"), WhileStep(0, (step("triple"), halving, step("test")))],
        begin="x[0] = n; x[1] = 0; scratch[0] = int(n != 1); scratch[1] = 1;",
        triple="if (scratch[0] != 0) { if (x[0] % 2 == 1) { x[0] = 3 * x[0] + 1; x[1]++; } scratch[1] = 1; }",
        halve="if (scratch[0] != 0 && scratch[1] != 0) { x[0] /= 2; x[1]++; scratch[1] = int(x[0] % 2 == 0); }",
        test="if (scratch[0] != 0) { scratch[0] = int(x[0] != 1); scratch[1] = 1; }",
    )
    for _ in range(2):
        device.run(code, start, x := words(0, 0))
        assert x.tolist() == [1, {1: 0, 2: 1, 27: 111, 97: 118}[start]]
    assert device.time(code, start, x, seconds=0) > 0


def test_a_flag_outside_the_scratch_buffer_is_refused(device):
    with pytest.raises(SpvbinError, match="outside its scratch buffer"):
        device.run(program([WhileStep(32, (step("a"),))], a="scratch[0] = 0;"), 0, words(0))


def test_a_fault_ends_a_loop_that_would_not_end(device):
    class Faulting:
        def _specialize(self, arguments, groups, limits):
            return Specialized(code, arguments, has_faults=True)

    steps = [step("begin"), WhileStep(0, (step("count"),))]
    code = program(steps, begin="scratch[0] = 1;", count="if (++x[1] == n) x[0] = 0;")
    device.run(Faulting(), 100, record := words(-1, 0))
    assert record[0] == 0 and 100 <= record[1] <= 200


def test_an_assertion_that_fails_on_the_device_ends_the_run_with_its_message(device):
    code = program(
        [step("begin"), WhileStep(0, (step("count"),))],
        results=(ARRAY_RESULT, SCALAR_RESULT._replace(failures=("first", "second"))),
        begin="scratch[0] = 1; result[0] = 5;",
        count="if (++x[0] == 30) { if (n == 0) scratch[0] = 0; total[0] = n; }",
    )
    with pytest.raises(SpvbinError, match="`f` failed an assertion: second"):
        device.run(code, 2, words(0))
    assert device.run(code, 0, words(0)).tolist() == [5]


def test_a_long_run_takes_no_more_memory_than_a_short_one(device, monkeypatch):
    def run(n):
        tracemalloc.reset_peak()
        device.run(code, n, x := words(0))
        assert x[0] == counted(n)
        return tracemalloc.get_traced_memory()[1], len(device._logical.owned)

    monkeypatch.setattr(execution, "_BATCH_DISPATCHES", 16)
    device.run(code := counting(), 1, words(0))
    tracemalloc.start()
    try:
        (short_bytes, short_objects), (long_bytes, long_objects) = run(1000), run(4000)
    finally:
        tracemalloc.stop()
    assert long_objects <= short_objects and long_bytes < 1.5 * short_bytes


def test_batches_follow_the_measured_time(device, monkeypatch):
    """By a pretended clock, thousands of light steps come before some that take a tenth of a second each."""
    code = program([LoopStep(N, (step("light"),)), LoopStep(40, (step("heavy"),))], light="x[0]++;", heavy="x[1]++;")
    now, batches, submit = [0.0], [], execution.Execution._submit

    def pretend(self, *arguments, **keywords):
        seconds = sum(0.1 if one.entry == "heavy" else 1e-6 for one, _ in self._pending)
        submit(self, *arguments, **keywords)
        batches.append(seconds)
        now[0] += seconds

    monkeypatch.setattr(execution, "perf_counter", lambda: now[0])
    monkeypatch.setattr(execution.Execution, "_submit", pretend)
    for _ in range(2):
        device.run(code, 3000, x := words(0, 0))
        assert x.tolist() == [3000, 40]
    assert max(batches) < 0.5 and len(batches) < 120


def test_ctrl_c_ends_a_run_between_batches(device, monkeypatch):
    def interrupt(*arguments):
        if len(submissions) == 3:
            raise KeyboardInterrupt
        return dispatch(*arguments)

    code, dispatch = counting(), vk.vkCmdDispatch
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        submissions = spy_on(patch, "vkQueueSubmit")
        patch.setattr(vk, "vkCmdDispatch", interrupt)
        device.run(code, 2**31 - 1, words(0))
    device.run(code, 50, x := words(0))
    assert x[0] == counted(50)


def test_groups_replace_the_grid_of_every_step(device):
    code = program([step("a"), step("b", 7)], a="x[0] = int(gl_NumWorkGroups.x);", b="x[1] = int(gl_NumWorkGroups.x);")
    device.run(code, 0, x := words(0, 0), groups=3)
    assert x.tolist() == [3, 3]
    with pytest.raises(SpvbinError, match="at least one workgroup"):
        device.run(code, 0, x, groups=0)
    with pytest.raises(SpvbinError, match="takes its arguments in order"):
        device.run(code, bindings={1: x}, groups=1)
    with pytest.raises(SpvbinError, match=r"only: f$"):
        device.run(code, 0, x, entry="g")


def test_a_subgroup_size_is_required_or_refused(device):
    code = program([step("a", subgroup_size=256)], a="x[0] = int(gl_SubgroupSize);")
    with pytest.raises(SpvbinError, match="in subgroups of 256"):
        device.run(code, 0, words(0))


def test_timing_leaves_numpy_arrays_alone(device):
    assert 0 < device.time(counting(), 20, x := words(0), seconds=0.01) < 1
    assert 0 < device.time(doubling(), 20, x, seconds=0) < 1
    assert x[0] == 0


@pytest.mark.usefixtures("device")
def test_the_command_prints_and_saves_results(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "f.spv").write_bytes(doubling())
    np.save("x.npy", words(1, 2))
    assert main(["run", "f.spv", "1", "x.npy"]) == 0
    assert capsys.readouterr().out == "x =\n[1 2]\nresult =\n[3 5]\ntotal =\n8\n"
    assert main(["run", "f.spv", "1", "x.npy", "-o", "out.npz"]) == 0
    with np.load("out.npz") as saved:
        assert (saved["result"].tolist(), saved["total"]) == ([3, 5], 8)
