"""One battery over every kernel: a slow likelihood, and numerical derivatives."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import logitchoice as lc
from tests import data
from tests.data import IDS, NESTS, PANEL
from tests.helpers import close, derivative, nested_probabilities, softmax_by_case, utility_by_name

THREE_PARTS = "chosen ~ cost + brand | income | time"
TWO_RANDOM = "chosen ~ cost + time + quality | 1"


def long_model(model, formula, ragged=True, **options):
    frame = data.with_mood(data.choices(25, 3, ragged=ragged))
    return lambda: model.from_formula(formula, frame, **PANEL, weights="w", offset="shift", **options)


def mixed(random, **options):
    return long_model(lc.MixedLogit, TWO_RANDOM, random=random, **{"draws": 24, "draw_type": "halton", **options})


BATTERY = {
    "logit": lambda: lc.Logit.from_formula("y ~ x + g", data.people(60), weights="w", offset="z"),
    "grouped": lambda: lc.Logit.from_formula("k + f ~ x + g", data.people(60), freq_weights="d"),
    "mnl": lambda: lc.MNL.from_formula("pick ~ x + g", data.people(60), base="car", offset={"bus": "z"}),
    "conditional": long_model(lc.ConditionalLogit, THREE_PARTS, base="c"),
    "conditional, full sets": long_model(lc.ConditionalLogit, THREE_PARTS, ragged=False, outside="b"),
    "aggregate": lambda: data.build("aggregate"),
    "wtp space": long_model(lc.MixedLogit, THREE_PARTS, wtp_space="cost"),
    "nested": long_model(lc.NestedLogit, THREE_PARTS, nests=NESTS),
    "nested, shared": long_model(lc.NestedLogit, THREE_PARTS, ragged=False, nests=NESTS, shared_lambda=True),
    "nested, single": long_model(lc.NestedLogit, THREE_PARTS, nests={"a": ["a"], "rest": ["b", "c", "d"]}),
    "latent": long_model(lc.LatentClassLogit, "chosen ~ cost | 1 | time", n_classes=3, membership="income + region"),
    "normal": mixed({"time": "normal", "Intercept:b": "normal"}),
    "lognormal": mixed({"time": "lognormal", "cost": "neg_lognormal"}, draw_type="sobol"),
    "bounded": mixed({"time": "uniform", "cost": "triangular"}, draw_type="random", draws=25),
    "correlated": mixed({"time": "normal", "cost": "neg_lognormal", "quality": "uniform"}, correlated=["time", "cost"]),
    "random scale": mixed({"scale": "lognormal", "time": "normal"}, wtp_space="cost", correlated=True),
    "fixed scale": mixed({"time": "lognormal"}, wtp_space="cost"),
    "adaptive": mixed({"time": "normal", "cost": "neg_lognormal"}, correlated=True, draw_type="adaptive"),
    "adaptive, bounded": mixed({"time": "triangular", "scale": "lognormal"}, wtp_space="cost", draw_type="adaptive"),
    "scaled logit": lambda: lc.Logit.from_formula("k + f ~ x + g", data.people(60), offset="z", scale="d + w"),
    "scaled mnl": lambda: lc.MNL.from_formula("pick ~ x", data.people(60), offset={"bus": "z"}, scale="g"),
    "scaled conditional": long_model(lc.ConditionalLogit, THREE_PARTS, scale="mood + region"),
    "scaled wtp space": long_model(lc.MixedLogit, THREE_PARTS, wtp_space="cost", scale="mood"),
    "scaled nested": long_model(lc.NestedLogit, THREE_PARTS, nests=NESTS, scale="mood + region"),
    "scaled latent": long_model(lc.LatentClassLogit, "chosen ~ cost | 1", membership="income", scale="mood + region"),
    "scaled mixed": mixed({"time": "normal", "cost": "neg_lognormal"}, scale="region", draw_type="adaptive"),
    "scaled random scale": mixed({"scale": "lognormal", "time": "normal"}, wtp_space="cost", scale="mood + region"),
}


def somewhere(model):
    return pd.Series(np.random.default_rng(1).uniform(0.3, 0.8, len(model.data.param_names)), model.data.param_names)


@pytest.mark.parametrize("name", BATTERY)
def test_derivatives_match_numerical_ones(name):
    model = BATTERY[name]()
    params = somewhere(model)
    close(model.score(params), derivative(model.loglike, params, 1e-6), 1e-5, 1e-6)
    close(model.hessian(params), derivative(model.score, params, 1e-6), 1e-5, 1e-6)
    close(model.score_obs(params), derivative(model.loglikeobs, params, 1e-6), 1e-5, 1e-6)
    close(model.loglikeobs(params).sum(), model.loglike(params))
    fused = model.problem.likelihood(params.to_numpy()).evaluate(params.to_numpy())
    close(fused.value, model.loglike(params))
    close(fused.score, model.score(params))


def test_conditional_likelihood_is_the_obvious_one():
    frame = data.choices(30, ragged=True)
    model = lc.ConditionalLogit.from_formula(THREE_PARTS, frame, **IDS, offset="shift")
    params = somewhere(model)
    probabilities = softmax_by_case(frame, utility_by_name(frame, params) + frame["shift"])
    close(model.predict(params), probabilities)
    close(model.loglikeobs(params), np.log(probabilities[frame.chosen == 1]))


def test_nested_likelihood_is_the_obvious_one():
    frame = data.choices(30, ragged=True)
    model = lc.NestedLogit.from_formula(THREE_PARTS, frame, **IDS, nests=NESTS)
    params = somewhere(model)
    lambdas = {name: params[f"lambda.{name}"] for name in NESTS}
    probabilities = nested_probabilities(frame, utility_by_name(frame, params.iloc[:-2]), NESTS, lambdas)
    close(model.predict(params), probabilities)
    close(model.loglikeobs(params), np.log(probabilities[frame.chosen == 1]))


def test_latent_likelihood_is_the_obvious_one():
    frame = data.choices(30, ragged=True)
    model = lc.LatentClassLogit.from_formula("chosen ~ cost + time", frame, **PANEL, membership="income")
    params = somewhere(model)
    second = stats.logistic.cdf(params.iloc[4] + params.iloc[5] * frame.groupby("person").income.first())
    likelihood = 0
    for prior, (cost, time) in zip((1 - second, second), params.to_numpy()[:4].reshape(2, 2), strict=True):
        chosen = softmax_by_case(frame, cost * frame.cost + time * frame.time)[frame.chosen == 1]
        likelihood += prior * chosen.groupby(frame.person).prod()
    close(model.loglikeobs(params), np.log(likelihood))


def test_grouped_likelihood_is_the_multinomial():
    frame, model = data.frame("aggregate"), data.build("aggregate")
    params = somewhere(model)
    frame["p"] = softmax_by_case(frame, utility_by_name(frame, params))
    expected = [
        stats.multinomial.logpmf(list(group.n), group.n.sum(), list(group.p)) for _, group in frame.groupby("case")
    ]
    close(model.loglikeobs(params), expected)


def test_huge_utilities_stay_finite(kind):
    model, params = data.build(kind), data.fitted(kind).params.copy()
    params[[name for name in params.index if name.split(".")[-1].split(":")[0] in ("x", "time")]] *= 2000
    assert np.isfinite(model.loglike(params))
    assert np.isfinite(model.hessian(params)).all()
    predicted = model.predict(params)
    if "case" in data.frame(kind):
        close(predicted.groupby(data.frame(kind).case).sum(), 1.0)
    assert ((predicted >= 0) & (predicted <= 1 + 1e-12)).all(axis=None)
