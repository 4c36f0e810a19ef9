"""Run compute modules on a Vulkan device."""

from spvbin.host.device.arrays import DeviceArray
from spvbin.host.device.runner import Device, DeviceProfile, Specialized, default_device

__all__ = ["Device", "DeviceArray", "DeviceProfile", "Specialized", "default_device"]
