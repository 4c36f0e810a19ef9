"""Damages MLIR text in ways that often leave it nearly valid."""

import random
import re
import warnings

import spvbin
from spvbin.compiler import mlir
from spvbin.errors import Source
from tests.compiler.mlir.reference import CASES
from tests.support import FIXTURES

KERNELS = [path.read_text() for path in sorted((FIXTURES / "kernels").glob("*.mlir"))]

TOKEN = re.compile(r'"[^"\n]*"|[%@^#!]?[A-Za-z_][\w.]*|%\d+|\d+\.\d+|\d+|\S')
NUMBERS = ["0", "1", "2", "3", "5", "-1", "64", "?", "2147483648", "4294967295", "-9223372036854775808", "1.0e99"]
TYPES = ["i1", "i8", "i32", "i64", "ui32", "i3", "index", "f16", "bf16", "f32", "f64", "vector<3xf32>", "vector<f32>"]
ODD = [*'(){}[]<>,:="\\%^@#!?-\0é', "->", "::", "loc(", "dense<", "{a}", "none", "tensor<4xf32>", "memref<f32>"]


def kind(token):
    return token[0] if token[0] in '%@^#!"' else token.partition(".")[0] if "." in token else token[0].isalpha()


def mutate(text, random, vocabulary):
    text = re.sub(r"//.*", "", text)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        tokens, lines = list(TOKEN.finditer(text)), text.split("\n")
        found, roll = random.choice(tokens), random.random()
        if roll < 0.15:  # Drop, repeat or move a line.
            line = lines.pop(at := random.randrange(len(lines)))
            for place in random.choice([[], [at, at], [random.randrange(len(lines) + 1)]]):
                lines.insert(place, line)
            text = "\n".join(lines)
        elif roll < 0.45:  # Change a type or a size everywhere, so that the uses still agree.
            pattern, choices = random.choice([(r"f32|i32|i8|f16|index\b", TYPES), (r"(?<![\w%.])\d+x?|x\d+", NUMBERS)])
            if old := random.choice(re.findall(pattern, text) or [""]):
                new = (
                    random.choice(choices) if choices is TYPES else old.replace(old.strip("x"), random.choice(choices))
                )
                text = re.sub(rf"(?<![\d%_c]){old}(?![\d_.])", new, text)
        else:
            if roll < 0.6:
                new = random.choice(["", found[0] * 2, random.choice(ODD), found[0] + random.choice(ODD)])
            elif found[0][0].isdigit():
                new = random.choice(NUMBERS)
            else:
                pool = vocabulary if "." in found[0] else [token[0] for token in tokens]
                new = random.choice([token for token in pool if kind(token) == kind(found[0])] or ODD)
            text = text[: found.start()] + new + text[found.end() :]
    return text


def read_and_print(text):
    root = mlir.parse(Source("fuzz.mlir", text))
    mlir.verify(root)
    mlir.to_text(root)


def campaign(action, texts, seed, count):
    """Yield each mutant with what came of it: None, or the exception."""
    generator, vocabulary = random.Random(seed), sorted({t for text in CASES.values() for t in TOKEN.findall(text)})
    for _ in range(count):
        text = mutate(generator.choice(texts), generator, vocabulary)
        try:
            with warnings.catch_warnings(action="ignore", category=spvbin.SpvbinWarning):
                action(text)
        except Exception as error:
            yield text, error
        else:
            yield text, None
