"""The comparison with other libraries. Run it with `make bench-peers`."""
