"""A loop of masked updates ends when its masks do, and no other loop is cut short."""

import numpy as np
import pytest

import spvbin
from tests.compiler.linalg.harness import fused
from tests.compiler.python.harness import agree, define

# One round on x, count and active, and whether the loop can end early.
ROUNDS = {
    "while inside": ("inside = x < 900; x = np.where(inside, 3 * x + 1, x); count += inside", True),
    "until done": ("done = x > 900; x = np.where(done, x, 2 * x); count = np.where(done, count, i)", True),
    "a carried mask": ("x = np.where(active, 2 * x, x); active &= x < 900", True),
    "a count that goes on": ("x = np.where(x < 900, 2 * x, x); count += 1", False),
    "a mask that comes back": ("x = np.where(x < 9 * i, 2 * x, x)", False),
    "masks that take turns": ("x = np.where(active, x + 1, x); active = ~active", False),
}


@pytest.mark.parametrize("name", ROUNDS)
def test_gives_what_every_round_would(device, name):
    round, ends_early = ROUNDS[name]
    function = define(f"""
        def iterate(start):
            x, count, active = start.copy(), np.zeros_like(start), start % 5 > 0
            for i in range(40):
                {round}
            return x, count
        """)
    kernel, start = spvbin.kernel(function), np.arange(1, 5000, dtype=np.int32)
    agree(device, kernel, start)
    assert any(op.name == "scf.while" for op in fused(kernel.mlir(start), "exit-masked-loops").walk()) == ends_early
