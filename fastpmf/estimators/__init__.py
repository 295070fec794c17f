"""scikit-learn estimators, which take strings, categoricals and gaps with no encoder."""

from fastpmf._base.errors import import_extra

import_extra("sklearn", "sklearn")

from fastpmf.estimators._classifier import PMFClassifier  # noqa: E402
from fastpmf.estimators._imputer import PMFImputer  # noqa: E402
from fastpmf.estimators._latent_class import LatentClassModel  # noqa: E402
from fastpmf.estimators._regressor import PMFRegressor  # noqa: E402

__all__ = ["LatentClassModel", "PMFClassifier", "PMFImputer", "PMFRegressor"]
