"""Draw each incomplete column from a model of its own, in turns (van Buuren 2007)."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Ints
from fastpmf._model import queries
from fastpmf._parameters import Parameters
from fastpmf._plans.finishing import labelled_rows, one_class_per_label
from fastpmf._plans.request import Request
from fastpmf._rows.blocks import Block, reweight, weights_of
from fastpmf._schema.labels import Name
from fastpmf._solvers.finish import Finisher
from fastpmf._solvers.problem import Problem
from fastpmf._tuning import holdout
from fastpmf._tuning.search import quick_fits


@dataclass(frozen=True)
class Link:
    """One incomplete column, and its regression, or None if the joint model predicts it better."""

    name: Name
    gaps: Ints
    regression: Finisher | None


def is_affordable(problem: Problem, names: list[Name], rank: int) -> bool:
    """Return whether each of these columns can have a model of its own."""
    ranks = (max(rank, len(problem.schema[name].labels)) for name in names)
    share = min(1, policy.FINISH_CELLS / problem.rows.n_cells)
    return sum(problem.rows.pass_cost.work(each, share) for each in ranks) <= policy.IMPUTATION_WORK


class Chain:
    """The incomplete columns of a table. `request` makes one fit of the joint model."""

    def __init__(
        self, problem: Problem, gaps: dict[Name, Ints], request: Request, penalty: float
    ) -> None:
        self._problem, self._penalty = problem, penalty
        rng = np.random.default_rng([request.seed, 1])
        folds = holdout.split_rows(
            problem, problem.rows.sample(policy.SEARCH_FEWEST_ROWS, rng), None, rng
        )
        fits = [quick_fits(fold, number, request) for number, fold in enumerate(folds)]

        def link(name: Name) -> Link:
            nats = sum(self._lead_of_joint(*each, name) for each in zip(folds, fits, strict=True))
            if nats > policy.OTHER_PRIOR_NATS:
                return Link(name, gaps[name], None)
            return Link(name, gaps[name], self._finished(problem, name, None)[0])

        self.links = list(problem.pool.map(link, list(gaps)))
        # Each round leaves about this share of what the round before got wrong.
        share = max(map(len, gaps.values())) / problem.rows.n_rows
        n_rounds = math.log(policy.IMPUTATION_BIAS_LEFT) / math.log(min(share, 0.9))
        self._n_rounds = min(math.ceil(n_rounds), policy.IMPUTATION_ROUNDS) if len(gaps) > 1 else 1

    def redraw(
        self, resampled: Block, drawn: dict[Name, Ints], joint: Parameters, rng: np.random.Generator
    ) -> dict[Name, Ints]:
        """Draw the gaps' levels again, beginning with those `drawn` from the `joint` fit."""
        schema, drawn = self._problem.schema, dict(drawn)
        rows = replace(resampled.dense(), codes=resampled.dense().codes.copy())
        for link in self.links:
            rows.codes[schema.index(link.name), link.gaps] = 1 + drawn[link.name]
        finishers = [
            copy.copy(link.regression) or self._finisher(self._problem, link.name, joint.as_start())
            for link in self.links
        ]
        for _ in range(self._n_rounds):
            for link, finisher in zip(self.links, finishers, strict=True):
                variable, weights = schema.index(link.name), weights_of(rows).copy()
                weights[link.gaps] = 0
                # A resample may hold none of the rows that have this column.
                if weights.any():
                    seen = labelled_rows(self._problem.on(reweight(rows, weights)), link.name)
                    fit = finisher.descend(seen, self._penalty, policy.IMPUTATION_MORE_STEPS)[0]
                    rows.codes[variable, link.gaps] = 0
                    classes = queries.draw_posterior_classes(rows.take(link.gaps), fit, rng, 1)
                    drawn[link.name] = queries.draw(fit.factor(variable), classes, rng)
                    rows.codes[variable, link.gaps] = 1 + drawn[link.name]
        return drawn

    def _finisher(self, problem: Problem, name: Name, joint: Parameters | None) -> Finisher:
        start = one_class_per_label(problem, name).as_start() if joint is None else joint
        variable = problem.schema.index(name)
        return Finisher(problem, variable, start, joint is None, policy.IMPUTATION_MAIN)

    def _finished(
        self,
        problem: Problem,
        name: Name,
        joint: Parameters | None,
        n_steps: int = policy.IMPUTATION_STEPS,
    ) -> tuple[Finisher, Parameters]:
        finisher = self._finisher(problem, name, joint)
        return finisher, finisher.descend(labelled_rows(problem, name), self._penalty, n_steps)

    def _lead_of_joint(self, fold: holdout.Fold, fits: Parameters, name: Name) -> float:
        """Find by how many held-out nats the finished joint fit beats the regression."""
        if not fold.problem.level_counts[fold.problem.schema.span(name)].any():
            return 0.0
        judge = holdout.row_fold(fold.problem, fold.held, name)
        joint, regression = (
            judge.score(self._finished(fold.problem, name, start, policy.IMPUTATION_MORE_STEPS)[1])[
                0
            ]
            for start in (fits, None)
        )
        return float(joint - regression)
