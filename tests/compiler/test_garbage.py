"""Compiling leaves the application's settings of the cycle collector as they were."""

import gc

import pytest

import spvbin


@pytest.fixture(params=[0, 123, 10**6])
def thresholds(request):
    before = gc.get_threshold()
    gc.set_threshold(request.param)
    yield gc.get_threshold()
    gc.set_threshold(*before)


def test_the_thresholds_outlast_a_compilation_and_an_error(thresholds):
    spvbin.compile("func.func @main(%a: memref<4xf32>) { return }")
    assert gc.get_threshold() == thresholds
    with pytest.raises(spvbin.SpvbinError):
        spvbin.compile("func.func @main(")
    assert gc.get_threshold() == thresholds
