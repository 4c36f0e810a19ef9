"""Files: the packaged tables, users' text, and output that appears whole or not at all."""

from __future__ import annotations

import errno
import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

from spvbin.errors import FileError, MissingFileError, SpvbinError

# A wheel carries spec/ inside the package; in a checkout it lies beside it.
_PACKAGE = Path(__file__).parent
_SPEC = _PACKAGE / "spec" if (_PACKAGE / "spec").is_dir() else _PACKAGE.parent / "spec"

_CHUNK_BYTES = 1 << 16


def read_table(name: str) -> Any:
    """The JSON table `spec/NAME.json`."""
    return json.loads((_SPEC / f"{name}.json").read_bytes())


def decode_text(data: bytes) -> str:
    """Text as editors save it. Bytes that are not UTF-8 survive as surrogate escapes."""
    try:
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError as error:
        raise SpvbinError(f"this is not a text file: {error}") from None


def read_within(file: BinaryIO, limit_bytes: int) -> bytes:
    """All of a file, which may be a pipe. One that is too large is refused without reading it to its end."""
    chunks = list(islice(iter(partial(file.read, _CHUNK_BYTES), b""), limit_bytes // _CHUNK_BYTES + 1))
    if sum(map(len, chunks)) > limit_bytes:
        raise SpvbinError(f"the file is larger than the limit of {limit_bytes >> 20} MiB")
    return b"".join(chunks)


def file_error(error: OSError, path: str | os.PathLike[str]) -> FileError:
    """The same fault as an `SpvbinError`, under the path that the user gave."""
    kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
    return kind(error.errno, error.strerror, os.fspath(path))


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file in one step, so that a failure leaves the old one as it was."""
    write_together([(path, data)])


def write_together(files: Iterable[tuple[str | os.PathLike[str], bytes]]) -> None:
    """As `write_whole`, but no file is replaced until the data of all is on disk."""
    drafts: list[tuple[str, Path, Path]] = []
    try:
        for given, data in files:
            with _naming(path := os.fspath(given)):
                if stream := _open_stream(path):
                    with stream:
                        stream.write(data)
                    continue
                target = Path(os.path.realpath(path))
                draft = target.with_name(f".spvbin-{os.urandom(6).hex()}")
                with draft.open("xb") as file:
                    drafts.append((path, draft, target))
                    if target.exists():
                        draft.chmod(target.stat().st_mode)
                    file.write(data)
        for path, draft, target in drafts:
            with _naming(path):
                draft.replace(target)
    finally:
        for _, draft, _ in drafts:
            draft.unlink(missing_ok=True)


def names_folder(path: str) -> bool:
    """Whether it is a folder, or is spelt as only a folder can be."""
    return os.path.isdir(path) or (bool(path) and os.path.basename(path) in ("", ".", ".."))


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # The reader has had enough, which is no fault of the file's.
        raise
    except OSError as error:
        raise file_error(error, path) from None


def _open_stream(path: str) -> BinaryIO | None:
    """What is written to and never replaced: a device, a pipe, or an open descriptor such as /dev/stdout."""
    if names_folder(path) or not path:
        number = errno.EISDIR if path else errno.ENOENT
        raise OSError(number, os.strerror(number))
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    while True:  # The links end, or else `stat` would have failed.
        folder, name = os.path.realpath(os.path.dirname(path)), os.path.basename(path)
        if folder in (os.path.realpath("/dev/fd"), os.path.realpath("/proc/thread-self/fd")):
            return open(int(name), "wb", closefd=False)  # Opened anew, it would not share its position.
        if Path(folder).match("/proc/*/fd"):
            return open(path, "ab")
        if not os.path.islink(path):
            return None if stat.S_ISREG(mode) else open(path, "wb")
        path = os.path.join(folder, os.readlink(path))
