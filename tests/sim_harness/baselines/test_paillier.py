import math
import random
from fractions import Fraction

import gmpy2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from commonfinder.plugin.algorithms import trust
from commonfinder.plugin.algorithms.trust import Quality
from commonfinder.sim_harness.baselines import paillier
from commonfinder.sim_harness.baselines import paillier_chain as chain

RANDOM = random.Random(0).randbytes
PRIMES = filter(None, iter(lambda: paillier.try_generate_prime(RANDOM), object()))
P, Q = next(PRIMES), next(PRIMES)
PRIVATE_KEY = paillier.PrivateKey(P, Q)
PUBLIC_KEY = PRIVATE_KEY.public
N = int(PUBLIC_KEY.n)

few_examples = settings(max_examples=15, deadline=None, derandomize=True, database=None)
plaintexts = st.integers(0, N - 1)
values = st.sampled_from([0, 1, 999, 1000]) | st.integers(0, 1000)
qualities = st.builds(Quality, values, values, values)


def decrypt_reference(ciphertext):
    order = math.lcm(int(P) - 1, int(Q) - 1)
    return int((gmpy2.powmod(ciphertext, order, N * N) - 1) // N * pow(order, -1, N) % N)


@few_examples
@given(plaintexts, plaintexts, st.integers(0, 1 << 80))
def test_paillier_adds_and_scales_under_encryption(a, b, factor):
    left, right = (
        PUBLIC_KEY.encrypt(a, PRIVATE_KEY.encrypt_zero(RANDOM)),
        PUBLIC_KEY.encrypt(b, PUBLIC_KEY.multiply(PUBLIC_KEY.generate_randomiser(RANDOM), N)),
    )
    result = PUBLIC_KEY.add(PUBLIC_KEY.multiply(left, factor), right)
    assert PRIVATE_KEY.decrypt(result) == decrypt_reference(result) == (a * factor + b) % N
    assert PUBLIC_KEY.unpack(paillier.pack(result)) == result
    assert left != PUBLIC_KEY.encrypt(a, PRIVATE_KEY.encrypt_zero(RANDOM))


def test_public_key_round_trips_and_invalid_modulus_is_rejected():
    assert paillier.PublicKey.from_bytes(bytes(PUBLIC_KEY)) == PUBLIC_KEY
    assert N.bit_length() == 2048
    for invalid in (
        b"",
        (N >> 1 | 1).to_bytes(256),
        (N + 1).to_bytes(256),
        b"\1" + bytes(PUBLIC_KEY),
    ):
        with pytest.raises(ValueError, match="Paillier"):
            paillier.PublicKey.from_bytes(invalid)


@few_examples
@given(st.lists(qualities, min_size=1, max_size=5), st.lists(qualities, min_size=1, max_size=3))
def test_encrypted_chain_yields_exact_utility_in_every_slot(links, last_links):
    weights, hops = Quality(500, 300, 200), len(links) + 1
    zeros = [PRIVATE_KEY.encrypt_zero(RANDOM) for _ in range(4)]
    encrypted = chain.start_chain(PUBLIC_KEY, links[0], weights, zeros)
    for link in links[1:]:
        encrypted = chain.extend_chain(PUBLIC_KEY, encrypted, link)
        assert 1 not in encrypted
    last_links = (last_links * 99)[: chain.count_slots(hops)]
    packed = chain.create_packer(PUBLIC_KEY, encrypted, hops)(last_links, RANDOM)
    utilities = chain.decrypt_utilities(PRIVATE_KEY, packed, hops, weights)
    for last_link, utility in zip(last_links, utilities, strict=True):
        fractions = [[Fraction(value, 1000) for value in link] for link in [*links, last_link]]
        t, r, rho = zip(*fractions, strict=True)
        expected = (5 * math.prod(t) + 3 * math.prod(r) + 2 * sum(rho) / hops) / 10
        assert utility == trust.compute_utility([*links, last_link], weights) == float(expected)


def test_packed_ciphertext_is_fully_rerandomised():
    start = chain.start_chain(PUBLIC_KEY, Quality(1, 2, 3), Quality(1, 1, 1), [gmpy2.mpz(1)] * 4)
    for last_links in ([], [Quality(4, 5, 6)] * 3, [Quality(1000, 0, 7)] * chain.count_slots(2)):
        packed = chain.create_packer(PUBLIC_KEY, start, 2)(last_links, random.Random(5).randbytes)
        zero = pow(int(PUBLIC_KEY.generate_randomiser(random.Random(5).randbytes)), N, N * N)
        assert packed == (1 + PRIVATE_KEY.decrypt(packed) * N) * zero % (N * N)
