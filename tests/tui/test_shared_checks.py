"""The trust levels and the passphrase check that the commands and the app share."""

import pytest

from commonfinder.plugin.algorithms.trust import SCALE, Quality, quantize_quality
from commonfinder.tui.passphrase_strength import is_weak_passphrase
from commonfinder.tui.trust_levels import TRUST_LEVELS, get_trust_level


def test_each_rating_is_named_after_the_level_in_its_grid_interval():
    def get_grid_index(thousandths):
        return quantize_quality(Quality(thousandths, 0, 0))[0]

    indices = {name: get_grid_index(round(value * SCALE)) for name, value in TRUST_LEVELS.items()}
    assert len(set(indices.values())) == len(TRUST_LEVELS)
    for thousandths in range(SCALE + 1):
        assert indices[get_trust_level(thousandths / SCALE)] == get_grid_index(thousandths)


@pytest.mark.parametrize("passphrase", ["", "  ", "password1", "a" * 500, "Zbigniew Quaresma"])
def test_guessable_passphrase_is_weak(passphrase):
    assert is_weak_passphrase(passphrase, ["Zbigniew Quaresma"])


@pytest.mark.parametrize(
    "passphrase", ["copper lagoon fiddle mango", "雨の日に緑の傘を三本買いました"]
)
def test_long_unpredictable_passphrase_is_not_weak(passphrase):
    assert not is_weak_passphrase(passphrase)
