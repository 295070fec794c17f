"""A survey's design."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastpmf._base.errors import InputError, InputTypeError, option
from fastpmf._schema.labels import Label, Name


class Condition(NamedTuple):
    """That a column holds one of some labels, or a number within one of some spans."""

    name: Name
    labels: tuple[Label, ...]
    spans: tuple[tuple[float, float], ...]

    def __str__(self) -> str:
        spans = (_span_text(low, high) for low, high in self.spans)
        return f"{self.name} is {' or '.join([*map(str, self.labels), *spans])}"


def _span_text(low: float, high: float) -> str:
    if math.isinf(low):
        return f"{high:.10g} or less"
    if math.isinf(high):
        return f"{low:.10g} or more"
    return f"{low:.10g} to {high:.10g}"


@dataclass(frozen=True)
class Where:
    """A domain as the command line gives it: the rows that meet all these conditions."""

    conditions: tuple[Condition, ...]

    def __str__(self) -> str:
        return ", and ".join(map(str, self.conditions))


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
    domain : name, optional
        A column that is true for the subpopulation to study, and false elsewhere. Keep all the
        rows: the others get no weight, but their clusters still count in the errors.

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
    domain: Name | None = None

    def __post_init__(self) -> None:
        for part, name in vars(self).items():
            if not isinstance(name, Hashable) or hasattr(name, "shape"):
                raise InputTypeError(
                    f"A design's {part} is a column's name. Add the values to the table as one."
                )


def columns_of(design: Design | None) -> tuple[Name, ...]:
    """List the columns that a design names."""
    if design is None:
        return ()
    names = design.weight, design.strata, design.cluster, *domain_columns(design.domain)
    return tuple(name for name in names if name is not None)


def domain_columns(domain: Name | Where | None) -> tuple[Name, ...]:
    """List the columns that say which rows are in a domain."""
    if isinstance(domain, Where):
        return tuple(each.name for each in domain.conditions)
    return () if domain is None else (domain,)


def describe_part(part: Name | Where) -> str:
    """Write one of a design's fields for a reader."""
    return f"where {part}" if isinstance(part, Where) else repr(part)


def check_design(design: Any) -> Design | None:
    """Check the argument `design`."""
    if design is not None and not isinstance(design, Design):
        raise InputTypeError(f"design must be a fastpmf.Design, not {design!r}.")
    return design


def weight_of(design: Design | None, sample_weight: Any) -> Any:
    """Return what weighs the rows: the design's column, or else `sample_weight`."""
    if design is None:
        return sample_weight
    if sample_weight is not None:
        raise InputError(
            "A design brings its own weights, and takes no others. Leave sample_weight "
            "out, and name any sampling weights in "
            + option("design_weight", "Design(weight=...)")
            + "."
        )
    return design.weight
