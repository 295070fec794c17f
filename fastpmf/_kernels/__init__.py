"""Compiled loops. Arrays in, arrays out; callers have already checked every index.

A model's parameters travel as one array of shape (stacked levels + 1, rank): every
variable's factor, one below the other, then the class weights. Variable `n` owns
rows `offsets[n]` to `offsets[n + 1]`. Solvers add a leading axis of starts.
"""
