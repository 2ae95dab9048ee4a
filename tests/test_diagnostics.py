"""The AUC, the Brier score and the test of calibration, against slow and obvious references."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr

import logitchoice as lc
from logitchoice.postestimation.ranking import roc_curve
from tests import data
from tests.helpers import close, derivative, reopened

FORMULA = "y ~ x + z + g"
STEPS = "y ~ g + d + k"  # eighteen distinct probabilities


def fit(formula, frame, model=lc.Logit, **options):
    return model.from_formula(formula, frame, **options).fit()


def repeated(frame):
    return frame.loc[frame.index.repeat(frame.f)].reset_index(drop=True)


def grouped(frame):
    counts = frame.groupby(["g", "d", "k"], as_index=False).agg(yes=("y", "sum"), n=("y", "size"))
    return counts.assign(no=counts.n - counts.yes)


def pairwise_auc(y, p, w):
    y, p, w = np.asarray(y) == 1, np.round(np.asarray(p), 12), np.asarray(w, float)
    return w[y] @ (np.sign(p[y, None] - p[~y]) + 1) @ w[~y] / (2 * w[y].sum() * w[~y].sum())


def same_test(got, expected):
    close([got.statistic, got.pvalue, got.df], [expected.statistic, expected.pvalue, expected.df])
    close(got.table, expected.table)


@pytest.mark.parametrize("formula", [FORMULA, STEPS])
@pytest.mark.parametrize("weights", [{}, {"weights": "w"}, {"freq_weights": "f"}])
def test_auc_and_brier(formula, weights):
    results = fit(formula, data.people(), **weights)
    for given, frame in ((None, data.people()), (data.people(301, 1),) * 2):
        p, w = results.predict(frame), frame.get(next(iter(weights.values()), None), np.ones(len(frame)))
        performance = results.evaluate(given)
        close(performance.auc, pairwise_auc(frame.y, p, w), 1e-12)
        close(performance["brier"], np.average((frame.y - p) ** 2, weights=w), 1e-12)
    assert "AUC" in repr(performance)


def test_the_auc_ranks_probabilities_that_round_to_one():
    results = fit("y ~ x", data.people())
    assert results.evaluate(pd.DataFrame({"x": [100.0, 200, 300, 400], "y": [0, 1, 0, 1]})).auc == 0.75
    assert np.isnan(results.evaluate(data.people().query("y == 1")).auc)


def test_the_roc_curve_has_a_point_for_each_threshold():
    frame = data.people()
    results = fit(STEPS, frame)
    curve = roc_curve(results.frozen_fit.data.sample, results.frozen_fit.population)
    flagged = results.predict().to_numpy() >= curve.threshold[:, None] - 1e-12
    assert len(flagged) == 19
    close(curve.true_positive_rate, flagged[:, frame.y == 1].mean(axis=1))
    close(curve.false_positive_rate, flagged[:, frame.y == 0].mean(axis=1))


@pytest.mark.parametrize("kind", ["mnl", "conditional", "mixed", "aggregate"])
def test_brier_sums_over_alternatives(kind):
    frame, results = data.frame(kind), data.fitted(kind)
    p = results.predict()
    if kind == "mnl":
        expected = ((pd.get_dummies(frame.pick) - p) ** 2).sum(axis=1).mean()
    else:
        errors = 1 - 2 * p + (p**2).groupby(frame.case).transform("sum")  # of someone who chose that row
        expected = np.average(errors, weights=frame.n if kind == "aggregate" else frame.chosen)
    close(results.evaluate().brier, expected)
    assert np.isnan(results.evaluate().auc)


@pytest.mark.parametrize("priors", [None, {1: 0.05}])
def test_counts_and_frequency_weights_equal_single_rows(priors):
    frame = data.people()
    fits = [
        fit(STEPS, repeated(frame)),
        fit(STEPS, frame.sample(frac=1, random_state=0), freq_weights="f"),
        fit("yes + no ~ g + d + k", grouped(repeated(frame))),
    ]
    single, *others = (each.with_priors(priors) for each in fits) if priors else fits
    for other in others:
        for measure in ("auc", "brier", "hit_rate", "log_loss", "shares"):
            close(other.evaluate()[measure], single.evaluate()[measure])
        close(other.pred_table(threshold=0.05), single.pred_table(threshold=0.05))
        same_test(other.calibration_test(), single.calibration_test())


def test_priors_reweight():
    frame = data.people()
    plain = fit(FORMULA, frame)
    results = plain.with_priors({1: 0.05})
    w = np.where(frame.y, 0.05 / frame.y.mean(), 0.95 / (1 - frame.y.mean()))
    close(results.evaluate().brier, np.average((frame.y - results.predict()) ** 2, weights=w))
    close(results.evaluate().auc, plain.evaluate().auc)

    test = results.calibration_test()
    close(test.table.observed.sum() / test.table.n.sum(), 0.05)
    order = np.argsort(plain.predict().to_numpy())
    groups = np.searchsorted(test.table.n.cumsum(), np.cumsum(w[order]) - 1e-6)
    close(test.statistic, pearson(pd.get_dummies(frame.y).iloc[order], both(plain.predict()).iloc[order], groups))


def test_a_pickle_without_the_newer_measures_opens():
    old = data.fitted("logit").evaluate()
    del vars(old)["auc"], vars(old)["brier"]
    opened = pickle.loads(pickle.dumps(old))
    assert np.isnan(dict(opened)["auc"]) and "Brier" not in repr(opened)


def both(p):
    return pd.DataFrame({0: 1 - p, 1: p})


def pearson(flags, probabilities, groups):
    observed, expected = (each.groupby(np.asarray(groups)).sum().to_numpy() for each in (flags, probabilities))
    return ((observed - expected) ** 2 / expected).sum()


@pytest.mark.parametrize("groups", [10, 7])
def test_hosmer_lemeshow(groups, tmp_path):
    used, new = data.people(503), data.people(298, 1)
    results = fit(FORMULA, used)
    held_out = reopened(results, tmp_path).calibration_test(groups, data=new)
    for test, frame, df in ((results.calibration_test(groups), used, groups - 2), (held_out, new, groups)):
        p = results.predict(frame)
        cut = pd.qcut(p, groups, labels=False)
        statistic = pearson(pd.get_dummies(frame.y), both(p), cut)
        close([test.statistic, test.df, test.pvalue], [statistic, df, stats.chi2.sf(statistic, df)])
        close(test.table, frame.assign(n=1, p=p).groupby(cut)[["n", "y", "p"]].sum())
    assert "<table" in test._repr_html_()
    same_test(pickle.loads(pickle.dumps(test)), test)


def test_several_outcomes_are_grouped_by_the_base():
    frame = data.people()
    results = fit("pick ~ x + z", frame, lc.MNL, base="rail")
    p, test = results.predict(), results.calibration_test()
    close(test.statistic, pearson(pd.get_dummies(frame.pick), p, pd.qcut(1 - p.rail, 10, labels=False)))
    assert (test.df, results.calibration_test(data=data.people(seed=1)).df) == (16, 20)
    assert test.table["observed:car"].sum() == (frame.pick == "car").sum()


def test_saved_results_know_their_own_data(tmp_path):
    frame = data.people()
    results = fit("y ~ x + z", frame)
    test = reopened(results, tmp_path).calibration_test(data=frame)
    assert test.df == 8
    same_test(test, results.calibration_test())


def test_a_saturated_model_has_nothing_to_test():
    with pytest.raises(lc.DataError, match="by construction"):
        fit("y ~ g * d", data.people()).calibration_test(50)


def test_ties_stay_together():
    frame = data.people()
    results = fit("y ~ g + d", frame)
    test = results.calibration_test(50)
    p = results.predict().round(10)
    close(test.table.n, p.value_counts().sort_index().to_numpy())
    assert test.df == 4
    same_test(fit("y ~ g + d", frame.sort_values("y")).calibration_test(50), test)


def test_given_coefficients_cost_no_degrees_of_freedom():
    assert fit("y ~ x", data.people(), fixed={"x": 0.8}).calibration_test().df == 9


def test_the_design_based_test_by_hand():
    frame = data.people().assign(stratum=lambda table: table.firm % 4)
    design = {"groups": "firm", "strata": "stratum"}
    results = lc.Logit.from_formula("y ~ x + z", frame, weights="w").fit(cov_kwds=design)
    rescaled = lc.Logit.from_formula("y ~ x + z", frame.assign(w=frame.w * 1e4)[::-1], weights="w")
    same_test(rescaled.fit(cov_kwds=design).calibration_test(), results.calibration_test())

    other = frame.assign(y=data.people(seed=1).y)
    same_test(results.calibration_test(data=frame[::-1]), results.calibration_test())

    w = (frame.w / frame.w.mean()).to_numpy()
    order = np.argsort(results.predict().to_numpy())
    for given, y in ((None, frame.y), (other, other.y)):
        test = results.calibration_test(data=given)
        members = np.zeros((len(frame), 10))
        members[order, np.searchsorted(test.table.n.cumsum(), np.cumsum(w[order]) - 1e-6)] = w[order]
        expected = results.predict() @ members
        spreads = np.sqrt(expected * (1 - expected / members.sum(axis=0)))
        terms = members * (y - results.predict()).to_numpy()[:, None]
        statistic = ((terms.sum(axis=0) / spreads) ** 2).sum()
        if given is None:
            slopes = derivative(lambda params, members=members: results.model.predict(params) @ members, results.params)
            steps = np.linalg.solve(-results.model.hessian(results.params), results.model.score_obs(results.params).T)
            terms -= (slopes @ steps).T
        sums = pd.DataFrame(terms / spreads).groupby([frame.stratum, frame.firm]).sum()
        covariance = sum(len(each) * each.cov().to_numpy() for _, each in sums.groupby(level=0))
        df = np.trace(covariance) ** 2 / (covariance**2).sum()
        f = statistic / np.trace(covariance)
        close([test.statistic, test.df, test.df_denom, test.pvalue], [f, df, 36 * df, stats.f.sf(f, df, 36 * df)])


def test_the_design_based_test_keeps_its_size():
    rng, cluster = np.random.default_rng(0), np.arange(1000) // 10
    pvalues = []
    for _ in range(150):
        x, shock = 0.8 * rng.normal(size=(2, 100))[:, cluster] + 0.6 * rng.normal(size=(2, 1000))
        frame = pd.DataFrame({"x": x, "y": ndtr(shock) < expit(x), "c": cluster, "w": rng.lognormal(0, 0.7, 1000)})
        results = lc.Logit.from_formula("y ~ x", frame, weights="w").fit(cov_kwds={"groups": "c"})
        pvalues.append(results.calibration_test().pvalue)
    assert 0.02 < np.mean(np.array(pvalues) < 0.1) < 0.15
    assert 0.4 < np.median(pvalues) < 0.6


def test_what_cannot_be_tested_is_refused():
    frame = data.people()
    by_array = data.build("logit").fit(cov_kwds={"groups": frame.firm.to_numpy()})
    for call, message in [
        (data.fitted("conditional").calibration_test, "Logit and MNL"),
        (fit("y ~ d", frame).calibration_test, "only 2 groups"),
        (fit("y ~ g", frame, weights="w").calibration_test, "no variance"),
        (lambda: data.fitted("logit").calibration_test(2), "groups must be"),
        (lambda: by_array.calibration_test(data=frame), "was an array"),
    ]:
        with pytest.raises(lc.LogitChoiceError, match=message):
            call()
