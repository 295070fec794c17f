"""Data in and out: tables in memory, files and streams."""
