"""What the commands share: standard streams, many inputs, and how faults are reported."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from spvbin.errors import SourceError, SpvbinError, SpvbinWarning
from spvbin.files import read_within, write_whole

STREAM = "-"


class Job(NamedTuple):
    """One input and where its result goes; either may be `-`."""

    source: str
    target: str

    @property
    def name(self) -> str:
        return "<stdin>" if self.source == STREAM else self.source

    def read(self, *, limit_bytes: int = 1 << 30) -> bytes:
        if self.source == STREAM:
            return read_within(sys.stdin.buffer, limit_bytes)
        with open(self.source, "rb") as file:
            return read_within(file, limit_bytes)

    def write(self, result: bytes | str) -> None:
        data = result.encode(errors="surrogateescape") if isinstance(result, str) else result
        if self.target == STREAM:
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        else:
            write_whole(self.target, data)


def usage_error(problem: str) -> argparse.ArgumentError:
    """Raise this for flags that do not fit together: it ends with status 2."""
    return argparse.ArgumentError(None, problem)


def is_batch(inputs: Sequence[str]) -> bool:
    return len(inputs) > 1 or (inputs[0] != STREAM and os.path.isdir(inputs[0]))


def for_each(
    inputs: Sequence[str], output: str, work: Callable[[Job], None], *, reads: Sequence[str], writes: str = ""
) -> int:
    """Do `work` on every input, going on past bad ones, and return the exit status.

    Folders are searched for the suffixes in `reads`. With several inputs `output` is a folder that mirrors
    them, under the suffix `writes`.
    """
    batch = is_batch(inputs)
    jobs = _mirror(inputs, output, reads, writes) if batch else [Job(inputs[0], output)]
    failed = len(jobs)
    for done, job in enumerate(jobs):
        with reporting(job.name):
            if batch and sys.stderr.isatty():
                print(f"\x1b[K[{done + 1}/{len(jobs)}] {job.name[-60:]}", end="\r", file=sys.stderr)
            if batch and job.target != STREAM:
                Path(job.target).parent.mkdir(parents=True, exist_ok=True)
            work(job)
            failed -= 1
    if batch and (failed or sys.stderr.isatty()):
        _tell(f"{len(jobs) - failed} done, {failed} failed")
    return int(failed > 0)


def _mirror(inputs: Sequence[str], output: str, reads: Sequence[str], writes: str) -> list[Job]:
    if STREAM in inputs:
        raise usage_error("standard input cannot be one of several inputs")
    found: list[Path] = []
    for given in map(Path, inputs):
        inside = sorted(f for f in given.rglob("*") if f.suffix in reads and f.is_file()) if given.is_dir() else [given]
        if not inside:
            raise SpvbinError(f"{given} holds no {' or '.join(reads)} files")
        found += inside
    found = list(dict.fromkeys(found))
    if output == STREAM:
        return [Job(str(source), STREAM) for source in found]
    root = os.path.commonpath([os.path.abspath(p if os.path.isdir(p) else os.path.dirname(p)) for p in inputs])
    jobs: dict[Path, Job] = {}
    for source in found:
        target = Path(output, os.path.relpath(source, root)).with_suffix(writes)
        if target in jobs:
            raise usage_error(f"{jobs[target].source} and {source} would both be written to {target}")
        jobs[target] = Job(str(source), str(target))
    return list(jobs.values())


@contextmanager
def reporting(name: str = "spvbin") -> Iterator[None]:
    """Print warnings as they come, and print and swallow an error; `name` leads those without a place."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        _tell(f"{name}: {message}" if str(message).startswith("warning:") else str(message))

    with warnings.catch_warnings(action="always", category=SpvbinWarning):
        warnings.showwarning = show
        try:
            yield
        except SourceError as error:
            _tell(str(error))
        except BrokenPipeError:
            raise
        except OSError as error:
            _tell(f"{error.filename or name}: error: {error.strerror or error}")
        except SpvbinError as error:
            _tell(f"{name}: error: {error}")


def _tell(message: str) -> None:
    clear_progress = "\x1b[K" if sys.stderr.isatty() else ""
    print(clear_progress + message, file=sys.stderr)
