"""The choices that were left to "auto", made on held-out data."""
