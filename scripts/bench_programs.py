#!/usr/bin/env python3
"""Time the programs of fixtures/programs, as loops and as array expressions, beside CuPy and JAX.

A time is the median of whole calls by the host's clock, each waited for, on arrays that are already on the device.
Every result is checked against CuPy's, or against NumPy's if there is no CuPy. With neither library NumPy is the peer.
The table is Markdown. The status is 1 if a result is wrong or missing, and with --limits if a ratio is past its limit.

A program's file has SIZES (small, quick and full), inputs(random, n), and its two spellings, loops and arrays. It may
have a TOLERANCE, a LIMIT on its ratio to one peer, and a better spelling for a peer: for_cupy or for_jax.
"""

import argparse
import multiprocessing
import os
import runpy
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter
from types import FunctionType
from typing import NamedTuple

import numpy as np
from bench_kernels import chart

import spvbin
from spvbin.compiler import driver

PROGRAMS = Path(__file__).resolve().parent.parent / "fixtures" / "programs"
SIZES = ["small", "quick", "full"]
SPELLINGS = ["loops", "arrays"]
MEAN_LIMIT, PROGRAM_LIMIT, VERSION_LIMIT = 1.0, 1.6, 1.15


class Timing(NamedTuple):
    seconds: float
    first_seconds: float
    """Of the first call, which compiles."""


def median_seconds(call, seconds):
    times, end = [], perf_counter() + seconds
    while len(times) < 3 or perf_counter() < end:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return median(times)


def with_library(function, library):
    return FunctionType(function.__code__, function.__globals__ | {"np": library})


def placed(inputs, place):
    return [place(value) if isinstance(value, np.ndarray) else value for value in inputs]


# Each rival gives a call that waits for its result, and the way to get that result to the host.


def by_numpy(program, inputs, device_name):
    return partial(program["arrays"], *inputs), np.asarray


def by_cupy(program, inputs, device_name):
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    function, arguments = with_library(program.get("for_cupy", program["arrays"]), cupy), placed(inputs, cupy.asarray)
    wait = cupy.cuda.Device().synchronize
    return lambda: (function(*arguments), wait())[0], cupy.asnumpy


def by_jax(program, inputs, device_name):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")  # By default a float32 product keeps 10 bits.
    function = with_library(program.get("for_jax", program["arrays"]), jax.numpy)
    function = partial(function, jax) if "for_jax" in program else function
    function = jax.jit(function, static_argnums=[at for at, value in enumerate(inputs) if isinstance(value, int)])
    arguments = placed(inputs, jax.numpy.asarray)
    return lambda: function(*arguments).block_until_ready(), np.asarray


def by_call(spelling, program, inputs, device_name):
    return partial(spvbin.kernel(program[spelling]), *placed(inputs, open_device(device_name).array)), np.asarray


def by_build(spelling, version, is_portable, program, inputs, device_name):
    """The built module, as an application that asks for this version of Vulkan would run it."""
    device = open_device(device_name, vulkan_version=version, robust_access=False)
    options = driver.Options() if is_portable else driver.Options(device=device._profile)
    binary = bytes(driver.compile_ir(spvbin.kernel(program[spelling])._ir(inputs, {}), options))
    return partial(device.run, binary, *placed(inputs, device.array)), np.asarray


RIVALS = {"CuPy": by_cupy, "JAX": by_jax, "NumPy": by_numpy}
for spelling in SPELLINGS:
    RIVALS[spelling] = partial(by_call, spelling)
    RIVALS[f"{spelling}, built"] = partial(by_build, spelling, "1.4", False)
    RIVALS[f"{spelling}, under 1.2"] = partial(by_build, spelling, "1.2", False)
    RIVALS[f"{spelling}, portable"] = partial(by_build, spelling, "1.4", True)

open_device = cache(spvbin.Device)


def name_of_device(wanted):
    return open_device(wanted).name


