"""Latent classes that follow a rule without fail, or ignore the price, beside ordinary ones."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import logitchoice as lc
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, derivative, softmax_by_case

FORMULA, TASKS = "chosen ~ cost + time", 8


def text(results):
    return " ".join(str(results.summary()).split())


def with_a_rule(frame, utility, seed=0):
    """A quarter of the people choose by this utility."""
    utility = utility + np.random.default_rng(seed).gumbel(size=len(frame))
    theirs = utility == utility.groupby(frame.case).transform("max")
    return frame.assign(chosen=frame.chosen.where(frame.person % 4 > 0, theirs * 1))


@cache
def opting_out():
    frame = data.choices(160, TASKS, "abn")
    frame[["cost", "time"]] = frame[["cost", "time"]].mul(frame.alt != "n", axis=0)
    frame["chosen"] = lc.ConditionalLogit.from_formula(FORMULA, frame, **IDS, outside="n").simulate(
        [-1, 0.6, -2.5], seed=1
    )
    frame = with_a_rule(frame, 1e6 * (frame.alt == "n"))
    return frame, lc.LatentClassLogit.from_formula(FORMULA, frame, **PANEL, outside="n").fit()


def traders(frame, params):
    return softmax_by_case(frame, params[0] * frame.cost + params[1] * frame.time + params[2] * (frame.alt == "n"))


def limit_loglikes(frame, params):
    """Each person's, where the second class opts out for certain. The last parameter is its log-odds."""
    picked = frame.chosen == 1
    trading = traders(frame, params)[picked].groupby(frame.person).prod()
    always = (frame.alt == "n")[picked].groupby(frame.person).all()
    return np.log(special.expit(-params[3]) * trading + special.expit(params[3]) * always).to_numpy()


def test_people_who_always_opt_out_leave_the_estimates_and_errors_of_the_limit():
    frame, results = opting_out()
    exact = optimize.minimize(lambda params: -limit_loglikes(frame, params).sum(), [-1, 0.6, -1, -1])
    known = results.params.dropna()
    assert results.converged and "class2 always chooses 'n'" in text(results)
    assert list(known.index) == ["class1.cost", "class1.time", "class1.Intercept:n", "membership.class2.Intercept"]
    close(known.to_numpy(), exact.x, atol=1e-4)
    close(results.llf, -exact.fun)

    def scores(params):
        return derivative(lambda point: limit_loglikes(frame, point), params, 1e-4)

    bread = np.linalg.inv(-derivative(lambda params: scores(params).sum(axis=0), exact.x, 1e-4))
    close(results.cov_params().loc[known.index, known.index], bread, 1e-3, 1e-6)
    sandwich = bread @ scores(exact.x).T @ scores(exact.x) @ bread
    close(results.get_robustcov_results("HC0").bse.dropna().to_numpy(), np.sqrt(np.diag(sandwich)), 1e-3)


@pytest.mark.parametrize("way", ["live", "loaded", "opg", "cluster"])
def test_nothing_is_made_up_for_a_class_that_always_opts_out(way, tmp_path):
    frame, results = opting_out()
    if way == "loaded":
        results.save(tmp_path / "fit.json")
        results = lc.load(tmp_path / "fit.json")
    elif way != "live":
        results = results.get_robustcov_results(way)
    for table in (results.summary_frame(), results.conf_int(), results.odds_ratios().summary_frame()):
        assert table.filter(regex="^class2", axis=0).isna().all(axis=None)
        assert np.isfinite(table.filter(regex="^class1", axis=0)).all(axis=None)
    assert "class2 always chooses 'n'" in text(results) and results.cov_params()["class2.cost"].isna().all()
    assert np.isnan(results.t_test("class1.cost = class2.cost, class1.time = 0").pvalue).tolist() == [True, False]
    assert results.wald_test_terms().table.pvalue.isna().sum() == 3
    assert results.delta_method(lambda params: params["class2.time"]).estimate.isna().all()
    for ci in ("delta", "fieller", "krinsky-robb"):
        wtp = results.wtp("cost", ci)
        close(wtp.estimate.loc["time"], [-results.params["class1.time"] / results.params["class1.cost"], np.nan])
        assert np.isfinite(wtp.summary_frame()).all(axis=None)
    assert results.logsum(frame).isna().all()


def test_predictions_beside_a_class_that_always_opts_out():
    frame, results = opting_out()
    params, share = results.params.to_numpy()[:3], results.class_shares["class1"]
    cheap = frame.assign(cost=frame.cost - 5 * (frame.alt != "n"))
    expected = share * traders(cheap, params) + (1 - share) * (frame.alt == "n")
    close(results.predict(cheap), expected)
    close(results.shares(cheap).estimate, expected.groupby(frame.alt).mean())
    own = traders(frame, params)[frame.alt == "a"]
    close(results.get_margeff(variables="cost").estimate.loc["a", "a"], share * params[0] * (own * (1 - own)).mean())
    gain = np.log(traders(frame, params) / traders(cheap, params))[frame.alt == "n"].mean() / -params[0]
    surplus = results.consumer_surplus(cheap, "cost")
    close(surplus.estimate, share * gain)
    assert 0 < surplus.bse.item() < 0.1 * gain and np.isfinite(results.get_prediction().se).all()
    # What they would do if they had to buy, the data do not say.
    forced = frame[frame.alt != "n"]
    assert results.predict(forced).isna().all() and results.shares(forced).estimate[["a", "b"]].isna().all()
    buyers = (frame.alt != "n")[frame.chosen == 1].groupby(frame.person).any()
    assert (results.individual_params().cost.notna() == buyers).all()
    assert results.predict(which="utility", conditional=True)[frame.person.map(buyers)].notna().all()


