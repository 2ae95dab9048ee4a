"""Shares, effects and measures of fit that use each person's own posterior; and the first-choice rule."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import logitchoice as lc
from logitchoice.likelihoods import personal
from logitchoice.postestimation import effects, posteriors, shares
from tests import data, test_simplest_rules
from tests.data import IDS, PANEL

PRODUCTS = pd.DataFrame({"product": ["a", "b", "c"], "cost": [1, 2, 1.5], "time": [-0.5, 1, 0.2]})
RANDOM = {"random": {"time": "normal"}}


class Tremble(lc.ChoiceRule):
    """Some choices go to the first alternatives, whatever their utility."""

    start = {"tremble": -2.0}

    def log_probabilities(self, utilities, alternatives, params):
        careless = special.expit(params[0])
        habit = special.softmax(-1.0 * alternatives, axis=0)
        return np.log((1 - careless) * special.softmax(utilities, axis=0) + careless * habit)


class TremblingMixed(lc.MixedLogit):
    def make_rule(self, design, options):
        return Tremble()


@cache
def case(kind):
    """Results, the tasks that they were fitted on, and the same people's other tasks."""
    frame = data.segments(80, 8) if "latent" in kind else data.choices(40, 8, spread=1.0, ragged=True)
    frame = frame.assign(mood=frame.case % 3 / 2)
    model, formula, options = {
        "mixed": (lc.MixedLogit, "chosen ~ cost + time | 1", {**RANDOM, "weights": "w", "offset": "shift"}),
        "scaled": (lc.MixedLogit, "chosen ~ cost + time", {**RANDOM, "scale": "mood", "freq_weights": "f"}),
        "money": (
            lc.MixedLogit,
            "chosen ~ cost + time",
            {"random": {"time": "normal", "scale": "lognormal"}, "wtp_space": "cost", "draws": 128},
        ),
        "latent": (lc.LatentClassLogit, "chosen ~ cost + time", {"membership": "income", "weights": "w"}),
        "rule": (TremblingMixed, "chosen ~ cost + time", {**RANDOM, "draws": 64}),
    }[kind]
    if kind == "rule":
        truth = {"cost": -2, "time": 1, "tremble": -1, "sd.time": 1.5}
        frame["chosen"] = model.from_formula(formula, frame, **PANEL, **options).simulate(truth, seed=0)
    used = frame[frame.case % 8 < 6]
    return model.from_formula(formula, used, **PANEL, **options).fit(), used, frame[frame.case % 8 >= 6]


def case_weights(results, frame):
    roles = results.frozen_fit.design.roles
    column = roles.weights or roles.freq_weights
    return frame[column] if column else pd.Series(1.0, frame.index)


def mean_by_alternative(results, frame, values):
    weights = case_weights(results, frame)
    return (values * weights).groupby(frame.alt).sum() / (values * weights).sum()


def mean_prediction(results, frame):
    return mean_by_alternative(results, frame, results.predict(frame, conditional=True))


def at_params(results, params):
    fit = results.frozen_fit
    return replace(fit, solution=replace(fit.solution, params=params))


@pytest.mark.parametrize("kind", ["mixed", "scaled", "money", "latent"])
def test_shares_are_the_mean_of_conditional_predictions(kind):
    results, used, held_out = case(kind)
    assert_allclose(results.shares(conditional=True).estimate, mean_prediction(results, used), atol=1e-12)
    for frame in (held_out, results.market(PRODUCTS).query("person < 30")):
        found = results.shares(frame, conditional=True).estimate
        expected = mean_prediction(results, frame)
        assert_allclose(found[expected.index], expected, atol=1e-12)
        assert not np.allclose(found, results.shares(frame).estimate, atol=1e-4)


