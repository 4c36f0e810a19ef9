"""What the commands share: standard streams, many inputs, and how faults are reported."""

from __future__ import annotations

import argparse
import errno
import os
import stat
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from spvbin.errors import SourceError, SpvbinError, SpvbinWarning
from spvbin.files import file_error, names_folder, read_within, write_together

STREAM = "-"

# How the files start that are made again at every build. Assembly and MLIR are left out, since people edit those.
_GENERATED = {
    ".spv": (b"",),
    ".h": (b"/* Written by spvbin",),
    ".rs": (b"// Written by spvbin",),
    ".json": (b'{\n    "entryPoints"',),
    ".txt": (b"Entry points\n", b"Bindings\n", b"Requirements\n"),
}


class Job(NamedTuple):
    """One input and where its result goes; either may be `-`."""

    source: str
    target: str
    in_place: bool = False
    """Whether the result may replace the source."""
    mirrored: bool = False
    """Whether the user named only a folder, and the target's own name follows from the source's."""

    @property
    def name(self) -> str:
        return "<stdin>" if self.source == STREAM else self.source

    def read(self, *, limit_bytes: int = 1 << 30) -> bytes:
        if self.source == STREAM:
            return read_within(sys.stdin.buffer, limit_bytes)
        with open(self.source, "rb") as file:
            return read_within(file, limit_bytes)

    def write(self, result: bytes | str) -> None:
        write_all({self: result})


def write_all(results: Mapping[Job, bytes | str]) -> None:
    """Write the results of several jobs. A failure leaves every file as it was."""
    encoded = {job: _encoded(result) for job, result in results.items()}
    for job, data in encoded.items():
        if not job.in_place:
            protect([job.source], [job.target])
            _protect_neighbour(job, data)
    for job in encoded:
        if job.mirrored:
            _make_folder(job.target)
    _write([(job.target, data) for job, data in encoded.items()])


def write_output(target: str, result: bytes | str, *, inputs: Iterable[str]) -> None:
    """Write one result that came from any number of files, none of which it may replace."""
    protect(inputs, [target])
    _write([(target, _encoded(result))])


def _encoded(result: bytes | str) -> bytes:
    return result.encode(errors="surrogateescape") if isinstance(result, str) else result


def _write(files: Sequence[tuple[str, bytes]]) -> None:
    write_together((target, data) for target, data in files if target != STREAM)
    for data in (memoryview(data) for target, data in files if target == STREAM):
        # Past the buffer, where Python would find a failed write again as it exits.
        stream = getattr(sys.stdout.buffer, "raw", sys.stdout.buffer)
        try:
            sys.stdout.flush()
            while data:
                data = data[stream.write(data) or 0 :]
        except BrokenPipeError:
            raise
        except OSError as error:
            raise file_error(error, "<stdout>") from None


def _make_folder(target: str) -> None:
    try:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise file_error(OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR)), error.filename) from None


def protect(inputs: Iterable[str], targets: Iterable[str]) -> None:
    """Refuse a target that is one of the inputs, under whatever name, link or redirection."""
    sources = {_identity(source, 0): source for source in inputs}
    for target in targets:
        if (identity := _identity(target, 1)) and identity in sources:
            shown = "that standard input comes from" if sources[identity] == STREAM else sources[identity]
            raise SpvbinError(f"the output would replace the input {shown}; give the output another name")


def _identity(path: str, stream_descriptor: int) -> tuple[int, int] | None:
    """None for all but a regular file: a terminal may well be both read and written."""
    try:
        found = os.stat(stream_descriptor if path == STREAM else path)
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _protect_neighbour(job: Job, data: bytes) -> None:
    """In a folder that is mirrored onto itself, k.mlir is more likely the source of k.spv than its listing."""
    target = Path(job.target)
    if job.mirrored and target.is_file() and target.parent.samefile(Path(job.source).parent):
        old = target.read_bytes()
        if old != data and not old.startswith(_GENERATED.get(target.suffix, ())):
            raise SpvbinError(
                f"{target} already exists beside the input and would be lost; remove it, or give -o another folder"
            )


def usage_error(problem: str) -> argparse.ArgumentError:
    """Raise this for flags that do not fit together: it ends with status 2."""
    return argparse.ArgumentError(None, problem)


def is_batch(inputs: Sequence[str]) -> bool:
    return len(inputs) > 1 or (inputs[0] != STREAM and os.path.isdir(inputs[0]))


