"""The rest of statsmodels' interface, and its tools on our models."""

import contextlib
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from statsmodels.imputation import mice
from statsmodels.imputation.bayes_mi import MI, BayesGaussMI
from statsmodels.stats.contrast import ContrastResults, WaldTestResults
from statsmodels.stats.mediation import Mediation
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.outliers_influence import MLEInfluence

import logitchoice as lc
from logitchoice.fitting.tolerance import settled
from tests import data
from tests.data import IDS
from tests.helpers import close, same_fit

BINARY = "y ~ x + np.log(z) + g"
OUTCOMES = "code ~ x + g"


@pytest.fixture(scope="module")
def frame():
    people = data.people()
    return people.assign(y=people.y.astype(int), code=pd.factorize(people.pick, sort=True)[0], w=people.index % 3 + 1)


@pytest.fixture(scope="module")
def logits(frame):
    return lc.Logit.from_formula(BINARY, frame).fit(), smf.logit(BINARY, frame).fit(disp=0)


@pytest.fixture(scope="module")
def mnls(frame):
    return lc.MNL.from_formula(OUTCOMES, frame).fit(), smf.mnlogit(OUTCOMES, frame).fit(disp=0)


def seeded(function):
    """The keyword that seeds one of statsmodels' tools. Before 0.15 they draw from NumPy's global state."""
    np.random.seed(1)
    return {"rng": np.random.default_rng(1)} if "rng" in inspect.signature(function).parameters else {}


# Models.


def test_a_logits_own_functions(logits):
    ours, theirs = (each.model for each in logits)
    params, indices = logits[1].params.to_numpy() * 0.9, np.linspace(-5, 5, 7)
    close(ours.cdf(indices), theirs.cdf(indices))
    close(ours.pdf(indices), theirs.pdf(indices))
    close(ours.score_factor(params), theirs.score_factor(params))
    close(ours.hessian_factor(params), theirs.hessian_factor(params))
    close(ours.predict(params, theirs.exog[:5]), theirs.predict(params, theirs.exog[:5]))
    close(ours.get_distribution(params, exog=theirs.exog[:5]).mean(), theirs.predict(params, theirs.exog[:5]))
    assert (ours.J, ours.K, ours.df_resid) == (2, 5, theirs.df_resid)


def test_an_mnls_own_functions(mnls):
    ours, theirs = (each.model for each in mnls)
    table = mnls[1].params * 0.9
    assert (ours.J, ours.K, ours.exog_names) == (theirs.J, theirs.K, theirs.exog_names)
    close(ours.cdf(ours.exog @ table), theirs.cdf(theirs.exog @ table.to_numpy()))
    for got, expected in zip(ours.loglike_and_score(table), theirs.loglike_and_score(table.to_numpy()), strict=True):
        close(got, expected)
    close(ours.predict(table, theirs.exog[:4]), theirs.predict(table.to_numpy(), theirs.exog[:4]))
    close(mnls[0].resid_misclassified, mnls[1].resid_misclassified)


def test_a_table_of_parameters_goes_by_its_labels():
    results = data.fitted("mnl")
    close(results.model.loglike(results.coef_matrix().iloc[::-1, ::-1]), results.llf)
    with pytest.raises(lc.LogitChoiceError, match="column for the base"):
        results.model.loglike(results.coef_matrix(base="car"))


@pytest.mark.filterwarnings("ignore:Dropped 1 case")
def test_factors_make_the_weighted_derivatives(frame):
    untidy = frame.assign(x=frame.x.mask(frame.index == 3)).sample(frac=1, random_state=0)
    model = lc.MNL.from_formula(OUTCOMES, untidy, base=1, weights="w", offset={2: "z"})
    params = np.linspace(-0.5, 0.5, 8)
    close(model.score_factor(params).T @ model.exog, model.score(params).reshape(2, -1))
    hessian = np.einsum("njl,nk,nm->jklm", model.hessian_factor(params), model.exog, model.exog)
    close(hessian.reshape(8, 8), model.hessian(params))
    plain = lc.MNL.from_formula(OUTCOMES, frame, base=1).fit()
    close(plain.model.cdf(plain.model.exog @ plain.coef_matrix()), plain.predict())
    long = data.fitted("aggregate")
    close(long.model.exog.T @ long.model.score_factor(long.params / 2), long.model.score(long.params / 2))


