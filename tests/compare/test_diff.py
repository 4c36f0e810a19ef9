import random
import re

import pytest

import spvbin
from spvbin import Instruction
from tests.host.samples import SAMPLES, TWO_STAGES, sample
from tests.host.shaders import glsl
from tests.support import FIXTURES, shuffled, tool

PROGRAM = """
layout(binding = 0) buffer Data { float x[]; };
float a, b;
float twice(float v) { return 2 * v; }
float thrice(float v) { return 3 * v; }
void main() {
    a = x[0]; b = x[1];
    for (int i = 0; i < 4; i++) { if (a > b) a = twice(a - b); else b = thrice(b); }
    x[2] = a * b + x[3] * x[3];
    x[3] = a * b + x[2] * x[2];
}
"""
MODULES = {
    "program": lambda: glsl(PROGRAM),
    "stripped": lambda: spvbin.edit(glsl(PROGRAM), strip=True),
    "optimized": lambda: tool("spirv-opt", "-O", "--strip-debug", "-", "-o", "-", stdin=glsl(PROGRAM)).stdout,
    "debug": lambda: glsl(PROGRAM, flags=("-gVS",)),
    "lines": lambda: glsl(PROGRAM, flags=("-g",)),
    "pointers": lambda: sample("pointers"),
    "groups": lambda: spvbin.assemble(TWO_STAGES),
}


def changed(old, new):
    return [" ".join(line.split()) for line in str(spvbin.diff(old, new)).splitlines()[2:] if line[0] in "+-"]


@pytest.mark.parametrize("name", SAMPLES)
def test_renumbering_is_no_change(name):
    found = spvbin.diff(sample(name, "-g"), shuffled(sample(name, "-g")))
    assert not found and str(found) == ""


def test_the_generator_bound_and_byte_order_are_no_change_but_the_version_is():
    other = spvbin.load(glsl(PROGRAM))
    other.header, other.byte_order = other.header._replace(generator=7, bound=9999), "big"
    assert not spvbin.diff(glsl(PROGRAM), other)
    other.version = (1, 5)
    assert changed(glsl(PROGRAM), other) == ["-; Version: 1.3", "+; Version: 1.5"]


@pytest.mark.parametrize("name", ["program", "stripped"])
def test_the_order_of_decorations_declarations_and_functions_is_no_change(name):
    other = shuffled(MODULES[name]())
    annotations, variables = other.find("OpDecorate", "OpMemberDecorate"), other.find(storage_class="Private")[1:]
    functions = [function.instructions for function in other.functions]
    swaps = dict(zip(annotations + variables, annotations[::-1] + variables[::-1], strict=True))
    head = other.instructions[: other.instructions.index(functions[0][0])]
    other.instructions = [swaps.get(one, one) for one in head] + [one for code in functions[::-1] for one in code]
    assert not spvbin.diff(MODULES[name](), other)


@pytest.mark.parametrize(("opname", "place"), [("OpTypeFloat", "OpFunction"), ("OpCapability", "OpTypeVoid")])
def test_an_order_that_is_invalid_is_a_change(opname, place):
    other = spvbin.load(glsl(PROGRAM))
    other.instructions.remove(moved := other.find(opname)[0])
    other.insert_before(other.find(place)[0], moved)
    assert spvbin.diff(glsl(PROGRAM), other)


def mutate(module, rng):
    """Change one word, or remove, repeat or move one instruction. Returns whether it did."""
    code = module.instructions
    one = code[at := rng.randrange(len(code))]
    ids = one.id_positions()
    literals = [place for place in range(1, len(one.words)) if place not in ids]
    operands = [place for place in ids if one.words[place] != one.result]
    is_inner = not one.opname.startswith("OpFunction") and module.block_of(one)
    match rng.choice(["literal", "operand", "remove", "repeat", "swap"]):
        case "literal" if literals and one.opname != "OpExtInstImport":
            place = rng.choice(literals)
            one.set_words({place: one.words[place] ^ 1 << rng.randrange(6)})
        case "operand" if operands:
            place = rng.choice(operands)
            one.set_words({place: rng.choice([o.result for o in code if o.result not in (None, one.words[place])])})
        case "remove" if not one.result and one.opname != "OpFunctionEnd":
            del code[at]
        case "repeat" if is_inner:
            code.insert(at, one.renumbered({one.result: module.new_id()}))
        case "swap" if is_inner and code[at + 1].opname not in (one.opname, "OpFunctionEnd"):
            code[at : at + 2] = code[at + 1], one
        case _:
            return False
    return True


