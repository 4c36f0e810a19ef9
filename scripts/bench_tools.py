#!/usr/bin/env python3
"""Time `dis`, `as` and start-up beside spirv-dis, spirv-as and bare imports, on a folder of modules.

It alternates between spvbin and the reference tool, and the best time of each counts.
The status is 1 if a limit is exceeded.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import spvbin

ROOT = Path(__file__).resolve().parent.parent
SPVBIN = [sys.executable, "-m", "spvbin"]
PEAK_LIMIT_MB = 200


def run(*command):
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def peak_megabytes(*command):
    """Measured from a small parent, since a child's peak starts at the size of the process that forks it."""
    probe = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", probe, *command]))
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ours_dis(paths):
    for path in paths:
        spvbin.disassemble(spvbin.load(path))


def their_dis(paths):
    for path in paths:
        run("spirv-dis", path, "-o", os.devnull)


def ours_as(text):
    return bytes(spvbin.assemble(text))


def enlarged(path, times):
    """The module's instructions repeated, each copy with ids of its own."""
    module = spvbin.load(path)
    shifts = ({id: id + copy * module.bound for id in range(module.bound)} for copy in range(times))
    copies = [one.renumbered(shift) for shift in shifts for one in module]
    return spvbin.Module(copies, version=module.version)


def patch(module):
    """Put a copy after every load, move the load's uses to it, and then undo all of that."""
    for load in module.find("OpLoad"):
        module.insert_after(
            load, copy := spvbin.Instruction("OpCopyObject", load.result_type, module.new_id(), load.result)
        )
        module.replace_uses(load.result, copy.result)
        module.replace_uses(copy.result, load.result)
        module.remove(*module.find(result=copy.result))


def comparisons(modules, kernel, scratch):
    """The name, limit, our work and the peer's."""
    largest, small = modules[-1], modules[: -len(modules) // 10 : 3]
    text_path = scratch / "largest.spvasm"
    run("spirv-dis", largest, "-o", text_path)
    imports = partial(run, sys.executable, "-c", "import construct, numpy")
    their_as = partial(run, "spirv-as", text_path, "-o", os.devnull)
    yield "dis, largest module", 1.0, partial(ours_dis, [largest]), partial(their_dis, [largest])
    yield f"dis, {len(small)} small modules", 0.5, partial(ours_dis, small), partial(their_dis, small)
    yield "as, largest module", 2.0, partial(ours_as, text_path.read_text()), their_as
    yield "dis, whole process", 1.5, partial(run, *SPVBIN, "dis", modules[0]), imports
    yield "build, whole process", 2.0, partial(run, *SPVBIN, "build", kernel, "-o", "-"), imports


def show_scaling(largest, scratch):
    for times in (1, 10):
        binary, text = scratch / "scaled.spv", scratch / "scaled.spvasm"
        enlarged(largest, times).save(binary)
        for command in (["dis", binary, "-o", text], ["as", text, "-o", binary]):
            took, peak = seconds(partial(run, *SPVBIN, *command)), peak_megabytes(*SPVBIN, *command)
            print(f"{f'{command[0]}, {times} x the largest':28}{took * 1e3:6.0f} ms {peak:6.0f} MB")
        print(f"{f'patch, {times} x the largest':28}{seconds(partial(patch, spvbin.load(binary))) * 1e3:6.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="searched for .spv files")
    parser.add_argument("--kernel", type=Path, default=ROOT / "fixtures/kernels/basic_matmul.mlir")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--scaling", action="store_true", help="also try ten times the largest module")
    args = parser.parse_args()
    modules = sorted(args.folder.rglob("*.spv"), key=lambda path: path.stat().st_size)
    if len(modules) < 2:
        parser.error(f"{args.folder} holds too few .spv files")
    exceeded = False
    with tempfile.TemporaryDirectory() as scratch:
        for name, limit, ours, theirs in comparisons(modules, args.kernel, Path(scratch)):
            rounds = [(seconds(ours), seconds(theirs)) for _ in range(args.rounds)]
            mine, peer = map(min, zip(*rounds, strict=True))
            print(f"{name:28}{mine * 1e3:6.0f} ms against {peer * 1e3:4.0f} ms: {mine / peer:.2f} (limit {limit})")
            exceeded |= mine / peer > limit
        peak = peak_megabytes(*SPVBIN, "dis", modules[-1], "-o", os.devnull)
        print(f"{'dis, peak memory':28}{peak:6.0f} MB (limit {PEAK_LIMIT_MB})")
        if args.scaling:
            show_scaling(modules[-1], Path(scratch))
    return exceeded or peak > PEAK_LIMIT_MB


if __name__ == "__main__":
    sys.exit(main())
