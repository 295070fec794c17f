"""Who is in each class, what follows from it, and whether groups share the classes."""

from fastpmf._analysis.structural.bch import bch_weights
from fastpmf._analysis.structural.invariance import invariance
from fastpmf._analysis.structural.outcomes import outcomes
from fastpmf._analysis.structural.regression import regress

__all__ = ["bch_weights", "invariance", "outcomes", "regress"]
