"""Names the limits that a kernel exceeds: Vulkan's minimum ones, or those of the device that it is built for."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import prod

from spvbin.abi.kernel import KernelDescription
from spvbin.abi.limits import PORTABLE, PORTABLE_BUFFER_BYTES, DeviceLimits
from spvbin.abi.memref import MemRefType, Space
from spvbin.compiler.ir.core import Operation
from spvbin.compiler.lowering.arrays import workgroup_bytes


def exceeded_limits(kernel: KernelDescription, code: Sequence[Operation], device: DeviceLimits) -> Iterator[str]:
    """`code` is that of its entry points, ready for lowering. Too many push constants are a warning of their own."""
    sizes = [step.workgroup_size for step in kernel.dispatches.values()]
    needs = {
        "maxComputeWorkGroupInvocations": (max(map(prod, sizes)), device.invocations),
        "maxComputeWorkGroupSize[2]": (max(z for _, _, z in sizes), device.workgroup_size[2]),
        "maxComputeSharedMemorySize": (max(map(workgroup_bytes, code)), device.workgroup_bytes),
    }
    for limit, (need, offer) in (needs | (_descriptor_needs(kernel) if device == PORTABLE else {})).items():
        if need > offer:
            has = "some devices have" if device == PORTABLE else f"{device.name} has"
            yield f"`{kernel.name}` needs a {limit} of {need}, and {has} {offer}"


def _descriptor_needs(kernel: KernelDescription) -> dict[str, tuple[int, int]]:
    images = [one for one in kernel.bindings if isinstance(one.type, MemRefType) and one.type.space is Space.IMAGE]
    sizes = (buffer.size_bytes for buffer in (kernel.scratch, kernel.constants) if buffer)
    return {
        "maxPerStageDescriptorStorageBuffers": (len(kernel.bindings) - len(images), 4),
        "maxPerStageDescriptorStorageImages": (sum(image.written for image in images), 4),
        "maxPerStageDescriptorSampledImages": (sum(not image.written for image in images), 16),
        "maxBoundDescriptorSets": (max((one.slot[0] + 1 for one in kernel.bindings if one.slot), default=0), 4),
        "maxStorageBufferRange": (
            max((size for size in sizes if isinstance(size, int)), default=0),
            PORTABLE_BUFFER_BYTES,
        ),
    }
