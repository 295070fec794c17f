"""Queries on one model's normals. A few rows take the steps of the kernels in NumPy."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._parts.distribution import ENTRIES, Distribution
from fastpmf._parts.margins import Drawn
from fastpmf._parts.normals.margins import NormalMargin
from fastpmf._parts.normals.mixtures import Mixtures, counts_in
from fastpmf._parts.normals.moments import Moments
from fastpmf._parts.normals.rectangles import (
    Axis,
    cell_probabilities,
    draw_in_rectangle,
    rectangle_probabilities,
)
from fastpmf._parts.normals.scores import JointScores
from fastpmf._parts.reading import FEW_ROWS, Cells, Row, to_slabs
from fastpmf._schema.spans import Event, Span, Spans

if TYPE_CHECKING:
    from fastpmf._parts.normals.part import Normals

_LOG_2_PI = math.log(2 * math.pi)
# Patterns of gaps whose regressions are kept. Each may be as large as the block.
_KEPT_PATTERNS = 16


class _NormalDistribution(Distribution):
    """What lone normals and a joint one share."""

    part: "Normals"

    def __init__(self, part: "Normals", block: Floats, factors: Sequence[Floats]) -> None:
        super().__init__(part, block, factors)
        _, self._means, self._covariances = Moments.of(block)

    def draw(self, rows: Cells, classes: Ints, rng: np.random.Generator) -> list[Drawn]:
        return self._complete(self.part.scores(rows), classes, rng)

    def _complete(self, scores: Floats, classes: Ints, rng: np.random.Generator) -> list[Drawn]:
        """Draw all the scores, and then move them by the regression on those that are known."""
        part, means, covariances = self.part, self._means, self._covariances
        scores = scores.reshape(part.n_normals, part.size, -1).mT
        step, identity = max(1, ENTRIES // len(part.names) // part.size), np.eye(part.size)
        for some in (slice(first, first + step) for first in range(0, len(classes), step)):
            own, is_seen = classes[some], ~np.isnan(scores[:, some, :, None])
            drawn = means[:, own, :, None] + self._roots[:, own] @ rng.standard_normal(
                is_seen.shape
            )
            if part.size > 1 and is_seen.any():
                surprise = np.where(is_seen, scores[:, some, :, None] - drawn, 0)
                among_seen = np.where(is_seen & is_seen.mT, covariances[:, own], identity)
                drawn += covariances[:, own] @ np.linalg.solve(among_seen, surprise)
            scores[:, some] = drawn[..., 0]
        by_member = zip(self.margins, scores.mT.reshape(len(part.names), -1), strict=True)
        return [margin.of_scores(own, classes) for margin, own in by_member]

    @cached_property
    def margins(self) -> Sequence[NormalMargin]:
        members = self.part.scales, self.factors, *self.part.by_member(self.block)
        return [NormalMargin(*each) for each in zip(*members, strict=True)]

    @cached_property
    def _roots(self) -> Floats:
        return np.asarray(np.linalg.cholesky(self._covariances))

    def as_numbers(self, rows: Cells) -> list[tuple[Floats, Floats, Floats]]:
        return list(zip(self.part.scores(rows), *self.part.by_member(self.block), strict=True))


class LoneNormals(_NormalDistribution):
    """A normal for each member."""

    @cached_property
    def _curves(self) -> Floats:
        """The log-densities' centres, peaks and bends, of shape (3, members, classes)."""
        means, variances = self.part.by_member(self.block)
        return np.array([means, -(np.log(variances) + _LOG_2_PI) / 2, -0.5 / variances])

    def log_likelihoods(self, row: Row) -> Floats:
        members, scores, log_slope = [], [], 0.0
        for member, (n, scale) in enumerate(zip(self.part.places, self.part.scales, strict=True)):
            if n in row:
                score, _, own_slope = scale.read_one(*row[n])
                members.append(member)
                scores.append(score)
                log_slope += own_slope
        curves = self._curves
        if len(members) < len(self.part.places):
            curves = curves.take(members, axis=1)
        apart = curves[0] - np.array(scores)[:, None]
        return np.asarray(np.add.reduce(curves[1] + curves[2] * apart * apart, initial=log_slope))

    def mean(self, member: int, rows: Cells, posterior: Floats) -> Floats:
        return posterior @ self.part.scales[member].values(self._means[member, :, 0])

    def quantiles(self, member: int, rows: Cells, posterior: Floats, wanted: Floats) -> Floats:
        moments = self._means[member, :, 0], self._covariances[member, :, 0, 0]
        means, variances = (np.broadcast_to(each, (1, *posterior.shape)) for each in moments)
        return Mixtures.of(self.part.scales[member], posterior, means, variances).quantiles(wanted)


