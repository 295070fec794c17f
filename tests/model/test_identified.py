"""A summary and a choice of rank say when classes are not identified, and only then."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from fastpmf import JointPMF, datasets, fit, load, select_rank
from fastpmf._cli.main import main

ITEM = (0.9, 0.2), (0.1, 0.8)
ROWS = JointPMF([0.6, 0.4], dict.fromkeys("abcd", ITEM)).sample(1000, seed=0).to_table("pandas")


def said(thing):
    return " ".join(str(thing).split())


def test_every_summary_says_so(tmp_path, capsys):
    # Four yes/no items leave three classes a degree of freedom, and still do not fix them.
    model = fit(ROWS, 3, smoothing=0)
    model.save(tmp_path / "m.npz")
    ROWS.to_csv(tmp_path / "t.csv", index=False)
    assert main(["fit", str(tmp_path / "t.csv"), "--rank", "3"]) == 0
    for text in model, model._repr_html_(), load(tmp_path / "m.npz"), capsys.readouterr().out:
        assert "The model is not identified" in said(text)
    assert "identified" not in said(fit(ROWS, 2, smoothing=0))


@pytest.mark.parametrize(
    ("name", "n_items", "rank", "is_identified"),
    [
        ("values", 4, 2, True),
        ("values", 4, 3, False),
        ("carcinoma", 7, 2, True),
        ("carcinoma", 7, 3, True),
        ("election", 12, 3, True),
    ],
)
def test_published_studies(public_data, name, n_items, rank, is_identified):
    table = pd.read_csv(public_data(f"lca/{name}.csv"))
    model = fit(table.iloc[:, :n_items], rank, smoothing=0)
    assert ("not identified" not in said(model)) == is_identified


@pytest.mark.parametrize("seed", range(4))
def test_zeros_do_not_pass_for_it(seed):
    rng = np.random.default_rng(seed)
    factors = rng.dirichlet(np.ones(4), (8, 4)).transpose(0, 2, 1)
    factors[factors < 0.2] = 0
    truth = JointPMF([0.4, 0.3, 0.2, 0.1], list(factors / factors.sum(axis=1, keepdims=True)))
    model = fit(truth.sample(2000, seed=0), 4, smoothing=0, init=truth)
    assert min(factor.min() for factor in model.factors.values()) < 1e-9
    assert "identified" not in said(model)


def test_nothing_is_said_of_classes_that_were_not_fitted_to_be_read():
    three = partial(fit, ROWS, 3, smoothing=1)
    given = fit(ROWS, 2).condition({"a": 0, "b": 1})
    by_hand = JointPMF([0.6, 0.4], [ITEM] * 2)
    for model in three(n_average=2), given, by_hand:
        assert "identified" not in said(model)


def test_a_group_of_numbers_is_not_judged_as_tables():
    rng = np.random.default_rng(0)
    table = {name: rng.normal(5 * (np.arange(300) % 2)) for name in "xy"}
    assert "identified" not in said(fit(table, 2, shapes="normal", dependent=[("x", "y")]))


@pytest.mark.filterwarnings("ignore:The data does not support")
def test_more_parameters_than_cells_are_seen_in_a_model_of_any_size():
    rows = datasets.make_model(2, 25, 3).sample(5000, seed=0)
    model = fit(rows, 14, smoothing=1, n_init=1, max_iter=5)
    assert model.n_parameters > 25 * 25
    assert "not identified" in said(model)


@pytest.mark.filterwarnings("ignore:The data does not support")
def test_a_selection_names_every_such_rank():
    text = said(select_rank(ROWS, range(1, 5), n_init=5))
    assert "BIC prefers rank 2. At rank 3, 4, the model is not identified" in text
    assert "Take a lower rank" not in text
    assert "Take a lower rank" in said(select_rank(ROWS, [3], n_init=5))
    assert "identified" not in said(select_rank(ROWS, [1, 2], n_init=5))
