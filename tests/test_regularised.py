"""``fit_regularized`` reaches the maximum, has statsmodels' numbers, and shows no tests."""

import pickle

import dask.dataframe as dd
import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.discrete.conditional_models import ConditionalLogit
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import logitchoice as lc
from tests import data

PLAIN = ["logit", "mnl", "conditional", "aggregate"]
SLOPES = {"x": 8, "z": 8, "g": 8, "d": 8}


def assert_optimal(results, alpha, L1_wt=1.0):
    """Karush, Kuhn and Tucker's conditions, to a small part of each score's standard error."""
    assert results.converged
    model, params = results.model, results.params.to_numpy()
    pull = model.score(params) - alpha * (1 - L1_wt) * params
    lasso = alpha * L1_wt
    gaps = np.where(params != 0, np.abs(pull - lasso * np.sign(params)), np.abs(pull) - lasso)
    errors = np.sqrt(np.diag(model.information(params)))
    assert (gaps <= 1e-6 * errors)[model.problem.space.free].all()
    assert_allclose(results.llf, model.loglike(params), rtol=1e-9, atol=1e-9)


def free_constant(size, alpha):
    return np.r_[0, np.full(size - 1, alpha)]


def binary(n=400, seed=0):
    rng = np.random.default_rng(seed)
    x, z, year = rng.normal(size=n), rng.normal(size=n), rng.integers(1995, 2016, n) * 1.0
    y = (x + 0.5 * z + 0.02 * (year - 2005) ** 2 - 0.7 + rng.logistic(size=n) > 0) * 1
    return y, x, z, year


def logit(y, *columns, **options):
    return lc.Logit(y, np.column_stack([np.ones(len(y)), *columns]), **options)


@pytest.fixture(scope="module")
def lasso():
    results = lc.Logit.from_formula("y ~ x + z + g + d + k", data.people()).fit_regularized(alpha={**SLOPES, "k": 99})
    assert results.trimmed["k"] and not results.trimmed["x"]
    return results


# The maximum.


@pytest.mark.parametrize("L1_wt", [1, 0.4, 0])
@pytest.mark.parametrize("kind", PLAIN)
def test_each_plain_model_reaches_the_maximum(kind, L1_wt):
    model = data.build(kind)
    alpha = 0.3 * np.abs(model.score(np.zeros(len(model.problem.space)))).mean()
    results = model.fit_regularized(method="l1", alpha=alpha, L1_wt=L1_wt)
    assert_optimal(results, alpha, L1_wt)
    assert results.trimmed.equals(results.params == 0)
    assert results.trimmed.any() or L1_wt < 1


@pytest.mark.parametrize("alpha", [2000, 100, 3])
def test_a_large_correlated_design(alpha):
    rng = np.random.default_rng(0)
    exog = rng.normal(size=(30_000, 50)) + 2 * rng.normal(size=(30_000, 1))
    y = (exog[:, :8] @ rng.normal(0, 0.4, 8) + rng.logistic(size=len(exog)) > 0) * 1
    results = logit(y, exog).fit_regularized(alpha=free_constant(51, alpha))
    assert_optimal(results, free_constant(51, alpha))
    kept = ~results.trimmed.to_numpy()
    information = results.model.information(results.params)[np.ix_(kept, kept)]
    assert_allclose(results.bse[kept], np.sqrt(np.diag(np.linalg.inv(information))), rtol=1e-5)


def test_a_few_columns_of_each_part_of_a_long_design():
    frame = data.choices(ragged=True)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(frame), 12))).add_prefix("n")
    formula = f"chosen ~ cost + {' + '.join(noise)} | region + income | quality + time"
    model = lc.ConditionalLogit.from_formula(formula, frame.join(noise), **data.IDS, base="b")
    alpha = np.where([name.startswith(("n", "region", "quality")) for name in model.problem.space.names], 200, 3)
    assert_optimal(model.fit_regularized(method="l1", alpha=alpha), alpha)


def test_weights_offsets_and_fixed_values():
    model = lc.MNL.from_formula("pick ~ x + z + g", data.people(), weights="w", fixed={"x:car": 0.5, "z:rail": 0})
    results = model.fit_regularized(alpha=6)
    assert_optimal(results, 6)
    assert results.params["x:car"] == 0.5 and not results.trimmed["z:rail"] and results.cov_type == "HC0"
    assert results.nnz_params == np.count_nonzero(results.params) - 1
    assert_optimal(lc.Logit.from_formula("y ~ x + g", data.people(), offset="z").fit_regularized(alpha=4), 4)


