"""Standard errors and intervals, from the information matrix or by bootstrap."""
