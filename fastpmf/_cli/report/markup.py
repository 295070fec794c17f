"""The pieces of a report's page. Whatever comes from the data goes through `as_text`."""

from collections.abc import Iterable
from html import escape

from fastpmf._model.html import as_text

# The classes' colours, which those who are colour-blind can tell apart (Okabe and Ito 2008).
_COLOURS = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999999", "#8c6d31"

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2329; background: #fff; }
body { max-width: 72em; margin: 2em auto; padding: 0 1em; overflow-wrap: break-word; }
h2 { margin-top: 2em; border-bottom: 1px solid #d5d9dd; }
p, ul { max-width: 48em; }
a { color: inherit; text-decoration-color: #aab; }
.cards { display: grid; gap: 1em; }
.cards { grid-template-columns: repeat(auto-fit, minmax(min(20em, 100%), 1fr)); }
.cards section { border: 1px solid #d5d9dd; border-top: 5px solid var(--c); padding: 0 1em; }
.cards h3 { margin-bottom: 0; font-size: 1.05em; }
.cards ul { padding-left: 1.1em; font-size: 14px; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 10px; text-align: right; }
td { white-space: nowrap; }
thead th { border-bottom: 3px solid var(--c, #d5d9dd); vertical-align: bottom; }
tbody th { text-align: left; font-weight: normal; max-width: 24em; }
tr.stem th { font-weight: 600; padding-top: 14px; border-top: 1px solid #d5d9dd; max-width: none; }
tr.part th { font-weight: 600; padding-top: 8px; max-width: none; }
tr.chosen { background: #fff4cc; font-weight: 600; }
td.bar { text-align: left; min-width: 7.5em; border-left: 8px solid #fff; }
td.bar { background: linear-gradient(to right, var(--f) var(--p), #f4f5f6 var(--p)); }
td.bar { border-bottom: 2px solid #fff; print-color-adjust: exact; }
small { color: #525c66; font-weight: normal; }
pre { white-space: pre-wrap; background: #f4f5f6; padding: 0.7em; }
"""


def document(title: str, sections: Iterable[str]) -> str:
    """Wrap sections in a page that loads nothing else."""
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>\n<body>\n"
        f"<h1>{escape(title)}</h1>\n" + "\n".join(sections) + "\n</body>\n</html>"
    )


def colour(f: int) -> str:
    """Return a class's colour."""
    return _COLOURS[f % len(_COLOURS)]


def paragraphs(*texts: str) -> str:
    """Write plain text."""
    return "\n".join(f"<p>{escape(text)}</p>" for text in texts)


def table(heads: Iterable[str], rows: Iterable[str]) -> str:
    """Join header cells and rows."""
    body = "\n".join(rows)
    head = f"<thead><tr>{''.join(heads)}</tr></thead>"
    return f'<div class="wide"><table>{head}<tbody>\n{body}\n</tbody></table></div>'


def heads(*texts: str) -> list[str]:
    """Write header cells."""
    return [f"<th>{escape(text)}</th>" for text in texts]


def row(label: object, cells: Iterable[str], kind: str = "") -> str:
    """Write a row of cells after its label."""
    return f'<tr class="{kind}"><th>{as_text(label)}</th>{"".join(cells)}</tr>'


def cell(text: str, interval: str = "") -> str:
    """Write a figure, and any interval beside it."""
    return f"<td>{escape(text)}{f' <small>{escape(interval)}</small>' if interval else ''}</td>"


def share_cell(f: int, share: float, interval: tuple[float, float] | None) -> str:
    """Write a share of class `f` over a bar of that length."""
    share, *ends = (min(max(x, 0.0), 1.0) for x in (share, *(interval or ())))
    text = f" <small>{100 * ends[0]:.0f}&ndash;{100 * ends[1]:.0f}</small>" if ends else ""
    return f'<td class="bar" style="--f: {colour(f)}55; --p: {share:.0%}">{share:.0%}{text}</td>'
