#!/usr/bin/env python
"""Runs generated kernels on a device and in CPython, and prints those that disagree."""

from __future__ import annotations

import argparse
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import spvbin

GENERATORS = {
    "python": ("tests.compiler.python.programs", "judge"),
    "nests": ("tests.compiler.loops.test_wrapping", "check"),
    "reductions": ("tests.compiler.reductions.generated", "check"),
    "programs": ("tests.compiler.loops.phased", "check"),
    "control": ("tests.compiler.loops.control", "check"),
    "numpy": ("tests.compiler.linalg.numpy_programs", "judge"),
    "arrays": ("tests.compiler.linalg.array_programs", "judge"),
}
"""Each function takes a device and a seed, and raises on a fault. It may return a verdict for each of its runs."""

_open_device = cache(spvbin.Device)


def run(options: argparse.Namespace, seed: int) -> list[str]:
    module, function = GENERATORS[options.generator]
    try:
        device = _open_device(
            options.device, vulkan_version=options.vulkan_version, robust_access=options.robust_access
        )
        return getattr(import_module(module), function)(device, seed) or ["agreed"]
    except Exception:
        print(f"=== seed {seed}\n{traceback.format_exc(-3)}", flush=True)
        return ["FAILED"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("generator", choices=GENERATORS)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--device")
    parser.add_argument("--vulkan-version", default="1.4")
    parser.add_argument("--no-robust-access", dest="robust_access", action="store_false")
    options = parser.parse_args()
    seeds, counts = range(options.first, options.end), Counter[str]()
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for verdicts in pool.map(partial(run, options), seeds, chunksize=10):
            counts.update(verdicts)
    print(f"{len(seeds)} programs; runs: {', '.join(f'{count} {verdict}' for verdict, count in counts.most_common())}")
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