@pytest.mark.parametrize("name", ["cdf", "pdf", "score_factor", "hessian_factor", "get_distribution"])
def test_what_has_no_meaning_is_refused_by_name(name):
    results = data.fitted("nested")
    with pytest.raises(lc.LogitChoiceError, match=name):
        getattr(results.model, name)(results.params)


@pytest.mark.filterwarnings("ignore:Dropped 1 case")
def test_the_data_tell_the_truth(frame):
    holed = frame.assign(x=frame.x.mask(frame.index == 3))
    ours, theirs = lc.Logit.from_formula(BINARY, holed), smf.logit(BINARY, holed)
    for name in ("endog", "exog", "orig_exog", "k_constant", "const_idx", "row_labels"):
        close(getattr(ours.data, name), getattr(theirs.data, name))
    assert (ours.data.xnames, ours.data.ynames) == (theirs.data.xnames, theirs.data.ynames)
    assert ours.data.frame.equals(holed)
    assert ours.fit().k_constant == lc.Logit.from_formula("y ~ 0 + g", frame).k_constant == 1
    assert lc.Logit(frame.y, frame[["x"]]).k_constant == 0


def test_every_attribute_works_or_is_refused(kind):
    results = data.fitted(kind)
    for each in (results, results.model, results.model.data):
        assert not hasattr(each, "initialize")
        for name in dir(each):
            with contextlib.suppress(lc.LogitChoiceError):
                getattr(each, name)


def test_fit_constrained(frame):
    model = lc.Logit.from_formula(BINARY, frame)
    options = {"cov_type": "HC0", "cov_kwds": {"scaling_factor": 1.5}}
    theirs = smf.logit(BINARY, frame).fit_constrained("x = g[T.q]", disp=0, **options)
    ours = model.fit_constrained("x = g[T.q]", **options)
    close(ours.params, theirs.params)
    close(ours.bse, theirs.bse)
    close(ours.constraints.coefs, theirs.constraints.coefs)
    assert model.df_model == ours.df_model + 1
    both = lc.Logit.from_formula(BINARY, frame, fixed={"x": 1}, constraints="g[T.q] = g[T.r]")
    twice = lc.Logit.from_formula(BINARY, frame, fixed={"x": 1}).fit_constrained("g[T.q] = g[T.r]")
    same_fit(pickle.loads(pickle.dumps(twice)), both.fit())


def test_fit_constrained_is_the_constrained_model():
    results = data.build("nested").fit_constrained(data.CONSTRAINTS["nested"])
    assert type(results) is type(data.fitted("nested"))
    same_fit(results, data.fitted("nested, constrained"))


@pytest.mark.parametrize("penalty", [None, "firth"])
def test_tol_tightens_and_never_loosens(penalty):
    model = data.build("logit")
    exact = model.fit(penalty=penalty)
    close(model.fit(penalty=penalty, tol=0.5, full_output=False).params, exact.params, rtol=1e-12)
    assert model.fit(penalty=penalty, tol=1e-300).converged
    solution = exact.frozen_fit.solution
    near = type(solution)(**{**vars(solution), "params": solution.params + 1e-6})
    close(settled(model.problem, near, 1e-11).params, model.fit(penalty=penalty, tol=1e-11).params, 0, 1e-10)
    with pytest.raises(lc.LogitChoiceError, match="tol must be"):
        model.fit(tol=0)


def test_tol_below_the_simulation_error_is_not_claimed():
    with pytest.warns(lc.LogitChoiceWarning, match="simulation errors"):
        data.build("mixed").fit(tol=1e-10)


def test_an_optimisers_keywords_reach_it(monkeypatch):
    model, seen = data.build("logit"), {}
    real = optimize.minimize
    monkeypatch.setattr(optimize, "minimize", lambda *given, **more: seen.update(more) or real(*given, **more))
    loose = model.fit(method="lbfgs", m=3, pgtol=0.1, loglike_and_score=model.loglike_and_score)
    assert (seen["options"]["maxcor"], seen["options"]["gtol"]) == (3, 0.1)
    same_fit(loose, data.fitted("logit"))
    same_fit(model.fit(method="minimize", min_method="trust-exact"), loose)
    same_fit(model.fit(method="basinhopping", niter=1, seed=3), loose)
    with pytest.raises(TypeError, match="pgtoll"):
        model.fit(method="lbfgs", pgtoll=0.1)
    with pytest.raises(TypeError, match="option of method='lbfgs'"):
        model.fit(pgtol=0.1)


# Results.


