"""What is built from several fits, or from a fit and its data."""
