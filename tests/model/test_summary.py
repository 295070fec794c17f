"""What a model says of its classes, as text, as HTML, in tables and in plots."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import fastpmf
from fastpmf import Design, JointPMF, diagnostics, fit, plot
from fastpmf._model.pmf import model_of, wrap
from fastpmf._model.response_counts import count_people
from fastpmf._rows.blocks import Dense


def yes_or_no(rng, chances):
    return np.where(rng.random(len(chances)) < chances, "y", "n")


@pytest.fixture(scope="module")
def weighted():
    """Of 1,000 people, 400 answer `a`, and half of those weigh ten times as much as the rest."""
    rng = np.random.default_rng(0)
    kind = rng.random(1000) < 0.5
    table = pd.DataFrame({name: yes_or_no(rng, 0.15 + 0.7 * kind) for name in "abcd"})
    table.loc[200:799, "a"] = None
    return table.assign(w=np.where(table.index < 200, 10.0, 1.0), inside=table.index % 2 == 0)


def people_in(model):
    return set(re.findall(r"([\d,]+|those) who answered", str(model) + model._repr_html_()))


def test_under_a_design_those_who_answered_are_people(weighted, tmp_path):
    table, design = weighted.drop(columns="inside"), Design(weight="w")
    for model in (
        fit(table, 2, design=design),
        fit(lambda: iter([table[:500], table[500:]]), 2, design=design),
        fastpmf.select_rank(table, [2], design=design).best,
    ):
        model.save(tmp_path / "m.npz")
        assert people_in(model) == people_in(fastpmf.load(tmp_path / "m.npz")) == {"400"}
        assert "a <small>400 answered" in model._repr_html_()
    assert people_in(fit(weighted, 2, design=Design(weight="w", domain="inside"))) == {"200"}
    assert people_in(fit(table, 2, sample_weight="w")) == {"2,200"}


def test_a_file_that_kept_no_count_of_people_gives_none(weighted):
    model = model_of(fit(weighted.drop(columns="inside"), 2, design=Design(weight="w")))
    older = wrap(replace(model, counts=replace(model.counts, people=None)))
    assert people_in(older) == {"those"}


def test_people_are_counted_alike_in_both_layouts():
    codes = np.array([[1, 0, 2, 1], [0, 0, 1, 1], [0, 0, 0, 0]], np.uint16)
    block = Dense(np.array([0, 2, 4, 6]), codes, np.array([5.0, 1.0, 0.5, 0.0]))
    assert count_people(block).tolist() == count_people(block.sparse()).tolist() == [2, 1, 0]


@pytest.fixture(scope="module")
def screened():
    """Class 1 uses no product, and so was asked neither whether it likes it nor what it spends."""
    rng = np.random.default_rng(0)
    is_user = rng.random(1000) < 0.6
    table = pd.DataFrame({name: yes_or_no(rng, 0.03 + 0.94 * is_user) for name in "abcde"})
    table["likes"] = np.where(is_user, yes_or_no(rng, np.full(1000, 0.4)), None)
    table["spend"] = np.where(is_user, rng.normal(50, 10, 1000), np.nan)
    return fit(table, 2, bins={"spend": 8}), table


@pytest.mark.filterwarnings("ignore:Some probabilities are at 0 or 1")
def test_tables_have_no_figures_for_what_a_class_was_never_asked(screened):
    model, table = screened
    errors = diagnostics.standard_errors(model, table)
    shares = pd.DataFrame(diagnostics.profile_table(model, uncertainty=errors))
    moments = pd.DataFrame(diagnostics.moment_table(model, uncertainty=errors))
    for found, figure in (shares, "probability"), (moments, "estimate"):
        is_unasked = found.variable.isin(["likes", "spend"]) & (found["class"] == 1)
        assert (found.asked == ~is_unasked).all()
        for name in figure, "standard_error", "low", "high":
            assert (found[name].isna() == is_unasked).all()
    assert moments.estimate[0] == pytest.approx(table.spend.mean(), abs=0.1)


def test_summaries_say_what_a_class_was_never_asked(screened):
    model, _ = screened
    users, others = str(model).split("Class 1")
    assert "spend: mean" in users
    assert "Not asked" not in users
    assert "mean" not in others
    assert others.endswith("Not asked: 'likes', 'spend'")
    page = model._repr_html_()
    assert "<li>Not asked: likes; spend</li>" in page
    # Two levels, and one mean.
    assert page.count(">not asked<") == 3


def test_plots_leave_out_what_a_class_was_never_asked(screened):
    model, _ = screened
    texts = [text.get_text() for text in plot.profiles(model, variables=["a", "likes"]).texts]
    assert [text == "not asked" for text in texts] == [False] * 4 + [False, True] * 2
    ax = plot.profile_lines(model)
    users, others = (np.isnan(line.get_ydata()).tolist() for line in ax.lines)
    assert (users, others) == ([False] * 7, [False] * 5 + [True] * 2)
    assert "not asked" in ax.get_legend().get_title().get_text()


def test_a_question_for_a_random_few_counts_as_asked(screened):
    table = screened[1][[*"abcde"]]
    few = fit(table.assign(x=table.a.where(table.index < 30), y=table.b[:4]), 2)
    assert diagnostics.profile_table(few)["asked"].all()


def test_what_sets_a_class_apart_comes_first():
    rng = np.random.default_rng(0)
    kind = rng.random(600) < 0.4
    table = {"idle": rng.normal(20, 5, 600), "score": rng.normal(6 * kind)}
    table |= {name: yes_or_no(rng, 0.2 + 0.6 * kind) for name in "abc"}
    model = fit(table, 2, shapes="normal")
    for part in str(model).split("\nClass ")[1:]:
        lines = part.strip().splitlines()
        assert lines[1].startswith("  score: mean")
        assert lines[-1].startswith("  idle: mean")
    first, second = re.findall("<ul>(.*?)</ul>", model._repr_html_(), re.DOTALL)
    for card in first, second:
        assert re.fullmatch("<li>score: .*<li>idle: [^<]*</li>", card.strip(), re.DOTALL)


def test_a_level_with_a_sign_of_its_own_follows_its_name():
    factors = {"age": [[0.9, 0.2], [0.1, 0.8]]}
    model = JointPMF([0.5, 0.5], factors, levels={"age": ["18-60", "> 60"]})
    assert "age = 18-60" in str(model)
    assert str(model).endswith("  age > 60")
    assert "age <b>&gt; 60</b>" in model._repr_html_()
    assert plot.profile_lines(model).get_xticklabels()[0].get_text() == "age > 60"
