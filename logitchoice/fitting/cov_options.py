"""Checking ``cov_type``, ``cov_kwds`` and ``use_t``, and filling in their defaults."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logitchoice import limits
from logitchoice.estimation.covariance import COV_TYPES
from logitchoice.exceptions import LogitChoiceError, require_count, require_option, require_positive, shown, unknown
from logitchoice.fitting.clustering import COLUMN_OPTIONS, ways_of
from logitchoice.fitting.problem import Problem

KEYS = {
    "cluster": (*COLUMN_OPTIONS, "use_correction", "df_correction"),
    "bootstrap": ("reps", "seed", *COLUMN_OPTIONS),
}
_REPS = 500
_SANDWICH_NAMES = ("robust", "sandwich", "huber", "white", "hc", "hc2", "hc3")


def _read_type(problem: Problem, cov_type: str | None, has_options: bool) -> str:
    """The name in `COV_TYPES` that was asked for, or else the default for these data."""
    roles = problem.design.roles
    if cov_type is None:
        if has_options or (roles.panel is not None and not problem.heterogeneity.varies):
            return "cluster"
        if roles.weights is not None:
            return "HC0"
        return "nonrobust"
    if str(cov_type).lower() in _SANDWICH_NAMES:
        # By spelling alone, the closest name to "robust" is its opposite.
        raise LogitChoiceError(
            f"Unknown cov_type {shown(cov_type)}. For the robust sandwich use 'HC0' or 'HC1', or with groups 'cluster'."
        )
    spellings = {name.lower(): name for name in COV_TYPES}
    cov_type = spellings.get(str(cov_type).lower(), cov_type)
    require_option("cov_type", cov_type, COV_TYPES)
    return cov_type


def _require_among(option: str, value: Any, allowed: tuple[object, ...]) -> None:
    if np.ndim(value) or value not in allowed:
        raise LogitChoiceError(unknown(option, value, allowed))


def _require_keys(cov_type: str, options: Mapping[str, object]) -> None:
    known = dict.fromkeys(key for keys in KEYS.values() for key in keys)
    for key in options:
        if key not in known:
            raise TypeError(unknown("key in cov_kwds", key, KEYS.get(cov_type, known)))
        if key not in KEYS.get(cov_type, ()):
            types = " or ".join(repr(name) for name, keys in KEYS.items() if key in keys)
            raise TypeError(f"The key {shown(key)} in cov_kwds applies to cov_type={types} only.")


def _for_clusters(problem: Problem, options: dict[str, Any]) -> None:
    correction = options.get("use_correction", True)
    _require_among("use_correction", correction, (True, False, "stata"))
    if "use_correction" in options and correction != "stata":
        options["use_correction"] = bool(correction)
    if problem.design.roles.panel is not None:
        options.setdefault("groups", problem.design.roles.panel)
    if not any(key in options for key in COLUMN_OPTIONS):
        raise LogitChoiceError("cov_type='cluster' needs cov_kwds={'groups': column or array}, or a model with panel=.")


def _for_bootstrap(problem: Problem, options: dict[str, Any]) -> None:
    options["reps"] = require_count("reps", options.get("reps", _REPS), 2)
    limits.within(options["reps"], limits.REPLICATES, "Bootstrap replicates", "Use fewer.", LogitChoiceError)
    options["seed"] = require_count("seed", options.get("seed", 0), 0)
    if problem.design.roles.panel is not None and not problem.heterogeneity.varies:
        options.setdefault("groups", problem.design.roles.panel)
    if len(ways_of(options.get("groups"))) > 1:
        raise LogitChoiceError("The bootstrap resamples one column of groups. For two, use cov_type='cluster'.")


def read_options(
    problem: Problem, cov_type: str | None, cov_kwds: Mapping[str, object] | None, use_t: bool | None
) -> tuple[str, dict[str, Any]]:
    """The type and its options, among which are ``use_t`` and ``scaling_factor`` if they were given."""
    if not isinstance(cov_kwds, Mapping | None):
        raise LogitChoiceError("cov_kwds must be a dictionary, such as {'groups': 'firm'}.")
    options: dict[str, Any] = dict(cov_kwds or {})
    among_options = options.pop("use_t", None)
    use_t = among_options if use_t is None else use_t
    factor = options.pop("scaling_factor", None)
    _require_among("use_t", use_t, (None, True, False))

    cov_type = _read_type(problem, cov_type, bool(options))
    _require_keys(cov_type, options)
    options = {key: value for key, value in options.items() if value is not None}
    if cov_type == "cluster":
        _for_clusters(problem, options)
    if cov_type == "bootstrap":
        _for_bootstrap(problem, options)
    if use_t is not None:
        options["use_t"] = bool(use_t)
    if factor is not None and cov_type == "bootstrap":
        raise LogitChoiceError("A bootstrap takes no scaling_factor, which its percentiles could not follow.")
    if factor is not None:
        options["scaling_factor"] = require_positive("scaling_factor", factor)
    return cov_type, options
