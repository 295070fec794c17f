"""The choice of a rank by information criteria and tests."""
