"""Find columns by a name's beginning, or by a range of names."""

from collections.abc import Iterable, Sequence

from fastpmf._base.errors import InputError, listing
from fastpmf._schema.labels import Name


def find_name(text: Name, names: Sequence[Name]) -> Name:
    """Return the name that `text` is, or alone begins. Without one, return `text` to be refused."""
    if not isinstance(text, str) or not text or text in names:
        return text
    longer = [name for name in names if str(name).startswith(text)]
    # Q1 is the first word of "Q1: Age" and of "Q1_TEXT", but only part of that of "Q10: Town".
    for found in (
        [name for name in longer if str(name) == text],
        [name for name in longer if str(name)[len(text) :].startswith(":")],
        [name for name in longer if not str(name)[len(text) :][:1].isalnum()],
        [name for name in longer if not (text[-1] + str(name)[len(text) :][:1]).isdecimal()],
    ):
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(
                f"{text!r} begins several columns: {listing(found)}. Give more of one name, or a "
                "range from one to another with .. between them."
            )
    return text


def find_names(texts: Iterable[Name], names: Sequence[Name]) -> list[Name]:
    """Do as `find_name` does, and take "Q1..Q5" for those two columns and all between them."""
    found = []
    for text in texts:
        name = find_name(text, names)
        if name in names or not isinstance(text, str) or text.count("..") != 1:
            found.append(name)
            continue
        ends = [find_name(end, names) for end in text.split("..")]
        if all(end in names for end in ends):
            first, last = sorted(map(names.index, ends))
            found += names[first : last + 1]
        else:
            found += ends
    return found
