"""Paillier encryption with g = n + 1. Multiplying ciphertexts adds their plaintexts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod

import gmpy2
from gmpy2 import mpz, powmod_sec

KEY_BITS = 2048
KEY_BYTES = KEY_BITS // 8
CIPHERTEXT_BYTES = 2 * KEY_BYTES

Random = Callable[[int], bytes]

_SMALL_PRIME_PRODUCT = mpz(prod(n for n in range(3, 8000, 2) if gmpy2.is_prime(n)))


def try_generate_prime(random: Random) -> mpz | None:
    """Test one random candidate (about 1 in 355 is prime). Two primes make a `KEY_BITS` modulus."""
    candidate = mpz(int.from_bytes(random(KEY_BYTES // 2)) | 3 << (KEY_BITS // 2 - 2) | 1)
    is_prime = gmpy2.gcd(candidate, _SMALL_PRIME_PRODUCT) == 1 and gmpy2.is_prime(candidate)
    return candidate if is_prime else None


def _draw_below(limit: mpz, random: Random) -> mpz:
    return int.from_bytes(random(limit.bit_length() // 8 + 16)) % (limit - 1) + 1


def pack(ciphertext: mpz) -> bytes:
    return int(ciphertext).to_bytes(CIPHERTEXT_BYTES)


@dataclass(frozen=True)
class PublicKey:
    n: mpz

    @classmethod
    def from_bytes(cls, packed: bytes) -> PublicKey:
        n = mpz(int.from_bytes(packed))
        if n.bit_length() != KEY_BITS or n % 2 == 0:
            raise ValueError(f"Paillier n ({n.bit_length()} bits) must be odd, of {KEY_BITS} bits")
        return cls(n)

    def __bytes__(self) -> bytes:
        return int(self.n).to_bytes(KEY_BYTES)

    @cached_property
    def n_squared(self) -> mpz:
        return self.n * self.n

    def unpack(self, packed: bytes) -> mpz:
        ciphertext = mpz(int.from_bytes(packed))
        if not 0 < ciphertext < self.n_squared:
            raise ValueError("Paillier ciphertext is outside the range 0 < ciphertext < n^2")
        return ciphertext

    def generate_randomiser(self, random: Random) -> mpz:
        """Return a random r. Multiplying a ciphertext by r^n rerandomises it."""
        return _draw_below(self.n, random)

    def encrypt(self, plaintext: int, encrypted_zero: mpz) -> mpz:
        """`encrypted_zero` is the randomness of the ciphertext, and must not be reused."""
        return self.add(1 + plaintext * self.n, encrypted_zero)

    def add(self, left: mpz, right: mpz) -> mpz:
        return left * right % self.n_squared

    def multiply(self, ciphertext: mpz, factor: int) -> mpz:
        return gmpy2.powmod(ciphertext, factor, self.n_squared)


class PrivateKey:
    """Computes modulo p and q separately (CRT), which is nearly four times faster.

    Exponents are secret and peers choose the ciphertexts, so it uses GMP's constant-time power.
    """

    def __init__(self, p: mpz, q: mpz) -> None:
        self.public = PublicKey(p * q)
        self._p, self._q = p, q
        self._q_inverse = gmpy2.invert(q, p)
        self._square_inverse = gmpy2.invert(q * q, p * p)

    def encrypt_zero(self, random: Random) -> mpz:
        """Return a fresh encryption of 0. Modulo p^2, the n-th powers equal the p-th powers."""
        mod_p, mod_q = (powmod_sec(_draw_below(s, random), s, s * s) for s in (self._p, self._q))
        return mod_q + (mod_p - mod_q) * self._square_inverse % (self._p**2) * self._q**2

    def decrypt(self, ciphertext: mpz) -> int:
        p, q = self._p, self._q
        mod_p, mod_q = (
            (powmod_sec(ciphertext, s - 1, s * s) - 1) // s * gmpy2.invert(-other, s) % s
            for s, other in ((p, q), (q, p))
        )
        return int(mod_q + (mod_p - mod_q) * self._q_inverse % p * q)
