"""Tests of the parameters of a fit: Wald's, or after Firth's penalty the profile's."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from logitchoice._typing import Array, Hypothesis
from logitchoice.data.design import Design
from logitchoice.estimation.equations import Equations, labels_of, read_equations
from logitchoice.exceptions import LogitChoiceError, NotApplicableError, unknown
from logitchoice.postestimation import inference, ratios
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import ChiSquaredTest, Hypotheses
from logitchoice.postestimation.tested import JointTest, JointTests, LinearTests, joint_frame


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


def t_test(fit: Fit, hypothesis: Hypothesis, labels: Sequence[str] = ()) -> LinearTests:
    matrix, values = read_equations(hypothesis, fit.space.names)
    labels = labels or labels_of(hypothesis, fit.space.names)
    stated = Hypotheses.of(matrix, values, fit.params, fit.root)
    if fit.ratios:
        test = inference.t_test(stated, fit.df, fit.ratios.signed_roots(matrix, values), labels)
        test.conf_int = partial(fit.ratios.limits, matrix)
        return test
    # A weight of NaN leaves every figure of that hypothesis NaN.
    stated = stated._replace(matrix=np.where(_undetermined(fit, matrix)[:, None], np.nan, matrix))
    return inference.t_test(stated, fit.df, stated.z, labels)


def _joint_statistic(fit: Fit, equations: Equations) -> tuple[float, int]:
    """A chi-squared statistic, and its degrees of freedom."""
    # On the free parameters it shows which hypotheses the constraints make the same, or contradictory.
    free = fit.space.free
    tested = Hypotheses.of(*fit.space.in_free_parameters(equations), fit.params[free], fit.root[free])
    if fit.solution.undetermined and _undetermined(fit, equations.matrix).any():
        return np.nan, len(equations.values)
    statistic, df = inference.wald_test(tested)
    return fit.ratios.joint(*equations, statistic) if fit.ratios else statistic, df


def _test_name(fit: Fit) -> str:
    return ratios.NAME if fit.ratios else "Wald"


def wald_test(fit: Fit, hypothesis: Hypothesis, use_f: bool | None = None) -> JointTest:
    statistic, df = _joint_statistic(fit, read_equations(hypothesis, fit.space.names))
    has_finite_df = np.isfinite(fit.df)
    if has_finite_df if use_f is None else use_f:
        denominator = min(fit.df, fit.covariance.cluster_df)
        if np.isinf(denominator):
            denominator = fit.data.census.n_cases - fit.space.n_free
        test = JointTest(F=statistic / df, df_num=df, df_denom=denominator)
    else:
        test = JointTest(chi2=statistic, statistic=statistic, df_denom=df, distribution="chi2", dist_args=(df,))
    test.pvalue = float(test.pvalue)
    test.df = df
    test.name = f"{_test_name(fit)} test"
    test.c_names = labels_of(hypothesis, fit.space.names)
    return test


def _joint_tests(fit: Fit, subject: str, labels: Sequence[str], found: Sequence[tuple[float, int]]) -> JointTests:
    """The table of some chi-squared statistics, each with its degrees of freedom."""
    tests = [inference.joint_test("", statistic, df, fit.df) for statistic, df in found]
    table = joint_frame(labels, [(test.statistic, test.pvalue, test.df) for test in tests], fit.df)
    return JointTests(f"{_test_name(fit)} tests {subject}", table)


def wald_test_terms(
    fit: Fit, skip_single: bool, extra: Sequence[tuple[str, Hypothesis]], combined: Sequence[str]
) -> JointTests:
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

    found = [_joint_statistic(fit, read_equations(hypothesis, fit.space.names)) for _, hypothesis in hypotheses]
    return _joint_tests(fit, "of terms", [name for name, _ in hypotheses], found)


def _slope_contrasts(design: Design) -> Array:
    """(slopes, columns): the combinations of an outcome's coefficients that say how it responds to the traits."""
    is_constant = np.array([column.name in design.constant_columns for column in design.parts["individual"].columns])
    identity = np.eye(len(is_constant))
    # Where a full set of dummies stands for the constant, the differences among them are slopes.
    return np.vstack([identity[~is_constant], np.diff(identity[is_constant], axis=0)])


def _merging_statistic(fit: Fit, differences: Array) -> tuple[float, int]:
    """For the hypothesis that these combinations are zero, of which the model may have decided some."""
    weights, gaps = fit.space.in_free_parameters(Equations(differences, np.zeros(len(differences))))
    is_open = weights.any(axis=1)
    n_open = int(is_open.sum())
    if gaps[~is_open].any() or not n_open:
        return np.nan, n_open
    return _joint_statistic(fit, Equations(differences[is_open], np.zeros(n_open)))


def combine_test(fit: Fit) -> JointTests:
    design = fit.design
    if not design.roles.outcome.is_multinomial:
        raise NotApplicableError("combine_test is for the outcomes of an MNL. Test other hypotheses with wald_test.")
    slopes = _slope_contrasts(design)
    if not len(slopes):
        raise LogitChoiceError("combine_test compares the outcomes' slopes, and this model has constants only.")
    # (outcomes, columns, P): what picks each coefficient out of the parameters. The base's are zero.
    picks = np.moveaxis(design.structure.table(np.eye(len(fit.params))), 0, -1)
    pairs = list(itertools.combinations(range(len(design.alternatives)), 2))
    found = [_merging_statistic(fit, slopes @ (picks[second] - picks[first])) for first, second in pairs]
    labels = [f"{design.alternatives[first]} = {design.alternatives[second]}" for first, second in pairs]
    return _joint_tests(fit, "that two outcomes can be merged", labels, found)


def _among_constants(fit: Fit) -> Array:
    """(rows, P): where a set of dummies stands for each constant, their differences, which are slopes."""
    design = fit.design
    is_constant = np.array([column.name in design.constant_columns for column in design.parts["individual"].columns])
    is_free = fit.problem.is_plain_logit and fit.problem.nests_constants and not fit.space.has_ties
    if fit.ratios or not is_free or is_constant.sum() < 2:
        return np.empty((0, len(fit.params)))
    places = np.delete(design.structure.places, design.base, axis=0)[:, np.flatnonzero(is_constant)]
    return np.diff(np.eye(len(fit.params))[places], axis=1).reshape(-1, len(fit.params))


def joint_test_of_slopes(fit: Fit) -> ChiSquaredTest:
    """That the model explains nothing."""
    differences = _among_constants(fit)
    count = len(fit.slopes) + len(differences)
    statistic = np.nan
    if count:
        params, root = fit.at_typical_scale
        gaps = np.concatenate([params[fit.slopes], differences @ params])
        wald, rank = inference.wald_statistic(gaps, np.vstack([root[fit.slopes], differences @ root]))
        statistic = wald if rank == count else np.nan
    if not fit.ratios:
        return inference.joint_test("Wald", statistic, count, fit.df)
    statistic = fit.ratios.joint(np.eye(len(fit.params))[fit.slopes], np.zeros(count), statistic)
    return inference.joint_test(ratios.NAME, statistic, count, fit.df)
