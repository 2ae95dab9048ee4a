"""Willingness to pay by subgroup and for constants, and the people's columns in a market."""

import pickle

import numpy as np
import pandas as pd
import pytest

import logitchoice as lc
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close

PRODUCTS = pd.DataFrame({"product": ["one", "two"], "cost": [1.0, 2.0], "time": [0.0, 1.0]})


def conditional(formula, frame=None, **options):
    frame = data.choices() if frame is None else frame
    return lc.ConditionalLogit.from_formula(formula, frame, **{**IDS, **options}).fit()


def test_a_group_has_the_ratio_of_its_mean_slopes():
    frame = data.choices(ragged=True).sample(frac=1, random_state=0)
    frame["band"] = np.where(frame.income > 0, "rich", "poor")
    formula = "chosen ~ cost + cost:I(income ** 2) + time + time:region | income"
    results = conditional(formula, frame, weights="w")
    cases = frame.groupby("case").first().eval("square = income ** 2").assign(west=lambda f: 1 * (f.region == "west"))

    def by_hand(b):
        found = {}
        for band, own in cases.groupby("band"):
            mean = own[["income", "square", "west"]].apply(np.average, weights=own.w)
            money = -b["cost"] - b["cost:I(income ** 2)"] * mean.square
            found[f"{band} time"] = (b["time"] + b["time:region[T.west]"] * mean.west) / money
            for alt in "bcd":
                found[f"{band} Intercept:{alt}"] = (b[f"Intercept:{alt}"] + b[f"income:{alt}"] * mean.income) / money
        return found

    found, expected = results.wtp("cost", by="band"), results.delta_method(by_hand)
    assert [" ".join(label) for label in found.estimate.index] == expected.estimate.index.tolist()
    close(found.summary_frame().to_numpy(), expected.summary_frame().to_numpy(), 1e-5)
    assert "mean slope" in " ".join(str(found.summary()).split())
    with pytest.raises(lc.LogitChoiceError, match="by="):
        results.wtp("cost")


@pytest.mark.parametrize("ci", ["delta", "fieller", "krinsky-robb"])
def test_groups_of_one_trait_are_its_settings(ci, tmp_path):
    results = conditional("chosen ~ np.log(cost) + time + time:region + brand | region")
    expected = results.wtp("cost", ci, at={"region": ["east", "west"], "cost": [1, 2]}).summary_frame()
    results.save(tmp_path / "fit.json")
    for fit, frame in (results, None), (lc.load(tmp_path / "fit.json"), data.choices()):
        found = pickle.loads(pickle.dumps(fit.wtp("cost", ci, by="region", at={"cost": [1, 2]}, data=frame)))
        pd.testing.assert_frame_equal(found.summary_frame(), expected)


def test_groups_in_one_row_data():
    frame = data.people()
    results = lc.Logit.from_formula("y ~ z + x", frame).fit()
    b, found = results.params, results.wtp("z", by="g", variables="Intercept")
    close(found.estimate.to_numpy(), -(b["Intercept"] + b["x"] * frame.groupby("g").x.mean().to_numpy()) / b["z"])


def test_each_group_has_its_own_shares_of_the_classes():
    results, frame = data.fitted("latent"), data.frame("latent")
    found = results.wtp("cost", by=(frame.income > 0).rename("rich"))
    shares = results.class_probabilities("prior").groupby(frame.groupby("person").income.first() > 0).mean()
    close(found.distribution()["mean"].to_numpy(), shares.to_numpy() @ results.wtp("cost").estimate.loc["time"])
    assert "No term of utility tells these groups apart" in " ".join(str(found.summary()).split())


def test_constants_are_valued_against_the_base():
    results = conditional("chosen ~ cost + time | income", base="c")
    b, found = results.params, results.wtp("cost")
    names = ["time", "Intercept:a", "Intercept:b", "Intercept:d"]
    pd.testing.assert_series_equal(found.estimate, -b[names] / b["cost"], check_names=False)
    close(found.bse.to_numpy(), results.delta_method(lambda b: -b[names] / b["cost"]).bse.to_numpy(), 1e-5)
    assert "d vs c" in str(found.summary())
    assert "income are left out" in " ".join(str(found.summary()).split())
    found = results.wtp("cost", at={"income": 2}, variables="Intercept:d").estimate
    close(found.to_numpy(), [-(b["Intercept:d"] + 2 * b["income:d"]) / b["cost"]])
    assert results.wtp("cost", variables="time").estimate.index.tolist() == ["time"]


