"""The laws of events, which every kind of part obeys."""

import io
import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpmf
from tests.parts.test_laws import KINDS, case_of

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


@pytest.fixture(params=KINDS)
def case(request):
    return case_of(request.param)


def tolerance(model):
    """Only groups of numbers are summed at points."""
    return 0.01 if any({"x", "y"} & set(group) for group in model.dependent) else 1e-9


def events(table, n_events, seed):
    """Make events of one to four conditions, which hold for a good share of the rows."""
    rng, made = np.random.default_rng(seed), []
    for _ in range(n_events):
        event = {}
        for name in rng.choice(table.columns, rng.integers(1, 5), replace=False).tolist():
            values = sorted(rng.choice(table[name].dropna(), 4).tolist())
            if isinstance(values[0], str) or (name in "acde" and rng.random() < 0.5):
                event[name] = set(values[:2])
            elif rng.random() < 0.3:
                event[name] = [slice(None, values[0]), slice(values[2], values[3])]
            else:
                event[name] = slice(values[0], values[3])
        made.append(event)
    return made


def holds(rows, event):
    """Mark the rows of a frame that lie in an event."""

    def allows(column, wanted):
        if isinstance(wanted, set | list):
            return np.any([allows(column, each) for each in wanted], axis=0)
        if isinstance(wanted, slice):
            low = column.min() if wanted.start is None else wanted.start
            return column.between(low, column.max() if wanted.stop is None else wanted.stop)
        return column == wanted

    return np.all([allows(rows[name], wanted) for name, wanted in event.items()], axis=0)


def ends_of(model, name):
    """Return where the levels end. A normal's bin reaches halfway to the next one's first value."""
    variable = model._model.schema[name]
    if variable.shape == "normal":
        return (model.edges[name] + variable.contents.quantiles[1:, 0]) / 2
    return model.edges.get(name) or model.levels[name][:-1]


def drawn(model, n_rows, **options):
    return pd.DataFrame(model.sample(n_rows, seed=0, **options).to_table())


def assert_shares(counted, expected, n_rows):
    errors = np.sqrt(expected * (1 - expected) / n_rows)
    assert (abs(counted - expected) <= 4.5 * errors + 0.01 * expected + 1e-9).all()


def test_the_whole_range_has_probability_one(case):
    model = case.model
    whole = {n: {"yes", "no"} if n == "b" else slice(None) for n in model.variables}
    found = model.probability([{}, whole, *({name: whole[name]} for name in whole)])
    assert_allclose(found, 1, rtol=1e-9)


def test_disjoint_events_add_up_and_wider_ones_are_no_less_probable(case):
    model, name, rtol = case.model, case.first, tolerance(case.model)
    cuts = np.random.default_rng(0).choice(case.table[name].dropna(), 40)
    for event, cut in zip(events(case.table, 40, 1), cuts, strict=True):
        rest = {other: wanted for other, wanted in event.items() if other != name}
        # Between two values that the column can have.
        below, above = slice(None, cut), slice(cut + 1e-5, None)
        low, high, whole, narrow = model.probability(
            [rest | {name: below}, rest | {name: above}, rest, event]
        )
        assert_allclose(low + high, whole, rtol=max(rtol, 1e-4 * (name in model.edges)))
        assert max(low, high, narrow) <= whole * (1 + rtol)


def test_labels_and_bins_agree_with_marginal(case):
    model = case.model
    for name in model.variables:
        if name not in model.edges:
            found = model.probability([{name: label} for label in model.levels[name]])
            # A count's last level stands for every greater count too.
            kept = slice(-1 if name in "mn" else None)
            assert_allclose(found[kept], model.marginal(name)[kept], rtol=1e-9, atol=1e-15)
        else:
            found = model.probability([{name: slice(None, edge)} for edge in ends_of(model, name)])
            assert_allclose(found, model.marginal(name).cumsum()[:-1], rtol=1e-6, atol=1e-9)


def test_a_marginal_within_an_event_agrees_with_probability(case):
    model, name, rtol = case.model, case.first, tolerance(case.model)
    ends = ends_of(model, name)
    for given in events(case.table, 8, 2):
        found = model.marginal(name, "d", given=given)
        asked = [{name: slice(None, end), "d": d} for end in ends for d in model.levels["d"]]
        expected = model.probability(asked, given=given).reshape(len(ends), -1)
        assert_allclose(found.sum(), 1)
        assert_allclose(found.cumsum(axis=0)[:-1], expected, rtol=2 * rtol, atol=rtol / 5 + 1e-7)


def test_free_samples_agree_with_probability(case):
    rows, asked = drawn(case.model, 40_000), events(case.table, 60, 3)
    counted = np.array([holds(rows, event).mean() for event in asked])
    assert_shares(counted, case.model.probability(asked), len(rows))


def test_samples_lie_inside_their_event_and_agree_with_probability(case):
    asked = events(case.table, 20, 4)
    for given in events(case.table, 6, 5):
        rows = drawn(case.model, 8000, given=given)
        assert holds(rows, given).all()
        counted = np.array([holds(rows, event).mean() for event in asked])
        assert_shares(counted, case.model.probability(asked, given=given), len(rows))


def test_an_event_gets_one_answer_however_it_is_asked(case):
    asked, file = events(case.table, 70, 6), io.BytesIO()
    together = case.model.probability(asked)
    case.model.save(file)
    file.seek(0)
    loaded = fastpmf.load(file)
    alone = [loaded.probability(dict(reversed(event.items()))) for event in asked]
    assert_array_equal(alone, together)


@pytest.mark.parametrize("n_copies", [1, 40])
def test_each_cell_is_scored_as_it_is_predicted(case, n_copies):
    model, rows = case.model, pd.concat([case.new] * n_copies)
    found = model.cell_log_prob(rows, unknown="ignore")
    for name, column in zip(model.variables, found.T, strict=True):
        levels = model._model.schema[name].positions(rows[name].to_numpy())
        chances = model.predict_proba(rows, name, unknown="ignore")[np.arange(len(rows)), levels]
        assert_allclose(column, np.where(rows[name].isna(), math.nan, np.log(chances)), atol=1e-5)


def test_a_cell_s_density_is_the_row_s_over_that_of_the_rest(case):
    model, rows = case.model, case.new
    found = model.cell_log_prob(rows, density=True, unknown="ignore")
    whole = model.log_prob(rows, density=True, unknown="ignore")
    for name, column in zip(model.variables, found.T, strict=True):
        # A bin's chance is summed over its values, where the row has a density at one.
        atol = 0.5 if model._model.schema[name].shape in ("smooth", "linear") else 1e-5
        rest = model.log_prob(rows.drop(columns=name), density=True, unknown="ignore")
        is_seen = ~np.isnan(column)
        assert_allclose(column[is_seen], (whole - rest)[is_seen], atol=atol)
