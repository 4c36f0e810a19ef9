"""The target environments that Khronos's tools know, and the highest SPIR-V version of each."""

from spvbin.errors import SpvbinError

LATEST_VERSION = (1, 6)

ENVIRONMENTS = {
    "vulkan1.0": (1, 0),
    "vulkan1.1": (1, 3),
    "vulkan1.1spv1.4": (1, 4),
    "vulkan1.2": (1, 5),
    "vulkan1.3": (1, 6),
    "vulkan1.4": (1, 6),
    **{f"spv1.{minor}": (1, minor) for minor in range(LATEST_VERSION[1] + 1)},
    **{f"opencl{release}{profile}": (1, 0) for release in ("1.2", "2.0", "2.1") for profile in ("", "embedded")},
    **{f"opencl2.2{profile}": (1, 2) for profile in ("", "embedded")},
    **{f"opengl{release}": (1, 0) for release in ("4.0", "4.1", "4.2", "4.3", "4.5")},
}


def version_of(target_env: str) -> tuple[int, int]:
    if target_env not in ENVIRONMENTS:
        raise SpvbinError(f"there is no target environment {target_env!r}, only {', '.join(ENVIRONMENTS)}")
    return ENVIRONMENTS[target_env]