@pytest.mark.parametrize("method, alpha", [("l1", 9), ("elastic_net", 0.005)])
def test_frequency_weights_are_repeats(method, alpha):
    frame = data.people()
    weighted = lc.Logit.from_formula("y ~ x + z + g + d", frame, freq_weights="f")
    repeated = lc.Logit.from_formula("y ~ x + z + g + d", frame.loc[frame.index.repeat(frame.f)])
    ours, theirs = (model.fit_regularized(method=method, alpha=alpha) for model in (weighted, repeated))
    assert_allclose(ours.summary_frame(), theirs.summary_frame(), rtol=1e-6)


def test_a_sparse_factor_beside_a_year_and_its_square():
    y, x, _, year = binary(2000)
    frame = pd.DataFrame({"y": y, "x": x, "year": year, "shop": np.random.default_rng(1).integers(0, 150, 2000)})
    model = lc.Logit.from_formula("y ~ x + year + I(year**2) + C(shop)", frame)
    assert model.problem.design.sparsity.split is not None
    results = model.fit_regularized(alpha={"C(shop)": 1.3})
    assert_optimal(results, 1.3 * results.params.index.str.startswith("C(shop)"))
    assert 10 < results.trimmed.sum() < 149


def test_dask_gives_the_same_fit():
    frame = data.people()
    table = dd.from_pandas(frame, npartitions=3)
    ours, theirs = (lc.MNL.from_formula("pick ~ x + z + g + d", each) for each in (table, frame))
    found, expected = (model.fit_regularized(alpha=SLOPES, cov_type="HC1") for model in (ours, theirs))
    assert_allclose(found.summary_frame(), expected.summary_frame(), rtol=1e-6)


def test_the_start_does_not_matter(lasso):
    for start in (lasso.params * 1.1 + 0.01, np.full(7, 1e4)):
        again = lasso.model.fit_regularized(start, alpha={**SLOPES, "k": 99})
        assert_allclose(again.params, lasso.params, rtol=1e-8)


# Hard data.


def test_units_change_nothing_but_the_penalty():
    y, x, z, _ = binary()
    units = np.array([1, 1e8, 1e-6, 1e3])
    plain = logit(y, x, z, x * z).fit_regularized(alpha=free_constant(4, 9))
    scaled = logit(y, 1e8 * x, 1e-6 * z, 1e3 * x * z).fit_regularized(alpha=free_constant(4, 9) * units)
    assert_allclose(scaled.summary_frame().mul(units, axis=0), plain.summary_frame(), rtol=1e-7)


def test_a_polynomial_in_the_year_equals_the_centred_one():
    # Only the highest power is penalised, and centring leaves its coefficient as it is.
    y, x, _, year = binary()
    raw, centred = (
        logit(y, x, each, each**2, each**3).fit_regularized(alpha=[0, 5, 0, 0, 30]) for each in (year, year - 2005)
    )
    assert raw.params.iloc[-1] != 0
    assert_allclose(raw.summary_frame().iloc[[1, 4]], centred.summary_frame().iloc[[1, 4]], rtol=1e-5)
    assert_allclose(raw.predict(), centred.predict(), atol=1e-6)


def test_an_attribute_far_from_zero_equals_its_differences():
    frame = data.choices(30).assign(stamp=lambda each: (50 * each.time).round())
    near, far = (
        lc.ConditionalLogit.from_formula("chosen ~ cost + stamp", each, **data.IDS).fit_regularized(alpha=0.01)
        for each in (frame, frame.assign(stamp=frame.stamp + 1.7e12))
    )
    assert_allclose(far.summary_frame(), near.summary_frame(), rtol=1e-8)


@pytest.mark.parametrize("alpha", [1, 1e-5])
def test_a_penalty_bounds_separation(alpha):
    _, x, z, _ = binary()
    results = logit((x > 0) * 1, x, z).fit_regularized(alpha=free_constant(3, alpha))
    assert results.converged
    assert_allclose(results.model.score(results.params)[1], alpha, rtol=1e-6)


