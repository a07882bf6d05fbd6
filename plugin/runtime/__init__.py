"""Runs the engine on trio, with a store and a transport."""
