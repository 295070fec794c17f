"""Predict ratings and recommend items. Users are rows, and items are variables."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from fastpmf._base.checks import Floats, check_choice, check_integer
from fastpmf._base.errors import InputError, InputTypeError, listing, warn
from fastpmf._fit.api import fit
from fastpmf._io.files.archive import File, read_archive, write_archive
from fastpmf._io.tables.columns import as_column
from fastpmf._io.tables.observations import unwrap_observations
from fastpmf._io.tables.tables import from_columns
from fastpmf._model.pmf import JointPMF, model_of, pack, unpack
from fastpmf._rows.blocks import Sparse
from fastpmf._schema.labels import Label
from fastpmf._schema.schema import check_names
from fastpmf._schema.schema_json import read_label, write_label
from fastpmf.recommender._fitted import Fitted
from fastpmf.recommender._lists import for_purchases, observe_purchases, observe_ratings

__all__ = ["Recommender"]


class Recommender:
    """A recommender on ratings of any numeric scale, or on purchases, with any ids.

    An unknown user gets each item's marginal, and an unknown item that of all ratings.

    Parameters
    ----------
    **fit_options
        Keywords of `fastpmf.fit`, such as `rank` and `seed`. Here `validation` is
        `(users, items, ratings)`: held-out ratings by the same users.

    Attributes
    ----------
    model : JointPMF
        The fitted model, with one variable for each item.
    scale : ndarray
        The possible ratings, in the order of `predict_proba`; 0 and 1 for purchases.

    Examples
    --------
    >>> from fastpmf.recommender import Recommender
    >>> cells = [(u, i) for u in range(60) for i in range(6) if (u + i) % 3]
    >>> users, items = zip(*cells)
    >>> stars = [1 if (u + i) % 2 else 5 for u, i in cells]  # Even users like even items.
    >>> recommender = Recommender(rank=2).fit(users, items, stars)
    >>> recommender.recommend(0, 1)
    [0]
    >>> recommender.predict([0, 0], [0, 3]).round()
    array([5., 1.])
    """

    def __init__(self, **fit_options: Any) -> None:
        self._options = fit_options
        self._fitted: Fitted | None = None

    def fit(
        self, users: Any, items: Any, ratings: Any = None, *, duplicates: str = "error"
    ) -> Self:
        """Learn from ratings, or without them, from who bought or clicked what.

        Parameters
        ----------
        users : sequence
            The user's id, for each rating or purchase.
        items : sequence
            The item's id, for each rating or purchase.
        ratings : sequence, optional
            Numbers, of which over 32 distinct ones are cut into ten bins. With none, each item is
            a variable that is 1 for its buyers and 0 for everyone else.
        duplicates : {"error", "last", "warn"}, default "error"
            What a user's second rating of an item gets: an error, or the last one counts,
            silently or with a warning. A purchase may always be repeated.

        Returns
        -------
        Recommender
            Itself.

        Raises
        ------
        ValueError
            If the sequences differ in length, or a rating is infinite or repeated.

        Examples
        --------
        >>> from fastpmf.recommender import Recommender
        >>> cells = [(u, i) for u in range(60) for i in range(6) if (u + i) % 3]
        >>> users, items = zip(*cells)
        >>> stars = [1 if (u + i) % 2 else 5 for u, i in cells]  # Even users like even items.
        >>> Recommender(rank=2).fit(users, items, stars).scale
        array([1., 5.])

        Without ratings, each pair is a purchase:

        >>> bought = [(u, i) for u, i in cells if (u + i) % 2 == 0]
        >>> Recommender().fit(*zip(*bought)).scale
        array([0., 1.])
        """
        check_choice("duplicates", duplicates, ("error", "last", "warn"))
        if ratings is None:
            bought = observe_purchases(users, items)
            model = fit(bought, **for_purchases(self._options))
            self._fitted = Fitted(model, bought.ids().tolist(), bought.block.sparse())
            return self

        data, scale = observe_ratings(users, items, ratings, None, duplicates)
        if len(scale.labels) == 1:
            warn(
                f"Every rating is {scale.labels[0]}, so no item can be told from another. For "
                "purchases or clicks, leave the ratings out: fit(users, items)."
            )
        options = dict(self._options)
        if isinstance(held := options.get("validation"), tuple | list):
            if len(held) != 3:
                raise InputError("validation must be three sequences: (users, items, ratings).")
            options["validation"] = observe_ratings(held[0], held[1], held[2], scale, duplicates)[0]
        rated = unwrap_observations(data).block.sparse()
        self._fitted = Fitted(fit(data, **options), data.row_ids.tolist(), rated)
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
            The items whose ratings are wanted.

        Returns
        -------
        ndarray of shape (pairs, ratings)
            In the order of `scale`.

        Examples
        --------
        >>> from fastpmf.recommender import Recommender
        >>> cells = [(u, i) for u in range(60) for i in range(6) if (u + i) % 3]
        >>> users, items = zip(*cells)
        >>> stars = [1 if (u + i) % 2 else 5 for u, i in cells]  # Even users like even items.
        >>> recommender = Recommender(rank=2).fit(users, items, stars)
        >>> recommender.scale
        array([1., 5.])
        >>> recommender.predict_proba([0, 1], [0, 0]).round()
        array([[0., 1.],
               [1., 0.]])
        """
        state = self._state
        if isinstance(users, Mapping):
            places = state.items.find(as_column(items, "items"))
            return state.distributions(state.new_user(users), np.zeros_like(places), places)
        table = from_columns({"users": users, "items": items})
        known = state.users.find(table.column("users"))
        rows, owners = np.unique(known, return_inverse=True)
        places = state.items.find(table.column("items"))
        return state.distributions(state.rated.take(rows), owners, places)

    def predict(self, users: Any, items: Any) -> Floats:
        """Compute the mean of each rating, given the user's other ratings.

        Parameters
        ----------
        users : sequence or mapping
            One user per item, or a new user's `{item: rating}` for all items.
        items : sequence
            The items whose ratings are wanted.

        Returns
        -------
        ndarray of shape (pairs,)
            For purchases, the chance of each.

        Examples
        --------
        >>> from fastpmf.recommender import Recommender
        >>> cells = [(u, i) for u in range(60) for i in range(6) if (u + i) % 3]
        >>> users, items = zip(*cells)
        >>> stars = [1 if (u + i) % 2 else 5 for u, i in cells]  # Even users like even items.
        >>> recommender = Recommender(rank=2).fit(users, items, stars)
        >>> recommender.predict([0, 1], [0, 0]).round()
        array([5., 1.])
        >>> recommender.predict({1: 5, 2: 1}, [3, 4]).round()  # A new user.
        array([5., 1.])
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

        See Also
        --------
        recommend_many : The lists of many users at once.

        Examples
        --------
        >>> from fastpmf.recommender import Recommender
        >>> cells = [(u, i) for u in range(60) for i in range(6) if (u + i) % 3]
        >>> users, items = zip(*cells)
        >>> stars = [1 if (u + i) % 2 else 5 for u, i in cells]  # Even users like even items.
        >>> recommender = Recommender(rank=2).fit(users, items, stars)
        >>> recommender.recommend(0, 2)  # User 0 has rated all but two items.
        [0, 3]
        >>> sorted(recommender.recommend({1: 5, 2: 1}, 2))  # A new user.
        [3, 5]
        """
        return self.recommend_many([user], n, by=by)[0]

    def recommend_many(self, users: Any, n: int = 10, *, by: str = "rating") -> list[list[Label]]:
        """List the best items for many users, far faster than one at a time.

        Parameters
        ----------
        users : sequence
            Each is a known user's id, or a new one's `{item: rating}`.
        n : int, default 10
            How many items for each user, at most.
        by : {"rating", "likes"}, default "rating"
            Rank by the predicted rating less its standard error, or by the item's popularity
            times the chance of a rating above the overall mean. Purchases are ranked by their
            chance either way.

        Returns
        -------
        list of lists
            For each user, item ids, best first.

        Examples
        --------
        >>> from fastpmf.recommender import Recommender
        >>> cells = [(u, i) for u in range(60) for i in range(6) if (u + i) % 3]
        >>> users, items = zip(*cells)
        >>> stars = [1 if (u + i) % 2 else 5 for u, i in cells]  # Even users like even items.
        >>> recommender = Recommender(rank=2).fit(users, items, stars)
        >>> recommender.recommend_many([0, 3, {1: 5, 3: 5}], 1)
        [[0], [3], [5]]
        """
        state, n = self._state, check_integer("n", n, 0)
        check_choice("by", by, ("rating", "likes"))
        if isinstance(users, str | bytes | Mapping) or not isinstance(users, Iterable):
            raise InputTypeError(
                f"users must be a sequence, not {listing([users])}. For one, use recommend."
            )
        listed = users.to_pylist() if hasattr(users, "to_pylist") else list(users)
        return state.best_items(state.rows_of(listed), n, by)

    def save(self, file: File) -> None:
        """Write the model and the users' ratings as one `.npz`, without the fit options.

        Parameters
        ----------
        file : path or binary file
            Where to write. A path is used as given, and replaced only once the new file is whole.

        See Also
        --------
        load : Read it again.

        Examples
        --------
        >>> from fastpmf.recommender import Recommender
        >>> cells = [(u, i) for u in range(60) for i in range(6) if (u + i) % 3]
        >>> users, items = zip(*cells)
        >>> stars = [1 if (u + i) % 2 else 5 for u, i in cells]  # Even users like even items.
        >>> recommender = Recommender(rank=2).fit(users, items, stars)
        >>> recommender.save("recommender.npz")
        >>> Recommender.load("recommender.npz").recommend(0, 1)
        [0]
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

        Raises
        ------
        ValueError
            If the file is damaged, or holds no recommender.

        Examples
        --------
        >>> from fastpmf.recommender import Recommender
        >>> cells = [(u, i) for u in range(60) for i in range(6) if (u + i) % 3]
        >>> users, items = zip(*cells)
        >>> stars = [1 if (u + i) % 2 else 5 for u, i in cells]  # Even users like even items.
        >>> Recommender(rank=2).fit(users, items, stars).save("recommender.npz")
        >>> Recommender.load("recommender.npz").predict([0, 0], [0, 3]).round()
        array([5., 1.])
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
        loaded._fitted = Fitted(model, list(users), rated)
        return loaded

    @property
    def _state(self) -> "Fitted":
        if self._fitted is None:
            raise InputError("This Recommender is not fitted yet. Call fit(users, items, ratings).")
        return self._fitted


def known_users(recommender: Recommender) -> list[Label]:
    """List the users whose ratings a recommender was fitted on."""
    return recommender._state.user_ids  # noqa: SLF001


def is_of_purchases(recommender: Recommender) -> bool:
    """Return whether a recommender was fitted without ratings."""
    return recommender._state.rated.implied  # noqa: SLF001
