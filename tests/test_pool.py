"""Rubin's rules, against R's mitools and the formulas written out."""

import pickle
from dataclasses import replace
from types import SimpleNamespace

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats
from scipy.special import expit, logit

import logitchoice as lc
from tests import data
from tests.helpers import close, reopened

FORMULA = "y ~ x + g"


def imputed(frame, column, m=5):
    """Copies in which every third value is another row's."""
    is_missing = np.arange(len(frame)) % 3 == 0
    return [frame.assign(**{column: frame[column].mask(is_missing, np.roll(frame[column], k + 1))}) for k in range(m)]


@pytest.fixture(scope="module")
def frames():
    return imputed(data.people(), "x")


@pytest.fixture(scope="module")
def fits(frames):
    return [lc.Logit.from_formula(FORMULA, frame).fit() for frame in frames]


def by_hand(estimates, errors, df_complete):
    """The estimate, its error, Barnard and Rubin's df, and the fraction of missing information."""
    m = len(estimates)
    within, between = np.mean(np.square(errors), axis=0), np.var(estimates, axis=0, ddof=1)
    total = within + (1 + 1 / m) * between
    share, r = (1 + 1 / m) * between / total, (1 + 1 / m) * between / within
    old, observed = (m - 1) / share**2, (df_complete + 1) / (df_complete + 3) * df_complete * (1 - share)
    df = old * observed / (old + observed)
    return np.mean(estimates, axis=0), np.sqrt(total), df, (r + 2 / (df + 3)) / (r + 1)


def test_against_mitools(fits):
    """MIcombine of R's glm fits. Its df are Rubin's, for complete data without end."""
    pooled = lc.pool(fits)
    close(pooled.params, [-0.395009317, 0.719805174, 0.0338934598, 0.562049307])
    close(pooled.bse, [0.165157635, 0.237440739, 0.233762643, 0.134300154])
    endless = replace(pooled.imputations, df_complete=1e30)
    close(endless.df(pooled.root), [6672.23786, 1454.88304, 8427.89747, 23.0251214], 1e-5)
    close(endless.fmi(pooled.root), [0.0247769477, 0.0537342779, 0.0220176972, 0.461619406], 1e-5)


@pytest.mark.parametrize("survey", [False, True])
def test_degrees_of_freedom_tests_and_intervals(frames, fits, survey):
    if survey:
        design = {"groups": "firm", "strata": frames[0].firm % 4}
        fits = [fit.get_robustcov_results("cluster", design) for fit in fits]
    mean, error, df, fmi = by_hand([fit.params for fit in fits], [fit.bse for fit in fits], 36 if survey else 496)
    reach = stats.t.isf(0.05, df) * error
    expected = [mean, error, mean / error, 2 * stats.t.sf(abs(mean / error), df), mean - reach, mean + reach, df, fmi]
    close(lc.pool(fits).summary_frame(0.1), np.transpose(expected))


def test_every_model(kind):
    frame = data.frame(kind)
    other = data.build(kind, imputed(frame, "time" if "time" in frame else "x")[0] if kind != "latent" else frame[24:])
    fits = [data.fitted(kind), other.fit()]
    pooled = pickle.loads(pickle.dumps(lc.pool(fits)))
    # A row of counts is many choices, so such data have no small sample.
    df_complete = 1e30 if kind == "aggregate" else min(fit.df_resid for fit in fits)
    expected = by_hand([fit.params for fit in fits], [fit.bse for fit in fits], df_complete)
    close([pooled.params, pooled.bse, pooled.df, pooled.fmi], expected)
    assert (
        lc.compare([fits[0], pooled])
        .to_frame()
        .iloc[: len(pooled.params)]
        .index.equals(lc.compare(fits[0]).to_frame().iloc[: len(pooled.params)].index)
    )


@pytest.mark.parametrize(
    ("quantity", "link", "slope", "back"),
    [
        (lambda fit: fit.get_margeff(by="g"), lambda x: x, np.ones_like, lambda x: x),
        (lambda fit: fit.odds_ratios(), np.log, np.reciprocal, np.exp),
        (lambda fit: fit.contrasts("g", "ratio"), np.log, np.reciprocal, np.exp),
        (lambda fit: fit.shares(at={"x": [0, 2]}), logit, lambda p: 1 / (p * (1 - p)), expit),
    ],
)
def test_quantities_are_pooled_on_the_scale_of_their_intervals(fits, quantity, link, slope, back):
    each = [quantity(fit) for fit in fits]
    values, errors = (np.array([np.ravel(getattr(found, name)) for found in each]) for name in ("estimate", "bse"))
    mean, error, df, fmi = by_hand(link(values), errors * slope(values), 496)
    reach = stats.t.isf(0.025, df) * error
    pooled = lc.pool(each)
    found = pooled.summary_frame()[["estimate", "std_err", "ci_lower", "ci_upper", "df", "fmi"]]
    close(found.T, [back(mean), error / slope(back(mean)), back(mean - reach), back(mean + reach), df, fmi])
    assert pooled.df.shape == pooled.estimate.shape == each[0].estimate.shape


