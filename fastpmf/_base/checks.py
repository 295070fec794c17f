"""Checks of arguments that several public functions share."""

import math
import numbers
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastpmf._base.errors import InputError, InputTypeError, suggestion

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.Generator | None


def check_integer(name: str, value: Any, least: int) -> int:
    """Return `value` as an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        kind = InputError if isinstance(value, str | float) else InputTypeError
        raise kind(f"{name} must be an integer of at least {least}, not {value!r}.")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value}.")
    return int(value)


def check_number(name: str, value: Any, least: float = 0, most: float = math.inf) -> float:
    """Return `value` as a finite float within the bounds."""
    span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        kind = InputError if isinstance(value, str) else InputTypeError
        raise kind(f"{name} must be a number {span}, not {value!r}.")
    if not (math.isfinite(value) and least <= float(value) <= most):
        raise InputError(f"{name} must be a finite number {span}, not {value}.")
    return float(value)


def check_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {value!r}. {suggestion(value, choices)}")
    return value


def check_seed(seed: Any) -> int:
    """Return an integer that replays this run, drawing one if `seed` is not an integer."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    return check_integer("seed", seed, 0)


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse, before allocating it, something that would take over half of the memory."""
    if n_bytes > 2**27 and n_bytes > _memory() // 2:
        size = f"{n_bytes / 1e9:,.1f}" if n_bytes < 10**18 else f"1e{math.log10(n_bytes) - 9:.0f}"
        raise InputError(
            f"{what} would take about {size} GB, over half of the {_memory() / 1e9:,.1f} GB "
            "of memory. " + remedy
        )


def _memory() -> int:
    """Find the least of the machine's memory, a container's limit, and the address space's."""
    import psutil

    limits: list[int] = [psutil.virtual_memory().total]
    with suppress(ImportError):  # Windows has no such limit.
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    groups = {""}
    with suppress(OSError):
        lines = Path("/proc/self/cgroup").read_text().splitlines()
        for own in (PurePosixPath(line.split(":", 2)[-1]) for line in lines):
            groups.update(map(str, (own, *own.parents)))
    for group in groups:
        for file in f"{group}/memory.max", f"/memory{group}/memory.limit_in_bytes":
            with suppress(OSError, ValueError):  # It is absent, or says "max".
                limits.append(int(Path(f"/sys/fs/cgroup{file}").read_text()))
    return min(limit for limit in limits if limit > 0)
