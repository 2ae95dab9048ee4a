"""Spreads at their extremes: at zero, and so wide that a lognormal's mean lies beyond ordinary nodes."""

from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import logitchoice as lc
from logitchoice.postestimation import scenarios
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, delta_errors

FORMULA = "chosen ~ cost + time"
GRID = np.linspace(-14, 14, 2801)
DENSITY = stats.norm.pdf(GRID) * (GRID[1] - GRID[0])


def mixed(frame, random, formula=FORMULA, **options):
    return lc.MixedLogit.from_formula(formula, frame, **PANEL, random=random, **options)


@cache
def without_spread():
    results = mixed(data.choices(120, 5, seed=4), {"time": "normal"}).fit()
    assert results.params["sd.time"] == 0
    return results


def test_with_a_spread_at_zero_the_rest_are_the_plain_logit_s():
    results = without_spread()
    plain = lc.ConditionalLogit.from_formula(FORMULA, data.choices(120, 5, seed=4), **IDS).fit()
    close(results.params.iloc[:2], plain.params, atol=1e-4)
    close(results.bse.iloc[:2], plain.bse, 2e-3)


@pytest.mark.parametrize("cov_type", ["nonrobust", "opg", "HC0", "cluster"])
def test_a_spread_at_zero_has_errors_wherever_it_is_shown(cov_type):
    results = without_spread().get_robustcov_results(cov_type)
    error, described = results.bse["sd.time"], results.random_summary().bse.loc["time"]
    close(error, without_spread().bse["sd.time"], 0.02)
    close(described[["mean", "sd"]], [results.bse["time"], error], 1e-3)
    close(described["95%"], results.t_test([0, 1, stats.norm.ppf(0.95)]).sd.item(), 1e-3)
    close(results.random_cov().conf_int().iloc[0, 1], results.conf_int().loc["sd.time", 1] ** 2, 1e-3)


def test_correlations_at_the_boundary_are_not_known_exactly():
    kinds = set()
    for seed in (4, 5):
        frame = data.choices(100, 5, seed=seed)
        results = mixed(frame, {"cost": "normal", "time": "normal"}, correlated=True).fit()
        correlation, varies = results.random_corr(), np.diag(results.random_cov()) > 0
        assert results.converged and (results.random_cov().bse > 1e-4).all(axis=None)
        assert correlation.bse.iloc[0, 1] > 0.01 if varies.all() else np.isnan(correlation.iloc[0, 1])
        kinds.add((results.params == 0).sum())
    assert kinds >= {1, 3}


@pytest.mark.parametrize("seed", range(8))
def test_few_plain_draws_end_at_their_own_maximum_over_spreads_that_are_not_negative(seed):
    model = mixed(data.choices(60, 4, seed=seed), {"cost": "normal", "time": "normal"}, draws=20, draw_type="random")
    results = model.fit()
    assert results.converged and (results.params.iloc[2:] >= 0).all()
    assert (np.abs(model.score(results.params) * results.bse)[results.params != 0] < 1e-3).all()


def test_a_fit_leaves_the_model_s_likelihood_as_it_was():
    model, params = mixed(data.choices(60, 5, spread=1.0), {"time": "lognormal", "cost": "normal"}), [-1, -0.5, 1, 0.2]
    before, attributes = model.loglike(params), set(vars(model))
    results = model.fit()
    assert model.loglike(params) == before and model.loglike(results.params) == results.llf
    assert not {name for name in set(vars(model)) - attributes if not hasattr(type(model), name)}


@pytest.mark.parametrize("random, options, params", [
    ({"scale": "lognormal", "time": "normal"}, {"wtp_space": "cost"}, [-1, 2, 1.2, 3]),
    ({"cost": "neg_lognormal", "time": "lognormal"}, {}, [-0.5, -0.5, 2, 1.5]),
])  # fmt: skip
def test_simulation_errors_hold_where_the_posterior_is_a_funnel(random, options, params):
    frame = data.choices(60, 8, "abc")
    frame["chosen"] = mixed(frame, random, **options).simulate(params, seed=0)
    exact = mixed(frame, random, **options, draws=2**15, draw_type="sobol").loglike(params)
    fixed = dict(zip(mixed(frame, random, **options).exog_names, params, strict=True))
    fits = [mixed(frame, random, **options, fixed=fixed, draws=256, seed=seed).fit() for seed in range(12)]
    missed, claimed = np.array([(fit.llf - exact, fit.llf_simulation_error) for fit in fits]).T
    assert np.sqrt(np.mean(missed**2)) < 0.1 and (np.abs(missed) < 3 * claimed).all()


@cache
def wide():
    """Costs take three values, so some are tied."""
    frame, random = data.choices(150, 8, "abc").assign(cost=lambda f: f.cost.round()), {"cost": "neg_lognormal"}
    frame["chosen"] = mixed(frame, random).simulate([-0.5, 0.6, 3], seed=0)
    return frame[frame.case < 30], mixed(frame, random).fit()


