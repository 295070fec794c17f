"""Errors, threads and files: what every layer may use."""
