"""Instructions generated from the grammar: every opcode, enumerant and extended instruction."""

from itertools import count

from spvbin import Instruction, Module, grammar
from spvbin.files import read_table

UINT, SELECTOR, SET = 1, 2, 3
IMPORT_NAMES = [pattern.replace("*", "100") for pattern in read_table("spirv")["extended_sets"]]

_LITERALS = {"LiteralString": 'a "b" é', "LiteralFloat": 0.15625}


def operand_values(operands, *, full, chosen=None):
    """Values in wire order. `full` adds the optional and repeated ones; `chosen` picks an enumerant of its kind."""
    values = []
    for name, kind, quantifier in operands:
        is_chosen = chosen is not None and kind is chosen[0]
        if name in ("result_type", "result") or (quantifier and not full and not is_chosen):
            continue
        for _ in range(2 if quantifier == "*" else 1):
            if kind.is_enum:
                enumerant = chosen[1] if is_chosen else next(iter(kind))
                values += [enumerant.value, *operand_values(enumerant.parameters, full=full, chosen=chosen)]
            elif kind.bases:
                values.append((SELECTOR, SELECTOR))
            else:
                values.append(SELECTOR if kind.category == "Id" else _LITERALS.get(kind.name, 16))
    return values


def core_instructions():
    """Each opcode at its shortest and longest, and each enumerant in the first instruction that can hold it."""
    results, placed = count(10), set()

    def make(info, values):
        named = {"result_type": UINT} if info.has_result_type else {}
        if info.opname == "OpTypeFloat" and len(values) > 1:
            values[0] = 8 if "Float8" in grammar.FPEncoding(values[1]).name else 16
        return Instruction(info.opname, *values, **named, **({"result": next(results)} if info.has_result else {}))

    for info in grammar.core():
        if info.opname.startswith("OpExtInst"):
            continue
        for full in (False, True):
            yield make(info, operand_values(info.operands, full=full))
        for kind in (kind for _, kind, _ in info.operands if kind.is_enum and kind not in placed):
            placed.add(kind)
            for enumerant in kind:
                yield make(info, operand_values(info.operands, full=True, chosen=(kind, enumerant)))
                for inner in (inner for _, inner, _ in enumerant.parameters if inner.is_enum and inner not in placed):
                    placed.add(inner)
                    for one in inner:
                        parameters = operand_values(enumerant.parameters, full=True, chosen=(inner, one))
                        yield make(info, [SELECTOR, enumerant.value, *parameters])
            if kind.is_mask:
                every = kind.selected(sum(one.value for one in kind))
                bits = every[0]._replace(value=sum(one.value for one in every))
                bits = bits._replace(parameters=[parameter for one in every for parameter in one.parameters])
                yield make(info, operand_values(info.operands, full=True, chosen=(kind, bits)))


def extended_instructions(import_name):
    results = count(10)
    for info in grammar.extended_set(import_name):
        choices = [(kind, one) for _, kind, _ in info.operands if kind.is_enum for one in kind]
        for full, chosen in [(False, None), (True, None), *((True, choice) for choice in choices)]:
            values = operand_values(info.operands, full=full, chosen=chosen)
            words = [word for value in values for word in (value if isinstance(value, tuple) else [value])]
            yield Instruction("OpExtInst", UINT, next(results), SET, info.opcode, *words, extended_set=import_name)


def module_of(instructions, import_name="GLSL.std.450"):
    prologue = [
        Instruction("OpTypeInt", UINT, 32, 0),
        Instruction("OpUndef", UINT, SELECTOR),
        Instruction("OpExtInstImport", SET, import_name),
        Instruction("OpExtInstWithForwardRefsKHR", UINT, 4, SET, 1, SELECTOR)
        if import_name == "GLSL.std.450"
        else None,
    ]
    return Module([*filter(None, prologue), *instructions], version=(1, 6))
