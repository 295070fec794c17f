"""The regression check decides by the median of its runs."""

import pytest

from bench.compare import Row, regressions


@pytest.mark.parametrize(
    ("ratios", "is_worse"),
    [
        (["1.17", "1.20", "1.22", "1.00"], True),
        (["~1.10", "1.30", "1.30", "1.30"], True),
        (["1.60", "1.00", "1.02", "1.16"], False),
        (["1.01"], False),
        (["n/a"], False),
    ],
)
def test_the_median_decides(ratios, is_worse):
    runs = iter(ratios)
    found, _ = regressions(lambda *_: [Row("", "1s", "1s", next(runs), "fit")], ".")
    assert list(found) == ["fit"] * is_worse
    assert next(runs, None) is None


def test_a_benchmark_that_fails_is_worse_and_a_new_one_is_not():
    rows = [Row("!", "1s", "failed", "n/a", "old"), Row("", "n/a", "1s", "n/a", "new")]
    found, new = regressions(lambda *_: rows, ".")
    assert (list(found), new) == (["old"], ["new"])
