"""Short names for the classes, and the classes that are made of people who skipped questions."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from fastpmf._base.checks import Floats, Mask
from fastpmf._model import html
from fastpmf._model.class_descriptions import Measure, Trait
from fastpmf._model.model import Model
from fastpmf._model.questions import questions
from fastpmf._model.response_counts import answering_rates
from fastpmf._model.summary import beside, is_measure, shorten
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import Schema, Variable

# The characters of a name, unless it takes more to tell two classes apart.
_WIDTH = 48
# How a mean is worded, from so many deviations away from the overall one.
_DEGREES = {1.2: "very ", 0.5: "", 0.2: "fairly "}
# An answer that fewer of a class give is a poor name for it.
_LEAST_SHARE = 1 / 3
# A class has skipped if it answered less than this share of what the fullest class did.
_SKIPPED = 0.6


class _Phrase(NamedTuple):
    """A subject, and what the class says of it, if that is not said already."""

    subject: str
    answer: str = ""


def answered_shares(model: Model) -> Floats:
    """Return the share of the items that each class answered.

    A question of several tick boxes is answered by a tick in any of them.
    """
    schema, shares = model.schema, answering_rates(model)
    for boxes in _tick_lists(schema):
        ticks = sum(model.factor(box.name)[box.array != ""].sum(axis=0) for box in boxes)
        shares[[schema.index(box.name) for box in boxes]] *= np.minimum(ticks, 1)
    # Everyone has the variables that say who was asked.
    return np.asarray(shares[[variable.asked_of is None for variable in schema]].mean(axis=0))


def _tick_lists(schema: Schema) -> list[list[Variable]]:
    """Group neighbouring tick boxes that share a stem, or that have none."""
    stems = {
        n: q.stem if part else "" for q in questions(schema.names) for n, part in q.parts.items()
    }
    runs = groupby(schema, lambda v: (v.spelling and v.spelling.kind, stems[v.name]))
    lists = (list(run) for (kind, _), run in runs if kind == "tick")
    return [boxes for boxes in lists if boxes[1:]]


def skipping(model: Model) -> Mask:
    """Mark the classes that answered far less than another."""
    shares = answered_shares(model)
    return np.asarray(shares < _SKIPPED * shares.max())


def name_classes(model: Model, described: Sequence[Sequence[Trait | Measure]]) -> list[str]:
    """Name each class after what most sets it apart, in as few words as keep the names distinct."""
    if model.rank == 1:
        return ["The whole sample"]
    subjects, shares, options = _subjects(model), answered_shares(model), []
    for found, is_skipping, share in zip(described, skipping(model), shares, strict=True):
        phrases = _phrases(model, found, subjects)
        if is_skipping:
            whole = f"skipped {'most' if share < 0.5 else 'many'} questions"
        else:
            whole = _on_all_numbers(model, found) or ("" if phrases else "near the average")
        phrases = [_Phrase(whole), *phrases] if whole else phrases
        fewest = 1 if whole or len(_join(phrases[:2])) > _WIDTH else min(2, len(phrases))
        options.append([_join(phrases[:count]) for count in range(fewest, len(phrases) + 1)])
    while True:
        names = [each[0] for each in options]
        if not (clashing := [each for each in options if names.count(each[0]) > 1 and each[1:]]):
            return names
        for each in clashing:
            del each[0]


def _subjects(model: Model) -> dict[Name, str]:
    """Cut from each name what its neighbours share, such as their question."""
    subjects: dict[Name, str] = {}
    for question in questions(model.schema.names):
        parts = [part or question.stem for part in question.parts.values()]
        rests = [rest for each in questions(parts) for rest in each.parts.values()]
        rests = rests if len(rests) == len(parts) and all(rests) else parts
        subjects |= dict(zip(question.parts, rests, strict=True))
    return {name: _plain(subject) for name, subject in subjects.items()}


def _plain(text: str) -> str:
    """Keep the words of a name or a label, without a closing remark in brackets."""
    words = " ".join(shorten(text, 300).replace("_", " ").split())
    return re.sub(r"(?<=\w) \([^\d()]*\)$", "", words) or text


def _phrases(
    model: Model, found: Sequence[Trait | Measure], subjects: Mapping[Name, str]
) -> list[_Phrase]:
    """Word what sets a class apart. What would read badly as a name comes last."""
    phrases = []
    for each in found:
        subject = subjects[each.variable]
        if isinstance(each, Trait):
            phrase = _Phrase(subject, _plain(html.answer(model, each)))
            # A number says little without its question, unless that asks for a ranking.
            is_vague = model.schema[each.variable].numeric
            if is_vague and re.search(r"\brank\b", str(each.variable).removesuffix(subject), re.I):
                phrase = _Phrase(subject, f"ranked {phrase.answer}")
            is_weak = is_vague or each.within < _LEAST_SHARE
            phrases.append((is_weak + (len(_join([phrase])) > _WIDTH), phrase))
        elif degree := _degree(each.gap):
            phrases.append((0, _Phrase(f"{degree} {subject}")))
    return [_cut(phrase) for _, phrase in sorted(phrases, key=lambda each: each[0])]


def _degree(gap: float) -> str:
    words = (word for least, word in _DEGREES.items() if abs(gap) >= least)
    return next((f"{word}{'high' if gap > 0 else 'low'}" for word in words), "")


def _on_all_numbers(model: Model, found: Sequence[Trait | Measure]) -> str:
    """Say so if a model of several numbers has a class that is high, or low, in them all."""
    if len(found) < max(len(model.schema), 3) or not all(map(is_measure, model.schema)):
        return ""
    gaps = [each.gap for each in found]
    least = _degree(min(gaps, key=abs))
    return f"{least} on every measure" if least and min(gaps) * max(gaps) > 0 else ""


def _cut(phrase: _Phrase) -> _Phrase:
    """Drop words to fit the width. A question keeps its end, where its subject mostly is."""
    if len(_join([phrase])) <= _WIDTH:
        return phrase
    answer = _first_words(phrase.answer, _WIDTH // 2)
    room = _WIDTH - len(answer) - 2
    if phrase.subject.endswith("?"):
        return _Phrase(_first_words(phrase.subject[::-1], room)[::-1], answer)
    return _Phrase(_first_words(phrase.subject, room), answer)


def _first_words(text: str, width: int) -> str:
    return text if len(text) <= width else textwrap.wrap(text, width - 1)[0] + "\u2026"


def _join(phrases: Sequence[_Phrase]) -> str:
    """Write phrases as a name, with an answer that neighbours share given once."""
    texts = []
    for answer, group in groupby(phrases, lambda phrase: phrase.answer):
        subjects = ", ".join(phrase.subject for phrase in group)
        texts.append(subjects + beside(subjects, answer, ": ") + answer if answer else subjects)
    name = "; ".join(texts)
    # Only our own words take a capital, since a column's name may be a code.
    return name if phrases and phrases[0].answer else name[:1].upper() + name[1:]
