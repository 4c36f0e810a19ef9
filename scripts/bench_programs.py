#!/usr/bin/env python3
"""Time the programs of fixtures/programs, as loops and as array expressions, beside CuPy and JAX.

A time is the median of whole calls by the host's clock, each waited for, on arrays that are already on the device.
The rivals take turns for three rounds, and the best median of each counts.
Every result is checked against CuPy's, or against NumPy's if there is no CuPy. With neither library NumPy is the peer.
The table is Markdown. The status is 1 if a result is wrong or missing, and with --limits if a ratio is past its limit.

With --builds, a module that is built for the device is set beside the call, beside itself under Vulkan 1.2, beside a
portable one, and beside one whose sizes are all dynamic.

A program's file has SIZES (small, quick and full), inputs(random, n), and its two spellings, loops and arrays. It may
have a TOLERANCE, a LIMIT on its ratio to one peer, and a better spelling for a peer: for_cupy or for_jax.
"""

import argparse
import multiprocessing
import os
import runpy
import sys
from contextlib import contextmanager
from functools import cache, partial
from html import escape
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median
from time import perf_counter, process_time
from types import FunctionType
from typing import NamedTuple
from unittest import mock

import numpy as np

import spvbin
from spvbin import jit
from spvbin.compiler import driver

PROGRAMS = Path(__file__).resolve().parent.parent / "fixtures" / "programs"
SIZES = ["small", "quick", "full"]
SPELLINGS = ["loops", "arrays"]
ROUNDS = 3
MEAN_LIMIT, PROGRAM_LIMIT, VERSION_LIMIT = 1.0, 1.6, 1.15


def median_seconds(call, seconds):
    """A long program's first three calls record its commands, so there are enough to outvote those."""
    times, end = [], perf_counter() + seconds
    while len(times) < 7 or perf_counter() < end:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return median(times)


def with_library(function, library):
    return FunctionType(function.__code__, function.__globals__ | {"np": library})


def placed(inputs, place):
    return [place(value) if isinstance(value, np.ndarray) else value for value in inputs]


def on_device(device, inputs):
    if device not in INPUTS:
        INPUTS[device] = placed(inputs, device.array)
    return INPUTS[device]


# Each rival gives a call that waits for its result, and the way to get that result to the host.


def by_numpy(program, inputs, device_name):
    return partial(program["arrays"], *inputs), np.asarray


def by_cupy(program, inputs, device_name):
    import cupy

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
    kernel, device = spvbin.kernel(program[spelling]), open_device(device_name)
    arguments, start = on_device(device, inputs), process_time()
    kernel._specialize(tuple(arguments), None, device._profile)
    COMPILE_SECONDS[spelling] = process_time() - start
    return partial(kernel, *arguments), np.asarray


def by_build(spelling, program, inputs, device_name, *, version="1.4", is_portable=False, is_dynamic=False):
    """The built module, as an application that asks for this version of Vulkan would run it."""
    device = open_device(device_name, vulkan_version=version, robust_access=False)
    options = driver.Options() if is_portable else driver.Options(device=device._profile)
    with mock.patch.dict(jit._FIXED_SHAPES, clear=is_dynamic):
        binary = bytes(driver.compile_ir(spvbin.kernel(program[spelling])._ir(inputs, {}), options))
    return partial(device.run, binary, *on_device(device, inputs)), np.asarray


RIVALS = {"CuPy": by_cupy, "JAX": by_jax, "NumPy": by_numpy}
for spelling in SPELLINGS:
    RIVALS[spelling] = partial(by_call, spelling)
    RIVALS[f"{spelling}, built"] = partial(by_build, spelling)
    RIVALS[f"{spelling}, under 1.2"] = partial(by_build, spelling, version="1.2")
    RIVALS[f"{spelling}, portable"] = partial(by_build, spelling, is_portable=True)
    RIVALS[f"{spelling}, dynamic"] = partial(by_build, spelling, is_dynamic=True)

open_device = cache(spvbin.Device)


# Each program has a process of its own. Several get ready at once, and then they are timed in turn.

CALLS, INPUTS, COMPILE_SECONDS = {}, {}, {}


def check(result, expected, tolerance):
    if result.shape != expected.shape:
        raise ValueError(f"the result has the shape {result.shape}, not {expected.shape}")
    if not np.array_equal(result, expected):
        error = np.linalg.norm(np.subtract(result, expected, dtype=np.float32)) / np.linalg.norm(np.float32(expected))
        if not error < (tolerance or (1e-3 if expected.dtype.kind == "f" else 0)):
            raise ValueError(f"the result is off by {error:.1e}")


