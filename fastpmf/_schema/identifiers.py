"""Signs that a column holds no answers: ids, times, free text, sampling weights or timings."""

import datetime as dt
import math
import re
from functools import lru_cache

import numpy as np

from fastpmf._base.checks import Floats
from fastpmf._schema.binning import are_whole
from fastpmf._schema.guesses import MAX_UNBINNED
from fastpmf._schema.labels import Name
from fastpmf._schema.tally import Case, Tally

# With fewer observed cells, real answers are often distinct too.
LEAST_CELLS = 20
# Integers that chance would give this many ties, and that have none, were numbered.
_EXPECTED_TIES = 9
# Integers of one length are ids from so many digits if they are evenly spread, and however they are
# spread. A few may be mistyped.
_EVEN_DIGITS, _LONG_DIGITS, _ONE_LENGTH_SHARE = 6, 9, 0.9

# So many labels, evenly spaced, tell whether a column holds times. A few may be words.
_TIMES_TRIED, _TIMES_SHARE = 100, 0.9
_TIME = re.compile(
    r"(?:[01]?[0-9]|2[0-4]):([0-5][0-9])(?::([0-5][0-9])(?:[.,][0-9]+)?)?"
    r"\s?(?:[ap]\.?m\.?|z|\+[0-9]{2}:[0-9]{2})?",
    re.IGNORECASE,
)
# What survey tools call the time that a page took. "time" alone may be a race's, or a reaction's,
# and with no page's number, "screen time" and "time on page" are measurements.
_TIMING_NAME = re.compile(
    r"^time_?(0\d\d|sum|rsi)$|page.?submit|^duration\W*_?in.seconds"
    r"|((page|screen|question|group)[\W_]*\d+|^page|interview|survey|^completion)[\W_\d]*"
    r"(time|timing|timer|duration|secs|seconds)[\W_\d]*$"
    r"|(page|screen|question|group)[\W_]*(time|timing|timer|duration|secs|seconds)[\W_]*\d+$"
    r"|(time|seconds)[\W_]*(on[\W_]*)?page[\W_]*\d",
    re.IGNORECASE,
)
# Clicks are a survey's only beside the time of its page.
_CLICK_NAME = re.compile(r"(first|last).?click|click.?count", re.IGNORECASE)

# Other names are matched in lower case, with "_" between their words.
_WEIGHT_HINT = re.compile(r"weight|wgh?t|wt|^w$|gewicht|poids|peso|ponder")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SAMPLING_WEIGHT_NAME = re.compile(
    r"(.*_)?(sampl(e|ing)|survey|svy|design|fnl|post_?strat[a-z]*|rak(ed|ing)|p)_?"
    r"(weights?|wgh?t|wt)(_.*)?"
)
# These may be a body's too, but name no unit, and no thing that is weighed.
_WEIGHT_NAME = re.compile(
    r"((final|base|case|person|household|pop[a-z]*|[a-z]{1,2})_?)?"
    r"(weights?|gewicht|poids|peso|ponder[a-z]*)(_(final|w|wave))?"
    r"|w|.*(wgh?t|wt)(?!h|_?(k?g|lbs?|oz)$).*"
)
# Beside any of these, a plain "weight" is that of the thing which they measure.
_SIZE_NAME = re.compile(r"(.*_)?(height|length|width|depth|volume|price)(_.*)?")
# "resp" alone is as often a rate of breathing.
_PERSON_NAME = re.compile(
    r"(person|resp(?!$)(ondent)?|subj(ect)?|participant|patient|user|customer|student)"
    r"(_?(id|no|nr|number|code))?|(p|u|uu|case|hh|household)?_?id"
)
_ID_NAME = re.compile(r"(.*_)?id(_.*)?")
_NUMBERED_NAME = re.compile(r"(.*_)?(no|nr|number|code|key|account|phone)")

