"""What is particular to nested and latent class logit. The shared batteries cover the rest."""

import numpy as np
import pytest
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import logitchoice as lc
from tests import data
from tests.data import IDS, NESTS, PANEL
from tests.helpers import close, same_fit, softmax_by_case

FORMULA = "chosen ~ cost + time"


def test_nested_logit_recovers_its_parameters():
    results = lc.NestedLogit.from_formula(FORMULA, data.nested(1500, ragged=True), **IDS, nests=NESTS).fit()
    assert ((results.params - [-1, 0.6, 0.4, 0.6]).abs() < 3 * results.bse).all()
    z = (results.params["lambda.ab"] - 1) / results.bse["lambda.ab"]
    assert f"lambda.ab = 1 {z:.2f}" in " ".join(str(results.summary()).split())
    diversion = results.diversion_ratios("cost").estimate
    assert diversion.loc["b", "a"] > 1.3 * diversion.loc["c", "a"]
    same_fit(results.model.fit(n_starts=3), results)


def test_a_shared_lambda_is_the_constrained_model():
    frame = data.frame("nested")
    shared = data.build("nested", shared_lambda=True).fit()
    held = data.build("nested", frame, fixed=dict.fromkeys(["lambda.ab", "lambda.cd"], shared.params["lambda"])).fit()
    close(shared.llf, held.llf)
    assert data.fitted("nested").lr_test(shared).df == 1


def test_a_lambda_above_one_warns():
    frame = data.choices(500)
    model = lc.NestedLogit.from_formula(FORMULA, frame, **IDS, nests=NESTS)
    frame["chosen"] = model.simulate([-1, 0.6, 2, 0.6], seed=0)
    with pytest.warns(lc.LogitChoiceWarning, match=r"lambda.ab = .* lies outside \(0, 1\]"):
        assert "outside (0, 1]" in " ".join(
            str(lc.NestedLogit.from_formula(FORMULA, frame, **IDS, nests=NESTS).fit()).split()
        )


@pytest.mark.parametrize("nests, message", [
    ({"x": ["a", "b"], "y": ["c"]}, "'d' is in no nest"),
    ({"x": ["a", "b"], "y": ["b", "c", "d"]}, "'b' is in more than one"),
    ({"x": list("abcd")}, "'x' holds every alternative"),
    ({"x": ["a", "B"], "y": ["c", "d"]}, "Did you mean 'b'"),
    (None, "needs alt=, and nests="),
])  # fmt: skip
def test_bad_nests(nests, message):
    with pytest.raises(lc.FormulaError, match=message):
        data.build("nested", nests=nests)


def test_latent_classes_recover_their_parameters():
    frame = data.segments(600)
    results = lc.LatentClassLogit.from_formula(FORMULA, frame, **PANEL, membership="income").fit()
    assert list(results.params.index[-2:]) == ["membership.class2.Intercept", "membership.class2.income"]
    assert ((results.params - [-2, 0.2, -0.3, 1.5, -0.5, 1]).abs() < 3 * results.bse).all()
    assert results.class_shares.is_monotonic_decreasing and f"{results.n_best} of {results.n_starts}" in str(
        results.summary()
    )
    close(results.class_probabilities().mean(), results.class_shares)
    close(results.class_probabilities("prior").mean(), results.class_shares)
    close(
        results.wtp("cost").estimate.loc["time", "class2"],
        -results.params["class2.time"] / results.params["class2.cost"],
    )


def test_known_people_are_predicted_from_their_posterior():
    frame, results = data.frame("latent"), data.fitted("latent")
    posterior, coefs = results.class_probabilities(), results.params.to_numpy()[:4].reshape(2, 2)
    by_class = np.column_stack([softmax_by_case(frame, frame[["cost", "time"]] @ each) for each in coefs])
    close(results.predict(frame, conditional=True), (by_class * posterior.loc[frame.person].to_numpy()).sum(axis=1))
    close(results.individual_params(), posterior.to_numpy() @ coefs)
    close(results.class_probabilities(data=frame[frame.person > 100]), posterior.loc[101:])


def test_a_cross_section_of_classes():
    frame = data.segments(4000, 1)
    results = lc.LatentClassLogit.from_formula(FORMULA, frame, **IDS, membership="income").fit(n_starts=6)
    assert ((results.params - [-2, 0.2, -0.3, 1.5, -0.5, 1]).abs() < 3 * results.bse).all()


def test_the_default_finds_the_best_of_several_optima():
    frame, formula = data.train(), "chosen ~ price + time + change + comfort"
    fits = [
        lc.LatentClassLogit.from_formula(formula, frame, **PANEL, n_classes=4, seed=seed).fit() for seed in range(2)
    ]
    assert fits[0].n_best < fits[0].n_starts
    same_fit(*fits, 1e-5)
    with pytest.raises(lc.LogitChoiceError, match="different numbers of classes"):
        fits[0].lr_test(lc.ConditionalLogit.from_formula(formula, frame, **IDS).fit())


def test_a_best_optimum_that_one_start_reached_calls_for_more_starts():
    model = lc.LatentClassLogit.from_formula(FORMULA + " + quality", data.choices(150, 1, seed=1), **IDS)
    with pytest.warns(lc.LogitChoiceWarning, match="Only one of 24 starts"):
        first = model.fit(n_starts=24)
    results = model.fit()
    assert results.n_starts == 48 and results.n_best > 1 and results.llf > first.llf - 1e-6


def test_a_coefficient_fixed_in_every_class():
    results = data.build("latent", fixed={"time": 0.5}).fit()
    assert results.converged and results.params[["class1.time", "class2.time"]].tolist() == [0.5, 0.5]


def test_an_empty_class_is_reported():
    model = lc.LatentClassLogit.from_formula("chosen ~ cost", data.choices(100, 10), **PANEL, fixed={"class2.cost": 5})
    with pytest.warns(ConvergenceWarning, match="class2 is empty"):
        assert not model.fit().converged


def test_membership_is_checked_like_any_design():
    frame = data.frame("latent").assign(double=lambda f: 2 * f.income, year=lambda f: 2000 + f.income)
    with pytest.raises(lc.DataError, match="'case'.*varies within 'person'"):
        data.build("latent", membership="case")
    with pytest.raises(lc.IdentificationError, match="'income', 'double'"):
        data.build("latent", frame, membership="income + double").fit()
    close(*(data.build("latent", frame, membership=f"{x} + I({x}**2)").fit().llf for x in ("income", "year")))