def find_inputs(inputs: Sequence[str], reads: Sequence[str]) -> list[str]:
    """Each file once. Folders are searched for the suffixes in `reads`."""
    if not is_batch(inputs):
        return list(inputs)
    if STREAM in inputs:
        raise usage_error("standard input cannot be one of several inputs")
    found: list[Path] = []
    for given in map(Path, inputs):
        inside = sorted(f for f in given.rglob("*") if f.suffix in reads and f.is_file()) if given.is_dir() else [given]
        if not inside:
            raise SpvbinError(f"{given} holds no {' or '.join(reads)} files")
        found += inside
    return [f"./{path}" if str(path) == STREAM else str(path) for path in dict.fromkeys(found)]


def read_all(sources: Sequence[str]) -> dict[str, bytes]:
    """The contents of each file, under the name that messages give it."""
    jobs = (Job(source, STREAM) for source in sources)
    return {job.name: job.read() for job in jobs}


def plan_jobs(
    inputs: Sequence[str], output: str, *, reads: Sequence[str], writes: str = "", in_place: bool = False
) -> list[Job]:
    """One job for each input file. No job's target is an input, except its own source if `in_place`.

    With several inputs, or if it is spelt as a folder, `output` mirrors them under the suffix `writes`.
    """
    sources = find_inputs(inputs, reads)
    if output == STREAM or not output or not (is_batch(inputs) or names_folder(output)):
        jobs = [Job(source, output, in_place and output != STREAM) for source in sources]
    elif sources == [STREAM]:
        raise usage_error(f"{output} is a folder, and standard input has no name to give the file in it")
    else:
        root = os.path.commonpath([os.path.abspath(p if os.path.isdir(p) else os.path.dirname(p)) for p in inputs])
        by_target: dict[Path, Job] = {}
        for source in sources:
            target = Path(output, os.path.relpath(source, root))
            target = target.with_suffix(writes or target.suffix)
            if target in by_target:
                raise usage_error(f"{by_target[target].source} and {source} would both be written to {target}")
            by_target[target] = Job(source, str(target), in_place, mirrored=True)
        jobs = list(by_target.values())
    elsewhere = (job for job in jobs if not job.in_place or _identity(job.source, 0) != _identity(job.target, 1))
    protect(sources, (job.target for job in elsewhere))
    return jobs


def for_each(
    inputs: Sequence[str], output: str, work: Callable[[Job], None], *, reads: Sequence[str], writes: str = ""
) -> int:
    """Do `work` on each of `plan_jobs`, going on past bad inputs, and return the exit status."""
    batch = is_batch(inputs)
    jobs = plan_jobs(inputs, output, reads=reads, writes=writes)
    failed = len(jobs)
    for done, job in enumerate(jobs):
        with reporting(job.name):
            if batch and sys.stderr.isatty():
                print(f"\x1b[K[{done + 1}/{len(jobs)}] {job.name[-60:]}", end="\r", file=sys.stderr)
            work(job)
            failed -= 1
    if batch and (failed or sys.stderr.isatty()):
        _tell(f"{len(jobs) - failed} done, {failed} failed")
    return int(failed > 0)


@contextmanager
def reporting(name: str = "spvbin") -> Iterator[None]:
    """Print warnings as they come, and print and swallow an error; `name` leads those without a place."""

    def show(message: Warning | str, *_: object, **__: object) -> None:
        _tell(f"{name}: {message}" if str(message).startswith("warning:") else str(message))

    _stand_in_for_closed_streams()
    with warnings.catch_warnings(action="always", category=SpvbinWarning):
        warnings.showwarning = show
        try:
            yield
        except SourceError as error:
            _tell(str(error))
        except BrokenPipeError:
            raise
        except OSError as error:
            _tell(f"{name if error.filename is None else error.filename or repr('')}: error: {error.strerror or error}")
        except SpvbinError as error:
            _tell(f"{name}: error: {error}")


def _tell(message: str) -> None:
    clear_progress = "\x1b[K" if sys.stderr.isatty() else ""
    with suppress(OSError):  # The exit status is then all that can be said.
        print(clear_progress + message, file=sys.stderr)


def _stand_in_for_closed_streams() -> None:
    """Reading or writing one then fails as any file can, and no file that is opened later takes its descriptor."""
    for name, flags, mode in (("stdin", os.O_WRONLY, "r"), ("stdout", os.O_RDONLY, "w"), ("stderr", os.O_WRONLY, "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, flags), mode, errors="backslashreplace"))
