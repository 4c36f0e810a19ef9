"""Choosing a physical device, and what it offers."""

from __future__ import annotations

import re
from math import prod
from typing import Any

from spvbin.abi.limits import DeviceLimits, MatrixShape
from spvbin.errors import SpvbinError
from spvbin.host.device.api import Handle, Structure, VulkanError, fetch, fetch_all, vk
from spvbin.host.device.loader import INSTALL_A_DRIVER
from spvbin.host.requirements import Need, Option, vulkan_table

VERSIONS = ("1.2", "1.3", "1.4")

# VkPhysicalDeviceType, best first: discrete, integrated, virtual, other, CPU.
_PREFERENCE = (2, 1, 3, 0, 4)
_PORTABILITY_ENUMERATION, _PORTABILITY_SUBSET = b"VK_KHR_portability_enumeration", "VK_KHR_portability_subset"


def open_instance(version: str) -> tuple[Handle, str]:
    """An instance that asks for this version of Vulkan, and the version that it gets."""
    offered = _version_name(fetch(vk.vkEnumerateInstanceVersion))
    if offered < VERSIONS[0]:
        raise SpvbinError(f"the Vulkan loader is older than {VERSIONS[0]}; {INSTALL_A_DRIVER}")
    major, minor = map(int, version.split("."))
    extensions = [one.extensionName for one in fetch_all(vk.vkEnumerateInstanceExtensionProperties, None)]
    # Drivers that translate to another API, as on macOS, show themselves only when asked.
    portable = _PORTABILITY_ENUMERATION in extensions
    info = vk.VkInstanceCreateInfo(
        flags=vk.VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR if portable else 0,
        pApplicationInfo=vk.VkApplicationInfo(apiVersion=major << 22 | minor << 12),
        ppEnabledExtensionNames=[_PORTABILITY_ENUMERATION] if portable else [],
    )
    return fetch(vk.vkCreateInstance, info, None), min(version, offered)


def choose(instance: Handle, wanted: str | int | None) -> Handle:
    """The best device, among those with this position or with this in their name."""
    try:
        devices: list[Handle] = fetch_all(vk.vkEnumeratePhysicalDevices, instance)
    except VulkanError:
        devices = []
    if not devices:
        raise SpvbinError(f"there is no Vulkan device; {INSTALL_A_DRIVER}")
    found = [fetch(vk.vkGetPhysicalDeviceProperties, device) for device in devices]
    names = [one.deviceName.decode(errors="replace") for one in found]
    fitting = [at for at, name in enumerate(names) if _is_wanted(wanted, at, name)]
    if not fitting:
        listing = "; ".join(f"{at}: {name}" for at, name in enumerate(names))
        raise SpvbinError(f"no Vulkan device matches {wanted!r}. There are: {listing}")
    usable = [at for at in fitting if _version_name(found[at].apiVersion) >= VERSIONS[0]]
    if not usable:
        raise SpvbinError(f"{names[fitting[0]]} lacks Vulkan {VERSIONS[0]}; {INSTALL_A_DRIVER}")
    return devices[min(usable, key=lambda at: _PREFERENCE.index(found[at].deviceType))]


def _version_name(number: int) -> str:
    return f"{number >> 22 & 0x7F}.{number >> 12 & 0x3FF}"


def _is_wanted(wanted: str | int | None, position: int, name: str) -> bool:
    if isinstance(wanted, str) and not re.fullmatch(r"[0-9]", wanted):
        return wanted.lower().replace("lavapipe", "llvmpipe") in name.lower()  # The driver goes by both names.
    return wanted is None or int(wanted) == position


