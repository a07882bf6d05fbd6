"""The API of `Peer` as JSON-RPC 2.0, with one message per line."""
