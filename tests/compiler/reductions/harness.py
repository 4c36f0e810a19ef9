"""Runs a function, and tells over how much of the device its work was spread."""

from contextlib import contextmanager
from unittest import mock

import numpy as np

import spvbin
from spvbin.compiler import pipeline
from tests.compiler.python.harness import assert_same, copies

LONG = 40_001
"""Enough elements for several chunks, and a ragged end."""

_NARROW = {"one workgroup": "W", "one invocation": "I"}


def whole(*shape, dtype=np.float32, low=-9, high=10):
    """Numbers whose sums are exact in any order, and often equal."""
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def _spelled(op):
    if op.name == "gpu.launch":
        note = op["spvbin.note"]
        return _NARROW.get(note.partition(";")[0], "T" if "share" in note else "G") + "t" * ("small tables" in note)
    inside = "|".join(filter(None, ("".join(map(_spelled, block.operations)) for block in op.blocks)))
    return f"({inside})" if inside and op.name.startswith("scf.") else inside


@contextmanager
def becoming(expected):
    """The first kernel that is compiled inside has these steps.

    `T` is a grid of teams, `G` any other grid, `W` one workgroup and `I` one invocation. A `t` follows a step with
    tables in workgroup memory, and what the host chooses or repeats is in parentheses.
    """
    schedule, plans = pipeline.TO_GPU["schedule"], []

    def recording(entry, options):
        scheduled = schedule(entry, options)
        plans.append(_spelled(scheduled.function))
        return scheduled

    with mock.patch.dict(pipeline.TO_GPU, schedule=recording):
        yield
    assert plans[0] == expected, plans


def assert_like_cpython(device, function, steps, *calls, **options):
    """Each call is a sequence of arguments."""
    kernel = spvbin.kernel(**options)(function)
    with becoming(steps):
        for arguments in calls:
            expected, actual = copies(arguments), copies(arguments)
            with np.errstate(all="ignore"):
                wanted = function(*expected)
            assert_same(device.run(kernel, *actual), wanted)
            assert_same(actual, expected)
