"""The shape of the builder's own code."""

import ast
from graphlib import TopologicalSorter

from tests.support import ROOT

FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in (ROOT / "spvbin/builder").rglob("*.py*")
    if path.suffix in (".py", ".pyi")
}


def imported(tree):
    """Every file of the builder that is imported, be it inside a function or only for type checking."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)


def test_there_is_no_import_cycle():
    graph = {name: set(imported(tree)) & set(FILES) for name, tree in FILES.items()}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("spvbin.builder.values") < order.index("spvbin.builder.builder")


def test_no_file_uses_a_private_name_of_another():
    strays = []
    for name, tree in FILES.items():
        nodes = list(ast.walk(tree))
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {node.name for node in nodes if isinstance(node, ast.FunctionDef)} | {"_replace"}
        own |= {node.attr for node in attributes if isinstance(node.ctx, ast.Store)}
        used = {node.attr for node in attributes} | {node.name for node in nodes if isinstance(node, ast.alias)}
        strays += [(name, one) for one in used - own if one.startswith("_") and not one.startswith("__")]
    assert strays == []
