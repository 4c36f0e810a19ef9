#!/usr/bin/env python3
"""Extract spec/vulkan.json from vk.xml: what each SPIR-V capability and extension needs, and the runtime's binding.

To move to a new release, run this with the prefix at which that release of Vulkan-Headers is installed.
Run it too when the runtime names another command, structure or constant.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from vulkan_binding import declarations

ROOT = Path(__file__).resolve().parent.parent

# Features that follow from how a module uses something, and that no capability stands for.
IMPLIED_FEATURES = re.compile(
    r"shader(Buffer|Shared|Image)(Float|Int)\d+Atomic\w+|shaderSubgroupExtendedTypes|shader(Subgroup|Device)Clock"
    r"|shaderZeroInitializeWorkgroupMemory|maintenance4|(fragment|vertexPipeline)StoresAndAtomics"
    r"|scalarBlockLayout|uniformBufferStandardLayout|workgroupMemoryExplicitLayout\w*"
    r"|(mesh|task)Shader|multiview(|(Mesh|Geometry|Tessellation)Shader)|primitiveFragmentShadingRate(MeshShader)?"
    r"|shader(SubgroupUniformControlFlow|MaximalReconvergence|TerminateInvocation|RelaxedExtendedInstruction)"
    r"|shader(EarlyAndLateFragmentTests|SubgroupRotateClustered|UniformBufferUnsizedArray|FmaFloat\d+)"
    r"|accelerationStructure|rayTracingInvocationReorder|micromap|subgroupBroadcastDynamicId|maintenance[89]"
    r"|vulkanMemoryModelDeviceScope|variablePointersStorageBuffer|cooperativeMatrixWorkgroupScope"
    r"|dynamicRenderingLocalRead|dualSrcBlend|subgroupSizeControl|computeFullSubgroups"
)
# The device extensions that the runtime enables: those that a compute shader may use, and the common ones of a stage
# that may share its module. Of the rest, some exclude each other and ray tracing is slow to start.
COMPUTE_EXTENSIONS = re.compile(
    r"VK_[A-Z]+_(shader_|compute_shader_|cooperative_|workgroup_|zero_init|maintenance|format_feature|raw_access)"
    r"|VK_GOOGLE_|VK_AMD_|VK_(EXT|KHR)_(mesh_shader|fragment_shader_|post_depth_coverage|transform_feedback)"
)
# What the runtime itself uses where a device has it.
RUNTIME_EXTENSIONS = ["VK_EXT_robustness2", "VK_EXT_subgroup_size_control"]
RUNTIME_FEATURES = {"robustBufferAccess", "pipelineRobustness", "nullDescriptor"}
RUNTIME_FEATURES |= {"subgroupSizeControl", "computeFullSubgroups"}
# The numbers that an embedded module's constants stand for.
ENUMERANTS = re.compile(
    r"VK_DESCRIPTOR_TYPE_\w+|VK_SHADER_STAGE_\w+|VK_FORMAT_R(\d+)(G\1(B\1(A\1)?)?)?_(SFLOAT|SINT|UINT)"
)


class Registry:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.types = {type.get("name"): type for type in self.root.iterfind("types/type[@name]")}
        self.extensions = {
            extension.get("name"): extension
            for extension in self.root.find("extensions")
            if "vulkan" in extension.get("supported").split(",")
        }

    def release(self):
        patch = self.root.find("types/type[@api='vulkan,vulkanbase'][name='VK_HEADER_VERSION']/name").tail.strip()
        return f"{max(feature.get('number') for feature in self.root.iterfind('feature'))}.{patch}"

    def promotion(self, extension):
        """The version of Vulkan that took an extension in, if any did."""
        successor = self.extensions[extension].get("promotedto", "") if extension in self.extensions else ""
        return self.promotion(successor) if successor in self.extensions else version_of(successor)

    def source(self, names):
        """The first version and the preferred extension among the names of those that offer something."""
        extensions = sorted((name for name in names if name in self.extensions), key=lambda name: "_KHR_" not in name)
        versions = [version_of(name) or self.promotion(name) for name in names]
        found = {"version": min(filter(None, versions), default=None), "extension": next(iter(extensions), None)}
        return {key: value for key, value in found.items() if value}

    def options(self, element):
        """The ways in which a device can offer a capability or an extension. Any one will do."""
        offered = defaultdict(list)
        for enable in element:
            names = enable.get("requires") or enable.get("version") or enable.get("extension")
            flag = enable.get("value", "VK_TRUE")
            offered[enable.get("feature"), enable.get("member"), flag] += names.split(",")
        options = []
        for (feature, member, flag), names in offered.items():
            option = {"feature": feature, "property": member, "flag": flag != "VK_TRUE" and flag}
            option, preferred = {key: value for key, value in option.items() if value}, self.source(names)
            others = (name for name in names if name in self.extensions and name != preferred["extension"])
            options += [option | preferred, *(option | {"extension": name} for name in dict.fromkeys(others))]
        return options

    def feature_structs(self):
        """Each structure of features: its members, and the versions and extensions that declare it."""
        declarers = defaultdict(list)
        for owner in [*self.root.iterfind("feature"), *self.extensions.values()]:
            for required in owner.iterfind("require/type"):
                type = self.types.get(required.get("name"), required)
                declarers[type.get("alias") or type.get("name")].append(owner.get("name"))
        structs = {}
        for name, type in self.types.items():
            extends = "VkPhysicalDeviceFeatures2" in type.get("structextends", "")
            if declarers[name] and (extends or name == "VkPhysicalDeviceFeatures"):
                members = [member.findtext("name") for member in type.iterfind("member[type='VkBool32']")]
                structs[name] = (members, declarers[name])
        return structs

    def enumerants(self):
        """The number behind each name of an enumeration."""
        numbers = {}
        for owner in [*self.root.iterfind("enums"), *self.root.iterfind("feature"), *self.extensions.values()]:
            for enum in owner.iter("enum"):
                if enum.get("offset"):
                    block = int(enum.get("extnumber") or owner.get("number")) - 1
                    numbers[enum.get("name")] = 1_000_000_000 + 1000 * block + int(enum.get("offset"))
                elif enum.get("value", "").isdigit():
                    numbers[enum.get("name")] = int(enum.get("value"))
                elif enum.get("bitpos"):
                    numbers[enum.get("name")] = 1 << int(enum.get("bitpos"))
        aliases = ((enum.get("name"), enum.get("alias")) for enum in self.root.iter("enum"))
        return numbers | {name: numbers[alias] for name, alias in aliases if alias in numbers and "SUBGROUP" in name}

    def dependencies(self, extension):
        """Lists of versions and extensions. All of any one list must be present before `extension` is enabled."""
        tokens = re.findall(r"\w+|\S", self.extensions[extension].get("depends", "VK_VERSION_1_0"))[::-1]

        def operand():
            token = tokens.pop()
            return formula() if token == "(" else [[version_of(token) or token]]

        def formula():  # `+` is "and" and `,` is "or", with equal precedence.
            lists = operand()
            while tokens and (operator := tokens.pop()) != ")":
                others = operand()
                lists = lists + others if operator == "," else [one + other for one in lists for other in others]
            return lists

        return formula()

    def stands_on(self, extension, others):
        """Whether Vulkan 1.2 and `others` are all that an extension depends on."""

        def given(name):
            return name in others or (self.promotion(name) or "9" if name in self.extensions else name) <= "1.2"

        return any(all(map(given, names)) for names in self.dependencies(extension))

    def dependency_rows(self, extensions):
        """What each of these extensions depends on, and the same for those in turn."""
        rows, pending = {}, list(extensions)
        while pending:
            if (name := pending.pop()) in self.extensions and name not in rows:
                row = {"depends": self.dependencies(name), "version": self.promotion(name)}
                row["instance"] = self.extensions[name].get("type") == "instance"
                rows[name] = {key: value for key, value in row.items() if value}
                pending += [other for names in row["depends"] for other in names]
        return dict(sorted(rows.items()))


def version_of(name):
    found = re.fullmatch(r"VK_\w*VERSION_(\d)_(\d)", name)
    return found and ".".join(found.groups())


def implied_features(registry, structs):
    """The options for each feature. Two extensions may each have one of the same name, as with mesh shaders."""
    features = defaultdict(list)
    for members, names in structs.values():
        for member in filter(IMPLIED_FEATURES.fullmatch, members):
            features[member].append({"feature": member} | registry.source(names))
    # A structure that gathers a version's features repeats the options that have an extension too.
    return {name: [one for one in options if "extension" in one] or options for name, options in features.items()}


def feature_owners(registry, structs, options):
    """The structure through which each option's feature is enabled, by version and by extension."""
    owners = defaultdict(dict)
    for option in options:
        for source in filter(None, [option.get("version"), option.get("extension")]):
            # Vulkan 1.2 added the structure that gathers the features of 1.1, so 1.1 itself cannot use it.
            gathered = f"VkPhysicalDeviceVulkan{source.replace('.', '')}Features" if source != "1.1" else None
            for name, (members, names) in structs.items():
                declared = source in [version_of(one) or one for one in names]
                if declared and option.get("feature") in members and (name == gathered or gathered not in structs):
                    owners[source][option["feature"]] = name
    return dict(sorted(owners.items()))


