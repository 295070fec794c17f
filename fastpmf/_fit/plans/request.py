"""What a user asked of `fit`."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from fastpmf._model.model import Model
from fastpmf._model.pmf import wrap
from fastpmf._parts.assign_groups import Groups
from fastpmf._parts.assign_shapes import ShapesArgument
from fastpmf._schema.binning import Bins
from fastpmf._schema.design import Design
from fastpmf._schema.labels import Name

# The arguments of `fit` in which the base of a finish may differ from its model.
FINISH_BASE = (
    "rank",
    "smoothing",
    "prior",
    "n_average",
    "init",
    "max_iter",
    "tol",
    "dependent",
    "shapes",
)


class Choices(NamedTuple):
    """The part of a request that a search on held-out data can decide."""

    rank: int
    smoothing: float
    prior: str
    n_average: int


@dataclass(frozen=True)
class Request:
    """The arguments of `fit` of the same names. None stands for "auto"."""

    rank: int | None = None
    method: str = "auto"
    init: str | Model = "auto"
    n_init: int | None = None
    smoothing: float | None = None
    prior: str | None = None
    n_average: int | None = None
    max_iter: int | None = None
    tol: float | None = None
    split: tuple[Name, ...] | None = None
    blocks: str = "joint"
    pair_weights: str | None = None
    max_triples: int | None = None
    seed: int = 0
    bins: Bins = None
    shapes: ShapesArgument = None
    # With None, a warm start keeps its model's. Any other fit has free variances and no groups.
    variances: str | None = None
    dependent: Groups | Literal["auto"] | None = None
    # Here None means no finish, as it does in `fit`. A mapping is a "penalty" with its own base.
    finish: float | Mapping[str, Any] | Literal["auto"] | None = "auto"
    target: Name | None = None
    design: Design | None = None
    skipped: tuple[Name, ...] = ()

    @property
    def choices(self) -> Choices:
        """The choices, with the plainest for any that is open."""
        return Choices(
            self.rank or 1, self.smoothing or 0.0, self.prior or "marginal", self.n_average or 1
        )

    @property
    def groups(self) -> Groups:
        """The groups that are named."""
        return self.dependent if isinstance(self.dependent, tuple) else ()

    @property
    def is_open(self) -> bool:
        """Whether the user left it to us to find the best predictor."""
        return self.rank is None and self.method == "auto" and self.smoothing != 0

    @property
    def has_finish(self) -> bool:
        """Whether a finish is asked for, and not only allowed."""
        return self.finish not in (None, "auto")

    def deciding(self, choices: Choices) -> "Request":
        """Return this request with its choices made."""
        return replace(self, **choices._asdict())

    def as_arguments(self) -> dict[str, Any]:
        """Return the arguments that ask this of `fit`."""
        optional = "max_iter", "tol", "split", "max_triples", "finish", "dependent"
        init = wrap(self.init) if isinstance(self.init, Model) else self.init
        return {
            name: "auto" if value is None and name not in optional else value
            for name, value in {
                **vars(self),
                "init": init,
                "variances": self.variances or "free",
            }.items()
            if name not in ("target", "design") or value is not None
            if name != "skipped" or value
        }