def prepare(path, rivals, options):
    """Compile each rival and check its result. Return a line for each that fails."""
    program, generator = runpy.run_path(str(path)), np.random.default_rng(1)
    size = program["SIZES"][SIZES.index(options.size)]
    inputs = program["inputs"](lambda *shape: generator.random(shape, np.float32), size)
    call, fetch = RIVALS["CuPy" if "CuPy" in rivals else "NumPy"](program, inputs, None)
    expected, failures = fetch(call()), []
    for rival in rivals:
        try:
            call, fetch = RIVALS[rival](program, inputs, options.device)
            check(fetch(call()), expected, program.get("TOLERANCE"))
            CALLS[rival] = call
        except Exception as error:
            failures.append(f"{path.stem}, {rival}: {describe(error)}")
    return failures


def measure(seconds):
    rounds = [{rival: median_seconds(call, seconds / ROUNDS) for rival, call in CALLS.items()} for _ in range(ROUNDS)]
    return {rival: min(times[rival] for times in rounds) for rival in CALLS}, COMPILE_SECONDS


def describe(error):
    return f"{type(error).__name__}: {error}".splitlines()[0]


class Worker:
    """Runs functions in another process, which is ended if one of them takes too long."""

    def __init__(self):
        self._pool = multiprocessing.get_context("spawn").Pool(1)

    def start(self, function, *arguments):
        self._pending = self._pool.apply_async(function, arguments)
        return self

    def result(self, seconds):
        try:
            return self._pending.get(seconds)
        except multiprocessing.TimeoutError:
            self.close()
            raise TimeoutError(f"it crashed, or took more than {seconds:g} seconds") from None

    def close(self):
        self._pool.terminate()


def race(paths, rivals, options, failures):
    """Each path, with the seconds that each rival takes and that each spelling takes to compile."""
    for first in range(0, len(paths), options.jobs):
        workers = {path: Worker().start(prepare, path, rivals, options) for path in paths[first : first + options.jobs]}
        ready = []
        for path, worker in workers.items():
            with noted(failures, path):
                failures += worker.result(options.timeout)
                ready.append(path)
        for path in ready:
            with noted(failures, path):
                yield path, *workers[path].start(measure, options.seconds).result(options.timeout)
        for worker in workers.values():
            worker.close()


@contextmanager
def noted(failures, path):
    try:
        yield
    except Exception as error:
        failures.append(f"{path.stem}: {describe(error)}")


class Ratio(NamedTuple):
    """A column: the time of one rival over that of the fastest among some others."""

    title: str
    rival: str
    others: list
    limit: float | None = None

    def of(self, timings):
        others = [timings[other] for other in self.others if other in timings]
        return timings[self.rival] / min(others) if others and self.rival in timings else None


def ratio_columns(options):
    columns = [Ratio(spelling, spelling, options.peers, PROGRAM_LIMIT) for spelling in options.spellings]
    if options.builds:
        spelling = options.spellings[0]
        built = f"{spelling}, built"
        columns.append(Ratio("Built / call", built, [spelling]))
        columns.append(Ratio("1.2 / 1.4", f"{spelling}, under 1.2", [built], VERSION_LIMIT))
        columns.append(Ratio("Portable / built", f"{spelling}, portable", [built]))
        columns.append(Ratio("Dynamic / built", f"{spelling}, dynamic", [built]))
    return columns


def excesses(program, timings, columns):
    """A line for each ratio of one program that is past its limit."""
    for column in columns:
        checks = [column]
        if "LIMIT" in program and (column.rival in SPELLINGS or column.rival.endswith("dynamic")):
            limit, peer = program["LIMIT"] or (None, None)
            checks = [column, Ratio(f"{column.rival} / {peer}", column.rival, [peer], limit)] if limit else []
        for check in checks:
            if check.limit and (ratio := check.of(timings)) and ratio > check.limit:
                yield f"{check.title} is {ratio:.2f}, past {check.limit}"


def print_row(cells):
    print("|", " | ".join(cells), "|", flush=True)


