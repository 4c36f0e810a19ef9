"""Who calls whom in an existing module, and so which entry points reach which global variables."""

from __future__ import annotations

from spvbin.module import Instruction, Module
from spvbin.module.functions import FunctionView


def callers(module: Module, function: int) -> dict[int, None]:
    """A function, and all that call it directly or through others."""
    found, pending = {function: None}, [function]
    while pending:
        for call in module.find("OpFunctionCall", function=pending.pop()):
            if (caller := module.function_of(call)) and caller.id not in found:
                found[caller.id] = None
                pending.append(caller.id)
    return found


def entry_points_reaching(module: Module, function: int) -> list[Instruction]:
    return [one for id in callers(module, function) for one in module.find("OpEntryPoint", entry_point=id)]


def global_variables(module: Module, function: int) -> list[int]:
    """Those that a function uses, directly or through calls."""
    seen, pending, variables = {function}, [function] * module.defines(function), []
    while pending:
        for one in FunctionView(module, module.definition(pending.pop())).instructions:
            for id in one.used_ids():
                if id not in seen and module.defines(id):
                    seen.add(id)
                    definition = module.definition(id)
                    if definition.opname == "OpFunction":
                        pending.append(id)
                    elif "Variable" in definition.opname and not module.function_of(definition):
                        variables.append(id)
    return sorted(variables)
