"""Counts of pairs and triples of variables, from rows or from published tables."""
