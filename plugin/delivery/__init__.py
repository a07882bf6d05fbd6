"""Replicates state to other peers in sealed envelopes, over any carrier of opaque bytes.

A carrier may delay, lose, duplicate or reorder envelopes. What this peer owes another is one
current value for each *topic*, which is a message type. An envelope has the values that its
receiver has not acknowledged, and reports the versions that its sender holds. A receiver discards
any envelope that is older than the last one accepted.
"""
