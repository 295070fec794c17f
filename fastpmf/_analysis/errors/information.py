"""Each row's score, and the information matrices that follow from the scores.

The parameters are those of the variables' shapes, in order, then the groups', and then the
classes' logit's.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastpmf._analysis.errors.groups.derivatives import GroupDerivatives
from fastpmf._analysis.errors.groups.labels import LabelDerivatives
from fastpmf._analysis.errors.groups.normals import NormalDerivatives
from fastpmf._analysis.errors.logit import Logit, intercepts
from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import InputError, listing, warn
from fastpmf._model.model import Model
from fastpmf._model.moments import collapse_note
from fastpmf._parameters import Parameters
from fastpmf._rows import passes
from fastpmf._rows.blocks import Block, weights_of
from fastpmf._shapes.groups.group import groups_in
from fastpmf._shapes.groups.labels import LabelGroup
from fastpmf._shapes.groups.normals import NormalGroup
from fastpmf._shapes.shape import Derivatives
from fastpmf._shapes.shapes import shape_of

KINDS = "auto", "observed", "outer", "sandwich"
# Scores at a time.
_NUMBERS = 2**19


class Part(NamedTuple):
    """Some rows, with what their scores are made of."""

    rows: slice
    posterior: Floats
    chances: Floats
    # For each class, the derivatives of a row's log joint probability with it, by the parameters
    # that bear on that class. They leave out the logit's normaliser, which is the same for all.
    by_class: list[Floats]
    # The posterior's mean of those, by all the parameters.
    mean: Floats


class Information:
    """The derivatives of the log-likelihood of weighted rows, at given tables and coefficients.

    `differentiate` takes the expected counts. `smoothing` is the prior of the groups that it gives.
    """

    def __init__(
        self,
        block: Block,
        tables: Parameters,
        logit: Logit,
        coefficients: Floats,
        differentiate: Callable[[Parameters], tuple[list[Derivatives], Sequence[GroupDerivatives]]],
        smoothing: float = 0.0,
    ) -> None:
        self._block, self._logit, self._coefficients = block, logit, coefficients
        self._tables, self._smoothing = tables, smoothing
        self.counts = tables.map(np.zeros_like)
        self.posterior = np.empty((len(block), tables.rank))
        for rows in logit.parts:
            priors = logit.log_chances(coefficients, rows)
            counts, posterior, _ = passes.with_row_priors(
                passes.prepare(block.take(rows), tables), tables, priors
            )
            self.counts.add(counts)
            self.posterior[rows] = posterior / logit.weights[rows, None]
        self.derivatives, self.groups = differentiate(self.counts)

        sizes = [len(each.information) for each in self.derivatives]
        borders = np.cumsum([0, *sizes, *(group.size for group in self.groups)]).tolist()
        spans = [slice(*pair) for pair in pairwise(borders)]
        self.spans, self.group_spans = spans[: len(sizes)], spans[len(sizes) :]
        self.size = borders[-1] + coefficients[:, 1:].size
        self.of_tables, self.of_logit = slice(borders[-1]), slice(borders[-1], self.size)
        self._columns: list[Ints] = []
        self._scores: list[Floats] = []
        for f in range(tables.rank):
            self._prepare_class(f)

    def on(self, block: Block, logit: Logit, coefficients: Floats) -> "Information":
        """Differentiate the same tables, by the same parameters, on other rows."""
        same = self.derivatives, self.groups
        return Information(
            block, self._tables, logit, coefficients, lambda _: same, self._smoothing
        )

    def _prepare_class(self, f: int) -> None:
        from scipy.linalg import block_diag

        scores = block_diag(*(each.scores[:, f] for each in self.derivatives))
        columns, n_terms = np.flatnonzero(scores.any(axis=0)), len(self._coefficients)
        own = self.of_logit.start + (f - 1) * n_terms + np.arange(n_terms if f else 0)
        groups = zip(self.group_spans, self.groups, strict=True)
        grouped = (span.start + group.columns[f] for span, group in groups)
        self._columns.append(np.concatenate([columns, *grouped, own]))
        self._scores.append(np.ascontiguousarray(scores[:, columns]))

    def _chunks(self) -> Iterator[slice]:
        # A group of labels spreads a row over all its combinations, held or not.
        width = max(self.size, 1, *(math.prod(each.group.shape) for each in self.groups))
        step = max(64, _NUMBERS // width)
        return (slice(first, first + step) for first in range(0, len(self._block), step))

    def parts(self) -> Iterator[Part]:
        """Go through the rows."""
        from scipy.sparse import csr_array

        for rows in self._chunks():
            block, posterior = self._block.take(rows), self.posterior[rows]
            cells, grouped = block.sparse(), [group.scores(block) for group in self.groups]
            shape = len(cells), cells.offsets[-1]
            seen = csr_array((np.ones(cells.n_cells), cells.cells, cells.bounds), shape=shape)
            by_class, mean = [], np.zeros((len(cells), self.size))
            for f, (columns, scores) in enumerate(zip(self._columns, self._scores, strict=True)):
                terms = self._logit.terms[rows, : None if f else 0]
                by_class.append(np.hstack([seen @ scores, *(each[f] for each in grouped), terms]))
                mean[:, columns] += posterior[:, f, None] * by_class[f]
            chances = np.exp(self._logit.log_chances(self._coefficients, rows))
            yield Part(rows, posterior, chances, by_class, mean)

    def scores(self) -> Iterator[tuple[slice, Floats]]:
        """Yield some rows at a time, with their scores."""
        for part in self.parts():
            expected = part.chances[:, 1:, None] * self._logit.terms[part.rows, None]
            part.mean[:, self.of_logit] -= expected.reshape(len(expected), -1)
            yield part.rows, part.mean

    def project(self, matrix: Floats) -> Floats:
        """Multiply each row's score by a matrix."""
        return np.vstack([scores @ matrix for _, scores in self.scores()])

    @cached_property
    def complete(self) -> Floats:
        """The information that there would be if the classes were seen."""
        information = np.zeros((self.size, self.size))
        for span, derivatives in zip(self.spans, self.derivatives, strict=True):
            information[span, span] = derivatives.information
        for span, group in zip(self.group_spans, self.groups, strict=True):
            information[span, span] = group.prior_information(self._smoothing)
            for rows in self._chunks():
                shares = self._logit.weights[rows, None] * self.posterior[rows]
                information[span, span] += group.information(self._block.take(rows), shares)
        for rows in self._logit.parts:
            chances = np.exp(self._logit.log_chances(self._coefficients, rows))
            information[self.of_logit, self.of_logit] += self._logit.information(chances, rows)
        return information

    def matrix(self, kind: str) -> Floats:
        """Return the scores' outer product, or else minus the Hessian (Louis 1982)."""
        weights = self._logit.weights[:, None]
        if kind == "outer":
            return np.asarray(sum((weights[rows] * s).T @ s for rows, s in self.scores()))
        information = self.complete.copy()
        for part in self.parts():
            information += (weights[part.rows] * part.mean).T @ part.mean
            for f, (columns, scores) in enumerate(zip(self._columns, part.by_class, strict=True)):
                weighted = weights[part.rows] * part.posterior[:, f, None] * scores
                information[np.ix_(columns, columns)] -= weighted.T @ scores
        return information

    def posterior_slopes(self, values: Floats) -> Floats:
        """Differentiate each class's sums of `values` over the rows, weighted by the posterior.

        The result has the shape (classes, columns of `values`, parameters).
        """
        slopes = np.zeros((self.posterior.shape[1], values.shape[1], self.size))
        for part in self.parts():
            shares = self._logit.weights[part.rows, None] * part.posterior
            for f, (columns, scores) in enumerate(zip(self._columns, part.by_class, strict=True)):
                weighted = (shares[:, f, None] * values[part.rows]).T
                slopes[f] -= weighted @ part.mean
                slopes[f][:, columns] += weighted @ scores
        return slopes

    def inverse(self, information: Floats, span: slice = slice(None)) -> Floats:
        """Invert the matrix of some parameters, or refuse one that has too little information."""
        ridge = np.zeros(self.size)
        # A covariate that separates the classes has no information either, and is named later.
        ridge[self.of_logit] = policy.COVARIATE_RIDGE if len(self._coefficients) > 1 else 0
        scales = np.sqrt(np.maximum(self.complete.diagonal() + ridge, 1e-300))[span]
        information = information + np.diag(ridge[span])
        strengths, directions = np.linalg.eigh(information / scales / scales[:, None])
        if strengths.min(initial=1) < policy.LEAST_INFORMATION:
            raise InputError(
                "The information matrix is singular, so the model is not identified by these "
                "rows, or its fit has not converged. Use fewer classes or more variables, or raise "
                "max_iter. diagnostics.identifiability says more."
            )
        directions /= scales[:, None]
        return np.asarray((directions / strengths) @ directions.T)


