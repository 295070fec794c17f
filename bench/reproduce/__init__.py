"""The experiments behind docs/results.md. Run all with `make reproduce`."""
