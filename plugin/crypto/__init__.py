"""Cryptographic constructions as pure functions. Callers supply the random source."""
