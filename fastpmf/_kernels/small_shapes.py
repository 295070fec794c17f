"""What ordinal and smooth tables add to a step of `small_em`, with a start in each lane.

A point's vectors begin at `first`. The arrays are those of `_rows.small_shapes.Shaping`.
"""

from fastpmf._kernels.jit import Floats1, Floats2, Ints1, Ints2, OutFloats1, helper
from fastpmf._kernels.ordinal import fit_in_lanes
from fastpmf._kernels.vector import add_to, load, maximum, splat, store


@helper
def constrain(
    counts: OutFloats1, first: int, rank: int, spans: Ints2, order: Ints1, room: OutFloats1
) -> None:
    """Replace the counts of each ordinal variable by its likeliest table."""
    for n in range(len(spans)):
        begin, n_levels = spans[n, 0], spans[n, 1] - spans[n, 0]
        for level in range(n_levels):
            for f in range(rank):
                store(room, level * rank + f, load(counts, first + order[begin + level] * rank + f))
        fit_in_lanes(room, n_levels, rank)
        for level in range(n_levels):
            for f in range(rank):
                store(counts, first + order[begin + level] * rank + f, load(room, level * rank + f))


@helper
def mix(
    points: OutFloats1,
    first: int,
    rank: int,
    spans: Ints2,
    components: Floats2,
    runs: Ints1,
    weights: OutFloats1,
) -> None:
    """Replace each mixture's point by its table, and keep its components' `weights`."""
    n_components = components.shape[1]
    for n in range(len(spans)):
        for f in range(rank):
            own = (n * rank + f) * n_components
            for component in range(n_components):
                store(weights, own + component, splat(0.0))
            for level in range(spans[n, 0], spans[n, 1]):
                add_to(weights, own + runs[level], load(points, first + level * rank + f))
            for level in range(spans[n, 0], spans[n, 1]):
                share = splat(0.0)
                for component in range(n_components):
                    weight = load(weights, own + component)
                    share = share + splat(components[level, component]) * weight
                store(points, first + level * rank + f, share)


@helper
def gather(
    points: OutFloats1,
    counts: OutFloats1,
    first: int,
    rank: int,
    spans: Ints2,
    components: Floats2,
    runs: Ints1,
    spread: Floats1,
    weights: OutFloats1,
) -> None:
    """Undo `mix`, and share each level's count among the components that could have given it."""
    n_components = components.shape[1]
    support = len(spans) * rank * n_components
    for n in range(len(spans)):
        for f in range(rank):
            for component in range(n_components):
                store(weights, support + component, splat(0.0))
            for level in range(spans[n, 0], spans[n, 1]):
                at = first + level * rank + f
                ratio = load(counts, at) / maximum(load(points, at), splat(1e-300))
                for component in range(n_components):
                    add_to(
                        weights, support + component, splat(components[level, component]) * ratio
                    )
            for level in range(spans[n, 0], spans[n, 1]):
                at, own = first + level * rank + f, (n * rank + f) * n_components + runs[level]
                share = splat(spread[level]) * load(weights, own)
                store(points, at, share)
                store(counts, at, share * load(weights, support + runs[level]))
