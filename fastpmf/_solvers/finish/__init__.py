"""The last stage for a target, which moves the tables to predict it."""
