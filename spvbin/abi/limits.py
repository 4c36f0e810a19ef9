"""What the compiler may assume of the device that will run a module."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from spvbin.errors import SpvbinError

_TYPE_FEATURES = {name: [f"shader{name}"] for name in ("Float16", "Float64", "Int8", "Int16", "Int64")}
_TYPE_FEATURES["Int64Atomics"] = ["shaderBufferInt64Atomics", "shaderSharedInt64Atomics"]
_FLOAT_ATOMICS = [f"shader{memory}Float{width}AtomicAdd" for memory in ("Buffer", "Shared") for width in (32, 64)]


class MatrixShape(NamedTuple):
    """A subgroup multiplies cooperative matrices of m x k and k x n `f16`s, and adds that to m x n `f32`s."""

    m: int
    n: int
    k: int


_MATRIX_SHAPES = {
    "VK_DRIVER_ID_NVIDIA_PROPRIETARY": MatrixShape(16, 16, 16),
    "VK_DRIVER_ID_AMD_PROPRIETARY": MatrixShape(16, 16, 16),
    "VK_DRIVER_ID_MESA_RADV": MatrixShape(16, 16, 16),
    "VK_DRIVER_ID_MESA_LLVMPIPE": MatrixShape(8, 8, 8),
}
"""A profile does not list shapes. These drivers offer this one on every device that has cooperative matrices."""


class DeviceLimits(NamedTuple):
    """The defaults are what Vulkan promises of every device. Equal limits give equal modules."""

    name: str = "every Vulkan device"
    is_cpu: bool = False
    invocations: int = 128
    """In one workgroup."""
    workgroup_size: tuple[int, ...] = (128, 128, 64)
    workgroup_bytes: int = 16384
    subgroup_size: int | None = None
    """The size that a pipeline can require, with full subgroups. It holds only in a dispatch that does require it."""
    subgroups: int = 0
    """The most in a workgroup of such a dispatch."""
    matrix_shape: MatrixShape | None = None
    """The largest. A device that has one also has `subgroup_size`, `Float16` and Vulkan's memory model."""
    float_atomics: frozenset[str] = frozenset()
    """Vulkan's names of the features, such as `shaderBufferFloat32AtomicAdd`."""
    missing_types: frozenset[str] = frozenset()
    """The capabilities of number types that the device is known to lack, such as `Float64` and `Int64`."""

    @property
    def may_be_cpu(self) -> bool:
        return self.is_cpu or self == PORTABLE

    @property
    def atomic_capabilities(self) -> list[str]:
        """SPIR-V's names for the float additions that it has in buffers."""
        widths = (width for width in (32, 64) if f"shaderBufferFloat{width}AtomicAdd" in self.float_atomics)
        return [f"AtomicFloat{width}AddEXT" for width in widths]

    @staticmethod
    def of(report: Mapping[str, Any], matrix_shape: MatrixShape | None) -> DeviceLimits:
        """From the members of Vulkan's structures of properties and features. A mask is a list of its bits' names."""
        can_require = "VK_SHADER_STAGE_COMPUTE_BIT" in report.get("requiredSubgroupSizeStages", ())
        subgroup_size = None
        if can_require and report.get("subgroupSizeControl") and report.get("computeFullSubgroups"):
            subgroup_size = _count(report["subgroupSize"])
            if subgroup_size.bit_count() != 1 or subgroup_size > 128:
                raise ValueError(f"no Vulkan device has subgroups of {subgroup_size}")
        needed = "cooperativeMatrix", "vulkanMemoryModel", "shaderFloat16", "storageBuffer16BitAccess"
        if len(sizes := report["maxComputeWorkGroupSize"]) != 3:
            raise ValueError("`maxComputeWorkGroupSize` does not have three numbers")
        return DeviceLimits(
            str(report["deviceName"]),
            report["deviceType"] == "VK_PHYSICAL_DEVICE_TYPE_CPU",
            _count(report["maxComputeWorkGroupInvocations"], PORTABLE.invocations),
            tuple(map(_count, sizes, PORTABLE.workgroup_size)),
            _count(report["maxComputeSharedMemorySize"], PORTABLE.workgroup_bytes),
            subgroup_size,
            _count(report["maxComputeWorkgroupSubgroups"]) if subgroup_size else 0,
            matrix_shape if subgroup_size and all(map(report.get, needed)) else None,
            frozenset(filter(report.get, _FLOAT_ATOMICS)),
            frozenset(type for type, features in _TYPE_FEATURES.items() if not all(map(report.get, features))),
        )


PORTABLE = DeviceLimits()
PORTABLE_BUFFER_BYTES = 2**27
"""The largest storage buffer that every device takes."""


def read_profile(text: str) -> DeviceLimits:
    """From the JSON that `vulkaninfo --json` writes."""
    try:
        device = json.loads(text)["capabilities"]["device"]
        report: dict[str, Any] = {}
        for structure in [*device["properties"].values(), *device["features"].values()]:
            report |= structure | structure.get("limits", {})
        return DeviceLimits.of(report, _MATRIX_SHAPES.get(report.get("driverID", "")))
    except (json.JSONDecodeError, RecursionError) as error:
        problem = f"it is not JSON ({error})"
    except KeyError as error:
        problem = f"it has no `{error.args[0]}`"
    except (TypeError, AttributeError):
        problem = "it has another structure"
    except ValueError as error:
        problem = str(error)
    raise SpvbinError(f"this is not a device profile as `vulkaninfo --json` writes it: {problem}")


def _count(value: object, least: int = 1) -> int:
    if type(value) is not int or not least <= value < 2**32:
        raise ValueError(f"no Vulkan device has a limit of {value!r:.40}")
    return value
