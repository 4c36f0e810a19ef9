"""What a module needs of a Vulkan device: a version, features, extensions and properties."""

from spvbin.host.requirements.declared import needs
from spvbin.host.requirements.implied import joint_needs
from spvbin.host.requirements.registry import Need, Option, feature_need, vulkan_table
from spvbin.host.requirements.selection import summary, validator_flags

__all__ = ["Need", "Option", "feature_need", "joint_needs", "needs", "summary", "validator_flags", "vulkan_table"]