@pytest.mark.parametrize("name", MODULES)
def test_no_mutation_is_hidden_and_each_gives_a_short_diff(name):
    rng, original = random.Random(name), bytes(MODULES[name]())
    renumbered = bytes(shuffled(original))
    for _ in range(30):
        while not mutate(mutant := spvbin.load(renumbered), rng):
            pass
        assert 0 < len(changed(original, mutant)) <= 6, str(spvbin.diff(original, mutant))


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("2 * v", "2 + v", r"-.* OpFMul %float %float_2 .*\+.* OpFAdd %float %float_2 "),
        ("3 * v", "5 * v", r"- ?%float_3 = OpConstant %float 3 \+ ?%float_5 = OpConstant %float 5$"),
        ("binding = 0", "binding = 4", r"- OpDecorate .* Binding 0 \+ OpDecorate .* Binding 4$"),
        ("(a - b)", "(b - b)", r"-.* OpLoad .*\+.* OpLoad "),
    ],
)
def test_a_change_of_the_source_is_two_lines(before, after, expected, strip):
    old, new = (spvbin.edit(glsl(text), strip=strip) for text in (PROGRAM, PROGRAM.replace(before, after)))
    lines = changed(old, shuffled(new))
    assert len(lines) == 2 and re.match(expected, " ".join(lines))


def test_a_new_statement_among_similar_ones_only_adds_lines():
    longer = glsl(PROGRAM.replace("x[3] = a", "x[1] = a * b + x[3] * x[2]; x[3] = a"))
    assert {line[0] for line in changed(glsl(PROGRAM), shuffled(longer))} == {"+"}


def test_source_code_in_a_module_is_compared_line_by_line():
    old, new = (glsl(text, flags=("-g",)) for text in (PROGRAM, PROGRAM.replace("x[1];", "x[1]; // \x1b[2J")))
    assert changed(old, new) == ["- a = x[0]; b = x[1];", "+ a = x[0]; b = x[1]; // \\x1b[2J"]


def test_the_report_is_a_patch_that_applies(tmp_path):
    old, new = glsl(PROGRAM), glsl(PROGRAM.replace("2 * v", "2 + v").replace("buffer", "coherent buffer"))
    listing = tmp_path / "old.spvasm"
    listing.write_text("; Version: 1.3\n" + spvbin.disassemble(old, no_header=True))
    report = str(spvbin.diff(old, new))
    assert b"offset" not in tool("patch", "--fuzz=0", listing, stdin=report).stdout
    patched = tool("spirv-as", "--target-env", "spv1.3", listing, "-o", "-").stdout
    assert not spvbin.diff(patched, new)
    assert re.search(r"^@@ .* @@ %twice_f1_$", report, re.MULTILINE)


def test_floats_are_compared_by_their_bits():
    old, new = spvbin.load(glsl(PROGRAM)), spvbin.load(glsl(PROGRAM))
    for bits in ((0, 0x80000000), (0x7FC00000, 0x7FC00001)):
        for module, value in zip((old, new), bits, strict=True):
            module.find("OpConstant")[-1].set_words({3: value})
        assert len(changed(old, new)) == 2


def test_an_unknown_instruction_is_the_same_only_while_its_words_name_the_same_ids():
    modules = [spvbin.load(glsl(PROGRAM)) for _ in range(3)]
    a, b = (one.result for one in modules[0].find("OpVariable", storage_class="Private"))
    modules[2].renumber({a: b, b: a})
    modules[1].renumber({modules[1].find("OpTypeVoid")[0].result: 900})
    for module in modules:
        module.insert_before(module.find("OpReturn")[0], Instruction.from_words([2 << 16 | 9999, a]))
    assert not spvbin.diff(modules[0], modules[1])
    assert len(changed(modules[0], modules[2])) == 2


@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
def test_any_two_modules_can_be_compared():
    modules = [spvbin.assemble(path.read_text()) for path in sorted((FIXTURES / "assembly").glob("*.spvasm"))]
    for old, new in zip([spvbin.Module(), *modules], modules, strict=False):
        assert changed(old, new) and changed(new, old)