def feature_chain(registry, structs, extensions, needed):
    """The structures that open a device: the version or the extensions that bring each, and the features to enable."""
    # This one may be enabled only with fragment shading rates.
    wanted = (needed | RUNTIME_FEATURES) - {"primitiveFragmentShadingRateMeshShader"}
    chain = {}
    for name, (members, names) in structs.items():
        enable = {"enable": [member for member in members if member in wanted or member.startswith("shader")]}
        if core := re.fullmatch(r"VkPhysicalDevice(?:Vulkan1(\d))?Features", name):
            chain[name] = {"version": f"1.{core[1] or 0}"} | enable
        elif bringers := [one for one in names if one in extensions and (registry.promotion(one) or "9") > "1.2"]:
            chain[name] = {"extensions": bringers} | enable
    return chain


def extract(registry):
    capabilities = {one.get("name"): registry.options(one) for one in registry.root.find("spirvcapabilities")}
    extensions = {one.get("name"): registry.options(one) for one in registry.root.find("spirvextensions")}
    structs = registry.feature_structs()
    features = implied_features(registry, structs)
    options = [option for table in (capabilities, extensions, features) for row in table.values() for option in row]
    compute = sorted({name for option in options if COMPUTE_EXTENSIONS.match(name := option.get("extension", ""))})
    compute = [name for name in compute if registry.stands_on(name, compute)] + RUNTIME_EXTENSIONS
    chain = feature_chain(registry, structs, compute, {option.get("feature") for option in options})
    formats = registry.root.iterfind("formats/format[spirvimageformat]")
    image_formats = {one.find("spirvimageformat").get("name"): one.get("name") for one in formats}
    return {
        "about": {
            "generated_by": "scripts/extract_vulkan.py",
            "source": f"Vulkan-Headers {registry.release()}, vk.xml",
            "licence": "Apache-2.0 OR MIT; Copyright The Khronos Group Inc.",
        },
        "capabilities": capabilities,
        "extensions": extensions,
        "features": features,
        "feature_owners": feature_owners(registry, structs, options),
        "dependencies": registry.dependency_rows(option.get("extension") for option in options),
        "compute_extensions": {name: registry.promotion(name) for name in compute},
        "feature_structs": chain,
        "enumerants": {name: number for name, number in registry.enumerants().items() if ENUMERANTS.fullmatch(name)},
        "image_formats": image_formats,
        **declarations(registry, chain, image_formats.values()),
    }


def to_text(table):
    """JSON with one row a line, which keeps diffs small."""

    def section(rows):
        return ",\n".join(f"{json.dumps(key)}:{json.dumps(row, separators=(',', ':'))}" for key, row in rows.items())

    return "{\n" + ",\n".join(f'"{name}":{{\n{section(rows)}\n}}' for name, rows in table.items()) + "\n}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", nargs="?", type=Path, default=ROOT / ".tools")
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "spec/vulkan.json")
    args = parser.parse_args()
    args.output.write_text(to_text(extract(Registry(args.prefix / "share/vulkan/registry/vk.xml"))))


if __name__ == "__main__":
    main()
