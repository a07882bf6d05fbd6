"""Reusable widgets that do not depend on a specific screen."""
