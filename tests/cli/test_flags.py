"""Messages name options in Python's words, and on the command line as flags."""

import pickle
from argparse import Namespace

import pytest

import fastpmf
from fastpmf._base.errors import join, option, see, setting
from fastpmf._cli.arguments import with_flags
from fastpmf._cli.main import main

LOOKALIKES = [
    "unknown='x'",
    "so unknown='ignore' here",
    "a dependent needs care",
    "see the header option of read_csv",
    "in Design(weight=...)",
]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command on a file of these lines, and return what it said."""
    monkeypatch.chdir(tmp_path)

    def run(command, *lines, status=0):
        (tmp_path / "t.csv").write_text("\n".join(lines))
        assert main(command.split()) == status
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize("label", LOOKALIKES)
def test_a_label_is_never_rewritten(run, label):
    run("fit t.csv --rank 1 -o m.npz", "dependent,b", "x,p", "y,q", "x,q")
    said = run("score m.npz t.csv --unknown error", "dependent,b", f"{label},p", status=1)
    assert f"{label!r} in 'dependent'. Correct them, or pass --unknown ignore." in said


def test_a_column_is_never_rewritten(run):
    lines = "dependent,b", "x,p", "y,q", "x,q"
    said = run("fit t.csv --rank 1 --dependent dependent,b b,dependent", *lines, status=1)
    assert "--dependent names 'b', 'dependent' more than once" in said
    ids = (f"{1000 + n},{'pq'[n % 3 > 0]}" for n in range(200))
    said = run("fit t.csv --rank 1 --header 1", "a dependent needs id,b", *ids)
    assert "'a dependent needs id'. To keep them, add --no-drop-identifiers." in said


def test_a_pickled_error_keeps_its_words_and_its_options():
    model = fastpmf.fit({"a": ["x", "y"]}, 1)
    with pytest.raises(fastpmf.FastPMFError) as caught:
        model.log_prob({"a": ["z"]}, unknown="error")
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error) == str(caught.value)
    assert str(error).endswith("or pass unknown='ignore'.")
    assert with_flags(error, Namespace(unknown="error")).endswith("or pass --unknown ignore.")


def test_a_setting_stays_in_python_where_the_command_lacks_its_flag():
    message = join("; ", [setting("finish", None), see("trim"), option("counts", "count=")]) + "."
    assert message == "finish=None; see the trim option of read_csv; count=."
    assert with_flags(message, Namespace(finish=1)) == "--finish none; see --no-trim; --counts."
    assert with_flags(message, Namespace()).startswith("finish=None; ")
