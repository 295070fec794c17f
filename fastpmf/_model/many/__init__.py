"""The models of many groups, as one thing."""
