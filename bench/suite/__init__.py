"""The asv suite. asv imports it by itself, so it uses nothing else in `bench`."""
