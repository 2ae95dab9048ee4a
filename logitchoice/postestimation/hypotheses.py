"""Tests of the parameters of a fit: Wald's, or after Firth's penalty the profile's."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from logitchoice._typing import Array, Hypothesis
from logitchoice.adapter import ContrastResults, WaldTestResults
from logitchoice.estimation.equations import Equations, read_equations
from logitchoice.exceptions import LogitChoiceError, unknown
from logitchoice.postestimation import inference, ratios
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import ChiSquaredTest, Hypotheses


def z_values(fit: Fit) -> Array:
    """Of each parameter against zero; or what stands in for them."""
    size = len(fit.params)
    if fit.ratios:
        return fit.ratios.signed_roots(np.eye(size), np.zeros(size))
    return inference.z_values(fit.params, fit.errors)


def _undetermined(fit: Fit, matrix: Array) -> Array:
    """Flags of the combinations that have no finite estimate."""
    moves = np.abs(matrix @ fit.open_directions).sum(axis=1)
    return moves > 1e-7 * np.abs(matrix) @ np.abs(fit.open_directions).sum(axis=1)


def covariance_of(fit: Fit, combinations: Hypothesis | None) -> Array:
    """That of linear combinations of the parameters, or of themselves."""
    root, is_unknown = fit.root, fit.unknown
    if combinations is not None:
        matrix = read_equations(combinations, fit.space.names).matrix
        root, is_unknown = inference.projected(matrix, root), _undetermined(fit, matrix)
    covariance = root @ root.T
    covariance[is_unknown] = covariance[:, is_unknown] = np.nan
    return covariance


def t_test(fit: Fit, hypothesis: Hypothesis) -> ContrastResults:
    matrix, values = read_equations(hypothesis, fit.space.names)
    stated = Hypotheses.of(matrix, values, fit.params, fit.root)
    if fit.ratios:
        test = inference.t_test(stated, fit.df, fit.ratios.signed_roots(matrix, values))
        test.conf_int = partial(fit.ratios.limits, matrix)
        return test
    # A weight of NaN leaves every figure of that hypothesis NaN.
    stated = stated._replace(matrix=np.where(_undetermined(fit, matrix)[:, None], np.nan, matrix))
    return inference.t_test(stated, fit.df, stated.z)


def _joint_statistic(fit: Fit, equations: Equations) -> tuple[float, int]:
    """A chi-squared statistic, and its degrees of freedom."""
    # On the free parameters it shows which hypotheses the constraints make the same, or contradictory.
    free = fit.space.free
    tested = Hypotheses.of(*fit.space.in_free_parameters(equations), fit.params[free], fit.root[free])
    if fit.solution.undetermined and _undetermined(fit, equations.matrix).any():
        return np.nan, len(equations.values)
    statistic, df = inference.wald_test(tested)
    return fit.ratios.joint(*equations, statistic) if fit.ratios else statistic, df


def wald_test(fit: Fit, hypothesis: Hypothesis, use_f: bool | None = None) -> ContrastResults:
    statistic, df = _joint_statistic(fit, read_equations(hypothesis, fit.space.names))
    has_finite_df = np.isfinite(fit.df)
    if has_finite_df if use_f is None else use_f:
        denominator = fit.df if has_finite_df else fit.data.census.n_cases - fit.space.n_free
        test = ContrastResults(F=statistic / df, df_num=df, df_denom=denominator)
    else:
        test = ContrastResults(chi2=statistic, statistic=statistic, df_denom=df, distribution="chi2", dist_args=(df,))
    test.pvalue = float(test.pvalue)
    test.df = df
    return test


def wald_test_terms(
    fit: Fit, skip_single: bool, extra: Sequence[tuple[str, Hypothesis]], combined: Sequence[str]
) -> WaldTestResults:
    identity = np.eye(len(fit.params))
    hypotheses: list[tuple[str, Hypothesis]] = [
        (term, identity[rows]) for term, rows in fit.terms.items() if len(rows) > 1 or not skip_single
    ]
    for text in combined:
        rows = [row for term, own in fit.terms.items() if text in term for row in own]
        if not rows:
            raise LogitChoiceError(unknown("term", text, fit.terms))
        hypotheses.append((text, identity[rows]))
    hypotheses += extra

    tests = [wald_test(fit, hypothesis) for _, hypothesis in hypotheses]
    table = pd.DataFrame(
        [(test.statistic, test.pvalue, test.df) for test in tests],
        index=[name for name, _ in hypotheses],
        columns=["statistic", "pvalue", "df_constraint"],
    )
    if np.isfinite(fit.df):
        table["df_denom"] = fit.df
    tested = WaldTestResults(None, "F" if np.isfinite(fit.df) else "chi2", None, table=table)
    tested.pvalue = tested.pvalues
    return tested


def joint_test_of_slopes(fit: Fit) -> ChiSquaredTest:
    """That the model explains nothing."""
    slopes = fit.slopes
    statistic = np.nan
    if slopes:
        params, root = fit.at_typical_scale
        wald, rank = inference.wald_statistic(params[slopes], root[slopes])
        statistic = wald if rank == len(slopes) else np.nan
    if not fit.ratios:
        return inference.joint_test("Wald", statistic, len(slopes), fit.df)
    statistic = fit.ratios.joint(np.eye(len(fit.params))[slopes], np.zeros(len(slopes)), statistic)
    return inference.joint_test(ratios.NAME, statistic, len(slopes), fit.df)
