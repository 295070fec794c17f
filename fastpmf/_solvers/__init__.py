"""The methods, as plain Python on `Parameters`."""
