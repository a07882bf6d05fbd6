import numpy as np
import pytest

from commonfinder.plugin.algorithms import coordinates
from commonfinder.plugin.algorithms.coordinates import DIMENSIONS, dequantise, dot, quantise


def generate_positions(std):
    return np.random.default_rng(0).normal(0, std, (200, DIMENSIONS)).astype(np.float32)


def test_round_trip_error_is_at_most_half_a_step():
    for position in generate_positions(0.7):
        data = coordinates.pack(quantise(position))
        assert len(data) == coordinates.COORDINATE_BYTES == 32
        assert dequantise(coordinates.unpack(data)) == pytest.approx(position, abs=0.021)


def test_oversized_position_is_clipped_and_keeps_its_direction():
    oversized = np.vstack([generate_positions(50), 99 * np.eye(DIMENSIONS, dtype=np.float32)])
    quantised = quantise(oversized)
    assert coordinates.is_in_range(quantised).all()
    decoded = dequantise(quantised)
    cosines = dot(decoded, oversized) / np.sqrt(dot(decoded, decoded) * dot(oversized, oversized))
    assert (cosines > 0.999).all()


@pytest.mark.parametrize("data", [b"", bytes(31), bytes(33), b"\x7f" * 32, b"\x80" * 32])
def test_unpack_rejects_wrong_size_and_out_of_range_coordinates(data):
    with pytest.raises(ValueError, match="a coordinate"):
        coordinates.unpack(data)


def test_random_bytes_are_out_of_range():
    noise = np.random.default_rng(0).integers(-128, 128, (1000, DIMENSIONS), np.int8)
    assert not coordinates.is_in_range(noise).any()


def test_score_equals_dot_product_and_is_symmetric():
    quantised = quantise(generate_positions(1.5))
    scores = coordinates.compute_scores(quantised, quantised[None])
    assert (scores == scores.T).all()
    expected = dequantise(quantised) @ dequantise(quantised).T
    np.testing.assert_allclose(scores, expected, atol=1e-4)
