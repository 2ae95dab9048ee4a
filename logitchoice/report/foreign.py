"""statsmodels' fits, and their marginal effects, as entries."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitchoice._typing import Array
from logitchoice.exceptions import LogitChoiceError
from logitchoice.report.lines import Entry, Line
from logitchoice.report.pieces import Codings

METHODS = {"dydx": "dy/dx", "eyex": "d(ln y)/d(ln x)", "dyex": "dy/d(ln x)", "eydx": "d(ln y)/dx"}
_PLACES = {"overall": "averaged over cases", "mean": "at the means", "median": "at the medians", "zero": "at zero"}


def _covariance(results: Any) -> str:
    kind = getattr(results, "cov_type", "nonrobust")
    is_maximum_likelihood = hasattr(results, "mle_retvals")
    if kind == "nonrobust" and is_maximum_likelihood:
        return "inverse Hessian"
    return kind


def _levels(model: Any) -> dict[str, Sequence[Hashable]]:
    """Those of each categorical factor of its formula. statsmodels 0.15 has another name for patsy's record."""
    data = getattr(model, "data", None)
    record = getattr(data, "model_spec", None) or getattr(data, "design_info", None)
    infos = getattr(record, "factor_infos", {})
    return {factor.name(): info.categories for factor, info in infos.items() if info.type == "categorical"}


def _outcomes(model: Any) -> list[str]:
    """An MNLogit's."""
    labels = (str(label).removeprefix(f"{model.endog_names}=") for label in model._ynames_map.values())  # noqa: SLF001
    return [label.removesuffix(".0") for label in labels]


def _lines(model: Any, names: Sequence[str], table: Array, outcomes: Sequence[str] = ()) -> list[Line]:
    """From six figures for each name; or for each name and outcome."""
    codings = Codings(_levels(model), names)
    lines = []
    for name, figures in zip(names, table.tolist(), strict=True):
        line = Line(name, pieces=codings.pieces(name), column=name, is_constant=name in ("Intercept", "const"))
        if not outcomes:
            lines.append(line.with_figures(figures))
        for outcome, own in zip(outcomes, figures, strict=bool(outcomes)):
            lines.append(replace(line, name=f"{name}:{outcome}", alternative=outcome).with_figures(own))
    return lines


def _about(results: Any) -> Entry:
    """What a fit and its effects share."""
    retvals = getattr(results, "mle_retvals", None) or {}
    df = getattr(results, "df_resid_inference", results.df_resid) if getattr(results, "use_t", False) else math.inf
    facts = {"Covariance": _covariance(results)}
    outcomes = getattr(results.model, "endog_names", None)
    if isinstance(outcomes, list) and len(outcomes) == 2:  # A binomial GLM models the first of two columns.
        facts = {"Event": str(outcomes[0]), **facts}
    return Entry(results, [], facts, converged=bool(retvals.get("converged", True)), df=df)


def fit_entry(results: Any, alpha: float) -> Entry:
    model = results.model
    # A fit on arrays has no labels of its own.
    index = results.params.index if hasattr(results.params, "index") else model.exog_names
    names = [str(name) for name in index]
    figures = [np.asarray(getattr(results, name)) for name in ("params", "bse", "tvalues", "pvalues")]
    limits = np.asarray(results.conf_int(alpha))
    entry = _about(results)
    if figures[0].ndim == 1:
        return replace(entry, lines=_lines(model, names, np.column_stack([*figures, limits])))

    # MNLogit: a column of parameters for each outcome but the first, and limits outcome after outcome.
    base, *others = outcomes = _outcomes(model)
    table = np.dstack([*figures, limits.reshape(len(others), len(names), 2).swapaxes(0, 1)])
    facts = {"Base alternative": base, **entry.facts}
    return replace(entry, lines=_lines(model, names, table, others), facts=facts, alternatives=outcomes)


def margins_entry(name: str, margins: Any, alpha: float) -> Entry:
    options, results = margins.margeff_options, margins.results
    if options["at"] == "all":
        raise LogitChoiceError(f"{name} has an effect for each case, and no errors. Use get_margeff(at='overall').")
    model = results.model
    varies = np.ptp(model.exog, axis=0) > 0
    names = [str(column) for column, has_effect in zip(model.exog_names, varies, strict=False) if has_effect]
    limits = np.moveaxis(margins.conf_int(alpha), 1, 0)
    table = np.stack([margins.margeff, margins.margeff_se, margins.tvalues, margins.pvalues, *limits], axis=-1)
    outcomes = _outcomes(model) if table.ndim == 3 else []
    lines = _lines(model, names, table, outcomes)

    # statsmodels moves one design column at a time, so its effect of a level is not a change from the base.
    how = "slopes in each design column"
    if margins.dummy_idx is not None:
        how += ", but each dummy from 0 to 1"
    if margins.count_idx is not None:
        how += ", but each count by one unit"
    entry = _about(results)
    shown = f"marginal effects: {METHODS[options['method']]}, {_PLACES[options['at']]}"
    facts = {"Shown": shown, "Effects of statsmodels": how, **entry.facts}
    counts = {"nobs": results.nobs}
    return Entry(margins, lines, facts, outcomes, entry.converged, is_fit=False, counts=counts)
