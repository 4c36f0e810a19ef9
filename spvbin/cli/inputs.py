"""Reading the binaries of a command that needs all of them at once."""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.cli.batch import Job, reporting
from spvbin.module import Module, load
from spvbin.schema.binary import MAX_FILE_BYTES


def load_all(jobs: Sequence[Job]) -> list[tuple[Job, Module]] | None:
    """Each job with its module, or None once every file that cannot be read has been reported."""
    loaded = []
    for job in jobs:
        with reporting(job.name):
            loaded.append((job, load(job.read(limit_bytes=MAX_FILE_BYTES))))
    return loaded if len(loaded) == len(jobs) else None