@pytest.mark.parametrize("kind", ["mixed", "latent"])
def test_groups_settings_and_a_baseline(kind):
    results, _, frame = case(kind)
    frame = frame.sample(frac=1, random_state=0)
    dearer = frame.assign(cost=frame.cost + (frame.alt == "b"))
    found = results.shares(dearer, frame, by="region", at={"time": {"a": [0, 2]}}, conditional=True)
    for (region, time), row in found.estimate.iterrows():
        after, before = (each[each.region == region] for each in (dearer, frame))
        after, before = (each.assign(time=each.time.mask(each.alt == "a", time)) for each in (after, before))
        assert_allclose(row, mean_prediction(results, after) - mean_prediction(results, before), atol=1e-12)
    assert "Conditional on each person's choices" in str(found.summary())


@pytest.mark.parametrize("kind", ["mixed", "scaled", "money", "rule", "latent"])
def test_errors_follow_the_posterior_as_the_parameters_move(kind):
    results, _, frame = case(kind)
    fit = results.frozen_fit

    def quantities(each):
        found = [shares.shares(each, frame, None, "region", None, conditional=True)]
        if kind == "rule":  # Its own derivatives are differences, and slow.
            return found
        return [
            *found,
            effects.elasticities(each, "cost", "simple", frame[frame.person < 8], None, None, conditional=True),
        ]

    # Along one direction that moves every parameter. A mixed logit's nodes are placed afresh at each end.
    weights = np.random.default_rng(0).normal(size=fit.root.shape[1])
    step = 1e-5 * fit.root @ weights
    ends = quantities(at_params(results, fit.params + step)), quantities(at_params(results, fit.params - step))
    tolerance = 1e-5 if kind == "latent" else 5e-3
    for found, above, below in zip(quantities(fit), *ends, strict=True):
        slopes = (above.values - below.values) / 2e-5
        assert_allclose(found.root @ weights, slopes, atol=tolerance * np.nanmax(np.abs(slopes)))


@pytest.mark.parametrize("kind", ["scaled", "latent"])
def test_elasticities_and_diversion_are_those_of_conditional_predictions(kind):
    results, _, frame = case(kind)
    is_b = frame.alt == "b"

    def slopes(change):
        above, below = (mean_prediction(results, frame.assign(cost=frame.cost + h * change)) for h in (1e-5, -1e-5))
        return (above - below) / 2e-5

    found = results.elasticities("cost", data=frame, conditional=True).estimate["b"]
    assert_allclose(found, slopes(is_b * frame.cost) / mean_prediction(results, frame), rtol=1e-6)
    found = results.diversion_ratios("cost", data=frame, conditional=True).estimate["b"]
    gains = slopes(is_b)
    assert_allclose(found.drop("b"), -gains.drop("b") / gains["b"], rtol=1e-6)


@pytest.mark.parametrize("kind", ["mixed", "latent"])
def test_the_size_of_cohorts_and_tiles_changes_nothing(kind, monkeypatch):
    results = case(kind)[0]
    usual = results.shares(by="income", conditional=True) if kind == "latent" else results.shares(conditional=True)
    monkeypatch.setattr(posteriors, "_DOUBLES_PER_COHORT", 1000)
    monkeypatch.setattr(personal, "_DOUBLES_PER_TILE", 9000)
    found = results.shares(by="income", conditional=True) if kind == "latent" else results.shares(conditional=True)
    assert_allclose(found.summary_frame(), usual.summary_frame(), atol=1e-9)


@pytest.mark.parametrize("kind", ["mixed", "latent"])
def test_evaluate_uses_conditional_predictions_and_says_so(kind):
    results, used, frame = case(kind)
    found = results.evaluate(frame, conditional=True)
    p = results.predict(frame, conditional=True)
    chosen, weights = frame.chosen == 1, frame.w[frame.chosen == 1]
    assert found.hit_rate == pytest.approx(
        np.average((p == p.groupby(frame.case).transform("max"))[chosen], weights=weights)
    )
    assert found.log_loss == pytest.approx(-np.average(np.log(p[chosen]), weights=weights))
    assert found.brier == pytest.approx(((frame.chosen - p) ** 2 @ frame.w) / weights.sum())
    assert_allclose(found.shares.predicted, mean_prediction(results, frame))
    assert "conditional probabilities" in str(found) and "flatter" not in str(found)
    assert "flatter" in str(results.evaluate(conditional=True))
    assert "flatter" in str(results.evaluate(used, conditional=True))
    assert "population's" in str(results.evaluate(frame))