# Sampling weights are scaled to a mean near 1, where few bodies or goods lie in their usual units.
_SCALED_MEANS = 0.5, 2.0
# Or they count the people for whom a row stands. Then their mean is over any body's in pounds, and
# their deviation a greater share of it than that of newborns in grams, or of cars.
_LEAST_PEOPLE, _LEAST_SPREAD = 250, 0.5
# A mean that is within so many standard errors of 1 was made so.
_SCALED_EXACTLY = 1e-3
# A fit refuses greater weights.
_HEAVIEST = 1e30

# A panel has a few rows for each id. With more, it is as likely to be a product or a place.
_MOST_ROWS_EACH = 20
# Ages, years, weeks and percentages can be as regular as ids, but have no more values than this.
_MOST_ORDINARY = 120
# The share of ids whose rows must be adjacent. Gaps and late entries part a few.
_ADJACENT_SHARE = 0.9


def are_clock_times(case: Case) -> bool:
    """Return whether labels were read off a clock. A few, or quarter hours, are slots to choose."""
    labels = case.tally.labels
    if len(labels) <= MAX_UNBINNED or labels.dtype != object:
        return False
    tried = labels[np.linspace(0, len(labels) - 1, min(len(labels), _TIMES_TRIED), dtype=int)]
    texts = (f"{x:%H:%M:%S}" if isinstance(x, dt.time) else str(x) for x in tried.tolist())
    times = [time for time in map(_TIME.fullmatch, texts) if time]
    is_exact = any(int(time[1]) % 15 or int(time[2] or 0) for time in times)
    return is_exact and len(times) >= _TIMES_SHARE * len(tried)


def is_free_text(case: Case) -> bool:
    """Return whether a column has text or dates, with at least half as many values as cells."""
    tally = case.tally
    return LEAST_CELLS <= tally.n_cells <= 2 * tally.n_distinct and not tally.is_numeric


def are_serial_numbers(case: Case) -> bool:
    """Return whether integers that are mostly distinct were given out, and not measured."""
    tally = case.tally
    if tally.n_rows < LEAST_CELLS or tally.n_cells > 2 * tally.n_distinct or not tally.is_numeric:
        return False
    if not are_whole(values := tally.labels.astype(np.float64)):
        return False
    lengths = np.bincount(np.log10(np.maximum(np.abs(values), 1)).astype(np.int64) + 1)
    has_one_length = values[0] >= 0 and lengths.max() >= _ONE_LENGTH_SHARE * len(values)
    n_digits = lengths.argmax() if has_one_length else 0
    # Large sums of money are round.
    if n_digits >= _LONG_DIGITS and (values % 100).any():
        return True
    if tally.n_cells < LEAST_CELLS:
        return False
    steps, is_distinct = np.diff(tally.last_rows), tally.n_distinct == tally.n_cells
    is_sorted = (steps > 0).all() or (steps < 0).all()
    # A table may be sorted by a measurement, but its values are heaped.
    if (is_sorted or (is_distinct and n_digits >= _EVEN_DIGITS)) and _are_evenly_spread(values):
        return True
    if not is_distinct:
        return False
    words, low, high = _words(case.name), *np.quantile(values, (0.25, 0.75))
    if any(name.fullmatch(words) for name in (_PERSON_NAME, _ID_NAME, _NUMBERED_NAME)):
        return True
    n_places = min(values[-1] - values[0] + 1, 4 * (high - low + 1))
    return bool(tally.n_cells**2 > 2 * _EXPECTED_TIES * n_places)


def _are_evenly_spread(values: Floats) -> bool:
    """Test rising values against a uniform distribution, as a whole and in its tails, at 1%."""
    places, n = (values - values[0]) / (values[-1] - values[0] or 1), len(values)
    distance = np.abs(places - np.linspace(0, 1, n)).max()
    n_outer = np.count_nonzero(np.abs(places - 0.5) > 0.4)
    return bool(distance < 1.63 / math.sqrt(n) and n_outer > 0.2 * n - 2.33 * 0.4 * math.sqrt(n))


def are_timings(case: Case) -> bool:
    """Return whether numbers are named as the seconds that a survey's page took."""
    names = case.table if _CLICK_NAME.search(str(case.name)) else [case.name]
    is_named = any(_TIMING_NAME.search(str(name)) for name in names)
    return is_named and case.tally.n_rows >= LEAST_CELLS and case.tally.is_numeric


