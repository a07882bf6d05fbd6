"""Message types with bounded fields, one module for each protocol. `registry` lists them all."""