def compare(paths, options):
    """Print the table. Return each spelling's ratios by program, the failures, and the ratios that are past a limit."""
    columns, timed = ratio_columns(options), [*options.peers, *options.spellings]
    ours = dict.fromkeys(column.rival for column in columns)
    titles = [*(f"{rival}, µs" for rival in timed), *(column.title for column in columns), "Compiling, s"]
    print_row(["Program", "n", *titles])
    print_row(["---", *["---:"] * (1 + len(titles))])
    ratios, failures, exceeded = {column.title: {} for column in columns}, [], []
    for path, timings, compiles in race(paths, [*options.peers, *ours], options, failures):
        program = runpy.run_path(str(path))
        cells = [f"{timings[rival] * 1e6:,.0f}" if rival in timings else "failed" for rival in timed]
        for column in columns:
            if ratio := column.of(timings):
                ratios[column.title][path.stem] = ratio
            cells.append(f"{ratio:.2f}" if ratio else "")
        cells.append(", ".join(f"{seconds:.1f}" for seconds in compiles.values()))
        print_row([path.stem, f"{program['SIZES'][SIZES.index(options.size)]:,}", *cells])
        exceeded += [f"{path.stem}: {line}" for line in excesses(program, timings, columns)]
    means = {title: geometric_mean(found.values()) for title, found in ratios.items() if found}
    cells = (f"{means[title]:.2f}" if title in means else "" for title in ratios)
    print_row(["Geometric mean", "", *[""] * len(timed), *cells, ""])
    late = (spelling for spelling in options.spellings if means.get(spelling, 0) > MEAN_LIMIT)
    exceeded += [f"the mean of {spelling} is {means[spelling]:.2f}, past {MEAN_LIMIT}" for spelling in late]
    return {spelling: ratios[spelling] for spelling in options.spellings}, failures, exceeded


def chart(device_name, ratios):
    """An SVG with a bar for each spelling of each program, from the fastest to the slowest."""
    names = sorted(set().union(*ratios.values()), key=lambda name: max(of.get(name, 0) for of in ratios.values()))
    left, top, unit, pitch = 140, 48, 160, 24
    bottom = top + pitch * len(names)
    parts = [f'<text x="8" y="18" font-weight="bold">Time over that of the faster peer, {escape(device_name)}</text>']
    for row, name in enumerate(names):
        parts.append(f'<text x="{left - 8}" y="{top + pitch * row + 14}" text-anchor="end">{escape(name)}</text>')
    for at, ((spelling, of), colour) in enumerate(zip(ratios.items(), ["#2f5f95", "#d9822b"], strict=False)):
        parts.append(f'<text x="{left + 60 * at}" y="{top - 10}" fill="{colour}">■ {spelling}</text>')
        for name, ratio in of.items():
            y, width = top + pitch * names.index(name) + 10 * at, round(unit * min(ratio, 2.8))
            parts.append(f'<rect x="{left}" y="{y}" width="{width}" height="9" fill="{colour}"/>')
            parts.append(f'<text x="{left + width + 4}" y="{y + 8}" font-size="9">{ratio:.2f}</text>')
    parts.append(f'<path d="M{left + unit} {top - 4}V{bottom}" stroke="black" stroke-dasharray="3"/>')
    parts.append(f'<text x="{left + unit}" y="{bottom + 14}" text-anchor="middle">as fast as the peer</text>')
    style = 'font-family="sans-serif" font-size="12"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="630" height="{bottom + 22}" {style}>'
    return "\n".join([head, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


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
    parser.add_argument("--builds", action="store_true", help="also time built modules of the first spelling")
    parser.add_argument("--seconds", type=float, default=0.5, help="how long each timing runs")
    parser.add_argument("--timeout", type=float, default=120, help="after so many seconds a program is given up")
    parser.add_argument("--jobs", type=int, default=min(os.cpu_count(), 4), help="the programs on the device at once")
    parser.add_argument("--limits", action="store_true", help="fail if a ratio is past its limit")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw the ratios to the faster peer")
    options = parser.parse_args()
    paths = [Path(name) if name.endswith(".py") else PROGRAMS / f"{name}.py" for name in options.programs]
    for path in paths:
        if not path.is_file():
            parser.error(f"there is no program {path}")
    try:
        with spvbin.Device(options.device) as device:
            device_name = device.name
    except spvbin.SpvbinError as error:
        return f"error: {error}"
    print(f"{device_name}. `loops` and `arrays` are times over that of the faster peer.\n")
    ratios, failures, exceeded = compare(paths or sorted(PROGRAMS.glob("*.py")), options)
    print("".join(f"\n- {line}" for line in failures + (exceeded if options.limits else [])))
    if options.chart:
        options.chart.write_text(chart(device_name, ratios), encoding="utf-8")
    return int(bool(failures or (exceeded and options.limits)))


if __name__ == "__main__":
    sys.exit(main())
