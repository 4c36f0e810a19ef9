import struct
from functools import cache

import spvbin
from spvbin import grammar
from tests.support import FIXTURES, need_current_spirv_tools, tool

SAMPLES = sorted((FIXTURES / "assembly").glob("*.spvasm"))

need_references = cache(need_current_spirv_tools)


@cache
def sample(name):
    return bytes(spvbin.assemble((FIXTURES / "assembly" / f"{name}.spvasm").read_text(encoding="utf-8")))


def binary(*instructions, version=0x10600, bound=100, generator=0):
    """Each instruction is an opname or opcode, then words."""
    words = [0x07230203, version, generator, bound, 0]
    for op, *operands in instructions:
        opcode = grammar.instruction(op).opcode if isinstance(op, str) else op
        words += [len(operands) + 1 << 16 | opcode, *operands]
    return struct.pack(f"<{len(words)}I", *words)


def words_of(data):
    return struct.unpack(f"<{len(data) // 4}I", data)


def string_words(data):
    return words_of(data + bytes(4 - len(data) % 4))


def spirv_dis(data, **options):
    need_references()
    flags = [f"--{name.replace('_', '-')}" for name in options]
    return tool("spirv-dis", *flags, "-", stdin=bytes(data)).stdout.decode(errors="surrogateescape")


def spirv_as(text, *flags):
    """The binary with generator 0, or None if the text is refused."""
    need_references()
    done = tool("spirv-as", *flags, "-", "-o", "-", stdin=text, check=False)
    return None if done.returncode else done.stdout[:8] + bytes(4) + done.stdout[12:]


def assert_prints_alike(data, **options):
    ours, theirs = spvbin.disassemble(spvbin.load(bytes(data)), **options), spirv_dis(data, **options)
    differences = [pair for pair in zip(ours.split("\n"), theirs.split("\n"), strict=False) if pair[0] != pair[1]]
    assert not differences, differences[:5]
    assert len(ours) == len(theirs)
    return ours


def assert_assembles_alike(text, *flags, **options):
    ours, theirs = spvbin.assemble(text, **options), spirv_as(text, *flags)
    assert theirs, "spirv-as refuses the text"
    pairs = zip(ours, spvbin.load(theirs), strict=True)
    differences = [(mine, other) for mine, other in pairs if mine.words != other.words]
    assert not differences, differences[:5]
    assert ours.header == spvbin.load(theirs).header


def assert_lossless(data, **options):
    text = spvbin.disassemble(spvbin.load(bytes(data)), lossless=True, **options)
    assert bytes(spvbin.assemble(text)) == bytes(data), text
    return text
