"""Covariances, tests and what a summary says."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import logitchoice as lc
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, same_fit, softmax_by_case


def test_covariances_follow_their_formulas(kind):
    results = data.fitted(kind)
    bread, scores = np.linalg.inv(-results.model.hessian(results.params)), results.model.score_obs(results.params)
    n, k, tolerance = results.nobs, len(results.params), 5e-3 if kind == "mixed" else 1e-5
    close(results.bse, np.sqrt(np.diag(bread)), tolerance)
    sandwich = bread @ scores.T @ scores @ bread
    for cov_type, expected in {
        "opg": np.linalg.inv(scores.T @ scores),
        "HC0": sandwich,
        "HC1": sandwich * n / (n - k),
    }.items():
        close(results.get_robustcov_results(cov_type).bse, np.sqrt(np.diag(expected)), tolerance)


@pytest.mark.parametrize("correction", [True, False, "stata"])
def test_cluster_corrections_and_strata(correction):
    frame, results = data.people(), data.fitted("mnl")
    bread, n, k = results.cov_params().to_numpy(), len(frame), len(results.params)
    sums = pd.DataFrame(results.model.score_obs(results.params)).groupby(frame.firm).sum()
    factor = (n - 1) / (n - k) if correction is True else 1
    clustered = results.get_robustcov_results("cluster", groups="firm", use_correction=correction)
    close(clustered.cov_params(), bread @ (sums.T @ sums).to_numpy() @ bread * factor * (40 / 39 if correction else 1))
    meat = sum(np.cov(part.T, ddof=1 if correction else 0) * len(part) for _, part in sums.groupby(sums.index // 8))
    # Cluster numbers restart in each stratum, as in many surveys.
    stratified = results.get_robustcov_results(
        "cluster", groups=frame.firm % 8, strata=frame.firm // 8, use_correction=correction
    )
    close(stratified.cov_params(), bread @ meat @ bread)


def test_sampling_weights_give_the_weighted_sandwich():
    results = data.build("logit", weights="w").fit()
    bread, scores = np.linalg.inv(-results.model.hessian(results.params)), results.model.score_obs(results.params)
    close(results.cov_params(), bread @ scores.T @ scores @ bread)
    assert np.isnan(results.llr_pvalue) and "Wald chi2(4)" in str(results.summary())


def test_clusters_of_one_case_are_the_sandwich():
    results = data.fitted("conditional")
    close(
        results.get_robustcov_results("cluster", groups="case", use_correction=False).bse,
        results.get_robustcov_results("HC0").bse,
    )


def test_linear_tests():
    results = data.fitted("conditional")
    params, cov = results.params, results.cov_params()
    test = results.t_test("time:a - 2 * income:b = 0.1")
    error = np.sqrt(
        cov.loc["time:a", "time:a"] + 4 * cov.loc["income:b", "income:b"] - 4 * cov.loc["time:a", "income:b"]
    )
    close(test.statistic, (params["time:a"] - 2 * params["income:b"] - 0.1) / error)
    names = ["brand[T.y]", "brand[T.z]"]
    expected = params[names] @ np.linalg.solve(cov.loc[names, names], params[names])
    joint = results.wald_test("brand[T.y] = 0, brand[T.z] = 0, brand[T.y] = brand[T.z]")
    close([joint.statistic, joint.pvalue], [expected, stats.chi2.sf(expected, 2)])
    terms = results.wald_test_terms().table
    assert terms.df_constraint.to_dict() == {"brand": 2, "cost": 1, "Intercept": 3, "income": 3, "time": 4}
    close(terms.statistic["brand"], expected)
    with pytest.raises(lc.LogitChoiceError, match="Did you mean 'cost'"):
        results.t_test("costs = 0")


def test_a_wald_test_does_not_depend_on_units():
    frame = data.people()
    tests = [
        lc.Logit.from_formula("y ~ x + z", f).fit().wald_test("x = 0, z = 0")
        for f in (frame, frame.assign(x=frame.x * 1e9))
    ]
    close(tests[1].statistic, tests[0].statistic)


def test_too_few_clusters_give_no_joint_test():
    with pytest.warns(lc.LogitChoiceWarning, match="only 3 clusters"):
        results = data.fitted("logit").get_robustcov_results("cluster", groups="k")
    with pytest.warns(lc.LogitChoiceWarning, match="too few clusters"):
        assert np.isnan(results.wald_test(np.eye(5)).statistic)
    close(results.pvalues, 2 * stats.t(2).sf(np.abs(results.tvalues)))


def test_plain_clusters_have_normal_tests():
    results = data.fitted("logit").get_robustcov_results("cluster", groups="firm")
    close(results.pvalues, 2 * stats.norm.sf(np.abs(results.tvalues)))
    assert not results.use_t and "P>|z|" in str(results.summary())


def test_the_overall_test_follows_a_sandwich():
    results = data.fitted("logit").get_robustcov_results("HC1")
    wald = results.wald_test(np.eye(5)[1:]).statistic
    assert f"Wald chi2(4): {wald:.2f}" in " ".join(str(results.summary()).split())
    close(results.llr_pvalue, data.fitted("logit").llr_pvalue)  # as in statsmodels


def test_robust_is_pointed_to_the_sandwich():
    with pytest.raises(lc.LogitChoiceError, match="sandwich use 'HC0'"):
        data.build("logit").fit(cov_type="robust")


class Annotated(lc.MNL):
    def title(self):
        return self.study.title()


def test_a_subclass_survives_pickling_and_is_saved_as_its_parent(tmp_path):
    model = Annotated.from_formula("pick ~ x", data.people())
    model.study = "commuting"
    results = model.fit()
    for copy in pickle.loads(pickle.dumps(model)), pickle.loads(pickle.dumps(results)).model:
        assert type(copy) is Annotated and copy.title() == "Commuting"
        same_fit(copy.fit(), results)
    results.save(tmp_path / "fit.json")
    assert type(lc.load(tmp_path / "fit.json").model) is lc.MNL


def test_likelihood_ratio():
    frame = data.people()
    full, small = (lc.Logit.from_formula(formula, frame).fit() for formula in ("y ~ x + g", "y ~ x"))
    test = full.lr_test(small)
    close([test.statistic, test.pvalue], [2 * (full.llf - small.llf), stats.chi2.sf(2 * (full.llf - small.llf), 2)])
    refusals = {
        "fewer free parameters": (small, full),
        "different cases": (
            lc.Logit.from_formula("y ~ x + g", frame.iloc[1:]).fit(),
            lc.Logit.from_formula("y ~ x", frame.iloc[:-1]).fit(),
        ),
        "wald_test": (full.get_robustcov_results("cluster", groups="firm"), small),
        "sampling weights": (full, lc.Logit.from_formula("y ~ x", frame, weights="w").fit()),
        "not nested": (lc.Logit.from_formula("y ~ d + k", frame).fit(), small),
    }
    for message, (unrestricted, restricted) in refusals.items():
        with pytest.raises(lc.LogitChoiceError, match=message):
            unrestricted.lr_test(restricted)


def test_likelihood_ratio_allows_for_a_spread_at_zero():
    frame = data.choices(100, 5, spread=0.3)
    plain = lc.ConditionalLogit.from_formula("chosen ~ cost + time", frame, **PANEL).fit()
    test = (
        lc.MixedLogit.from_formula("chosen ~ cost + time", frame, **PANEL, random={"time": "normal"})
        .fit()
        .lr_test(plain)
    )
    assert test.statistic > 0
    close(test.pvalue, stats.chi2.sf(test.statistic, 1) / 2)


def test_the_null_model_keeps_offsets_weights_and_choice_sets():
    frame, options = data.choices(ragged=True), {**IDS, "offset": "shift", "weights": "w"}
    constants = lc.ConditionalLogit.from_formula("chosen ~ 0 | 1", frame, **options).fit()
    close(lc.ConditionalLogit.from_formula("chosen ~ cost", frame, **options).fit().llnull, constants.llf, 1e-10)


def test_a_never_chosen_alternative_has_no_share_in_the_null_model():
    frame = data.choices()
    frame = frame[~frame.case.isin(frame.case[(frame.alt == "a") & (frame.chosen == 1)])]
    results, chosen = (
        lc.ConditionalLogit.from_formula("chosen ~ cost", frame, **IDS).fit(),
        frame.groupby("alt").chosen.sum()[1:],
    )
    close(results.llnull, chosen @ np.log(chosen / chosen.sum()))
    close(results.llr, 2 * (results.llf - results.llzero))
    close(results.prsquared, 1 - results.llf / results.llnull)


def test_the_summary_names_what_a_reader_needs():
    frame = data.fishing()
    frame.loc[0, "price"] = np.nan
    with pytest.warns(lc.LogitChoiceWarning):
        model = lc.ConditionalLogit.from_formula("chosen ~ price | income", frame, **IDS, base="pier")
    text = " ".join(str(model.fit().summary()).split())
    for fact in (
        "Base alternative: pier",
        "Covariance: inverse Hessian",
        "Converged: yes",
        "1 case with missing values",
        "Cases: 1,181",
    ):
        assert fact in text
    assert f"{model.fit().bse['income:boat']:.8f}" in text
    assert "Constants: none (add `| 1`)" in str(
        lc.ConditionalLogit.from_formula("chosen ~ price", data.fishing(), **IDS).fit()
    )
    assert "Event: pick = car" in " ".join(
        str(lc.Logit.from_formula("pick ~ x", data.people().query("pick != 'bus'"), event="car").fit()).split()
    )


def test_every_model_displays(kind):
    results = data.fitted(kind)
    assert all(name in results._repr_html_() and name in results.summary().as_text() for name in results.params.index)
    close(results.summary2().tables[1]["Std.Err."], results.summary_frame().std_err)
    assert "Call fit()" in repr(results.model) and "<table" in results.model._repr_html_()


def test_a_fit_that_stops_early_says_so(kind, capsys):
    with pytest.warns(ConvergenceWarning, match="maxiter=0"):
        results = data.build(kind).fit(0.3 * data.fitted(kind).params, maxiter=0)
    assert not results.converged
    assert str(results.summary()).startswith("NOT CONVERGED")
    assert capsys.readouterr() == ("", "")


def test_far_starting_values_reach_the_same_optimum():
    expected = data.fitted("conditional")
    same_fit(data.build("conditional").fit(np.full(len(expected.params), 30.0)), expected)
    assert data.build("conditional").fit(expected.params[::-1]).mle_retvals["iterations"] == 1


@pytest.mark.parametrize("seed", range(4))
def test_firth_maximises_the_penalised_likelihood(seed):
    frame = data.choices(12, 1, "abc", seed=seed, ragged=True)
    frame["perfect"] = frame.chosen * (frame.case < 5)
    model = lc.ConditionalLogit.from_formula("chosen ~ cost + perfect | 1", frame, **IDS, freq_weights="f")
    results = model.fit(penalty="firth")

    def objective(params):
        return -model.loglike(params) - np.linalg.slogdet(-model.hessian(params))[1] / 2

    close(results.params, optimize.minimize(objective, np.zeros(4), options={"gtol": 1e-7}).x, atol=1e-4)
    close(results.llf, model.loglike(results.params))
    close(results.cov_params(), np.linalg.inv(-model.hessian(results.params)))
    assert results.converged and "Firth" in str(results.summary())


def test_firth_adds_a_half_to_each_cell_of_a_saturated_table():
    table = pd.DataFrame({"g": list("aaabbb"), "pick": list("xyzxyz"), "n": [5, 0, 2, 0, 7, 1]})
    results = lc.MNL.from_formula("pick ~ 0 + g", table, freq_weights="n").fit(penalty="firth")
    close(results.coef_matrix(), np.log([[0.5 / 5.5, 2.5 / 5.5], [7.5 / 0.5, 1.5 / 0.5]]), 1e-6)
    binary = lc.Logit([0, 0, 0, 1, 1], [[1, 0]] * 3 + [[1, 1]] * 2).fit(penalty="firth")
    close(binary.params, [np.log(0.5 / 3.5), np.log(2.5 / 0.5 * 3.5 / 0.5)], 1e-6)


_SANDWICHES = [
    {"cov_type": "HC0"},
    {"cov_type": "HC1"},
    {"cov_type": "cluster", "groups": "firm"},
    {"cov_type": "cluster", "groups": "firm", "strata": "half"},
]


@pytest.mark.parametrize("model, formula", [(lc.Logit, "y ~ x + rare"), (lc.MNL, "pick ~ x + rare")])
def test_a_sandwich_after_firth_does_not_collapse_under_separation(model, formula):
    frame = data.people().assign(half=lambda f: f.firm % 2)
    frame["rare"] = (frame.index.isin(frame.index[(frame.y == 1) & (frame.pick == "car")][:8])) * 1
    results = model.from_formula(formula, frame).fit(penalty="firth")
    for options in _SANDWICHES:
        ratios = (results.get_robustcov_results(**options).bse / results.bse).filter(like="rare")
        assert ratios.between(1, 1.6).all()


def test_a_sandwich_after_firth_is_the_usual_one_with_ample_data():
    rng, firm = np.random.default_rng(0), np.arange(8000) // 20
    frame = pd.DataFrame({"firm": firm, "half": firm % 2, "x": rng.normal(size=8000), "z": rng.normal(size=400)[firm]})
    frame["y"] = frame.x + rng.normal(size=400)[firm] + rng.logistic(size=8000) > 0
    model = lc.Logit.from_formula("y ~ x + z", frame, weights=rng.uniform(1, 3, 8000))
    usual, penalised = model.fit(), model.fit(penalty="firth")
    for options in _SANDWICHES:
        close(penalised.get_robustcov_results(**options).bse, usual.get_robustcov_results(**options).bse, 0.01)
    assert penalised.get_robustcov_results("cluster", groups="firm").bse["z"] > 1.7 * penalised.bse["z"]
    unweighted = lc.Logit.from_formula("y ~ x + z", frame)
    close(unweighted.fit(penalty="firth", cov_type="opg").bse, unweighted.fit(cov_type="opg").bse, 0.01)


def test_the_outer_product_after_firth_does_not_take_weights_for_cases():
    """Three events in four cases are no evidence, however many people each stands for."""
    frame = data.people().assign(rare=lambda f: (f.index < 4) * 1)
    frame = frame.assign(y=frame.y.mask(frame.rare == 1, frame.index > 0).astype(int), w=1 + 30 * frame.rare)
    model = lc.Logit.from_formula("y ~ rare", frame, weights="w")
    assert model.fit(penalty="firth", cov_type="opg").bse["rare"] > np.sqrt(1 / 3 + 1)


def test_clustered_tests_after_firth_hold_their_size():
    """The dummy is one for two people, whose own choices are alike. The usual sandwich rejects half the time."""
    rng, person, pvalues = np.random.default_rng(0), np.arange(300) // 6, []
    for _ in range(150):
        y = 1.5 * rng.normal(size=50)[person] + rng.logistic(size=300) > 0
        model = lc.Logit(y, np.column_stack([np.ones(300), person < 2]), panel=person)
        pvalues.append(model.fit(penalty="firth").pvalues.iloc[1])
    assert np.mean(np.array(pvalues) < 0.05) <= 0.05


def test_iia_test_on_fishing_has_the_known_values():
    results = lc.ConditionalLogit.from_formula("chosen ~ price + catch | income", data.fishing(), **IDS).fit()
    close(results.iia_test("pier").statistic, 48.2, atol=0.06)
    with pytest.warns(lc.LogitChoiceWarning, match="negative"):
        close(results.iia_test("pier", "hausman").statistic, -36.0, atol=0.06)
    rebased = lc.ConditionalLogit.from_formula(
        "chosen ~ price + catch | income", data.fishing(), **IDS, base="pier"
    ).fit()
    close(rebased.iia_test("pier").statistic, results.iia_test("pier").statistic)


def test_iia_test_has_its_size_and_its_power():
    frame, formula = data.choices(250, 4), "chosen ~ cost + time"
    truth = softmax_by_case(frame, -frame.cost + 0.6 * frame.time)
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(300):
        chosen = (np.log(truth.to_numpy()) + rng.gumbel(size=len(frame))).reshape(-1, 4)
        frame["chosen"] = (chosen == chosen.max(axis=1, keepdims=True)).reshape(-1)
        pvalues.append(lc.ConditionalLogit.from_formula(formula, frame, **IDS).fit().iia_test("a").pvalue)
    assert 0.02 < np.mean(np.array(pvalues) < 0.05) < 0.09
    assert lc.ConditionalLogit.from_formula(formula, data.nested(1500), **IDS).fit().iia_test(["c", "d"]).pvalue < 1e-4