@pytest.mark.parametrize("kind", ["logit", "mnl", "conditional", "nested", "wtp"])
def test_without_heterogeneity_it_is_the_plain_answer(kind):
    results = data.fitted(kind)
    assert results.predict(conditional=True).equals(results.predict())
    assert results.shares(conditional=True).summary_frame().equals(results.shares().summary_frame())
    assert results.evaluate(conditional=True).llf == results.evaluate().llf


def test_strangers_and_saved_fits_are_refused(tmp_path):
    results, _, frame = case("latent")
    strangers = frame.assign(person=frame.person.replace({3: 903, 5: 905}))
    results.save(tmp_path / "fit.json")
    saved = lc.load(tmp_path / "fit.json")
    for fit, rows, message in [(results, strangers, "903.*905"), (saved, frame, "saved results")]:
        for call in (fit.shares, fit.evaluate):
            with pytest.raises(lc.LogitChoiceError, match=message):
                call(rows, conditional=True)
        for call in (fit.elasticities, fit.diversion_ratios):
            with pytest.raises(lc.LogitChoiceError, match=message):
                call("cost", data=rows, conditional=True)


def test_many_people_get_fewer_nodes_and_nearly_the_same_answer(monkeypatch):
    results = case("mixed")[0]
    usual = results.shares(conditional=True)
    monkeypatch.setattr(posteriors, "_PEOPLE_ON_ALL_NODES", 1)
    fit = results.frozen_fit
    few_draws = replace(fit.solution, simulation=replace(fit.solution.simulation, draws=128))
    found = shares.shares(replace(fit, solution=few_draws), None, None, None, None, conditional=True)
    assert 0 < np.abs(found.values - usual.values).max() < 1e-4
    assert_allclose(found.errors, usual.errors, rtol=5e-3)


@pytest.mark.parametrize("rule", ["probability", "first_choice"])
def test_shares_are_blank_where_a_class_s_tastes_are_undetermined(rule):
    results, frame = test_simplest_rules.fitted(next(iter(test_simplest_rules.SPELLINGS))), test_simplest_rules.survey()
    forced = frame[frame.alt != "none"]
    is_buyer = forced.person.isin(forced.person[forced.chosen == 1])
    found = results.shares(forced, by=is_buyer, conditional=True, rule=rule)
    assert found.estimate.loc[False, ["a", "b"]].isna().all()
    assert found.bse.loc[True, ["a", "b"]].between(1e-5, 0.1).all()
    assert np.isfinite(results.shares(conditional=True, rule=rule).bse).all()


def test_conditional_and_plain_shares_are_not_pooled_together():
    results = case("latent")[0]
    with pytest.raises(lc.LogitChoiceError, match="Conditional"):
        lc.pool([results.shares(), results.shares(conditional=True)])


# The first-choice rule.


def is_best(frame, utility):
    flags = utility == utility.groupby(frame.case).transform("max")
    return flags / flags.groupby(frame.case).transform("sum")