def test_residuals_distributions_and_design_matrices(logits, frame):
    ours, theirs = logits
    close(ours.resid_generalized, theirs.resid_generalized)
    close(ours.resid_misclassified, (theirs.predict() > 0.5) != frame.y)
    close(ours.get_distribution().var(), theirs.get_distribution().var())
    close(ours.predict(which="var"), theirs.predict(which="var"))
    close(ours.get_distribution(exog=frame[:5]).mean(), theirs.predict(frame[:5]))
    design = theirs.model.data.orig_exog[:5]
    for given in (design.to_numpy(), design.iloc[:, ::-1], design.rename(columns={"Intercept": "const"})):
        close(ours.predict(given, transform=False), theirs.predict(design, transform=False))
    close(ours.get_prediction(exog=design, transform=False).se, theirs.get_prediction(exog=frame[:5]).se)
    with pytest.raises(lc.DataError, match="design matrix"):
        ours.predict(design.rename(columns={"Intercept": "const"}).iloc[:, ::-1], transform=False)


def test_groups_are_binomial():
    girls = data.menarche()
    results = lc.Logit.from_formula("yes + no ~ Age", girls).fit()
    close(results.get_distribution().mean(), (girls.yes + girls.no) * results.predict())
    close(results.get_distribution(girls[:3]).support()[1], (girls.yes + girls.no)[:3])


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_info_criteria(cov_type, frame):
    ours = lc.Logit.from_formula(BINARY, frame).fit(cov_type=cov_type)
    theirs = smf.logit(BINARY, frame).fit(disp=0, cov_type=cov_type)
    for crit, more in [("aic", 2), ("bic", 2), ("tic", 0), ("gbic", 0)]:
        close(ours.info_criteria(crit, more), theirs.info_criteria(crit, more), rtol=1e-9)


# Score tests.


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_score_test_of_further_columns(cov_type, logits, frame):
    ours, theirs = logits
    extra = pd.DataFrame({"square": frame.x**2, "z": frame.z})
    expected = theirs.score_test(extra.to_numpy(), cov_type=cov_type)
    statistic, pvalue = test = ours.get_robustcov_results(cov_type).score_test(extra[::-1])
    close([statistic, pvalue], np.hstack([*expected][:2]))
    close(ours.score_test(extra.to_numpy(), cov_type=cov_type).statistic, statistic)
    close(ours.score_test(extra + 1e8, cov_type=cov_type).statistic, statistic, 1e-5)
    assert test.k_constraint == 2 and "square = 0" in str(test)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_score_test_of_constraints(cov_type, frame):
    ours = lc.Logit.from_formula(BINARY, frame).fit_constrained("g[T.q] = g[T.r], x = 1", cov_type=cov_type)
    theirs = smf.logit(BINARY, frame).fit_constrained("g[T.q] = g[T.r], x = 1", disp=0)
    close(ours.score_test().statistic, np.squeeze([*theirs.score_test(cov_type=cov_type)][0]))


def test_score_test_at_other_estimates(mnls, frame):
    ours, _ = mnls
    held = ours.model.fit_constrained("x:1 = 0, x:2 = 0")
    score = ours.model.score(held.params)
    test = ours.score_test(params_constrained=held.coef_matrix(), k_constraints=2)
    close(test.statistic, score @ np.linalg.solve(ours.model.information(held.params), score))
    close(tuple(lc.MNL.from_formula("code ~ g", frame).fit().score_test(frame.x)), tuple(test))


