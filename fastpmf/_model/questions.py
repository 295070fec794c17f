"""Group the variables whose names begin with the same question."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from fastpmf._schema.labels import Name

# What survey tools put between a question's stem and one of its parts.
_JOINT = re.compile(r": | - | \[")


class Question(NamedTuple):
    """A stem, and what is left of each of its variables' names. One that is alone has no part."""

    stem: str
    parts: dict[Name, str]


def questions(names: Sequence[Name]) -> list[Question]:
    """Group neighbours that share a stem."""
    found = []
    for _, group in groupby(names, lambda name: _JOINT.split(str(name))[0]):
        members = list(group)
        first = str(members[0])
        joints = [
            joint
            for joint in _JOINT.finditer(first)
            if all(str(name).startswith(first[: joint.end()]) for name in members)
        ]
        if len(members) == 1 or not joints:
            found += [Question(str(name), {name: ""}) for name in members]
            continue
        # A question ends where its sentence does, even if its parts go on alike.
        joint = ([j for j in joints if first[: j.start()].endswith((".", "?"))] or joints)[-1]
        ending = "]" if "[" in joint[0] else ""
        parts = {name: str(name)[joint.end() :].removesuffix(ending) for name in members}
        found.append(Question(first[: joint.start()], parts))
    return found


def short_names(names: Sequence[Name]) -> dict[Name, str]:
    """Write each name, with a shared stem replaced by its question's number."""
    return {
        name: f"Q{number} {part}" if part else question.stem
        for number, question in enumerate(questions(names), 1)
        for name, part in question.parts.items()
    }
