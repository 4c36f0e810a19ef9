"""Build modules from typed values. Ids, sections, interfaces and requirements are derived."""

from spvbin.builder.builder import Builder
from spvbin.builder.control import CountedLoop, Loop, Selection, Switch
from spvbin.builder.functions import Function, Label
from spvbin.builder.values import Member, Type, Value

__all__ = ["Builder", "CountedLoop", "Function", "Label", "Loop", "Member", "Selection", "Switch", "Type", "Value"]
