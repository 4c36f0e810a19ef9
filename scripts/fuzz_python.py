#!/usr/bin/env python
"""Runs generated Python kernels on a device and in CPython, and prints those that disagree.

usage: fuzz_python.py FIRST_SEED END_SEED [--jobs N] [--device NAME]
"""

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

_open_device = cache(spvbin.Device)


def run(device: str | None, seed: int) -> list[str]:
    try:
        verdicts: list[str] = import_module("tests.compiler.python.programs").judge(_open_device(device), seed)
    except Exception:
        print(f"=== seed {seed}\n{traceback.format_exc(-3)}", flush=True)
        return ["FAILED"]
    return verdicts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--device")
    options = parser.parse_args()
    seeds, counts = range(options.first, options.end), Counter[str]()
    with ProcessPoolExecutor(options.jobs, get_context("spawn")) as pool:
        for verdicts in pool.map(partial(run, options.device), seeds, chunksize=10):
            counts.update(verdicts)
    print(f"{len(seeds)} programs; runs: {', '.join(f'{count} {verdict}' for verdict, count in counts.most_common())}")
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
