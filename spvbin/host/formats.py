"""Image formats, and the arrays that hold their texels."""

from __future__ import annotations

import re

from spvbin.abi.types import Type, VectorType, dtype_of

_KINDS = {"float": "SFLOAT", "int": "SINT", "uint": "UINT"}
_DTYPES = {"SFLOAT": "float", "SINT": "int", "SNORM": "int", "UINT": "uint", "UNORM": "uint"}


def format_name(dtype: str, channels: int, *, normalized: bool = False) -> str:
    """The VkFormat with this many channels of a NumPy type. `normalized` integers read as floats."""
    kind = dtype.rstrip("0123456789")
    components = "".join(channel + dtype.removeprefix(kind) for channel in "RGBA"[:channels])
    return f"VK_FORMAT_{components}_{_KINDS[kind].replace('INT', 'NORM') if normalized else _KINDS[kind]}"


def format_of(texel: Type) -> str:
    """The VkFormat of an image memref with this element."""
    return format_name(dtype_of(texel), texel.count if isinstance(texel, VectorType) else 1)


def texel_form(format: str) -> tuple[str, int]:
    """The NumPy type and the number of channels. A packed format is one whole word."""
    _, _, components, kind, *packed = format.split("_")
    widths = re.findall(r"\d+", components)
    return ("uint32", 1) if packed else (_DTYPES[kind] + widths[0], len(widths))
