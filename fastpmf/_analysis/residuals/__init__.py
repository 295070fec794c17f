"""Dependence within classes that a model leaves out, and its cure."""
