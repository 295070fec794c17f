"""Expectation maximisation, with a prior of pseudo-counts."""

from dataclasses import dataclass

from fastpmf._base.checks import Floats, Ints
from fastpmf._kernels.e_step import add_prior
from fastpmf._kernels.simplex import normalise
from fastpmf._rows.rows import Rows

# Parameters that one task updates.
_TASK_WORK = 2**16


@dataclass(frozen=True)
class EM:
    """Minimises `-log_likelihood - sum(prior * log(params))`.

    `prior` holds pseudo-counts shaped like the parameters: one set, or one for each start.
    The variable whose stacked levels are `fixed` keeps its factor, and must have no prior.
    """

    rows: Rows
    prior: Floats | None = None
    fixed: slice | None = None

    def __call__(self, params: Floats, starts: Ints) -> tuple[Floats, Floats]:
        statistics = self.rows.expected_counts(params)
        counts, objective = statistics.counts, -statistics.log_likelihoods

        def maximise(batch: slice) -> None:
            if self.prior is not None:
                add_prior(self.prior, starts[batch], params[batch], counts[batch], objective[batch])
            if self.fixed:
                counts[batch, self.fixed] = params[batch, self.fixed]
            normalise(counts[batch], self.rows.schema.offsets)

        self.rows.pool.for_starts(maximise, len(params), _TASK_WORK // params[0].size)
        return objective, counts
