"""Several stages as one pipeline: whether they fit together, and the layout that they share."""

from spvbin.host.pipeline_layout.layout import PipelineLayout, PushRange, StageAttribute, lay_out_pipeline
from spvbin.host.pipeline_layout.shaders import is_whole_pipeline, read_modules, shaders_of

__all__ = [
    "PipelineLayout",
    "PushRange",
    "StageAttribute",
    "is_whole_pipeline",
    "lay_out_pipeline",
    "read_modules",
    "shaders_of",
]
