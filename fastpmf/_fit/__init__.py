"""`fit`: starts, priors, the chain of solvers and the automatic choices."""
