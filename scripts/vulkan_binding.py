"""The part of spec/vulkan.json that spvbin/host/device/api.py turns into ctypes declarations.

It holds the commands, structures and constants that the runtime's source names, and what those embed.
"""

import re
from pathlib import Path

RUNTIME = Path(__file__).resolve().parent.parent / "spvbin/host/device"

# The runtime looks these up by computed names.
COMPUTED = re.compile(
    r"VK_(DESCRIPTOR_TYPE|SUBGROUP_FEATURE)_\w+|VK_FORMAT_R(\d+)(G\2(B\2A\2)?)?_(SFLOAT|[SU](INT|NORM))"
    r"|VK_FORMAT_FEATURE_(SAMPLED|STORAGE|UNIFORM)_(IMAGE|TEXEL_BUFFER)_BIT"
)


def declarations(registry, structs, constants):
    """The sections of the table, with these structures and constants besides those that the source names."""
    source = "\n".join(path.read_text() for path in sorted(RUNTIME.glob("*.py")))
    found = re.findall(r"\b(?:vk[A-Z]|vk\.(?:Vk|VK_))\w+", source)
    named = {*(name.removeprefix("vk.") for name in found), *structs, *constants}
    numbers = registry.enumerants()
    named |= set(filter(COMPUTED.fullmatch, numbers))
    binding = Binding(registry, numbers, {name for name in named if name.startswith("Vk")})
    results = registry.root.iterfind("enums[@name='VkResult']/enum")
    return {
        "commands": {name: binding.command(name) for name in sorted(named) if name.startswith("vk")},
        "structs": binding.structs(),
        "constants": {name: numbers[name] for name in sorted(named) if name.startswith("VK_")},
        "results": {one.get("value"): one.get("name") for one in results},
    }


class Binding:
    def __init__(self, registry, numbers, structs):
        self._registry = registry
        self._numbers = numbers
        self._structs = structs
        self._types = {
            type.get("name") or type.findtext("name"): type for type in for_vulkan(registry.root, "types/type")
        }

    def command(self, name):
        """The types of its result and then of its parameters."""
        (found,) = [
            one for one in for_vulkan(self._registry.root, "commands/command") if one.findtext("proto/name") == name
        ]
        return [found.findtext("proto/type"), *map(self._declared, for_vulkan(found, "param"))]

    def structs(self):
        """Those that were named, those that the commands so far write, and all that these embed."""
        rows, pending = {}, set(self._structs)
        while pending:
            name = pending.pop()
            rows[name] = self._struct(name)
            pending |= {type for spelling in rows[name]["members"].values() for type in re.findall(r"Vk\w+", spelling)}
            pending -= rows.keys()
        return dict(sorted(rows.items()))

    def _struct(self, name):
        """Its members' types, its sType, and the member that counts the elements behind each pointer."""
        members = {member.findtext("name"): member for member in for_vulkan(self._types[name], "member")}
        lengths = {name: member.get("len", "").partition(",")[0] for name, member in members.items()}
        row = {"members": {name: self._declared(member) for name, member in members.items()}}
        if "sType" in members:
            row["sType"] = self._numbers[members["sType"].get("values")]
        if counts := {name: length for name, length in lengths.items() if length in members}:
            row["counts"] = counts
        return row

    def _declared(self, element):
        """A member's or a parameter's type, such as `uint32_t[3]` or `VkSubmitInfo*`."""
        type, stars = self._plain(element.findtext("type")), "*" * (element.find("type").tail or "").count("*")
        if stars and type.startswith("Vk") and type not in self._structs:
            if "const" in (element.text or ""):
                return "void*"  # The runtime never makes one, so it passes NULL.
            self._structs.add(type)
        length = element.findtext("enum") or (element.find("name").tail or "").strip("[] ")
        return type + stars + (f"[{self._numbers.get(length) or int(length)}]" if length else "")

    def _plain(self, name):
        """The C type or the structure behind a name."""
        type = self._types[name]
        if type.get("alias"):
            return self._plain(type.get("alias"))
        match type.get("category"):
            case "enum":
                return "int32_t"
            case "handle":
                return "void*" if type.findtext("type") == "VK_DEFINE_HANDLE" else "uint64_t"
            case "basetype" | "bitmask":
                return self._plain(type.findtext("type"))
        return name


def for_vulkan(parent, path):
    """The registry also describes Vulkan SC, which declares some things differently."""
    return [one for one in parent.iterfind(path) if "vulkan" in one.get("api", "vulkan").split(",")]
