"""A survey's design."""

from collections.abc import Hashable
from dataclasses import astuple, dataclass
from typing import Any

from fastpmf._base.errors import InputError, InputTypeError
from fastpmf._schema.labels import Name


@dataclass(frozen=True)
class Design:
    """How a survey was sampled, as the names of columns, which are then not modelled.

    Clusters are taken to be drawn with replacement, which is the usual, slightly cautious, choice.

    Parameters
    ----------
    weight : name, optional
        The column of sampling weights. They are scaled to sum to the number of rows. Without it,
        all rows weigh the same.
    strata : name, optional
        The column of strata. Without it, there is one stratum.
    cluster : name, optional
        The column of primary sampling units, numbered within their strata or across them. Without
        it, each row is its own.

    Raises
    ------
    TypeError
        If it is given a column's values instead of its name.

    Examples
    --------
    >>> import fastpmf
    >>> table = {"smokes": ["no", "yes", "no", "yes"], "w": [300.0, 100.0, 450.0, 150.0]}
    >>> model = fastpmf.fit(table, 1, smoothing=0, design=fastpmf.Design(weight="w"))
    >>> model.marginal("smokes")
    array([0.75, 0.25])
    """

    weight: Name | None = None
    strata: Name | None = None
    cluster: Name | None = None

    def __post_init__(self) -> None:
        for part, name in vars(self).items():
            if not isinstance(name, Hashable) or hasattr(name, "shape"):
                raise InputTypeError(
                    f"A design's {part} is a column's name. Add the values to the table as one."
                )


def columns_of(design: Design | None) -> tuple[Name, ...]:
    """List the columns that a design names."""
    return () if design is None else tuple(name for name in astuple(design) if name is not None)


def check_design(design: Any) -> Design | None:
    """Check the argument `design`."""
    if design is not None and not isinstance(design, Design):
        raise InputTypeError(f"design must be a fastpmf.Design, not {design!r}.")
    return design


def weight_of(design: Design | None, sample_weight: Any) -> Any:
    """Return what weighs the rows: the design's column, or else the frequencies."""
    if design is None:
        return sample_weight
    if sample_weight is not None:
        raise InputError(
            "A design has one row per respondent, so it takes no frequencies. Leave sample_weight "
            "out, and name any sampling weights in Design(weight=...)."
        )
    return design.weight
