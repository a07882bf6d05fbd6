"""The protocol components. They perform no I/O, and `core/pipeline.py` connects them."""
