"""What is learnt from a fit and its rows: the rank, errors, checks and covariates."""
