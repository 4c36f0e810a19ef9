"""Joining modules into one.

The modules are first brought to one version and memory model, and laid side by side with distinct ids. Then imports
give way to their exports, and each declaration to the first that equals it.
"""

from __future__ import annotations

from collections.abc import Sequence

from spvbin.abi.description import is_description
from spvbin.abi.read_only import settle_read_only
from spvbin.host.declarations import assuming_valid
from spvbin.host.inputs import Modules, NamedModule, named_copies
from spvbin.host.linking.joining import Joined
from spvbin.host.linking.merging import merge_declarations
from spvbin.host.linking.symbols import remove_linkage, resolve_symbols
from spvbin.host.linking.upgrading import reconcile
from spvbin.module import Module


def link(modules: Modules, *, library: bool = False) -> Module:
    """One module with the entry points of all the `modules`.

    Exports are kept if there is no entry point. With `library` they always are, and imports may stay unresolved.
    """
    return link_named(named_copies(modules), library=library)


def link_named(inputs: Sequence[NamedModule], *, library: bool) -> Module:
    """The inputs are used up."""
    with assuming_valid():
        reconcile(inputs)
        joined = Joined(inputs)
        shared_types = resolve_symbols(joined, allow_imports=library)
        merge_declarations(joined, shared_types)
        if not library and joined.module.find("OpEntryPoint"):
            remove_linkage(joined.module)
        if any(is_description(string.string) for string in joined.module.find("OpString")):
            settle_read_only(joined.module)
        joined.module.renumber()
    return joined.module
