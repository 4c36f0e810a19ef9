import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spvbin
from spvbin import SourceError, SpvbinError, SpvbinWarning
from tests.assembly.support import SAMPLES, sample


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("OpRetrun", 1, "did you mean OpReturn"),
        ("opReturn", 1, "expected the next instruction, found opReturn"),
        ("%a = Opload %b %c", 6, "did you mean OpLoad"),
        ("%a=OpTypeVoid", 1, "a space on each side"),
        ("%a =OpTypeVoid", 1, "a space on each side"),
        ("OpTypeVoid", 1, "expected `%id =` before OpTypeVoid"),
        ("OpStore %a", 9, "expected the operand object of OpStore"),
        ("OpStore %a %b.c", 12, "letters, digits or _"),
        ("OpCapability Shadr", 14, "did you mean Shader"),
        ("OpLine %a 1 -2", 13, "-2 does not fit in uint32"),
        ("%c = OpConstant %t 1", 20, "result type that is defined before"),
        ('OpName %a "a\\"', 11, "this string never ends"),
        ('OpName %a "\ud800"', 11, "surrogates"),
        ('%s = OpString "' + "x" * 300_000 + '"', 6, "at most 65535"),
        ("OpLine %a 1 " + "1" * 5000, 13, "at most 4000 characters"),
        ("OpNop \0", 7, "NUL"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_an_error_has_its_line_and_column(line, column, message):
    with pytest.raises(SourceError, match=message) as caught:
        spvbin.assemble(f'; a "comment\nOpSourceExtension "a ;\n string"\n{line}\nOpNop\n')
    assert (caught.value.location.line, caught.value.location.column) == (4, column)


def test_an_unknown_set_assembles_by_number_with_one_warning():
    with pytest.warns(SpvbinWarning, match="'Acme.std' is unknown") as caught:
        module = spvbin.assemble('%s = OpExtInstImport "Acme.std" %r = OpExtInst %t %s 7 %x')
    assert len(caught) == 1
    assert module.instructions[1].words[1:] == (2, 3, 1, 7, 4)


@pytest.mark.parametrize("fraction", range(7))
def test_a_decimal_with_the_top_exponent_of_e4m3_keeps_its_value(fraction):
    """spirv-as turns all of these into 448."""
    module = spvbin.assemble(f"%t = OpTypeFloat 8 Float8E4M3EXT %c = OpConstant %t {256 + 32 * fraction}")
    assert module.instructions[1].value == 0b1111_000 | fraction


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings_make_no_difference(ending):
    text = spvbin.disassemble(spvbin.load(sample("scale")))
    assert bytes(spvbin.assemble(text.replace("\n", ending))) == bytes(spvbin.assemble(text))


def test_a_text_longer_than_the_tokenizer_takes_at_once_is_read_whole():
    for separator in (" ", "\n", " ; note\n"):
        module = spvbin.assemble(separator.join(f"%id_{n} = OpUndef %type" for n in range(3000)))
        assert [one.words[1:] for one in module] == [(1, n + 2) for n in range(3000)]


TOKENS = st.sampled_from(
    ["%a", "=", "!1", '"', "\\", ";", "(", ",", "OpUnknown", "OpSwitch", "OpExtInst", "-1", "1e9", ""]
)


@pytest.mark.filterwarnings("ignore::spvbin.SpvbinWarning")
@settings(max_examples=300)
@given(st.sampled_from(SAMPLES), st.data())
def test_any_mutation_of_a_text_assembles_or_is_refused(path, data):
    tokens = path.read_text(encoding="utf-8").split(" ")
    for at, token in data.draw(st.lists(st.tuples(st.integers(0, len(tokens) - 1), TOKENS | st.text(max_size=3)))):
        tokens[at] = token
    with contextlib.suppress(SpvbinError):
        module = spvbin.assemble(" ".join(tokens[: data.draw(st.none() | st.integers(0, len(tokens)))]))
        assert bytes(spvbin.load(bytes(module))) == bytes(module)