def test_terms_with_no_penalty_are_held_to_the_usual_checks():
    y, x, z, _ = binary()
    with pytest.raises(lc.SeparationError, match=r"'x2'.*not penalised") as caught:
        logit(np.where(z > 2, 1, y), x, z > 2).fit_regularized(alpha=[0, 1, 0])
    assert caught.value.terms == ["x2"]
    with pytest.raises(lc.IdentificationError, match=r"'x1', 'x2' are collinear.*not penalised"):
        logit(y, x, 2 * x, z).fit_regularized(alpha=[0, 0, 0, 1])


def test_collinear_columns():
    y, x, z, _ = binary()
    alone = logit(y, x, z).fit_regularized(alpha=[0, 2, 2]).params
    with pytest.warns(lc.LogitChoiceWarning, match="'x1', 'x2' are collinear"):
        twice = logit(y, x, x, z).fit_regularized(alpha=[0, 2, 2, 2])
    assert_allclose(sorted(twice.params.iloc[1:3]), [0, alone.iloc[1]])
    # The longer column does the same work for less penalty, and a ridge shares it in proportion.
    assert logit(y, x, 2 * x, z).fit_regularized(alpha=[0, 2, 2, 2]).trimmed.tolist() == [False, True, False, False]
    shared = logit(y, 1e4 * x, 1e4 * z, 1e4 * (x + z)).fit_regularized(alpha=[0, 2, 2, 2], L1_wt=0).params
    assert_allclose(shared.iloc[1] + shared.iloc[2], shared.iloc[3], rtol=1e-5)


@pytest.mark.parametrize("alpha, L1_wt", [(2, 1), (0.01, 1), (1, 0.5), (1, 0)])
def test_more_columns_than_rows(alpha, L1_wt):
    rng = np.random.default_rng(0)
    exog = rng.normal(size=(40, 200))
    y = (exog[:, :3].sum(axis=1) + rng.logistic(size=40) > 0) * 1
    results = logit(y, exog).fit_regularized(alpha=free_constant(201, alpha), L1_wt=L1_wt)
    assert_optimal(results, free_constant(201, alpha), L1_wt)
    assert np.isfinite(results.bse[~results.trimmed]).all()


def test_everything_can_be_zero():
    results = data.build("logit").fit_regularized(alpha=1e6)
    assert (results.nnz_params, results.df_model) == (0, 0)
    assert (results.get_prediction().predicted == 0.5).all()
    assert results.get_margeff().bse.isna().all(axis=None)
    assert "Set to zero" in str(pickle.loads(pickle.dumps(results)).summary())


# statsmodels' numbers.


@pytest.mark.parametrize("options", [{}, {"trim_mode": "size", "size_trim_tol": 0.2}, {"trim_mode": "off"}])
def test_logit_equals_statsmodels(options):
    frame = data.spector()
    endog, exog = frame.GRADE, sm.add_constant(frame[["GPA", "TUCE", "PSI"]])
    options = {"alpha": np.array([0, 3, 3, 1.0]), "acc": 1e-14, "disp": 0, **options}
    ours, theirs = (kind(endog, exog).fit_regularized(**options) for kind in (lc.Logit, sm.Logit))
    for name in ("params", "bse", "pvalues", "trimmed", "nnz_params", "llf", "aic", "bic", "df_model", "df_resid"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-4, err_msg=name)
    assert_allclose(ours.cov_params(), theirs.cov_params(), atol=1e-3)
    assert_allclose(ours.conf_int(), theirs.conf_int(), atol=1e-3)


def test_mnl_takes_mnlogits_table():
    frame = data.anes()
    exog = sm.add_constant(frame[["selfLR", "educ", "logpopul"]])
    alpha = np.outer([0, 1, 2, 3], np.arange(4.0, 10))
    theirs = sm.MNLogit(frame.PID, exog).fit_regularized(alpha=alpha, acc=1e-13, disp=0)
    labelled = pd.DataFrame(alpha, exog.columns).iloc[:0:-1]
    for given in (alpha, labelled):
        ours = lc.MNL(frame.PID, exog).fit_regularized(alpha=given)
        assert_allclose(ours.params, np.ravel(theirs.params, "F"), atol=1e-4)
    assert_allclose(ours.bse, np.ravel(theirs.bse, "F"), atol=1e-4)
    assert_allclose([ours.aic, ours.df_model], [theirs.aic, theirs.df_model])


