"""GLSL's names for types and image formats, which is how SPIRV-Cross spells them."""

from __future__ import annotations

import re

from spvbin.host.declarations import without_arrays
from spvbin.module import Instruction, Module

# Each scalar's name, and the prefix of its vectors and matrices.
_SCALARS = {
    "float32": ("float", ""),
    "float64": ("double", "d"),
    "int32": ("int", "i"),
    "uint32": ("uint", "u"),
    "BFloat16KHR": ("bfloat16_t", "bf16"),
    "Float8E4M3EXT": ("floate4m3_t", "fe4m3"),
    "Float8E5M2EXT": ("floate5m2_t", "fe5m2"),
}
_OPAQUE = {"OpTypeSampler": "sampler", "OpTypeAccelerationStructureKHR": "accelerationStructureNV"}
_FORMATS = {"R11fG11fB10f": "r11f_g11f_b10f", "Rgb10A2": "rgb10_a2", "Rgb10a2ui": "rgb10_a2ui"}


def type_name(module: Module, type_id: int) -> str:
    """The name of a type's innermost element. A structure has its own name, or else its id."""
    type, _ = without_arrays(module, type_id)
    match type.opname:
        case "OpTypeBool" | "OpTypeInt" | "OpTypeFloat":
            return _scalar(module, type["result"])[0]
        case "OpTypeVector":
            return f"{_scalar(module, type['component_type'])[1]}vec{type['component_count']}"
        case "OpTypeMatrix":
            column, columns = module.definition(type["column_type"]), type["column_count"]
            rows = "" if column["component_count"] == columns else f"x{column['component_count']}"
            return f"{_scalar(module, column['component_type'])[1]}mat{columns}{rows}"
        case "OpTypeImage":
            return _image(module, type, combined=False)
        case "OpTypeSampledImage":
            return _image(module, module.definition(type["image_type"]), combined=True)
        case "OpTypePointer":
            to_struct = module.definition(type["type"]).opname == "OpTypeStruct"
            return type_name(module, type["type"]) + ("" if to_struct else "Pointer")
        case "OpTypeStruct":
            return module.name(type["result"]) or f"_{type['result']}"
    return _OPAQUE.get(type.opname, type.opname)


def format_name(image_format: str) -> str:
    return _FORMATS.get(image_format) or re.sub("Snorm$", "_snorm", image_format).lower()


def _scalar(module: Module, type_id: int) -> tuple[str, str]:
    if module.definition(type_id).opname in ("OpTypeBool", "OpTypeVoid"):
        return "bool", "b"
    number = module.number_type(type_id)
    return _SCALARS.get(str(number), (f"{number}_t", f"{number.kind[0]}{number.width}"))


def _image(module: Module, image: Instruction, *, combined: bool) -> str:
    prefix, dim = _scalar(module, image["sampled_type"])[1], image["dim"].name
    prefix = {"f16": "", "b": ""}.get(prefix, prefix)
    multisampled = "MS" * bool(image["ms"])
    if dim == "SubpassData":
        return f"{prefix}subpassInput{multisampled}"
    kind = "image" if image["sampled"] == 2 else "sampler" if combined or dim == "Buffer" else "texture"
    shadow = "Shadow" * (combined and image["depth"] == 1)
    return f"{prefix}{kind}{'2DRect' if dim == 'Rect' else dim}{multisampled}{'Array' * bool(image['arrayed'])}{shadow}"
