"""Friendships, grants, invites and friend requests."""
