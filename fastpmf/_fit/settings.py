"""Turn the arguments of `fit`, or a model's saved settings, into a request."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

from fastpmf._base.checks import check_choice, check_integer, check_number, check_seed
from fastpmf._base.errors import InputError, InputTypeError, listing, warn
from fastpmf._fit.plans.inits import INITS, init_of
from fastpmf._fit.plans.methods import METHODS, PRIORS
from fastpmf._fit.plans.request import FINISH_BASE, Request
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF, model_of
from fastpmf._parts.assign_groups import check_dependent
from fastpmf._parts.assign_shapes import check_shapes
from fastpmf._schema.binning import check_bins
from fastpmf._schema.design import check_design
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import ReadOnly, check_names
from fastpmf._solvers.em.m_step import MarginalPrior


def request_in(options: Mapping[str, Any]) -> Request:
    """Check those of the arguments of `fit` that belong in a request."""
    checks: dict[str, Callable[[Any], Any]] = {
        "rank": lambda v: None if _is_auto(v) else check_integer("rank", v, 1),
        "method": lambda v: check_choice("method", v, list(METHODS)),
        "init": _check_init,
        "n_init": lambda v: None if _is_auto(v) else check_integer("n_init", v, 1),
        "smoothing": lambda v: None if _is_auto(v) else check_number("smoothing", v, 0, 1e30),
        "prior": lambda v: _choice("prior", v, *PRIORS),
        "n_average": lambda v: None if _is_auto(v) else check_integer("n_average", v, 1),
        "max_iter": lambda v: None if v is None else check_integer("max_iter", v, 0),
        "tol": lambda v: None if v is None else check_number("tol", v),
        "split": lambda v: None if v is None else check_names(v),
        "blocks": lambda v: check_choice("blocks", v, ("joint", "cyclic")),
        "pair_weights": lambda v: _choice("pair_weights", v, "equal", "counts"),
        "max_triples": lambda v: None if v is None else check_integer("max_triples", v, 1),
        "seed": check_seed,
        "bins": check_bins,
        "shapes": check_shapes,
        "variances": lambda v: _choice("variances", v, "free", "equal"),
        "dependent": check_dependent,
        "skipped": _check_skipped,
        "finish": check_finish,
        "target": lambda v: v,
        "design": check_design,
    }
    options = {"dependent": "auto", **options}
    request = Request(**{name: checks[name](options[name]) for name in checks if name in options})
    if METHODS[request.method].iteration is None and not init_of(request).suits_spa:
        raise InputError(
            f"method={request.method!r} takes no start. Leave init out, or choose another method."
        )
    if request.target is None and (request.has_finish or init_of(request).by_label):
        option = f"init={request.init!r}" if init_of(request).by_label else "finish"
        raise InputError(f"{option} needs the variable to predict. Name it as target.")
    # Only a search from random starts can judge groups.
    if request.dependent == "auto" and not (request.is_open and init_of(request).is_random):
        request = replace(request, dependent=None)
    return _continuing(request, request.init) if isinstance(request.init, Model) else request


def request_of(model: Model) -> Request:
    """Recover the request that made a model; maximum likelihood if it has no report."""
    return request_in(model.settings or {"rank": model.rank, "smoothing": 0})


def prior_of(model: Model) -> MarginalPrior:
    """Return a model's prior, with the marginals standing in for any mean that was learnt."""
    kind = PRIORS.get(model.settings.get("prior", ""), PRIORS["marginal"])
    prior = kind.build(model.smoothing)
    return prior if isinstance(prior, MarginalPrior) else MarginalPrior(model.smoothing)


def _continuing(request: Request, start: Model) -> Request:
    """Take the rank, the members and the groups from the model that is given as `init`."""
    if METHODS[request.method].fits_rows:
        is_equal = any(variable.equal_variance for variable in start.schema)
        groups = tuple(group for group in start.schema.dependent if len(group) > 1) or None
        variances = request.variances or ("equal" if is_equal else None)
        dependent = groups if request.dependent is None else request.dependent
        request = replace(request, variances=variances, dependent=dependent)
    if request.rank not in (None, start.rank, start.rank // start.n_members):
        raise InputError(
            f"rank is {request.rank}, but init has {start.rank} classes. Leave rank out."
        )
    as_members = start.n_members > 1 and request.n_average in (None, start.n_members)
    if as_members and start.members is not None:
        return replace(request, rank=start.rank // start.n_members, n_average=start.n_members)
    if as_members:
        warn(
            "init is an average from a first-format file, which did not keep its members. It "
            f"continues as one model of {start.rank} classes, and may predict worse. To get an "
            "average that can be continued, fit again without init."
        )
        request = replace(request, n_average=1)
    return replace(request, rank=start.rank, init=replace(start, n_members=1, members=None))


def check_finish(finish: Any) -> float | Mapping[str, Any] | Literal["auto"] | None:
    """Check the argument `finish`."""
    if finish is None:
        return None
    if not isinstance(finish, Mapping):
        return "auto" if _is_auto(finish) else check_number("finish", finish, 1e-6, 1e9)
    if set(finish) != {"penalty", *FINISH_BASE} or not isinstance(finish["init"], str):
        raise InputError(
            f"finish has the keys {listing(finish)}. Give a number, or the mapping that a "
            "model's report.settings holds."
        )
    return ReadOnly({**finish, "penalty": check_number("finish", finish["penalty"], 1e-6, 1e9)})


def _check_skipped(names: Any) -> tuple[Name, ...]:
    if names is None:
        return ()
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise InputTypeError(f"skipped must list columns, as in [{names!r}], not be {names!r}.")
    return check_names(names)


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _choice(name: str, value: Any, *choices: str) -> str | None:
    return None if _is_auto(value) else check_choice(name, value, ("auto", *choices))


def _check_init(value: Any) -> str | Model:
    if isinstance(value, JointPMF):
        return model_of(value)
    return check_choice("init", value, list(INITS))
