"""Several stages as one pipeline: whether they fit together, and the layout that they share."""

from spvbin.host.inputs import Modules, is_single, reading
from spvbin.host.pipeline_layout.layout import (
    PipelineLayout,
    PushRange,
    SharedBinding,
    StageAttribute,
    lay_out_pipeline,
)
from spvbin.host.pipeline_layout.shaders import (
    Shader,
    is_whole_pipeline,
    read_modules,
    shaders_of,
)

__all__ = [
    "Modules",
    "PipelineLayout",
    "PushRange",
    "Shader",
    "SharedBinding",
    "StageAttribute",
    "is_single",
    "is_whole_pipeline",
    "lay_out_pipeline",
    "read_modules",
    "reading",
    "shaders_of",
]
