"""How Rust spells literals, arrays, types' names and integer arithmetic."""

from __future__ import annotations

import re
from collections.abc import Iterable

from spvbin.abi.program import MAX_GROUPS
from spvbin.host.embedding.expressions import ARITHMETIC, COMPARISONS, ExpressionWriter

_ROUNDED_UP = "a.wrapping_rem(b) != 0 && (a < 0) != (b < 0)"
_BINARY = {
    **{name: f"a.saturating_{name}(b)" for name in ARITHMETIC},
    **{f"wrapping_{name}": f"a.wrapping_{name}(b)" for name in ARITHMETIC},
    "wrap": "(a << (64 - b)) >> (64 - b)",
    "floordiv": f"if b == 0 {{ 0 }} else {{ a.saturating_div(b) - i64::from({_ROUNDED_UP}) }}",
    "mod": f"if b == 0 {{ 0 }} else {{ a.wrapping_rem(b) + b * i64::from({_ROUNDED_UP}) }}",
    **{name: f"i64::from(a {sign} b)" for name, sign in COMPARISONS.items()},
    "min": "a.min(b)",
    "max": "a.max(b)",
}
_HELPERS = {
    **{name: f"fn NAME(a: i64, b: i64) -> i64 {{ {body} }}" for name, body in _BINARY.items()},
    "select": "fn NAME(condition: i64, a: i64, b: i64) -> i64 { if condition != 0 { a } else { b } }",
    "clamp": f"fn NAME(n: i64) -> u32 {{ n.clamp(1, {MAX_GROUPS}) as u32 }}",
}


def expression_writer() -> ExpressionWriter:
    return ExpressionWriter("{}_", _HELPERS)


def c_string(text: str) -> str:
    data = text.encode(errors="surrogateescape") + b"\0"
    return 'b"' + re.sub(rb"[^\w .:@$-]", lambda found: b"\\x%02x" % found[0][0], data).decode() + '"'


def string(text: str) -> str:
    valid = text.encode(errors="replace").decode()
    return '"' + re.sub(r"(?a)[^\w .,:;@$<=>^+-]", lambda found: f"\\u{{{ord(found[0]):x}}}", valid) + '"'


def array(name: str, type: str, length: int, lines: Iterable[str]) -> str:
    return "\n".join([f"pub static {name.upper()}: [{type}; {length}] = [", *(f"    {line}" for line in lines), "];"])


def type_name(name: str) -> str:
    """CamelCase, with the underscores kept that tell `a_1` from `a1`."""
    return re.sub(r"(?:^|_)([a-z])", lambda found: found[1].upper(), name)
