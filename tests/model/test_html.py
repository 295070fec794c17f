"""The templates keep a user's text as text, and cost nothing until a page is made."""

import subprocess
import sys
from html.parser import HTMLParser

import pytest
from jinja2 import UndefinedError
from markupsafe import Markup

from fastpmf import JointPMF
from fastpmf._model import html
from fastpmf._model.pmf import model_of
from fastpmf._model.render import render

HOSTILE = "\"'></style><img src=x>&amp; {{ 7 * 7 }} {% raw %} $x$"


def parsed(page):
    """Return a page's tags with their attributes, and its pieces of text."""
    parser, tags, texts = HTMLParser(), [], []
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, attributes))
    parser.handle_data = texts.append
    parser.feed(page)
    return tags, texts


# Jinja2 would trust a Markup, which a web application may well use as a label.
@pytest.mark.parametrize("kind", [str, Markup])
@pytest.mark.parametrize("write", [JointPMF._repr_html_, lambda m: html.page(model_of(m))])
def test_names_and_labels_add_no_tag_and_lose_no_character(write, kind):
    def page(text):
        names = [kind(f"{start}{text}") for start in ("alone", f"stem{text}: a", f"stem{text}: b")]
        factors = {name: [[0.9, 0.2], [0.1, 0.8]] for name in names}
        return write(JointPMF([0.6, 0.4], factors, levels=[[kind(f"yes{text}"), "no"]] * 3))

    (tags, texts), (plain_tags, plain_texts) = parsed(page(HOSTILE)), parsed(page("@@$$"))
    assert tags == plain_tags
    assert "".join(texts) == "".join(plain_texts).replace("@@$$", HOSTILE)
    # A notebook would typeset what stands between two dollar signs.
    assert max(text.count("$") for text in texts) == 1


def test_a_missing_value_is_an_error():
    with pytest.raises(UndefinedError, match="title"):
        render("page.html")


def test_only_a_page_imports_jinja2():
    code = "import sys, fastpmf._cli.report.command; assert 'jinja2' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
