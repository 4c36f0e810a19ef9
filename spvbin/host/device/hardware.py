"""Choosing a physical device, and what it offers."""

from __future__ import annotations

import re
from typing import Any

from spvbin.errors import SpvbinError, warn
from spvbin.host.device.api import INSTALL_A_DRIVER, Handle, vulkan
from spvbin.host.requirements import Need, Option, vulkan_table

OLDEST_VERSION, NEWEST_VERSION = "1.2", "1.4"

# VkPhysicalDeviceType, best first: discrete, integrated, virtual, other, CPU.
_PREFERENCE = (2, 1, 3, 0, 4)
_PORTABILITY_SUBSET = "VK_KHR_portability_subset"


def version_name(number: int) -> str:
    return min(f"{number >> 22 & 0x7F}.{number >> 12 & 0x3FF}", NEWEST_VERSION)


def choose(instance: Handle, wanted: str | int | None) -> Handle:
    """The best device, among those with this position or with this in their name."""
    vk = vulkan()
    try:
        devices = list(vk.vkEnumeratePhysicalDevices(instance))
    except vk.VkErrorInitializationFailed:
        devices = []
    if not devices:
        raise SpvbinError(f"there is no Vulkan device; {INSTALL_A_DRIVER}")
    found = [vk.vkGetPhysicalDeviceProperties(device) for device in devices]
    fitting = [at for at, one in enumerate(found) if _is_wanted(wanted, at, one.deviceName)]
    if not fitting:
        listing = "; ".join(f"{at}: {one.deviceName}" for at, one in enumerate(found))
        raise SpvbinError(f"no Vulkan device matches {wanted!r}. There are: {listing}")
    usable = [at for at in fitting if version_name(found[at].apiVersion) >= OLDEST_VERSION]
    if not usable:
        raise SpvbinError(f"{found[fitting[0]].deviceName} lacks Vulkan {OLDEST_VERSION}; {INSTALL_A_DRIVER}")
    return devices[min(usable, key=lambda at: _PREFERENCE.index(found[at].deviceType))]


def _is_wanted(wanted: str | int | None, position: int, name: str) -> bool:
    if isinstance(wanted, str) and not re.fullmatch(r"[0-9]", wanted):
        return wanted.lower().replace("lavapipe", "llvmpipe") in name.lower()  # The driver goes by both names.
    return wanted is None or int(wanted) == position


class Hardware:
    """A physical device, with every feature and extension that a compute module might need and that it has."""

    def __init__(self, handle: Handle, instance_version: str) -> None:
        vk = vulkan()
        self.handle = handle
        self._properties12 = vk.VkPhysicalDeviceVulkan12Properties()
        self._properties11 = vk.VkPhysicalDeviceVulkan11Properties(pNext=self._properties12)
        self._properties = vk.VkPhysicalDeviceProperties2(pNext=self._properties11)
        vk.lib.vkGetPhysicalDeviceProperties2(handle, vk.ffi.addressof(self._properties))
        self.name = _text(self._properties.properties.deviceName)
        self.version = min(version_name(self._properties.properties.apiVersion), instance_version)
        self.limits: Any = self._properties.properties.limits
        self.max_allocation_bytes: int = self._properties11.maxMemoryAllocationSize

        offered = {one.extensionName for one in vk.vkEnumerateDeviceExtensionProperties(handle, None)}
        promotions = vulkan_table()["compute_extensions"] | {_PORTABILITY_SUBSET: None}
        self.extensions = [name for name, core in promotions.items() if name in offered and not self._has(core)]
        self.features: set[str] = set()
        self.feature_chain = self._query_features()
        self._warn_of_loop_cap()

    def require(self, needs: list[Need]) -> None:
        for need in needs:
            if not need.options:
                raise SpvbinError(f"the module uses {need.cause}, which Vulkan does not allow")
            if not any(map(self._offers, need.options)):
                wanted = " or ".join(map(str, need.options))
                raise SpvbinError(f"the module needs {wanted} for {need.cause}, which {self.name} does not offer")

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
            value = getattr(self._properties11, option.property, 0) or getattr(self._properties12, option.property, 0)
            return bool(value & (getattr(vulkan(), option.flag, 0) if option.flag else 1))
        return option.feature is None or option.feature in self.features

    def _query_features(self) -> list[Handle]:
        """The linked structures that enable `features`. They all have one form, so a table can describe them."""
        ffi = vulkan().ffi
        rows = vulkan_table()["feature_structs"].values()
        rows = [row for row in rows if self._has(row.get("version")) or row.get("extension") in self.extensions]
        header_words = ffi.sizeof("VkBaseOutStructure") // 4
        chain = [ffi.new("uint32_t[]", header_words + len(row["members"]) + 1) for row in rows]
        for row, words, following in zip(rows, chain, [*chain[1:], ffi.NULL], strict=True):
            header = ffi.cast("VkBaseOutStructure*", words)
            header.sType, header.pNext = row["type"], ffi.cast("VkBaseOutStructure*", following)
        vulkan().lib.vkGetPhysicalDeviceFeatures2(self.handle, ffi.cast("VkPhysicalDeviceFeatures2*", chain[0]))
        for row, words in zip(rows, chain, strict=True):
            for at, name in enumerate(row["members"], header_words):
                if name and words[at]:
                    self.features.add(name)
                else:
                    words[at] = 0
        return chain

    def _warn_of_loop_cap(self) -> None:
        release = re.match(r"Mesa (\d+)", _text(self._properties12.driverInfo))
        if self.name.startswith("llvmpipe") and release and int(release[1]) < 26:
            warn(
                f"this lavapipe is from {release[0]}. Older releases silently end all loops once an invocation "
                "has run 65,535 iterations; Mesa 26.2 does not"
            )


def _text(characters: Handle) -> str:
    return str(vulkan().ffi.string(characters), errors="replace")