def test_odds_ratios_and_nulls(fits):
    pooled = lc.pool(fits)
    close(pooled.odds_ratios().summary_frame(), lc.pool([fit.odds_ratios() for fit in fits]).summary_frame())
    close(pooled.odds_ratios().pvalues, pooled.pvalues)
    quotient, gap = pooled.odds_ratios().t_test("x = g[T.q]"), pooled.t_test("x = g[T.q]")
    close(quotient.conf_int(), np.exp(gap.conf_int()))
    close(pooled.odds_ratios().t_test("x = 1").pvalue, pooled.pvalues["x"])
    shifted = lc.pool([fit.delta_method(lambda b: b + 1, null=1) for fit in fits])
    close(shifted.pvalues, pooled.pvalues)


def test_a_combination_has_its_own_df(fits):
    test = lc.pool(fits).t_test("x - g[T.q] = 0, x = 0")
    gap = lc.pool([fit.delta_method(lambda b: b["x"] - b["g[T.q]"]) for fit in fits])
    close(test.pvalue[0], gap.pvalues.iloc[0])
    close(test.conf_int()[0], gap.conf_int().iloc[0])
    close(lc.pool(fits).wald_test("x = g[T.q]").pvalue, gap.pvalues.iloc[0])


@pytest.mark.parametrize("m", [3, 5])
def test_d1(fits, m):
    names, k = ["x", "g[T.q]"], 2
    estimates = np.array([fit.params[names] for fit in fits[:m]])
    inverse = np.linalg.inv(np.mean([fit.cov_params().loc[names, names] for fit in fits[:m]], axis=0))
    r = (1 + 1 / m) * np.trace(np.cov(estimates.T) @ inverse) / k
    pooled = lc.pool(fits[:m])
    test = pooled.wald_test("x = 0, g[T.q] = 0")
    close(test.statistic, estimates.mean(0) @ inverse @ estimates.mean(0) / (k * (1 + r)))
    t = k * (m - 1)
    large_sample = 4 + (t - 4) * (1 + (1 - 2 / t) / r) ** 2 if t > 4 else t * (1 + 1 / k) * (1 + 1 / r) ** 2 / 2
    endless = replace(pooled, imputations=replace(pooled.imputations, df_complete=1e12))
    close(endless.wald_test("x = 0, g[T.q] = 0").df_denom, large_sample)
    assert test.df_denom < min(large_sample, 496)


def test_counts_are_tested_as_their_choices_are(frames):
    cells = [frame.groupby(["g", frame.x > 0]).y.agg(yes="sum", n="size").reset_index() for frame in frames]
    counts = lc.pool(
        lc.Logit.from_formula("yes + no ~ g + x", each.assign(no=each.n - each.yes)).fit() for each in cells
    )
    people = lc.pool(lc.Logit.from_formula("y ~ g + x", each.assign(x=each.x > 0)).fit() for each in frames)
    close(counts.pvalues, people.pvalues, atol=0.003)
    joint = "g[T.q] = 0, g[T.r] = 0"
    close(counts.wald_test(joint).pvalue, people.wald_test(joint).pvalue, atol=0.003)


def test_order_loading_and_no_variance_between(frames, fits, tmp_path):
    reordered = lc.Logit.from_formula("y ~ x + z", frames[1]).fit(), lc.Logit.from_formula("y ~ z + x", frames[1]).fit()
    first = lc.Logit.from_formula("y ~ x + z", frames[0]).fit()
    close(*(lc.pool([first, other]).summary_frame() for other in reordered))
    close(*(lc.pool([first.get_margeff(), other.get_margeff()]).cov_params() for other in reordered))
    close(lc.pool([reopened(fits[0], tmp_path), *fits[1:]]).summary_frame(), lc.pool(fits).summary_frame())
    same = lc.pool([fits[0]] * 3)
    close(same.bse, fits[0].bse)
    close(same.df, 496 * 497 / 499)


def test_fixed_parameters_stay_fixed(frames):
    pooled = lc.pool(lc.Logit.from_formula(FORMULA, frame, fixed={"g[T.r]": 0.3}).fit() for frame in frames)
    assert pooled.params["g[T.r]"] == 0.3
    assert np.isnan([pooled.bse["g[T.r]"], pooled.df["g[T.r]"], pooled.pvalues["g[T.r]"]]).all()
    assert "(fixed)" in str(pooled) and "(fixed)" in str(lc.compare(pooled))


def test_what_a_constraint_decides_is_not_tested(frames):
    pooled = lc.pool(lc.Logit.from_formula("y ~ x + z + d", frame, constraints="x + z = 1").fit() for frame in frames)
    test = pooled.t_test("x + z = 0")
    close(test.effect, 1)
    assert np.isnan(test.pvalue)
    with pytest.raises(lc.LogitChoiceError, match="decided by the constraints"):
        pooled.wald_test("x + z = 0, d = 0")


