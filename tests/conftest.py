import pytest
from hypothesis import settings

import spvbin
from spvbin.host.device import loop_cap
from tests.support import missing

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--vulkan-version", default="1.4", help="the apiVersion under which `device` is opened")
    parser.addoption("--no-robust-access", action="store_true", help="open it without robustBufferAccess")


@pytest.fixture(scope="session")
def device(request):
    try:
        options = request.config.option
        device = spvbin.Device(vulkan_version=options.vulkan_version, robust_access=not options.no_robust_access)
    except spvbin.SpvbinError as error:
        missing(str(error))
    with device:
        yield device


@pytest.fixture
def hardware(device):
    return device._logical.hardware


@pytest.fixture
def current_driver(hardware):
    """For tests beyond Debian 12's lavapipe: its subgroups, its 64-bit comparisons and its 32 buffers."""
    if loop_cap.has_cap(hardware):
        missing("needs the newer lavapipe that scripts/test takes from conda-forge")
