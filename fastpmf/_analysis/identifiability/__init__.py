"""Whether data can identify a model."""
