"""The asv suite. asv puts `bench/` on the path, so `workloads` is a top-level module here."""
