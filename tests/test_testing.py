import pytest

import spvbin
from spvbin.testing import assert_round_trip, assert_same
from tests.host.samples import sample
from tests.support import shuffled


@pytest.mark.parametrize("name", ["blocks", "pointers", "mesh"])
def test_a_compilers_module_makes_the_round_trip(name):
    assert_round_trip(sample(name, "-g"), target_env="vulkan1.3")


def test_an_invalid_module_fails_with_the_validators_message():
    module = spvbin.load(sample("blocks"))
    module.remove(*module.find("OpCapability", capability="Float64"))
    with pytest.raises(AssertionError, match=r"spirv-val: .*Float64"):
        assert_round_trip(module)


def test_what_a_route_loses_is_a_failure():
    module = spvbin.load(sample("blocks"))
    name = module.find("OpName", name="main")[0]
    name.set_words({3: 0x41410000})  # Behind the string's end.
    with pytest.raises(AssertionError, match="comes back changed from plain assembly text"):
        assert_round_trip(module)


def test_a_missing_validator_is_an_error_and_no_verdict(monkeypatch):
    module = sample("blocks")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(spvbin.SpvbinError, match="needs spirv-val"):
        assert_round_trip(module)


def test_assert_same_fails_with_the_diff():
    assert_same(sample("blocks"), shuffled(sample("blocks")))
    with pytest.raises(
        AssertionError, match=r"(?s)\n- +OpDecorate %unused Binding 4\n\+ +OpDecorate %unused Binding 9"
    ):
        assert_same(sample("blocks"), spvbin.edit(sample("blocks"), rebind={(0, 4): (0, 9)}))