@pytest.mark.parametrize("formula, rounded, utility, says, unknown", [
    (FORMULA, False, lambda f: -1e9 * f.cost, "with the lowest 'cost'", ["cost", "time"]),
    (FORMULA, True, lambda f: -1e3 * f.cost - f.time, "with the lowest 'cost'", ["cost"]),
    (FORMULA + " | 1", False, lambda f: 1e3 * (f.alt == "a"), "always chooses 'a'",
     ["cost", "time", "Intercept:b", "Intercept:c"]),
    (FORMULA + " | 1", False, lambda f: -2 * f.time - 1e3 * (f.alt == "c"), "never chooses 'c'", ["Intercept:c"]),
    (FORMULA + " | 1", False, lambda f: -2 * f.time - 1e3 * (f.alt == "a"), "never chooses 'a'",
     ["Intercept:b", "Intercept:c"]),
])  # fmt: skip
def test_a_rule_is_named_and_leaves_what_it_does_not_decide(formula, rounded, utility, says, unknown):
    frame = data.choices(120, 10, "abc")
    frame["cost"] = frame.cost.round() if rounded else frame.cost
    frame = with_a_rule(frame, utility(frame))
    results = lc.LatentClassLogit.from_formula(formula, frame, **PANEL).fit(n_starts=8)
    assert results.converged and says in text(results)
    assert results.params.index[results.params.isna()].tolist() == [f"class2.{name}" for name in unknown]
    close(results.class_shares["class2"], 0.25, atol=0.02)
    others = lc.ConditionalLogit.from_formula(formula, frame[frame.person % 4 > 0], **IDS).fit()
    close(results.params.iloc[:2].to_numpy(), others.params.iloc[:2].to_numpy(), atol=0.3 * others.bse.min())
    close(results.bse.iloc[:2].to_numpy(), others.bse.iloc[:2].to_numpy(), 0.05)
    # Where the cheapest are tied, the least change in cost moves a whole class: there is no derivative.
    effects = results.get_margeff().estimate
    assert effects.loc["cost"].isna().all(axis=None) == rounded and effects.loc["time"].notna().all(axis=None)


def test_a_rule_that_one_choice_breaks_narrowly_has_a_finite_maximum():
    frame = data.choices(120, 10, "abc")
    frame = with_a_rule(frame, -1e9 * frame.cost)
    first = frame[frame.case == 0]
    frame.loc[first.cost.idxmax(), "cost"] = first.cost.min() - 1e-6
    results = lc.LatentClassLogit.from_formula("chosen ~ cost", frame, **PANEL).fit(n_starts=8)
    assert results.converged and "class2 all but always follows a strict rule" in text(results)
    assert results.params["class2.cost"] < -500 and results.bse["class2.cost"] > 2000
    assert (np.abs(results.model.score(results.params) * results.bse) < 1e-4).all()


def test_two_classes_can_each_have_a_rule():
    frame = data.choices(120, 10, "abc")
    frame = with_a_rule(frame, 1e9 * ((frame.alt == "b") * (frame.person < 40) - frame.cost * (frame.person >= 40)))
    results = lc.LatentClassLogit.from_formula(FORMULA + " | 1", frame, **PANEL, n_classes=3).fit(n_starts=12)
    assert results.converged and "class2 always chooses an alternative with the lowest 'cost'" in text(results)
    assert "class3 always chooses 'b'" in text(results)
    close(results.class_shares.to_numpy(), np.array([90, 20, 10]) / 120, atol=0.005)


def test_a_line_drawn_around_some_single_choices_is_no_result():
    model = lc.LatentClassLogit.from_formula(FORMULA + " + quality", data.choices(150, 1, seed=3), **IDS)
    with pytest.warns(ConvergenceWarning, match="is separated"):
        assert not model.fit().converged


def test_a_class_that_ignores_the_price_has_no_willingness_to_pay():
    results = data.build("latent", fixed={"class2.cost": 0}).fit()
    assert "class2 ignores 'cost'" in text(results)
    value = -results.params["class1.time"] / results.params["class1.cost"]
    for ci in ("delta", "fieller", "krinsky-robb"):
        wtp = results.wtp("cost", ci)
        close(wtp.estimate.loc["time"], [value, np.nan])
        assert wtp.conf_int().iloc[0, 0] < value < wtp.conf_int().iloc[0, 1] < np.inf
    with pytest.warns(lc.LogitChoiceWarning, match="no value in 'class2'"):
        spread = wtp.distribution([0.5]).loc["time"]
    close(spread, pd.Series({"median": value, "share_above_zero": 1, "share_undefined": results.class_shares.iloc[1]}))
    with pytest.raises(lc.LogitChoiceError, match="is zero in 'class2'"):
        results.consumer_surplus(data.frame("latent"), "cost")
