"""A mutual-friend count of two 150-friend lists, compared with private set intersection."""

import os
from collections.abc import AsyncIterator
from itertools import batched

from measure import Row, format_duration, measure_call
from openmined import measure_intersection

from commonfinder.plugin import wire_codec
from commonfinder.plugin.crypto import bloom
from commonfinder.plugin.wire.suggestions import FilterRequest, FilterResponse
from commonfinder.transport import peer_id_of_seed
from commonfinder.transport.codec import HEADER_BYTES

_FRIEND_COUNT, _MUTUAL_COUNT = 150, 40


async def measure() -> AsyncIterator[Row]:
    peer_ids = [peer_id_of_seed(os.urandom(32)) for _ in range(2 * _FRIEND_COUNT - _MUTUAL_COUNT)]
    witnesses = [bloom.bind_witness(os.urandom(16), peer_id) for peer_id in peer_ids]
    owner_id, opening, pad_key = peer_id_of_seed(os.urandom(32)), os.urandom(16), os.urandom(16)
    codec = wire_codec()

    def count_mutual_friends() -> tuple[int, int]:
        """Do both sides' work. Return the count and the size of the two messages."""
        request_frame = codec.frame(FilterRequest())
        codec.decode(request_frame[HEADER_BYTES:])
        salt = bloom.derive_salt(opening, owner_id)
        batches = batched(witnesses[-_FRIEND_COUNT:], bloom.SLICE_CAPACITY, strict=False)
        slices = [bloom.build_slice(keys, salt, pad_key, i) for i, keys in enumerate(batches)]
        response_frame = codec.frame(FilterResponse(opening, tuple(slices)))
        response = codec.decode(response_frame[HEADER_BYTES:])
        assert isinstance(response, FilterResponse)
        assert response.opening
        remote_filter = bloom.derive_salt(response.opening, owner_id), response.slices
        expanded = bloom.expand_witnesses(witnesses[:_FRIEND_COUNT])
        matches = bloom.match_witnesses([remote_filter], expanded)
        return int(matches.sum()), len(request_frame) + len(response_frame)

    count, byte_count = count_mutual_friends()
    psi = measure_intersection(peer_ids[:_FRIEND_COUNT], peer_ids[-_FRIEND_COUNT:])
    assert count == psi.size == _MUTUAL_COUNT
    duration = measure_call(count_mutual_friends, 201)
    speedup = psi.median_seconds / duration
    yield Row(
        "Mutual count, 150 friends each, building the filter included",
        f"{format_duration(duration)}; openmined.psi {format_duration(psi.median_seconds)}:"
        f" {speedup:.0f} times faster",
        "150 times",
        speedup >= 150,
    )
    yield Row(
        "Its two messages, in bytes",
        f"{byte_count:,}; openmined.psi {psi.byte_count:,}: {byte_count / psi.byte_count:.1%}",
        "10%",
        10 * byte_count <= psi.byte_count,
    )
