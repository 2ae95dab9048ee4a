"""Which rule a latent class is said to follow, and which predictions that rule leaves open."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import logitchoice as lc
from tests.data import PANEL
from tests.helpers import close, derivative, softmax_by_case

SPELLINGS = {
    "dummy": ("chosen ~ price + q + out", {}),
    "outside": ("chosen ~ price + q", {"outside": "none"}),
    "base a": ("chosen ~ price + q | 1", {"base": "a"}),
    "base b": ("chosen ~ price + q | 1", {"base": "b"}),
    "base none": ("chosen ~ price + q | 1", {"base": "none"}),
}


def text(results):
    return " ".join(str(results.summary()).split())


def survey(people=120, tasks=10, seed=0, rule=lambda frame: 1e3 * frame.out, followers=18):
    """Two products and a free opt-out. The first few people choose by the rule."""
    rng, cases = np.random.default_rng(seed), np.arange(people * tasks * 3) // 3
    frame = pd.DataFrame({"person": cases // tasks, "case": cases, "alt": ["a", "b", "none"] * (people * tasks)})
    frame["out"] = 1.0 * (frame.alt == "none")
    frame["price"] = rng.uniform(1, 4, len(frame)) * (1 - frame.out)
    frame["q"] = rng.uniform(-0.5, 2.5, len(frame)) * (1 - frame.out)
    frame["age"] = rng.normal(size=people)[frame.person]
    utility = rule(frame).where(frame.person < followers, -frame.price + 0.8 * frame.q - 2 * frame.out)
    utility += rng.gumbel(size=len(frame))
    return frame.assign(chosen=1 * (utility == utility.groupby(frame.case).transform("max")))


def fit(formula, frame, **options):
    return lc.LatentClassLogit.from_formula(formula, frame, **{**PANEL, **options}).fit()


@cache
def fitted(spelling):
    formula, options = SPELLINGS[spelling]
    return fit(formula, survey(), **options)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("dearer", [0, 50])
def test_a_forced_choice_is_undetermined_however_the_model_is_written(spelling, dearer, tmp_path):
    live, frame = fitted(spelling), survey()
    forced = frame.assign(price=frame.price + dearer * (frame.alt == "a"))[frame.alt != "none"]
    live.save(tmp_path / "fit.json")
    for results in (live, lc.load(tmp_path / "fit.json")):
        assert results.predict(forced).isna().all()
        assert results.get_prediction(forced).summary_frame().isna().all(axis=None)
        assert results.shares(forced).estimate[["a", "b"]].isna().all()
        for method in ("dydx", "eyex"):
            effects = results.get_margeff(method=method, variables="q", data=forced).estimate
            assert effects.loc[["a", "b"], ["a", "b"]].isna().all(axis=None)
    buyers = frame.person.isin(frame.person[(frame.chosen == 1) & (frame.alt != "none")])
    assert (live.predict(forced, conditional=True).notna() == buyers[forced.index]).all()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_class_goes_on_opting_out_whatever_the_prices(spelling):
    results, frame = fitted(spelling), survey()
    assert "class2 always chooses 'none'" in text(results)
    own = results.params.filter(regex="^class1").rename(lambda name: name.removeprefix("class1."))
    constants = frame.alt.map(lambda alt: own.get(f"Intercept:{alt}", 0)) + own.get("out", 0) * frame.out
    fee = 0 if spelling == "outside" else 2.5  # An outside option has no attributes.
    scenario = frame.assign(price=frame.price - 5 * (frame.alt == "a") + fee * frame.out)
    trading = softmax_by_case(frame, own.price * scenario.price + own.q * frame.q + constants)
    expected = results.class_shares["class1"] * trading + results.class_shares["class2"] * frame.out
    close(results.predict(scenario), expected)
    close(results.shares(scenario).estimate, expected.groupby(frame.alt).mean())


def test_an_opt_out_dummy_and_an_outside_option_give_one_market():
    products = pd.DataFrame({"product": ["x", "y", "none"], "price": [-1, 2, 0], "q": [0, 2, 0], "out": [0, 0, 1]})
    dummy, outside = (each.shares(each.market(products)) for each in map(fitted, ["dummy", "outside"]))
    assert np.isfinite(dummy.bse).all()
    close(dummy.estimate, outside.estimate)
    close(dummy.bse, outside.bse)


def test_equally_simple_rules_decide_only_what_they_agree_on():
    frame = survey()
    frame["alt"] = (np.arange(len(frame)) + frame.case) % 3  # mere positions, which do not mark the opt-out
    results = fit("chosen ~ price + q + out", frame)
    assert "lowest 'price', or just as well always chooses an alternative with the highest 'out'" in text(results)
    fee = frame.assign(price=frame.price + 2.5 * frame.out)
    undercut = (fee.price.groupby(fee.case).min() < 2.5).to_numpy()
    assert (results.predict(fee)[fee.out == 1].isna() == undercut).all()
    assert results.consumer_surplus(fee, "price").estimate.isna().all()
    assert results.shares().estimate.notna().all()


def test_a_rule_in_several_terms_leaves_open_only_what_lies_between_its_forms():
    frame = survey(rule=lambda frame: 1e9 * (2 * frame.q - frame.price), followers=40, seed=1)
    results = fit("chosen ~ price + q", frame)
    assert results.converged and "follows a strict rule in 'price', 'q'" in text(results)
    offers = pd.DataFrame({"case": [0, 0, 1, 1], "alt": list("abab"), "price": [0, 2, 0, 2], "q": [0, 1, 0, 1.5]})
    assert results.predict(offers).isna().tolist() == [True, True, False, False]


def test_no_choice_is_made_where_the_probabilities_are_undetermined():
    results, frame = fitted("dummy"), survey()
    bought = frame.case.isin(frame.case[(frame.chosen == 1) & (frame.alt != "none")])
    forced = bought & (frame.case % 2 == 0)
    scenario = frame[~(forced & (frame.alt == "none"))]
    for choices in (results.predict(scenario, "choice"), results.simulate(scenario, seed=0)):
        assert (choices.isna() == forced[scenario.index]).all()
        assert (choices.dropna().groupby(scenario.case).sum() == 1).all()
    assert results.predict(frame[frame.alt != "none"], "choice", conditional=True)[frame.person < 18].isna().all()
    table = results.pred_table(scenario)
    assert table.loc[["a", "b"], ["a", "b"]].isna().all(axis=None)
    close(table.loc["none"], results.pred_table().loc["none"])
    assert np.isnan(results.evaluate(scenario).hit_rate)
    assert np.isnan(results.evaluate(frame[bought & (frame.alt != "none")]).llf)
    close(results.evaluate().llf, results.llf)


def limit_loglike(frame, params):
    """Where the second class opts out for certain. The last parameter is its log-odds."""
    utility = np.column_stack([frame.price, frame.q, frame.alt == "b", frame.out]) @ params[:4]
    chosen, people = frame.chosen.to_numpy().reshape(-1, 3) == 1, frame.person.nunique()
    trading = special.softmax(utility.reshape(-1, 3), axis=1)[chosen].reshape(people, -1).prod(axis=1)
    always = chosen[:, 2].reshape(people, -1).all(axis=1)
    return np.log(special.expit(-params[4]) * trading + special.expit(params[4]) * always).sum()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_short_panel_gives_the_maximum_under_the_simple_rule(seed):
    frame = survey(150, 4, seed, followers=15)
    results = fit("chosen ~ price + q | 1", frame)
    assert results.converged and "class2 always chooses 'none'" in text(results) and "A looser class" in text(results)
    exact = optimize.minimize(lambda params: -limit_loglike(frame, params), [-1, 0.8, 0, -2, -2])
    close(results.params.dropna().to_numpy(), exact.x, atol=1e-4)
    close(results.llf, -exact.fun)
    hessian = derivative(lambda at: derivative(lambda params: limit_loglike(frame, params), at, 1e-4), exact.x, 1e-4)
    close(results.bse.dropna().to_numpy(), np.sqrt(np.diag(np.linalg.inv(-np.squeeze(hessian)))), 1e-3)


def test_a_looser_rule_is_kept_where_the_data_call_for_it():
    frame = survey(rule=lambda frame: 3 * frame.out - 1e3 * (frame.alt == "a"), followers=40)
    assert "class2 never chooses 'a'" in text(fit("chosen ~ price + q | 1", frame))


@pytest.mark.parametrize("seed", [2, 3, 6, 9])
def test_one_extreme_person_does_not_make_a_rule_in_a_trait(seed):
    results = fit("chosen ~ price + q | age", survey(seed=seed))
    assert results.converged and "class2 always chooses 'none'" in text(results) and "A looser class" in text(results)
    by_age = results.shares(at={"age": [-3, 0, 3]}).estimate["none"]
    assert np.ptp(by_age) < 0.15 and results.get_margeff(variables="age").estimate.notna().all(axis=None)
    close(results.class_shares["class2"], 18 / 120, atol=0.005)