def test_the_opt_out_has_one_value_however_the_constants_are_written():
    expected = conditional("chosen ~ cost | 1", outside="d").wtp("cost").summary_frame().to_numpy()
    for term in "C(alt)", "C(alt, Sum)":
        found = conditional(f"chosen ~ cost + {term}", outside="d").wtp("cost", variables="Intercept")
        assert "d vs a" in str(found.summary())
        close(found.summary_frame().to_numpy(), expected, 1e-5)
    alone = conditional("chosen ~ cost", outside="a")
    close(alone.wtp("cost").estimate["Intercept:a"], -alone.params["Intercept:a"] / alone.params["cost"])
    assert "a vs any other" in str(alone.wtp("cost").summary())


@pytest.mark.parametrize(("term", "name"), [("C(price)", "price"), ("C(price)", "C(price)"), ("tag", "tag")])
def test_a_categorical_price(term, name):
    frame = data.choices().assign(price=lambda f: f.cost.round(), tag=lambda f: np.where(f.cost > 2, "dear", "cheap"))
    results = conditional(f"chosen ~ {term} + time", frame)
    for call in lambda: results.wtp(name), lambda: results.consumer_surplus(frame.assign(price=9), name):
        with pytest.raises(lc.LogitChoiceError, match=r"categorical.*Fit it as a number"):
            call()


def test_a_market_keeps_what_describes_the_people():
    frame = data.with_mood(data.choices()).assign(flat=1.0, late=0).sample(frac=1, random_state=0)
    frame["gappy"] = frame.f.astype("Int64").where(frame.person % 2 == 0)
    frame.loc[(frame.case == frame.case.max()) & (frame.alt == "b"), "late"] = 1
    frame.loc[frame.alt == "d", "region"] = None
    kept = frame.person >= 20
    options = {**PANEL, "outside": "d", "offset": "flat", "subset": kept}
    results = conditional("chosen ~ cost + time + time:income", frame, **options)
    market = results.market(PRODUCTS)
    assert set(market) == {*PRODUCTS, *PANEL.values(), "flat", "income", "region", "w", "f", "gappy"}
    assert not market.flat.any()
    people = frame[kept].groupby("person")[["region", "gappy"]].first()
    pd.testing.assert_frame_equal(market.groupby("person")[["region", "gappy"]].first(), people)
    expected = results.predict(market).groupby([market.region, market.alt]).mean().unstack()
    close(results.shares(market, by="region").estimate[expected.columns].to_numpy(), expected.to_numpy())

    by_case = conditional("chosen ~ cost + time + time:mood", frame.assign(task=frame.case % 4), **options)
    assert {"task", "region"} <= set(by_case.market(PRODUCTS))
    assert "age" in results.market(PRODUCTS, data=frame.assign(age=frame.person))


def test_the_opt_outs_value_shares_its_coefficients_row():
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time", data.choices(), **data.IDS, outside="d").fit()
    table = lc.compare([results, results.wtp("cost")], rename={"cost": "Fare"}, below=None)
    assert (table.to_frame().loc["Intercept:d"] != "").all()
    assert "In units of Fare" in str(table) and "d vs any other" in " ".join(str(table).split())


def test_a_table_of_values_says_where_they_were_taken():
    frame = data.choices()
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time:region", frame, **data.IDS, outside="d").fit()
    east, west = (results.wtp("cost", at={"region": region}) for region in ("east", "west"))
    assert "Held at: region = 'west'" in str(west)
    with pytest.raises(lc.LogitChoiceError, match="different values of at"):
        lc.pool([east, west])
    by_region = lc.compare(results.wtp("cost", by="region"), wide=True)
    assert by_region.to_frame().columns.get_level_values(1).tolist() == ["region = east", "region = west"]
    assert "each group's mean of the terms in region" in " ".join(str(by_region).split())
