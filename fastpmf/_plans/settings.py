"""The choices that define a fit, checked before any work."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fastpmf._base.checks import check_choice, check_integer, check_number, check_seed
from fastpmf._base.errors import InputError
from fastpmf._model.pmf import JointPMF
from fastpmf._schema.labels import Name
from fastpmf._schema.schema import check_names

METHODS = ("auto", "spa", "cnmf", "em", "ctd")


@dataclass(frozen=True)
class Settings:
    """The arguments of `fit` of the same names. None stands for "auto"."""

    rank: int | None = None
    method: str = "auto"
    init: str | JointPMF = "auto"
    n_init: int | None = None
    smoothing: float | None = None
    prior: str | None = None
    n_average: int | None = None
    max_iter: int | None = None
    tol: float | None = None
    split: tuple[Name, ...] | None = None
    blocks: str = "joint"
    pair_weights: str | None = None
    max_triples: int | None = None
    seed: int = 0

    def as_arguments(self) -> dict[str, Any]:
        """Return the arguments that make `fit` use these settings."""
        optional = "max_iter", "tol", "split", "max_triples"
        return {k: "auto" if v is None and k not in optional else v for k, v in vars(self).items()}


def check_settings(**given: Any) -> Settings:
    """Check some of the arguments of `fit`."""
    checks: dict[str, Callable[[Any], Any]] = {
        "rank": lambda v: None if _is_auto(v) else check_integer("rank", v, 1),
        "method": lambda v: check_choice("method", v, METHODS),
        "init": _check_init,
        "n_init": lambda v: None if _is_auto(v) else check_integer("n_init", v, 1),
        "smoothing": lambda v: None if _is_auto(v) else check_number("smoothing", v, 0, 1e30),
        "prior": lambda v: _choice("prior", v, "marginal", "shared"),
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
        if start.report and start.report.method == "em" and values.get("method") in ("auto", "em"):
            _inherit_prior(values, start.report.settings)
    settings = Settings(**values)
    if settings.method == "spa" and settings.init not in ("auto", "spa"):
        raise InputError("method='spa' takes no start. Leave init out, or choose another method.")
    if settings.prior == "shared" and settings.method not in ("auto", "em"):
        raise InputError("prior='shared' needs EM. Leave prior out, or use method='em'.")
    return settings


def settings_of(model: JointPMF) -> Settings:
    """Recover a model's settings; maximum likelihood if it has no report."""
    saved = model.report.settings if model.report else {"rank": model.rank, "smoothing": 0}
    return check_settings(**{name: saved[name] for name in vars(Settings()) if name in saved})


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
