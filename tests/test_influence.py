"""Measures of influence, against statsmodels and against leaving cases out."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import pyplot
from statsmodels.stats.outliers_influence import MLEInfluence

import logitchoice as lc
from tests import data
from tests.helpers import close, reopened
from tests.test_simplest_rules import fitted as opting_out

FORMULA = "y ~ x + z + g"
MEASURES = ("hat_matrix_diag", "d_params", "dfbetas", "params_one", "resid_studentized", "d_fittedvalues")


def influence(formula, frame, model=lc.Logit, **options):
    return model.from_formula(formula, frame, **options).fit().get_influence()


def same_measures(got, expected):
    for name in (*MEASURES, "d_fittedvalues_scaled", "resid"):
        close(getattr(got, name), np.asarray(getattr(expected, name)))
    close(got.cooks_distance, expected.cooks_distance)


@pytest.mark.parametrize("options", [{}, {"cov_type": "HC0"}])
def test_against_statsmodels(options):
    frame = data.people().sample(frac=1, random_state=0).rename(index="p{}".format)
    ours = lc.Logit.from_formula(FORMULA, frame).fit(**options).get_influence()
    exog = pd.DataFrame(ours.results.model.exog, frame.index, ours.results.params.index)
    theirs = sm.Logit(frame.y, exog).fit(disp=0, **options).get_influence()
    same_measures(ours, theirs)
    pd.testing.assert_frame_equal(ours.summary_frame(), theirs.summary_frame(), rtol=1e-6)
    close(ours.resid_score_factor(), theirs.resid_score_factor())
    for joint in (True, False):
        for asked in ({}, {"index": np.array([1, 3]), "studentize": True}):
            close(ours.resid_score(joint, **asked), theirs.resid_score(joint, **asked))


@pytest.mark.parametrize("options", [{}, {"weights": "w", "offset": "d"}])
def test_statsmodels_own_class_agrees(options):
    ours = influence(FORMULA, data.people(), **options)
    theirs = MLEInfluence(ours.results)
    close(ours.hat_matrix_diag, theirs.hat_matrix_diag)
    same_measures(ours, theirs)
    close(ours.summary_frame(), theirs.summary_frame())


def test_statsmodels_own_class_skips_dropped_rows():
    frame = data.people()
    with pytest.warns(lc.LogitChoiceWarning):
        results = lc.Logit.from_formula(FORMULA, frame.assign(x=frame.x.mask(frame.index == 3)), missing="drop").fit()
    same_measures(MLEInfluence(results), influence(FORMULA, frame.drop(index=3)))


def test_statsmodels_own_class_is_refused_under_constraints():
    with pytest.raises(lc.LogitChoiceError, match="get_influence"):
        MLEInfluence(data.fitted("logit, constrained")).hat_matrix_diag  # noqa: B018


def test_a_group_of_counts_is_one_case():
    frame = data.menarche()
    ours = influence("yes + no ~ Age", frame)
    theirs = smf.glm("yes + no ~ Age", frame, family=sm.families.Binomial()).fit(tol=1e-13).get_influence()
    close(ours.summary_frame(), theirs.summary_frame(), 1e-5)


@pytest.mark.parametrize("kind", ["mnl", "conditional", "aggregate", "logit, constrained", "mnl, constrained"])
def test_a_change_is_one_newton_step_without_the_case(kind):
    frame = data.frame(kind)
    results = data.build(kind, weights="w").fit()
    found, params = results.get_influence(), results.params
    free = np.linalg.svd(results.cov_params())[0][:, : round(results.nobs - results.df_resid)]
    cases = frame.case if "case" in frame else frame.index.to_series()
    weights = frame.w / frame.w.groupby(cases).first().mean()
    whole = free.T @ results.model.hessian(params) @ free
    for case in found.cooks_distance[0].nlargest(2).index:
        # As a frequency weight, it is not rescaled; and the transforms still see the row.
        rest = data.build(kind, freq_weights=weights * np.where(cases == case, 1e-12, 1))
        hessian = free.T @ rest.hessian(params) @ free
        step = free @ np.linalg.solve(hessian, free.T @ rest.score(params))
        close(found.d_params.loc[case], step, 1e-5, 1e-7)
        close(found.hat_matrix_diag[case], np.trace(np.linalg.solve(whole, whole - hessian)), 1e-5)
        close(
            found.cooks_distance[0][case], step @ np.linalg.pinv(results.cov_params(), 1e-10) @ step / len(whole), 1e-4
        )
        change = (results.model.predict(params + 1e-5 * step) - results.predict()) / 1e-5
        close(found.d_fittedvalues[cases == case], change[cases == case], 1e-3, 1e-7)


def test_more_alternatives_than_parameters():
    frame = data.choices(30, 1)
    few = influence("chosen ~ cost + time", frame, lc.ConditionalLogit, **data.IDS)
    results, case = few.results, frame[frame.case == 7]
    p, x = results.predict()[case.index].to_numpy(), case[["cost", "time"]].to_numpy()
    rooted = np.sqrt(p)[:, None] * (x - p @ x)
    hat = rooted @ results.cov_params().to_numpy() @ rooted.T
    residuals = (case.chosen - p) / np.sqrt(p)
    solved = np.linalg.solve(np.eye(4) - hat, residuals)
    close([few.hat_matrix_diag[7], few.resid_studentized[7] ** 2], [np.trace(hat), residuals @ solved])
    close(few.d_params.loc[7], results.cov_params() @ rooted.T @ solved)


@pytest.mark.parametrize("kind", ["nested", "scaled", "wtp", "mixed", "latent"])
def test_other_models_come_near_a_refit(kind):
    frame, results = data.frame(kind), data.fitted(kind)
    found = results.get_influence()
    unit = "person" if kind in ("mixed", "latent") else "case"
    assert found.summary_frame().index.name == unit
    left_out = found.cooks_distance[0].sort_values().index[len(found.dfbetas) * 3 // 4]
    change = (
        results.params - data.build(kind, frame[frame[unit] != left_out]).fit(results.params).params
    ) / results.bse
    assert np.linalg.norm(found.dfbetas.loc[left_out] - change) < 0.25 * np.linalg.norm(change)


@pytest.mark.parametrize("kind", ["logit", "latent"])
def test_frequency_weights_are_repeats(kind):
    frame = data.frame(kind)
    unit = frame.get("person", frame.index.to_series())
    copies = [frame[frame.f > copy].assign(person=unit + 1000 * copy) for copy in range(3)]
    weighted = data.build(kind, freq_weights="f").fit()
    repeated = data.build(kind, pd.concat(copies, ignore_index=True)).fit(weighted.params)
    got = weighted.get_influence().summary_frame()
    close(got, repeated.get_influence().summary_frame()[: len(got)], 1e-4, 1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
def test_the_scales_of_columns_and_weights_do_not_matter(weights):
    frame = data.people()
    wild = frame.assign(x=frame.x * 1e8 + 1e9, z=frame.z + 2000, w=frame.w * 1e6)
    got, expected = (influence("y ~ x + z + I(z**2)", each, weights=weights) for each in (wild, frame))
    close(got.summary_frame().iloc[:, -4:], expected.summary_frame().iloc[:, -4:], 1e-5)


def test_a_factor_with_many_levels():
    frame = data.people(1500)
    ours = influence("y ~ x + C(firm)", frame)
    theirs = smf.logit("y ~ x + C(firm)", frame).fit(disp=0).get_influence()
    close(ours.cooks_distance[0], theirs.cooks_distance[0], 1e-5)
    close(ours.resid_score(), theirs.resid_score(), 1e-5)


def test_rows_that_were_left_out_are_blank():
    frame = data.people().set_axis(np.arange(500) // 2)
    frame["x"] = frame.x.mask(np.arange(500) % 50 == 3)
    with pytest.warns(lc.LogitChoiceWarning):
        got = influence(FORMULA, frame).summary_frame()
    assert got.index.equals(frame.index) and got[frame.x.isna()].isna().all(axis=None)
    close(got.dropna(), influence(FORMULA, frame.dropna()).summary_frame())


def test_a_case_that_alone_decides_a_parameter():
    found = influence("yes + no ~ Age + I(Age == 13.08)", data.menarche())
    alone = data.menarche().Age == 13.08
    close(found.hat_matrix_diag[alone], 1)
    assert found.cooks_distance[0].isna().equals(alone)


def test_what_has_no_meaning_is_refused(tmp_path):
    results = data.fitted("logit")
    for call, message in [
        (data.build("logit").fit(penalty="firth").get_influence, "Firth"),
        (results.with_priors({1: 0.1}).get_influence, "with_priors"),
        (reopened(results, tmp_path).get_influence, "estimation rows"),
        (lambda: data.fitted("latent").get_influence().hat_matrix_diag, "by person"),
        (lambda: results.get_influence().plot_index("dfbeta"), "idx="),
        (lambda: results.get_influence().plot_index("dfbeta", idx="xx"), "'xx'"),
    ]:
        with pytest.raises(lc.LogitChoiceError, match=message):
            call()
    with pytest.warns(lc.LogitChoiceWarning, match="only 3 clusters"):
        few_clusters = results.get_robustcov_results("cluster", groups="k")
    with pytest.warns(lc.LogitChoiceWarning, match="too few clusters"):
        assert few_clusters.get_influence().cooks_distance[0].isna().all()


def test_display_plots_and_pickle():
    matplotlib.use("Agg")
    found = influence(FORMULA, data.people().rename(index="p{}".format))
    worst = found.cooks_distance[0].idxmax()
    assert worst in found._repr_html_()
    close(pickle.loads(pickle.dumps(found)).dfbetas, found.dfbetas)

    (ax,) = found.plot_influence().axes
    close(ax.collections[0].get_offsets(), found.summary_frame()[["hat_diag", "standard_resid"]])
    assert ax.texts[0].get_text() == worst
    (ax,) = found.plot_index("dfbeta", idx="x", threshold=0.1).axes
    close(ax.collections[0].get_offsets()[:, 1], found.dfbetas.x)
    assert [text.get_text() for text in ax.texts] == found.dfbetas.query("abs(x) > 0.1").index.tolist()
    pyplot.close("all")


def test_parameters_with_no_finite_estimate_have_no_change():
    results = opting_out("outside")
    found = results.get_influence()
    assert found.dfbetas.isna().all().equals(results.params.isna()) and results.params.isna().any()
    assert found.cooks_distance[0].notna().all()