class _Regression(NamedTuple):
    """Some gaps given the other members. The classes come first."""

    gaps: Ints
    slopes: Floats
    variances: Floats
    # The log-density of the other members at their means.
    peaks: Floats


class JointNormal(_NormalDistribution):
    """One normal of all the members. A gap is filled with its conditional mean."""

    def __init__(self, part: "Normals", block: Floats, factors: Sequence[Floats]) -> None:
        super().__init__(part, block, factors)
        self.scales, self._regression = part.scales, lru_cache(_KEPT_PATTERNS)(self._regress)

    @cached_property
    def _precisions(self) -> tuple[Floats, Floats]:
        """The covariances' inverses, and their log-determinants."""
        return np.linalg.inv(self._covariances[0]), np.linalg.slogdet(self._covariances[0])[1]

    @cached_property
    def _slabs(self) -> Floats:
        return to_slabs(self.part.table(self.block[None]))

    def _regress(self, members: tuple[int, ...]) -> _Regression:
        """Invert the gaps' block of the precision, which gives their covariance given the rest."""
        (precisions, log_determinants), gaps = self._precisions, np.array(members, np.int64)
        own = precisions[:, gaps[:, None], gaps]
        doubts = np.asarray(np.linalg.inv(own), np.float64)
        slopes = -doubts @ precisions[:, gaps]
        slopes[..., gaps] = 0
        logs = log_determinants + np.linalg.slogdet(own)[1]
        peaks = -(logs + (self.part.size - len(gaps)) * _LOG_2_PI) / 2
        return _Regression(gaps, slopes, doubts.diagonal(axis1=1, axis2=2), peaks)

    def _fill(self, row: Row) -> tuple[Floats, _Regression, list[float], float]:
        """Return a row less each class's mean, as a column, and its gaps, ties and log-slope."""
        gaps, scores, ties, log_slope = [], [], [], 0.0
        for member, (n, scale) in enumerate(zip(self.part.places, self.part.scales, strict=True)):
            if n not in row:
                gaps.append(member)
            score, tie, own_slope = scale.read_one(*row[n]) if n in row else (0.0, 0.0, 0.0)
            scores.append(score)
            ties.append(tie)
            log_slope += own_slope
        centred, regression = (scores - self._means[0])[..., None], self._regression(tuple(gaps))
        if gaps:
            centred[:, regression.gaps] = regression.slopes @ centred
        return centred, regression, ties, log_slope

    def log_likelihoods(self, row: Row) -> Floats:
        (centred, regression, ties, log_slope), precisions = self._fill(row), self._precisions[0]
        squares = (centred.mT @ precisions @ centred).ravel()
        if any(ties):
            squares += precisions.diagonal(axis1=1, axis2=2) @ ties
        return np.asarray(regression.peaks + (log_slope - squares / 2))

    def _conditionals(self, member: int, rows: Cells, is_wanted: Mask) -> tuple[Floats, Floats]:
        """Do as `regress` does, in the shape (slabs, rows, lanes)."""
        if len(rows) > FEW_ROWS:
            return JointScores.of(self.part.scores(rows)).regress(member, self._slabs, is_wanted)
        means, variances = np.empty((2, 1, len(rows), self.block.shape[-1]))
        for number, row in enumerate(rows.listed()):
            centred, regression, *_ = self._fill(row)
            means[0, number] = self._means[0, :, member] + centred[:, member, 0]
            variances[0, number] = regression.variances[:, regression.gaps.searchsorted(member)]
        return means, variances

    def regress(self, member: int, rows: Cells, is_wanted: Mask) -> tuple[Floats, Floats]:
        means, variances = (
            np.hstack(list(each))[:, : self.block.shape[-1]]
            for each in self._conditionals(member, rows, is_wanted)
        )
        return means, np.maximum(variances, 1e-300)

    def _mixtures(self, member: int, rows: Cells, posterior: Floats) -> Mixtures:
        moments = self._conditionals(member, rows, counts_in(posterior))
        return Mixtures.of(self.scales[member], posterior, *moments)

    def chances(self, member: int, rows: Cells, posterior: Floats) -> Floats:
        return self._mixtures(member, rows, posterior).probabilities(self.margins[member].edges)

    def mean(self, member: int, rows: Cells, posterior: Floats) -> Floats:
        return self._mixtures(member, rows, posterior).mean(self.margins[member].mean_ratios)

    def quantiles(self, member: int, rows: Cells, posterior: Floats, wanted: Floats) -> Floats:
        return self._mixtures(member, rows, posterior).quantiles(wanted)

    def given(self, row: Row) -> tuple[Floats, Sequence[Floats]]:
        """Leave the members that are given no variance."""
        members = [member for member, n in enumerate(self.part.places) if n in row]
        across = self._covariances[..., members, :]
        rest = self._covariances - across.mT @ np.linalg.solve(across[..., members], across)
        moved = self._means + self._fill(row)[0][..., 0]
        block = Moments(np.ones(moved.shape[:-1]), moved, (rest + rest.mT) / 2).block()
        return block, [
            each.scale.probabilities(means, np.sqrt(np.maximum(variances, 1e-300)), each.edges).T
            for each, means, variances in zip(
                self.margins, *self.part.by_member(block), strict=True
            )
        ]

    @cached_property
    def _correlations(self) -> Floats:
        deviations = np.sqrt(self._covariances[0].diagonal(axis1=1, axis2=2))
        return np.asarray(self._covariances[0] / deviations[..., None] / deviations[:, None])

    def _sides(self, events: Sequence[Event], n_spans: int) -> tuple[Ints, Floats]:
        """Return the members and the sides of events that each name equally many members."""
        members = np.array([list(event) for event in events]).T
        sides = np.zeros((2, len(members), n_spans, len(events), self.block.shape[-1]))
        listed: dict[int, list[tuple[int, int, int, Span]]] = defaultdict(list)
        for number, event in enumerate(events):
            for side, (member, spans) in enumerate(event.items()):
                listed[member] += [(side, n, number, span) for n, span in enumerate(spans)]
        for member, entries in listed.items():
            if entries:
                at = np.array([entry[:3] for entry in entries]).T
                sides[:, at[0], at[1], at[2]] = self.margins[member].reach([x[3] for x in entries])
        return members, sides

    def within(self, events: Sequence[Event], weights: Floats) -> Floats:
        found, alike = np.empty(weights.shape), defaultdict(list)
        for number, event in enumerate(events):
            alike[len(event), max(1, *map(len, event.values()))].append(number)
        for (_, n_spans), numbers in alike.items():
            sides = self._sides([events[number] for number in numbers], n_spans)
            found[numbers] = rectangle_probabilities(self._correlations, *sides, weights[numbers])
        return found

    def draw_within(self, event: Event, classes: Ints, rng: np.random.Generator) -> list[Drawn]:
        members, sides = self._sides([event], max(map(len, event.values())))
        scores = np.full((self.part.size, len(classes)), np.nan)
        step = max(1, ENTRIES // 8 // sides[0, ..., 0].size // len(event))
        for some in (slice(first, first + step) for first in range(0, len(classes), step)):
            own = classes[some]
            drawn = draw_in_rectangle(self._correlations, members[:, 0], sides[..., 0, :], own, rng)
            for member, standard in zip(event, drawn, strict=True):
                margin = self.margins[member]
                scores[member, some] = margin.means[own] + margin.deviations[own] * standard
        return self._complete(scores, classes, rng)

    def joint_table(self, members: Sequence[int], event: Event) -> Floats:
        # What is only given comes first, as an axis of one level.
        order = [*(member for member in event if member not in members), *members]
        if len(order) == 1:
            return super().joint_table(members, event)
        axes = [self._axes(member, event.get(member), member in members) for member in order]
        correlations = self._correlations[:, order][:, :, order]
        classes = zip(correlations, zip(*axes, strict=True), strict=True)
        return np.transpose([cell_probabilities(*each, len(correlations)) for each in classes])

    def _axes(self, member: int, spans: Spans | None, is_asked: bool) -> list[Axis]:
        """Cut each class's chances at a member's levels, if it is asked for, and at some spans."""
        margin, axes = self.margins[member], []
        ends = margin.below[[0, -1], None] if spans is None else margin.reach(spans)
        for below, lows, highs in zip(margin.below.T, ends[0].T, ends[1].T, strict=True):
            cuts = np.unique(np.concatenate([below if is_asked else [0, 1], lows, highs]))
            is_allowed = lows.searchsorted(cuts[:-1], "right") > highs.searchsorted(
                cuts[:-1], "right"
            )
            levels = margin.order[below.searchsorted(cuts[:-1], "right") - 1] * is_asked
            axes.append(
                Axis(cuts, np.where(is_allowed, levels, -1), len(margin.order) if is_asked else 1)
            )
        return axes

    def covariance(self, first: int, second: int) -> Floats:
        one, other = (self.part.scales[member].unit for member in (first, second))
        if one is None or other is None:
            return super().covariance(first, second)
        return self._covariances[0, :, first, second] * (one * other)
