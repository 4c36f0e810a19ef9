"""A plain Vulkan application that knows of some shaders only what spvbin tells of them."""

import re
from functools import cache

import spvbin
from tests.host.test_vulkan_api import VALIDATION
from tests.support import ROOT, tool

NOT_OFFERED = 77


def make_pipeline(folder, modules, without=()):
    """The VUIDs that the validation layer reports, or None if the device lacks something that is required."""
    report = spvbin.reflect_pipeline(modules).as_dict()
    (folder / "p.h").write_text(spvbin.embed(modules, name="p", pipeline=True, unsized_count=2))
    (folder / "device.h").write_text(_device_header(report, without))
    tool("gcc", "-I", folder, ROOT / "tests/host/make_pipeline.c", "-o", folder / "program", *_library_flags())
    done = tool(str(folder / "program"), check=False)
    if done.returncode == NOT_OFFERED:
        return None
    said = (done.stdout + done.stderr).decode(errors="replace")
    errors = sorted(set(re.findall(r"Validation Error: \[ (\S+) \]", said)))
    assert errors or not done.returncode, said
    return errors


def validated_output(executable):
    """All that a program prints under the validation layer, which also tracks what shaders read and write."""
    done = tool("env", *(f"{key}={value}" for key, value in VALIDATION.items()), executable)
    return done.stdout + done.stderr


def run_application(folder, header, body):
    """What a C program prints that has the header as `k`, and the device and buffers of the examples."""
    (folder / "k.h").write_text(header)
    opened = f"open_device(K_EXTENSION_COUNT, k_extensions); {body} close_device();"
    text = f'#include "application.h"\n#include "k.h"\nint main(void) {{ {opened} return 0; }}'
    folders = ["-I", folder, "-I", ROOT / "examples/common"]
    tool("gcc", *folders, "-xc", "-", "-o", folder / "program", *_library_flags(), stdin=text)
    return validated_output(folder / "program").decode()


def _library_flags():
    return ["-I", ROOT / ".tools/include", "-L", ROOT / ".tools/lib", "-lvulkan"]


def _device_header(report, without):
    needs = report["requirements"]
    lines = [f"#define API_VERSION VK_API_VERSION_{needs['vulkan_version'].replace('.', '_')}"]
    for key in ("extensions", "instance_extensions"):
        names = "".join(f'"{name}", ' for name in needs[key] if name not in without)
        lines.append(f"static const char *{key}[] = {{{names}NULL}};")
    chain = "NULL"
    for structure, features in ({"VkPhysicalDeviceFeatures": []} | needs["feature_structures"]).items():
        enabled = "".join(f".{name} = VK_TRUE, " for name in features if name not in without)
        if structure == "VkPhysicalDeviceFeatures":
            lines.append(f"static {structure} core_features = {{{enabled or 0}}};")
        else:
            lines.append(f"static {structure} in_{structure} = {{{_structure_type(structure)}, {chain}, {enabled}}};")
            chain = f"&in_{structure}"
    outputs = {one["location"]: one["format"].rpartition("_")[2] for one in report["fragment_outputs"]}
    formats = (f"VK_FORMAT_R32G32B32A32_{outputs.get(at, 'SFLOAT')}" for at in range(max(outputs, default=0) + 1))
    lines += [f"#define FEATURE_CHAIN {chain}", f"static const VkFormat colour_formats[] = {{{', '.join(formats)}}};"]
    return "\n".join(lines) + "\n"


@cache
def _structure_type(structure):
    """The constant that is spelt as the structure is, but for underscores and capitals."""
    header = tool("gcc", "-E", *_library_flags()[:2], "-xc", "-", stdin="#include <vulkan/vulkan_core.h>").stdout
    names = re.findall(r"VK_STRUCTURE_TYPE_(\w+)", header.decode())
    return "VK_STRUCTURE_TYPE_" + next(name for name in names if name.replace("_", "") == structure[2:].upper())
