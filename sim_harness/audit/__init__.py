"""Curious peers that request all that the protocol allows, and infer friendships from it."""