@pytest.mark.parametrize("kind", ["logit", "mnl", "conditional", "wtp", "nested", "scaled"])
def test_first_choices_take_the_highest_utility(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    utility = results.predict(which="utility")
    if kind == "logit":
        expected = [(utility < 0).mean(), (utility > 0).mean()]
    elif kind == "mnl":
        expected = utility.idxmax(axis=1).value_counts(normalize=True).sort_index()
    else:
        expected = mean_by_alternative(results, frame, is_best(frame, utility))
    found = results.shares(rule="first_choice")
    assert_allclose(found.estimate, expected)
    assert (found.bse > 0).all()


@pytest.mark.parametrize("conditional", [False, True])
def test_each_class_takes_its_own_best_and_ties_are_split(conditional):
    results = case("latent")[0]
    market = results.market(pd.concat([PRODUCTS, PRODUCTS[:1].assign(product="d")]))
    classes = results.class_probabilities("posterior" if conditional else "prior")
    picks = 0
    for name in classes:
        utility = results.params[f"{name}.cost"] * market.cost + results.params[f"{name}.time"] * market.time
        picks += is_best(market, utility) * market.person.map(classes[name])
    found = results.shares(market, rule="first_choice", conditional=conditional).estimate
    assert_allclose(found, mean_by_alternative(results, market, picks), atol=1e-12)
    assert found["a"] == found["d"] > 0


def test_a_step_s_error_is_that_of_the_chance_that_it_flips():
    frame = data.choices(60, 2)
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time", frame, **IDS).fit()
    products = pd.DataFrame({"product": ["a", "b"], "cost": [0.5, 0], "time": [1, 0]})
    gap = results.t_test("0.5 * cost + time")
    chance = stats.norm.cdf(gap.tvalue).item()
    assert 0.1 < chance < 0.9
    market = results.market(products)
    found = results.shares(market, rule="first_choice")
    assert_allclose(found.bse[["a", "b"]], np.sqrt(chance * (1 - chance)), rtol=0.05)
    assert found.conf_int().loc["a"].tolist() == [0, 1]
    assert "Krinsky" in str(found.summary())
    assert pickle.loads(pickle.dumps(found)).summary_frame().equals(found.summary_frame())
    # The same draws serve a scenario and its baseline.
    assert not results.shares(market, market, rule="first_choice").bse.any()
    assert results.shares(market, rule="first_choice").bse.equals(found.bse)
    assert not results.shares(rule="first_choice", seed=1).bse.equals(results.shares(rule="first_choice").bse)
    with pytest.raises(lc.LogitChoiceError, match="first_choice"):
        results.shares(rule="first")


def test_first_choices_of_a_normal_coefficient_have_a_closed_form():
    frame = data.choices(300, 5, spread=1.0)
    results = lc.MixedLogit.from_formula("chosen ~ cost + time", frame, **PANEL, **RANDOM, draws=64).fit()
    market = results.market(pd.DataFrame({"product": ["a", "b"], "cost": [1, 0], "time": [1, 0]}))
    exact = results.delta_method(lambda b: stats.norm.cdf((b["cost"] + b["time"]) / b["sd.time"]))
    found = results.shares(market, rule="first_choice")
    assert found.estimate["a"] == pytest.approx(exact.values[0], abs=2e-3)
    assert found.bse["a"] == pytest.approx(exact.errors[0], rel=0.05)

    # Given their choices: each person's posterior on a grid, with the delta method on that smooth function.
    def share(b):
        grid = np.linspace(-6, 6, 240, endpoint=False) + 0.025 - b["cost"]  # The threshold lies between two points.
        odds = np.exp(b["cost"] * frame.cost.to_numpy()[:, None] + np.outer(frame.time, grid)).reshape(300, 5, 4, -1)
        chosen = (odds * frame.chosen.to_numpy().reshape(300, 5, 4, 1)).sum(axis=2) / odds.sum(axis=2)
        posterior = chosen.prod(axis=1) * stats.norm.pdf(grid, b["time"], b["sd.time"])
        return (posterior[:, 120:].sum(axis=1) / posterior.sum(axis=1)).mean()

    exact = results.delta_method(share)
    found = results.shares(market, rule="first_choice", conditional=True)
    assert found.estimate["a"] == pytest.approx(exact.values[0], abs=1e-3)
    assert found.bse["a"] == pytest.approx(exact.errors[0], rel=0.05)
