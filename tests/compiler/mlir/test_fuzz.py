"""Whatever the text, only SpvbinError comes out. FUZZ_SEED and FUZZ_SCALE give another or a longer run."""

import os
import re

import pytest

import spvbin
from spvbin.compiler import mlir
from spvbin.compiler.passes.linalg.generalize import generalize
from tests.compiler.mlir import named_linalg
from tests.compiler.mlir.mutation import KERNELS, campaign, read_and_print
from tests.compiler.mlir.reference import CASES, read

SEED, SCALE = int(os.environ.get("FUZZ_SEED", "0")), int(os.environ.get("FUZZ_SCALE", "1"))
SMALL_CASES = [text for name, text in CASES.items() if not name.endswith("operations")]


def generalized(text):
    """What the verifier lets pass must be fit for the pass that reads it."""
    function = generalize(read(text))
    try:
        mlir.verify(function)
    except spvbin.SpvbinError as error:
        raise AssertionError("generalize wrote faulty IR") from error


LINALG = re.findall(r"^func.func @(?:on_memrefs|tiles).*?^}", CASES["linalg"], re.DOTALL | re.MULTILINE)
LINALG += [each.function("f", "tensor") for each in [*named_linalg.CASES.values()][::8]]


@pytest.mark.parametrize(
    ("action", "texts"), [(read_and_print, SMALL_CASES), (generalized, LINALG), (spvbin.compile, KERNELS)]
)
def test_damaged_text_is_accepted_or_refused_cleanly(action, texts):
    accepted = 0
    for text, error in campaign(action, texts, SEED, 600 * SCALE):
        accepted += error is None
        if error and not isinstance(error, spvbin.SpvbinError):
            raise AssertionError(f"this text raised {error!r}:\n{text}") from error
    assert 30 * SCALE < accepted < 570 * SCALE  # Otherwise the damage is too heavy or too light to tell anything.
