"""The command line, the terminal app, and JSON-RPC."""
