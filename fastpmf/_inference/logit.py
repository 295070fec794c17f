"""The multinomial logit that gives each row its own class weights."""

from dataclasses import dataclass

import numpy as np

from fastpmf._base import policy
from fastpmf._base.checks import Floats

# Rows at a time, so that their numbers stay in the cache.
_ROWS = 2**14
_MOST_HALVINGS = 30


@dataclass(frozen=True, eq=False)
class Logit:
    """Weighted rows of terms, the first of which is 1.

    Coefficients have the shape (terms, classes), and those of class 0 are zero. As one vector,
    they are class 1's, then class 2's, and so on.
    """

    terms: Floats
    weights: Floats

    @property
    def parts(self) -> list[slice]:
        """The rows, in parts."""
        return [slice(first, first + _ROWS) for first in range(0, len(self.terms), _ROWS)]

    def log_chances(self, coefficients: Floats, rows: slice = slice(None)) -> Floats:
        """Return the logarithms of some rows' class weights, of shape (rows, classes)."""
        # With classes first, the sums over them run along whole rows of memory.
        logits = coefficients.T @ self.terms[rows].T
        logits -= logits.max(axis=0)
        logits -= np.log(np.exp(logits).sum(axis=0))
        return np.asarray(logits.T)

    def information(self, chances: Floats, rows: slice = slice(None)) -> Floats:
        """Return minus the Hessian of some rows, which does not depend on their classes."""
        terms, others = self.terms[rows], chances[:, 1:]
        spread = (others[:, :, None] * terms[:, None]).reshape(len(terms), -1)
        weighted = self.weights[rows, None] * spread
        information, own, size = -weighted.T @ spread, weighted.T @ terms, terms.shape[1]
        for first in range(0, len(information), size):
            information[first : first + size, first : first + size] += own[first : first + size]
        return np.asarray(information)

    def improve(self, coefficients: Floats, counts: Floats) -> Floats:
        """Take a Newton step toward each row's weighted `counts` of the classes: an M-step."""
        gradient = -policy.COVARIATE_RIDGE * coefficients
        information = policy.COVARIATE_RIDGE * np.eye(gradient[:, 1:].size)
        before = -penalty(coefficients)
        for rows in self.parts:
            logs = self.log_chances(coefficients, rows)
            chances = np.exp(logs)
            before += float((counts[rows] * logs).sum())
            gradient += self.terms[rows].T @ (counts[rows] - self.weights[rows, None] * chances)
            information += self.information(chances, rows)
        step = np.zeros_like(coefficients)
        step[:, 1:] = np.linalg.solve(information, as_vector(gradient)).reshape(-1, len(step)).T
        # Newton's step can overshoot.
        for _ in range(_MOST_HALVINGS):
            moved = coefficients + step
            after = sum((counts[rows] * self.log_chances(moved, rows)).sum() for rows in self.parts)
            if after - penalty(moved) >= before - 1e-14 * abs(before):
                return moved
            step /= 2
        return coefficients


def penalty(coefficients: Floats) -> float:
    """Return the ridge's term of the objective."""
    return policy.COVARIATE_RIDGE * float((coefficients**2).sum()) / 2


def as_vector(coefficients: Floats) -> Floats:
    """List the free coefficients, class by class."""
    return coefficients[:, 1:].T.ravel()


def intercepts(class_weights: Floats, n_terms: int = 1) -> Floats:
    """Return the coefficients that give every row the same class weights."""
    coefficients = np.zeros((n_terms, len(class_weights)))
    logs = np.log(np.maximum(class_weights, policy.LEAST_PROBABILITY))
    coefficients[0] = logs - logs[0]
    return coefficients
