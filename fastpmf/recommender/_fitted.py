"""A fitted recommender: its model, and who rated or bought what."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._base.errors import listing, warn
from fastpmf._io.tables.columns import Column, as_column
from fastpmf._model import queries
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._rows.blocks import Sparse, concatenate, is_observed
from fastpmf._schema.labels import Label, from_text, key, numerals
from fastpmf._schema.schema import Variable

_BATCH_NUMBERS = 2**20
_DECIMALS = 11


class Fitted:
    """A model whose items all have the same levels, and who rated what."""

    def __init__(self, model: JointPMF, user_ids: list[Label], rated: Sparse) -> None:
        self.model, self.user_ids = model, user_ids
        # One more row, with no ratings, is where an unknown user's -1 leads.
        self.rated = replace(rated, bounds=np.append(rated.bounds, rated.n_cells))
        self.users, self.items = Ids(user_ids, "users"), Ids(model.variables, "items")
        self._prepared: dict[str, tuple[Floats, Floats | float]] = {}
        self.scale = model_of(model).schema.variables[0]
        counts = np.bincount(rated.cells, minlength=rated.offsets[-1]).reshape(
            len(model.variables), -1
        )
        self.popularity = counts.sum(axis=1)
        if rated.implied:
            counts[:, 0] = len(user_ids) - self.popularity
        self.overall = counts.sum(axis=0) / max(counts.sum(), 1)

    @property
    def factors(self) -> Floats:
        """Items by ratings by classes."""
        shape = len(self.model.variables), -1, self.model.rank
        return model_of(self.model).parameters.factors.reshape(shape)

    def posterior(self, rated: Sparse) -> Floats:
        posterior = queries.posterior(rated, model_of(self.model).queried, 1)
        # Nothing is known of such a user, which is not the same as having bought nothing.
        posterior[~is_observed(rated)] = self.model.weights
        return posterior

    def rows_of(self, users: list[Any]) -> Sparse:
        """Encode users, each of whom is an id or a new one's ratings."""
        is_new = np.array([isinstance(user, Mapping) for user in users], bool)
        ids = as_column([user for user in users if not isinstance(user, Mapping)], "users")
        known = self.rated.take(self.users.find(ids))
        new = [self.new_user(user) for user in users if isinstance(user, Mapping)]
        return (
            concatenate([known, *new]).take(np.argsort(np.argsort(is_new, kind="stable"))).sparse()
        )

    def best_items(self, rated: Sparse, n: int, by: str) -> list[list[Label]]:
        """List the `n` best items that each row of `rated` lacks."""
        table, handicaps = self._merits("rating" if rated.implied else by)
        posterior, names, found = self.posterior(rated), self.model.variables, []
        step, n = max(1, _BATCH_NUMBERS // len(names)), min(n, len(names))
        for first in range(0, len(rated), step):
            rows = slice(first, first + step)
            # Equal items must tie, however the product rounds in one batch or another.
            costs = np.round(handicaps - posterior[rows] @ table.T, _DECIMALS)
            own = rated.take(rows)
            costs[own.rows(), own.variables()] = np.inf
            limits = np.partition(costs, max(n - 1, 0), axis=1)[:, max(n - 1, 0)]
            for row, limit in zip(costs, limits, strict=True):
                near = np.flatnonzero(row <= min(limit, np.finfo(np.float64).max))
                found.append([names[i] for i in near[np.argsort(row[near], kind="stable")][:n]])
        return found

    def _merits(self, by: str) -> tuple[Floats, Floats | float]:
        """Return each item's score in each class, and what is taken off it, in units of about 1."""
        if by not in self._prepared:
            scale = self.scale.numbers()
            mean = self.overall @ scale
            spread = np.sqrt(self.overall @ (scale - mean) ** 2) or 1.0
            if by == "likes":
                shares = self.popularity / max(self.popularity.max(), 1)
                self._prepared[by] = shares[:, None] * ((scale >= mean) @ self.factors), 0.0
            else:
                errors = 0.0 if self.rated.implied else 1 / np.sqrt(np.maximum(self.popularity, 1))
                self._prepared[by] = (scale - mean) / spread @ self.factors, errors
        return self._prepared[by]

    def new_user(self, ratings: Mapping[Label, Any]) -> Sparse:
        """Encode one user, with each rating at the nearest on the scale."""
        places = self.items.find(as_column(list(ratings), "items"))
        values = as_column(list(ratings.values()), "ratings").numbers("Ratings")
        known = (places >= 0) & ~np.isnan(values)
        levels = nearest(self.scale, values[known])
        cells = (self.rated.offsets[places[known]] + levels).astype(np.uint32)
        cells = cells[levels > 0] if self.rated.implied else cells
        return replace(self.rated, bounds=np.array([0, len(cells)]), cells=cells)

    def distributions(self, rated: Sparse, owners: Ints, places: Ints) -> Floats:
        """Predict item `places[i]` for row `owners[i]` of `rated`."""
        posterior, factors = self.posterior(rated), self.factors
        stacked = model_of(self.model).parameters.factors
        keys = np.append(rated.rows() * len(factors) + rated.variables(), np.iinfo(np.int64).max)
        order, cells = np.argsort(keys), np.append(rated.cells, 0)
        result = np.tile(self.overall, (len(places), 1))
        known = np.flatnonzero(places >= 0)
        for batch in np.array_split(known, len(known) * factors[0].size // _BATCH_NUMBERS + 1):
            classes, wanted = posterior[owners[batch]], owners[batch] * len(factors) + places[batch]
            found = order[np.searchsorted(keys, wanted, sorter=order)]
            # A rating that was trained on is no evidence for itself.
            trained = keys[found] == wanted
            classes[trained] /= np.maximum(stacked[cells[found[trained]]], 1e-300)
            if rated.implied:
                unbought = ~trained & is_observed(rated)[owners[batch]]
                classes[unbought] /= np.maximum(factors[places[batch][unbought], 0], 1e-300)
            chances = np.einsum("prf,pf->pr", factors[places[batch]], classes)
            result[batch] = chances / chances.sum(axis=1, keepdims=True)
        return result


def nearest(scale: Variable, values: Floats) -> Ints:
    """Find the nearest level of a scale to each value."""
    points = scale.numbers()
    return np.searchsorted((points[:-1] + points[1:]) / 2, values, side="right")


class Ids:
    """The ids of the users or of the items. A number may come as text, and the reverse."""

    def __init__(self, ids: Sequence[Label], what: str) -> None:
        self._places, self._what = {key(each): place for place, each in enumerate(ids)}, what

    @cached_property
    def _numerals(self) -> dict[Hashable, str]:
        return numerals(self._places)

    def _retyped(self, label: Label) -> int:
        other = key(from_text(label)) if isinstance(label, str) else self._numerals.get(key(label))
        return self._places.get(other, -1)

    def find(self, ids: Column) -> Ints:
        """Find each id's place, or -1."""
        labels = ids.labels.tolist()
        known = self._places
        places = [known[k] if (k := key(x)) in known else self._retyped(x) for x in labels]
        found = np.array([-1, *places])[ids.index]
        if len(found) and (found < 0).all():
            warn(
                f"None of the {self._what} ({listing(ids.labels[ids.used()].tolist(), 3)}) was in "
                "training, so the answer is not specific to them. Known ones are "
                f"{listing(self._places, 3)}."
            )
        return np.asarray(found)
