"""Several small tables of one form as one problem, so that each stage is one call for them all."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.threads import Pool
from fastpmf._rows.rows import Rows
from fastpmf._rows.small import SmallTables
from fastpmf._schema.schema import Schema
from fastpmf._solvers.problem import Problem, shares_of


class AloneError(Exception):
    """Something needs more than the kernel for small tables, and so one table at a time."""


class Batch(Problem):
    """The starts of the first table come first, then those of the second, and so on.

    All tables get the same plan, so in every other respect this is the first table's problem.
    """

    def __init__(self, schemas: Sequence[Schema], tables: SmallTables, pool: Pool) -> None:
        super().__init__(Rows.of_small(schemas[0], tables.take([0]), pool), pool)
        self.schemas, self.tables, self.n_tables = schemas, tables, len(schemas)

    def take(self, numbers: list[int]) -> "Batch":
        """Select tables, by their rising numbers."""
        if len(numbers) == self.n_tables:
            return self
        some = Batch([self.schemas[n] for n in numbers], self.tables.take(numbers), self.pool)
        some.table_shares = self.table_shares[numbers]
        return some

    @property
    def small(self) -> SmallTables:
        return self.tables

    @cached_property
    def table_shares(self) -> Floats:
        ones = np.ones((self.n_tables * self.n_sets, self.schema.offsets[-1] + 1, 1))
        sums = self.tables.e_step(ones) if self.n_sets > 1 else None
        counts = self.tables.level_counts if sums is None else sums.counts[:, :-1, 0]
        return shares_of(counts, self.schema).reshape(self.n_tables, self.n_sets, -1)
