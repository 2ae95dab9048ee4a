"""Part-worths and importances, against the coefficients and the utilities of edited data."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import logitchoice as lc
from tests import data
from tests.helpers import close, delta_errors, reopened

SIZES = ["small", "medium", "large"]


def study(**options):
    frame = data.choices(**options)
    sizes = pd.Categorical.from_codes(np.digitize(frame.time, [-0.5, 0.5]), SIZES)
    return frame.assign(size=sizes, price=frame.cost.round())


@pytest.fixture(scope="module")
def frame():
    return study(ragged=True)


def fit(terms, frame, model=lc.ConditionalLogit, **options):
    return model.from_formula(f"chosen ~ {terms}", frame, **{**data.IDS, **options}).fit()


def worths_of(params, names):
    """Of a treatment-coded factor whose base is first."""
    return np.array([0, *params[names]])


def test_against_the_coefficients(frame):
    results = fit("price + brand + size", frame)
    index = results.params.index

    def by_factor(params):
        params = pd.Series(params, index)
        return [worths_of(params, index[index.str.startswith(name)]) for name in ("brand", "size")]

    def centred(params):
        return np.concatenate([each - each.mean() for each in by_factor(params)])

    def importances(params):
        slope = pd.Series(params, index)["price"]
        ranges = np.array([abs(slope) * np.ptp(frame.price), *map(np.ptp, by_factor(params))])
        return ranges / ranges.sum()

    worths, importance = results.part_worths(), results.importance()
    assert worths.estimate.index.tolist() == [*(("brand", each) for each in "xyz"), *(("size", each) for each in SIZES)]
    close([worths.estimate, worths.bse], [centred(results.params), delta_errors(centred, results)])
    close(results.part_worths("base").estimate, np.concatenate(by_factor(results.params)))
    close(results.part_worths("base").bse["size"], worths_of(results.bse, ["size[T.medium]", "size[T.large]"]))
    order = ["price", "brand", "size"]
    close(importance.estimate[order], importances(results.params))
    close(importance.bse[order], delta_errors(importances, results), 1e-4)
    assert importance.pvalues.isna().all() and (importance.conf_int() > 0).all(axis=None)
    assert "price from 1 to 3" in str(importance) and "not shown: price" in str(worths)


MODELS = {
    "conditional": {},
    "opt-out": {"outside": "d"},
    "weighted": {"weights": "w"},
    "scaled": {"scale": "income"},
    "nested": {"model": lc.NestedLogit, "nests": data.NESTS},
    "wtp": {"model": lc.MixedLogit, "wtp_space": "cost"},
    "mixed": {"model": lc.MixedLogit, "panel": "person", "random": {"cost": "neg_lognormal"}},
    "latent": {"model": lc.LatentClassLogit, "panel": "person"},
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("terms", ["cost + {brand} + {size}", "cost + {brand} * {size}"])
def test_the_coding_does_not_matter(name, terms):
    frame = study(people=200, tasks=6)
    if name in ("mixed", "latent"):
        frame["chosen"] = data.segments(200, 6).chosen
    codings = [
        {"brand": "brand", "size": "size"},
        {"brand": "C(brand, Sum)", "size": "C(size, Sum)"},
        {"brand": "C(brand, Treatment('z'))", "size": "C(size, Poly)"},
    ]
    first, *others = (fit(terms.format(**coding), frame, **MODELS[name]) for coding in codings)
    tolerance = 0.02 if name == "mixed" else 1e-4
    for other in others:
        for call in ("part_worths", "importance"):
            got, expected = (getattr(each, call)().summary_frame().sort_index() for each in (other, first))
            close((got.estimate - expected.estimate) / expected.std_err, 0, atol=tolerance)
            close(got.std_err, expected.std_err, tolerance)
    close(first.importance().estimate.sum(), 1)


def test_a_base_in_the_middle_keeps_its_place(frame):
    worths = fit("C(size, Treatment('medium'))", frame).part_worths("base")
    assert worths.estimate["size"].index.tolist() == SIZES
    assert worths.estimate["size", "medium"] == 0 and "size (base: medium)" in str(worths)


def test_interactions_are_averaged_over_what_was_offered(frame):
    results = fit("brand * price + price:income | 0 | time", frame, weights="w")
    values = {"price": [1, 3], "time": [0, 1]}
    worths = results.part_worths("base", values=values).estimate
    for name, (start, end) in {**values, "brand": "xz"}.items():
        before, after = (results.predict(frame.assign(**{name: value}), "utility") for value in (start, end))
        close(worths[name, str(end)], np.average(after - before, weights=frame.w))

    held = results.part_worths("base", variables="price", values={"price": [0, 1]}, at={"brand": "y", "income": [0, 1]})
    b = results.params
    close(held.estimate[1, "price", "1"], b["price"] + b["brand[T.y]:price"] + b["price:income"])
    assert held.facts["Held at"] == "brand = 'y'"


def test_a_curve_is_searched_for_its_top(frame):
    results = fit("cost + I((cost - 1.5) ** 2) + time", frame)
    ranges = pd.Series({
        "cost": np.ptp(results.predict(frame.assign(time=0), "utility")),
        "time": np.ptp(results.predict(frame.assign(cost=0), "utility")),
    })  # fmt: skip
    close(results.importance().estimate, ranges / ranges.sum(), 1e-4)
    assert len(results.part_worths().estimate) == 10


def test_a_lognormal_taste_counts_by_its_mean():
    frame = study(people=200, tasks=6).assign(chosen=data.segments(200, 6).chosen)
    results = fit("cost + time", frame, **MODELS["mixed"])
    worth = results.part_worths("base", variables="cost", values={"cost": [0, 1]})
    means = results.random_summary()
    close([worth.estimate.iloc[1], worth.bse.iloc[1]], [means.loc["cost", "mean"], means.bse.loc["cost", "mean"]], 1e-4)


def test_classes_and_outcomes_are_columns():
    latent = data.fitted("latent")
    worths = latent.part_worths("base", variables="time", values={"time": [0, 1]})
    close(worths.estimate.iloc[1], latent.params.filter(like="time").to_numpy())
    mnl = data.fitted("mnl")
    close(mnl.part_worths("base").estimate.loc[("g", "q")], mnl.params[["g[T.q]:car", "g[T.q]:rail"]].to_numpy())
    logit = data.fitted("logit")
    close(logit.part_worths("base").estimate["g", "r"], logit.params["g[T.r]"])


def test_every_model_and_its_pickle(kind):
    importance = pickle.loads(pickle.dumps(data.fitted(kind).importance()))
    close(importance.estimate.sum(), 1)
    assert (importance.bse > 0).all(axis=None)


def test_brands_that_are_the_alternatives(frame):
    worths = fit("cost + C(alt)", frame).part_worths("base").estimate["alt"]
    with_constants = fit("cost | 1", frame)
    close(worths, worths_of(with_constants.params, ["Intercept:b", "Intercept:c", "Intercept:d"]))
    with pytest.raises(lc.LogitChoiceError, match=r"write C\(alt\)"):
        with_constants.importance(variables=["alt", "cost"])


def test_saved_results_need_data_only_for_a_numbers_range(frame, tmp_path):
    results = fit("price + brand + size", frame)
    saved = reopened(results, tmp_path)
    close(saved.part_worths().summary_frame(), results.part_worths().summary_frame())
    close(saved.importance(data=frame).bse, results.importance().bse)
    close(saved.importance(values={"price": [1, 3]}).bse, results.importance().bse)
    with pytest.raises(lc.LogitChoiceError, match="data"):
        saved.importance()


@pytest.mark.parametrize("options, message", [
    ({"normalization": "zero"}, "normalization"),
    ({"variables": "income"}, "attribute 'income'"),
    ({"values": {"prize": [1, 2]}}, "Did you mean 'price'"),
    ({"values": [1, 2]}, "dictionary"),
    ({"values": {"price": [1]}}, "at least two"),
    ({"values": {"price": [1, "2"]}}, "values of 'price'"),
    ({"values": {"brand": ["x", "w"]}}, "level of brand"),
    ({"at": {"price": 2}}, "would change nothing"),
])  # fmt: skip
def test_bad_input(options, message, frame):
    with pytest.raises(lc.LogitChoiceError, match=message):
        fit("price + brand | income", frame).part_worths(**options)


def test_a_part_worth_shares_the_row_of_the_coefficient_that_it_equals(frame):
    dummies, effects = fit("price + brand", frame), fit("price + C(brand, Sum)", frame)
    columns = {
        "dummies": dummies,
        "base": dummies.part_worths("base"),
        "sum": effects,
        "centred": dummies.part_worths(),
    }
    table = lc.compare(columns, below=None, stats=[], keep="brand").to_frame()
    assert len(table) == 6
    for coefficients, worths in (("dummies", "base"), ("sum", "centred")):
        rows = table[table[coefficients] != ""]
        assert len(rows) == 2 and rows[coefficients].equals(rows[worths])


def test_an_importance_shows_no_test(frame):
    importance = fit("price + brand", frame).importance()
    for found in (importance, lc.pool([importance] * 2)):
        assert "P>" not in str(found) and "*" not in str(lc.compare(found))


def test_the_plot(frame):
    results = fit("price + brand + size", frame)
    figure = lc.plot_part_worths(results, "base", rename={"size": "Pack"})
    (axes,) = figure.axes
    close(axes.lines[0].get_xdata(), results.part_worths("base").estimate)
    assert {"Pack (base: small)", "Pack: large"} <= {label.get_text() for label in axes.get_yticklabels()}
    pyplot.close(figure)


@pytest.mark.parametrize("terms", ["+ optout", "+ I(alt == 'd')", "| 1"])
def test_an_opt_out_that_is_coded_by_hand_is_no_attribute(terms):
    frame = study().assign(optout=lambda rows: (rows.alt == "d") * 1)
    frame.loc[frame.alt == "d", ["price", "time"]] = 0
    expected = fit("price + time" + " | 1" * (terms == "| 1"), frame, outside="d").importance()
    close(fit(f"price + time {terms}", frame).importance().summary_frame(), expected.summary_frame())


def test_traits_in_the_means_come_from_at_or_the_data():
    frame = study(people=100, spread=0.7)
    options = {"model": lc.MixedLogit, "panel": "person", "random": {"time": "normal"}, "means": {"time": "region"}}
    results = fit("price + time", frame, **options)
    asked = {"variables": "time", "values": {"time": [0, 1]}}
    in_the_west = results.params["time"] + results.params["mean.time:region[T.west]"]
    for given in ({"at": {"region": "west"}}, {"data": frame[frame.region == "west"]}):
        close(results.part_worths("base", **asked, **given).estimate.iloc[1], in_the_west)
    close(results.importance(data=frame).bse, results.importance().bse)
