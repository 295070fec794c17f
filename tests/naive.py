"""Plain NumPy references. Codes have shape (rows, variables), with -1 for a gap."""

from itertools import combinations

import numpy as np
from scipy.special import logsumexp, rel_entr

from fastpmf import JointPMF


def random_model(rng, sizes, rank):
    factors = [rng.dirichlet(np.ones(size), rank).T for size in sizes]
    return JointPMF(rng.dirichlet(np.ones(rank)), factors)


def random_codes(rng, sizes, n_rows, observed):
    codes = rng.integers(sizes, size=(n_rows, len(sizes)))
    return np.where(rng.random(codes.shape) < observed, codes, -1)


def stacked(model):
    """All of a model's numbers, to compare two models."""
    return np.vstack([*model.factors.values(), model.weights])


def one_hot(codes, sizes):
    return np.hstack([codes[:, [n]] == np.arange(size) for n, size in enumerate(sizes)]) * 1.0


def e_step(model, codes):
    """Each row's log-probability and posterior."""
    logs = np.log(model.weights) + np.zeros((len(codes), 1))
    for column, factor in zip(codes.T, model.factors.values(), strict=True):
        logs += np.where(column[:, None] >= 0, np.log(factor[column]), 0)
    log_probs = logsumexp(logs, axis=1)
    return log_probs, np.exp(logs - log_probs[:, None])


def joint_table(model):
    table = model.weights
    for factor in model.factors.values():
        table = table[..., None, :] * factor
    return table.sum(axis=-1)


def pair_divergence(model, marginals):
    pairs = [key for key in marginals if len(key) == 2]
    return sum(rel_entr(marginals[key], model.marginal(*key)).sum() for key in pairs)


def triple_error(model, marginals):
    triples = combinations(model.variables, 3)
    return sum(np.square(marginals[key] - model.marginal(*key)).sum() for key in triples)
