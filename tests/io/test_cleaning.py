"""Each rule for cells, beside ordinary input that it leaves alone."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastpmf import FastPMFError, load, read_csv
from fastpmf._io.streams import parts
from tests.io.test_exports import cli  # noqa: F401
from tests.io.test_files import column, read

pytestmark = pytest.mark.filterwarnings("ignore::fastpmf.FastPMFWarning")

HOURS = [*range(1, 51)] * 2


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["$1,200", "$5.50", "-$3", "7"], [1200, 5.5, -3, 7]),
        (["1.200,50 €", "3 €"], [1200.5, 3]),
        (["45%", "2.5 %"], [45, 2.5]),
        ([*HOURS, "ten", "40+", "lots", "5-6"], [*HOURS, *[None] * 4]),
        ([*HOURS, *["Refused"] * 30], [*HOURS, *[None] * 30]),
        ([*[1, 2] * 50, "about 2"], [*[1, 2] * 50, None]),
        (["1.5", "1.50", "2.25", "1.4"] * 3, [1.5, 1.5, 2.25, 1.4] * 3),
        (["3.1", "3.9"] * 30 + ["3.10"], [3.1, 3.9] * 30 + [3.1]),
        (["Yes", "yes", "YES", "No", "no", "NO"], ["Yes"] * 3 + ["No"] * 3),
        (["SI", "NO", "NA"], ["SI", "NO", None]),
        (["red", "blue", "green", "NA"], ["red", "blue", "green", None]),
    ],
)
def test_cells_that_are_cleaned(texts, expected):
    assert column(*texts)[0] == expected


@pytest.mark.parametrize(
    "texts",
    [
        ["$5", "€5"],
        ["0%", "1-25%", "$10 - $20"],
        ["1", "2"] * 200 + ["3 or more"] * 3,
        [*map(str, HOURS), "007"],
        [*map(str, HOURS), *(f"{n}A" for n in range(20))],
        ["AA", "Aa", "aa", "failed"],
        ["3.1", "3.9", "3.10"],
        ["NA", "ZA", "BW", "ZW"],
    ],
)
def test_cells_that_stay_as_they_are(texts):
    assert column(*texts)[0] == texts


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["-0", "1.50", "1e-05"], [0.0, 1.5, 1e-05]),
        (["1.0", "2"], [1, 2]),
        (["0,25", "1,234"], [0.25, 1.234]),
        (["1", str(2**53 + 1)], [1, 2**53 + 1]),
    ],
)
def test_plain_numbers_are_read_as_they_are_beside_an_odd_one(texts, expected):
    assert repr(column(*texts)[0]) == repr(column(*texts, "+7")[0][:-1]) == repr(expected)


def test_words_among_numbers_are_named_and_can_be_kept():
    assert "read 'ten' as gaps among the numbers of 'x'" in column(*HOURS, "ten")[1]
    assert column(*HOURS, "ten", not_missing=["ten"])[0][-1] == "ten"
    with pytest.raises(FastPMFError, match="one is 'ten'"):
        column(*HOURS, "ten", weight="x")
    lines = [f"{user},q{n},{n % 2}" for n, user in enumerate([*HOURS, "guest"])]
    rows = read_csv(io.StringIO("\n".join(["u,q,a", *lines])), long=[*"uqa"])
    assert "guest" in rows.row_ids


@pytest.mark.parametrize(
    "content",
    ['"state","n"\n"NY",1\n"CA",2\n"TX",1\nNA,2\n', "state,n\nNY,1\nCA,NA\nTX,1\nNA,2\n"],
)
def test_na_is_a_gap_among_codes_where_the_file_writes_its_gaps_so(content):
    assert read(content)[0]["state"] == ["NY", "CA", "TX", None]


@pytest.mark.parametrize("streamed", [False, True])
def test_amounts_are_filled_like_their_neighbours(cli, monkeypatch, streamed):  # noqa: F811
    monkeypatch.setattr(parts, "LARGE_BYTES", 0 if streamed else 2**28)
    rows = "".join(f'"${1000 + n:,}.50",{"ab"[n % 2]}\n' for n in HOURS)
    content = f"pay,k\n{rows}a secret,a\n,b\n"
    cli("fit t.csv --rank 1 -o m.npz", content=content)
    assert b"secret" not in np.load("m.npz")["header"].tobytes()
    assert load("m.npz").expect({"k": "a"}, "pay") == pytest.approx(1026)
    filled = cli("impute m.npz t.csv --how median")[0].decode()
    assert filled.startswith(content.removesuffix(",b\n") + '"$1,02')
    assert filled.endswith('0",b\n')


def test_a_row_of_units_is_skipped_and_written_again(cli):  # noqa: F811
    rows = "Oslo,1\nLyon,2\n" * 4
    content = f"town,price\n,EUR\n{rows}"
    assert read(content)[0]["price"] == [1, 2] * 4
    assert read(content, header=1)[0]["price"][0] == "EUR"
    assert read(f"town,price\nOslo,free\n{rows}")[0]["price"][0] == "free"
    cli("fit t.csv --rank 1 -o m.npz", content=content)
    assert cli("predict m.npz t.csv")[0].splitlines()[1] == b",EUR,,"


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", "是,否"),
        ("utf-8", "\uf0fc,\uf0fb"),
        ("utf-8-sig", "да,нет"),
        ("cp1251", "Москва,Казань"),
        ("shift_jis", "はい,いいえ"),
        ("cp1250", "Plzeň,šťastný"),
        *(("cp1252", words) for words in ("Très bien,Moyen", "Tromsø,Bodø", "Ñu,año")),
    ],
)
def test_encodings_are_found_wherever_a_sample_is_cut(monkeypatch, encoding, words):
    for size in 61, 62, 63, 2**18:
        monkeypatch.setattr("fastpmf._io.files.source._READ", size)
        table, said = read(("a,b\n" + f"{words}\n" * 40).encode(encoding))
        assert [table["a"][-1], table["b"][-1]] == words.split(",")
        assert ("encoding option" in said) != encoding.startswith("utf")


def test_quoted_rows_that_a_spreadsheet_split_again_are_refused():
    rows = '"1,""no, retired"",tea";jam,20;\n"2,""yes, now"",tea";jam;figs,21\n' * 3
    with pytest.raises(FastPMFError, match="mixes two separators"):
        read("id,work,likes,age;;\n" + rows)


def test_long_data_is_binned_only_when_asked(cli):  # noqa: F811
    values = np.random.default_rng(0).normal(size=200).round(3)
    pd.DataFrame({"u": np.arange(200) // 2, "v": [*"ab"] * 100, "x": values}).to_csv("t.csv")

    def sizes(**options):
        return [*map(len, read_csv(Path("t.csv"), long=[*"uvx"], **options).levels.values())]

    assert sizes(bins=4) == [4, 4]
    assert sizes(bins={"a": 3}) == [3, sizes()[1]]
    assert min(sizes()) > 90
    cli("fit t.csv --long u v x --bins 4 --rank 1 -o m.npz")
    assert [*map(len, load("m.npz").levels.values())] == [4, 4]
    assert cli("score m.npz t.csv --long u v x --unknown error")[0].startswith(b"rows: 100")
