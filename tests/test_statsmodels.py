"""Agreement with statsmodels, and with published results."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults

import logitchoice as lc
from tests import data
from tests.data import IDS
from tests.helpers import close, same_fit

PARTY = "PID ~ logpopul + selfLR + age + educ + income"


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_logit(cov_type):
    frame, formula = data.anes(), "vote ~ selfLR + C(educ) * age + np.log(popul + 1) + standardize(income)"
    options = {"cov_type": cov_type, "cov_kwds": {"groups": frame.age.astype(int)} if cov_type == "cluster" else None}
    ours = lc.Logit.from_formula(formula, frame).fit(**options)
    theirs = smf.logit(formula, frame).fit(disp=0, **options)
    assert list(ours.params.index) == list(theirs.params.index)
    for name in (
        "params",
        "bse",
        "tvalues",
        "pvalues",
        "llf",
        "llnull",
        "llr",
        "prsquared",
        "aic",
        "bic",
        "df_model",
        "df_resid",
        "fittedvalues",
        "resid_dev",
        "resid_pearson",
    ):
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.conf_int(0.1), theirs.conf_int(0.1))
    close(ours.cov_params(), theirs.cov_params())
    close(ours.predict(frame.head(9)), theirs.predict(frame.head(9)))
    close(ours.pred_table(), theirs.pred_table())
    close(ours.pred_table(threshold=0.8), theirs.pred_table(0.8))
    close(ours.model.exog, theirs.model.exog)
    close(ours.model.endog, theirs.model.endog)
    close(ours.wald_test_terms().table.statistic, theirs.wald_test_terms(scalar=True).table.statistic)


@pytest.mark.parametrize("cov_type", ["nonrobust", "cluster"])
def test_mnl(cov_type):
    frame = data.anes()
    options = {"cov_type": cov_type, "cov_kwds": {"groups": frame.age.astype(int)} if cov_type == "cluster" else None}
    ours, theirs = lc.MNL.from_formula(PARTY, frame).fit(**options), smf.mnlogit(PARTY, frame).fit(disp=0, **options)
    assert list(ours.params.index[:2]) == ["Intercept:1", "logpopul:1"]
    close(ours.coef_matrix(), theirs.params)
    close(ours.bse, theirs.bse.to_numpy().ravel("F"))
    close(ours.cov_params(), theirs.cov_params(), 1e-5)
    contrast = np.eye(len(ours.params))[[1, 8]]
    close(ours.t_test(contrast).pvalue, theirs.t_test(contrast).pvalue)
    for params in (theirs.params, theirs.params.to_numpy().ravel("F"), ours.coef_matrix()):
        close(ours.model.loglike(params), theirs.llf)
    close(ours.predict(), theirs.predict())
    close(ours.pred_table(), theirs.pred_table())
    for name in ("llf", "llnull", "aic", "bic", "df_model", "df_resid"):
        close(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("formula, options", [("yes + no ~ Age", {}), ("share ~ Age", {"trials": "Total"})])
def test_grouped_logit_is_the_binomial_glm(formula, options):
    frame = data.menarche()
    ours = lc.Logit.from_formula(formula, frame, **options).fit()
    theirs = smf.glm("yes + no ~ Age", frame, family=sm.families.Binomial()).fit(tol=1e-13)
    for name in ("params", "bse", "llf", "llnull", "nobs", "aic", "deviance", "pearson_chi2", "resid_pearson"):
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.resid_dev, theirs.resid_deviance)
    close(ours.resid_response, frame.share - theirs.predict())
    close(ours.predict(), theirs.predict())


def test_offset_and_frequencies_are_the_glm_s():
    frame = data.people()
    ours = lc.Logit.from_formula("y ~ x + g", frame, offset="z", freq_weights="f").fit()
    theirs = smf.glm("y ~ x + g", frame, family=sm.families.Binomial(), offset=frame.z, freq_weights=frame.f).fit(
        tol=1e-13
    )
    for name in ("params", "bse", "llf", "deviance", "pearson_chi2"):
        close(getattr(ours, name), getattr(theirs, name))


def test_arrays():
    frame = data.people()
    exog = sm.add_constant(frame[["x", "z"]].to_numpy())
    ours, theirs = lc.Logit(frame.y.to_numpy(), exog).fit(), sm.Logit(frame.y.to_numpy(), exog).fit(disp=0)
    assert list(ours.params.index) == ["const", "x1", "x2"]
    assert isinstance(ours, LikelihoodModelResults) and isinstance(ours.model, LikelihoodModel)
    for name in ("params", "bse", "llr", "llr_pvalue", "df_model"):
        close(getattr(ours, name), getattr(theirs, name))
    close(ours.predict(exog[:5]), theirs.predict(exog[:5]))
    close(ours.predict(exog=exog[0]), theirs.predict(exog[0]))
    close(ours.get_margeff().estimate, theirs.get_margeff().margeff)
    multinomial = lc.MNL(frame.pick, exog, base="bus").fit()
    close(multinomial.coef_matrix(), sm.MNLogit(frame.pick, exog).fit(disp=0).params)
    same_fit(lc.MNL(pd.get_dummies(frame.pick), exog).fit(), multinomial)
    grouped = data.menarche()
    close(lc.Logit(grouped[["yes", "no"]].to_numpy(), sm.add_constant(grouped.Age)).fit().llf, -55.377627)


def test_conditional_logit_from_arrays():
    frame = data.choices(60, ragged=True)
    exog = frame[["cost", "time"]].to_numpy()
    ours = lc.ConditionalLogit(frame.chosen.to_numpy(), exog, case=frame.case.to_numpy()).fit()
    theirs = sm.ConditionalLogit(frame.chosen, exog, groups=frame.case).fit(method="newton", disp=0)
    close(ours.params, theirs.params.to_numpy())
    close(ours.llf, theirs.llf)
    close(ours.predict(exog, case=frame.case.to_numpy()), ours.predict())
    assert np.isnan(ours.llnull) and np.isnan(ours.prsquared)


def test_travel_mode_choice_is_as_published():
    """Greene, Econometric Analysis: the conditional and nested logits, and the Hausman-McFadden test."""
    formula, options = "chosen ~ gcost + wait + air_income | 1", {**IDS, "base": "car"}
    plain = lc.ConditionalLogit.from_formula(formula, data.travel(), **options).fit()
    close(plain.llf, -199.1284, atol=1e-4)
    close(plain.params[["gcost", "wait", "Intercept:air"]], [-0.015501, -0.096125, 5.2074], 1e-4)
    close(plain.iia_test(["air"], method="hausman").statistic, 33.3367, 1e-5)
    nests = {"ground": ["train", "bus", "car"], "air": ["air"]}
    nested = lc.NestedLogit.from_formula(formula, data.travel(), **options, nests=nests).fit()
    close(nested.llf, -194.9439, atol=1e-4)
    close(nested.params["lambda.ground"], 0.5171, 1e-3)


def test_fishing_is_as_mlogit_and_clogit_give_it():
    results = lc.MixedLogit.from_formula("chosen ~ price | income | catch", data.fishing(), **IDS).fit()
    close(results.llf, -1199.143445)
    close(results.params[["price", "income:charter"]], [-0.0252814486, -7.233722624e-05])
    close(results.bse["price"], 0.00175509802)


@pytest.mark.parametrize("method, routine, scipy_method", [
    ("bfgs", "minimize", "BFGS"),
    ("lbfgs", "minimize", "L-BFGS-B"),
    ("nm", "minimize", "Nelder-Mead"),
    ("cg", "minimize", "CG"),
    ("ncg", "minimize", "Newton-CG"),
    ("powell", "minimize", "Powell"),
    ("basinhopping", "basinhopping", "L-BFGS-B"),
    ("minimize", "minimize", "BFGS"),
])  # fmt: skip
def test_other_optimisers(method, routine, scipy_method, monkeypatch):
    by_newton = data.fitted("logit")
    real = getattr(optimize, routine)
    methods = []

    def watched(*arguments, **options):
        methods.append(options.get("minimizer_kwargs", options)["method"])
        return real(*arguments, **options)

    monkeypatch.setattr(optimize, routine, watched)
    results = data.build("logit").fit(method=method)
    assert methods[:1] == [scipy_method]
    # Newton steps finish any search, and would hide one whose answer was thrown away.
    assert results.mle_retvals["iterations"] < by_newton.mle_retvals["iterations"]
    same_fit(results, by_newton)


def test_a_table_of_parameters_on_its_side_is_refused():
    frame = data.anes()
    theirs = smf.mnlogit("PID ~ selfLR + age", frame).fit(disp=0)
    model = lc.MNL.from_formula("PID ~ selfLR + age", frame)
    close(model.loglike(theirs.params), theirs.llf)
    with pytest.raises(lc.LogitChoiceError, match="a column for each of the 6 outcomes"):
        model.loglike(theirs.params.T)
