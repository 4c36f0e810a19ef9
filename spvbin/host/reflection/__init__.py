"""How to bind a module or a whole pipeline, for programs and for people."""

from spvbin.host.reflection.pipeline import reflect_pipeline
from spvbin.host.reflection.report import Reflection, reflect

__all__ = ["Reflection", "reflect", "reflect_pipeline"]
