"""Small queries, anomaly scores, and queries that stream."""

import json
import os
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpmf import FastPMFError, FastPMFWarning, JointPMF, Observations, datasets, fit
from fastpmf._base import checks, threads
from fastpmf._cli.main import main
from fastpmf._io.files import delimited
from fastpmf._io.files.file import File
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.source import Source
from fastpmf._io.inputs.align import Aligner
from fastpmf._model.pmf import wrap
from fastpmf.estimators import LatentClassModel
from fastpmf.recommender import Recommender
from tests import naive
from tests.conftest import FIXTURES, ROOT

pytestmark = pytest.mark.filterwarnings("ignore:Binned")


@pytest.mark.parametrize(("n_variables", "rank"), [(6, 3), (300, 40)])
def test_a_row_alone_is_the_row_in_a_batch(n_variables, rank):
    rng = np.random.default_rng(0)
    model = naive.random_model(rng, [3] * n_variables, rank)
    codes = rng.integers(-1, 3, (200, n_variables))
    codes[1] = -1
    batch = Observations.from_codes(codes, 3)
    for query in model.log_prob, model.posterior, lambda rows: model.predict_proba(rows, 2):
        expected = query(batch)
        for n in range(5):
            row = {name: code if code >= 0 else None for name, code in enumerate(codes[n])}
            for alone in row, batch[n], [list(row.values())]:
                assert_allclose(query(alone), expected[n : n + 1], rtol=1e-12, atol=1e-13)


@pytest.mark.filterwarnings("ignore:The evidence")
@pytest.mark.parametrize("observed", [0.05, 0.9])
def test_a_modest_batch_is_part_of_a_large_one(observed):
    rng = np.random.default_rng(0)
    factors = [np.vstack([rng.dirichlet([1, 1], 70).T, np.zeros(70)]) for _ in range(12)]
    factors[0][:, 0] = 0, 1, 0
    model = JointPMF(rng.dirichlet(np.ones(70)), factors)
    codes = naive.random_codes(rng, [2] * 12, 3000, observed)
    codes[3], codes[5, 4] = -1, 2
    rows = Observations.from_codes(codes, 3)
    for query in model.log_prob, model.posterior:
        assert_allclose(query(rows[:1000]), query(rows)[:1000], rtol=1e-11, atol=1e-200)
    assert model.log_prob(rows[:1000])[[3, 5]].tolist() == [0, -np.inf]


def test_a_fresh_model_answers_many_threads_and_pickles_without_what_it_prepared(truth):
    model, row = wrap(truth._model), {0: 1, 3: 2}
    size = len(pickle.dumps(model))
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(model.posterior, [row] * 64))
    assert_array_equal(answers, [truth.posterior(row)] * 64)
    assert len(pickle.dumps(model)) < size + truth._model.parameters.array.nbytes / 2


def python(code, **environment):
    options = {"cwd": ROOT, "env": os.environ | environment, "capture_output": True, "text": True}
    return subprocess.run([sys.executable, "-c", code], **options, check=False)


def test_a_process_that_only_answers_modest_batches_compiles_nothing():
    code = f"""
import fastpmf, pandas
from fastpmf.recommender import Recommender, known_users
model = fastpmf.load({str(FIXTURES / "model-v1.npz")!r})
first, *others = model.variables
row = {{first: None, **{{name: model.levels[name][0] for name in others}}}}
for one in row, [row], pandas.DataFrame([row]), pandas.DataFrame([row] * 1000):
    model.predict(one, first), model.log_prob(one), model.impute(one, how="sample")
model.condition({{others[0]: row[others[0]]}}).marginal(first)
recommender = Recommender.load({str(FIXTURES / "recommender-v1.npz")!r})
user = known_users(recommender)[0]
recommender.predict([user], recommender.model.variables[:1]), recommender.recommend(user)
try:
    fastpmf.fit([[0, 1], [1, 0]], 1)
except fastpmf.FastPMFError as error:
    print(error)
"""
    # With this set, any kernel raises an error.
    result = python(code, NUMBA_DISABLE_JIT="1")
    assert "NUMBA_DISABLE_JIT is set" in result.stdout, result.stderr


