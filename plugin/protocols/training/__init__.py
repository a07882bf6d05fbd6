"""Coordinates, and the samples on which they are trained."""
