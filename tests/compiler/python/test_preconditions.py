"""What sizes and arguments decide is settled on the host."""

import runpy

import numpy as np
import pytest

import spvbin
from spvbin import gpu
from tests.compiler.python.harness import agree, define
from tests.support import FIXTURES

SPEED = runpy.run_path(str(FIXTURES / "speed/kernels.py"))


def floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def binary_for(device, kernel, *arguments):
    """What a call runs, which must take no record of faults."""
    specialized = kernel._specialize(arguments, 2, device._profile)
    assert not specialized.has_faults
    return specialized.binary


LOOPS = "for i in range(len(x)):\n  "
PLAIN = {
    "stencil": """for i in range(1, len(x) - 1):
  for j in range(1, x.shape[1] - 1): y[i, j] = x[i - 1, j] + x[i + 1, j] + x[i, j - 1] + x[i, j + 1]""",
    "transpose": LOOPS + "for j in range(x.shape[1]): y[j, i] = x[i, j]",
    "softmax": LOOPS
    + """top, total = x[i, 0], 0.0
  for v in x[i]: top = max(top, v)
  for v in x[i]: total += np.exp(v - top)
  for j in range(x.shape[1]): y[i, j] = np.exp(x[i, j] - top) / total""",
    "bodies": LOOPS
    + """a = b = np.float32(0)
  for j in range(len(x)):
   d, e = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1]
   a, b = a + x[0, j] * d / np.sqrt(d * d + 0.01), b + e
  y[i, 0], y[i, 1] = a, b""",
}


@pytest.mark.parametrize("name", ["saxpy", "matmul", *PLAIN])
@pytest.mark.filterwarnings("error")
def test_plain_loops_have_no_check_and_no_wide_type_and_are_vectorized(device, name):
    kernel = SPEED.get(name) or spvbin.kernel(define(f"def f(x, y):\n {PLAIN[name]}"))
    arguments = [2.0] * (name == "saxpy") + [floats(20, 20) for _ in range(3 if name == "matmul" else 2)]
    text = spvbin.disassemble(binary_for(device, kernel, *arguments))
    assert "v4float" in text and "Int64" not in text and "Float64" not in text


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(k):\n  for j in range(m): y[i * m + j] = x[j * k + i]",
        "for a in range(2):\n  for b in range(k - 1):\n   for c in range(k): y[(a * (k - 1) + b) * k + c] = 1",
        "for i in range(0, len(x), 2): y[i] = x[i + 1]",
        "for i in range(0, len(x), k):\n  for j in range(k): y[i + j] = x[i]",
        "for i in range(len(x)): y[i] = x[min(max(i - k, 0), len(x) - 1)] + x[i % m] + x[-k]",
        "n = 0\n for v in x:\n  if v > 0.5: y[n] = v; n += 1",
        "n = 0\n for u in x:\n  for v in y: n += int(u < v)\n y[n % 12] = 0",
        "y[1:-1] = x[2:]; a, b, c = x[:3]; y[0] = c",
        "assert len(x) == len(y) and len(x) % k == 0\n y[0] = math.sqrt(k) / m + 7 // k",
        "for a, b in zip(x, y[::-1], strict=True): y[0] = np.uint8(k) + a",
        "y[len(x) * 3 ^ 39] = 1; a, b, c, d = x.reshape(4, 3)[:, 0]; assert len(x) == 12",
    ],
)
@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
def test_the_host_settles_what_the_arguments_decide(device, body):
    kernel, arguments = spvbin.kernel(define(f"def f(x, y, k, m):\n {body}")), (floats(12), floats(12), 3, 4)
    binary_for(device, kernel, *arguments)
    agree(device, kernel, *arguments, rtol=1e-6)


@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
def test_a_call_that_breaks_a_precondition_gets_a_translation_of_its_own(device):
    kernel = spvbin.kernel(define("def f(x, y, k):\n for i in range(len(x)): y[i] = x[i] + i * k // 1000"))
    with pytest.raises(IndexError):
        device.run(kernel, floats(9), floats(8), 1)
    quick = binary_for(device, kernel, floats(9), floats(9), 1)
    agree(device, kernel, floats(9), floats(9), 2**30, rtol=1e-6)
    assert binary_for(device, kernel, floats(99), floats(100), 77) == quick


def test_a_module_records_its_preconditions_and_a_run_checks_them(device):
    @spvbin.kernel
    def f(out: gpu.Array1D[np.int32], n: int):
        out[0] = (n + n) // 4

    module, out = f.module(), np.zeros(1, np.int32)
    device.run(module, out, -(2**30))
    assert out[0] == -(2**29)
    with pytest.raises(spvbin.SpvbinError, match=r"`f` was built for n \* 2 <= 2147483647"):
        device.run(module, out, 2**30)


def test_a_module_checks_its_grid(device):
    @spvbin.kernel(workgroup_size=1024)
    def f(out: gpu.Array1D[np.int32]):
        out[0] = gpu.group_count() * 4096 // 3

    with pytest.raises(spvbin.SpvbinError, match=r"groups_x \* 4096 <= 2147483647"):
        device.run(f.module(), np.zeros(1, np.int32), groups=2**19)


def test_a_module_takes_64_bits_rather_than_refuse_ordinary_arguments(device):
    @spvbin.kernel
    def f(out: gpu.Array1D[np.int32], n: int):
        out[0] = n * n % 1000

    module = f.module()
    assert b"spvbin.kernels 1" in bytes(module)
    device.run(module, out := np.zeros(1, np.int32), 2**31 - 1)
    assert out[0] == (2**31 - 1) ** 2 % 1000
