"""Run compute modules on a Vulkan device."""

from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.runner import Device, Specialized, default_device

__all__ = ["Device", "DeviceArray", "Specialized", "default_device"]
