"""Numbers and `KEY=VALUE` pairs on the command line."""

from __future__ import annotations

import argparse
import math
from collections.abc import Iterable
from contextlib import suppress

from spvbin.cli.batch import usage_error


def assignment(text: str) -> tuple[str, str]:
    """An argparse type for `KEY=VALUE`."""
    key, _, value = text.partition("=")
    if not key or not value:
        raise argparse.ArgumentTypeError(f"expected something on both sides of `=`, not {text!r}")
    return key, value


def unique(assignments: Iterable[tuple[str, str]], flag: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for key, value in assignments:
        if found.setdefault(key, value) != value:
            raise usage_error(f"{flag} gives `{key}` both {found[key]} and {value}")
    return found


def number(text: str) -> bool | int | float:
    """`true`, `false`, or a decimal or hexadecimal number. Anything else is a ValueError."""
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    base = 16 if "x" in text.lower() else 10
    with suppress(ValueError):
        return int(text, base)
    try:
        value = float.fromhex(text) if base == 16 else float(text)
    except OverflowError:
        value = math.inf
    if math.isinf(value) and "inf" not in text.lower():
        raise ValueError(f"{text} is too large")
    return value
