"""Merge crowd labels. Tasks are rows, workers are variables, and the classes are the labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._base.errors import InputError, InputTypeError, listing, warn
from fastpmf._base.threads import Pool
from fastpmf._fit.plans.plan import Plan, run
from fastpmf._fit.plans.stages import em
from fastpmf._fit.plans.starts import GivenStarts
from fastpmf._io.tables.columns import Column, as_column
from fastpmf._io.tables.encoded import Encoded
from fastpmf._io.tables.observations import Observations, unwrap_observations
from fastpmf._io.tables.tables import as_table, from_columns
from fastpmf._model import queries
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, wrap
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Block, Sparse, is_observed
from fastpmf._schema.labels import Array, Label, Name, key
from fastpmf._schema.schema import ReadOnly, Schema, Variable
from fastpmf._solvers.em.crowd_prior import CrowdPrior, vote_counts
from fastpmf._solvers.em.m_step import Frozen, MStep
from fastpmf._solvers.iterate import Budget
from fastpmf._solvers.problem import Problem

# Passes and tolerance. A crowd's verdicts settle long before its confusion matrices do.
CROWD_BUDGET = 300, 1e-6

__all__ = ["Aggregate", "aggregate"]


@dataclass(frozen=True, eq=False)
class Aggregate:
    """What `aggregate` found: each task's label, and each worker's errors.

    Attributes
    ----------
    tasks : ndarray of shape (tasks,)
        The tasks' ids, sorted.
    labels : ndarray of shape (tasks,)
        Each task's most probable label. If all its answers are gaps, that is the commonest class,
        with a warning.
    proba : ndarray of shape (tasks, classes)
        Each task's distribution over `classes`.
    classes : ndarray
        The labels that exist.
    confusion : mapping
        From worker to a matrix whose entry (i, j) is the chance of answering `classes[j]`
        when the truth is `classes[i]`.
    model : JointPMF
        Of the workers' answers. Its class `f` is `classes[f]`.

    Examples
    --------
    >>> from fastpmf import crowd
    >>> tasks = [1, 2, 3, 4] * 3
    >>> workers = ["ann"] * 4 + ["bob"] * 4 + ["cy"] * 4
    >>> labels = ["cat", "dog", "cat", "dog"] * 2 + ["cat"] * 4
    >>> found = crowd.aggregate(tasks, workers, labels)
    >>> found.classes.tolist(), found.proba.shape
    (['cat', 'dog'], (4, 2))
    >>> found.confusion["cy"].round(1)  # Cy says "cat" even of dogs.
    array([[0.9, 0.1],
           [0.8, 0.2]])
    """

    tasks: Array
    labels: Array
    proba: Floats = field(repr=False)
    classes: Array
    confusion: Mapping[Name, Floats] = field(repr=False)
    model: JointPMF


def aggregate(
    tasks: Any,
    workers: Any = None,
    labels: Any = None,
    *,
    gold: Any = None,
    n_threads: int | None = None,
) -> Aggregate:
    """Find each task's true label, and how each worker errs.

    The model is Dawid and Skene's [1]_, with a prior, fitted by EM from the shares of the votes.

    Parameters
    ----------
    tasks : sequence or table
        Each answer's task. Or one table with the columns `task`, `worker` and `label`.
    workers : sequence, optional
        Each answer's worker. Leave it out with a table.
    labels : sequence, optional
        Each answer's label. Leave it out with a table. If a worker answers a task twice, the last
        answer counts, with a warning.
    gold : mapping or pandas Series, optional
        From task to true label, for the tasks whose truth is known.
    n_threads : int, optional
        The threads to use. By default `NUMBA_NUM_THREADS` if it is set, or else the usable cores.

    Returns
    -------
    Aggregate
        The sorted `tasks`, their `labels` and `proba`, and each worker's `confusion`.

    Raises
    ------
    FastPMFError
        If there are no answers, a table lacks one of the three columns, or no task in
        `gold` has an answer.

    References
    ----------
    .. [1] Dawid and Skene (1979), "Maximum Likelihood Estimation of Observer Error-Rates Using
       the EM Algorithm".

    Examples
    --------
    >>> from fastpmf import crowd
    >>> tasks = [1, 2, 3, 4] * 3
    >>> workers = ["ann"] * 4 + ["bob"] * 4 + ["cy"] * 4
    >>> labels = ["cat", "dog", "cat", "dog"] * 2 + ["cat"] * 4
    >>> found = crowd.aggregate(tasks, workers, labels)
    >>> dict(zip(found.tasks.tolist(), found.labels.tolist()))
    {1: 'cat', 2: 'dog', 3: 'cat', 4: 'dog'}
    """
    if workers is None and labels is None:
        table = as_table(tasks)
        table.require(("task", "worker", "label"), "aggregate")
    else:
        table = from_columns({"task": tasks, "worker": workers, "label": labels})
    answers, truths = table.column("label"), _gold(gold)
    classes = _classes(answers, truths)
    observations = Observations.from_long(
        table.column("task"),
        table.column("worker"),
        answers,
        levels=classes.labels,
        duplicates="warn",
    )
    data = unwrap_observations(observations)
    votes = data.block.sparse()
    schema, block = _with_gold(data, classes, truths) if truths else (data.schema, data.block)
    plan = _plan(votes, schema, len(classes.labels))
    with Pool(n_threads) as pool:
        parameters = run(plan, Problem.in_memory(schema, block, pool)).parameters[0]
    if not truths:
        parameters = _match_labels(parameters, votes)
    proba = queries.posterior(block, parameters, n_threads)
    answering = parameters.factors[: votes.offsets[-1]]
    model = wrap(Model(data.schema, Parameters.of(answering, parameters.weights, votes.offsets)))
    confusion = ReadOnly({worker: factor.T for worker, factor in model.factors.items()})
    verdicts = classes.array[queries.mode(proba)]
    if unlabelled := observations.row_ids[~is_observed(block)].tolist():
        warn(
            f"No worker labelled the tasks {listing(unlabelled)}, so each gets the commonest "
            "class, which is only a guess. Have them labelled, or leave them out."
        )
    return Aggregate(observations.row_ids, verdicts, proba, classes.array, confusion, model)


def _gold(gold: Any) -> dict[Label, Label]:
    if gold is None:
        return {}
    if not hasattr(gold, "items") or hasattr(gold, "columns"):
        raise InputTypeError("gold must be a dict or a pandas Series, from task to true label.")
    tasks, labels = [task for task, _ in gold.items()], [label for _, label in gold.items()]
    known = as_column(labels, "gold").index > 0
    return {task: label for task, label, kept in zip(tasks, labels, known, strict=True) if kept}


def _classes(answers: Column, truths: dict[Label, Label]) -> Variable:
    used = Variable("label", tuple(answers.labels[answers.used()].tolist()))
    if not used.labels:
        raise InputError("There are no answers. Give at least one task, worker and label.")
    given = as_column(list(truths.values()), "gold").labels
    if new := given[used.positions(given) < 0].tolist():
        warn(f"No worker used the gold labels {listing(new)}. They become classes of their own.")
    return Schema([used]).union(Schema([used.with_labels(new)])).variables[0]


def _with_gold(
    data: Encoded, classes: Variable, truths: dict[Label, Label]
) -> tuple[Schema, Block]:
    """Add the gold labels as one more variable."""
    rows = {key(task): row for row, task in enumerate(data.row_ids.tolist())}
    if absent := [task for task in truths if key(task) not in rows]:
        if len(absent) == len(truths):
            raise InputError(
                f"No gold task ({listing(absent)}) has an answer. Check the ids' types."
            )
        warn(f"Gold labels of tasks that have no answer are ignored: {listing(absent)}.")
    known = {
        rows[key(task)]: classes.require(label)
        for task, label in truths.items()
        if key(task) in rows
    }
    votes = data.block.sparse()
    schema = Schema([*data.schema, Variable(object(), classes.labels)])
    owners = np.append(votes.rows(), list(known))
    cells = np.append(votes.cells, votes.offsets[-1] + np.array(list(known.values())))
    order = np.argsort(owners, kind="stable")
    return schema, Sparse.from_entries(schema.offsets, len(votes), owners[order], cells[order])


def _plan(votes: Sparse, schema: Schema, n_classes: int) -> Plan:
    """Plan EM from the vote shares. A variable beyond the workers is gold, and is always right."""
    n_workers = len(votes.offsets) - 1
    prior = CrowdPrior(n_workers)
    gold = tuple(Frozen(n, np.eye(n_classes)) for n in range(n_workers, len(schema)))
    start = vote_counts(votes, schema.offsets, n_classes)
    start.array[:] += prior.pseudo_counts(start).array
    return Plan((GivenStarts(start), em(Budget(*CROWD_BUDGET), MStep(prior, gold))))


def _match_labels(parameters: Parameters, votes: Sparse) -> Parameters:
    """Give each label the class in which the crowd answers it most."""
    n_classes = parameters.rank
    answers = np.bincount(votes.variables(), minlength=len(votes.offsets) - 1)
    pooled = np.tensordot(answers, parameters.factors.reshape(-1, n_classes, n_classes), 1)
    if (pooled.argmax(axis=1) == np.arange(n_classes)).all():
        return parameters
    from scipy.optimize import linear_sum_assignment

    return parameters.take_classes(linear_sum_assignment(pooled, maximize=True)[1].astype(np.int64))
