"""What the reader did to a file, gathered for one warning."""

from collections import defaultdict
from collections.abc import Iterable

from fastpmf._base.errors import hint, join, listing, warn
from fastpmf._schema.labels import Name


class Notes:
    """Each change with its columns, and what was `decided` about the columns' roles."""

    def __init__(self) -> None:
        self._changes: defaultdict[tuple[str, str], dict[Name, None]] = defaultdict(dict)
        # The usual markers that were taken as gaps, and the columns that held them.
        self._markers: dict[str, None] = {}
        self._marked: dict[Name, None] = {}
        self.decided: list[str] = []

    def note(self, what: str, name: Name, rest: str = "") -> None:
        """Note a change, which reads as `what`, the columns that it was made to, and `rest`."""
        self._changes[what, rest][name] = None

    def note_markers(self, name: Name, texts: Iterable[str]) -> None:
        """Note that these were taken as gaps in a column."""
        for text in filter(None, texts):
            self._markers[text] = self._marked[name] = None

    def report(self, file: str, of_the_file: Iterable[str]) -> None:
        """Give all the notes as one warning."""
        notes = list(of_the_file)
        for (what, rest), names in self._changes.items():
            notes.append(f"{what} {listing(names, 3)}" + rest)
        if self._markers:
            where = listing(self._marked, 3)
            notes.append(f"read {listing(self._markers)} as gaps in {where}" + hint("not_missing"))
        if sentences := [f"{file}: " + join("; ", notes) + "."] * bool(notes) + self.decided:
            warn(join(" ", sentences))
