import pytest

from fastpmf._cli.main import main


@pytest.mark.parametrize("method", ["auto", "spa", "cnmf", "em", "ctd"])
def test_fit_show_predict_and_impute(public_data, tmp_path, capsys, method):
    votes, model = public_data("uci/votes.csv"), tmp_path / "m.npz"

    def run(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    run("fit", votes, "--rank", 4, "--method", method, "-o", model)
    assert "17 variables with 4 classes" in run("show", model)
    actual = [line.split(",")[-1] for line in votes.read_text().splitlines()]
    predicted = [
        line.split(",")[0]
        for line in run("predict", model, votes, "--target", "class").splitlines()
    ]
    assert sum(a == b for a, b in zip(actual, predicted, strict=True)) > 0.8 * 435
    assert ",," not in run("impute", model, votes)
