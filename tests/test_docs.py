"""Every example in the README, the docs and the help runs, and the help explains every argument."""

import doctest
import inspect
import re
import runpy
import shlex

import pytest
from matplotlib import pyplot

from fastpmf._cli.main import main
from tests import surface
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CALLABLES = dict(surface.public_callables())


def examples(page):
    blocks = re.findall(r"^```(python|pycon|sh)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [
        (kind, code) for kind, code in blocks if kind != "sh" or re.search("^fastpmf ", code, re.M)
    ]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, page.name, "exec"), names)
        elif kind == "pycon":
            example = doctest.DocTestParser().get_doctest(code, names, page.name, page.name, 0)
            report = []
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert not runner.run(example, out=report.append, clear_globs=False).failed, "".join(
                report
            )
            names = example.globs
        else:
            for command in re.findall(r"^fastpmf (.*)", code, re.M):
                assert main(shlex.split(command, comments=True)) == 0, command


def section(name, title):
    """Return one section of a public docstring, or "" if it has none."""
    docstring = inspect.cleandoc(CALLABLES[name].__doc__ or "")
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "")


@pytest.mark.parametrize("name", CALLABLES)
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(section(name, "Examples"), {}, name, None, 0)
    assert example.examples, f"{name} has no example"
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    failed = runner.run(example, out=report.append).failed
    pyplot.close("all")
    assert not failed, "".join(report)


@pytest.mark.parametrize("name", CALLABLES)
def test_each_parameter_is_explained_in_place(name):
    entries = re.findall(r"^(\S.*?)(?: : (.*))?$((?:\n+ .*)*)", section(name, "Parameters"), re.M)
    assert sorted(entry[0] for entry in entries) == sorted(surface.parameters(CALLABLES[name]))
    for parameter, kind, text in entries:
        assert kind or parameter.startswith("*"), f"{parameter} has no type"
        assert text.strip(), f"{parameter} is not explained"
        words = " ".join(text.split())
        assert not re.search(r"As in\b|as in `|[Ss]ee the class\b", words), f"{parameter}: {words}"


def test_the_demo(capsys):
    runpy.run_path(str(ROOT / "docs" / "demo.py"))
    assert "'age': '60+'" in capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_result_in_the_readme(public_data, monkeypatch, capsys):
    command, shown = re.findall(r"\$ fastpmf (.*?)\n\.{3}\n(.*?)```", PAGES[0].read_text(), re.S)[0]
    monkeypatch.chdir(public_data("uci/votes.csv").parent)
    assert main(command.split()) == 0
    assert capsys.readouterr().out.endswith(shown)
