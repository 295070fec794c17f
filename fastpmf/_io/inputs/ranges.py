"""Let a number's bins take in new values that lie beyond what they held."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastpmf._base.checks import Floats, Ints, Mask
from fastpmf._rows.blocks import Block, best_layout, weights_of
from fastpmf._schema.binning import Binning, bin_by_quantiles
from fastpmf._schema.labels import Name, as_float
from fastpmf._schema.privacy import without_extremes
from fastpmf._schema.schema import Schema, Variable
from fastpmf._schema.tally import Tally

# A larger value counts as infinite, since no shape could square it.
_VAST = 1e100
# A row that weighs less stretches no bin.
_LEAST_WEIGHT = 1e-6
# Bins are merged once there are so many times as many as a fit cuts.
_MOST_GROWTH = 2
# A bin keeps its label while that lies between these quantiles of it.
_MIDDLE = 0.3, 0.7


def with_wider_bins(
    schema: Schema, block: Block, counts: Mapping[Name, Floats]
) -> tuple[Schema, Block]:
    """Take new rows that have every binned number's values, and those numbers' earlier `counts`."""
    variables, weights = list(schema), weights_of(block)
    changed: dict[int, tuple[Mask, Floats]] = {}
    for n, values in block.numbers.items():
        variable = variables[n]
        is_known = (block.column(n) > 0) & ~np.isnan(values)
        is_held = is_known & (np.abs(values) < _VAST) & (weights > _LEAST_WEIGHT)
        if variable.contents is not None and _are_strays(variable, values[is_held]).any():
            variables[n] = _wider(
                variable, counts[variable.name], values[is_held], weights[is_held]
            )
            changed[n] = is_known, values[is_known]
    if changed:
        wider = Schema(variables, schema.columns)
        dense = block.recode(wider.locate(schema), wider.offsets).dense()
        for n, (rows, values) in changed.items():
            dense.codes[n, rows] = 1 + variables[n].positions(values)
        schema, block = wider, best_layout(dense)
    needed = map(schema.index, schema.exact_bins)
    return schema, replace(
        block, numbers={n: block.numbers[n] for n in needed if n in block.numbers}
    )


def _ends(variable: Variable) -> Floats:
    """Return each bin's least and greatest value, of shape (2, bins)."""
    assert variable.contents is not None
    return variable.contents.quantiles.T[[0, -1]]


def _are_strays(variable: Variable, values: Floats) -> Mask:
    """Mark the values beyond the whole range, or beyond their bin's by more than its width."""
    lows, highs = _ends(variable)
    # The ends of the range were blurred, by up to a tenth of the way to the next value.
    least = lows[0] - (highs[:2][-1] - lows[0]) / 9
    greatest = highs[-1] + (highs[-1] - lows[-2:][0]) / 9
    low, high = np.maximum(2 * lows - highs, least), np.minimum(2 * highs - lows, greatest)
    low[0], high[-1] = least, greatest
    bins = variable.positions(values)
    return np.asarray((values < low[bins]) | (values > high[bins]))


def _wider(variable: Variable, counts: Floats, values: Floats, weights: Floats) -> Variable:
    """Pool the values into the bins. Only bins that nobody chose are cut or merged."""
    values, places, people = np.unique(values, return_inverse=True, return_counts=True)
    masses, edges = np.bincount(places, weights).astype(np.float64), variable.edges
    assert edges is not None
    if variable.automatic_bins:
        edges = tuple(sorted({*edges, *_new_edges(variable, counts, values, masses)}))
    new = Binning({variable.name: edges}).cut(variable.name, values, masses)
    new = _detailed_like(variable, new, values, masses, people)
    # What a bin held stays together. Every other new bin starts with nothing.
    sources, sizes = np.zeros(len(new.labels), np.int64), np.zeros((2, len(new.labels)))
    kept = new.positions(variable.numbers())
    sources[kept], sizes[0, kept] = np.arange(len(kept)), np.maximum(counts, 1e-300)
    sizes[1] = np.bincount(new.positions(values), masses, len(new.labels))
    wider = replace(_take(variable, sources), edges=edges).pooled(new, sizes)
    wider = _with_labels_of(variable, wider)

    # The old ends have been blurred once, so they count as shared.
    ends = _ends(variable)[[0, 1], [0, -1]]
    seen, places = np.unique([*ends, *values], return_inverse=True)
    is_whole = (masses == np.rint(masses)).all()
    people = np.bincount(places, [2, 2, *(masses if is_whole else people)])
    wider = without_extremes(wider, Tally.of_counts(seen, people, 0), bool(variable.automatic_bins))
    return _merged(wider, sizes.sum(axis=0))


