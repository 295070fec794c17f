"""What is built from many fits, or from a fit and its rows: selection, errors and checks."""
