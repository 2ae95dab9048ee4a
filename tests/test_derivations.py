"""One model, four derivations; and the slips that informal accounts make."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, special, stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC, LinearSVC

import logitchoice as lc
from tests import data
from tests.data import IDS
from tests.helpers import close

TRAITS = ["logpopul", "selfLR", "age", "educ"]
RIGHT = " ~ " + " + ".join(TRAITS)


@pytest.mark.parametrize("model, formula, frame, options", [
    (lc.Logit, "GRADE ~ GPA + TUCE + PSI", data.spector(), {}),
    (lc.Logit, "vote" + RIGHT + " + I(age**2)", data.anes(), {}),
    (lc.MNL, "PID" + RIGHT, data.anes(), {}),
    (lc.MNL, "Sat ~ Infl + Type", data.r_data("MASS", "housing"), {"base": "Low", "freq_weights": "Freq"}),
])  # fmt: skip
def test_the_four_routes_agree(model, formula, frame, options):
    table, expected = (
        lc.representations(formula, frame, **options),
        model.from_formula(formula, frame, **options).fit().params,
    )
    assert list(table.columns) == ["glm", "latent", "margin", "posterior", "gaussian_plugin"]
    for route in table.columns[:4]:
        close(table[route], expected, 1e-6, 1e-8)
    assert (table.gaussian_plugin - expected).abs().max() > 1e-3 and "different estimator" in str(table)


def test_a_logistic_error_and_a_threshold_give_the_logit():
    results = lc.Logit.from_formula("GRADE ~ GPA", data.spector()).fit()
    errors = np.random.default_rng(0).logistic(size=(100_000, 1))
    close((results.predict(which="utility").to_numpy() + errors >= 0).mean(axis=0), results.predict(), atol=0.006)


def test_the_errors_are_gumbel_and_their_differences_logistic():
    results, rng = data.fitted("mnl"), np.random.default_rng(0)
    row = data.people().nlargest(1, "x")
    utilities, probabilities = results.predict(row, "utility").to_numpy(), results.predict(row).to_numpy()[0]

    def shares(errors):
        return np.bincount((utilities + errors).argmax(axis=1)) / len(errors)

    gumbel = rng.gumbel(size=(200_000, 3))
    close(shares(gumbel), probabilities, atol=0.003)
    assert np.abs(shares(rng.logistic(size=(200_000, 3))) - probabilities).max() > 0.03
    assert stats.kstest(gumbel[:, 0] - gumbel[:, 1], "logistic").pvalue > 0.01


def test_simulated_shares_match_the_probabilities(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    drawn = pd.concat([results.simulate(seed=seed) for seed in range(200)], axis=1)
    predicted = results.predict()
    if kind == "mnl":
        drawn, predicted = drawn == "car", predicted["car"]
    elif kind == "aggregate":
        drawn = drawn.div(frame.groupby("case").n.transform("sum"), axis=0)
    bins = pd.qcut(predicted, 5)
    close(
        drawn.mean(axis=1).groupby(bins, observed=True).mean(), predicted.groupby(bins, observed=True).mean(), atol=0.01
    )
    assert results.simulate(frame, seed=1).equals(results.simulate(seed=1))


def test_simulation_keeps_the_outcome_s_coding():
    frame = data.menarche()
    drawn = lc.Logit.from_formula("yes + no ~ Age", frame).fit().simulate(seed=0)
    close(drawn.yes + drawn.no, frame.Total)
    assert drawn.yes.iloc[-1] > 1000 and drawn.yes.iloc[0] < 5
    assert set(lc.ConditionalLogit.from_formula("chosen ~ wait", data.travel(), **IDS).fit().simulate(seed=0)) == {
        "yes",
        "no",
    }


def test_losses():
    margins = np.array([-2.0, 0.0, 0.5, 3.0])
    close(lc.zero_one_loss(margins), [1, 1, 0, 0])
    close(lc.logistic_loss(margins), np.log(1 + np.exp(-margins)))
    close(lc.logistic_loss(-1000), 1000)
    close(lc.squared_loss(margins), [9, 1, 0.25, 4])
    close(lc.hinge_loss(margins), [3, 1, 0.5, 0])
    close(lc.exponential_loss(margins), [np.e**2, 1, np.e**-0.5, np.e**-3])


def test_margins_carry_the_likelihood_and_the_errors():
    frame, results = data.people(), data.fitted("logit")
    q = results.predict()
    close(results.llf, np.log(q**frame.y * (1 - q) ** (1 - frame.y)).sum())
    close(results.classification_margins, (2 * frame.y - 1) * results.predict(which="utility"))
    close(lc.logistic_loss(results.classification_margins).sum(), -results.llf)
    close(lc.zero_one_loss(results.classification_margins), results.predict(which="choice") != frame.y)


@pytest.mark.parametrize("temperature", [1.0, 0.1, 0.001])
def test_the_multiclass_margin_is_the_cold_limit_of_the_loss(temperature):
    results = data.fitted("mnl")
    loss = -temperature * results.model.loglikeobs(results.params / temperature)
    gap = loss - np.maximum(0, -results.classification_margins)
    assert gap.min() > -1e-12 and gap.max() <= temperature * np.log(3)


def test_multinomial_residuals_add_up():
    for results in map(data.fitted, ("mnl", "conditional", "aggregate")):
        close((results.resid_dev**2).sum(), results.deviance)
        close(np.sum(results.resid_pearson.to_numpy() ** 2), results.pearson_chi2)
    groups = data.frame("aggregate")
    poisson = smf.poisson(
        "n ~ C(case) + cost + time + alt + I(income * (alt == 'b')) + I(income * (alt == 'c')) + I(income * "
        "(alt == 'd'))",
        groups,
    ).fit(disp=0)
    close(results.pearson_chi2, (poisson.resid_pearson**2).sum())
    close(results.deviance, 2 * special.xlogy(groups.n, groups.n / poisson.predict()).sum())


def test_squared_loss_is_least_squares():
    frame = data.anes()
    ours, ols = (
        lc.MarginClassifier.from_formula("vote" + RIGHT, frame, loss="squared").fit(),
        smf.ols("I(2 * vote - 1)" + RIGHT, frame).fit(),
    )
    close(ours.params, ols.params)
    close(ours.predict(), ((ols.predict() + 1) / 2).clip(0, 1))
    ratios = lc.GaussianDiscriminant.from_formula("vote" + RIGHT, frame).fit().params[TRAITS] / ours.params[TRAITS]
    close(ratios, ratios.iloc[0])


def test_exponential_loss_gives_half_the_log_odds():
    frame = data.people()
    for outcome, model in (("y", lc.Logit), ("pick", lc.MNL)):
        ours, logit = (
            lc.MarginClassifier.from_formula(f"{outcome} ~ g", frame, loss="exponential").fit(),
            model.from_formula(f"{outcome} ~ g", frame).fit(),
        )
        close(2 * ours.params, logit.params)
        close(ours.predict(), logit.predict())


@pytest.mark.parametrize("l2", [0.01, 1.0, 100.0])
def test_hinge_is_no_worse_than_the_svm(l2):
    frame = data.people(300)
    exog, labels = frame[["x", "z", "k"]].to_numpy(), 2 * frame.y - 1
    ours, svm = (
        lc.MarginClassifier.from_formula("y ~ x + z + k", frame, loss="hinge", l2=l2).fit(),
        SVC(kernel="linear", C=1 / l2, tol=1e-7).fit(exog, labels),
    )

    def objective(constant, slopes):
        return lc.hinge_loss(labels * (constant + exog @ slopes)).sum() + l2 / 2 * slopes @ slopes

    close(ours.objective, objective(ours.params.iloc[0], ours.params.to_numpy()[1:]), 1e-12)
    assert ours.objective <= objective(svm.intercept_[0], svm.coef_[0]) + 1e-7
    with pytest.raises(lc.LogitChoiceError, match="no probabilities"):
        ours.predict()


def test_unpenalised_hinge_is_the_linear_program():
    frame = data.anes()
    rows = (2 * frame[["vote"]].to_numpy() - 1) * np.column_stack([np.ones(len(frame)), frame[TRAITS]])
    dual = optimize.linprog(-np.ones(len(rows)), A_eq=rows.T, b_eq=np.zeros(5), bounds=(0, 1))
    close(lc.MarginClassifier.from_formula("vote" + RIGHT, frame, loss="hinge").fit().objective, -dual.fun, 1e-9)


def test_multiclass_hinge_is_no_worse_than_crammer_singer():
    frame = data.people(200)
    exog, chosen = frame[["x", "d"]].to_numpy(), pd.get_dummies(frame.pick).to_numpy()
    weights = (
        LinearSVC(multi_class="crammer_singer", fit_intercept=False, C=0.5, tol=1e-8, max_iter=100_000, random_state=0)
        .fit(exog, frame.pick)
        .coef_
    )
    scores = exog @ weights.T
    theirs = ((scores + ~chosen).max(axis=1) - scores[chosen]).sum() + (weights**2).sum()
    assert (
        theirs - 1e-3
        < lc.MarginClassifier.from_formula("pick ~ 0 + x + d", frame, loss="hinge", l2=1.0).fit().objective
        < theirs + 1e-7
    )


@pytest.mark.parametrize("outcome", ["vote", "PID"])
def test_the_discriminant_is_lda(outcome):
    frame = data.anes()
    ours, lda = (
        lc.GaussianDiscriminant.from_formula(outcome + RIGHT, frame).fit(),
        LinearDiscriminantAnalysis(solver="lsqr").fit(frame[TRAITS], frame[outcome]),
    )
    close(ours.coef_matrix(), lc.from_softmax(lda.coef_, lda.intercept_, classes=lda.classes_, features=TRAITS))


def test_the_discriminant_is_bayes_rule():
    frame, priors = data.people(), {"bus": 0.7, "car": 0.2, "rail": 0.1}
    fit = lc.GaussianDiscriminant.from_formula("pick ~ x + z", frame, priors=priors).fit()
    joint = np.column_stack(
        [
            share * stats.multivariate_normal(fit.means.loc[label], fit.covariance).pdf(frame[["x", "z"]])
            for label, share in priors.items()
        ]
    )
    close(fit.predict(), joint / joint.sum(axis=1, keepdims=True))


def test_the_discriminant_approaches_logit_only_on_gaussian_classes():
    rng = np.random.default_rng(0)
    y = rng.random(100_000) < 0.3
    frame = pd.DataFrame({"y": y, "gaussian": rng.normal(y * 1.0), "skewed": rng.exponential(1 + 3.0 * y)})
    gaps = {}
    for name in ("gaussian", "skewed"):
        logit = lc.Logit.from_formula(f"y ~ {name}", frame).fit()
        gaps[name] = (
            ((lc.GaussianDiscriminant.from_formula(f"y ~ {name}", frame).fit().params - logit.params) / logit.bse)
            .abs()
            .max()
        )
    assert gaps["gaussian"] < 1 and gaps["skewed"] > 10


@pytest.mark.parametrize("outcome, model", [("y", lc.Logit), ("pick", lc.MNL)])
def test_scikit_learn_s_weights_are_an_unnormalised_mnl(outcome, model):
    frame, names = data.people(), ["x", "z"]
    ours = model.from_formula(f"{outcome} ~ x + z", frame).fit()
    theirs = LogisticRegression(C=1e12, solver="newton-cg", tol=1e-12).fit(frame[names], frame[outcome])
    converted = lc.from_softmax(theirs.coef_, theirs.intercept_, classes=theirs.classes_, features=names)
    pd.testing.assert_frame_equal(converted, ours.coef_matrix(), rtol=1e-6)
    if model is lc.MNL:
        close(ours.coef_matrix(normalization="sum_zero").loc[names], theirs.coef_.T, 1e-5)
    penalised = LogisticRegression(C=0.1 if model is lc.Logit else 0.05, solver="newton-cg", tol=1e-12).fit(
        frame[names], frame[outcome]
    )
    close(
        lc.MarginClassifier.from_formula(f"{outcome} ~ x + z", frame, l2=10).fit().coef_matrix(),
        lc.from_softmax(penalised.coef_, penalised.intercept_),
    )


def test_priors_recover_the_population_with_honest_errors():
    population, rng = data.people(60_000), np.random.default_rng(0)
    priors, truth = (
        population.pick.value_counts(normalize=True),
        lc.MNL.from_formula("pick ~ x", population).fit().params,
    )
    groups, sizes = population.groupby("pick").indices, {"bus": 40, "car": 120, "rail": 300}
    samples = (
        population.iloc[np.concatenate([rng.choice(groups[label], size) for label, size in sizes.items()])]
        for _ in range(300)
    )
    fits = [lc.MNL.from_formula("pick ~ x", sample).fit().with_priors(priors) for sample in samples]
    estimates = pd.concat([fit.params for fit in fits], axis=1)
    assert ((estimates.mean(axis=1) - truth).abs() < 0.3 * estimates.std(axis=1)).all()
    close(pd.concat([fit.bse for fit in fits], axis=1).mean(axis=1), estimates.std(axis=1), 0.15)
    close(fits[0].shares().estimate, priors, atol=0.02)


def test_priors_follow_the_formula_and_reweight_averages():
    frame, results = data.people(), data.fitted("logit")
    corrected, ones = results.with_priors({1: 0.1}), frame.y.sum()
    close(
        corrected.params["Intercept"] - results.params["Intercept"], special.logit(0.1) - special.logit(frame.y.mean())
    )
    close(corrected.bse["Intercept"] ** 2, results.bse["Intercept"] ** 2 - 1 / ones - 1 / (len(frame) - ones))
    close(corrected.bse.iloc[1:], results.bse.iloc[1:])
    expected = np.average(corrected.predict(), weights=np.where(frame.y, 0.1 / ones, 0.9 / (len(frame) - ones)))
    close([corrected.shares().estimate[1], corrected.shares(frame).estimate[1]], expected)
    close(corrected.shares(frame.drop(columns="y")).estimate[1], corrected.predict().mean())


@pytest.mark.parametrize("fit, message", [
    (lambda: data.fitted("nested"), "not a plain logit"),
    (lambda: data.build("conditional", weights="w").fit(), "sampling weights"),
    (lambda: lc.ConditionalLogit.from_formula("chosen ~ cost", data.choices(), **IDS).fit(), "lacks a free constant"),
    (lambda: data.build("conditional", panel="person").fit(), "clustered"),
])  # fmt: skip
def test_priors_are_refused_where_they_are_not_valid(fit, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        fit().with_priors(dict.fromkeys("abcd", 0.25))


def test_berkson_is_generalised_least_squares_on_log_ratios():
    groups = data.frame("aggregate")
    results = lc.AggregateLogit.from_formula("n ~ cost + time", groups, **IDS).fit(method="berkson")
    normal, right = 0, 0
    for _, group in groups.groupby("case"):
        n, exog = group.n.to_numpy(), group[["cost", "time"]].to_numpy()
        weighted = (exog[1:] - exog[0]).T @ np.linalg.inv(np.diag(1 / n[1:]) + 1 / n[0])
        normal, right = normal + weighted @ (exog[1:] - exog[0]), right + weighted @ np.log(n[1:] / n[0])
    close(results.params.to_numpy(), np.linalg.solve(normal, right))
    close(results.cov_params(), np.linalg.inv(normal))
    assert "Berkson" in str(results.summary())
    groups.loc[5, "n"] = 0
    with pytest.raises(lc.DataError, match="zero in 1 group: 1"):
        data.build("aggregate", groups).fit(method="berkson")


@pytest.mark.parametrize("call", [
    lambda formula, frame: lc.representations(formula, frame),
    lambda formula, frame: lc.MarginClassifier.from_formula(formula, frame).fit(),
    lambda formula, frame: lc.GaussianDiscriminant.from_formula(formula, frame).fit(),
])  # fmt: skip
def test_bad_input_gets_the_main_models_errors(call):
    frame = data.people().assign(twice=lambda f: 2 * f.x, copy=lambda f: f.y)
    faults = {
        "y ~ x + twice": lc.IdentificationError,
        "y ~ copy": lc.SeparationError,
        "I(y + 1) ~ x": lc.DataError,
        "y ~ xx": lc.FormulaError,
    }
    for formula, error in faults.items():
        with pytest.raises(error):
            call(formula, frame)
