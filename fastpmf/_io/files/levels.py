"""The rules that a column of any format meets, and what the reader tells of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import replace

from fastpmf._base.checks import Mask
from fastpmf._base.errors import listing, see, warn
from fastpmf._io.files import suspects, ticks
from fastpmf._io.files.missing import Codes
from fastpmf._io.files.options import FileOptions
from fastpmf._io.files.text import MARKERS
from fastpmf._io.tables.choices import looks_like_choices
from fastpmf._io.tables.columns import Column
from fastpmf._io.tables.lookup import find_names
from fastpmf._io.tables.tables import Table
from fastpmf._schema.labels import Array, Name

# So many of a column's labels show whether they list several answers.
_SAMPLE_TEXTS = 500


class LevelRules:
    """Finds one file's markers of gaps and its tick boxes, and gathers notes for one warning."""

    def __init__(self, options: FileOptions, names: tuple[Name, ...]) -> None:
        self._options = options
        self.choices = set(find_names(options.multi, names))
        self._notes: defaultdict[tuple[str, str], dict[Name, None]] = defaultdict(dict)
        # The usual markers that were taken as gaps, and the columns that held them.
        self._markers: dict[str, None] = {}
        self._marked: dict[Name, None] = {}
        # Each column that has been settled, and whether it is a tick box.
        self._is_box: dict[Name, bool] = {}

    def markers(self, name: Name) -> Collection[str]:
        """Return the usual markers of a gap, in lower case, but for those that are answers here."""
        kept = Codes.given(self._options.not_missing, name)
        return {marker for marker in MARKERS if marker not in kept} if kept.texts else MARKERS

    def find_markers(self, name: Name, texts: Iterable[str], na_is_a_code: bool) -> list[str]:
        """Return the texts that are markers, and note them."""
        markers = self.markers(name)
        found = [text for text in texts if text.casefold() in markers]
        if na_is_a_code and "NA" in found:
            self.note("kept 'NA' as one of the codes of", name, f" ({see('missing')})")
            found = [text for text in found if text != "NA"]
        for text in filter(None, found):
            self._markers[text] = self._marked[name] = None
        return found

    def doubt(self, name: Name, values: Array) -> None:
        """Note the values that may be gaps, or several answers."""
        if codes := suspects.likely_missing_codes(values):
            what = f"kept {listing(codes)}, which may mean a gap, in"
            self.note(what, name, f" ({see('missing')})")
        if values.dtype != object or name in self.choices:
            return
        texts = [value for value in values[:_SAMPLE_TEXTS] if isinstance(value, str)]
        if not suspects.are_code_lists(texts) and looks_like_choices(texts):
            self.note("kept several answers to a cell as one in", name, f" ({see('multi')})")

    def settle(self, name: Name, column: Column, blanks: Mask, may_tick: bool) -> Column:
        """Take one label beside `blanks`, which marks rows, for a tick box."""
        follows_a_box = next(reversed(self._is_box.values()), False)
        self._is_box[name] = bool(
            may_tick
            and self._options.tick_boxes
            and len(column.labels) == 1
            and blanks.any()
            and ticks.BLANK not in Codes.given(self._options.missing, name)
            and ticks.is_a_tick(column.labels.tolist()[0], name, follows_a_box)
        )
        if not self._is_box[name]:
            return column
        self.note("read", name, " as tick boxes, where blank is an answer")
        return ticks.as_box(column, blanks)

    def note_dropouts(self, table: Table) -> None:
        """Note people who seem to have left before some tick boxes, among the settled columns."""
        if self._options.dropout_gaps or not any(self._is_box.values()):
            return
        table = replace(table, names=tuple(name for name in table.names if name in self._is_box))
        n_most = 0
        found: list[Name] = []
        for boxes, n_left in ticks.many_dropouts(table):
            found, n_most = found + boxes, max(n_most, n_left)
        rest = f" as not ticked, though {n_most:,} people seem to have left or skipped them"
        for name in found:
            self.note("read the blanks of", name, f"{rest} ({see('dropout_gaps')})")

    def note(self, what: str, name: Name, rest: str = "") -> None:
        """Note a change, which reads as `what`, the columns that it was made to, and `rest`."""
        self._notes[what, rest][name] = None

    def report(self, file: str, of_the_file: Iterable[str], without: Collection[str]) -> None:
        """Give all the notes as one warning, `without` those that point to some options."""
        notes = list(of_the_file)
        notes += [
            f"{what} {listing(names, 3)}{rest}" for (what, rest), names in self._notes.items()
        ]
        if self._markers:
            names = listing(self._marked, 3)
            notes.append(f"read {listing(self._markers)} as gaps in {names} ({see('not_missing')})")
        if notes := [note for note in notes if not any(see(option) in note for option in without)]:
            warn(f"{file}: {'; '.join(notes)}.")
