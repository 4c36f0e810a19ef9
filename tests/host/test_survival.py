"""A process that runs kernels neither hangs nor crashes: through a fork, its exit, Ctrl-C and a lost device."""

import sys

import numpy as np
import pytest

import spvbin
from spvbin import SpvbinError
from spvbin.host.device import default_device, loop_cap
from spvbin.host.device.api import fail, vk
from tests.host.processes import script
from tests.host.shaders import axpy, glsl
from tests.support import assert_valid

pytestmark = pytest.mark.usefixtures("device")
needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and timers")

FORK = """
device = spvbin.Device()
resident = device.array(np.int32([6]))
assert works()

def child():
    for use in works, spvbin.Device, resident.numpy, lambda: collatz(resident):
        try:
            use()
            sys.exit("no error")
        except spvbin.SpvbinError as error:
            assert "spawn" in str(error)
    device.close()

def busy():
    while process.exitcode is None:
        collatz(resident)

process = multiprocessing.get_context("fork").Process(target=child)
(thread := threading.Thread(target=busy)).start()
process.start()
thread.join()
assert process.exitcode == 0 and works()
"""


@needs_posix
def test_a_forked_child_is_told_to_spawn_and_leaves_the_parent_alone(tmp_path):
    done = script(tmp_path, FORK)
    assert done.returncode == 0, done.stderr


@needs_posix
def test_a_child_that_was_forked_before_any_launch_works(tmp_path):
    done = script(tmp_path, "import os\nif not os.fork(): sys.exit(not works())\nsys.exit(os.wait()[1] != 0)")
    assert done.returncode == 0, done.stderr


@pytest.fixture
def endless(hardware, current_driver):
    if not hardware.is_cpu:
        pytest.skip("a kernel that never ends would hang a GPU")


DAEMON = """
def work():
    while True:
        {}

assert works()
threading.Thread(target=work, daemon=True).start()
time.sleep(0.3)
sys.exit(3)
"""


@pytest.mark.parametrize(
    "work",
    ["collatz(np.full(100_000, 77031, np.int32))", "spvbin.Device().run(collatz, np.int32([6]))"],
    ids=["launching", "opening and compiling"],
)
def test_exit_while_a_daemon_thread_is_in_the_driver(tmp_path, work):
    done = script(tmp_path, DAEMON.format(work))
    assert (done.returncode, done.stderr) == (3, "")


@pytest.mark.usefixtures("endless")
def test_exit_while_a_daemon_thread_waits_for_ever(tmp_path):
    done = script(tmp_path, DAEMON.format("collatz(np.int32([0]))"))
    assert (done.returncode, done.stderr) == (3, "")


INTERRUPT = """
def interrupted(call):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        call()
    except KeyboardInterrupt:
        return True

with spvbin.Device() as device:
    device.run(collatz, device.array(np.int32([6])))
    assert interrupted(lambda: collatz(device.zeros(1, np.int32)))
    try:
        device.zeros(1)
    except spvbin.SpvbinError as error:
        print(error)
assert works() and interrupted(lambda: collatz(np.int32([0]))) and works()
sys.exit(3)
"""


@needs_posix
@pytest.mark.usefixtures("endless")
def test_ctrl_c_leaves_a_kernel_that_never_ends_and_the_process_goes_on(tmp_path):
    done = script(tmp_path, INTERRUPT)
    assert (done.returncode, done.stderr) == (3, "")
    assert "still running a kernel that was interrupted" in done.stdout


@pytest.mark.parametrize("command", ["vkBeginCommandBuffer", "vkCmdDispatch", "vkResetFences", "vkQueueSubmit"])
@pytest.mark.parametrize("takes_effect", [False, True])
def test_a_device_recovers_from_ctrl_c_at_any_step(device, monkeypatch, command, takes_effect):
    def interrupt(*arguments):
        if takes_effect:
            real(*arguments)
        raise KeyboardInterrupt

    real, x, y = getattr(vk, command), device.array(np.float32([1])), np.zeros(1, np.float32)
    device.run(axpy(), 0, x, y)  # So that the next call must be recorded anew.
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(vk, command, interrupt)
        device.run(axpy(), 2, x, y)
    device.run(axpy(), 2, x, y)
    assert y[0] == 2


def test_a_lost_device_says_so_and_the_default_one_is_replaced(monkeypatch):
    @spvbin.kernel
    def increment(x):
        x[0] += 1

    increment(x := np.zeros(1, np.int32))
    lost = default_device()
    with monkeypatch.context() as patch, pytest.raises(SpvbinError, match=r"device was lost.*VK_ERROR_DEVICE_LOST"):
        patch.setattr(vk, "vkQueueSubmit", lambda *_: fail(-4, "vkQueueSubmit"))
        increment(x)
    with pytest.raises(SpvbinError, match="device was lost"):
        lost.run(increment, x)
    increment(x)
    assert x[0] == 2 and default_device() is not lost


def test_a_stray_access_stays_inside_its_buffer():
    source = """layout(binding = 0) buffer A { int a[]; }; layout(binding = 1) buffer B { int b[]; };
    void main() { for (int i = 4; i < 1 << 29; i += i / 2) a[i] = a[i + 1] + 7; b[0] += 1; }"""
    default_device().run(
        glsl(source), bindings={0: np.zeros(4, np.int32), 1: (b := np.zeros(4096, np.int32))}, groups=1
    )
    assert b.sum() == 1


LONG_LOOPS = """layout(local_size_x = 64) in;
layout(binding = 0) buffer A { uint n, state[]; };
void main() {
    uint at = gl_GlobalInvocationID.x;
    for (uint i = 0; i < 2; i++) for (uint j = 0; j < (at == 40 ? n : 1); j++) state[at] = state[at] * 3 + 1;
    if (at == 40) return;
    state[at] = 0;
}"""


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2"])
@pytest.mark.parametrize("count", [30_000, 40_000])
def test_long_loops_run_to_their_end_or_raise(device, hardware, target, count):
    state = np.uint32([count, *[0] * 64])
    try:
        device.run(glsl(LONG_LOOPS, target=target), bindings={0: state}, groups=1)
    except SpvbinError as error:
        assert "cut short" in str(error) and loop_cap.has_cap(hardware) and 2 * count > 65_535
        assert not state[1:].any()
    else:
        assert state[41] == (pow(3, 2 * count, 2**33) - 1) // 2


@pytest.mark.parametrize("target", ["vulkan1.0", "vulkan1.2"])
def test_the_probe_for_a_cap_on_loops_is_valid_and_changes_no_result(monkeypatch, target):
    probed, with_probe = [], loop_cap.with_probe
    monkeypatch.setattr(loop_cap, "has_cap", lambda hardware: True)
    monkeypatch.setattr(loop_cap, "with_probe", lambda *given: probed.append(with_probe(*given)) or probed[-1])
    with spvbin.Device() as device:
        device.run(glsl(LONG_LOOPS, target=target), bindings={0: (state := np.uint32([2, *[0] * 64]))}, groups=1)
    assert state[41] == 40
    assert_valid(*probed, target)
