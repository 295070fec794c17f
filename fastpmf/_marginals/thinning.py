"""Split tables into two that are all but independent, as if their rows had been split."""

from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._marginals.marginal_counts import MarginalCounts, Places, Tables


def thin(
    counts: MarginalCounts, share: float, rng: np.random.Generator
) -> tuple[MarginalCounts, MarginalCounts]:
    """Return what is left of the tables once a `share` of each is held out, and that share.

    Each count is dealt out binomially. Further noise is added to one part and taken from the
    other, which undoes what they have in common of the noise that was there.
    """
    offsets = counts.schema.offsets
    spans = [slice(*offsets[n : n + 2]) for n in range(len(counts.schema))]

    def dealt(cells: Floats, chances: Floats | float = share) -> Floats:
        whole = np.floor(np.clip(cells, 0, 1e15))
        return np.asarray(rng.binomial(whole.astype(np.int64), chances) + share * (cells - whole))

    pairs = np.zeros(counts.pairs.shape)
    for own in spans:
        pairs[own, own.stop :] = dealt(counts.pairs[own, own.stop :])

    def luck(j: int, k: int) -> Floats:
        seen = counts.pairs[spans[j], spans[k]]
        return np.where(seen >= 1, pairs[spans[j], spans[k]] / np.maximum(seen, 1) / share, 1)

    def chances_in(j: int, k: int, m: int) -> Floats:
        # Triples share their pairs' luck. Dealt apart, many of them would average it away.
        return np.minimum(share * luck(j, k)[:, :, None] * luck(j, m)[:, None] * luck(k, m), 1)

    triples = {key: dealt(table, chances_in(*key)) for key, table in counts.triples.items()}
    singles = {key: dealt(table) for key, table in counts.singles.items()}

    def held(key: Places) -> Floats:
        if len(key) == 2:
            return pairs[spans[key[0]], spans[key[1]]]
        return singles[key] if len(key) == 1 else triples[key]

    for key, variance in counts.variances.items():
        table = held(key)
        table += rng.normal(0, np.sqrt(share * (1 - share) * variance), table.shape)
    for own in spans:
        pairs[own.stop :, own] = pairs[own, own.stop :].T

    def filled(tables: Tables) -> Tables:
        """Leave out a table whose few rows all went to the other part."""
        return {key: table for key, table in tables.items() if table.any()}

    def part(size: float, pairs: Floats, triples: Tables, singles: Tables) -> MarginalCounts:
        np.fill_diagonal(pairs, size * counts.pairs.diagonal())
        triples, singles = filled(triples), filled(singles)
        variances = {key: size * variance for key, variance in counts.variances.items()}
        return replace(counts, pairs=pairs, triples=triples, singles=singles, variances=variances)

    left = counts.pairs - pairs, _less(counts.triples, triples), _less(counts.singles, singles)
    return part(1 - share, *left), part(share, pairs, triples, singles)


def _less(tables: Tables, held: Tables) -> Tables:
    return {key: table - held[key] for key, table in tables.items()}
