"""The keys of ``random`` and ``correlated``, the censored normal below zero, and the population's mean slopes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitchoice as lc

IDS = {"case": "task", "alt": "alt", "panel": "id"}


@pytest.fixture(scope="module")
def study():
    rng = np.random.default_rng(0)
    rows = np.arange(120 * 6 * 3)
    data = pd.DataFrame({"id": rows // 18, "task": rows // 3, "alt": rows % 3})
    data["price"], data["size"] = rng.uniform(1, 4, (2, len(rows)))
    data["brand"] = rng.choice(list("ABC"), len(rows))
    data["income"] = rng.normal(size=120)[data.id]
    utility = -rng.normal(0.8, 1, 120).clip(0)[data.id] * data.price + rng.normal(0.5, 0.7, 120)[data.id] * data["size"]
    utility += rng.gumbel(size=len(rows))
    return data.assign(chosen=utility == utility.groupby(data.task).transform("max"))


def spreads(study, formula, **options):
    names = lc.MixedLogit.from_formula(f"chosen ~ {formula}", study, **IDS, **options).exog_names
    return [name for name in names if name.startswith(("sd.", "chol."))]


def test_star_is_every_other_coefficient(study):
    formula = "chosen ~ price + size + C(brand)"
    short = lc.MixedLogit.from_formula(formula, study, **IDS, random={"*": "normal", "price": "neg_lognormal"})
    spelt = {"size": "normal", "C(brand)": "normal", "price": "neg_lognormal"}
    full = lc.MixedLogit.from_formula(formula, study, **IDS, random=spelt)
    assert short.problem.settings["random"] == full.problem.settings["random"]
    params = dict.fromkeys(full.exog_names, 0.3)
    assert pickle.loads(pickle.dumps(short)).predict(params).equals(full.predict(params))
    assert spreads(study, "price + size", random={"*": "normal"}, wtp_space="price") == ["sd.size"]


def test_a_key_may_be_a_data_column_or_have_other_spaces(study):
    brands = ["C(brand)[T.B]", "C(brand)[T.C]"]
    assert spreads(study, "C(brand) + C(brand):income", random={"brand": "normal"}) == [f"sd.{b}" for b in brands]
    assert spreads(study, "price + I(price**2)", random={"price": "normal"}) == ["sd.price"]
    assert spreads(study, "price + I(price**2)", random={"I(price**2)": "normal"}) == ["sd.I(price ** 2)"]
    found = spreads(study, "C(brand) + price", random={"*": "normal"}, correlated=["brand"])
    assert len(found) == 4 and f"chol.{brands[0]}:{brands[1]}" in found and "sd.price" in found
    with pytest.raises(lc.FormulaError, match="price's coefficient is 'scale'"):
        spreads(study, "price + size", random={"price": "neg_lognormal"}, wtp_space="price")


@pytest.mark.filterwarnings("ignore:The fit did not converge")
def test_the_negative_censored_normal_mirrors_the_positive(study):
    def fitted(data, family):
        return lc.MixedLogit.from_formula("chosen ~ price + size", data, **IDS, random={"price": family}).fit()

    below, above = fitted(study, "neg_censored_normal"), fitted(study.assign(price=-study.price), "censored_normal")
    assert_allclose(below.params, above.params, rtol=1e-6)
    assert_allclose(below.bse, above.bse, rtol=1e-6)
    ours, theirs = below.random_summary().loc["price"], above.random_summary().loc["price"]
    assert_allclose(ours[["mean", "5%", "95%"]], -theirs[["mean", "95%", "5%"]], rtol=1e-6)
    assert ours["share_above_zero"] == 0
    with pytest.warns(lc.LogitChoiceWarning) as caught:
        model = lc.MixedLogit.from_formula("chosen ~ price", study, **IDS, random={"price": "censored_normal"})
        model.fit(maxiter=1)
    assert "Did you mean 'neg_censored_normal'" in str(caught[0].message)


def test_mean_slopes_are_those_of_the_textbook(study):
    options = {"random": {"scale": "lognormal", "size": "normal"}, "correlated": True, "draws": 64}
    results = lc.MixedLogit.from_formula("chosen ~ price + size", study, **IDS, wtp_space="price", **options).fit()

    def means(b):
        scale = np.exp(b["scale"] + b["chol.scale:scale"] ** 2 / 2)
        return {"price": -scale, "size": scale * (b["size"] + b["chol.scale:scale"] * b["chol.scale:size"])}

    values, root = results.frozen_fit.tastes.mean_slopes(np.eye(2))
    expected = results.delta_method(means)
    assert_allclose(values, expected.values, rtol=1e-7)
    assert_allclose(np.linalg.norm(root, axis=1), expected.errors, rtol=1e-4)