def test_a_cache_that_was_cut_short_is_compiled_again(tmp_path):
    code = "import fastpmf; print(fastpmf.Observations.from_table([[0], [1]] * 9999).levels)"
    python(code, NUMBA_CACHE_DIR=str(tmp_path))
    for suffix in "nbc", "nbi":
        files = list(tmp_path.rglob(f"*.{suffix}"))
        for file in files:
            file.write_bytes(b"")
        assert python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "{0: (0, 1)}\n"
        assert files
        assert all(file.stat().st_size for file in files)


def test_a_containers_limits_are_honoured(monkeypatch):
    files = {"/proc/self/cgroup": "0::/pod/box", "/sys/fs/cgroup/pod/memory.max": "2000000000"}

    def read_text(path):
        if str(path) not in files:
            raise FileNotFoundError(path)
        return files[str(path)]

    monkeypatch.setattr("pathlib.Path.read_text", read_text)
    assert checks._memory() == 2 * 10**9
    files["/sys/fs/cgroup/memory/memory.limit_in_bytes"] = "1000000000"
    assert checks._memory() == 10**9
    monkeypatch.setattr("resource.getrlimit", lambda _: (5 * 10**8, -1))
    assert checks._memory() == 5 * 10**8

    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr("joblib.cpu_count", lambda: 3)
    monkeypatch.setattr(threads, "_usable_cores", threads._usable_cores.__wrapped__)
    assert threads.count_threads(None) == 3


def test_predict_does_not_hold_every_levels_chance_for_every_row():
    model = datasets.make_model(3, 5000, 4, draw="columns")
    rows = model.sample(20_000, seed=0)
    model.predict(rows[:100], 0)
    tracemalloc.start()
    model.predict(rows, 0, n_threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


@pytest.mark.parametrize("n_copies", [1, 30])
def test_rare_values_cost_half_a_cell(n_copies):
    amounts = np.linspace(100, 200, 99)
    model = fit({"amount": amounts, "shop": [*"a" * 33, *"b" * 33, *[None] * 33]}, 2)
    rows = {
        "amount": [150, 299, 301, 1e12, -1, None, "?"] * n_copies,
        "shop": ["a", "a", "a", "new", "a", "new", None] * n_copies,
    }
    plain = model.log_prob(
        {
            "amount": [150, 299, None, None, None, None, None],
            "shop": ["a", "a", "a", None, "a", None, None],
        }
    )
    amount, shop = np.log(0.5 / 100), np.log(0.5 / 67)
    expected = plain + np.array([0, 0, amount, amount + shop, amount, shop, amount])
    for data in rows, Observations.from_table(rows), lambda rows=rows: [rows]:
        assert_allclose(model.log_prob(data, unknown="rare"), np.tile(expected, n_copies))
    assert_allclose(model.posterior({"amount": 1e12}, unknown="rare")[0], model.weights)
    with pytest.warns(FastPMFWarning, match="score as rare: '.' in 'amount'; 'new' in 'shop'"):
        assert_allclose(model.log_prob(rows), np.tile(expected, n_copies))
    assert_allclose(model.log_prob({"amount": 1e12}), amount)
    assert model.log_prob({"amount": 1e12, "shop": "new"}, unknown="ignore") == model.log_prob(
        {"amount": 200}
    )


@pytest.mark.parametrize("density", [False, True])
@pytest.mark.parametrize("unknown", ["rare", "ignore"])
def test_an_odd_row_is_scored_without_a_table(density, unknown, monkeypatch):
    model = fit({"x": np.linspace(100, 200, 99), "a": [*"abc"] * 33, "b": [0, 0, 1] * 33}, 2)
    cells = (150.5, "a"), (1e9, "a"), (np.inf, "new"), ("?", None), (np.float64(99), "b")
    rows = [{"id": 7, "x": x, "a": a, "b": 1} for x, a in cells]
    expected = model.log_prob(rows, density=density, unknown=unknown)
    monkeypatch.delattr(Aligner, "table")
    found = [model.log_prob(row, density=density, unknown=unknown)[0] for row in rows]
    assert_allclose(found, expected)
    with pytest.raises(FastPMFError, match="'new' in 'a'"):
        model.log_prob(rows[2], unknown="error")


def test_with_no_count_of_rows_rare_is_half_of_the_least_share():
    model = JointPMF([1], [[[0.9], [0.1], [0]], [[0.5], [0.5]]])
    listed = Observations.from_long([0, 0, 1], [0, 1, 0], [7, 0, 0])
    assert_allclose(np.exp(model.log_prob(listed, unknown="rare")), [0.05 * 0.5, 0.9])


def test_every_door_scores_nonsense_as_rare(tmp_path, capsys):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"q": rng.choice([*"ab"], 300), "x": rng.normal(size=300)})
    classes = LatentClassModel(2).fit(table)
    model, odd = classes.model_, pd.DataFrame({"q": ["c", "a", "a"], "x": [0, 1e6, 0]})
    expected = model.log_prob(odd, unknown="rare")
    assert (expected < model.log_prob(table).min()).tolist() == [True, True, False]
    assert_array_equal(model.log_prob(table), model.log_prob(table, unknown="ignore"))
    with pytest.warns(FastPMFWarning, match="'c' in 'q'"):
        assert_allclose(classes.score_samples(odd), expected)
    with pytest.warns(FastPMFWarning, match="'c' in 'q'"):
        assert_allclose(model.log_prob(dd.from_pandas(odd, 2)).compute(), expected)
    model.save(saved := tmp_path / "m.npz")
    odd.to_csv(file := tmp_path / "odd.csv", index=False)
    assert main(["score", str(saved), str(file), "--json"]) == 0
    assert_allclose(json.loads(capsys.readouterr().out)["log_likelihood"], expected.sum())


