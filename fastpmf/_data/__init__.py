"""Labelled data, and the rows and counts that solvers read."""
