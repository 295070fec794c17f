"""The files of SPSS and Stata."""

import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from fastpmf._base.errors import import_extra
from fastpmf._io.files.source import Source

# Some damaged files crash pyreadstat, so it runs in a process of its own.
_PROGRAM = """
import io, pickle, sys, pyreadstat
read = pyreadstat.read_sav if sys.argv[1] == "spss" else pyreadstat.read_dta
stream = io.BytesIO(sys.stdin.buffer.read())
columns, about = read(stream, output_format="dict", user_missing=sys.argv[2] == "True")
pickle.dump((columns, about.variable_value_labels), sys.stdout.buffer)
"""


def read_statistics(source: Source, keep_missing: bool = False) -> Any:
    """Read a file as a pyarrow table, with its value labels. Missing codes are gaps, or kept."""
    import pyarrow as pa

    import_extra("pyreadstat", source.format)
    kind = "an SPSS file" if source.format == "spss" else "a Stata file"
    with source.reading(kind), source.open() as stream:
        command = [sys.executable, "-P", "-c", _PROGRAM, source.format, str(keep_missing)]
        done = subprocess.run(command, input=stream.read(), capture_output=True, check=False)
        if done.returncode:
            last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ValueError(last_line.partition(": ")[2] or "it is damaged")
        columns, labels = pickle.loads(done.stdout)
        return pa.table({name: _to_arrow(columns[name], labels.get(name, {})) for name in columns})


def _to_arrow(cells: Sequence[Any], labels: Mapping[Any, str]) -> Any:
    import pyarrow as pa

    # Neither program has a gap for text, other than an empty one.
    values = [None if cell == "" or cell != cell else cell for cell in cells]  # noqa: PLR0124
    distinct = {value for value in values if value is not None}
    codes = sorted(distinct, key=lambda code: (isinstance(code, str), code))
    texts = [labels.get(code) for code in codes]
    # A scale with labels only at its ends, or an age with one for 99, stays numbers.
    if codes and all(texts) and len(set(texts)) == len(texts):
        places = {code: place for place, code in enumerate(codes)}
        indices = pa.array([places.get(value) for value in values], pa.int32())
        return pa.DictionaryArray.from_arrays(indices, texts, ordered=True)
    # Stata's missing codes, .a to .z, come as letters among the numbers.
    if codes and isinstance(codes[-1], str) and not isinstance(codes[0], str):
        spelt = {code: f".{code}" if isinstance(code, str) else f"{code:.15g}" for code in codes}
        return pa.array([spelt.get(value) for value in values])
    # SPSS stores every number as a float.
    if all(isinstance(code, float) and code.is_integer() and abs(code) < 2**53 for code in codes):
        return pa.array(values, pa.float64()).cast(pa.int64())
    return pa.array(values)
