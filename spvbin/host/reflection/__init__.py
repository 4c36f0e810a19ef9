"""How to bind a module, for programs and for people."""

from spvbin.host.reflection.report import Reflection, reflect

__all__ = ["Reflection", "reflect"]
