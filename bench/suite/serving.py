"""Updates, and a command on Parquet."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import fastpmf

from .cases import SMALL, Timed
from .workloads import WORKLOADS, timed

SURVEY = WORKLOADS["survey"]


def survey_rows(n_rows, seed):
    return fastpmf.Observations.from_codes(SURVEY.codes(n_rows, seed=seed), 10)


def parquet_case(folder, n_rows):
    """Write a file of 20 columns and a model of it. Return the command, and the same in Python."""
    table = pd.DataFrame(WORKLOADS["complete"].codes(n_rows)).add_prefix("q")
    table.to_parquet(rows := str(Path(folder, "rows.parquet")))
    fastpmf.fit(table[:10_000], 8).save(model := str(Path(folder, "model.npz")))
    command = (
        "-m",
        "fastpmf",
        "predict",
        model,
        rows,
        "--target",
        "q0",
        "-o",
        f"{folder}/out.parquet",
    )
    return command, ("-c", f"import fastpmf; fastpmf.load({model!r}).predict({rows!r}, 'q0')")


def in_new_process(words):
    """Return the seconds and the peak bytes of Python with these arguments."""
    # A child's peak counts from its parent's size, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", measure, sys.executable, *words]
    seconds, kilobytes = timed(lambda: subprocess.check_output(command))
    return seconds, 1024 * int(kilobytes)


class Update(Timed):
    params, param_names = [1000] if SMALL else [10**4, 10**6], ["rows_before"]

    def setup(self, n_rows):
        self.model = fastpmf.fit(survey_rows(n_rows, 0), 10)
        self.more = survey_rows(200, 2)
        fastpmf.update(self.model, self.more)

    def time_update(self, n_rows):
        fastpmf.update(self.model, self.more)


class ParquetCommand:
    timeout = 600

    def setup(self):
        self.folder = tempfile.TemporaryDirectory()
        self.command, _ = parquet_case(self.folder.name, 10_000 if SMALL else 10**6)

    def teardown(self):
        self.folder.cleanup()

    def track_seconds(self):
        return min(in_new_process(self.command)[0] for _ in range(1 if SMALL else 3))

    track_seconds.unit = "seconds"

    def track_peak(self):
        return in_new_process(self.command)[1]

    track_peak.unit = "bytes"
