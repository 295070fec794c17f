"""Every example in the README and the docs runs."""

import doctest
import re
import runpy
import shlex
from operator import attrgetter

import pytest

import fastpmf
from fastpmf._cli.main import main
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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


@pytest.mark.parametrize(
    "name",
    [
        "fit",
        "JointPMF",
        "select_rank",
        "update",
        "Design",
        "diagnostics.pool",
        "structural.regress",
    ],
)
def test_docstring_examples(name):
    docstring = attrgetter(name)(fastpmf).__doc__
    example = doctest.DocTestParser().get_doctest(docstring, {}, name, None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted > 0
    assert results.failed == 0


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
