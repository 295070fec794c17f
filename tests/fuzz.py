"""Damage files at random, and read them: `python -m tests.fuzz SECONDS` for a long run."""

import functools
import gzip
import io
import itertools
import json
import random
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat

import fastpmf
from fastpmf._io.files.file import File
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.source import Source
from fastpmf._io.files.writer import Changes, rewrite
from fastpmf._io.inputs.align import Aligner, ready
from fastpmf._model import html, impute
from fastpmf.recommender import Recommender

FIXTURES = Path(__file__).parent / "fixtures"
TEXTS = [
    (FIXTURES / "survey.csv").read_bytes(),
    b'sep=;\nTitle\n\na;b;c\n"x\ny";1,5;01/02/2024\nNA;1.000;2024-02-13\n;;\n=1;-3;?\n',
    b"age\tpet\n" + b"".join(b"%d.5\t%d\n" % (n, n % 3) for n in range(120)),
    b'"a" "b"\n"1" "x y"   2 \n"2" "z"   . \n"3" "z" -99 \n',
    b"1::2::5\n1::3::4\n2::2::\n3::2::5\n",
    b'a,b,c,d\n"1,2",Agree,x;y\n"2,10",,y\n1,Under 5,y;x\nTotal,,\n',
]
PIECES = [
    *(bytes([byte]) for byte in b'",;:\t|\n\r\0 #-.e019'),
    b"\xff\xfe",
    b"\xef\xbb\xbf",
    b"\xc3",
    b"1e999",
]
VALUES = [
    None,
    True,
    -1,
    0,
    2**70,
    1.5,
    "",
    "x",
    [],
    [[]],
    {},
    {"float": "nan"},
    {"date": 1},
    [0, 0, 9],
]


def damage(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5, 20])):
        at = rng.randrange(len(data) + 1)
        new = rng.choice([b"", rng.choice(PIECES), rng.randbytes(1), data[max(0, at - 30) : at]])
        data[at : at + rng.choice([0, 0, 1, 1, 8, 10**6 * (rng.random() < 0.2)])] = new
    return bytes(data)


def damage_inside(data, rng):
    """Change one value of the header or one array, and keep the archive sound."""
    members = dict(np.load(io.BytesIO(data)))
    node = header = json.loads(members.pop("header").tobytes())
    if rng.random() < 0.2:
        name = rng.choice(list(members))
        own = members[name]
        members[name] = rng.choice(
            [own[1:], own.T, -own, own + 0.5, own * np.nan, own[None], own.sum()]
        )
    else:
        while True:
            place = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (isinstance(node[place], dict | list) and node[place] and rng.random() < 0.85):
                break
            node = node[place]
        node[place] = rng.choice(VALUES)
    stream = io.BytesIO()
    np.savez(stream, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **members)
    return stream.getvalue()


def fill(model, data):
    sheet, schema = (
        File(Source(io.BytesIO(data)), FileOptions(), model._model.schema),
        model._model.schema,
    )
    options = {"how": "mode", "seed": 0, "aligner": Aligner(schema, "warn"), "n_threads": 1}
    tables = (ready(table, schema) for _, table in sheet.parts())
    changes = (Changes(t.n_rows, impute.patches(t, model._model, **options), {}) for t in tables)
    rewrite(io.BytesIO(), sheet, schema, changes)


def try_text(rng):
    data = rng.choice(TEXTS)
    form = rng.choice(
        [bytes, bytes, bytes, gzip.compress, lambda own: own.decode("latin-1").encode("utf-16")]
    )
    data = form(damage(data, rng)) if rng.random() < 0.8 else damage(form(data), rng)
    fill(fastpmf.fit(fastpmf.read_csv(io.BytesIO(data)), 1, smoothing=1), data)


@functools.cache
def binary_files():
    frame = pd.DataFrame({"a": [1, 2, None, 1], "b": ["x", "y", "", "é"], "c": [0.5, 1, 2, 3]})
    with tempfile.TemporaryDirectory() as name:
        folder, labels = Path(name), {"a": {1: "low", 2: "high"}}
        pyreadstat.write_sav(frame, folder / "t.sav", variable_value_labels=labels)
        pyreadstat.write_dta(frame, folder / "t.dta", variable_value_labels=labels)
        pyreadstat.write_xport(frame, folder / "t.xpt")
        sas = gzip.decompress((FIXTURES / "made-up.sas7bdat.gz").read_bytes())
        (folder / "t.sas7bdat").write_bytes(sas)
        frame.to_excel(folder / "t.xlsx")
        frame.to_parquet(folder / "t.parquet")
        return [file.read_bytes() for file in sorted(folder.iterdir())]


def try_binary(rng):
    data = bytearray(rng.choice(binary_files()))
    # Bytes are changed in place too, since any shift spoils all that follows it.
    for _ in range(rng.choice([1, 3])):
        data[rng.randrange(len(data))] = rng.randrange(256)
    data = damage(data, rng) if rng.random() < 0.3 else data
    fastpmf.fit(fastpmf.read_csv(io.BytesIO(data)), 1, smoothing=1)


def try_archive(rng):
    kind = rng.choice(["model", "model", "marginals", "recommender"])
    names = [f"{kind}-v{version}" for version in (1, 2, 3, 4)]
    names += ["shapes-v2", "finished-v2", "groups-v3", "survey-v3", "tables-v3"] * (kind == "model")
    name = rng.choice(names)
    data = (FIXTURES / f"{name}.npz").read_bytes()
    stream = io.BytesIO(rng.choice([damage, damage_inside, damage_inside])(data, rng))
    if kind == "marginals":
        dict(fastpmf.Marginals.load(stream))
    elif kind == "recommender":
        Recommender.load(stream).recommend("u1")
    else:
        model = fastpmf.load(stream)
        html.page(model._model)
        model.log_prob(model.sample(3))
        model.save(io.BytesIO())
        fill(
            model,
            (FIXTURES / "study.csv").read_bytes()
            if name in ("shapes-v2", "groups-v3")
            else TEXTS[0],
        )


def run(seeds):
    outcomes = Counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastpmf.FastPMFWarning)
        for seed in seeds:
            try:
                (try_binary if seed % 50 == 0 else try_archive if seed % 2 else try_text)(
                    random.Random(seed)
                )
                outcomes["result"] += 1
            except fastpmf.FastPMFError:
                outcomes["error"] += 1
            except Exception as error:
                error.add_note(f"fuzz seed {seed}")
                raise
    return outcomes


if __name__ == "__main__":
    end = time.monotonic() + float(sys.argv[1])
    sys.stdout.write(
        f"{run(itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()))}\n"
    )
