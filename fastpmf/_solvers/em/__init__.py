"""EM, with its priors and its start from singular vectors."""
