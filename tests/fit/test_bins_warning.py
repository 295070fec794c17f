"""The warning about bins is for numbers of which the model sees only the bins."""

import numpy as np
import pandas as pd
import pytest

from fastpmf import FastPMFWarning, fit

TABLE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))


@pytest.fixture(params=["table", "stream"])
def data(request):
    return TABLE if request.param == "table" else lambda: iter([TABLE[:100], TABLE[100:]])


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, "'a', 'b', 'c'"),
        ({"shapes": {"a": "normal"}}, "'b', 'c'"),
        ({"dependent": [("a", "b")]}, "'c'"),
    ],
)
def test_it_names_the_binned(data, options, names):
    with pytest.warns(FastPMFWarning, match=f"numbers: {names}\\. To keep every value"):
        fit(data, 1, **options)


@pytest.mark.filterwarnings("error")
def test_it_spares_numbers_whose_values_are_read(data):
    fit(data)
    model = fit(data, 1, shapes="normal")
    fit(data, init=model)
