"""A chain's quality of trust under the searcher's Paillier key (ARMOR, sections 4.2 and 4.3)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gmpy2 import mpz

from commonfinder.plugin.algorithms.trust import SCALE, Quality, normalise_utility

from .paillier import KEY_BITS, PrivateKey, PublicKey, Random

_WINDOW_BITS = 5
_WINDOW_SIZE = 1 << _WINDOW_BITS
Packer = Callable[[Sequence[Quality], Random], mpz]


class Chain(NamedTuple):
    """Encrypted totals. `trust`, `intimacy` and `roles` are already multiplied by their weights."""

    trust: mpz
    intimacy: mpz
    roles: mpz
    role_weight: mpz


def start_chain(key: PublicKey, link: Quality, weights: Quality, zeros: Sequence[mpz]) -> Chain:
    values = [value * weight for value, weight in zip(link, weights, strict=True)]
    return Chain(*map(key.encrypt, [*values, weights.role], zeros, strict=True))


def extend_chain(key: PublicKey, chain: Chain, link: Quality) -> Chain:
    """Append `link`. No rerandomisation is needed: the recipient has not seen the input `chain`.

    A factor of 0 would produce the recognisable ciphertext 1, so n is used instead.
    """
    return Chain(
        key.multiply(chain.trust, link.trust or int(key.n)),
        key.multiply(chain.intimacy, link.intimacy or int(key.n)),
        key.add(chain.roles, key.multiply(chain.role_weight, link.role)),
        chain.role_weight,
    )


def get_slot_bits(hops: int) -> int:
    """Return the bit width of a utility numerator, for weights that sum to at most `SCALE`."""
    return int(hops * SCALE ** (hops + 1)).bit_length()


def count_slots(hops: int) -> int:
    return (KEY_BITS - 1) // get_slot_bits(hops)


class _FixedBaseTable:
    """Precomputed multiples of `base`: one modular multiplication per window of the factor."""

    def __init__(self, key: PublicKey, base: mpz, bits: int) -> None:
        self._modulus, self._tables = key.n_squared, []
        for _ in range(0, bits, _WINDOW_BITS):
            table = [mpz(1), base]
            while len(table) <= _WINDOW_SIZE:
                table.append(key.add(table[-1], base))
            base = table.pop()
            self._tables.append(table)

    def add_multiple(self, total: mpz, factor: int) -> mpz:
        for table in self._tables:
            factor, digit = divmod(factor, _WINDOW_SIZE)
            total = total * table[digit] % self._modulus
        return total


def create_packer(key: PublicKey, chain: Chain, hops: int) -> Packer:
    """Return a function that packs the utilities of up to `count_slots(hops)` alternative last
    links into one rerandomised ciphertext, with the first link in the least significant slot."""
    role_scale, bits = SCALE ** (hops - 1), get_slot_bits(hops)
    roles = key.multiply(chain.roles, role_scale)
    terms = (chain.trust, hops), (chain.intimacy, hops), (chain.role_weight, role_scale)
    tables = [_FixedBaseTable(key, key.multiply(*term), SCALE.bit_length()) for term in terms]

    def pack_utilities(links: Sequence[Quality], random: Random) -> mpz:
        # Horner's rule and the randomiser r^n each need one squaring per plaintext bit.
        # Processing the exponent n slot by slot lets them share those squarings.
        r, n = key.generate_randomiser(random), int(key.n)
        packed, r_table = key.multiply(r, n >> (len(links) * bits)), _FixedBaseTable(key, r, bits)
        for slot in reversed(range(len(links))):
            packed = key.add(key.multiply(packed, 1 << bits), roles)
            packed = r_table.add_multiple(packed, (n >> (slot * bits)) % (1 << bits))
            for table, value in zip(tables, links[slot], strict=True):
                packed = table.add_multiple(packed, value)
        return packed

    return pack_utilities


def decrypt_utilities(key: PrivateKey, packed: mpz, hops: int, weights: Quality) -> list[float]:
    """Return the utility in every slot of `packed`. Unused slots contain 0."""
    plaintext, bits = key.decrypt(packed), get_slot_bits(hops)
    numerators = ((plaintext >> slot * bits) % (1 << bits) for slot in range(count_slots(hops)))
    return [normalise_utility(numerator, hops, weights) for numerator in numerators]
