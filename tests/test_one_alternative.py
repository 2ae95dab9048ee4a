"""``at={"price": {"A": ...}}``: one alternative's value, against the same edit made to the data."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitchoice as lc
from tests import data
from tests.data import IDS


def with_value(frame, column, alt, value):
    return frame.assign(**{column: frame[column].mask(frame.alt == alt, value)})


@cache
def with_opt_out():
    frame = data.choices(ragged=True).assign(size=lambda rows: (2 * rows.quality).round().astype(int))
    frame["brand"] = frame.brand.astype("category")
    frame.loc[frame.alt == "d", ["cost", "brand"]] = np.nan
    formula = "chosen ~ cost + brand + size + time + I(time**2) | income"
    return lc.ConditionalLogit.from_formula(formula, frame, **IDS, outside="d", offset="shift").fit(), frame


@pytest.mark.parametrize("kind", ["conditional", "aggregate", "wtp", "mixed", "nested", "latent", "scaled"])
def test_a_demand_curve_is_the_shares_of_edited_data(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    found = results.shares(at={"cost": {"b": [1, 3]}})
    assert found.estimate.index.name == "cost:b"
    for cost in (1, 3):
        expected = results.shares(with_value(frame, "cost", "b", cost))
        assert_allclose(found.estimate.loc[cost], expected.estimate)
        assert_allclose(found.bse.loc[cost], expected.bse)


@pytest.mark.parametrize(
    "call",
    [
        lambda results, **options: results.shares(by="region", **options),
        lambda results, **options: results.get_margeff(variables=["time", "income"], **options),
        lambda results, **options: results.contrasts("brand", kind="ratio", **options),
        lambda results, **options: results.elasticities("time", **options),
        lambda results, **options: results.diversion_ratios("cost", **options),
    ],
)
def test_every_average_takes_several_alternatives_and_kinds_of_column(call):
    results, frame = with_opt_out()
    at = {"time": {"a": 1, "c": -0.5}, "brand": {"b": "z"}, "size": {"a": 1.5}, "shift": {"c": 1}, "cost": {"a": 2}}
    edited = frame.astype({"size": float})
    for column, values in at.items():
        for alt, value in values.items():
            edited = with_value(edited, column, alt, value)
    found = call(results, data=frame, at=at)
    assert_allclose(found.summary_frame(), call(results, data=edited).summary_frame(), rtol=1e-5, atol=1e-9)
    assert found.facts["Held at"].startswith("time:a = 1, time:c = -0.5, brand:b = 'z'")


def test_surplus_sets_it_on_both_sides():
    results, frame = with_opt_out()
    dearer = frame.assign(cost=frame.cost + 1)
    found = results.consumer_surplus(dearer, "cost", at={"time": {"a": [2]}})
    after, before = (with_value(each, "time", "a", 2) for each in (dearer, frame))
    assert_allclose(found.summary_frame(), results.consumer_surplus(after, "cost", before).summary_frame())


@pytest.mark.parametrize("ids", [IDS, {"case": "case"}])
def test_a_market_s_products_go_by_their_labels(ids):
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time", data.choices(), **ids).fit()
    products = pd.DataFrame({"product": ["old", "new", "rival"], "cost": [1, 2, 3], "time": [0, 1, 2]})
    market, before = results.market(products), results.market(products[::2])
    found = results.shares(market, before, at={"cost": {"new": [1, 4], "rival": [2.5]}, "time": {"old": 1}}).estimate
    assert found.index.names == ["cost:new", "cost:rival"]
    edited = products.assign(cost=[1, 4, 2.5], time=[1, 1, 2])
    expected = results.shares(results.market(edited), results.market(edited[::2])).estimate
    assert_allclose(found.loc[(4, 2.5)], expected)


@pytest.mark.parametrize(
    ("at", "message"),
    [
        ({"cost": {"e": 1}}, "'e', which is not on offer"),
        ({"cost": {"d": 1}}, "outside option"),
        ({"income": {"a": 1}}, "trait of the chooser"),
        ({"cost": {}}, "no value"),
        ({"cost": {"a": []}}, "no value for 'cost:a'"),
        ({"cost": {"a": {"b": 1}}}, "needs a value"),
        ({"cost": {"a": "dear"}}, "holds numbers"),
        ({"brand": {"a": "unheard of"}}, "unheard of"),
    ],
)
def test_what_cannot_be_set_is_refused(at, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        with_opt_out()[0].shares(at=at)


def test_withdrawn_alternatives_and_other_calls_are_refused():
    results, frame = with_opt_out()
    at = {"time": {"a": 1}}
    with pytest.raises(lc.DataError, match="not on offer"):
        results.shares(frame[frame.alt != "a"], at=at)
    with pytest.raises(lc.LogitChoiceError, match="one alternative"):
        results.wtp("cost", at=at)
    with pytest.raises(lc.DataError, match="one alternative"):
        results.get_margeff("mean", atexog=at)
    with pytest.raises(lc.DataError, match="trait of the chooser"):
        data.fitted("mnl").shares(at={"x": {"bus": 1}})
