"""The reference lists exactly the public surface, with its signatures."""

import dataclasses
import importlib
import inspect
import pkgutil
import re

import fastpmf
from fastpmf._analysis.identifiability import Identifiability
from fastpmf._analysis.selection import Selection
from fastpmf._analysis.uncertainty import Estimate, Uncertainty
from fastpmf._fit.monitor import State
from fastpmf._model.report import Report
from tests.conftest import ROOT

RESULTS = Report, State, Selection, Uncertainty, Estimate, Identifiability


def signature(name, function):
    own = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in own if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}".replace("'", '"')


def members(name, kind):
    """Yield a class's public members, as written in the reference, and their docstrings."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("fastpmf")]
    if dataclasses.is_dataclass(kind):
        yield from (
            (f"{name}.{f.name}", kind.__doc__) for f in dataclasses.fields(kind) if f.name[0] != "_"
        )
    elif not issubclass(kind, Exception):
        yield signature(name, kind), kind.__doc__
    for member in dict.fromkeys(member for base in ours for member in vars(base)):
        if member[0] != "_" and not re.fullmatch("set_.*_request", member):
            value = getattr(kind, member)
            yield (
                signature(f"{name}.{member}", value) if callable(value) else f"{name}.{member}",
                value.__doc__,
            )


def surface():
    names = [
        module.name for module in pkgutil.iter_modules(fastpmf.__path__) if module.name[0] != "_"
    ]
    for module in fastpmf, *(importlib.import_module(f"fastpmf.{name}") for name in names):
        prefix = module.__name__.removeprefix("fastpmf").lstrip(".")
        for name in module.__all__:
            value, name = getattr(module, name), f"{prefix}.{name}".lstrip(".")
            if inspect.isclass(value):
                yield from [(name, value.__doc__)] * issubclass(value, Exception)
                yield from members(name, value)
            elif not inspect.ismodule(value):
                yield signature(name, value), value.__doc__
    for kind in RESULTS:
        yield from members(kind.__name__, kind)


def test_the_reference_is_the_public_surface():
    blocks = re.findall(
        r"^```text\n(.*?)^```", (ROOT / "docs" / "reference.md").read_text(), re.M | re.S
    )
    listed = re.sub(r"\n +", " ", "".join(blocks)).splitlines()
    assert sorted(listed) == sorted(dict(surface()))


def test_everything_public_has_a_docstring():
    assert [name for name, doc in surface() if not doc] == []
