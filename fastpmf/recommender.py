"""Predict ratings and recommend items. Users are rows, and items are variables."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats, Ints, check_choice, check_integer
from fastpmf._base.errors import InputError, listing, warn
from fastpmf._files.archive import File, read_archive, write_archive
from fastpmf._fit.api import fit
from fastpmf._model import queries
from fastpmf._model.pmf import JointPMF, model_of, pack, unpack
from fastpmf._rows.blocks import Sparse, is_observed
from fastpmf._schema import guesses
from fastpmf._schema.binning import bin_by_quantiles
from fastpmf._schema.labels import Label, key
from fastpmf._schema.schema import Schema, Variable, check_names
from fastpmf._schema.schema_json import read_label, write_label
from fastpmf._tables.columns import Column, as_column
from fastpmf._tables.encode import check_shape
from fastpmf._tables.encoded import Encoded
from fastpmf._tables.entries import identify
from fastpmf._tables.observations import Observations, unwrap_observations
from fastpmf._tables.tables import from_columns

__all__ = ["Recommender"]

_BATCH_NUMBERS = 2**20


class Recommender:
    """A recommender on ratings of any numeric scale, or on purchases, with any ids.

    An unknown user gets each item's marginal, and an unknown item that of all ratings.

    Parameters
    ----------
    **fit_options
        Passed to `fastpmf.fit`. Here `validation` is `(users, items, ratings)`: held-out
        ratings by the same users.
    """

    def __init__(self, **fit_options: Any) -> None:
        self._options = fit_options
        self._fitted: _Fitted | None = None

    def fit(
        self, users: Any, items: Any, ratings: Any = None, *, duplicates: str = "error"
    ) -> Self:
        """Learn from ratings, or without them, from who bought or clicked what.

        Parameters
        ----------
        users, items : sequence
            One entry per rating or purchase.
        ratings : sequence, optional
            Over 32 distinct ratings are cut into ten bins. With none, each item is a variable
            that is 1 for its buyers and 0 for everyone else.
        duplicates : {"error", "last", "warn"}, default "error"
            As in `Observations.from_long`. A purchase may always be repeated.

        Returns
        -------
        Recommender
            Itself.
        """
        check_choice("duplicates", duplicates, ("error", "last", "warn"))
        if ratings is None:
            bought = _observe_purchases(users, items)
            model = fit(bought, **_for_purchases(self._options))
            self._fitted = _Fitted(model, bought.ids().tolist(), bought.block.sparse())
            return self

        data, scale = _observe(users, items, ratings, None, duplicates)
        if len(scale.labels) == 1:
            warn(
                f"Every rating is {scale.labels[0]}, so no item can be told from another. For "
                "purchases or clicks, leave the ratings out: fit(users, items)."
            )
        options = dict(self._options)
        if isinstance(held := options.get("validation"), tuple | list):
            if len(held) != 3:
                raise InputError("validation must be three sequences: (users, items, ratings).")
            options["validation"] = _observe(held[0], held[1], held[2], scale, duplicates)[0]
        rated = unwrap_observations(data).block.sparse()
        self._fitted = _Fitted(fit(data, **options), data.row_ids.tolist(), rated)
        return self

    @property
    def model(self) -> JointPMF:
        """The fitted model."""
        return self._state.model

    @property
    def scale(self) -> Floats:
        """The possible ratings, in the order of `predict_proba`; 0 and 1 for purchases."""
        return self._state.scale.numbers()

    def predict_proba(self, users: Any, items: Any) -> Floats:
        """Compute the distribution of each rating, given the user's other ratings.

        Parameters
        ----------
        users : sequence or mapping
            One user per item, or a new user's `{item: rating}` for all items.
        items : sequence
            The items.

        Returns
        -------
        ndarray of shape (pairs, ratings)
            In the order of `scale`.
        """
        state = self._state
        if isinstance(users, Mapping):
            places = _find(as_column(items, "items"), state.items, "items")
            return state.distributions(state.new_user(users), np.zeros_like(places), places)
        table = from_columns({"users": users, "items": items})
        known = _find(table.column("users"), state.users, "users")
        rows, owners = np.unique(known, return_inverse=True)
        return state.distributions(
            state.rated.take(rows), owners, _find(table.column("items"), state.items, "items")
        )

    def predict(self, users: Any, items: Any) -> Floats:
        """Compute the mean of each rating, given the user's other ratings.

        Parameters
        ----------
        users, items
            As in `predict_proba`.

        Returns
        -------
        ndarray of shape (pairs,)
        """
        return self.predict_proba(users, items) @ self.scale

    def recommend(self, user: Any, n: int = 10, *, by: str = "rating") -> list[Label]:
        """List the best items that a user has not rated.

        Parameters
        ----------
        user : id or mapping
            A known user, or a new one's `{item: rating}`, which needs no refit. For
            purchases, the rating of what was bought is 1.
        n : int, default 10
            How many items, at most.
        by : {"rating", "likes"}, default "rating"
            "rating" is the predicted rating less its standard error, so that a few votes
            cannot put an item on top. "likes" is the item's popularity times the chance of
            a rating above the overall mean, which better predicts what the user will pick.
            Purchases are ranked by their chance either way.

        Returns
        -------
        list
            Item ids, best first.
        """
        state, scale = self._state, self.scale
        check_choice("by", by, ("rating", "likes"))
        if isinstance(user, Mapping):
            rated = state.new_user(user)
        else:
            rated = state.rated.take(_find(as_column([user], "user"), state.users, "users"))
        chances = state.factors @ state.posterior(rated)[0]
        mean = state.overall @ scale
        if rated.implied:
            scores = chances @ scale
        elif by == "rating":
            spread = np.sqrt(state.overall @ (scale - mean) ** 2)
            scores = chances @ scale - spread / np.sqrt(np.maximum(state.popularity, 1))
        else:
            scores = state.popularity * (chances @ (scale >= mean))
        order = np.argsort(-scores, kind="stable")
        best = order[~np.isin(order, rated.variables())][: check_integer("n", n, 0)]
        return [state.model.variables[place] for place in best]

    def save(self, file: File) -> None:
        """Write the model and the users' ratings as one `.npz`, without the fit options.

        Parameters
        ----------
        file : path or binary file
            As in `JointPMF.save`.
        """
        state = self._state
        header, arrays = pack(state.model)
        header["users"] = [write_label(user) for user in state.user_ids]
        header["purchases"] = state.rated.implied
        arrays["bounds"] = state.rated.bounds[:-1].astype(np.float64)
        arrays["cells"] = state.rated.cells.astype(np.float64)
        write_archive(file, "recommender", header, arrays)

    @classmethod
    def load(cls, file: File) -> Self:
        """Read a recommender that `save` wrote.

        Parameters
        ----------
        file : path or binary file
            The saved recommender.

        Returns
        -------
        Recommender
        """
        with read_archive(file, "recommender") as (header, arrays):
            model = unpack(header, arrays)
            users = check_names(map(read_label, header["users"]))
            purchases = bool(header.get("purchases"))
            bounds, cells, schema = arrays["bounds"], arrays["cells"], model_of(model).schema
            if not (
                bounds.shape == (len(users) + 1,)
                and cells.shape == (bounds[-1],)
                and bounds[0] == 0
                and (np.diff(bounds) >= 0).all()
                and ((cells >= 0) & (cells < schema.offsets[-1])).all()
                and len({variable.labels for variable in schema}) == 1
                and schema.variables[0].numeric
                and (not purchases or (schema.variables[0].labels == (0, 1) and (cells % 2).all()))
            ):
                raise ValueError("its ratings do not match its users and items")
        loaded = cls()
        rated = Sparse(
            schema.offsets, bounds.astype(np.int64), cells.astype(np.uint32), None, purchases
        )
        loaded._fitted = _Fitted(model, list(users), rated)
        return loaded

    @property
    def _state(self) -> "_Fitted":
        if self._fitted is None:
            raise InputError("This Recommender is not fitted yet. Call fit(users, items, ratings).")
        return self._fitted


def known_users(recommender: Recommender) -> list[Label]:
    """List the users whose ratings a recommender was fitted on."""
    return recommender._state.user_ids  # noqa: SLF001


class _Fitted:
    """A model whose items all have the same levels, and who rated what."""

    def __init__(self, model: JointPMF, user_ids: list[Label], rated: Sparse) -> None:
        self.model, self.user_ids = model, user_ids
        # One more row, with no ratings, is where an unknown user's -1 leads.
        self.rated = replace(rated, bounds=np.append(rated.bounds, rated.n_cells))
        self.users = {key(user): row for row, user in enumerate(user_ids)}
        self.items = {key(item): place for place, item in enumerate(model.variables)}
        self.scale = model_of(model).schema.variables[0]
        counts = np.bincount(rated.cells, minlength=rated.offsets[-1]).reshape(len(self.items), -1)
        self.popularity = counts.sum(axis=1)
        if rated.implied:
            counts[:, 0] = len(user_ids) - self.popularity
        self.overall = counts.sum(axis=0) / max(counts.sum(), 1)

    @property
    def factors(self) -> Floats:
        """Items by ratings by classes."""
        return model_of(self.model).parameters.factors.reshape(len(self.items), -1, self.model.rank)

    def posterior(self, rated: Sparse) -> Floats:
        posterior = queries.read_out(rated, model_of(self.model).parameters, 1, np.asarray)
        # Nothing is known of such a user, which is not the same as having bought nothing.
        posterior[~is_observed(rated)] = self.model.weights
        return posterior

    def new_user(self, ratings: Mapping[Label, Any]) -> Sparse:
        """Encode one user, with each rating at the nearest on the scale."""
        places = _find(as_column(list(ratings), "items"), self.items, "items")
        values = as_column(list(ratings.values()), "ratings").numbers("Ratings")
        known = (places >= 0) & ~np.isnan(values)
        levels = _nearest(self.scale, values[known])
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


def _observe(
    users: Any, items: Any, ratings: Any, scale: Variable | None, duplicates: str
) -> tuple[Observations, Variable]:
    """Encode ratings with every item on one scale, which is learnt if it is not given."""
    table = from_columns({"users": users, "items": items, "ratings": ratings})
    column = table.column("ratings")
    values = column.numbers("Ratings")
    rated = np.flatnonzero(~np.isnan(values))
    if not len(rated) or np.isinf(values).any():
        raise InputError("Ratings must be finite numbers, and there must be at least one.")
    if scale is None:
        labels, counts = column.labels[column.used()], column.counts()[column.used()]
        scale = Variable("ratings", tuple(labels.tolist()))
        if guesses.needs_bins(labels):
            warn(f"There are {len(labels):,} distinct ratings, so they are binned by quantiles.")
            medians = bin_by_quantiles("ratings", labels, counts, *policy.BINS["free"]).labels
            scale = Variable("ratings", medians)
    snapped = Column(scale.array, (_nearest(scale, values[rated]) + 1).astype(np.uint32))
    ids = table.column("users").take(rated), table.column("items").take(rated)
    return Observations.from_long(*ids, snapped, levels=scale.labels, duplicates=duplicates), scale


def _observe_purchases(users: Any, items: Any) -> Encoded:
    """Encode who bought what, listing only the purchases."""
    table = from_columns({"users": users, "items": items})
    check_shape(table.n_rows, 1)
    user_ids, rows = identify(table.column("users"), "user")
    names, places = identify(table.column("items"), "item")
    rows, places = np.divmod(np.unique(rows * len(names) + places), len(names))
    schema = Schema(Variable(name, (0, 1), declared=True) for name in names.tolist())
    bought = Sparse.from_entries(schema.offsets, len(user_ids), rows, schema.offsets[places] + 1)
    return Encoded(schema, replace(bought, implied=True), user_ids)


def _for_purchases(options: dict[str, Any]) -> dict[str, Any]:
    """Keep to what needs neither pairs nor a search, which would read "not bought" as a gap."""
    given = {name: value for name, value in options.items() if not _is_default(value)}
    if given.pop("validation", None) is not None:
        warn("validation is not used, since purchases leave nothing to choose.")
    chosen = {"init": "svd", "smoothing": policy.MARGINAL_SMOOTHING, **given}
    is_random = chosen["init"] == "random" and "rank" in given
    if (
        chosen.get("method", "em") != "em"
        or chosen.get("prior") == "shared"
        or (isinstance(chosen["init"], str) and chosen["init"] != "svd" and not is_random)
    ):
        raise InputError(
            "Purchases are fitted by EM with the marginal prior, from init='svd' or, with a rank, "
            "'random'. Leave method, prior and init out."
        )
    return {**options, "validation": None, **chosen}


def _is_default(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == "auto")


def _nearest(scale: Variable, values: Floats) -> Ints:
    points = scale.numbers()
    return np.searchsorted((points[:-1] + points[1:]) / 2, values, side="right")


def _find(ids: Column, places: Mapping[Any, int], what: str) -> Ints:
    """Find each id's place, or -1."""
    found = np.array([-1, *(places.get(key(label), -1) for label in ids.labels.tolist())])[
        ids.index
    ]
    if len(found) and (found < 0).all():
        warn(
            f"None of the {what} ({listing(ids.labels[ids.used()].tolist(), 3)}) was in training, "
            f"so the answer is not specific to them. Known ones are {listing(places, 3)}: check "
            "that the ids have the same type."
        )
    return np.asarray(found)
