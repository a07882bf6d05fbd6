"""Numerical algorithms as pure functions: no clock, random source, store or network."""
