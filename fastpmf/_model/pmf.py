"""`JointPMF`, the public face of a model: its attributes and its queries."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats, Seed, check_number, check_seed
from fastpmf._base.errors import InputError, InputTypeError
from fastpmf._io.files.archive import File, write_archive
from fastpmf._io.inputs.align import Aligner, query_table
from fastpmf._io.streams.cluster import map_tables
from fastpmf._io.streams.parts import is_dask
from fastpmf._io.tables.fill import fill
from fastpmf._io.tables.observations import Observations
from fastpmf._model import draws, handmade, html, impute, queries, saving, summary
from fastpmf._model.cells import cell_log_probs
from fastpmf._model.finished import Finished, Read
from fastpmf._model.marginal import condition, marginal
from fastpmf._model.model import Model
from fastpmf._model.moments import class_moments
from fastpmf._model.report import Report
from fastpmf._model.run_query import answer, rare_logs_of
from fastpmf._model.skips import SkippedGaps
from fastpmf._model.text import summarise
from fastpmf._schema.labels import Array, Label, Name
from fastpmf._schema.schema import ReadOnly, Schema, check_distinct
from fastpmf._schema.schema_json import read_schema, write_schema


class JointPMF:
    """A joint distribution of discrete variables that are independent given a hidden class.

    `P(z) = sum_f weights[f] * prod_n factors[n][z[n], f]`. The variables of each group in
    `dependent` have one joint distribution in each class, in place of their product. A model is
    immutable.

    Row queries take any rows that `fit` takes, or one `{name: label}` row. They match
    columns by name and values by label, and sum out what is missing. Files and streams are read a
    part at a time, and a Dask collection gets a lazy result.

    Parameters
    ----------
    weights : array of shape (rank,)
        The classes' probabilities, which sum to 1.
    factors : sequence or mapping of arrays of shape (levels, rank)
        Each variable's distribution within each class, so each column sums to 1.
    variables : sequence, optional
        The names. By default the keys of `factors`, or else of `levels`, or else 0, 1, ...
    levels : sequence or mapping, optional
        Each variable's labels; 0, 1, ... by default.

    Raises
    ------
    FastPMFError
        If the arrays are not distributions, or their shapes do not match each other or
        `levels`.

    See Also
    --------
    fastpmf.fit : Learn a model from data.
    fastpmf.load : Read a saved model.

    References
    ----------
    .. [1] Kargas, Sidiropoulos and Fu, "Tensors, Learning, and 'Kolmogorov Extension' for
       Finite-alphabet Random Vectors", arXiv 1712.00205.

    Examples
    --------
    >>> from fastpmf import JointPMF
    >>> model = JointPMF(
    ...     [0.6, 0.4],
    ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
    ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
    ... )
    >>> model.marginal("travel")
    array([0.46, 0.54])
    >>> model.posterior({"travel": "car"}).round(2)
    array([[0.33, 0.67]])
    >>> model.impute({"age": None, "travel": "car"})
    {'age': 'old', 'travel': 'car'}
    """

    _model: Model

    def __init__(
        self,
        weights: Any,
        factors: Any,
        *,
        variables: Sequence[Name] | None = None,
        levels: Any = None,
    ) -> None:
        self.__setstate__(handmade.build(weights, factors, variables, levels))

    def __getstate__(self) -> Model:
        return replace(self._model)  # This leaves behind what queries have cached.

    def __setstate__(self, model: Model) -> None:
        parameters = model.parameters.copy()
        parameters.array.flags.writeable = False
        vars(self)["_model"] = replace(model, parameters=parameters)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A JointPMF is immutable. Build a new one from changed arrays.")

    @property
    def weights(self) -> Floats:
        """The classes' probabilities, of shape (rank,)."""
        return self._model.weights

    @cached_property
    def factors(self) -> Mapping[Name, Floats]:
        """Each variable's distribution within each class, of shape (levels, rank)."""
        return ReadOnly({name: self._model.factor(name) for name in self.variables})

    @property
    def variables(self) -> tuple[Name, ...]:
        """The variables' names."""
        return self._model.schema.names

    @cached_property
    def levels(self) -> Mapping[Name, tuple[Label, ...]]:
        """Each variable's labels, in the order of its factor's rows."""
        return self._model.schema.levels()

    @cached_property
    def edges(self) -> Mapping[Name, tuple[Label, ...]]:
        """Each binned variable's inner edges. An edge is the last value of its bin."""
        binned = map(self._model.schema.__getitem__, self._model.schema.binned)
        return ReadOnly({variable.name: variable.written_edges() for variable in binned})

    @property
    def dependent(self) -> tuple[tuple[Name, ...], ...]:
        """The groups of variables that depend on each other within a class."""
        return self._model.schema.dependent

    @property
    def rank(self) -> int:
        """The number of classes."""
        return len(self.weights)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters, which shapes lower."""
        return self._model.n_parameters

    @property
    def report(self) -> Report | None:
        """What the fit did, or None for a model that `fit` did not make."""
        return self._model.report

    def __repr__(self) -> str:
        averaged = ", an average of fits" if self._model.n_members > 1 else ""
        return f"<{summary.headline(self._model)}{averaged}>"

    def __str__(self) -> str:
        return summarise(self._model)

    def _repr_html_(self) -> str:
        return html.fragment(self._model, most_variables=20)

    def log_prob(
        self,
        data: Any,
        *,
        density: bool = False,
        unknown: str = "warn",
        n_threads: int | None = None,
    ) -> Floats:
        """Compute the log-probability of each row's observed cells.

        Parameters
        ----------
        data : rows or mapping
            Any rows that `fit` takes, or one `{name: label}` row. Gaps and absent columns are
            summed out.
        density : bool, default False
            Score each binned number by a density in its own units, and not by its bin's
            probability. A value where training had none then scores low, as an anomaly should. A
            normal number has its density either way.
        unknown : {"warn", "ignore", "error", "rare"}, default "warn"
            A label unseen in training has the probability of half an observed cell: with a warning,
            or silently with "rare". "error" refuses it, and "ignore" sums it out. A binned number
            far outside its training range is as rare, but "ignore" gives it the outer bin. With no
            count of rows, rare is half of the variable's least positive share.
        n_threads : int, optional
            The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
            cores; on Dask, one for each part.

        Returns
        -------
        ndarray of shape (rows,)
            Natural logarithms, with minus infinity for an impossible row.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ... )
        >>> model.log_prob({"age": ["young", "old", None], "travel": ["bike"] * 3}).round(2)
        array([-0.95, -2.6 , -0.78])
        """
        query = partial(queries.log_prob, parameters=self._model.queried)
        schema = self._model.schema
        if density:
            self._check_densities()
            query = partial(queries.log_density, parameters=self._model.queried, schema=schema)
        return answer(schema, data, unknown, n_threads, query, (), self._rare_logs, bool(density))

    def cell_log_prob(
        self,
        data: Any,
        *,
        density: bool = False,
        unknown: str = "warn",
        n_threads: int | None = None,
    ) -> Floats:
        """Compute the log-probability of each cell, given the rest of its row.

        A row's lowest cell is the one to suspect. Each is what `predict_proba` gives its level.

        Parameters
        ----------
        data : rows or mapping
            Any rows that `fit` takes, or one `{name: label}` row.
        density : bool, default False
            Score each binned number by a density in its own units, and not by its bin's
            probability. A count then gets its own probability.
        unknown : {"warn", "ignore", "error", "rare"}, default "warn"
            A label unseen in training scores as rare, with a warning or quietly ("rare"). It is
            otherwise a gap ("ignore") or refused ("error").
        n_threads : int, optional
            The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
            cores; on Dask, one for each part.

        Returns
        -------
        ndarray of shape (rows, variables)
            In the order of `variables`, with NaN at each gap.

        See Also
        --------
        log_prob : The whole row's log-probability.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "cars": [[0.7, 0.1], [0.3, 0.5], [0.0, 0.4]]},
        ...     levels={"age": ["young", "old"], "cars": [0, 1, 2]},
        ... )
        >>> model.cell_log_prob({"age": ["young", None], "cars": [2, 2]}).round(2)
        array([[-1.61, -2.96],
               [  nan, -1.83]])
        """
        if density:
            self._check_densities()
        query = partial(cell_log_probs, model=self._model, density=bool(density))
        options = self._rare_logs, bool(density), True
        return answer(self._model.read_schema, data, unknown, n_threads, query, (), *options)

    def _check_densities(self) -> None:
        if any(v.edges is not None and v.contents is None for v in self._model.schema):
            raise InputError(
                "A first-format file did not keep what its bins held, so it has no densities. "
                "Fit the model again."
            )

    @cached_property
    def _rare_logs(self) -> Floats:
        return rare_logs_of(self._model)

    def posterior(
        self, data: Any, *, unknown: str = "warn", n_threads: int | None = None
    ) -> Floats:
        """Compute each row's distribution over the classes.

        Parameters
        ----------
        data : rows or mapping
            Any rows that `fit` takes, or one `{name: label}` row. Gaps and absent columns are
            summed out.
        unknown : {"warn", "ignore", "error", "rare"}, default "warn"
            A label unseen in training counts as a gap: with a warning, or silently with "ignore".
            "error" refuses it. "rare" is "ignore" that also covers a number far outside its
            training range.
        n_threads : int, optional
            The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
            cores; on Dask, one for each part.

        Returns
        -------
        ndarray of shape (rows, rank)
            Each row sums to 1. An impossible row gets `weights`, with a warning.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ... )
        >>> model.posterior({"age": ["old", None], "travel": ["car", "car"]}).round(2)
        array([[0.06, 0.94],
               [0.33, 0.67]])
        """
        query = partial(queries.posterior, parameters=self._model.queried)
        return answer(self._model.schema, data, unknown, n_threads, query)

    def predict_proba(
        self, data: Any, target: Name, *, unknown: str = "warn", n_threads: int | None = None
    ) -> Floats:
        """Compute one variable's distribution, given the rest of each row.

        Parameters
        ----------
        data : rows or mapping
            Any rows that `fit` takes, or one `{name: label}` row. Gaps and absent columns are
            summed out.
        target : name
            The variable to predict. Its own column is ignored.
        unknown : {"warn", "ignore", "error", "rare"}, default "warn"
            A label unseen in training counts as a gap: with a warning, or silently with "ignore".
            "error" refuses it. "rare" is "ignore" that also covers a number far outside its
            training range.
        n_threads : int, optional
            The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
            cores; on Dask, one for each part.

        Returns
        -------
        ndarray of shape (rows, levels)
            In the order of `levels[target]`.

        See Also
        --------
        predict : The most probable label.
        expect : The mean of a numeric variable.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ... )
        >>> model.levels["age"]
        ('young', 'old')
        >>> model.predict_proba({"travel": ["bike", "car"]}, "age").round(2)
        array([[0.84, 0.16],
               [0.43, 0.57]])
        """
        return self._from_chances(data, target, unknown, n_threads, np.asarray)

    def predict(
        self, data: Any, target: Name, *, unknown: str = "warn", n_threads: int | None = None
    ) -> Array:
        """Find one variable's most probable label, given the rest of each row.

        Parameters
        ----------
        data : rows or mapping
            Any rows that `fit` takes, or one `{name: label}` row. Gaps and absent columns are
            summed out.
        target : name
            The variable to predict. Its own column is ignored.
        unknown : {"warn", "ignore", "error", "rare"}, default "warn"
            A label unseen in training counts as a gap: with a warning, or silently with "ignore".
            "error" refuses it. "rare" is "ignore" that also covers a number far outside its
            training range.
        n_threads : int, optional
            The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
            cores; on Dask, one for each part.

        Returns
        -------
        ndarray of shape (rows,)
            Labels of the target. A tie goes to the first in `levels[target]`.

        See Also
        --------
        predict_proba : Every label's probability.
        impute : Fill the gaps of all variables at once.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ... )
        >>> model.predict({"travel": ["bike", "car"]}, "age").tolist()
        ['young', 'old']
        """
        likeliest = partial(queries.likeliest, self._model.schema[target])
        return self._from_chances(data, target, unknown, n_threads, likeliest)

    def expect(
        self, data: Any, target: Name, *, unknown: str = "warn", n_threads: int | None = None
    ) -> Floats:
        """Compute the mean of one variable with numeric labels, given the rest of each row.

        A bin counts as the mean of the training values in it. A count, a normal number and a
        number of a `dependent` group have the means that their distributions give.

        Parameters
        ----------
        data : rows or mapping
            Any rows that `fit` takes, or one `{name: label}` row. Gaps and absent columns are
            summed out.
        target : name
            The variable to predict. Its own column is ignored.
        unknown : {"warn", "ignore", "error", "rare"}, default "warn"
            A label unseen in training counts as a gap: with a warning, or silently with "ignore".
            "error" refuses it. "rare" is "ignore" that also covers a number far outside its
            training range.
        n_threads : int, optional
            The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
            cores; on Dask, one for each part.

        Returns
        -------
        ndarray of shape (rows,)
            The target's conditional means.

        Raises
        ------
        FastPMFError
            If the target's labels are not numbers.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "cars": [[0.7, 0.1], [0.3, 0.5], [0.0, 0.4]]},
        ...     levels={"age": ["young", "old"], "cars": [0, 1, 2]},
        ... )
        >>> model.expect({"age": ["young", "old"]}, "cars").round(2)
        array([0.43, 1.14])
        """
        schema, parameters = self._model.schema, self._model.queried
        values, place = schema[target].numbers(), schema.index(target)
        if finish := self._model.finish_for(place):
            found = self._from_finish(finish, data, unknown, n_threads, lambda each: each.mean())
        else:
            query = partial(queries.expect, parameters=parameters, target=place, values=values)
            found = answer(schema, data, unknown, n_threads, query, skip=(target,))
        return schema[target].answered(found)

    def quantile(
        self,
        data: Any,
        target: Name,
        q: Any,
        *,
        unknown: str = "warn",
        n_threads: int | None = None,
    ) -> Floats:
        """Compute a number's quantiles, given the rest of each row.

        Within a bin they follow the training values, so only a count or a normal number has any
        beyond the range of training.

        Parameters
        ----------
        data : rows or mapping
            Any rows that `fit` takes, or one `{name: label}` row. Gaps and absent columns are
            summed out.
        target : name
            The variable to predict. Its own column is ignored.
        q : float or sequence of floats
            The chances, from 0 to 1. [0.05, 0.95] gives a 90% prediction interval.
        unknown : {"warn", "ignore", "error", "rare"}, default "warn"
            A label unseen in training counts as a gap: with a warning, or silently with "ignore".
            "error" refuses it. "rare" is "ignore" that also covers a number far outside its
            training range.
        n_threads : int, optional
            The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
            cores; on Dask, one for each part.

        Returns
        -------
        ndarray of shape (rows,), or (rows, len(q)) if `q` is a sequence

        Raises
        ------
        FastPMFError
            If `target` has labels that are not numbers, or a chance is outside 0 to 1.

        See Also
        --------
        expect : The mean.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.5, 0.5],
        ...     {"age": [[1, 0], [0, 1]], "trips": [[0.1, 0.7], [0.3, 0.2], [0.6, 0.1]]},
        ...     levels={"age": ["young", "old"], "trips": [0, 2, 10]},
        ... )
        >>> model.quantile({"age": ["young", "old"]}, "trips", [0.25, 0.75])
        array([[ 2., 10.],
               [ 0.,  2.]])
        """
        schema, parameters = self._model.schema, self._model.queried
        variable, place, is_one = schema[target], schema.index(target), not np.iterable(q)
        chances = np.array([check_number("q", each, 0, 1) for each in ([q] if is_one else q)])
        if not (variable.numeric or variable.is_date):
            raise InputError(
                f"{target!r} has labels that are not numbers, so it has no quantiles. Use "
                "predict_proba."
            )

        def read(evidence: queries.Evidence) -> Floats:
            return evidence.quantiles(place, variable, chances)

        if finish := self._model.finish_for(place):
            found = self._from_finish(
                finish, data, unknown, n_threads, lambda x: x.quantiles(chances)
            )
        else:
            width = len(variable.labels) * max(len(chances), 1)
            query = partial(queries.read_out, parameters=parameters, function=read, width=width)
            found = answer(schema, data, unknown, n_threads, query, skip=(target,))
        return variable.answered(found[:, 0] if is_one else found)

    def _from_chances(
        self,
        data: Any,
        target: Name,
        unknown: str,
        n_threads: int | None,
        function: Callable[[Floats], Array],
    ) -> Array:
        parameters, place = self._model.queried, self._model.schema.index(target)
        if finish := self._model.finish_for(place):
            return self._from_finish(
                finish, data, unknown, n_threads, lambda each: function(each.probabilities())
            )
        query = partial(queries.predict, parameters=parameters, target=place, summarise=function)
        return answer(self._model.schema, data, unknown, n_threads, query, skip=(target,))

    def _from_finish(
        self, finish: Finished, data: Any, unknown: str, n_threads: int | None, read: Read
    ) -> Array:
        query = partial(finish.predict, joint=self._model.queried, read=read)
        skip = (self.variables[finish.target],)
        return answer(self._model.read_schema, data, unknown, n_threads, query, skip)

    def probability(self, event: Any, *, given: Mapping[Name, Any] | None = None) -> Any:
        """Compute the probability that some variables lie in sets or ranges.

        Parameters
        ----------
        event : dict, or list of dicts
            For each variable: a label; a set or list of labels; or a `slice` of numbers, dates or
            ordered labels, with both ends included and None for no end. A lone number is that
            value, and never its bin.
        given : dict, optional
            An event that is known to hold.

        Returns
        -------
        float, or ndarray for a list
            Exact for tables, and to about 1% where an event names several numbers of one group.
            The same event always gets the same answer.

        Raises
        ------
        FastPMFError
            If a name is no variable, a range is of labels with no order or has its ends in the
            wrong order, or `given` has probability 0.

        See Also
        --------
        marginal : A whole table, within an event.
        sample : Rows within an event.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "cars": [[0.7, 0.1], [0.3, 0.5], [0.0, 0.4]]},
        ...     levels={"age": ["young", "old"], "cars": [0, 1, 2]},
        ... )
        >>> round(model.probability({"age": "old", "cars": slice(1, None)}), 3)
        0.306
        >>> model.probability([{"cars": {0, 2}}, {"cars": 5}], given={"age": "young"}).round(2)
        array([0.67, 0.  ])
        """
        if isinstance(event, list | tuple):
            return self._model.events.probabilities(event, given)
        return self._model.events.probabilities([event], given).item()

    def marginal(self, *variables: Name, given: Mapping[Name, Any] | None = None) -> Floats:
        """Compute the joint table of some variables.

        Parameters
        ----------
        *variables : names
            From 1 to 32 distinct names, in the order of the axes.
        given : dict, optional
            An event that is known to hold, as `probability` takes it.

        Returns
        -------
        ndarray
            With one axis per variable, in the order of its `levels`.

        Raises
        ------
        FastPMFError
            If a name is not a variable, or the table would take over half of the memory.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ... )
        >>> model.marginal("age", "travel").round(3)
        array([[0.386, 0.234],
               [0.074, 0.306]])
        """
        if not 0 < len(variables) <= 32:
            raise InputError(
                f"marginal takes 1 to 32 names, not {len(variables)}: more would be too large for "
                "memory. Ask for a few variables, or use log_prob for the cells that you need."
            )
        check_distinct(variables, "The variables of a marginal")
        return marginal(self._model, variables, given)

    def moments(self, *variables: Name) -> tuple[Floats, Floats]:
        """Compute some numbers' means and covariances in each class, in the data's units.

        Only numbers of one group have covariances. Those of smooth ones come from a table of
        their bins, and so are approximate. A count's mean and variance are both its rate.

        Parameters
        ----------
        *variables : name
            The numbers, in the order of the axes. With none, all that are binned, normal or counts.

        Returns
        -------
        means : ndarray of shape (rank, k)
        covariances : ndarray of shape (rank, k, k)

        Raises
        ------
        FastPMFError
            If a variable has labels that are not numbers.

        See Also
        --------
        fastpmf.diagnostics.moment_table : The same as a table, with standard errors.

        Examples
        --------
        >>> import fastpmf
        >>> table = {"x": [1, 2, 3, 4], "y": [2, 1, 4, 3]}
        >>> model = fastpmf.fit(table, 1, shapes="normal", dependent=[("x", "y")], smoothing=0)
        >>> means, covariances = model.moments("x", "y")
        >>> means.round(2), covariances[0].round(2)
        (array([[2.5, 2.5]]), array([[1.25, 0.75], [0.75, 1.25]]))
        """
        names = variables or [v.name for v in self._model.schema if summary.is_measure(v)]
        check_distinct(names, "The variables of moments")
        return class_moments(self._model, names)

    def condition(self, evidence: Mapping[Name, Label]) -> "JointPMF":
        """Fix some variables' values.

        Parameters
        ----------
        evidence : mapping
            From each fixed variable's name to its label. For a set or a range, use `given` in
            `probability`, `marginal` or `sample`.

        Returns
        -------
        JointPMF
            Of the other variables, with the classes in the same order. It lacks a `skipped`
            column that `evidence` says was not asked.

        Raises
        ------
        FastPMFError
            If a name or a label is not the model's.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ... )
        >>> drivers = model.condition({"travel": "car"})
        >>> drivers.variables
        ('age',)
        >>> model.marginal("age").round(2), drivers.marginal("age").round(2)
        (array([0.62, 0.38]), array([0.43, 0.57]))
        """
        if not hasattr(evidence, "items"):
            raise InputTypeError(f"evidence must be a dict of names and labels, not {evidence!r}.")
        return wrap(condition(self._model, dict(evidence.items())))

    def impute(
        self,
        data: Any,
        *,
        how: str = "auto",
        columns: Sequence[Name] | None = None,
        seed: Seed = None,
        unknown: str = "warn",
        n_threads: int | None = None,
    ) -> Any:
        """Fill the gaps, given the rest of each row, but none in a column fitted as `skipped`.

        Where training never answered a column beside some common answer, as with the amount of a
        loan beside "no loan", its gaps stay in the rows that have that answer, with a warning.

        Parameters
        ----------
        data : rows or mapping
            A table in memory, a file, a Dask collection, or one `{name: label}` row.
        how : {"auto", "mode", "mean", "median", "sample"}, default "auto"
            The most probable label; the mean, or the median, for numbers and the mode for
            others; or one joint draw for each row's gaps, with a number drawn within its bin.
            "auto" is the median of a measurement, and the mode of all else, such as codes.
        columns : sequence of names, optional
            Fill only these variables, even beside such an answer.
        seed : int or Generator, optional
            Fixes the draws of `how="sample"`, which otherwise differ at each call.
        unknown : {"warn", "ignore", "error", "rare"}, default "warn"
            A label unseen in training counts as a gap: with a warning, or silently with "ignore".
            "error" refuses it. "rare" is "ignore" that also covers a number far outside its
            training range.
        n_threads : int, optional
            The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable
            cores; on Dask, one for each part.

        Returns
        -------
        table
            A copy of `data`, of the same type, with observed cells untouched. A file
            comes back as `Observations`.

        See Also
        --------
        fastpmf.impute_many : Several completed tables, for valid standard errors.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ... )
        >>> model.impute({"age": [None, "young"], "travel": ["car", None]})
        {'age': ['old', 'young'], 'travel': ['car', 'bike']}
        """
        if is_dask(data):
            each = partial(
                self.impute, how=how, columns=columns, unknown=unknown, n_threads=n_threads or 1
            )
            base = check_seed(seed)
            names = self.variables if columns is None else columns
            means = [
                name for name in names if impute.fills_fractions(self._model.schema[name], how)
            ]
            return map_tables(
                data, lambda part, n: each(part, seed=np.random.default_rng([base, n])), means
            )
        table = query_table(data, self._model.schema)
        aligner = Aligner(self._model.read_schema, unknown)
        skipped = SkippedGaps(self._model.schema, self._model.skips)
        options = how, columns, seed, n_threads, skipped
        patches = impute.patches(table, self._model, aligner, *options)
        aligner.report()
        skipped.report()
        return fill(impute.fillable(data, table, self._model.schema), patches)

    def sample(
        self, n_rows: int, *, given: Mapping[Name, Any] | None = None, seed: Seed = None
    ) -> Observations:
        """Draw rows. A binned number is drawn within its bin.

        Only a column that was fitted as `skipped` has gaps.

        Parameters
        ----------
        n_rows : int
            The number of rows to draw.
        given : dict, optional
            An event that every row lies in, as `probability` takes it. A rare one is as quick.
        seed : int or Generator, optional
            The same seed gives the same rows. By default they differ at each call.

        Returns
        -------
        Observations
            The rows, which `fit` and the queries take. `to_table` gives their labels.

        Examples
        --------
        >>> from fastpmf import JointPMF
        >>> model = JointPMF(
        ...     [0.6, 0.4],
        ...     {"age": [[0.9, 0.2], [0.1, 0.8]], "travel": [[0.7, 0.1], [0.3, 0.9]]},
        ...     levels={"age": ["young", "old"], "travel": ["bike", "car"]},
        ... )
        >>> rows = model.sample(10_000, seed=0)
        >>> len(rows), rows.variables
        (10000, ('age', 'travel'))
        >>> rows.to_codes().mean(axis=0).round(1)  # The shares of "old" and of "car".
        array([0.4, 0.5])
        """
        return Observations(draws.draw_rows(self._model, n_rows, seed, given)[0])

    def save(self, file: File) -> None:
        """Write the model as one `.npz`, which `fastpmf.load` reads.

        Parameters
        ----------
        file : path or binary file
            A path is used as given, and replaced only once the new file is whole.

        See Also
        --------
        fastpmf.load : Read the file.

        Examples
        --------
        >>> import fastpmf
        >>> model = fastpmf.JointPMF([0.6, 0.4], {"age": [[0.9, 0.2], [0.1, 0.8]]})
        >>> model.save("model.npz")
        >>> fastpmf.load("model.npz").weights
        array([0.6, 0.4])
        """
        write_archive(file, "model", *pack(self))


def model_of(pmf: JointPMF) -> Model:
    """Return the value behind a `JointPMF`."""
    return pmf._model  # noqa: SLF001


def check_model(model: Any, *, interpretable: bool = False) -> Model:
    """Refuse what is not a model, or if asked, a model whose classes mean nothing."""
    if not isinstance(model, JointPMF):
        raise InputTypeError(
            f"The first argument must be a JointPMF, not a {type(model).__name__}."
        )
    if interpretable and model_of(model).n_members > 1:
        raise InputError(
            "This model is an average of fits, whose classes are not for interpreting. "
            "Fit with an integer rank, or use select_rank."
        )
    if interpretable and (target := model_of(model).finished_for) is not None:
        raise InputError(
            f"This model is from an older file, and finished to predict {target!r}, so its classes "
            "are not for interpreting. Fit it again, with an integer rank."
        )
    return model_of(model)


def wrap(model: Model) -> JointPMF:
    """Give a model that is known to be valid its public face."""
    pmf = JointPMF.__new__(JointPMF)
    pmf.__setstate__(model)
    return pmf


def pack(
    pmf: JointPMF, write: Callable[[Schema], dict[str, Any]] = write_schema
) -> tuple[dict[str, Any], dict[str, Floats]]:
    """Return the header and the arrays of a model's file."""
    model = model_of(pmf)
    if isinstance(start := model.settings.get("init"), JointPMF):
        return saving.write_model(model.with_settings(init=None), model_of(start), write)
    return saving.write_model(model, None, write)


def unpack(
    header: dict[str, Any], arrays: dict[str, Floats], schema: Schema | None = None
) -> JointPMF:
    """Undo `pack`. The schema is in the header, unless it is given."""
    model, start = saving.read_model(header, arrays, schema or read_schema(header))
    return wrap(model if start is None else model.with_settings(init=wrap(start)))
