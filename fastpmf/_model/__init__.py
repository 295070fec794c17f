"""The fitted model: its queries, summary and file."""
