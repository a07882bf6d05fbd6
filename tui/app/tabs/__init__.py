"""The six tabs of the home screen."""
