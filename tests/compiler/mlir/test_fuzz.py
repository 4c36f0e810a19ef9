"""Whatever the text, only SpvbinError comes out. FUZZ_SEED and FUZZ_SCALE give another or a longer run."""

import os

import pytest

import spvbin
from tests.compiler.mlir.mutation import KERNELS, campaign, read_and_print
from tests.compiler.mlir.reference import CASES

SEED, SCALE = int(os.environ.get("FUZZ_SEED", "0")), int(os.environ.get("FUZZ_SCALE", "1"))
SMALL_CASES = [text for name, text in CASES.items() if not name.endswith("operations")]


@pytest.mark.parametrize(("action", "texts"), [(read_and_print, SMALL_CASES), (spvbin.compile, KERNELS)])
def test_damaged_text_is_accepted_or_refused_cleanly(action, texts):
    accepted = 0
    for text, error in campaign(action, texts, SEED, 600 * SCALE):
        accepted += error is None
        if error and not isinstance(error, spvbin.SpvbinError):
            raise AssertionError(f"this text raised {error!r}:\n{text}") from error
    assert 30 * SCALE < accepted < 570 * SCALE  # Otherwise the damage is too heavy or too light to tell anything.