def test_clustered_score_test(frame):
    options = {"cov_kwds": {"groups": frame.index // 10, "use_correction": False}}
    held = lc.MNL.from_formula(OUTCOMES, frame, weights="w", fixed={"x:1": 0, "x:2": 0}).fit(**options)
    rows = np.isin(held.params.index, ["x:1", "x:2"])
    influence = held.model.score_obs(held.params) @ np.linalg.inv(held.model.hessian(held.params))[:, rows]
    sums = pd.DataFrame(influence).groupby(frame.index // 10).sum().to_numpy()
    expected = sums.sum(axis=0) @ np.linalg.solve(sums.T @ sums, sums.sum(axis=0))
    close(held.score_test().statistic, expected)
    close(lc.MNL.from_formula("code ~ g", frame, weights="w").fit(**options).score_test(frame.x).statistic, expected)


def test_score_test_in_long_data_and_of_a_nest():
    choices = data.frame("conditional").sample(frac=1, random_state=0)
    short = lc.ConditionalLogit.from_formula("chosen ~ cost | income", choices, **IDS).fit()
    held = lc.ConditionalLogit.from_formula("chosen ~ cost + time | income", choices, **IDS, fixed={"time": 0}).fit()
    close(short.score_test(choices.time).statistic, held.score_test().statistic)
    nested = data.build("nested", fixed={"lambda.ab": 0.5}).fit()
    score = nested.model.score(nested.params)
    close(nested.score_test().statistic, score @ np.linalg.solve(nested.model.information(nested.params), score))


def test_a_choosers_trait_cancels_from_a_score_test():
    choices = data.choices()
    with pytest.raises(lc.DataError, match="'income' in exog_extra does not vary"):
        lc.ConditionalLogit.from_formula("chosen ~ cost", choices, **IDS).fit().score_test(choices.income)


def test_an_array_for_a_score_test_is_in_the_order_of_the_data(frame):
    results = lc.Logit.from_formula("y ~ x", frame, subset=frame.index[::-1]).fit()
    expected = lc.Logit.from_formula("y ~ x", frame).fit().score_test(frame.z)
    close(results.score_test(frame.z.to_numpy()).statistic, expected.statistic)


def test_an_offset_for_predictions_with_errors(frame):
    ours = lc.Logit(frame.y, sm.add_constant(frame.x), offset=frame.d).fit()
    theirs = sm.Logit(frame.y, sm.add_constant(frame.x), offset=frame.d).fit(disp=0)
    given = {"exog": sm.add_constant(frame.x)[:5], "offset": np.arange(5.0)}
    close(ours.get_prediction(**given).conf_int(), theirs.get_prediction(**given).conf_int())


def test_bad_score_tests_are_named(logits, frame):
    ours, _ = logits
    for options, message in [
        ({}, "nothing to test"),
        ({"exog_extra": 2 * frame.x}, "collinear"),
        ({"exog_extra": frame.z.mask(frame.index == 3)}, "missing"),
        ({"exog_extra": np.ones(7)}, "a row for each"),
        ({"exog_extra": frame.z, "hypothesis": "separate"}, "separate"),
    ]:
        with pytest.raises(lc.LogitChoiceError, match=message):
            ours.score_test(**options)
    with pytest.raises(lc.LogitChoiceError, match="maximum likelihood"):
        ours.model.fit(penalty="firth").score_test(frame.z)


# Pairs, and tables.


@pytest.mark.parametrize("term", ["g", "C(g, Sum)", "C(g, Poly)", "C(g, Treatment('q'))"])
def test_pairs_of_levels(term, frame, logits):
    ours = (
        lc.Logit.from_formula(f"y ~ x + np.log(z) + {term}", frame).fit().t_test_pairwise(term, ["hs", "fdr_bh"], 0.1)
    )
    expected = logits[1].t_test_pairwise("g", ["hs", "fdr_bh"], 0.1).result_frame
    pd.testing.assert_frame_equal(ours.result_frame, expected, rtol=1e-5)


def test_pairs_by_outcome(mnls):
    ours, _ = mnls
    table = ours.t_test_pairwise("g", "holm").result_frame
    close(table.loc["r-q:2", "z"], ours.t_test("g[T.r]:2 = g[T.q]:2").tvalue[0])
    close(table["pvalue-holm"], multipletests(table["P>|z|"], method="holm")[1])
    with pytest.raises(lc.LogitChoiceError, match="levels of one factor"):
        ours.t_test_pairwise("x")


def test_combine_test(mnls, frame):
    ours, _ = mnls
    table = ours.combine_test().table
    assert list(table.columns) == list(ours.wald_test_terms().table.columns)
    close(table.statistic["0 = 2"], ours.wald_test("x:2 = 0, g[T.q]:2 = 0, g[T.r]:2 = 0").statistic)
    # Neither the base nor the coding of the constant matters.
    other = lc.MNL.from_formula("code ~ 0 + g + x", frame, base=2)
    close(other.fit().combine_test().table, table)
    survey = other.fit(cov_kwds={"groups": frame.index // 10, "strata": frame.index // 100}).combine_test().table
    close(survey.pvalue, stats.f.sf(survey.statistic, 3, 45))
    tied = ours.model.fit_constrained("x:1 = x:2").combine_test().table
    assert tied.df_constraint.tolist() == [3, 3, 2]
    with pytest.raises(lc.LogitChoiceError, match="MNL"):
        data.fitted("conditional").combine_test()


def test_tests_are_labelled_tables(mnls):
    ours, _ = mnls
    words = "x:1 = x:2, g[T.q]:1"
    for test, kind, label in [
        (ours.t_test(words), ContrastResults, "x:1 = x:2"),
        (ours.t_test(-np.eye(8)[3]), ContrastResults, "-x:1 = 0"),
        (ours.wald_test(words), ContrastResults, "g[T.q]:1 = 0"),
        (ours.f_test("x:1 = x:2 = 1"), ContrastResults, "x:1 - x:2 = 0"),
        (ours.wald_test_terms(), WaldTestResults, "Intercept"),
        (ours.combine_test(), WaldTestResults, "1 = 2"),
        (ours.t_test_pairwise("g", factor_labels=["<b>", "q", "r"]), object, "r-q:2"),
        (ours.lr_test(ours.model.fit_constrained("x:1 = 0")), object, "Likelihood-ratio"),
    ]:
        assert isinstance(test, kind)
        html = test._repr_html_()
        assert label in str(test) and label in html and "<table" in html and "<b>" not in html
        assert label in " ".join(test.summary_frame().index)


def test_a_contradiction_is_not_blamed_on_clusters(logits):
    tied = logits[0].model.fit_constrained("g[T.q] = g[T.r]")
    with pytest.warns(lc.LogitChoiceWarning, match="contradict") as caught:
        assert np.isnan(tied.wald_test("g[T.q] = 0, g[T.r] = 1").statistic)
    assert "cluster" not in str(caught[0].message)


# statsmodels' tools.


def test_mice(frame):
    holed = frame[["y", "x", "z"]].astype(float)
    holed.loc[::7, "x"], holed.loc[::11, "y"] = np.nan, np.nan

    def pooled(model, options):
        imputed = mice.MICEData(holed, **seeded(mice.MICEData))
        imputed.set_imputer("y", model_class=model, fit_kwds=options)
        return mice.MICE("y ~ x + z", model, imputed, n_skip=0, fit_kwds=dict(options)).fit(1, 3)

    ours, theirs = pooled(lc.Logit, {}), pooled(sm.Logit, {"disp": 0})
    for name in ("params", "bse", "frac_miss_info"):
        close(getattr(ours, name), getattr(theirs, name), rtol=1e-5)
    assert ours.summary().tables[1].index.tolist() == ["Intercept", "x", "z"]


def test_mi(frame):
    def pooled(model):
        holed = frame[["x", "z"]].mask(np.arange(1000).reshape(-1, 2) % 9 == 0)
        imputed = BayesGaussMI(holed, **seeded(BayesGaussMI))
        options = {"model_args_fn": lambda full: [full.assign(y=frame.y)], "fit_kwds": lambda _: {"disp": 0}}
        return MI(imputed, model, formula="y ~ x + z", burn=1, nrep=3, skip=0, **options).fit()

    close(pooled(lc.Logit).bse, pooled(sm.Logit).bse)


@pytest.mark.parametrize("method", ["parametric", "boot"])
@pytest.mark.parametrize("formulas", [True, False])
def test_mediation(method, formulas, frame):
    table = frame.assign(treated=(frame.g == "q") * 1.0, m=(frame.x > 0) * 1.0, const=1.0)

    def effects(model, **options):
        if formulas:
            outcome = model.from_formula("y ~ treated * m + np.log(z)", table, **options)
            mediation = Mediation(outcome, model.from_formula("m ~ treated + z", table, **options), "treated", "m")
        else:
            # The default names of arrays are these, in another order.
            exog = table[["const", "treated", "m"]].set_axis(["const", "x2", "x1"], axis=1)
            outcome = model(table.y, exog, **options)
            mediator = model(table.m.to_numpy(), table[["const", "treated"]].to_numpy(), **options)
            mediation = Mediation(outcome, mediator, [1, 1], 2)
        return mediation.fit(method, n_rep=4, **seeded(Mediation.fit)).summary()

    close(effects(lc.Logit), effects(sm.GLM, family=sm.families.Binomial()), rtol=1e-4, atol=1e-6)


def test_mediation_refuses_what_it_would_lose(frame):
    outcome = lc.Logit.from_formula("y ~ x + z", frame, weights="w")
    with pytest.raises(lc.LogitChoiceError, match="weights"):
        Mediation(outcome, smf.ols("z ~ x", frame), "x", "z").fit(n_rep=2)


def test_mle_influence(logits):
    ours, theirs = map(MLEInfluence, logits)
    close(ours.summary_frame(), theirs.summary_frame(), rtol=1e-5)
