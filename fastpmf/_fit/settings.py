"""Turn the arguments of `fit`, or a model's saved settings, into a request."""

from collections.abc import Callable, Mapping
from typing import Any

from fastpmf._base.checks import check_choice, check_integer, check_number, check_seed
from fastpmf._base.errors import InputError
from fastpmf._model.model import Model
from fastpmf._model.pmf import JointPMF
from fastpmf._plans.methods import METHODS, PRIORS
from fastpmf._plans.request import Request
from fastpmf._schema.schema import check_names


def make_request(**given: Any) -> Request:
    """Check some of the arguments of `fit`."""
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
    }
    values = {name: checks[name](value) for name, value in given.items()}
    if isinstance(start := values.get("init"), JointPMF):
        if values.get("rank") not in (None, start.rank):
            raise InputError(
                f"rank is {values['rank']}, but init has {start.rank} classes. Leave rank out."
            )
        values["rank"] = start.rank
        earlier = start.report and METHODS.get(start.report.method)
        if (
            start.report
            and earlier
            and earlier.fits_rows
            and "method" in values
            and METHODS[values["method"]].fits_rows
        ):
            _inherit_prior(values, start.report.settings)
    request = Request(**values)
    method = METHODS[request.method]
    if method.iteration is None and request.init not in ("auto", "spa"):
        raise InputError("method='spa' takes no start. Leave init out, or choose another method.")
    if PRIORS[request.choices.prior].shares_scale and not method.fits_rows:
        raise InputError("prior='shared' needs EM. Leave prior out, or use method='em'.")
    return request


def request_of(model: Model) -> Request:
    """Recover the request that made a model; maximum likelihood if it has no report."""
    saved = model.report.settings if model.report else {"rank": model.rank, "smoothing": 0}
    return make_request(**{name: saved[name] for name in vars(Request()) if name in saved})


def _inherit_prior(values: dict[str, Any], earlier: Mapping[str, Any]) -> None:
    """Let a warm start continue under the prior that it was fitted with."""
    if values.get("smoothing") is None and values.get("prior") is None:
        values.update(smoothing=earlier.get("smoothing"), prior=earlier.get("prior"))


def _is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def _choice(name: str, value: Any, *choices: str) -> str | None:
    return None if _is_auto(value) else check_choice(name, value, ("auto", *choices))


def _check_init(value: Any) -> str | JointPMF:
    return (
        value
        if isinstance(value, JointPMF)
        else check_choice("init", value, ("auto", "spa", "random"))
    )
