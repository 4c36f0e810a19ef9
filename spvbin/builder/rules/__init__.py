"""The types that each instruction takes and gives. One with no rule is checked by the grammar alone."""

from functools import cache

from spvbin.builder.rules.signatures import Rule, signature_rules
from spvbin.builder.rules.structural import RULES


@cache
def rule_for(opname: str) -> Rule | None:
    if opname.startswith(("OpImage", "OpSampledImage")):
        from spvbin.builder.rules import images

        return images.RULES.get(opname)
    return RULES.get(opname) or signature_rules().get(opname)
