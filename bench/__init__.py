"""Benchmarks: the asv suite, the speed ratios, the peers and the experiments."""
