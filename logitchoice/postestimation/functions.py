"""Functions of the parameters alone: the user's own, and the table of the traits' coefficients."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Label, Labelled
from logitchoice.estimation.covariance import numerical_root
from logitchoice.exceptions import LogitChoiceError, require_option, unknown
from logitchoice.fitting.problem import Problem
from logitchoice.postestimation.derived import Derived, against
from logitchoice.postestimation.fit import Fit


def _as_labelled(value: object) -> Labelled:
    dimensions = np.ndim(np.asarray(value))
    if dimensions == 2:
        return pd.DataFrame(value)
    return pd.Series(value if dimensions or isinstance(value, dict) else {"value": value})


def require_number(what: str, value: object) -> float:
    """Refuse anything but one finite number."""
    if not isinstance(value, int | float | np.integer | np.floating) or not np.isfinite(value):
        raise LogitChoiceError(f"{what} must be one finite number, not {value!r}.")
    return float(value)


def delta_method(fit: Fit, function: Callable[[pd.Series], object], null: float) -> Derived:
    null = require_number("null", null)
    names = pd.Index(fit.space.names)

    def labelled(params: Array) -> Labelled:
        try:
            return _as_labelled(function(pd.Series(params.copy(), names.view(), copy=False)))
        except KeyError as error:
            raise LogitChoiceError(unknown("parameter", error.args[0], names)) from error

    def flat(params: Array) -> Array:
        return labelled(params).to_numpy(float).reshape(-1)

    root = numerical_root(flat, fit.params, fit.root)
    found = fit.derived("Delta method", flat(fit.params), root, *labelled(fit.params).axes)
    return against(found, null) if null else found


def normalised(table: pd.DataFrame, base: Label, normalization: str) -> pd.DataFrame:
    """Coefficients with a column for every alternative, measured from one of them or from their mean."""
    require_option("normalization", normalization, ("base", "sum_zero"))
    labels = table.columns.tolist()
    if base not in labels:
        raise LogitChoiceError(unknown("base", base, labels))
    if normalization == "sum_zero":
        return table.sub(table.mean(axis=1), axis=0)
    position = labels.index(base)
    return table.sub(table.iloc[:, position], axis=0).iloc[:, np.arange(len(labels)) != position]


def coef_matrix(problem: Problem, params: Array, base: Label | None, normalization: str) -> pd.DataFrame:
    design = problem.design
    pairs = zip(problem.space.parameters, design.coefficients, strict=False)
    of_traits = [parameter for parameter, coefficient in pairs if coefficient.part == "individual"]
    if not of_traits or len(problem.heterogeneity.places) > 1 or not all(each.slope for each in of_traits):
        raise LogitChoiceError(
            "coef_matrix needs constants or traits of the chooser, with one coefficient for each alternative."
        )
    table = pd.DataFrame(
        design.structure.table(params)[:, : design.structure.n_individual].T,
        index=[column.name for column in design.parts["individual"].columns],
        columns=pd.Index(design.alternatives, tupleize_cols=False),
    )
    return normalised(table, design.alternatives[design.base] if base is None else base, normalization)
