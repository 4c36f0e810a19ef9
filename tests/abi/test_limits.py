"""Reading a device's limits from a profile."""

import json

import pytest

from spvbin import SpvbinError
from spvbin.abi.limits import DeviceLimits, MatrixShape, read_profile

COMPUTE = ["VK_SHADER_STAGE_COMPUTE_BIT"]


def profile(**changes):
    """In vulkaninfo's structure, with only what spvbin reads."""
    limits = {"maxComputeSharedMemorySize": 49152, "maxComputeWorkGroupInvocations": 1024}
    limits["maxComputeWorkGroupSize"] = [1024, 1024, 64]
    properties = {
        "VkPhysicalDeviceProperties": {"deviceName": "Card", "deviceType": "VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU"},
        "VkPhysicalDeviceVulkan11Properties": {"subgroupSize": 32},
        "VkPhysicalDeviceVulkan12Properties": {"driverID": "VK_DRIVER_ID_NVIDIA_PROPRIETARY"},
        "VkPhysicalDeviceVulkan13Properties": {
            "maxComputeWorkgroupSubgroups": 64,
            "requiredSubgroupSizeStages": COMPUTE,
        },
    }
    properties["VkPhysicalDeviceProperties"]["limits"] = limits
    features = {
        "VkPhysicalDeviceFeatures": {"shaderFloat64": False, "shaderInt64": True, "shaderInt16": True},
        "VkPhysicalDeviceCooperativeMatrixFeaturesKHR": {"cooperativeMatrix": True},
        "VkPhysicalDeviceShaderAtomicFloatFeaturesEXT": {"shaderBufferFloat32AtomicAdd": True},
        "VkPhysicalDeviceVulkan11Features": {"storageBuffer16BitAccess": True},
        "VkPhysicalDeviceVulkan12Features": {"shaderFloat16": True, "shaderInt8": True, "vulkanMemoryModel": True},
        "VkPhysicalDeviceVulkan13Features": {"subgroupSizeControl": True, "computeFullSubgroups": True},
    }
    for structure in [limits, *properties.values(), *features.values()]:
        structure.update({name: value for name, value in changes.items() if name in structure})
    return json.dumps({"capabilities": {"device": {"features": features, "properties": properties}}})


def test_a_profile_gives_the_limits():
    assert read_profile(profile()) == DeviceLimits(
        name="Card",
        invocations=1024,
        workgroup_size=(1024, 1024, 64),
        workgroup_bytes=49152,
        subgroup_size=32,
        subgroups=64,
        matrix_shape=MatrixShape(16, 16, 16),
        float_atomics=frozenset({"shaderBufferFloat32AtomicAdd"}),
        missing_types=frozenset({"Float64", "Int64Atomics"}),
    )


@pytest.mark.parametrize("change", [{"requiredSubgroupSizeStages": []}, {"computeFullSubgroups": False}])
def test_a_subgroup_size_that_cannot_be_required_is_not_assumed(change):
    limits = read_profile(profile(**change))
    assert (limits.subgroup_size, limits.matrix_shape) == (None, None)


@pytest.mark.parametrize("change", [{"driverID": "VK_DRIVER_ID_ARM_PROPRIETARY"}, {"cooperativeMatrix": False}])
def test_no_shape_of_matrices_is_guessed(change):
    assert read_profile(profile(**change)).matrix_shape is None


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "not JSON"),
        pytest.param("[" * 100_000, "not JSON", id="deep"),
        ("[]", "structure"),
        ("{}", "no `capabilities`"),
        (profile(maxComputeWorkGroupInvocations=0), "a limit of 0"),
        (profile(maxComputeSharedMemorySize="many"), "a limit of 'many'"),
        (profile(maxComputeWorkGroupSize=[1, 1, 1]), "a limit of 1"),
        (profile(maxComputeWorkGroupSize=[1024]), "three"),
        (profile(subgroupSize=24), "subgroups of 24"),
        (profile(driverID=[]), "structure"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_profile_is_refused(text, problem):
    with pytest.raises(SpvbinError, match=f"not a device profile.*{problem}"):
        read_profile(text)
