"""How to bind a module or a whole pipeline, for programs and for people."""

from spvbin.host.reflection.pipeline import PipelineReflection, reflect_pipeline
from spvbin.host.reflection.report import Reflection, reflect

__all__ = ["PipelineReflection", "Reflection", "reflect", "reflect_pipeline"]
