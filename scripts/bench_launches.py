#!/usr/bin/env python3
"""Time whole calls of saxpy beside CuPy, on an NVIDIA GPU: the cost of a launch, and that of transfers.

Each call is waited for. The rivals alternate, and the best median of each counts.
With --limits the status is 1 if a ratio is past its limit.
"""

import argparse
import sys
from itertools import count

import cupy
import numpy as np
from bench_programs import median_seconds

import spvbin

ROUNDS = 3
SMALL, LARGE = 1024, 64 << 20


@spvbin.kernel
def saxpy(a, x, y):
    for i in range(len(x)):
        y[i] = a * x[i] + y[i]


cupy_saxpy = cupy.ElementwiseKernel("float32 a, float32 x", "float32 y", "y = a * x + y")


def on_the_device(device, size, factors):
    ours = device.array(np.ones(size, np.float32)), device.zeros(size, np.float32)
    theirs, wait = (cupy.ones(size, np.float32), cupy.zeros(size, np.float32)), cupy.cuda.Device().synchronize

    def by_cupy():
        cupy_saxpy(next(factors), *theirs)
        wait()

    return lambda: saxpy(next(factors), *ours), by_cupy, lambda: (ours[1].numpy(), theirs[1].get())


def on_the_host(device, size, factors):
    x, ours, theirs = np.ones(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.float32)

    def by_cupy():
        cupy_saxpy(next(factors), cupy.asarray(x), y := cupy.asarray(theirs))
        y.get(out=theirs)

    return lambda: device.run(saxpy, next(factors), x, ours), by_cupy, lambda: (ours, theirs)


# Each has a name, the place and size of its arrays, the step of `a` from call to call, and a limit on its ratio.
BENCHMARKS = [
    ("small device arrays", on_the_device, SMALL, 0, 3.5),
    ("the same, `a` changing", on_the_device, SMALL, 1, None),
    ("small NumPy arrays", on_the_host, SMALL, 0, None),
    ("256 MB NumPy arrays", on_the_host, LARGE, 0, 1.5),
]


def python_calls(call):
    """How many functions it calls, as a profiler counts them."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    call()
    sys.setprofile(None)
    return events.count("call") + events.count("c_call")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="how long each timing runs")
    parser.add_argument("--limits", action="store_true", help="fail if a ratio is past its limit")
    options, exceeded = parser.parse_args(), False
    with spvbin.Device("NVIDIA") as device:
        print(f"{device.name}\n{'saxpy on':24}{'calls':>6}{'µs':>11}{'CuPy µs':>11}{'ratio':>7}{'limit':>7}")
        for name, place, size, step, limit in BENCHMARKS:
            *rivals, results = place(device, size, count(2.0, step))
            for call in rivals:
                call()
            if any((result != expected).any() for result, expected in zip(results(), [2, 2 + step], strict=True)):
                sys.exit(f"{name}: a wrong result")
            rounds = [[median_seconds(call, options.seconds) for call in rivals] for _ in range(ROUNDS)]
            ours, theirs = np.min(rounds, axis=0)
            times = f"{ours * 1e6:11.1f}{theirs * 1e6:11.1f}"
            print(f"{name:24}{python_calls(rivals[0]):6}{times}{ours / theirs:7.2f}{limit or '':>7}", flush=True)
            exceeded |= limit is not None and ours / theirs > limit
    return int(exceeded and options.limits)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except spvbin.SpvbinError as error:
        sys.exit(f"error: {error}")
