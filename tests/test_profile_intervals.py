"""Profile intervals of maximum likelihood fits, and the likelihood-ratio test after Firth's penalty."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize

import logitchoice as lc
from tests import data
from tests.helpers import close, reopened

CRITICAL = stats.chi2.ppf(0.95, 1)
BIRTHS = "low ~ age + lwt + C(race) + smoke + ht + ui"


def births():
    return data.r_data("MASS", "birthwt")


def test_the_limits_are_those_of_r():
    limits = lc.Logit.from_formula(BIRTHS, births()).fit().conf_int(method="profile")
    close(limits.loc[["ht", "lwt"]], [[0.54171207, 3.29595963], [-0.03056417, -0.00351824]], 1e-5)


@pytest.mark.parametrize("kind", [*data.MODELS, "logit, constrained", "nested, scaled"])
def test_a_refit_at_either_limit_is_just_rejected(kind):
    results = data.fitted(kind)
    name = results.params.index[-1]
    for limit in results.conf_int(method="profile").loc[name]:
        start = {**results.params, name: limit}
        held = data.build(kind, fixed={name: limit}).fit(start, n_starts=1)
        close(2 * (results.llf - held.llf), CRITICAL, 0.02 if kind == "mixed" else 1e-4)


def test_the_limits_of_a_weak_spread_stop_at_zero_and_at_the_ratio():
    def model(**options):
        frame = data.choices(60, 3, alts="ab", seed=2, spread=0.5)
        return lc.MixedLogit.from_formula(
            "chosen ~ cost + time", frame, **data.PANEL, random={"time": "normal"}, **options
        )

    results = model().fit()
    lower, upper = results.conf_int(method="profile").loc["sd.time"]
    assert lower == 0 and results.conf_int().loc["sd.time", 0] < 0
    close(2 * (results.llf - model(fixed={"sd.time": upper}).fit().llf), CRITICAL, 0.02)


def test_the_units_of_a_column_do_not_matter():
    formula, frame = "low ~ smoke + age + I(age**2) + I(age**3)", births()
    near, far = (lc.Logit.from_formula(formula, each).fit() for each in (frame, frame.assign(age=frame.age + 2000.0)))
    kept = ["smoke", "I(age ** 3)"]
    close(far.conf_int(method="profile").loc[kept], near.conf_int(method="profile").loc[kept], 1e-4)


def test_under_a_sandwich_the_ratio_is_divided_by_the_design_effect():
    frame = data.people()
    results = data.build("logit", weights="w").fit(cov_kwds={"groups": "firm"}, use_t=True)
    effect = (results.bse["x"] / results.get_robustcov_results("nonrobust").bse["x"]) ** 2
    for limit in results.conf_int(0.1, method="profile").loc["x"]:
        held = data.build("logit", frame, weights="w", fixed={"x": limit}).fit()
        close(2 * (results.llf - held.llf) / effect, stats.f.ppf(0.9, 1, 39), 1e-4)


def test_fixed_values_and_priors():
    results = data.build("logit", fixed={"x": 1}).fit()
    limits = results.conf_int(method="profile")
    corrected = results.with_priors({1: 0.05})
    moved = corrected.conf_int(method="profile")
    assert limits.loc["x"].isna().all()
    close(moved.iloc[1:], limits.iloc[1:], 1e-5)
    close(moved.iloc[0], corrected.conf_int().iloc[0], 0.01)


def test_what_has_no_profile_says_so(tmp_path):
    with pytest.raises(lc.LogitChoiceError, match="estimation rows"):
        reopened(data.fitted("logit"), tmp_path).conf_int(method="profile")
    with pytest.raises(lc.LogitChoiceError, match="by maximum likelihood"):
        data.build("aggregate").fit(method="berkson").conf_int(method="profile")


def penalised(formula, frame=None, **options):
    return lc.Logit.from_formula(formula, births() if frame is None else frame, **options).fit(penalty="firth")


def penalised_loglike(design, outcome, params):
    p = 1 / (1 + np.exp(-design @ params))
    return stats.bernoulli.logpmf(outcome, p).sum() + np.linalg.slogdet(design.T * p * (1 - p) @ design)[1] / 2


def test_the_penalised_ratio_keeps_the_larger_models_penalty(tmp_path):
    full, small = penalised("low ~ smoke + ht + ui"), penalised("low ~ smoke")
    design, outcome = full.model.exog, full.model.endog
    held = minimize(
        lambda b: -penalised_loglike(design, outcome, np.r_[b, 0, 0]), [0, 0], method="Nelder-Mead", tol=1e-9
    )
    expected = 2 * (penalised_loglike(design, outcome, full.params) + held.fun)
    test = full.lr_test(small)
    close([test.statistic, test.pvalue], [expected, stats.chi2.sf(expected, 2)], 1e-5)
    close(full.lr_test(reopened(small, tmp_path)).statistic, expected, 1e-5)
    close(full.with_priors({1: 0.1}).lr_test(small).statistic, expected, 1e-5)


@pytest.mark.parametrize("formula, options, hypothesis", [
    ("low ~ I(1000 * smoke + 5)", {}, "ht = 0, ui = 0"),
    ("low ~ smoke + I(ht + ui)", {}, "ht = ui"),
    ("low ~ smoke + ui", {"offset": "ht"}, "ht = 1"),
    ("low ~ smoke + ht + ui", {"constraints": "ht = 2 * smoke"}, "ht = 2 * smoke"),
])  # fmt: skip
def test_the_restricted_model_may_be_written_in_any_way(formula, options, hypothesis, tmp_path):
    full, small = penalised("low ~ smoke + ht + ui"), penalised(formula, births()[::-1], **options)
    close(full.lr_test(small).statistic, full.wald_test(hypothesis).statistic, 1e-4)  # a curve's accuracy
    with pytest.raises(lc.LogitChoiceError, match="wald_test"):
        full.lr_test(reopened(small, tmp_path))


def test_a_penalised_fit_is_not_tested_against_a_plain_one():
    with pytest.raises(lc.LogitChoiceError, match="both with Firth"):
        penalised("low ~ smoke + ht").lr_test(lc.Logit.from_formula("low ~ smoke", births()).fit())


def test_a_scale_column_must_be_near_enough_to_zero():
    def model(origin, **options):
        return data.build("logit", data.people(2000).assign(u=lambda f: f.k + origin), scale="u", **options)

    results = model(10).fit()
    others = results.params.index != "x"
    for limit in results.conf_int(method="profile").loc["x"]:
        start = results.params[others] * limit / results.params["x"]
        start["scale.u"] = results.params["scale.u"] - np.log(limit / results.params["x"]) / 12
        held = minimize(lambda b, x=limit: -results.model.loglike(np.insert(b, others.argmin(), x)), start)
        close(2 * (results.llf + held.fun), CRITICAL, 1e-3)
    with pytest.raises(lc.LogitChoiceError, match=r"center\(u\)"):
        model(200).fit().conf_int(method="profile")
