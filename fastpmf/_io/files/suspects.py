"""Signs that a column's cells do not mean what they seem to."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import pairwise

from fastpmf._io.files.text import MARKERS
from fastpmf._schema.guesses import MAX_UNBINNED

_CODE_LIST = re.compile(r"[1-9][0-9]?(?:,[1-9][0-9]?)*")
_VERSION = re.compile(r"[0-9]+(?:\.(?:0|[1-9][0-9]?))?")
_REPEATED_LETTERS = re.compile(r"(?:([a-z])\1++)+", re.IGNORECASE)


def are_code_lists(texts: Collection[str]) -> bool:
    """Return whether texts such as 1,2 and 1,10 list codes, and are not decimals."""
    if not all(map(_CODE_LIST.fullmatch, texts)):
        return False
    lists = [[int(code) for code in text.split(",")] for text in texts]
    later = {code for each in lists for code in each[1:]}
    # A writer of decimals pads them all with zeros, or none.
    is_ragged = any(code < 10 for code in later) and any(code % 10 == 0 for code in later)
    rises = all(a < b for each in lists for a, b in pairwise(each))
    # A code can stand anywhere in a list, whereas 5 alone after the comma is a half.
    recurs = later != {5} and any(each[0] in later for each in lists)
    return recurs and (rises or is_ragged)


def are_versions(tally: Counter[str]) -> bool:
    """Return whether what follows the point counts up, so that 3.10 comes after 3.9.

    Each number that ends in a zero then has a neighbour, and is too common for a slip.
    """
    tens = [text for text in tally if text[-1:] == "0" and text[-3:-2] == "."]
    if not tens or not all(map(_VERSION.fullmatch, tally)):
        return False
    for text in tens:
        major, minor = text.split(".")
        if not any(f"{major}.{int(minor) + step}" in tally for step in (-1, 1)):
            return False
    is_ragged = any(text[-2:-1] == "." for text in tally)
    return is_ragged and sum(tally[text] for text in tens) > min(2, tally.total() / 20)


def are_slips(words: Mapping[str, int], tally: Counter[str]) -> bool:
    """Return whether the words in a column of numbers are so few that they are no answers."""
    share = sum(words.values()) / tally.total()
    if any(map(str.isdecimal, words)):  # Leading zeros mean that all are codes.
        return False
    # Beside a scale, "4 or more" is a level. Beside a measurement, even "Refused" cannot be.
    if len(tally) - len(words) <= MAX_UNBINNED:
        return share <= 0.01 and max(words.values()) <= 2
    return share <= 0.05 or (len(words) <= 3 and share < 0.5)


def is_na_a_code(texts: Collection[str]) -> bool:
    """Return whether NA stands among three or more other codes of two capitals, as Namibia does."""
    if "NA" not in texts:
        return False
    others = [text for text in texts if text.casefold() not in MARKERS]
    return len(others) > 2 and all(len(x) == 2 and x.isalpha() and x.isupper() for x in others)


def needs_its_case(merged: Mapping[str, str], tally: Counter[str]) -> bool:
    """Return whether case tells answers apart, given the spelling that each would be merged with.

    It does if only one answer would be left, or in common codes such as Aa, which are no words.
    """
    lost = (text for text, kept in merged.items() if text != kept)
    n_in_codes = sum(tally[text] for text in lost if _REPEATED_LETTERS.fullmatch(text))
    return len(set(merged.values())) == 1 or n_in_codes > 0.02 * tally.total()
