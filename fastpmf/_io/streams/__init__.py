"""Rows that do not fit in memory: parsed once, then kept as codes on disk or on Dask workers."""
