"""Progress bars."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


def open_bar(label: str, total: int | None = None, unit: str = "fit") -> Any:
    """Start a bar on stderr."""
    from tqdm.auto import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # The default leaves a thread running for good.

    return Bar(desc=label, total=total, unit=unit, leave=False)


def track(items: Iterable[Item], total: int, label: str, show: bool) -> Iterator[Item]:
    """Yield `items`, with a bar if `show`."""
    if not show:
        yield from items
        return
    with open_bar(label, total) as bar:
        for item in items:
            yield item
            bar.update()
