from commonfinder.plugin.algorithms import trust


def test_gompertz_matches_reference_values():
    results = [round(trust.apply_gompertz(utility), 3) for utility in (0, 0.2, 0.5, 1)]
    assert results == [0.05, 0.332, 0.782, 0.98]


def test_grid_has_five_values_and_an_error_of_at_most_a_tenth():
    rounded = {
        value: trust.dequantize_quality(trust.quantize_quality(trust.Quality(value, 0, 0))).trust
        for value in range(trust.SCALE + 1)
    }
    assert set(rounded.values()) == {100, 300, 500, 700, 900}
    assert max(abs(value - result) for value, result in rounded.items()) == 100