def test_classes_that_switch_are_matched():
    fit = data.fitted("latent")
    frozen = fit.frozen_fit
    swap = np.diag([0.0, 0, 0, 0, -1, -1])
    swap[[0, 1, 2, 3], [2, 3, 0, 1]] = 1
    solution = frozen.solution.reparametrised(swap @ frozen.params, swap)
    covariance = replace(frozen.covariance, root=swap @ frozen.covariance.root)
    switched = type(fit)(fit.model, replace(frozen, solution=solution, covariance=covariance))
    close(switched.predict(), fit.predict())

    pooled = lc.pool([fit, switched])
    close(pooled.params, fit.params)
    close(pooled.cov_params(), fit.cov_params())
    close(lc.pool([fit.shares(), switched.shares()]).estimate, fit.shares().estimate)
    with lc.exceptions.muted():
        close(lc.pool([fit.wtp("cost"), switched.wtp("cost")]).bse, fit.wtp("cost").bse)
    with pytest.raises(lc.LogitChoiceError, match="numbered otherwise"):
        lc.pool([fit.odds_ratios(), switched.odds_ratios()])


def test_what_one_imputation_leaves_undetermined_is_blank(fits):
    each = [fit.delta_method(lambda b: b) for fit in fits]
    whole = lc.pool(each)
    each[2] = replace(each[2], values=np.r_[np.nan, each[2].values[1:]])
    pooled = lc.pool(each)
    close(pooled.bse, np.r_[np.nan, whole.bse.iloc[1:]])
    close(pooled.t_test("Intercept = x, x = 0").pvalue, [np.nan, whole.pvalues["x"]])


def test_tables_and_plots(fits):
    pooled = lc.pool(fits)
    table = lc.compare({"one": fits[0], "pooled": pooled})
    assert table.to_frame().loc[["Cases", "Log-likelihood", "AIC"], "pooled"].tolist() == ["500", "", ""]
    assert "Imputations: 5 in pooled" in str(table)
    assert "P&gt;|t|" in pooled._repr_html_()
    matplotlib.use("Agg")
    figure = lc.plot_coefficients(pooled.odds_ratios(), constants=True)
    close(figure.axes[0].lines[0].get_xdata(), np.exp(pooled.params))
    pyplot.close(figure)


def test_refusals(frames, fits):
    def fitted(formula=FORMULA, model=lc.Logit, frame=frames[1], **options):
        return model.from_formula(formula, frame, **options).fit()

    first = fits[0]
    frozen = first.frozen_fit
    failed = type(first)(first.model, replace(frozen, solution=frozen.solution.failed("It ran out of steps.")))
    shares = first.shares()
    penalised = replace(shares, origin=replace(shares.origin, estimator=SimpleNamespace(value="an L1 penalty")))
    refused = {
        "number 2 is regularised": [shares, penalised],
        "at least two": [first],
        "different parameters: only number 2 has 'z'": [first, fitted("y ~ x + g + z")],
        "different outcomes": [first, fitted("d ~ x + g")],
        "different events": [first.get_margeff(), fitted(event=0).get_margeff()],
        "different base alternatives": [fitted("pick ~ x", lc.MNL, base=base) for base in ("bus", "car")],
        "different base levels": [first, fitted(frame=frames[1].replace({"g": {"p": "a"}}))],
        "different fixed values": [first, fitted(fixed={"x": 1})],
        "different constraints": [first, fitted(constraints="x = g[T.q]")],
        "different covariances": [first, first.get_robustcov_results("HC0")],
        "different covariances: .*survey": [
            first.get_robustcov_results("cluster", groups="firm", **strata) for strata in ({}, {"strata": "g"})
        ],
        "different values of at": [first.shares(at={"x": x}) for x in (0, 1)],
        "different weights": [first, fitted(weights="w")],
        "different offsets": [first, fitted(offset="z")],
        "different population shares": [first.with_priors({0: 1 - share, 1: share}).shares() for share in (0.1, 0.2)],
        "number 2 did not converge": [first.shares(), failed.shares()],
        "different quantities": [first.contrasts("g"), first.contrasts("g", "ratio")],
        "different rows": [first.get_margeff(), first.get_margeff(variables="x")],
        "different contrasts": [first.contrasts("x", values=pair) for pair in [(0, 1), (1, 0)]],
        "mix of fits and derived": [first, first.shares()],
        "has not been fitted": [first, first.model],
        "is a Series": [first, pd.Series([1.0])],
        "already pooled": [lc.pool(fits)] * 2,
        "no standard errors": [first.get_margeff("all")] * 2,
        "ci='delta'": [data.fitted("conditional").wtp("cost", "fieller")] * 2,
    }
    for message, given in refused.items():
        with pytest.raises(lc.LogitChoiceError, match=message):
            lc.pool(given)
