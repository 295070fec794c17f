"""Find columns that are copies of each other under other labels, wherever both are answered."""

from collections.abc import Iterator

import numpy as np

from fastpmf._base.checks import Floats, Ints
from fastpmf._schema.labels import Array

# The rows, spread over the table, that rule out nearly every pair before it is compared in full.
_SCREENED_ROWS = 4096
# Pairs of columns that are screened at once, which bounds the memory.
_PAIRS_AT_ONCE = 2**18
# Rare answers, and good items in a tiny table, agree by chance. So a copy must repeat its labels
# so often, besides its commonest: two items that agree in 90% of rows do in 60 once in 500.
_LEAST_REPEATS = 30
# Share of a column's answers whose labels must be seen beside the other's. A follow-up question,
# which some answers never lead to, is no copy.
_LEAST_MATCHED = 0.95


def find_copies(codes: Array, weights: Floats | None = None) -> list[list[int]]:
    """Group the places of the columns that match one to one. `codes` has a row for each."""
    if (codes.shape[1] if weights is None else weights.sum()) <= 2 * _LEAST_REPEATS:
        return []
    groups: dict[int, list[int]] = {}
    taken: set[int] = set()
    for first, second in _screened_pairs(codes):
        is_new = first not in taken and second not in taken
        if is_new and _are_copies(codes[first], codes[second], weights):
            groups.setdefault(first, [first]).append(second)
            taken.add(second)
    return list(groups.values())


def _screened_pairs(codes: Array) -> Iterator[tuple[int, int]]:
    """Yield, in order, the pairs that change from one row to the next in the same places.

    Copies do, whatever their labels.
    """
    cells = codes[:, :: codes.shape[1] // _SCREENED_ROWS + 1]
    changes = np.packbits(cells[:, 1:] != cells[:, :-1], axis=1)
    # The usual table has no gaps and no two columns alike, which takes no pairs to see.
    if cells.all() and len(set(map(bytes, changes))) == len(codes):
        return
    answered = np.packbits((cells[:, 1:] > 0) & (cells[:, :-1] > 0), axis=1)
    changes, answered = _as_words(changes & answered), _as_words(answered)
    places, step = np.arange(len(codes)), _PAIRS_AT_ONCE // len(codes) + 1
    for start in range(0, len(codes), step):
        first, second = np.nonzero(places[start : start + step, None] < places)
        first += start
        for changed, known in zip(changes, answered, strict=True):
            are_alike = (changed[first] ^ changed[second]) & known[first] & known[second] == 0
            first, second = first[are_alike], second[are_alike]
            if not len(first):
                break
        # Columns that are constant, or never answered together, have shown nothing.
        change_together = (changes[:, first] & changes[:, second]).any(axis=0)
        yield from zip(
            first[change_together].tolist(), second[change_together].tolist(), strict=True
        )


def _as_words(packed: Array) -> Array:
    """Gather each column's bytes into words of 64 rows, in the shape (words, columns)."""
    padded = np.zeros((len(packed), -(-packed.shape[1] // 8) * 8), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return padded.view(np.uint64).T


def _are_copies(first: Array, second: Array, weights: Floats | None) -> bool:
    both = (first > 0) & (second > 0)
    ours, theirs = first[both], second[both]
    if not np.array_equal(_by_last_rows(ours), _by_last_rows(theirs)):
        return False
    repeats = np.maximum(np.bincount(ours, None if weights is None else weights[both]) - 1, 0)
    if repeats.sum() - repeats.max() < _LEAST_REPEATS:
        return False
    return all(
        np.isin(column[column > 0], shared).mean() >= _LEAST_MATCHED
        for column, shared in ((first, ours), (second, theirs))
    )


def _by_last_rows(codes: Array) -> Ints:
    """Name each code by the last row that has it, which no recoding changes."""
    last_rows = np.zeros(int(codes.max()) + 1, np.int64)
    last_rows[codes] = np.arange(len(codes))
    return np.asarray(last_rows[codes])
