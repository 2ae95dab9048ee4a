"""Traits in the means of random coefficients: the likelihood, the search, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

import logitchoice as lc

IDS = {"case": "task", "alt": "alt", "panel": "id"}
FORMULA = "chosen ~ price + time"
LINKS = {
    "neg_lognormal": lambda index: -np.exp(index),
    "neg_censored_normal": lambda index: -index.clip(0),
    "censored_normal": lambda index: index.clip(0),
}


def make_study(people=120, tasks=6):
    rng = np.random.default_rng(1)
    rows = np.arange(people * tasks * 3)
    data = pd.DataFrame({"id": rows // (3 * tasks), "task": rows // 3, "alt": rows % 3})
    data["price"], data["time"] = rng.uniform(1, 4, (2, len(rows)))
    data["income"] = rng.normal(1, 1, people).round(1)[data.id]
    data["region"] = rng.choice(["north", "south", "west"], people)[data.id]
    data["weight"] = rng.uniform(0.5, 2, people)[data.id]
    of_price = -np.exp(0.3 - 0.4 * data.income + rng.normal(0, 0.6, people)[data.id])
    of_time = rng.normal(-0.5, 0.7, people)[data.id] + 0.5 * (data.region == "west")
    utility = of_price * data.price + of_time * data.time + rng.gumbel(size=len(rows))
    return data.assign(chosen=utility == utility.groupby(data.task).transform("max"))


def mixed(data, formula=FORMULA, **options):
    return lc.MixedLogit.from_formula(formula, data, **IDS, **options)


def grid_probabilities(data, link, b):
    """(tasks, 3, nodes) probabilities on a fine grid of the price's shock, the price's tastes there, and weights."""
    z = np.linspace(-7, 7, 1401)
    taste = link(b["price"] + b["mean.price:income"] * data.income.to_numpy()[:, None] + b["sd.price"] * z)
    utility = taste * data.price.to_numpy()[:, None] + b["time"] * data.time.to_numpy()[:, None]
    return softmax(utility.reshape(-1, 3, len(z)), axis=1), taste, softmax(-z * z / 2)


def grid_likelihoods(data, link, b):
    """(people, nodes): the likelihood at each node, times its weight."""
    probabilities, _, weights = grid_probabilities(data, link, b)
    chosen = probabilities.reshape(len(data), -1)[data.chosen]
    return chosen.reshape(data.id.nunique(), -1, len(weights)).prod(axis=1) * weights


def differences(function, point, step):
    return np.array([function(point + move) - function(point - move) for move in step * np.eye(len(point))]) / 2 / step


@pytest.fixture(scope="module")
def study():
    return make_study()


@pytest.mark.parametrize("family", LINKS)
def test_the_likelihood_and_its_derivatives_match_quadrature(family):
    data = make_study(people=20, tasks=4)
    model = mixed(data, random={"price": family}, means={"price": "income"}, draws=8192)
    point = np.array([0.5, -0.5, 0.7, -0.4])

    def exact(params):
        b = dict(zip(model.exog_names, params, strict=True))
        return np.log(grid_likelihoods(data, LINKS[family], b).sum(axis=1)).sum()

    assert model.exog_names == ["price", "time", "sd.price", "mean.price:income"]
    assert_allclose(model.loglike(point), exact(point), atol=0.01)
    assert_allclose(model.score(point), differences(exact, point, 0.01), rtol=0.01, atol=0.02)
    hessian = differences(lambda params: differences(exact, params, 0.02), point, 0.02)
    assert_allclose(model.hessian(point), hessian, rtol=0.02, atol=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"random": {"price": "neg_lognormal", "time": "normal"}, "correlated": True, "scale": "weight"},
        {"random": {"price": "triangular", "time": "uniform"}, "draw_type": "halton"},
        {"random": {"scale": "lognormal", "time": "normal"}, "wtp_space": "price", "correlated": True},
    ],
)
def test_the_derivatives_are_exact_on_the_draws(options):
    first = next(iter(options["random"]))
    means = {first: "income", "time": ["income", "C(region)"]}
    model = mixed(make_study(people=15), means=means, weights="weight", draws=16, **options)
    point = np.random.default_rng(0).uniform(0.1, 0.4, len(model.exog_names))
    likelihood = model.problem.likelihood(point)
    _, score, information = likelihood.evaluate(point)
    assert_allclose(score, differences(likelihood.value, point, 1e-5), rtol=1e-6, atol=1e-6)
    slopes = differences(lambda params: likelihood.evaluate(params, 1).score, point, 1e-5)
    assert_allclose(information, -slopes, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("family", ["normal", "neg_lognormal"])
def test_units_and_origins_of_traits_do_not_matter(study, family):
    data = study.assign(dollars=study.income * 3e4 + 5e4, stamp=study.income * 10 + 2e6)
    plain, *others = (
        mixed(data, random={"price": family}, means={"price": trait}, draws=128).fit()
        for trait in ("income", "dollars", "stamp")
    )
    for other, unit in zip(others, (3e4, 10), strict=True):
        assert other.mle_retvals["converged"]
        assert_allclose(other.llf, plain.llf, atol=1e-4)
        assert_allclose(other.params.iloc[1:] * [1, 1, unit], plain.params.iloc[1:], rtol=1e-4)
        assert_allclose(other.bse.iloc[1:] * [1, 1, unit], plain.bse.iloc[1:], rtol=1e-4)
        assert_allclose(other.random_summary().bse, plain.random_summary().bse, rtol=1e-3, atol=1e-9)
        assert_allclose(other.predict(), plain.predict(), atol=1e-4)


def test_fixed_values_and_constraints_hold_in_the_users_parameters(study):
    options = {"random": {"price": "neg_lognormal"}, "means": {"price": "income"}, "draws": 64, "draw_type": "halton"}
    for restriction in ({"fixed": {"price": 0.2}}, {"fixed": {"mean.price:income": -0.3}}):
        model = mixed(study, **options, **restriction)
        results = model.fit()
        ((name, value),) = restriction["fixed"].items()
        assert results.params[name] == value
        assert_allclose(model.score(results.params)[results.params.index != name], 0, atol=1e-3)
    model = mixed(study, **options, constraints="price + mean.price:income = 0")
    params = model.fit().params
    score = model.score(params)
    assert_allclose([params["price"] + params["mean.price:income"], score[0] - score[3]], 0, atol=1e-3)


def test_keys_are_those_of_random_and_arrays_will_do(study):
    model = mixed(study, random={"*": "normal"}, means={"*": "C(region)", "price": "income"})
    west = "mean.time:C(region)[T.west]"
    assert model.exog_names[4:] == ["mean.time:C(region)[T.south]", west, "mean.price:income"]
    ids = {"case": study.task, "alt": study.alt, "panel": study.id}
    options = {"random": {"price": "normal"}, "draws": 16}
    arrays = lc.MixedLogit(study.chosen, study[["price", "time"]], **ids, **options, means={"price": study.income})
    point = [-1, -1, 0.5, 0.2]
    assert arrays.loglike(point) == mixed(study, **options, means={"price": "income"}).loglike(point)


@pytest.mark.parametrize(
    ("formula", "means", "error", "words"),
    [
        (FORMULA, {"price": "mood"}, lc.DataError, r"'mood' \(means\) varies within 'id'"),
        (FORMULA, {"price": "time"}, lc.DataError, "'time' varies between alternatives"),
        (FORMULA, {"time": "income"}, lc.FormulaError, "'time' is not in random"),
        (FORMULA, {"prise": "income"}, lc.FormulaError, "prise"),
        (FORMULA, {"price": "1"}, lc.FormulaError, "no trait"),
        (FORMULA, "income", lc.FormulaError, "dictionary"),
        (FORMULA, {"price": "year"}, lc.IdentificationError, "'year' is the same for everyone"),
        (FORMULA, {"price": "income + I(2 * income)"}, lc.IdentificationError, r"I\(2 \* income\).*in means"),
        (FORMULA + " + price:income", {"price": "income"}, lc.IdentificationError, "'price:income'.*interaction"),
    ],
)
def test_errors_name_the_cause(study, formula, means, error, words):
    with pytest.raises(error, match=words):
        mixed(study.assign(mood=study.task % 5, year=2020.1), formula, random={"price": "normal"}, means=means).fit()
