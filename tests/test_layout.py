"""Rules of the layout that the import contracts cannot state."""

from collections import Counter

from tests.conftest import ROOT


def test_no_two_modules_share_a_name():
    names = Counter(path.name for path in (ROOT / "fastpmf").rglob("*.py"))
    assert [name for name, count in names.items() if count > 1] == ["__init__.py"]