@lru_cache(1)
def problem(path, size, oracle):
    """A program, its inputs, and the right result."""
    program, generator = runpy.run_path(str(path)), np.random.default_rng(1)
    inputs = program["inputs"](lambda *shape: generator.random(shape, np.float32), program["SIZES"][size])
    call, fetch = RIVALS[oracle](program, inputs, None)
    return program, inputs, fetch(call())


def measure(path, rival, options):
    program, inputs, expected = problem(path, SIZES.index(options.size), "CuPy" if "CuPy" in options.peers else "NumPy")
    call, fetch = RIVALS[rival](program, inputs, options.device)
    start, result = perf_counter(), call()
    first_seconds, result = perf_counter() - start, fetch(result)
    if result.shape != expected.shape:
        raise ValueError(f"the result has the shape {result.shape}, not {expected.shape}")
    if not np.array_equal(result, expected):
        result, expected_floats = result.astype(np.float32), expected.astype(np.float32)
        error = np.linalg.norm(result - expected_floats) / np.linalg.norm(expected_floats)
        if not error < program.get("TOLERANCE", 1e-3 if expected.dtype.kind == "f" else 0):
            raise ValueError(f"the result is off by {error:.1e}")
    return Timing(median_seconds(call, options.seconds), first_seconds)


def attempt(function, *arguments):
    """Not every exception can be sent to another process."""
    try:
        return function(*arguments)
    except Exception as error:
        return RuntimeError(f"{type(error).__name__}: {error}".splitlines()[0])


class Worker:
    """Runs functions in another process, which is replaced if one of them crashes it or takes too long."""

    def __init__(self, seconds):
        self._seconds, self._pool, self._pid = seconds, None, None

    def run(self, function, *arguments):
        """What it returns, or an exception that says why it did not."""
        if not self._pool:
            self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
            self._pid = self._pool.submit(os.getpid).result()
        try:
            return self._pool.submit(attempt, function, *arguments).result(self._seconds)
        except TimeoutError:
            os.kill(self._pid, signal.SIGTERM)
            failure = RuntimeError(f"it took more than {self._seconds:g} seconds")
        except RuntimeError as error:
            failure = error
        self._pool.shutdown(wait=False)
        self._pool = None
        return failure


class Ratio(NamedTuple):
    """A column: the time of one rival over that of the fastest among some others."""

    title: str
    rival: str
    others: list
    limit: float | None = None

    def of(self, timings):
        others = [timings[other].seconds for other in self.others if other in timings]
        return timings[self.rival].seconds / min(others) if others and self.rival in timings else None


def ratio_columns(options):
    columns = [Ratio(spelling, spelling, options.peers, PROGRAM_LIMIT) for spelling in options.spellings]
    for spelling in options.spellings if options.builds else ():
        built = f"{spelling}, built"
        columns.append(Ratio(f"{built} / call", built, [spelling]))
        columns.append(Ratio(f"{spelling}, 1.2 / 1.4", f"{spelling}, under 1.2", [built], VERSION_LIMIT))
        columns.append(Ratio(f"{spelling}, portable / built", f"{spelling}, portable", [built]))
    return columns


