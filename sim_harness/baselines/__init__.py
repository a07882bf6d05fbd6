"""Baseline methods for comparison with the plugin, including the papers' insecure protocols."""
