"""Linear constraints, on every model, against substitution and Lagrange's conditions."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from scipy import linalg
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import logitchoice as lc
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, reopened, same_fit, seeds

each_kind = pytest.mark.parametrize("kind", data.CONSTRAINTS)


def equations(text, names):
    parsed = patsy.DesignInfo(list(names)).linear_constraint(text)
    return parsed.coefs, parsed.constants[:, 0]


@each_kind
def test_the_fit_is_the_maximum_within_the_constraints(kind):
    results, free = data.fitted(f"{kind}, constrained"), data.fitted(kind)
    matrix, values = equations(data.CONSTRAINTS[kind], results.params.index)
    assert results.converged
    close(matrix @ results.params, values, atol=1e-12)

    # Along every direction that they allow, the unconstrained model's score is zero and its curvature gives the errors.
    basis, tolerance = linalg.null_space(matrix), 0.05 if kind == "mixed" else 1e-5
    covariance = basis @ np.linalg.inv(basis.T @ free.model.information(results.params) @ basis) @ basis.T
    estimated = results.bse.notna().to_numpy()
    close((covariance @ free.model.score(results.params) / results.bse)[estimated], 0, atol=2 * tolerance)
    close(results.bse.fillna(0).to_numpy() ** 2, np.diag(covariance), 2 * tolerance)
    close(results.aic, 2 * (basis.shape[1] - results.llf))
    test = free.lr_test(results)
    close([test.statistic, test.df], [2 * (free.llf - results.llf), len(matrix)])


@each_kind
def test_tables_and_storage(kind, tmp_path):
    frame, results = data.frame(kind), data.fitted(f"{kind}, constrained")
    (statements,) = (note for note in results.summary().document.notes if note.startswith("Constraints: "))
    assert statements in lc.compare([results]).document.notes
    close(data.build(kind, constraints=statements[13:-1]).fit().params, results.params)
    for copy in (reopened(results, tmp_path), pickle.loads(pickle.dumps(results))):
        assert str(copy) == str(results) and copy.df_model == results.df_model
        close(copy.get_margeff(data=frame).bse, results.get_margeff().bse)


@pytest.mark.parametrize("seed", seeds(12))
def test_any_constraints_give_statsmodels_fit(seed):
    rng, frame = np.random.default_rng(seed), data.people()
    count = rng.integers(1, 5)
    matrix = rng.integers(-2, 3, (count, 6)) + np.eye(6)[rng.permutation(6)[:count]] * 0.5
    values = matrix @ rng.normal(0, 0.2, 6)
    formula = "y ~ x + z + g + d"
    # A repeated constraint adds nothing.
    repeated = np.vstack([matrix, matrix.sum(axis=0) / 3]), np.r_[values, values.sum() / 3]
    results = lc.Logit.from_formula(formula, frame, constraints=repeated).fit()
    expected = sm.GLM.from_formula(formula, frame, family=sm.families.Binomial()).fit_constrained((matrix, values))
    close(results.params, expected.params, 1e-6, 1e-7)
    close(results.bse.fillna(0), expected.bse, 1e-5, 1e-7)


@pytest.mark.parametrize("options", [
    {"cov_type": "HC1"}, {"cov_type": "opg"}, {"cov_kwds": {"groups": "firm"}}, {"cov_kwds": {"strata": "g"}},
    {"penalty": "firth"}, {"penalty": "firth", "cov_type": "HC0"}, {"method": "bfgs"},
])  # fmt: skip
def test_a_constraint_is_its_substitution(options):
    frame = data.people(120)
    results = lc.Logit.from_formula("y ~ x + z + d + k", frame, constraints="d = 2 * z, x + k = 1").fit(**options)
    expected = lc.Logit.from_formula("y ~ I(x - k) + I(z + 2 * d)", frame, offset="k").fit(**options)
    close(results.summary_frame().iloc[:3], expected.summary_frame(), 1e-4)
    close(results.conf_int().loc["k"].to_numpy(), 1 - expected.conf_int().iloc[1, ::-1].to_numpy(), 1e-4)
    close(results.wald_test("z = 0, d = 0").statistic, expected.tvalues.iloc[2] ** 2, 1e-4)
    close(results.get_prediction().se, expected.get_prediction().se)
    assert results.df_resid == expected.df_resid and "Converged" in str(results)


def test_constraints_can_identify_a_model():
    frame = data.people()
    frame = frame.join(pd.get_dummies(frame.g, dtype=float))
    with pytest.raises(lc.IdentificationError, match="collinear"):
        lc.Logit.from_formula("y ~ p + q + r + x", frame, constraints="x = 1").fit()
    results = lc.Logit.from_formula("y ~ p + q + r + x", frame, constraints="p + q + r = 0").fit()
    expected = lc.Logit.from_formula("y ~ C(g, Sum) + x", frame).fit()
    close(results.summary_frame().drop("r"), expected.summary_frame())
    close(results.wald_test("p = 0, q = 0, r = 0").pvalue, expected.wald_test_terms().pvalues[1])
    close(results.llr_pvalue, expected.llr_pvalue)


def test_separation_is_judged_within_the_constraints():
    frame = data.people().assign(rare=lambda f: 1.0 * ((f.firm == 0) & (f.y == 1)))
    assert lc.Logit.from_formula("y ~ x + rare + d", frame, constraints="rare = d").fit().converged
    frame["other"] = 1.0 * ((frame.firm == 1) & (frame.y == 0))
    assert lc.Logit.from_formula("y ~ x + rare + other", frame, constraints="rare = other").fit().converged
    with pytest.raises(lc.SeparationError) as found:
        lc.Logit.from_formula("y ~ x + rare + other", frame, constraints="rare = -other").fit()
    assert set(found.value.terms) == {"rare", "other"}


def test_ill_conditioned_columns_beside_a_constraint():
    frame = data.people().assign(year=lambda f: 1990.0 + f.firm)
    results = lc.Logit.from_formula("y ~ year + I(year**2) + x + d", frame, constraints="x = 2 * d").fit()
    expected = lc.Logit.from_formula("y ~ firm + I(firm**2) + I(2 * x + d)", frame).fit()
    close(results.get_prediction().summary_frame(), expected.get_prediction().summary_frame(), 1e-5)


def test_what_the_constraints_decide_has_no_test():
    results = data.build("logit", constraints="x + 0.1 * np.log(z) = 0.7, g[T.q] = 0.5").fit()
    assert results.params["g[T.q]"] == 0.5 and np.isnan(results.bse["g[T.q]"]) and "(fixed)" in str(results)
    assert np.isnan(results.t_test("3 * x + 0.3 * np.log(z) = 2").pvalue)
    assert results.delta_method(lambda b: b["x"] + 0.1 * b["np.log(z)"]).bse.value == 0
    with pytest.raises(lc.LogitChoiceError, match="decided by the constraints"):
        results.wald_test("x + 0.1 * np.log(z) = 0")
    assert np.isnan(results.llr_pvalue)


def test_willingness_to_pay_and_shared_lambdas():
    found = data.fitted("nested, constrained").wtp("cost")
    assert found.estimate["time"] == pytest.approx(0.5) and found.bse["time"] == 0
    tied = data.build("nested", constraints="lambda.ab = lambda.cd").fit()
    shared = data.build("nested", shared_lambda=True).fit()
    close(tied.summary_frame().drop("lambda.cd"), shared.summary_frame(), 1e-5)
    close(tied.lambda_tests().pvalues, shared.lambda_tests().pvalues["lambda"], 1e-5)


@pytest.mark.parametrize("draw_type", ["adaptive", "halton"])
def test_tied_spreads_stay_tied_and_positive(draw_type):
    frame = data.choices(120, 6)
    options = {**PANEL, "random": {"time": "normal", "quality": "normal"}, "draw_type": draw_type, "draws": 256}
    free = lc.MixedLogit.from_formula("chosen ~ cost + time + quality", frame, **options)
    options["constraints"] = "sd.time = sd.quality"
    for spread in (0.8, 0):
        frame["chosen"] = free.simulate([-1, 0.5, 0, spread, spread], seed=2)
        model = lc.MixedLogit.from_formula("chosen ~ cost + time + quality", frame, **options)
        results, from_below = model.fit(cov_type="HC0"), model.fit([-1, 0.5, 0, -0.5, -0.5])
        assert results.params["sd.time"] == results.params["sd.quality"] >= 0
        assert abs(results.params["sd.time"] - spread) < 3 * results.bse["sd.quality"]
        close(from_below.params, results.params, atol=0.02)


def test_a_triangular_taste_that_keeps_its_sign():
    frame = data.choices(120, 6)
    options = {**PANEL, "random": {"cost": "triangular"}, "constraints": "sd.cost = -cost"}
    results = lc.MixedLogit.from_formula("chosen ~ cost + time", frame, **options).fit()
    assert results.params["sd.cost"] == -results.params["cost"] > 0
    assert results.random_summary().share_above_zero["cost"] < 1e-9


def test_a_name_without_a_class_holds_in_every_class():
    results = data.build("latent", constraints="time + cost = -0.5").fit()
    same_fit(results, data.build("latent", constraints=[f"class{c}.time + class{c}.cost = -0.5" for c in "12"]).fit())
    close(results.params["class2.time"] + results.params["class2.cost"], -0.5)


def test_a_common_coefficient_beside_a_class_that_always_opts_out():
    frame = data.choices(200, 8)
    frame.loc[frame.person < 40, "chosen"] = 1 * (frame.alt == "d")
    options = {**PANEL, "outside": "d", "constraints": "class1.cost = class2.cost"}
    results = lc.LatentClassLogit.from_formula("chosen ~ cost + time", frame, **options).fit()
    rest = lc.ConditionalLogit.from_formula("chosen ~ cost + time", frame[frame.person >= 40], **IDS, outside="d").fit()
    assert results.converged and np.isnan(results.params["class2.time"]) and "always chooses 'd'" in str(results)
    close(results.params["class2.cost"], rest.params["cost"], 0.02)


def test_constraints_on_the_scale():
    frame = data.frame("logit, scaled")
    results = lc.Logit.from_formula("y ~ x + z", frame, scale="mood + k", constraints="scale.k = -scale.mood").fit()
    expected = lc.Logit.from_formula("y ~ x + z", frame, scale="I(mood - k)").fit()
    close(results.summary_frame().iloc[:4], expected.summary_frame(), 1e-5)


def test_likelihood_ratios_heed_the_larger_model_s_constraints(tmp_path):
    def logit(formula, constraints=None):
        return lc.Logit.from_formula(formula, data.people(), constraints=constraints).fit()

    full = logit("y ~ x + z + d + k", "z = d")
    for larger in (full, reopened(full, tmp_path)):
        assert larger.lr_test(logit("y ~ x + z + d", "z = d")).df == larger.lr_test(logit("y ~ x + k")).df == 1
        for stranger in (logit("y ~ x + z"), logit("y ~ x + z + d", "z = 2 * d")):
            with pytest.raises(lc.LogitChoiceError, match="not nested"):
                larger.lr_test(stranger)
    assert full.lr_test(logit("y ~ x + I(z + d)")).df == 1

    tied = data.build("nested", constraints="lambda.ab = lambda.cd").fit()
    assert tied.lr_test(data.build("nested", fixed={"lambda.ab": 0.5, "lambda.cd": 0.5}).fit()).df == 1
    with pytest.raises(lc.LogitChoiceError, match="constraint 'lambda.cd = lambda.ab'"):
        tied.lr_test(data.build("nested", fixed={"lambda.ab": 0.4, "lambda.cd": 0.6}).fit())


@pytest.mark.parametrize("options, message", [
    ({"constraints": "x = 1, g[T.q] = 0, x = 2"}, "'x = 1' and 'x = 2' cannot"),
    ({"constraints": "x = g[T.q], Intercept = 0, g[T.q] = g[T.r], x - g[T.r] = 1"}, r"and 'x = g\[T.r\] \+ 1' cannot"),
    ({"constraints": "x = g[T.q]", "fixed": {"x": 1, "g[T.q]": 2}}, r"fixed=\{'g\[T.q\]': 2, 'x': 1\}"),
    ({"constraints": "xx = 1"}, "Did you mean 'x'"),
    ({"constraints": "x * x = 1"}, "Cannot read the constraints"),
    ({"constraints": (np.ones((1, 3)), [0])}, "Cannot read the constraints"),
    ({"constraints": (np.ones((1, 5)), [np.nan])}, "finite"),
])  # fmt: skip
def test_bad_constraints_are_named(options, message):
    with pytest.raises(lc.FormulaError, match=message):
        data.build("logit", **options)


@pytest.mark.parametrize("text, message", [
    ("x = 1e-3*z + zz", "Unknown name 'zz'"),
    ("I(x**2) = 0", r"Did you mean 'I\(x \*\* 2\)'"),
    (["x = 1", "y2 = 0"], "Unknown name 'y2'"),
    (" ", "Give equations"),
    ("x = z/0", "finite"),
    (pd.Series({"x": 1, "zz": -1}), "Unknown name 'zz'"),
])  # fmt: skip
def test_the_word_that_cannot_be_read_is_named(text, message):
    with pytest.raises(lc.FormulaError, match=message):
        lc.Logit.from_formula("y ~ x + I(x**2) + z", data.people(), constraints=text)


def test_labels_on_a_matrix_count():
    def fit(constraints=None):
        return lc.Logit.from_formula("y ~ x + z + d", data.people(), constraints=constraints).fit()

    in_words, free = fit("x = z + 1"), fit()
    matrix = pd.DataFrame({"z": [-1], "x": [1], "d": [0], "Intercept": [0]})
    for given in [(matrix, [1]), (matrix[["z", "x"]].iloc[0], 1)]:
        close(fit(given).params, in_words.params)
        close(free.t_test(given).tvalue, free.t_test("x = z + 1").tvalue)
    close(fit(("x = 1", "z = 1")).params, fit((np.eye(4)[1:3], 1)).params)


def test_a_number_that_is_also_a_name_is_refused():
    frame = data.people()
    exog = pd.DataFrame({0: 1.0, 1: frame.x, "z": frame.z})
    with pytest.raises(lc.FormulaError, match="1 is a number, and a parameter's name too"):
        lc.Logit(frame.y, exog, constraints="z = 1")
    assert lc.Logit(frame.y, exog, constraints="z = 2").fit().params["z"] == 2


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("text, formula, offset", [
    ("Intercept + 1983*year + 3932289*I(year ** 2) = -1", "y ~ 0 + x + t + I(t**2)", -1.0),
    ("year + 3966*I(year ** 2) = 0", "y ~ x + I(t**2)", 0.0),
])  # fmt: skip
def test_constraints_on_a_year_and_its_square(text, formula, offset, cov_type):
    frame = data.people().assign(t=lambda frame: np.arange(len(frame)) % 3 - 2.0, year=lambda frame: frame.t + 1983)
    ours = lc.Logit.from_formula("y ~ x + year + I(year**2)", frame, constraints=text).fit(cov_type=cov_type)
    oracle = sm.GLM.from_formula(formula, frame, family=sm.families.Binomial(), offset=np.full(len(frame), offset))
    oracle = oracle.fit(cov_type=cov_type, tol=1e-13)
    close(
        [ours.llf, ours.params.iloc[-1], ours.bse.iloc[-1]], [oracle.llf, oracle.params.iloc[-1], oracle.bse.iloc[-1]]
    )


@pytest.mark.parametrize("model, options", [
    (lc.ConditionalLogit, {}),
    (lc.NestedLogit, {"nests": data.NESTS}),
    (lc.MixedLogit, {"panel": PANEL["panel"], "random": {"time": "normal"}}),
])  # fmt: skip
@pytest.mark.parametrize("text", ["big + time + cost = 0", "big + cost = -1"])
@pytest.mark.filterwarnings("ignore:lambda")
def test_the_order_of_terms_in_other_units_does_not_matter(model, options, text):
    frame = data.frame("latent")
    frame = frame.assign(big=np.random.default_rng(0).normal(size=len(frame)) * 1e7)
    first, last = (
        model.from_formula(f"chosen ~ {terms} | 1", frame, **IDS, **options, constraints=text).fit()
        for terms in ("big + time + cost", "time + cost + big")
    )
    assert first.converged and last.converged
    close(last.llf, first.llf)
    close(last.bse[first.bse.index], first.bse, 1e-4)


def test_a_constraint_holds_for_spreads_that_are_not_negative():
    def model(text):
        random = {"time": "normal", "cost": "normal"}
        return lc.MixedLogit.from_formula(
            "chosen ~ time + cost", data.frame("mixed"), **PANEL, random=random, constraints=text
        )

    # The data have no spread in cost, and one of about 1.2 in time. Signed spreads would meet this at no cost.
    found = model("sd.cost = sd.time + 1.2").fit()
    assert found.converged and found.params["sd.time"] > 0.5
    assert found.llf < model(None).fit().llf - 20
    with pytest.warns(ConvergenceWarning, match="push 'sd.cost' below zero"):
        model("sd.time = sd.cost + 1.4").fit()
    same_sign, other_sign = (model(text).fit() for text in ("sd.time = time", "sd.time = -time"))
    assert same_sign.converged and other_sign.converged
    close(same_sign.random_summary(), other_sign.random_summary(), 0.02, 0.01)


def test_lambdas_start_above_zero():
    with pytest.warns(lc.LogitChoiceWarning, match="outside"):
        nested = data.build("nested", constraints="lambda.cd = lambda.ab + 2").fit()
    assert nested.converged and nested.params["lambda.ab"] > 0
    cramped = data.build("nested", constraints="3 * lambda.ab + lambda.cd = 1").fit()
    assert cramped.converged and (cramped.params[["lambda.ab", "lambda.cd"]] > 0).all()
    for options in ({"constraints": "lambda.ab = 0"}, {"fixed": {"lambda.ab": 0}}):
        with pytest.raises(lc.FormulaError, match="'lambda.ab' cannot be zero"):
            data.build("nested", **options)


def test_tied_constants_keep_the_constants_only_model_as_the_null():
    frame = data.people().assign(merged=lambda frame: frame.g.isin(["q", "r"]))
    tied = lc.Logit.from_formula("y ~ 0 + g + x", frame, constraints="g[q] = g[r]").fit()
    merged = sm.Logit.from_formula("y ~ merged + x", frame).fit(disp=0)
    close([tied.llr, tied.df_model, tied.llr_pvalue], [merged.llr, merged.df_model, merged.llr_pvalue])
