"""Tests and intervals after Firth's penalty, against a slow maximisation of the penalised likelihood."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, special, stats

import logitchoice as lc
from logitchoice.data import sparsity
from logitchoice.estimation import firth, profile
from logitchoice.likelihoods.sparse import SparseBlock
from tests import data
from tests.data import IDS
from tests.helpers import close, reopened


def slow_ratio(results, matrix, values):
    """Twice the fall in the penalised likelihood under ``matrix @ params = values``."""
    model, estimates, free = results.model, results.params.to_numpy(), results.bse.notna().to_numpy()
    held = np.eye(len(free))[~free]
    matrix, values = np.vstack([matrix, held]), np.append(values, held @ estimates)
    start, basis = estimates + np.linalg.pinv(matrix) @ (values - matrix @ estimates), linalg.null_space(matrix)

    def loss(params):
        return -2 * model.loglike(params) - np.linalg.slogdet(model.information(params)[np.ix_(free, free)])[1]

    if not basis.size:
        return loss(start) - loss(estimates)
    return optimize.minimize(lambda moves: loss(start + basis @ moves), np.zeros(basis.shape[1])).fun - loss(estimates)


def scarce():
    """Nobody who is exposed has the event, or takes the train."""
    frame = data.people(70)
    exposed = frame.index[(frame.y == 0) & (frame.pick != "rail")][:5]
    return frame.assign(rare=frame.index.isin(exposed) * 1, half=frame.firm % 2)


def logit(frame=None, **options):
    frame = scarce() if frame is None else frame
    return lc.Logit.from_formula("y ~ x + g + rare", frame, **options).fit(penalty="firth")


def table(a, exposed, b, others):
    frame = pd.DataFrame({"x": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [a, exposed - a, b, others - b]})
    return lc.Logit.from_formula("y ~ x", frame, freq_weights="n").fit(penalty="firth")


MODELS = {
    "logit": lambda: lc.Logit.from_formula("y ~ x + rare", scarce(), offset="d", weights="w"),
    "alone": lambda: lc.Logit.from_formula("y ~ 0 + rare", scarce()),
    "mnl": lambda: lc.MNL.from_formula("pick ~ rare", scarce(), freq_weights="f"),
    "conditional": lambda: lc.ConditionalLogit.from_formula(
        "chosen ~ cost + time | 1", data.choices(15, 1, "abc", ragged=True), **IDS, fixed={"time": 0.5}
    ),
    "aggregate": lambda: lc.AggregateLogit.from_formula("n ~ cost + time", data.counts().head(12), **IDS),
}


@pytest.mark.parametrize("kind", MODELS)
def test_tests_and_limits_are_those_of_the_profile(kind):
    results = MODELS[kind]().fit(penalty="firth", cov_type="nonrobust")
    free = results.bse.notna()
    for name in results.params.index[free]:
        row = 1.0 * (results.params.index == name)
        close(results.tvalues[name], np.sign(results.params[name]) * np.sqrt(slow_ratio(results, row, 0)), 1e-5)
        for alpha in (0.3, 0.001):
            roots = [np.sqrt(slow_ratio(results, row, limit)) for limit in results.conf_int(alpha).loc[name]]
            close(roots, stats.norm.isf(alpha / 2), 3e-4)
    assert results.summary_frame()[~free].iloc[:, 1:].isna().all(axis=None)


def test_no_events_among_a_few_exposed_are_no_evidence_of_harm():
    results = table(0, 10, 5, 5000)

    def penalised(exposed, others):
        return special.xlogy([0.5, 10.5, 5.5, 4995.5], [exposed, 1 - exposed, others, 1 - others]).sum()

    ratio = 2 * (penalised(0.5 / 11, 5.5 / 5001) - penalised(6 / 5012, 6 / 5012))
    close(results.pvalues["x"], stats.chi2.sf(ratio, 1))
    assert results.conf_int().loc["x", 0] < 0 < results.conf_int(method="wald").loc["x", 0]
    assert results.get_robustcov_results("HC0").pvalues["x"] > results.pvalues["x"] > 0.05


def test_linear_hypotheses_are_tested_by_the_penalised_ratio():
    results, identity = logit(), np.eye(5)
    assert list(results.params.index) == ["Intercept", "g[T.q]", "g[T.r]", "x", "rare"]
    contrast, test = identity[4] - 2 * identity[3], results.t_test("rare = 2 * x + 1")
    close(test.statistic, -np.sqrt(slow_ratio(results, contrast, 1)), 1e-5)
    close([slow_ratio(results, contrast, limit) for limit in test.conf_int(0.1)[0]], stats.chi2.isf(0.1, 1), 3e-4)
    close(results.wald_test("x = 1, rare = 0, 2 * x = 2").statistic, slow_ratio(results, identity[3:], [1, 0]), 1e-5)
    close(results.wald_test_terms().table.statistic["g"], slow_ratio(results, identity[1:3], [0, 0]), 1e-5)
    close(results.wald_test(identity).statistic, slow_ratio(results, identity, np.zeros(5)), 1e-5)
    overall = dict(row[-2:] for row in results.summary().tables[0].data)["Penalised LR chi2(4):"]
    close(float(overall), slow_ratio(results, identity[1:], np.zeros(4)), atol=0.006)
    close(results.t_test((identity, results.params)).pvalue, 1)


COVARIANCES = [
    {"cov_type": "nonrobust"},
    {"cov_type": "HC0"},
    {"cov_type": "cluster", "groups": "firm"},
    {"cov_type": "cluster", "groups": "k", "strata": "half"},
]


@pytest.mark.parametrize("options", COVARIANCES)
def test_every_view_agrees_live_and_loaded(options, tmp_path):
    plain = logit()
    live = plain.get_robustcov_results(**options)
    close(live.tvalues, plain.tvalues * plain.bse / live.bse)
    for results in (live, reopened(live, tmp_path)):
        odds, limits = results.odds_ratios(), results.conf_int(0.02)
        assert str(results.summary()) == str(live.summary()) and "profile likelihood" in str(lc.compare([results]))
        close(results.summary_frame(0.02).iloc[:, 3:], np.column_stack([live.pvalues, live.conf_int(0.02)]), 1e-12)
        close(odds.summary_frame(0.02).iloc[:, 3:], np.column_stack([live.pvalues, np.exp(limits)]), 1e-12)
        close(results.wald_test_terms().table.pvalue, live.wald_test_terms().table.pvalue, 1e-12)
        tests = [results.t_test("rare"), results.wald_test("rare"), odds.t_test("rare = 1"), odds.wald_test("rare = 1")]
        close([test.pvalue for test in tests], live.pvalues["rare"])
        close(results.t_test("-2 * rare = 1").conf_int(0.02)[0], -2 * limits.loc["rare"].to_numpy()[::-1])
        for limit in limits.loc["x"]:
            close([results.t_test(f"x = {limit}").pvalue, odds.t_test(f"x = {np.exp(limit)}").pvalue], 0.02)
        close(np.abs(results.conf_int(live.pvalues["rare"]).loc["rare"]).min(), 0, atol=1e-3)


def test_odds_ratios_are_compared_by_their_coefficients():
    results = logit()
    odds = results.odds_ratios()
    close(odds.t_test("rare = 2 * x").pvalue, results.t_test(f"rare - x = {np.log(2)}").pvalue)
    close(pickle.loads(pickle.dumps(odds)).conf_int(0.01), odds.conf_int(0.01), 1e-12)
    with pytest.raises(lc.LogitChoiceError, match="delta_method"):
        odds.t_test("rare + x = 2")


def test_without_rows_other_hypotheses_are_refused(tmp_path):
    results, emptied = logit(), logit()
    emptied.remove_data()
    for rowless in (reopened(results, tmp_path), emptied, pickle.loads(pickle.dumps(emptied))):
        assert str(rowless) == str(results)
        with pytest.raises(lc.LogitChoiceError, match="estimation rows.*delta_method"):
            rowless.t_test("x = rare")
        close(rowless.delta_method(lambda b: b).t_test("x = rare").sd, results.t_test("x = rare").sd)
    close(pickle.loads(pickle.dumps(results)).t_test("x = rare").pvalue, results.t_test("x = rare").pvalue)
    clustered = reopened(results.get_robustcov_results("cluster", groups="firm"), tmp_path)
    close(clustered.get_robustcov_results("nonrobust").conf_int(), results.conf_int(), atol=1e-3)


def test_a_file_without_a_profile_has_walds_numbers_and_says_so(tmp_path):
    results = logit()
    results.save(tmp_path / "fit.json")
    state = json.loads((tmp_path / "fit.json").read_text())
    state["fit"]["profile"] = None
    (tmp_path / "fit.json").write_text(json.dumps(state))
    old = lc.load(tmp_path / "fit.json")
    close(old.conf_int(), results.conf_int(method="wald"))
    close(old.tvalues, results.params / results.bse)
    assert "Wald tests" in str(old) and "Tests: Wald" in str(old.odds_ratios())
    with pytest.raises(lc.LogitChoiceError, match="method='wald'"):
        old.conf_int(method="profile")


def test_priors_move_the_constants_profile_and_no_other(tmp_path):
    results = logit()
    corrected = results.with_priors({1: 0.02})
    close(corrected.summary_frame().iloc[1:], results.summary_frame().iloc[1:], 1e-4)
    shift, effect = (corrected.params - results.params).iloc[0], (corrected.bse / results.bse).iloc[0] ** 2
    ratios = [slow_ratio(results, np.eye(5)[0], value - shift) for value in (0, *corrected.conf_int().iloc[0])]
    close(np.array(ratios) / effect, [corrected.tvalues.iloc[0] ** 2, *[stats.chi2.isf(0.05, 1)] * 2], 3e-4)
    assert str(reopened(corrected, tmp_path)) == str(corrected)


def test_with_ample_data_the_tests_are_walds_and_take_few_passes(monkeypatch):
    rng, firm = np.random.default_rng(0), np.arange(30_000) // 20
    frame = pd.DataFrame({"firm": firm, "x": rng.normal(size=len(firm)), "z": rng.normal(size=1500)[firm]})
    frame["y"] = rng.normal(size=1500)[firm] + rng.logistic(size=len(firm)) > 0
    model = lc.Logit.from_formula("y ~ x + z", frame, weights=rng.uniform(1, 3, 1500)[firm], panel="firm")
    passes, penalised = [], firth.penalised
    monkeypatch.setattr(firth, "penalised", lambda *arguments: passes.append(1) or penalised(*arguments))
    usual, results = model.fit(), model.fit(penalty="firth")
    pickle.dumps(results)
    assert len(passes) <= 4
    close(results.tvalues, usual.tvalues, 0.005)
    close(results.conf_int(), usual.conf_int(), atol=3e-4)
    assert len(passes) <= 4 + 3 * 12
    close(results.wald_test("x = 0.02, z = 0.05").statistic, usual.wald_test("x = 0.02, z = 0.05").statistic, 0.005)


def test_the_highest_of_several_maxima_is_found_under_complete_separation():
    rng = np.random.default_rng(1)
    design = np.column_stack([np.ones(40), rng.normal(size=(40, 2))])
    results = lc.Logit(design @ [0.3, 1, -1] > 0, design).fit(penalty="firth")
    # The maximum that the estimate leads to would put this limit at 42.5, which a higher one does not reject.
    assert slow_ratio(results, [0, 1, 0], 42.5) < 3
    assert slow_ratio(results, [0, 1, 0], results.t_test("x1").conf_int()[0, 1]) > stats.chi2.isf(0.051, 1)


def test_limits_beyond_the_reach_of_arithmetic_follow_the_straight_tail():
    """Each half of a pseudo-event costs a unit of deviance for each unit of log-odds."""
    results = table(0, 10, 50, 100)
    lower = [results.conf_int(stats.chi2.sf(deviance, 1)).loc["x", 0] for deviance in (20, 120)]
    close(lower[0] - lower[1], 100, 1e-3)
    close(results.wald_test(f"x = {lower[1]}").statistic, 120, 1e-3)


def test_the_profile_does_not_depend_on_how_the_rows_are_held(monkeypatch):
    expected, partitioned = logit().summary_frame(), logit(dd.from_pandas(scarce(), npartitions=2))
    close(partitioned.t_test("rare").statistic, expected.z["rare"], 1e-5)
    close(logit(scarce().assign(x=lambda f: 1e6 + 1e3 * f.x)).summary_frame().loc["rare"], expected.loc["rare"], 1e-4)
    monkeypatch.setattr(sparsity, "_MANY_DUMMIES", 1)
    listed = logit()
    assert isinstance(listed.model.problem.data.sample.blocks[0], SparseBlock)
    close(listed.summary_frame(), expected, 1e-4)


@pytest.mark.parametrize(
    "frame, formula, starts",
    [
        (lambda: data.r_data("AER", "CreditCard"), "I(card == 'yes') ~ expenditure", [[-2, 1], [-2, 10]]),
        (
            lambda: data.r_data("AER", "NMES1988").sample(40, random_state=138),
            "I(hospital > 0) ~ income + novisits",
            [[-1, 0, 0], [-2, 0, 1.5]],
        ),
    ],
)
def test_the_estimate_is_the_higher_of_two_maxima(frame, formula, starts):
    model = lc.Logit.from_formula(formula, frame())

    def loss(params):
        return -2 * model.loglike(params) - np.linalg.slogdet(model.information(params))[1]

    lower, higher = (optimize.minimize(loss, start, method="Nelder-Mead", tol=1e-9) for start in starts)
    assert higher.fun < lower.fun - 0.1
    close(model.fit(penalty="firth").params.to_numpy(), higher.x, 1e-4)


def test_a_profile_that_fails_leaves_the_fit_to_be_shown_and_saved(monkeypatch, tmp_path):
    results = logit()
    monkeypatch.setattr(profile.Path, "continued", lambda *_: None)
    with pytest.warns(lc.LogitChoiceWarning, match="could not be maximised"):
        assert "rare" in str(results.summary())
        loaded = reopened(results, tmp_path)
        assert loaded.conf_int().isna().all(axis=None)
    assert loaded.pvalues.isna().all()
    close(loaded.params, results.params)
