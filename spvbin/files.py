"""Files: the packaged tables, users' text, and output that appears whole or not at all."""

from __future__ import annotations

import json
import os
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
    if os.path.exists(path) and not os.path.isfile(path):  # A device or a pipe cannot be replaced.
        Path(path).write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".spvbin-{os.urandom(6).hex()}")
    try:
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise file_error(error, path) from None
    finally:
        draft.unlink(missing_ok=True)
