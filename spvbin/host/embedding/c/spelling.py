"""How C spells literals, arrays and integer arithmetic."""

from __future__ import annotations

import re
from collections.abc import Iterable

from spvbin.abi.program import MAX_GROUPS
from spvbin.host.embedding.expressions import ARITHMETIC, COMPARISONS, ExpressionWriter

_MAY_BE_UNUSED = "#ifdef __GNUC__\n__attribute__((unused))\n#endif"
_ROUNDED_UP = "a % b && (a < 0) != (b < 0)"
_BINARY = {
    "add": "b > 0 && a > INT64_MAX - b ? INT64_MAX : b < 0 && a < INT64_MIN - b ? INT64_MIN : a + b",
    "sub": "b < 0 && a > INT64_MAX + b ? INT64_MAX : b > 0 && a < INT64_MIN + b ? INT64_MIN : a - b",
    "mul": """!a || (b < 0 ? -(uint64_t)b : (uint64_t)b) <= (uint64_t)INT64_MAX / (a < 0 ? -(uint64_t)a : (uint64_t)a)
        ? a * b : (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN""",
    "floordiv": f"!b ? 0 : b == -1 && a == INT64_MIN ? INT64_MAX : a / b - ({_ROUNDED_UP})",
    "mod": f"!b || b == -1 ? 0 : a % b + ({_ROUNDED_UP} ? b : 0)",
    **{f"wrapping_{name}": f"(int64_t)((uint64_t)a {sign} (uint64_t)b)" for name, sign in ARITHMETIC.items()},
    "wrap": "(int64_t)((uint64_t)a << (64 - b)) >> (64 - b)",
    **{name: f"a {sign} b" for name, sign in COMPARISONS.items()},
    "min": "a < b ? a : b",
    "max": "a > b ? a : b",
}
_HELPERS = {
    **{
        name: f"static inline int64_t NAME(int64_t a, int64_t b) {{\n    return {body};\n}}"
        for name, body in _BINARY.items()
    },
    "select": "static inline int64_t NAME(int64_t condition, int64_t a, int64_t b) { return condition ? a : b; }",
    "clamp": "static inline uint32_t NAME(int64_t n) "
    f"{{ return n < 1 ? 1u : n > {MAX_GROUPS} ? {MAX_GROUPS}u : (uint32_t)n; }}",
}


def expression_writer(prefix: str) -> ExpressionWriter:
    return ExpressionWriter(f"{prefix}_{{}}_", _HELPERS)


def literal(value: int | str) -> str:
    if isinstance(value, int):
        return f"{value}u"
    # Octal escapes end by themselves after three digits, which hexadecimal ones do not.
    data = value.encode(errors="surrogateescape")
    return '"' + re.sub(rb"[^\w .,:;@$<=>^+-]", lambda found: b"\\%03o" % found[0][0], data).decode() + '"'


def array(type: str, name: str, lines: Iterable[str]) -> str:
    return "\n".join([_MAY_BE_UNUSED, f"static const {type} {name}[] = {{", *(f"    {line}" for line in lines), "};"])
