"""The natural order of labels that are ranges, or the answers of a common English scale."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fastpmf._schema.labels import Label

_MOST_LABELS = 256
_DEGREES = (
    "a little|slightly|somewhat|moderately|fairly|tend to||mostly|quite|very|strongly|highly|"
    "extremely|completely|totally"
)
_OPPOSITES = (
    "disagree agree|dissatisfied satisfied|unsatisfied satisfied|unlikely likely|oppose support|"
    "unimportant important|unfavorable favorable|unfavourable favourable|unfavorably favorably|"
    "unfavourably favourably|disapprove approve|unhappy happy|difficult easy|negative positive|"
    "inaccurate accurate|uncomfortable comfortable|unfamiliar familiar|bad good|worse better|"
    "ineffective effective|unhelpful helpful|false true"
)
_SCALES = [
    scale.split("|")
    for scale in (
        "never|almost never|very rarely|hardly ever|rarely|seldom|occasionally|sometimes|"
        "about half the time|often|frequently|very often|usually|most of the time|almost always|"
        "always",
        "never|yearly|quarterly|monthly|weekly|daily",
        "terrible|very poor|very bad|poor|bad|below average|fair|average|above average|good|"
        "very good|excellent",
        "none|very low|low|medium|moderate|average|high|very high",
        "none|mild|moderate|severe|very severe",
        "very small|small|medium|large|very large",
        "not at all|none at all|very little|a little|slightly|somewhat|moderately|"
        "a moderate amount|quite a bit|a lot|very|very much|a great deal|extremely",
        "much worse|worse|somewhat worse|about the same|the same|somewhat better|better|"
        "much better",
        "definitely not|probably not|might or might not|probably yes|definitely yes",
        "no|maybe|yes",
    )
]
_NO_ANSWER = re.compile(
    r"(i )?(don.?t know|do not know|prefer not.*|rather not.*)|not sure|unsure|no opinion|refused|"
    r"no answer|not applicable|other|unknown|.*\bn/a\b.*|"
)
_NUMBER = re.compile(r"([0-9]{1,3}(?:,[0-9]{3})+|[0-9]+(?:\.[0-9]+)?)(k\b)?")
_BELOW = re.compile(r"[<\u2264]|\b(under|below|less|fewer|younger|up to)\b")
_ABOVE = re.compile(r"[>\u2265+]|\b(over|above|more|older)\b")
_SPAN = re.compile(r"[0-9k%] ?(?:[-\u2013\u2014]|to) ?\D?[0-9]")
_UNITS = {"minute": 1, "hour": 60, "day": 1440, "week": 10_080, "month": 43_830, "year": 525_960}


class Order(NamedTuple):
    """The levels from first to last: a `whole` scale, unless one is like "Don't know"."""

    levels: list[int]
    whole: bool


def natural_order(labels: Sequence[Label]) -> Order | None:
    """Order text by its meaning, with non-answers last, or return None if that is unknown."""
    if len(labels) > _MOST_LABELS or not all(isinstance(label, str) for label in labels):
        return None
    texts = [" ".join(label.casefold().replace("_", " ").split()) for label in labels]
    others = [level for level, text in enumerate(texts) if _NO_ANSWER.fullmatch(text)]
    answers = [level for level in range(len(texts)) if level not in others]
    kept = [texts[level] for level in answers]
    places = (_places_as_ranges(kept) or _places_on_a_scale(kept)) if len(kept) > 1 else None
    if places is None or len(set(places)) < len(places):
        return None
    ranked = [level for _, level in sorted(zip(places, answers, strict=True))]
    return Order(ranked + others, whole=not others)


def _places_as_ranges(texts: list[str]) -> Sequence[tuple[float, int]] | None:
    """Place "under 5", "5-9", "10" and "20+" by their first numbers, and "none" before them."""
    places: list[tuple[float, int]] = []
    has_range = False
    for text in texts:
        if text in ("none", "never"):
            places.append((-1, 0))
            continue
        if (number := _NUMBER.search(text)) is None or len(_NUMBER.findall(text)) > 2:
            return None
        is_span = bool(_SPAN.search(text))
        side = 0 if is_span else bool(_ABOVE.search(text)) - bool(_BELOW.search(text))
        # "1 = never" and "2) rarely" are numbered answers, and "Room 2" is not.
        is_numbered = number.start() == 0 and not text[number.end() :][:1].isalnum()
        has_range |= is_span or side != 0 or is_numbered
        unit = re.search("|".join(_UNITS), text[number.end() :])
        size = (1000 if number[2] else 1) * (_UNITS[unit[0]] if unit else 1)
        places.append((float(number[1].replace(",", "")) * size, side))
    return places if has_range else None


def _places_on_a_scale(texts: list[str]) -> Sequence[tuple[float, int]] | None:
    texts = ["neutral" if re.match("neither |undecided", text) else text for text in texts]
    for scale in _scales(max(texts, key=len).rpartition(" ")[2]):
        if set(texts) <= set(scale):
            return [(scale.index(text), 0) for text in texts]
    return None


def _scales(last_word: str) -> Iterator[list[str]]:
    yield from _SCALES
    for low, high in map(str.split, _OPPOSITES.split("|")):
        yield [*reversed(_graded(low)), "neutral", *_graded(high)]
    # Any quality at all can be had in degrees, from "not at all useful" to "extremely useful".
    lacks = [f"{degree} {last_word}" for degree in ("not at all", "not", "not very", "not so")]
    yield [*lacks, "neutral", *_graded(last_word)]


def _graded(word: str) -> list[str]:
    return [f"{degree} {word}".strip() for degree in _DEGREES.split("|")]
