"""The start and the prior for a crowd, in which every variable has one level per class."""

from dataclasses import dataclass

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._parameters import Parameters
from fastpmf._rows.blocks import Sparse
from fastpmf._solvers.em.m_step import PriorEstimator
from fastpmf._solvers.problem import Problem

# Pseudo-answers per worker and true label: most workers give too few to fill a matrix.
CROWD_STRENGTH = 5.0
# Answers that pull a worker's skill, and taste (the bias for each label), toward the crowd's.
CROWD_SKILL_ANSWERS, CROWD_TASTE_ANSWERS = 4.0, 2.0
# Passes in which the crowd's prior is learnt, after its first estimate from the votes.
CROWD_LEARNING_PASSES = 4


@dataclass(frozen=True)
class CrowdPrior:
    """Pseudo-answers for the first `n_workers` variables, and one pseudo-task for each class."""

    n_workers: int
    n_learning_passes = CROWD_LEARNING_PASSES

    def estimator(self, problem: Problem) -> PriorEstimator:
        return self.pseudo_counts

    def pseudo_counts(self, counts: Parameters) -> Parameters:
        """Estimate the prior from one start's counts."""
        workers = slice(counts.offsets[self.n_workers])
        prior = Parameters.of(np.zeros_like(counts.factors), 1.0, counts.offsets)
        prior.factors[0, workers] = _worker_prior(counts.factors[0, workers])
        return prior


def vote_counts(votes: Sparse, offsets: Ints, n_classes: int) -> Parameters:
    """Count as an E-step would, if each task's posterior were its shares of the votes."""
    rows = votes.rows()
    tallies = np.bincount(
        rows * n_classes + votes.cells % n_classes, minlength=len(votes) * n_classes
    )
    shares = tallies.reshape(-1, n_classes) / np.maximum(np.diff(votes.bounds), 1)[:, None]
    answers = [np.bincount(votes.cells, share[rows], offsets[-1]) for share in shares.T]
    return Parameters.of(np.stack(answers, axis=1), shares.sum(axis=0), offsets).as_start()


def _worker_prior(counts: Floats) -> Floats:
    """Lend each worker the crowd's confusion matrix, bent by their own skill and taste.

    Skill scales the diagonal, and taste scales each answer whatever the truth. Those few
    numbers can be learnt from a handful of answers, and a whole matrix cannot.
    """
    diagonal = np.eye(counts.shape[1])
    seen = counts.reshape(-1, *diagonal.shape)  # Workers by answers by true labels.
    pooled = seen.sum(axis=0) + 1 + diagonal
    pooled /= pooled.sum(axis=0)
    tasks = seen.sum(axis=1, keepdims=True)
    answers, usually_right = tasks.sum(axis=(1, 2)), tasks[:, 0] @ pooled.diagonal()
    accuracy = (usually_right.sum() + 1) / (answers.sum() + 2)

    def odds(right: Floats) -> Floats:
        wrong, pull = np.maximum(answers - right, 0), CROWD_SKILL_ANSWERS
        return np.asarray((right + pull * accuracy) / (wrong + pull * (1 - accuracy)))

    skill = odds(seen.trace(axis1=1, axis2=2)) / odds(usually_right)
    mean = pooled * skill[:, None, None] ** diagonal
    mean /= mean.sum(axis=1, keepdims=True)
    given, expected = seen.sum(axis=2), (mean * tasks).sum(axis=2)
    taste = (given + CROWD_TASTE_ANSWERS) / (expected + CROWD_TASTE_ANSWERS)
    mean *= taste[:, :, None]
    pseudo_answers = CROWD_STRENGTH * mean / mean.sum(axis=1, keepdims=True)
    return np.asarray(pseudo_answers).reshape(counts.shape)