def excesses(program, timings, columns):
    """A line for each ratio of one program that is past its limit."""
    for column in columns:
        checks = [column]
        if column.rival in SPELLINGS and "LIMIT" in program:
            limit, peer = program["LIMIT"] or (None, None)
            checks = [column, Ratio(f"{column.title} / {peer}", column.rival, [peer], limit)] if limit else []
        for check in checks:
            if check.limit and (ratio := check.of(timings)) and ratio > check.limit:
                yield f"{check.title} is {ratio:.2f}, past {check.limit}"


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def compare(worker, paths, options):
    """Print the table. Return each ratio to the peers by name, the failures, and the ratios that are past a limit."""
    columns, timed = ratio_columns(options), [*options.peers, *options.spellings]
    ours = dict.fromkeys(column.rival for column in columns)
    titles = [*(f"{rival}, µs" for rival in timed), *(column.title for column in columns), "First call, s"]
    print_row(["Program", "n", *titles])
    print_row(["---", *["---:"] * (1 + len(titles))])
    ratios, failures, exceeded = {column.title: {} for column in columns}, [], []
    for path in paths:
        program, timings = runpy.run_path(str(path)), {}
        for rival in [*options.peers, *ours]:
            if isinstance(outcome := worker.run(measure, path, rival, options), Exception):
                failures.append(f"{path.stem}, {rival}: {outcome}")
            else:
                timings[rival] = outcome
        cells = [f"{timings[rival].seconds * 1e6:,.0f}" if rival in timings else "failed" for rival in timed]
        for column in columns:
            if ratio := column.of(timings):
                ratios[column.title][path.stem] = ratio
            cells.append(f"{ratio:.2f}" if ratio else "")
        firsts = (f"{timings[one].first_seconds:.1f}" if one in timings else "-" for one in options.spellings)
        print_row([path.stem, f"{program['SIZES'][SIZES.index(options.size)]:,}", *cells, ", ".join(firsts)])
        exceeded += [f"{path.stem}: {line}" for line in excesses(program, timings, columns)]
    means = {title: geometric_mean(found.values()) for title, found in ratios.items() if found}
    cells = (f"{means[title]:.2f}" if title in means else "" for title in ratios)
    print_row(["Geometric mean", "", *[""] * len(timed), *cells, ""])
    late = (spelling for spelling in options.spellings if means.get(spelling, 0) > MEAN_LIMIT)
    exceeded += [f"the mean of {spelling} is {means[spelling]:.2f}, past {MEAN_LIMIT}" for spelling in late]
    bars = {f"{name}, {spelling}": ratio for spelling in options.spellings for name, ratio in ratios[spelling].items()}
    return dict(sorted(bars.items())), failures, exceeded


def some_of(choices):
    def parse(text):
        if not set(names := text.split(",")) <= set(choices):
            raise argparse.ArgumentTypeError(f"expected some of {','.join(choices)}")
        return names

    return parse


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help="a name or a file (default: all)")
    parser.add_argument("--device", help="part of a device's name")
    parser.add_argument("--size", choices=SIZES, default="full", help="the full sizes are meant for a GPU")
    parser.add_argument("--spellings", type=some_of(SPELLINGS), default=SPELLINGS, help="default: loops,arrays")
    libraries = [name for name in ("CuPy", "JAX") if find_spec(name.lower())]
    peers = some_of([*libraries, "NumPy"])
    parser.add_argument("--peers", type=peers, default=libraries or ["NumPy"], help="default: CuPy,JAX, if installed")
    parser.add_argument("--builds", action="store_true", help="also time built modules: portable, and under Vulkan 1.2")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long each timing runs")
    parser.add_argument("--timeout", type=float, default=60, help="after so many seconds a measurement is given up")
    parser.add_argument("--limits", action="store_true", help="fail if a ratio is past its limit")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the ratios to the faster peer")
    options = parser.parse_args()
    paths = [Path(name) if name.endswith(".py") else PROGRAMS / f"{name}.py" for name in options.programs]
    for path in paths:
        if not path.is_file():
            parser.error(f"there is no program {path}")
    worker = Worker(options.timeout)
    if isinstance(device_name := worker.run(name_of_device, options.device), Exception):
        return f"error: {device_name}"
    print(f"{device_name}. `loops` and `arrays` are times over that of the faster peer.\n")
    bars, failures, exceeded = compare(worker, paths or sorted(PROGRAMS.glob("*.py")), options)
    print("".join(f"\n- {line}" for line in failures + (exceeded if options.limits else [])))
    if options.chart:
        options.chart.write_text(chart(device_name, bars))
    return int(bool(failures or (exceeded and options.limits)))


if __name__ == "__main__":
    sys.exit(main())
