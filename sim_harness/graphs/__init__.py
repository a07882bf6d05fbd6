"""The `Graph` type, with file readers, a generator and sampling."""
