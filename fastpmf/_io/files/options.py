"""What a user may say about a file."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from fastpmf._base.checks import check_choice, check_integer
from fastpmf._base.errors import InputError, InputTypeError, reader_option
from fastpmf._io.tables.column_options import RoleOptions


@dataclass(frozen=True)
class FileOptions(RoleOptions):
    """The arguments of `read_csv` of the same names. None is detected."""

    sep: str | None = None
    encoding: str | None = None
    header: int | None = None
    skip_rows: int | None = None
    missing: Any = None
    decimal: str | None = None
    day_first: bool | None = None
    skip_empty_rows: bool = True
    trim: bool = True
    fold_case: bool = True
    parse_numbers: bool = True
    parse_dates: bool = True
    n_threads: int | None = field(default=None, compare=False)
    sheet: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        sep = self.sep
        is_character = isinstance(sep, str) and len(sep) == 1 and sep.isascii()
        if not (is_character or sep in (None, "::", "spaces")):
            raise InputError(f"sep must be one ASCII character, '::' or 'spaces', not {sep!r}.")
        if sep is not None and sep in '"\r\n\0':
            raise InputError(f"sep cannot be {sep!r}. Give the character between the cells.")
        if self.header is not None and self.header not in (0, 1, 2):
            raise InputError(
                f"header is the number of header rows: 0, 1 or 2, not {self.header!r}."
            )
        if not isinstance(self.sheet, str | None):
            raise InputTypeError(f"sheet must be a sheet's name, not {self.sheet!r}.")
        if self.skip_rows is not None:
            check_integer("skip_rows", self.skip_rows, 0)
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.encoding is not None:
            try:
                "".encode(codecs.lookup(self.encoding).name)
            except (LookupError, TypeError, ValueError):
                raise InputError(
                    f"There is no encoding {self.encoding!r}. Try utf-8 or cp1252."
                ) from None

    def unused(self, names: Iterable[str], kind: str) -> list[str]:
        """Note those of these options that are given, though they do not apply to this file."""
        defaults = FileOptions()
        given = [name for name in names if getattr(self, name) != getattr(defaults, name)]
        return ["ignored " + reader_option(x) + f", which does not apply to {kind}" for x in given]