def test_a_file_is_scored_in_parts_with_one_warning(rows, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", 1)
    monkeypatch.setattr(delimited, "_BYTES_PER_COLUMN", 500)
    monkeypatch.setattr(delimited, "_CHUNKS_PER_PART", 1)
    frame = rows.to_table("pandas").add_prefix("q").assign(extra=1)
    model = fit(frame.drop(columns="extra"), 3)
    frame.loc[[5, 2995], "q0"] = [8, 9]
    frame.to_csv(tmp_path / "rows.csv", index=False)
    assert len(list(File(Source(tmp_path / "rows.csv"), FileOptions()).parts())) > 5
    with pytest.warns(FastPMFWarning, match="8, 9 in 'q0'") as caught:
        found = model.posterior(tmp_path / "rows.csv")
    assert len(caught) == 1
    assert_allclose(found, model.posterior(frame, unknown="ignore"), atol=1e-12)


def test_many_weighted_parts_need_few_open_files():
    code = """
import fastpmf, resource
part = {"a": [0, 1] * 50, "w": [1.0] * 100}
fastpmf.fit(part, 1)
resource.setrlimit(resource.RLIMIT_NOFILE, (100, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
print(fastpmf.fit(lambda: [part] * 150, 1, sample_weight="w"))
"""
    assert "15,000 weighted rows" in python(code).stdout


@pytest.mark.parametrize("by", ["rating", "likes"])
def test_many_users_get_the_lists_that_plain_sorting_gives(by):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((120, 30)) < 0.4)
    stars = rng.integers(1, 4, len(users)) + 2 * ((users + items) % 2)
    found = Recommender(rank=3).fit(users, items, stars)
    popularity, expected = np.bincount(items), []
    for user in range(120):
        chances = found.predict_proba([user] * 30, range(30))
        scores = chances @ found.scale - stars.std() / np.sqrt(popularity)
        if by == "likes":
            scores = popularity * (chances @ (found.scale >= stars.mean()))
        expected.append(
            [item for item in np.argsort(-scores) if item not in items[users == user]][:20]
        )
    assert found.recommend_many(pd.Series(range(120)), 20, by=by) == expected
    mixed = [{0: 5}, 7, {}, 3]
    assert found.recommend_many(mixed, 4, by=by) == [
        found.recommend(each, 4, by=by) for each in mixed
    ]
    assert (found.recommend_many([]), found.recommend_many([1], 0)) == ([], [[]])
    with pytest.raises(FastPMFError, match="For one, use recommend"):
        found.recommend_many("7")