def information_of(
    model: Model,
    block: Block,
    logit: Logit | None = None,
    coefficients: Floats | None = None,
    smoothing: float | None = None,
) -> Information:
    """Differentiate a model, with its own class weights or with those of a logit."""
    if model.n_parameters > policy.MOST_INFORMED_PARAMETERS:
        raise InputError(
            f"The model has {model.n_parameters:,} parameters, too many for an information matrix. "
            "Use fewer classes or variables, or diagnostics.bootstrap."
        )
    pseudo_rows = model.smoothing if smoothing is None else smoothing

    def differentiate(counts: Parameters) -> tuple[list[Derivatives], list[GroupDerivatives]]:
        groups = _differentiate_groups(model, counts, pseudo_rows)
        grouped, found = {n for each in groups for n in each.group.places}, []
        for n, variable in enumerate(model.schema):
            factor = model.parameters.factor(n)
            if n in grouped:
                none = np.empty((*factor.shape, 0))
                found.append(Derivatives(none, np.empty((0, 0)), none))
                continue
            # The prior bends the objective as so many more rows would.
            seen = counts.factor(n) + pseudo_rows * factor
            found.append(shape_of(variable).derivatives(factor, seen))
        return found, groups

    if logit is None or coefficients is None:
        logit = Logit(np.ones((len(block), 1)), weights_of(block))
        coefficients = intercepts(model.weights)
    return Information(block, model.parameters, logit, coefficients, differentiate, pseudo_rows)


def _differentiate_groups(
    model: Model, counts: Parameters, pseudo_rows: float
) -> list[GroupDerivatives]:
    found: list[GroupDerivatives] = []
    held = []
    for group in groups_in(model.parameters):
        block = model.parameters.signed[group]
        if isinstance(group, LabelGroup):
            found.append(LabelDerivatives(group, block, counts.signed[group] + pseudo_rows * block))
        elif isinstance(group, NormalGroup):
            found.append(NormalDerivatives(group, block))
            held += [group.names[member] for member in np.flatnonzero(found[-1].held)]
    if held:
        warn(
            f"Some class has the least spread that is allowed in {listing(held)}. Those variances "
            "and covariances have no normal error, so they are held fixed, and other errors may be "
            f"too small. {collapse_note(model) or 'Many of its rows share a value or a line.'}"
        )
    return found
