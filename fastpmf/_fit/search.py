"""Choose the rank on held-out rows."""

from dataclasses import replace

from fastpmf._fit.chain import Chain
from fastpmf._fit.holdout import Fold
from fastpmf._fit.settings import Settings


def search(folds: list[Fold], settings: Settings) -> Settings:
    """Double the rank until the held-out likelihood stops rising."""
    best, best_score = replace(settings, rank=1), -float("inf")
    for rank in (1, 2, 4, 8, 16, 32, 64):
        trial = replace(settings, rank=rank, n_init=1, max_iter=60)
        try:
            score = sum(fold.score(Chain(fold.problem, trial).run().params[0]) for fold in folds)
        except ValueError:
            break
        if score <= best_score:
            break
        best, best_score = replace(settings, rank=rank), score
    return best
