"""The parts of a model that are no plain tables, and which variables go in which."""
