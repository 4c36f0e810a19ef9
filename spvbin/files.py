"""Files: the packaged tables, users' text, and output that appears whole or not at all."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from spvbin.errors import SpvbinError

# A wheel carries spec/ inside the package; in a checkout it lies beside it.
_PACKAGE = Path(__file__).parent
_SPEC = _PACKAGE / "spec" if (_PACKAGE / "spec").is_dir() else _PACKAGE.parent / "spec"


def read_table(name: str) -> Any:
    """The JSON table `spec/NAME.json`."""
    return json.loads((_SPEC / f"{name}.json").read_bytes())


def decode_text(data: bytes) -> str:
    """Text as editors save it. Bytes that are not UTF-8 survive as surrogate escapes."""
    try:
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError as error:
        raise SpvbinError(f"this is not a text file: {error}") from None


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
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