class Hardware:
    """A physical device, with every feature and extension that a compute module might need and that it has."""

    def __init__(self, instance: Handle, handle: Handle, instance_version: str, robust_access: bool) -> None:
        self._instance, self.handle = instance, handle
        newer = vk.VkPhysicalDeviceVulkan12Properties()
        older = vk.VkPhysicalDeviceVulkan11Properties(pNext=newer)
        vk.vkGetPhysicalDeviceProperties2(handle, whole := vk.VkPhysicalDeviceProperties2(pNext=older))
        self.properties: dict[str, Any] = {name: getattr(one, name) for one in (older, newer) for name in one._types}
        """The members of the structures that Vulkan 1.1 and 1.2 added."""
        self.name: str = whole.properties.deviceName.decode(errors="replace")
        self.is_cpu: bool = whole.properties.deviceType == vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        self.version = min(_version_name(whole.properties.apiVersion), instance_version)
        self.limits: Any = whole.properties.limits
        self.memory: Any = fetch(vk.vkGetPhysicalDeviceMemoryProperties, handle)
        heaps = self.memory.memoryHeaps[: self.memory.memoryHeapCount]
        self.memory_bytes: int = max(heap.size for heap in heaps if heap.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
        families = fetch_all(vk.vkGetPhysicalDeviceQueueFamilyProperties, handle)
        self.queue_family = next(at for at, one in enumerate(families) if one.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        self.timestamp_bits: int = families[self.queue_family].timestampValidBits

        offered = fetch_all(vk.vkEnumerateDeviceExtensionProperties, handle, None)
        self._offered = {one.extensionName.decode(errors="replace") for one in offered}
        promotions = vulkan_table()["compute_extensions"] | {_PORTABILITY_SUBSET: None}
        self.extensions = [name for name, core in promotions.items() if name in self._offered and not self._has(core)]
        self.features: set[str] = set()
        unwanted = set() if robust_access else {"robustBufferAccess"}
        if self.properties["driverID"] == vk.VK_DRIVER_ID_NVIDIA_PROPRIETARY:
            unwanted.add("nullDescriptor")  # There it slows every pipeline as much as robust access does.
        self._feature_chain = self._query_features(unwanted)
        self.subgroup_sizes = range(0)
        """A compute pipeline can require any power of two among these."""
        if {"subgroupSizeControl", "computeFullSubgroups"} <= self.features:
            control = vk.VkPhysicalDeviceSubgroupSizeControlProperties()
            vk.vkGetPhysicalDeviceProperties2(handle, vk.VkPhysicalDeviceProperties2(pNext=control))
            if control.requiredSubgroupSizeStages & vk.VK_SHADER_STAGE_COMPUTE_BIT:
                self.subgroup_sizes = range(control.minSubgroupSize, control.maxSubgroupSize + 1)
                self.properties["maxComputeWorkgroupSubgroups"] = control.maxComputeWorkgroupSubgroups

    def open(self) -> Handle:
        """A logical device with `extensions`, `features` and one queue."""
        info = vk.VkDeviceCreateInfo(
            pNext=self._feature_chain,
            pQueueCreateInfos=[vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.queue_family, pQueuePriorities=[1.0])],
            ppEnabledExtensionNames=[name.encode() for name in self.extensions],
        )
        return Handle(fetch(vk.vkCreateDevice, self.handle, info, None))

    def profile(self) -> DeviceLimits:
        """What a compiler may assume."""
        report = {name: getattr(self.limits, name) for name in self.limits._types} | self.properties
        report |= dict.fromkeys(self.features, True)
        report |= {"deviceName": self.name, "deviceType": self.is_cpu and "VK_PHYSICAL_DEVICE_TYPE_CPU"}
        if self.subgroup_sizes:
            report["requiredSubgroupSizeStages"] = ["VK_SHADER_STAGE_COMPUTE_BIT"]
        return DeviceLimits.of(report, max(self.matrix_shapes(), key=lambda shape: (prod(shape), shape), default=None))

    def matrix_shapes(self) -> list[MatrixShape]:
        if "VK_KHR_cooperative_matrix" not in self.extensions:
            return []
        command = vk.of_extension(self._instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR")
        half, single = vk.VK_COMPONENT_TYPE_FLOAT16_KHR, vk.VK_COMPONENT_TYPE_FLOAT32_KHR
        wanted = half, half, single, single, vk.VK_SCOPE_SUBGROUP_KHR
        return [
            MatrixShape(one.MSize, one.NSize, one.KSize)
            for one in fetch_all(command, self.handle)
            if (one.AType, one.BType, one.CType, one.ResultType, one.scope) == wanted
        ]

    def require(self, needs: list[Need]) -> None:
        for need in needs:
            if not need.options:
                raise SpvbinError(f"the module uses {need.cause}, which Vulkan does not allow")
            if not any(map(self._offers, need.options)):
                unused = {option.extension for option in need.options} & self._offered
                unused -= vulkan_table()["compute_extensions"].keys()
                lack = "spvbin does not enable for compute work" if unused else f"{self.name} does not offer"
                wanted = " or ".join(map(str, need.options))
                raise SpvbinError(f"the module needs {wanted} for {need.cause}, which {lack}")

    def within(self, limit: str, amount: int, what: str, axis: int | None = None) -> None:
        """Check an amount against a member of VkPhysicalDeviceLimits."""
        most = getattr(self.limits, limit) if axis is None else getattr(self.limits, limit)[axis]
        if amount > most:
            raise SpvbinError(f"{what} is {amount:,}, but {self.name} takes at most {most:,} ({limit})")

    def _has(self, version: str | None) -> bool:
        return version is not None and version <= self.version

    def _offers(self, option: Option) -> bool:
        if not (self._has(option.version) or option.extension in self.extensions):
            return False
        if option.property:
            return bool(self.properties.get(option.property, 0) & (getattr(vk, option.flag) if option.flag else 1))
        return option.feature is None or option.feature in self.features

    def _query_features(self, unwanted: set[str]) -> Structure:
        """Fill in `features`, and return the linked structures that enable them."""
        chain, parts = None, []
        for name, row in vulkan_table()["feature_structs"].items():
            if name == "VkPhysicalDeviceFeatures":
                core = row
            elif self._has(row.get("version")) or set(row.get("extensions", ())).intersection(self.extensions):
                parts.append((chain := getattr(vk, name)(pNext=chain), row))
        head: Structure = vk.VkPhysicalDeviceFeatures2(pNext=chain)
        vk.vkGetPhysicalDeviceFeatures2(self.handle, head)
        for part, row in [(head.features, core), *parts]:
            wanted = set(row["enable"]) - unwanted
            for member in part._types.keys() - {"sType", "pNext", *wanted}:
                setattr(part, member, False)
            self.features.update(member for member in wanted if getattr(part, member))
        return head
