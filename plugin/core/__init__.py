"""The sans-IO engine, and the tables that connect it to the protocol components."""
