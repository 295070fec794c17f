"""Expectation maximisation, with a prior of pseudo-counts."""

from dataclasses import dataclass

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._data.rows import Rows
from fastpmf._kernels.simplex import normalise


@dataclass(frozen=True)
class EM:
    """Minimises `-log_likelihood - sum(prior * log(factors))`.

    `prior` has shape (starts, stacked levels, rank), or 1 along the first or last axis.
    The variable whose stacked levels are `fixed` keeps its factor.
    """

    rows: Rows
    prior: Floats | None = None
    fixed: slice | None = None

    def __call__(self, params: Floats, starts: Ints) -> tuple[Floats, Floats]:
        statistics = self.rows.expected_counts(params)
        objective = -statistics.log_likelihoods
        prior = self.prior if self.prior is None or len(self.prior) == 1 else self.prior[starts]
        if prior is not None:
            with np.errstate(divide="ignore"):
                logs = np.log(params[:, :-1])
            if self.fixed:
                logs[:, self.fixed] = 0
            objective -= np.einsum("slf,slf->s", logs, np.broadcast_to(prior, logs.shape))
        return objective, self.maximise(params, statistics.counts, prior)

    def maximise(self, params: Floats, counts: Floats, prior: Floats | None) -> Floats:
        """Turn expected counts into the next parameters, in place."""
        if prior is not None:
            counts[:, :-1] += prior
        if self.fixed:
            counts[:, self.fixed] = params[:, self.fixed]
        normalise(counts, self.rows.schema.offsets)
        return counts
