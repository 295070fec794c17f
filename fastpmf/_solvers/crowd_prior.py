"""The start and the prior for a crowd, in which every variable has one level per class."""

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._rows.blocks import Sparse

# Pseudo-answers per true label that each worker gets from the prior.
_STRENGTH = 5.0
# Answers that pull a worker's skill, and taste for each label, toward the crowd's.
_SKILL_ANSWERS, _TASTE_ANSWERS = 4.0, 2.0


def vote_counts(votes: Sparse, n_classes: int) -> tuple[Floats, Floats]:
    """Take each task's vote shares as its posterior. Return the answers' counts, and the tasks'."""
    rows = votes.rows()
    tallies = np.bincount(
        rows * n_classes + votes.cells % n_classes, minlength=len(votes) * n_classes
    )
    shares = tallies.reshape(-1, n_classes) / np.maximum(np.diff(votes.bounds), 1)[:, None]
    counts = [np.bincount(votes.cells, own[rows], votes.offsets[-1]) for own in shares.T]
    return np.stack(counts, axis=1).astype(np.float64), shares.sum(axis=0)


def worker_prior(counts: Floats) -> Floats:
    """Lend each worker the crowd's confusion matrix, bent by their own skill and taste.

    Skill scales the diagonal, and taste scales each answer whatever the truth. Those few
    numbers can be learnt from a handful of answers, and a whole matrix cannot.
    """
    diagonal = np.eye(counts.shape[1])
    seen = counts.reshape(-1, *diagonal.shape)  # Workers by answers by true labels.
    pooled = seen.sum(axis=0) + 1 + diagonal
    pooled /= pooled.sum(axis=0)
    tasks = seen.sum(axis=1, keepdims=True)
    answers, usual = tasks.sum(axis=(1, 2)), tasks[:, 0] @ pooled.diagonal()
    accuracy = (usual.sum() + 1) / (answers.sum() + 2)

    def odds(right: Floats) -> Floats:
        wrong = np.maximum(answers - right, 0)
        return np.asarray(
            (right + _SKILL_ANSWERS * accuracy) / (wrong + _SKILL_ANSWERS * (1 - accuracy))
        )

    skill = odds(seen.trace(axis1=1, axis2=2)) / odds(usual)
    mean = pooled * skill[:, None, None] ** diagonal
    mean /= mean.sum(axis=1, keepdims=True)
    taste = (seen.sum(axis=2) + _TASTE_ANSWERS) / ((mean * tasks).sum(axis=2) + _TASTE_ANSWERS)
    mean *= taste[:, :, None]
    return np.asarray(_STRENGTH * mean / mean.sum(axis=1, keepdims=True)).reshape(counts.shape)