@pytest.mark.parametrize("L1_wt", [1, 0.5, 0])
def test_the_elastic_net_has_the_scale_of_glm(L1_wt):
    y, x, z, _ = binary()
    exog = np.column_stack([x, z, x * z])
    options = {"method": "elastic_net", "alpha": 0.04, "L1_wt": L1_wt}
    theirs = sm.GLM(y, exog, sm.families.Binomial()).fit_regularized(**options)
    assert_allclose(lc.Logit(y, exog).fit_regularized(**options).params, theirs.params, atol=1e-4)


def test_conditional_logit_has_the_scale_of_its_namesake():
    frame = data.choices(25, 2, ragged=True)
    exog = frame[["cost", "time", "quality"]]
    theirs = ConditionalLogit(frame.chosen, exog, groups=frame.case).fit_regularized(alpha=0.03)
    ours = lc.ConditionalLogit(frame.chosen, exog, case=frame.case).fit_regularized(alpha=0.03)
    assert_allclose(ours.params, theirs.params, atol=1e-4)


def test_refit_and_robust_errors_are_those_of_the_kept_terms():
    frame = data.people()
    clusters = {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
    expected = lc.Logit.from_formula("y ~ x + z", frame).fit(**clusters)
    model = lc.Logit.from_formula("y ~ x + z + d + k", frame)
    options = {"alpha": {"x": 5, "d": 99, "k": 99}, "refit": True}
    for results in (
        model.fit_regularized(**options, **clusters),
        model.fit_regularized(**options).get_robustcov_results(**clusters),
    ):
        assert_allclose(results.summary_frame().iloc[:3, :2], expected.summary_frame().iloc[:, :2], rtol=1e-5)
        assert results.summary_frame().p_value.isna().all()


def test_a_ridge_adds_to_the_information():
    y, x, z, _ = binary()
    exog = np.column_stack([x, z])
    results = lc.Logit(y, exog).fit_regularized(alpha=30, L1_wt=0)
    shares = expit(exog @ results.params)
    bread = np.linalg.inv(exog.T * shares * (1 - shares) @ exog + 30 * np.eye(2))
    assert_allclose(results.cov_params(), bread, rtol=1e-5)
    sandwich = bread @ (exog.T * (y - shares) ** 2 @ exog) @ bread
    assert_allclose(results.get_robustcov_results("HC0").cov_params(), sandwich, rtol=1e-5)


# Options.


def test_alpha_by_name():
    model = lc.MNL.from_formula("pick ~ x + g", data.people())
    named = {"g": 2, "g[T.q]": 3, "g[T.q]:car": 4, "x": 5}
    expected = model.fit_regularized(alpha=[0, 4, 2, 5, 0, 3, 2, 5]).params
    for alpha in (named, pd.Series(named)):
        assert model.fit_regularized(alpha=alpha).params.equals(expected)


def test_steps_are_counted_and_reported(lasso):
    seen = []
    with pytest.warns(ConvergenceWarning, match="maxiter=2"):
        results = lasso.model.fit_regularized(alpha=1, maxiter=2, callback=seen.append)
    assert not results.converged and len(seen) == 2
    assert_allclose(seen[-1], results.params)
    loose, tight = (lasso.model.fit_regularized(alpha=1, acc=acc).mle_retvals["iterations"] for acc in (1e-2, 0))
    assert loose < tight


@pytest.mark.parametrize("options, message", [
    ({"method": "newton"}, "Unknown method"), ({"alpha": -1}, "negative"), ({"alpha": np.nan}, "finite"),
    ({"alpha": [1, 2]}, "7 finite numbers"), ({"alpha": {"xx": 1}}, "Did you mean 'x'"), ({"L1_wt": 2}, "L1_wt"),
    ({"trim_mode": "all"}, "trim_mode"), ({"acc": "tight"}, "acc"), ({"callback": 1}, "callback"),
    ({"cov_type": "bootstrap"}, "exactly zero"), ({"cov_type": "opg"}, "opg"),
    ({"refit": True, "trim_mode": "off"}, "one or the other"),
])  # fmt: skip
def test_bad_options_are_named(lasso, options, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        lasso.model.fit_regularized(**options)


@pytest.mark.parametrize("kind, message", [
    ("mixed", "MixedLogit"), ("nested", "NestedLogit"), ("latent", "LatentClassLogit"), ("scaled", "scale="),
    ("logit, constrained", "constraints="),
])  # fmt: skip
def test_other_models_are_refused(kind, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        data.build(kind).fit_regularized(alpha=1)


# No tests on show.


def restored(results, how, folder):
    if how == "saved":
        results.save(folder / "fit.json")
        return lc.load(folder / "fit.json")
    return pickle.loads(pickle.dumps(results)) if how == "pickled" else results


@pytest.mark.parametrize("how", ["fresh", "saved", "pickled"])
def test_no_table_has_tests(lasso, how, tmp_path):
    results, frame = restored(lasso, how, tmp_path), data.people()
    assert results.trimmed.equals(lasso.trimmed) and results.bse.equals(lasso.bse) and results.aic == lasso.aic
    assert results.summary().tables[1].data[0] == ["", "coef", "std err"]
    assert list(results.summary2().tables[1]) == ["Coef.", "Std.Err."]
    assert "p-value" not in str(results.summary()) and np.isnan(results.llr_pvalue)
    derived = [results.odds_ratios(), results.get_margeff(data=frame), results.shares(frame)]
    derived += [results.wtp("z", data=frame), results.contrasts("g", kind="ratio", data=frame)]
    for each in (results, *derived):
        assert each.summary_frame().iloc[:, 2:].isna().all(axis=None)
        assert "P>" not in str(each.summary())
        for below in ("se", "z", "ci"):
            text = str(lc.compare(each, below=below))
            assert "*" not in text and "(fixed)" not in text and "interval" not in text
    assert_allclose(results.predict(frame), lasso.model.predict(lasso.params))


def test_other_columns_of_a_table_keep_their_tests(lasso):
    table = lc.compare({"lasso": lasso, "plain": lasso.model.fit()}, below="ci", keep="x", stats=[]).to_frame()
    assert "*" not in table.lasso.iloc[0] and table.lasso.iloc[1] == ""
    assert table.plain.iloc[0].endswith("***") and table.plain.iloc[1].startswith("[")


def test_plots_have_no_intervals(lasso):
    matplotlib.use("Agg")
    for figure in (lc.plot_coefficients(lasso), lc.plot_probabilities(lasso, "x")):
        (axes,) = figure.axes
        assert "%" not in axes.get_xlabel() + axes.get_ylabel()
        drawn = [path.vertices for collection in axes.collections for path in collection.get_paths()]
        assert not any(np.isfinite(vertices).all(axis=1).any() for vertices in drawn)
        pyplot.close(figure)


def test_a_zero_has_no_error(lasso):
    test = lasso.t_test("x = 0, k = 0, x = k")
    assert_allclose(test.sd, [lasso.bse["x"], np.nan, np.nan])
    assert np.isnan(test.pvalue).tolist() == [False, True, True]
    assert np.isnan(lasso.cov_params("x, x + k").to_numpy()).tolist() == [[False, True], [True, True]]
    assert np.isnan(lasso.odds_ratios().bse["k"])
    for kind in ("difference", "ratio", "odds_ratio"):
        assert lasso.contrasts("k", step=1, kind=kind).bse.isna().all(axis=None)


def test_what_needs_maximum_likelihood_is_refused(lasso):
    smaller = lc.Logit.from_formula("y ~ x", data.people())
    calls = [
        lambda: lasso.f_test("x = k"),
        lambda: lasso.lr_test(smaller.fit()),
        lambda: lasso.model.fit().lr_test(smaller.fit_regularized(alpha=1)),
        lambda: lasso.with_priors({1: 0.1}),
        lambda: lasso.conf_int(method="profile"),
        lambda: lasso.get_robustcov_results("bootstrap"),
        lambda: lasso.odds_ratios().t_test("x = 1"),
        lambda: lasso.t_test_pairwise("g"),
        lambda: lasso.rebase(1),
        lasso.wald_test_terms,
        lasso.combine_test,
        lasso.get_influence,
        lambda: lc.pool([lasso, lasso]),
        lambda: lc.pool([lasso.odds_ratios(), lasso.odds_ratios()]),
    ]
    for call in calls:
        with pytest.raises(lc.LogitChoiceError):
            call()
