#!/usr/bin/env python3
"""Lists the kernels that compile to other code at one commit than at another.

It builds every fixture and some generated kernels with both. Moving code about should change none of them, and a
stronger analysis should only make some shorter. What a commit gave is kept in build/, so that a second run is quicker.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def write_sources(folder: Path, count: int) -> None:
    sys.path.insert(0, str(ROOT))
    from tests.compiler.loops.nests import Program
    from tests.compiler.loops.phased import PhasedProgram

    for part in "kernels", "speed", "python", "models":
        for path in (ROOT / "fixtures" / part).iterdir():
            if path.suffix in (".mlir", ".py"):
                (folder / f"{part}_{path.name}").write_text(path.read_text())
    for seed in range(count):
        (folder / f"nest_{seed}.mlir").write_text(Program(seed).text)
    for seed in range(count // 10):
        (folder / f"program_{seed}.mlir").write_text(PhasedProgram(seed).text)


def listings(commit: str | None, sources: Path) -> dict[str, list[str]]:
    """For each source, its instructions as `commit` builds them, or the working tree if that is None."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(sources.iterdir()))).hexdigest()[:12]
    kept = commit and ROOT / "build" / f"{git('rev-parse', commit).decode().strip()}-{digest}.json"
    if kept and kept.exists():
        return json.loads(kept.read_text())
    with tempfile.TemporaryDirectory() as scratch:
        if commit:
            subprocess.run(["tar", "-xC", scratch], input=git("archive", commit), check=True)
        names = sorted(path.name for path in sources.iterdir())
        command = [sys.executable, "-m", "spvbin", "build", *(sources / name for name in names), "-o", "out"]
        environment = os.environ | {"PYTHONPATH": scratch if commit else str(ROOT)}
        subprocess.run(command, cwd=scratch, env=environment, stderr=subprocess.DEVNULL)
        found = {name: instructions(Path(scratch, "out", name).with_suffix(".spv")) for name in names}
    if kept:
        kept.parent.mkdir(exist_ok=True)
        kept.write_text(json.dumps(found))
    return found


def instructions(binary: Path) -> list[str]:
    """Its lines of assembly, without debug names and with ids in order of appearance. None of them if it failed."""
    if not binary.exists():
        return []
    compact = subprocess.check_output(
        ["spirv-opt", "--skip-validation", "--strip-debug", "--compact-ids", binary, "-o", "-"]
    )
    return subprocess.check_output(["spirv-dis", "--raw-id", "--no-header", "-"], input=compact).decode().splitlines()


def verdict(old: list[str], new: list[str]) -> str:
    if not (old and new):
        return "builds now" if new else "fails now" if old else "fails at both"
    return (
        "same" if old == new else "shorter" if len(new) < len(old) else "longer" if len(new) > len(old) else "as long"
    )


def git(*arguments: str) -> bytes:
    return subprocess.check_output(["git", *arguments], cwd=ROOT)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", help="a commit")
    parser.add_argument("new", nargs="?", help="another (default: the working tree)")
    parser.add_argument(
        "--nests", type=int, default=300, help="how many to generate, with a tenth as many whole programs"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as sources:
        write_sources(Path(sources), args.nests)
        old, new = (listings(commit, Path(sources)) for commit in (args.old, args.new))
    verdicts = {name: verdict(old[name], new[name]) for name in old}
    for name, word in verdicts.items():
        if word != "same":
            print(f"{name}: {word}, from {len(old[name])} to {len(new[name])} instructions")
    print(", ".join(f"{count} {word}" for word, count in Counter(verdicts.values()).most_common()))
    return int(set(verdicts.values()) != {"same"})


if __name__ == "__main__":
    sys.exit(main())
