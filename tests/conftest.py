import warnings

import pytest
from hypothesis import settings

import spvbin
from tests.support import missing

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def opened():
    """The device, and what it warned of when it was opened."""
    try:
        with warnings.catch_warnings(record=True, action="always", category=spvbin.SpvbinWarning) as complaints:
            device = spvbin.Device()
    except spvbin.SpvbinError as error:
        missing(str(error))
    with device:
        yield device, [str(complaint.message) for complaint in complaints]


@pytest.fixture(scope="session")
def device(opened):
    return opened[0]


@pytest.fixture
def current_driver(opened):
    """For tests beyond Debian 12's lavapipe: its subgroups, its 64-bit comparisons and its 32 buffers."""
    if any("lavapipe" in complaint for complaint in opened[1]):
        missing("needs the newer lavapipe that scripts/test takes from conda-forge")
