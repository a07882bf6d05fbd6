"""Helpers shared by all tests."""

import pytest

pytest.register_assert_rewrite("support.cli", "support.oracle")
