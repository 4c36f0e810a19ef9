"""One program with every kind of step and buffer, and what it computes."""

import numpy as np

from spvbin.abi.integers import apply
from spvbin.abi.program import Assertion, LoopStep, WhileStep
from tests.host.programs import ARRAY_RESULT, LENGTH, SCALAR_RESULT, N, program, step

TABLE = np.arange(12_100, dtype=np.int32)[::-1] * 3  # More than one string holds.
MESSAGE = 'n is "negative" */ ??/ \\ {ü}\n'


def sample_program(table=TABLE):
    """Adds the table's first n entries to x until x[0] is 1,000,000 or more. Gives -x, and the number of rounds."""
    return program(
        [
            step("f_start"),
            WhileStep(0, (LoopStep(N, (step("f_add", LENGTH),)), step("f_test"))),
            step("f_negate", LENGTH),
        ],
        counters=1,
        constants=table.tobytes(),
        results=(ARRAY_RESULT, SCALAR_RESULT),
        assertions=(Assertion(apply("le", 0, N), MESSAGE),),
        f_start="scratch[0] = 1; total[0] = 0;",
        f_add="if (scratch[0] != 0) x[at] += constants[d0];",
        f_test="if (scratch[0] != 0) { total[0]++; scratch[0] = int(x[0] < 1000000); }",
        f_negate="result[at] = -x[at];",
    )


def expected(n, x, table=TABLE):
    rounds = -(-(1_000_000 - x[0]) // int(table[:n].sum()))
    return [-(one + rounds * int(table[:n].sum())) for one in x], rounds
