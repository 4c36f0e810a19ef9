import pytest

import spvbin


@pytest.fixture
def b():
    """A builder in the middle of a function."""
    builder = spvbin.Builder()
    builder.function("main").__enter__()
    return builder
