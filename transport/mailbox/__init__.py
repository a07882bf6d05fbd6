"""Mailboxes: servers that store opaque envelopes for offline peers, and their client."""
