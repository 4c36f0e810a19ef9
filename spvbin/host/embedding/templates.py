"""The C and Rust that is the same for every kernel. It is kept in files of those languages."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from importlib.resources import files

_OPTIONAL = re.compile(r"^ *//<(\w+)\n(.*?)^ *//>\1\n", re.MULTILINE | re.DOTALL)
_PLACEHOLDER = re.compile(r"\$(\w+)")


def fill(path: str, features: Collection[str], texts: Mapping[str, object], name: Callable[[str], str]) -> str:
    """Each `$key` is one of `texts`, or else a name. Lines from `//<x` to `//>x` stay only if `x` is a feature."""
    text = files(__package__).joinpath(path).read_text(encoding="utf-8")
    while _OPTIONAL.search(text):
        text = _OPTIONAL.sub(lambda found: found[2] if found[1] in features else "", text)
    return _PLACEHOLDER.sub(lambda found: str(texts[found[1]]) if found[1] in texts else name(found[1]), text).rstrip()
