"""After a fit with ``means``: a normal taste is held to the interaction model, and a lognormal to quadrature."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitchoice as lc
from tests.test_means import FORMULA, LINKS, differences, grid_likelihoods, grid_probabilities, make_study, mixed

PRODUCTS = pd.DataFrame({"alt": [0, 1, 2], "price": [1.0, 2.0, 3.0], "time": [3.0, 2.0, 0.5]})
LOGNORMAL = {"random": {"price": "neg_lognormal"}, "means": {"price": "income"}, "draws": 64}


@pytest.fixture(scope="module")
def study():
    return make_study(people=80)


@pytest.fixture(scope="module")
def twins(study):
    """One model, written both ways. The interactions are the same for everyone, and so must be the draws."""
    options = {"random": {"time": "normal"}, "draws": 64, "draw_type": "halton", "weights": "weight"}
    data = study.assign(west=1.0 * (study.region == "west"))
    shifted = mixed(data, means={"time": "income + west"}, **options).fit()
    return shifted, mixed(data, FORMULA + " + time:income + time:west", **options).fit(), data


@pytest.fixture(scope="module")
def lognormal(study):
    return mixed(study, **LOGNORMAL).fit()


def dearer(data):
    return data.assign(price=data.price + (data.alt == 0), time=data.time * 0.9)


def test_a_normal_taste_is_the_interaction_model(twins):
    shifted, crossed, _ = twins
    same = ["price", "time", "sd.time", "time:income", "time:west"]
    assert_allclose(shifted.llf, crossed.llf, atol=1e-7)
    assert_allclose(shifted.params, crossed.params[same], rtol=1e-4)
    assert_allclose(shifted.bse, crossed.bse[same], rtol=1e-4)


DERIVED = {
    "shares": lambda r, data: r.shares(by="region", data=data, at={"income": [0, 2]}),
    "market": lambda r, data: r.shares(r.market(PRODUCTS, label="alt")),
    "effects": lambda r, data: r.get_margeff(dummy=True),
    "effects in logs": lambda r, data: r.get_margeff(at="mean", method="eydx"),
    "elasticities": lambda r, data: r.elasticities("time", average="simple"),
    "elasticities to a trait": lambda r, data: r.elasticities("income"),
    "diversion": lambda r, data: r.diversion_ratios("time"),
    "surplus": lambda r, data: r.consumer_surplus(dearer(data), "price"),
    "wtp at": lambda r, data: r.wtp("price", at={"income": [0, 2], "west": 1}, ci="fieller"),
    "wtp by": lambda r, data: r.wtp("price", by="region", data=data, at={"income": [0, 2]}),
    "conditional shares": lambda r, data: r.shares(dearer(data), conditional=True),
    "conditional elasticities": lambda r, data: r.elasticities("time", conditional=True),
}


@pytest.mark.parametrize("name", DERIVED)
def test_derived_quantities_are_the_interaction_models(twins, name):
    *fits, data = twins
    ours, theirs = (DERIVED[name](results, data) for results in fits)
    assert_allclose(ours.values, theirs.values, rtol=1e-3, atol=1e-6)
    assert_allclose(ours.errors, theirs.errors, rtol=1e-3, atol=1e-6)
    assert_allclose(ours.conf_int(), theirs.conf_int(), rtol=1e-3, atol=1e-5)


def test_predictions_are_the_interaction_models(twins):
    shifted, crossed, data = twins
    for call in (
        lambda r: r.predict(data.sample(frac=1, random_state=0)),
        lambda r: r.predict(which="utility"),
        lambda r: r.predict(conditional=True),
        lambda r: r.get_prediction().summary_frame(),
        lambda r: r.logsum(),
        lambda r: r.simulate(seed=0),
    ):
        assert_allclose(call(shifted), call(crossed), atol=1e-4)


def test_first_choices_are_the_interaction_models(twins):
    *fits, data = twins
    ours, theirs = (results.shares(data[data.id < 30], rule="first_choice") for results in fits)
    assert_allclose(ours.values, theirs.values, atol=1e-4)
    assert_allclose(ours.errors, theirs.errors, rtol=0.1)


def test_a_lognormal_matches_quadrature(study, lognormal):
    b, link = lognormal.params, LINKS["neg_lognormal"]
    probabilities, tastes, weights = grid_probabilities(study, link, b)
    assert_allclose(lognormal.predict(), (probabilities @ weights).ravel(), atol=3e-4)
    posteriors = grid_likelihoods(study, link, b)
    posteriors /= posteriors.sum(axis=1, keepdims=True)
    assert_allclose(lognormal.individual_params().price, (tastes[::18] * posteriors).sum(axis=1), rtol=5e-3)
    own = (probabilities.reshape(len(study), -1) * posteriors[study.id]).sum(axis=1)
    assert_allclose(lognormal.predict(conditional=True), own, atol=2e-3)

    wtp = lognormal.wtp("price", at={"income": [0, 2]})
    medians = lognormal.delta_method(
        lambda b: {x: b["time"] / np.exp(b["price"] + x * b["mean.price:income"]) for x in (0, 2)}
    )
    assert_allclose([wtp.values, wtp.errors], [medians.values, medians.errors], rtol=1e-5)
    assert_allclose(wtp.distribution()["mean"], medians.values * np.exp(b["sd.price"] ** 2 / 2), rtol=1e-5)

    summary = lognormal.random_summary()
    mean = -np.exp(b["price"] + b["mean.price:income"] * study.income.mean() + b["sd.price"] ** 2 / 2)
    assert_allclose(summary.loc["price", "mean"], mean)
    assert_allclose(lognormal.frozen_fit.tastes.mean_slopes(np.eye(2)).values, [mean, b["time"]])
    assert f"income = {study.income.mean():.5g}" in " ".join(str(summary.summary()).split())


def test_the_effect_of_a_trait_in_a_censored_taste_has_the_right_error(study):
    results = mixed(study, **LOGNORMAL | {"random": {"price": "neg_censored_normal"}}).fit()
    data = study[study.id < 10].assign(income=1.0 + 2 * (study.id < 5))

    def effect(params):
        b = dict(zip(results.params.index, params, strict=True))
        sides = (data.assign(income=data.income + step) for step in (0.1, -0.1))
        (upper, _, weights), (lower, _, _) = (grid_probabilities(x, LINKS["neg_censored_normal"], b) for x in sides)
        return ((upper - lower) @ weights).mean(axis=0) / 0.2

    found = results.get_margeff(variables="income", data=data)
    slopes = differences(effect, results.params.to_numpy(), 0.03)
    assert_allclose(found.values, effect(results.params), rtol=0.01, atol=1e-5)
    assert_allclose(found.errors**2, np.diag(slopes.T @ results.cov_params().to_numpy() @ slopes), rtol=0.1)


def test_what_has_no_one_value_is_refused(study, lognormal):
    richer = study.assign(income=study.income + 1)
    for call, words in (
        (lambda: lognormal.wtp("price"), "depend on 'income'"),
        (lambda: lognormal.wtp("price", variables="income", at={"income": 1}), "'income' moves tastes"),
        (lambda: lognormal.consumer_surplus(richer, "price"), "marginal utility of money"),
        (lambda: lognormal.predict(richer, conditional=True), "traits in means="),
        (lambda: lognormal.elasticities("income", conditional=True), "traits in means="),
        (lambda: lognormal.simulate(study.assign(income=study.task)), "varies within"),
    ):
        with pytest.raises(lc.LogitChoiceError, match=words):
            call()


def test_likelihood_ratios(study, lognormal):
    data = study.assign(born=1970 + 10 * study.income)
    plain = mixed(data, random={"price": "neg_lognormal"}, draws=64).fit()
    by_birth = mixed(data, **LOGNORMAL | {"means": {"price": "born + C(region)"}}).fit()
    assert lognormal.lr_test(plain).df == 1
    assert_allclose(by_birth.lr_test(plain).statistic, 2 * (by_birth.llf - plain.llf))
    with pytest.raises(lc.LogitChoiceError, match="only the restricted one has 'mean.price:income'"):
        by_birth.lr_test(lognormal)
    held = mixed(data, **LOGNORMAL | {"means": {"price": "income + C(region)"}}, fixed={"mean.price:income": -0.3})
    with pytest.raises(lc.LogitChoiceError, match="fixes or ties"):
        held.fit().lr_test(plain)


def test_storage_and_the_bootstrap(study, lognormal, tmp_path):
    lognormal.save(tmp_path / "fit.json")
    for restored in (lc.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(lognormal))):
        assert restored.predict(study).equals(lognormal.predict(study))
        assert restored.random_summary().equals(lognormal.random_summary())
        assert_allclose(restored.wtp("price", at={"income": 2}).values, lognormal.wtp("price", at={"income": 2}).values)
    resampled = lognormal.model.fit(cov_type="bootstrap", cov_kwds={"reps": 40})
    assert_allclose(resampled.bse, lognormal.model.fit(cov_type="HC0").bse, rtol=0.3)


def test_dask(study, lognormal):
    frame = pytest.importorskip("dask.dataframe").from_pandas(study, npartitions=2)
    results = mixed(frame, **LOGNORMAL).fit()
    assert_allclose(results.params, lognormal.params, rtol=1e-3)
    assert_allclose(results.random_summary(), lognormal.random_summary(), rtol=2e-3)
    assert_allclose(results.predict(frame).compute().probability.sort_index(), lognormal.predict(), atol=1e-3)
