"""`fit` and `fit_many`: from a user's arguments to a model."""
