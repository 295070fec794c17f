"""Learn the joint PMF of many discrete variables from incomplete rows, and query it."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastpmf import datasets, metrics
    from fastpmf._base.errors import FastPMFError, FastPMFWarning
    from fastpmf._data.files import read_csv
    from fastpmf._data.marginals import Marginals, count_marginals
    from fastpmf._data.observations import Observations
    from fastpmf._fit.api import fit
    from fastpmf._model.load import load
    from fastpmf._model.pmf import JointPMF

__version__ = "0.1.0"

__all__ = [
    "FastPMFError",
    "FastPMFWarning",
    "JointPMF",
    "Marginals",
    "Observations",
    "count_marginals",
    "datasets",
    "fit",
    "load",
    "metrics",
    "read_csv",
]

# Names are imported on first use, so that importing the package does not load Numba.
_HOMES = {
    "FastPMFError": "_base.errors",
    "FastPMFWarning": "_base.errors",
    "JointPMF": "_model.pmf",
    "Marginals": "_data.marginals",
    "Observations": "_data.observations",
    "count_marginals": "_data.marginals",
    "fit": "_fit.api",
    "load": "_model.load",
    "read_csv": "_data.files",
}
_MODULES = ("datasets", "metrics")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name in _MODULES:
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*__all__, "__version__"})
