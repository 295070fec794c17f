"""What `fit_many` returns: a mapping of models, which also answer and save together."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, counted, listing
from fastpmf._io.files.archive import File, write_archive
from fastpmf._model.many.file import write_models
from fastpmf._model.many.queries import Query, answer_by_group
from fastpmf._schema.labels import Array, Name


class Models(Mapping[Any, Any]):
    """Maps each table's key or group's label to its `JointPMF`, or to the error of its fit.

    The queries take a table that has the `by` columns, and answer each row by its group's model.
    Their other arguments are those of the `JointPMF` method of the same name.

    Attributes
    ----------
    by : name, list of names or None
        The columns whose labels made the groups.
    """

    def __init__(self, models: Mapping[Any, Any], by: Any, has_given_rank: bool) -> None:
        self._models, self.by, self._has_given_rank = models, by, has_given_rank

    def __getitem__(self, key: Any) -> Any:
        return self._models[key]

    def __contains__(self, key: object) -> bool:
        return key in self._models

    def __iter__(self) -> Iterator[Any]:
        return iter(self._models)

    def __len__(self) -> int:
        return len(self._models)

    def __reduce__(self) -> tuple[Callable[..., "Models"], tuple[Any, ...]]:
        return Models, (dict(self), self.by, self._has_given_rank)

    def __repr__(self) -> str:
        by = "" if self.by is None else f" by {self.by!r}"
        return f"<{counted(len(self), 'model')}{by}: {listing(self)}>"

    def log_prob(
        self,
        data: Any,
        *,
        density: bool = False,
        unknown: str = "warn",
        n_threads: int | None = None,
    ) -> Floats:
        """Compute the log-probability of each row's observed cells, given its group."""
        return self._answer(data, Query("log_prob", (), unknown, n_threads, bool(density)))

    def posterior(
        self, data: Any, *, unknown: str = "warn", n_threads: int | None = None
    ) -> Floats:
        """Compute each row's distribution over its own group's classes."""
        if not self._has_given_rank:
            raise InputError(
                "These models chose their own ranks, so their classes do not line up. Give "
                "fit_many a rank, or ask one model, as models[key].posterior(rows)."
            )
        return self._answer(data, Query("posterior", (), unknown, n_threads))

    def predict_proba(
        self, data: Any, target: Name, *, unknown: str = "warn", n_threads: int | None = None
    ) -> Floats:
        """Compute one variable's distribution, over the levels that the rows' groups share."""
        return self._answer(data, Query("predict_proba", (target,), unknown, n_threads))

    def predict(
        self, data: Any, target: Name, *, unknown: str = "warn", n_threads: int | None = None
    ) -> Array:
        """Find one variable's most probable label, given the rest of each row."""
        return self._answer(data, Query("predict", (target,), unknown, n_threads))

    def expect(
        self, data: Any, target: Name, *, unknown: str = "warn", n_threads: int | None = None
    ) -> Floats:
        """Compute a number's mean, given the rest of each row."""
        return self._answer(data, Query("expect", (target,), unknown, n_threads))

    def save(self, file: File) -> None:
        """Write all the models, and the errors of failed fits, as one `.npz` for `fastpmf.load`."""
        write_archive(file, "models", *write_models(self, self.by, self._has_given_rank))

    def _answer(self, data: Any, query: Query) -> Array:
        if self.by is None:
            raise InputError(
                "These models came from separate tables, so no column says which one a row needs. "
                "Ask one, as models[key].log_prob(rows), or fit one table with by."
            )
        return np.asarray(answer_by_group(self, self.by, data, query))
