"""Runs a function on the device and in CPython, and compares what the two return and leave in the arrays."""

import itertools
import linecache
import math
import textwrap
import warnings

import numpy as np
import pytest

import spvbin
from spvbin import gpu
from spvbin.compiler import mlir
from spvbin.errors import Source
from tests.support import assert_valid, tool

_serials = itertools.count()


def define(text, **scope):
    """The last function of `text`, whose source is found as that of a notebook's cell is."""
    text, name = textwrap.dedent(text).lstrip("\n"), f"<cell {next(_serials)}>"
    linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name
    scope |= {"np": np, "math": math, "gpu": gpu, "spvbin": spvbin}
    exec(compile(text, name, "exec"), scope)
    return list(scope.values())[-1]


def copies(arguments):
    return [argument.copy() if isinstance(argument, np.ndarray) else argument for argument in arguments]


def agree(device, function, *arguments, rtol=0, atol=0, **options):
    """Returns the arguments as the device left them."""
    kernel = function if hasattr(function, "py_func") else spvbin.kernel(**options)(function)
    expected, actual = copies(arguments), copies(arguments)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        wanted = kernel.py_func(*expected)
    with warnings.catch_warnings(action="ignore", category=spvbin.SpvbinWarning):  # Many of these run in order.
        result = device.run(kernel, *actual)
    assert_same(result, wanted, rtol, atol)
    assert_same(*([a for a in each if isinstance(a, np.ndarray)] for each in (actual, expected)), rtol, atol)
    return actual


def assert_same(ours, theirs, rtol=0, atol=0, name="the result"):
    """In type, dtype and shape too."""
    assert type(ours) is type(theirs), (name, ours, theirs)
    if isinstance(ours, tuple | list):
        for at, pair in enumerate(zip(ours, theirs, strict=True)):
            assert_same(*pair, rtol, atol, f"item {at} of {name}")
    elif np.asarray(ours).dtype.kind == "f":
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol, err_msg=name, strict=True)
    else:
        np.testing.assert_array_equal(ours, theirs, err_msg=name, strict=True)


def well_formed(kernel, *arguments):
    """Its text passes our verifier and MLIR's, and its binary passes spirv-val."""
    text = kernel.mlir(*arguments)
    mlir.verify(mlir.parse(Source("kernel", text)))
    tool("mlir-opt", stdin=text)
    with warnings.catch_warnings(action="ignore", category=spvbin.SpvbinWarning):
        assert_valid(kernel.module(*arguments))


def refused(function, *arguments, match, at, **options):
    """Translating fails with `match`, where the source reads `at`."""
    with pytest.raises(spvbin.SourceError, match=match) as caught:
        spvbin.kernel(**options)(function).mlir(*arguments)
    source, offset = caught.value.location
    assert source.text[offset:].startswith(at), caught.value
