"""Encoded rows, and the sums over them that solvers need."""
