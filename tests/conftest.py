import pytest
from hypothesis import settings

import spvbin
from tests.support import missing

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def device():
    try:
        opened = spvbin.Device()
    except spvbin.SpvbinError as error:
        missing(str(error))
    with opened:
        yield opened
