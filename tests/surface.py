"""What the package offers today: its public names, and its commands' flags."""

import argparse
import dataclasses
import importlib
import inspect
import pkgutil
import re

import fastpmf
from fastpmf._analysis.errors.uncertainty import Estimate, Uncertainty
from fastpmf._analysis.identifiability.verdict import Identifiability
from fastpmf._analysis.selection.select_rank import Selection
from fastpmf._analysis.structural.invariance import Invariance
from fastpmf._analysis.structural.outcomes import Outcomes
from fastpmf._analysis.structural.regression import Regression
from fastpmf._cli.arguments import build_parser
from fastpmf._fit.plans.monitor import State
from fastpmf._model.report import Report

RESULTS = Report, State, Selection, Uncertainty, Estimate, Identifiability
RESULTS += Regression, Outcomes, Invariance


def signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}".replace("'", '"')


def members(name, kind):
    """Yield a class's public members, as written in the reference, and their docstrings."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("fastpmf")]
    if kind is fastpmf.Design:
        yield signature(name, kind), kind.__doc__
        yield from ((f"{name}.{f.name}", kind.__doc__) for f in dataclasses.fields(kind))
        return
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


def public_names():
    """Yield each public name, with its signature if it has one, and its docstring."""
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


def flags():
    """Describe how each flag and positional argument of each command is parsed."""
    program = build_parser()
    (commands,) = (a for a in program._actions if isinstance(a, argparse._SubParsersAction))
    found = {}
    for command, parser in {"fastpmf": program, **commands.choices}.items():
        positionals = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            for flag in action.option_strings or [f"argument {positionals.index(action) + 1}"]:
                found[f"{command} {flag}"] = {
                    "values": action.nargs,
                    "default": repr(action.default),
                    "choices": action.choices and list(action.choices),
                    "required": action.required,
                }
    return found
