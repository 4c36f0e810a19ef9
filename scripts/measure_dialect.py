#!/usr/bin/env python3
"""Count the modules in a folder that go to the spirv dialect and back, beside those that mlir-translate reads.

A module counts if mlir-opt accepts our text, and building that text gives a module that spirv-val accepts whenever
it accepted the original. Needs mlir-opt, mlir-translate and spirv-val on PATH.
"""

import argparse
import re
import subprocess
from collections import Counter
from pathlib import Path

import spvbin


def complaint(*command, data):
    """The first line of a tool's complaint about `data`, or None if it has none."""
    done = subprocess.run(command, input=data, capture_output=True)
    return done.stderr.decode(errors="replace").partition("\n")[0] or "crashed" if done.returncode else None


def fault(original, text):
    """What is wrong with the text that we gave for a module, if anything."""
    if problem := complaint("mlir-opt", data=text.encode()):
        return f"mlir-opt: {problem}"
    try:
        rebuilt = bytes(spvbin.compile(text))
    except spvbin.SpvbinError as error:
        return f"build: {str(error).splitlines()[0]}"
    for flags in ([], ["--scalar-block-layout", "--target-env", "vulkan1.3"]):
        validator = "spirv-val", *flags, "-"
        if (problem := complaint(*validator, data=rebuilt)) and not complaint(*validator, data=original):
            return f"spirv-val: {problem}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    paths = sorted(parser.parse_args().folder.rglob("*.spv"))
    ours, theirs, faulty, refusals = set(), set(), set(), Counter()
    for path in paths:
        original = path.read_bytes()
        if not complaint("mlir-translate", "--deserialize-spirv", data=original):
            theirs.add(path)
        try:
            text = spvbin.disassemble(spvbin.load(original), format="mlir")
        except spvbin.SpvbinError as error:
            refusals[re.sub(r"^word \d+: | %\d+", "", str(error))] += 1
            continue
        if problem := fault(original, text):
            print(f"{path}: {problem}")
        (faulty if problem else ours).add(path)

    for reason, count in refusals.most_common():
        print(f"{count:5} refused: {reason}")
    for path in sorted(theirs - ours):
        print(f"only mlir-translate reads {path}")
    print(f"{len(paths)} modules: spvbin {len(ours)}, mlir-translate {len(theirs)}, both {len(ours & theirs)}")
    return bool(faulty or theirs - ours)


if __name__ == "__main__":
    raise SystemExit(main())