def _detailed_like(
    earlier: Variable, new: Variable, values: Floats, masses: Floats, people: Ints
) -> Variable:
    """Find the new values' heaps. They may be too few to show a grid, so try the earlier one."""
    assert earlier.contents is not None
    assert new.contents is not None
    held, contents = (
        earlier.contents,
        new.contents.detailed(values, new.positions(values), masses, people),
    )
    if held.is_on_grid(values):
        contents = replace(contents, decimals=held.decimals, grid=held.grid)
    return replace(new, contents=contents)


def _new_edges(variable: Variable, counts: Floats, values: Floats, masses: Floats) -> list[float]:
    """Give strays bins of their own if they lie far out, or if theirs would grow too full."""
    assert variable.automatic_bins is not None
    usual = (counts.sum() + masses.sum()) / variable.automatic_bins[0]
    bins, (lows, highs), edges = variable.positions(values), _ends(variable), []
    span = highs[-1] - lows[0]
    for n in np.unique(bins[_are_strays(variable, values)]):
        is_full = counts[n] + masses[bins == n].sum() > 2 * usual
        for end, nearest, is_beyond in (
            (lows[n], -1, values < lows[n]),
            (highs[n], 0, values > highs[n]),
        ):
            if not (own := is_beyond & (bins == n)).any():
                continue
            first, n_bins = values[own][nearest], int(masses[own].sum() / usual)
            if n_bins or is_full or abs(first - end) > span:
                # An edge ends its bin, so it must stay below the next one's values.
                edges.append(
                    float(min(end / 2 + first / 2, np.nextafter(max(end, first), -np.inf)))
                )
                edges += (
                    bin_by_quantiles(variable.name, values[own], masses[own], n_bins).edges or ()
                )
    return edges


def _take(variable: Variable, bins: Ints) -> Variable:
    """Select the labels and the contents of some bins."""
    assert variable.contents is not None
    held = variable.contents
    contents = replace(
        held,
        means=held.means[bins],
        deviations=held.deviations[bins],
        quantiles=held.quantiles[bins],
    )
    return replace(variable, labels=tuple(variable.labels[n] for n in bins), contents=contents)


def _with_labels_of(earlier: Variable, variable: Variable) -> Variable:
    """Keep the earlier labels that still stand for their bins, since callers may have kept them."""
    assert variable.contents is not None
    labels, bins = list(variable.labels), variable.positions(earlier.array)
    lows, highs = (variable.contents.at(bins, np.full(len(bins), x)) for x in _MIDDLE)
    for label, n, low, high in zip(earlier.labels, bins, lows, highs, strict=True):
        if low <= as_float(label) <= high:
            labels[n] = label
    return replace(variable, labels=tuple(labels))


def _merged(variable: Variable, counts: Floats) -> Variable:
    """Join the emptiest neighbours, so that a long drift cannot add bins for ever."""
    while variable.automatic_bins and len(counts) > _MOST_GROWTH * variable.automatic_bins[0]:
        assert variable.edges is not None
        n, every = int((counts[:-1] + counts[1:]).argmin()), np.arange(len(counts))
        sides = np.array([np.delete(every, n + 1), np.delete(every, n)])
        edges = variable.edges[:n] + variable.edges[n + 1 :]
        first, second = (replace(_take(variable, bins), edges=edges) for bins in sides)
        variable = _with_labels_of(variable, first.pooled(second, counts[sides]))
        counts = np.add.reduceat(counts, sides[0])
    return variable
