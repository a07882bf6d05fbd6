"""Filters, digests, cards and ranking: both the introducer's side and the subscriber's."""