def on_the_grid(frame, params):
    """The cost coefficient (nodes,), and utilities (cases, alternatives, nodes)."""
    cost = -np.exp(params[0] + params[2] * GRID)
    return cost, (np.outer(frame.cost, cost) + params[1] * frame.time.to_numpy()[:, None]).reshape(-1, 3, len(GRID))


def test_utilities_and_logsums_reach_the_tail():
    frame, results = wide()
    utilities = on_the_grid(frame, results.params.to_numpy())[1]
    assert results.params["sd.cost"] > 2.5
    close(results.predict(frame, which="utility"), (utilities @ DENSITY).ravel())
    close(results.logsum(frame), special.logsumexp(utilities, axis=1) @ DENSITY, 1e-4)
    close(results.predict(frame), (special.softmax(utilities, axis=1) @ DENSITY).ravel(), atol=2e-4)


def test_each_person_s_moments_reach_the_tail():
    results = wide()[1]
    frame = results.model.problem.data.sample.table.frame
    cost, utilities = on_the_grid(frame, results.params.to_numpy())
    logs = special.log_softmax(utilities, axis=1).reshape(len(frame), -1)[frame.chosen == 1]
    posterior = logs.reshape(150, 8, -1).sum(axis=1) + np.log(DENSITY)
    posterior = special.softmax(posterior, axis=1)
    close(results.individual_params().cost.to_numpy(), posterior @ cost, 0.02)
    close(results.individual_params("sd").cost.to_numpy(), np.sqrt(posterior @ cost**2 - (posterior @ cost) ** 2), 0.03)


def test_surplus_and_its_error_reach_the_tail():
    frame, results = wide()
    better = frame.assign(time=frame.time + (frame.alt == "a"))

    def surplus(params):
        (cost, after), (_, before) = on_the_grid(better, params), on_the_grid(frame, params)
        return ((special.logsumexp(after, axis=1) - special.logsumexp(before, axis=1)) / -cost).mean(axis=0) @ DENSITY

    found = results.consumer_surplus(better, "cost", frame)
    close(found.estimate, surplus(results.params.to_numpy()), 1e-3)
    close(found.bse, delta_errors(surplus, results), 1e-3)
    mean, time, spread = results.params
    close(results.wtp("cost").distribution()["mean"], time * np.exp(spread**2 / 2 - mean), 1e-5)


@pytest.mark.parametrize("method, dealt", [("dydx", False), ("eydx", False), ("dydx", True)])
def test_the_effect_of_a_tied_cost_reaches_the_tail(method, dealt, monkeypatch):
    frame, results = wide()
    if dealt:
        monkeypatch.setattr(scenarios, "_CASES_TO_BATCH", 1)

    def effect(params):
        cost, utilities = on_the_grid(frame, params)
        own = special.softmax(utilities, axis=1)[:, 0]
        return np.mean(cost * own * (1 - own) @ DENSITY / (own @ DENSITY if method == "eydx" else 1))

    found = results.get_margeff(method=method, variables="cost", data=frame)
    close(found.estimate.loc["a", "a"], effect(results.params.to_numpy()), 0.02 if dealt else 2e-3)
    close(found.bse.loc["a", "a"], delta_errors(effect, results).item(), 0.02 if dealt else 5e-3)


def test_means_of_correlated_lognormals_in_both_spaces():
    frame = data.choices(10)
    better = frame.assign(time=frame.time + 1)
    random = {"cost": "neg_lognormal", "time": "lognormal"}
    fixed = {"cost": -1, "time": -2, "chol.cost:cost": 2.5, "chol.cost:time": -1, "chol.time:time": 2}
    results = mixed(frame, random, correlated=True, fixed=fixed).fit()
    mean_ratio = np.exp(-1 + (3.5**2 + 4) / 2)
    close(results.consumer_surplus(better, "cost").estimate, mean_ratio, 1e-4)
    close(results.wtp("cost").distribution()["mean"], mean_ratio, 1e-4)
    close(results.random_summary()["mean"], [-np.exp(-1 + 3.125), np.exp(-2 + 2.5)])
    close(results.random_cov().iloc[0, 1], -np.exp(-1 + 3.125 - 2 + 2.5) * np.expm1(-2.5))

    fixed = {"scale": -1, "time": 0.5, "chol.scale:scale": 2.5, "chol.scale:time": 0.4, "chol.time:time": 1}
    results = mixed(
        frame, {"scale": "lognormal", "time": "normal"}, correlated=True, wtp_space="cost", fixed=fixed
    ).fit()
    close(results.predict(which="utility"), np.exp(-1 + 3.125) * ((0.5 + 2.5 * 0.4) * frame.time - frame.cost), 1e-5)
    close(results.consumer_surplus(better, "cost").estimate, 0.5, 1e-4)
