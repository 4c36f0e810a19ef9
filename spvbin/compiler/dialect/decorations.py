"""Decorations, which the dialect writes as attributes named in snake case: `{no_contraction, location = 1 : i32}`."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from spvbin.abi.types import I32, IntegerType
from spvbin.compiler.ir.attributes import Constant, DialectAttribute
from spvbin.compiler.mlir import spirv_attributes
from spvbin.compiler.mlir.signatures import counted, spirv_enum
from spvbin.compiler.mlir.spelling import spell
from spvbin.errors import SpvbinError
from spvbin.grammar.tables import suggestion
from spvbin.module import Instruction
from spvbin.schema.words import MAX_WORD

# The dialect's enumeration for the last parameter of each decoration that has one.
_ENUMS = {
    "BuiltIn": "built_in",
    "FPFastMathMode": "fastmath_mode",
    "FPRoundingMode": "fp_rounding_mode",
    "LinkageAttributes": "linkage_type",
    "CacheControlLoadINTEL": "load_cache_control",
    "CacheControlStoreINTEL": "store_cache_control",
}


def attribute_name(decoration: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", decoration).lower()


@cache
def _decoration_names() -> dict[str, str]:
    return {attribute_name(name): name for name in spirv_enum("decoration").cases}


def check_names(keys: Iterable[str]) -> None:
    """Refuse an attribute that is no decoration, unless it has a dialect's prefix and so is that dialect's business."""
    for key in keys:
        if key not in _decoration_names() and "." not in key:
            raise SpvbinError(f"the attribute '{key}' names no decoration{suggestion(key, _decoration_names())}")


def from_attributes(attributes: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each decoration among some attributes, with its parameters as the builder takes them."""
    for key, value in attributes.items():
        if name := _decoration_names().get(key):
            for one in value if isinstance(value, tuple) else [value]:
                yield name, _parameters(name, one)


def _parameters(decoration: str, value: Any) -> Any:
    enum = spirv_enum(_ENUMS[decoration]) if decoration in _ENUMS else None
    match value:
        case True:
            return True
        case int():
            return value & MAX_WORD
        case Constant(IntegerType()) if -(1 << 31) <= value.value <= MAX_WORD:
            return value.value & MAX_WORD
        case str():
            return enum.number(enum.parse(value)) if enum else value
        case DialectAttribute(_, body, None) if enum:
            return enum.number(enum.parse(body))
        case DialectAttribute("spirv.linkage_attributes", _, fields) if decoration == "LinkageAttributes":
            return fields["linkage_name"], fields["linkage_type"]
        case DialectAttribute(name, _, fields) if enum and name == f"spirv.{attribute_name(decoration)}":
            return fields["cache_level"], enum.number(fields[_ENUMS[decoration]])
    raise SpvbinError(f"the decoration {decoration} cannot take {spell(value):.80}")


def name_of(annotation: Instruction) -> str:
    """The dialect's name for a decoration, once its operands are known to be plain and complete."""
    name = spirv_enum("decoration").names.get(annotation.decoration)
    if not name or len(annotation.id_positions()) > 1:
        raise SpvbinError(f"the dialect has no decoration {annotation.decoration.name}")
    if annotation.extra:
        count = len(annotation.parameters)
        raise SpvbinError(f"{name} takes exactly {counted(count, 'literal')}, not {count + len(annotation.extra)}")
    if name == "ArrayStride" and not annotation.array_stride:
        raise SpvbinError("ArrayStride must be greater than zero")
    return name


def to_attributes(annotations: Iterable[Instruction], own: Collection[str] = ()) -> dict[str, Any]:
    """An operation's attributes. Integers are plain where its signature declares them, as `own` tells."""
    attributes: dict[str, Any] = {}
    for annotation in annotations:
        name = name_of(annotation)
        key, value = attribute_name(name), _attribute(name, annotation.parameters)
        if name.startswith("CacheControl"):
            value = (*attributes.get(key, ()), value)
        elif attributes.get(key, value) != value:
            raise SpvbinError(f"the dialect can give an operation only one {name}")
        attributes[key] = value
    return {
        key: value.value if key in own and isinstance(value, Constant) else value for key, value in attributes.items()
    }


def _attribute(decoration: str, parameters: tuple[Any, ...]) -> Any:
    if decoration in _ENUMS:
        enum = spirv_enum(_ENUMS[decoration])
        text = enum.spell(enum.of_number(int(parameters[-1])))
        if decoration == "LinkageAttributes":
            return spirv_attributes.linkage_attributes(parameters[0], text)
        if decoration.startswith("CacheControl"):
            return spirv_attributes.cache_control("load" if "Load" in decoration else "store", parameters[0], text)
        return text if decoration == "BuiltIn" else DialectAttribute(enum.name, text)
    match parameters:
        case ():
            return True
        case (str() as text,):
            return text
        case (int() as number,):
            return Constant(I32, (int(number),))
    raise SpvbinError(f"the dialect cannot give {decoration} several operands")
