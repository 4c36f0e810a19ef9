#!/usr/bin/env python3
"""Time the plain loop nests of fixtures/speed beside their hand-tuned GLSL, on a Vulkan device.

Every result is checked against NumPy first. The rivals alternate, and the best median of each counts.
With --limits the status is 1 if a ratio is past its limit; the limits are meant for a GPU.
"""

import argparse
import re
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import spvbin
from spvbin.abi.limits import PORTABLE
from spvbin.compiler import driver
from spvbin.errors import Source

SPEED = Path(__file__).resolve().parent.parent / "fixtures" / "speed"
FULL_SIZE = 8192
ROUNDS = 2
WARM_UP_SECONDS = 0.6
"""A GPU that has been idle takes about half a second to reach its full clock."""
RANDOM = np.random.default_rng(1)


class Problem(NamedTuple):
    arguments: list
    expected: np.ndarray
    """What the last argument holds afterwards."""
    groups: tuple
    """The grid of the GLSL."""
    push: bytes = b""
    words: tuple = ()
    """The first arguments, if the GLSL takes them as another type."""


def numbers(*shape):
    """Random multiples of 1/8, so that sums of them are exact in any order."""
    return RANDOM.integers(-32, 32, shape, np.int8) * np.float32(1 / 8)


def saxpy(size):
    x, y = numbers(2, size, size)
    return Problem([2.5, x, y], 2.5 * x + y, (size // 1024, size), np.float32(2.5).tobytes())


def saxpy_dynamic(size):
    x, y = numbers(2, length := size * size - 1)
    push = np.float32(2.5).tobytes() + np.uint32(length).tobytes()
    return Problem([2.5, x, y], 2.5 * x + y, (size // 1024, size), push)


def transpose(size):
    a, b = numbers(2, size, size)
    return Problem([a, b], a.T, (size // 16, size // 64))


def stencil(size):
    a, b = numbers(2, size, size)
    expected = b.copy()
    expected[1:-1, 1:-1] = (a[1:-1, 1:-1] + a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]) * 0.2
    return Problem([a, b], expected, (size // 128, size // 8))


def matmul(size):
    a, b, c = numbers(3, size, size)
    return Problem([a, b, c], c + a @ b, (size // 64, size // 64))


def matmul_half(size):
    a, b, c = numbers(3, size, size)
    halves = np.float16([a, b, c])
    return Problem([*halves], np.float16(a @ b), (size // 128, size // 128), words=(*halves[:2].view(np.uint32),))


def row_sum(size):
    a = numbers(size, size)
    return Problem([a, numbers(size)], a.sum(axis=1), (size,))


def column_sum(size):
    a = numbers(size, size)
    return Problem([a, numbers(size)], a.sum(axis=0), (size // 32,))


class Benchmark(NamedTuple):
    problem: Callable[[int], Problem]
    full_size: int
    limits: dict
    """Each MLIR kernel that is set beside the GLSL named like `problem`, and its greatest ratio."""
    python_limit: float | None = None
    """The greatest ratio of the Python kernel of that name to the MLIR one."""
    matrices: bool = False
    """The GLSL needs cooperative matrices of 16x16x16 and subgroups of 32."""


BENCHMARKS = [
    Benchmark(saxpy, 8192, {"saxpy": 1.05}, 1.1),
    Benchmark(saxpy_dynamic, 8192, {"saxpy_dynamic": 1.05}),
    Benchmark(transpose, 8192, {"transpose": 1.15}),
    Benchmark(stencil, 8192, {"stencil": 1.15}),
    Benchmark(matmul, 2048, {"matmul": 1.25, "matmul_dynamic": 1.25}, 1.1),
    Benchmark(matmul_half, 4096, {"matmul_half": 1.15}, matrices=True),
    Benchmark(row_sum, 8192, {"row_sum": None, "row_sum_free": 1.15}),
    Benchmark(column_sum, 8192, {"column_sum": 1.15}),
]


def compile_glsl(name, size):
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "twin.spv")
        command = ["glslangValidator", "--quiet", "--target-env", "vulkan1.1", f"-DSIZE={size}", SPEED / f"{name}.comp"]
        subprocess.run([*command, "-o", binary], check=True)
        return binary.read_bytes()


def compile_mlir(name, size, full_size, limits):
    text = re.sub(rf"(?<!\d){full_size}(?!\d)", str(size), (SPEED / f"{name}.mlir").read_text())
    return driver.compile_ir(driver.read(Source(f"{name}.mlir", text)), driver.Options(device=limits))


def with_arguments(module, problem, launch, arguments, **keywords):
    return launch(module, *arguments, **keywords)


def with_bindings(module, problem, launch, arguments, **keywords):
    bindings = {position: value for position, value in enumerate(arguments) if not isinstance(value, float)}
    bindings |= dict(enumerate(problem.words))
    return launch(module, bindings=bindings, push=problem.push, groups=problem.groups, **keywords)


def measure(device, problem, rivals, seconds):
    """The seconds of one dispatch of each rival, which is a module and the way to call it."""
    timers, problem = {}, problem._replace(words=[*map(device.array, problem.words)])
    for name, (module, call) in rivals.items():
        arguments = [value if isinstance(value, float) else device.array(value) for value in problem.arguments]
        call(module, problem, device.run, arguments)
        result = arguments[-1].numpy()
        if not (np.array_equal(result, problem.expected) or np.allclose(result, problem.expected, rtol=1e-6, atol=0)):
            sys.exit(f"{name} gives a wrong result")
        timers[name] = partial(call, module, problem, device.time)
    next(iter(timers.values()))(arguments, seconds=WARM_UP_SECONDS)
    # They are all timed on the same buffers, so that where those lie favours none.
    rounds = [{name: timer(arguments, seconds=seconds) for name, timer in timers.items()} for _ in range(ROUNDS)]
    return {name: min(times[name] for times in rounds) for name in rivals}


def rows(device, benchmark, size, seconds, limits):
    """Each kernel's name and time, then those of its peer, and the limit on their ratio."""
    name = benchmark.problem.__name__
    rivals = {"GLSL": (compile_glsl(name, size), with_bindings)}
    rivals |= {
        ours: (compile_mlir(ours, size, benchmark.full_size, limits), with_arguments) for ours in benchmark.limits
    }
    if benchmark.python_limit:
        rivals["Python"] = runpy.run_path(str(SPEED / "kernels.py"))[name], with_arguments
    times = measure(device, benchmark.problem(size), rivals, seconds)
    for ours, limit in benchmark.limits.items():
        yield ours, times[ours], "GLSL", times["GLSL"], limit
    if benchmark.python_limit:
        yield f"{name} in Python", times["Python"], "MLIR", times[name], benchmark.python_limit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", help="part of a device's name")
    sizes = [1024, 2048, 4096, FULL_SIZE]
    parser.add_argument("--size", type=int, choices=sizes, default=FULL_SIZE, help="lavapipe takes up to 4096")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long each timing runs")
    parser.add_argument("--limits", action="store_true", help="fail if a ratio is past its limit")
    parser.add_argument("--no-robust-access", action="store_true", help="open the device without robustBufferAccess")
    parser.add_argument("--vulkan-version", default="1.4", help="the apiVersion to ask for")
    parser.add_argument("--portable", action="store_true", help="build for Vulkan's minimum, and not for the device")
    options = parser.parse_args()
    exceeded, is_robust = False, not options.no_robust_access
    with spvbin.Device(options.device, vulkan_version=options.vulkan_version, robust_access=is_robust) as device:
        limits = PORTABLE if options.portable else device._profile
        print(f"{device.name}\n{'kernel':18}{'size':>6}{'µs':>11}  peer{'µs':>11}{'ratio':>7}{'limit':>7}")
        for benchmark in BENCHMARKS:
            if benchmark.matrices and (device._profile.matrix_shape, device._profile.subgroup_size) != ((16,) * 3, 32):
                continue
            size = benchmark.full_size * options.size // FULL_SIZE
            for name, ours, peer, theirs, limit in rows(device, benchmark, size, options.seconds, limits):
                times = f"{ours * 1e6:11.1f}  {peer}{theirs * 1e6:11.1f}"
                print(f"{name:18}{size:6}{times}{ours / theirs:7.2f}{limit or '':>7}", flush=True)
                exceeded |= limit is not None and ours / theirs > limit
    return int(exceeded and options.limits)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except spvbin.SpvbinError as error:
        sys.exit(f"error: {error}")
