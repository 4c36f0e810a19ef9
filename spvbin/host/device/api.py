"""Vulkan through ctypes: `vk` has the commands, structures and constants that scripts/extract_vulkan.py lists."""

from __future__ import annotations

import ctypes
from typing import Any, ClassVar, TypeAlias

from spvbin.errors import SpvbinError
from spvbin.host.device.loader import INSTALL_A_DRIVER, open_loader
from spvbin.host.requirements import vulkan_table

Handle: TypeAlias = int
WHOLE_SIZE = 2**64 - 1

_C_TYPES: dict[str, Any] = {
    "char": ctypes.c_char,
    "char*": ctypes.c_char_p,
    "float": ctypes.c_float,
    "int32_t": ctypes.c_int32,
    "PFN_vkVoidFunction": ctypes.c_void_p,
    "size_t": ctypes.c_size_t,
    "uint8_t": ctypes.c_uint8,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    "void": None,
    "void*": ctypes.c_void_p,
    "VkResult": ctypes.c_int32,
}

_EXPLANATIONS = {
    "VK_ERROR_OUT_OF_HOST_MEMORY": "the Vulkan driver is out of host memory",
    "VK_ERROR_OUT_OF_DEVICE_MEMORY": "the device is out of memory",
    "VK_ERROR_INCOMPATIBLE_DRIVER": f"there is no Vulkan driver; {INSTALL_A_DRIVER}",
    "VK_ERROR_DEVICE_LOST": (
        "the device was lost, with all its arrays. A driver gives up on a device when a kernel faults or runs too "
        "long. Open a new `Device`; a plain call of a kernel does that by itself"
    ),
}


class VulkanError(SpvbinError):
    """A command has failed."""

    def __init__(self, result: str, command: str) -> None:
        super().__init__(result, command)
        self.result = result
        self.command = command

    def __str__(self) -> str:
        return f"{_EXPLANATIONS.get(self.result, 'the Vulkan driver failed')} ({self.command}: {self.result})"


class Structure(ctypes.Structure):
    """Takes members by keyword. A pointer takes a structure or a list, whose length also goes into its count."""

    _row: ClassVar[dict[str, Any]]
    _types: ClassVar[dict[str, Any]]

    def __init__(self, **members: Any) -> None:
        self._referents = list(members.values())
        if "sType" in self._row:
            self.sType = self._row["sType"]
        for name, value in members.items():
            type = self._types[name]
            if isinstance(value, list):
                setattr(self, self._row["counts"][name], len(value))
                value = (type._type_ * len(value))(*value) if value else None
            elif isinstance(value, Structure) and not isinstance(value, type):
                value = ctypes.cast(ctypes.pointer(value), type)
            setattr(self, name, value)


class _Declarations:
    """Each is made when it is first used. A command that fails raises `VulkanError`."""

    def __getattr__(self, name: str) -> Any:
        table = vulkan_table()
        if name in table["commands"]:
            declared = self.unchecked(name)
            if declared.restype:
                declared.errcheck = lambda result, *_: result if result >= 0 else fail(result, name)
        elif row := table["structs"].get(name):
            types = {member: self._c_type(spelling) for member, spelling in row["members"].items()}
            declared = type(name, (Structure,), {"_fields_": list(types.items()), "_row": row, "_types": types})
        elif name in table["constants"]:
            declared = table["constants"][name]
        else:
            raise AttributeError(name)
        return vars(self).setdefault(name, declared)  # Threads must agree on one class for each structure.

    def unchecked(self, name: str) -> Any:
        """A command that returns its VkResult, whatever that is."""
        try:
            command = open_loader()[name]
        except AttributeError:
            raise SpvbinError(f"the Vulkan loader is too old to have {name}; {INSTALL_A_DRIVER}") from None
        command.restype, *parameters = map(self._c_type, vulkan_table()["commands"][name])
        command.argtypes = parameters
        return command

    def of_extension(self, instance: Handle, name: str) -> Any:
        """A command that the loader does not export."""
        result, *parameters = map(self._c_type, vulkan_table()["commands"][name])
        prototype = getattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE)(result, *parameters)
        return prototype(vk.vkGetInstanceProcAddr(instance, name.encode()))

    def _c_type(self, spelling: str) -> Any:
        if spelling in _C_TYPES:
            return _C_TYPES[spelling]
        if spelling.endswith("*"):
            return ctypes.POINTER(self._c_type(spelling[:-1]))
        element, _, length = spelling.rstrip("]").partition("[")
        return self._c_type(element) * int(length) if length else getattr(self, spelling)


vk = _Declarations()


def fail(result: int, command: str) -> None:
    raise VulkanError(vulkan_table()["results"].get(str(result), f"VkResult {result}"), command)


def fetch(command: Any, *arguments: object) -> Any:
    """What a command writes through its last parameter: a structure, a handle or a number."""
    output = command.argtypes[-1]._type_()
    command(*arguments, output)
    return output if isinstance(output, Structure) else output.value


def fetch_all(command: Any, *arguments: object) -> list[Any]:
    """What a command lists through its last two parameters."""
    command(*arguments, count := ctypes.c_uint32(), None)
    item = command.argtypes[-1]._type_
    command(*arguments, count, items := (item * count.value)(*(item() for _ in range(count.value))))
    return list(items[: count.value])
