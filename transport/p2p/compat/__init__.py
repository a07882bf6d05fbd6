"""Workarounds for py-libp2p, and all access to its private attributes. Each has contract tests."""
