"""The methods, as plain Python on stacked parameters; see `_kernels` for their layout."""
