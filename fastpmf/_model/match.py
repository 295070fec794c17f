"""How well a model matches the tables that it was fitted to."""

from dataclasses import dataclass

from fastpmf._schema.labels import Name


@dataclass(frozen=True)
class TableMatch:
    """Each figure is the share of a table's counts that would have to move to match the model.

    Beside each stands what sampling and noise would give if the model were the truth.
    """

    n_tables: int
    mean: float
    mean_by_chance: float
    # The table that is furthest beyond chance.
    names: tuple[Name, ...]
    worst: float
    worst_by_chance: float
