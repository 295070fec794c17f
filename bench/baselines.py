"""What a careful user would write without this library. Factors are (variables, levels, rank)."""

import numba
import numpy as np


@numba.njit
def plain_em_pass(codes, first_rows, log_weights, log_factors, counts):
    """Take one row and one cell at a time, in the log domain. The factors are stacked."""
    scores, total = np.empty(len(log_weights)), 0.0
    n_rows, n_variables = codes.shape
    for s in range(n_rows):
        scores[:] = log_weights
        for n in range(n_variables):
            if codes[s, n] >= 0:
                for f in range(len(log_weights)):
                    scores[f] += log_factors[first_rows[n] + codes[s, n], f]
        peak, mass = scores.max(), 0.0
        for f in range(len(log_weights)):
            scores[f] = np.exp(scores[f] - peak)
            mass += scores[f]
        total += peak + np.log(mass)
        for n in range(n_variables):
            if codes[s, n] >= 0:
                for f in range(len(log_weights)):
                    counts[first_rows[n] + codes[s, n], f] += scores[f] / mass
    return total


def one_hot_pairs(codes, n_levels):
    """Count all pairs as a product of indicator matrices, in strips that stay in cache."""
    levels, counts = np.arange(n_levels, dtype=codes.dtype), 0.0
    for strip in np.split(codes, range(4096, len(codes), 4096)):
        hot = (strip[..., None] == levels).reshape(len(strip), -1).astype(np.float32)
        counts += (hot.T @ hot).astype(np.float64)
    return counts


def pair_tables(counts, n_levels):
    """Scale each pair's table to sum to 1, and clear each variable's table with itself."""
    n_variables = len(counts) // n_levels
    tables = counts.reshape(n_variables, n_levels, n_variables, n_levels).copy()
    tables /= tables.sum(axis=(1, 3), keepdims=True)
    tables[range(n_variables), :, range(n_variables)] = 0
    return tables.reshape(counts.shape)


def multiplicative_updates(tables, weights, factors, n_steps):
    """Run coupled NMF on all blocks at once, and return the divergence reached."""
    for _ in range(n_steps):
        stacked = factors.reshape(len(tables), -1)
        weighted = stacked * weights
        mass = (weighted * (tables / (weighted @ stacked.T) @ stacked)).reshape(factors.shape)
        weights, factors = (
            mass.sum(axis=(0, 1)) / mass.sum(),
            mass / mass.sum(axis=1, keepdims=True),
        )
    stacked, seen = factors.reshape(len(tables), -1), tables > 0
    return tables[seen] @ np.log(tables[seen] / (stacked * weights @ stacked.T)[seen]) / 2


def einsum_sides(triples, factors):
    """Compute a CTD sweep's right-hand sides, one einsum per triple and mode, with no solves."""
    sides = np.zeros_like(factors)
    for (j, k, m), table in triples.items():
        sides[j] += np.einsum("xyz,yf,zf->xf", table, factors[k], factors[m])
        sides[k] += np.einsum("xyz,xf,zf->yf", table, factors[j], factors[m])
        sides[m] += np.einsum("xyz,xf,yf->zf", table, factors[j], factors[k])
    return sides
