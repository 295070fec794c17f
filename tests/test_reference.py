"""The reference lists exactly the public surface, with its signatures."""

import re

from tests.conftest import ROOT
from tests.surface import public_names


def test_the_reference_is_the_public_surface():
    blocks = re.findall(
        r"^```text\n(.*?)^```", (ROOT / "docs" / "reference.md").read_text(), re.M | re.S
    )
    listed = re.sub(r"\n +", " ", "".join(blocks)).splitlines()
    assert sorted(listed) == sorted(dict(public_names()))


def test_everything_public_has_a_docstring():
    assert [name for name, doc in public_names() if not doc] == []