def are_weights(case: Case) -> bool:
    """Return whether numbers are sampling weights, by their name and values, or a mean of 1."""
    tally = case.tally
    if tally.n_cells < LEAST_CELLS or tally.n_distinct < 2 or not tally.is_numeric:
        return False
    words = _words(case.name)
    if tally.labels.dtype.kind != "f" and not _WEIGHT_HINT.search(words):
        return False
    values = tally.labels.astype(np.float64)
    if not 0 <= values.min() <= values.max() < _HEAVIEST:
        return False
    if _SAMPLING_WEIGHT_NAME.fullmatch(words):
        return True
    mean = float(values @ tally.counts / tally.n_cells)
    if not (_is_near_one(mean) or _WEIGHT_HINT.search(words)):
        return False
    deviation = math.sqrt((values - mean) ** 2 @ tally.counts / tally.n_cells)
    has_fractions = not are_whole(values)
    if not _WEIGHT_NAME.fullmatch(words):
        error = deviation / math.sqrt(tally.n_cells)
        return (
            has_fractions
            and tally.n_distinct > MAX_UNBINNED
            and abs(mean - 1) < _SCALED_EXACTLY * error
        )
    if words == "weight" and any(_SIZE_NAME.fullmatch(_words(name)) for name in case.table):
        return abs(mean - 1) < _SCALED_EXACTLY
    if mean > _LEAST_PEOPLE:
        return deviation > _LEAST_SPREAD * mean
    return has_fractions and _is_near_one(mean) and bool(values.min() < 1 < values.max())


def _is_near_one(value: float) -> bool:
    return _SCALED_MEANS[0] < value < _SCALED_MEANS[1]


def are_repeated_ids(case: Case) -> bool:
    """Return whether labels name the people of a panel, by their name or their regular rows."""
    tally = case.tally
    labels, n_ids = tally.labels, tally.n_distinct
    if not LEAST_CELLS <= n_ids < tally.n_cells:
        return False
    is_text, words = isinstance(labels[0], str), _words(case.name)
    if not (is_text or (tally.is_numeric and are_whole(labels.astype(np.float64)))):
        return False
    # Subjects that are not numbered are those of a school, or of a book.
    is_topic = words == "subject" and is_text and not re.search(r"\d", labels[0])
    if _PERSON_NAME.fullmatch(words) and not is_topic:
        return True
    if tally.n_cells > _MOST_ROWS_EACH * n_ids:
        return False
    if _ID_NAME.fullmatch(words):
        return True
    # A sample of a stream's labels has lost their own counts.
    if n_ids > len(labels) or n_ids <= (MAX_UNBINNED if is_text else _MOST_ORDINARY):
        return False
    # A table may be sorted by any number, but only ids leave none out.
    is_numbered = is_text or int(labels[-1]) - int(labels[0]) < n_ids
    return _are_too_even(tally) or (is_numbered and n_ids > _MOST_ORDINARY and _are_runs(tally))


def _are_too_even(tally: Tally) -> bool:
    """Return whether chance would give many labels more rows than any has, as a panel's waves cap.

    Equally likely labels are the most even that chance gets, and their counts are Poisson.
    """
    mean = tally.n_cells / tally.n_distinct
    rate = mean - 1 / mean  # At least this, given that labels with no rows are not seen.
    counts = np.arange(1, tally.counts.max() + 1)
    within = np.exp(np.cumsum(np.log(rate / counts))).sum() / math.expm1(rate)
    return bool(tally.n_distinct * (1 - within) > _EXPECTED_TIES)


def _are_runs(tally: Tally) -> bool:
    """Return whether nearly every label's rows are adjacent."""
    order = tally.last_rows.argsort()
    is_run = np.diff(tally.last_rows[order]) == tally.counts[order[1:]]
    return bool(is_run.mean() > _ADJACENT_SHARE)


@lru_cache(1024)
def _words(name: Name) -> str:
    return "_".join(_WORD.findall(str(name))).lower()
