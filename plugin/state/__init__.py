"""The profile in memory: record types, and the tables that track changes to them."""
