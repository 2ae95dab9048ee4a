"""Designs that are mostly zeros give what they give when written out, in a fraction of the memory."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import logitchoice as lc
from logitchoice.data import sparsity
from logitchoice.likelihoods.sparse import SparseBlock
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, same_fit


def wide():
    frame = data.people(900)
    return frame.assign(year=2000 + frame.firm % 9, hit=frame.k - 1)


def long(ragged=True):
    return data.choices(200, 3, alts="abcde", ragged=ragged)


CASES = {
    "logit": (lc.Logit, "y ~ x + g + C(k) + z:C(f)", wide, {"weights": "w", "offset": "d"}),
    "interaction": (lc.Logit, "y ~ 0 + g:C(k) + x + z + x:g", wide, {"panel": "firm"}),
    "grouped": (lc.Logit, "hit + f ~ x + z + g", wide, {"fixed": {"g[T.q]": 0.1}}),
    "year": (lc.Logit, "y ~ x + z + year + I(year**2) + g", wide, {}),
    "year, no intercept": (lc.Logit, "y ~ 0 + g + x + z + year + I(year**2)", wide, {"weights": "w"}),
    "mnl": (lc.MNL, "pick ~ x + z + g + C(k)", wide, {"base": "car", "freq_weights": "f"}),
    "generic": (lc.ConditionalLogit, "chosen ~ cost + brand + quality:brand | income | time", long, PANEL),
    "full sets": (lc.ConditionalLogit, "chosen ~ cost + brand | region | time", lambda: long(False), IDS),
    "outside": (lc.ConditionalLogit, "chosen ~ cost + time + brand", long, {**IDS, "outside": "e"}),
    "outside, constants": (
        lc.ConditionalLogit,
        "chosen ~ cost | region + income | time",
        long,
        {**IDS, "outside": "b", "base": "c", "offset": "shift"},
    ),
    "aggregate": (lc.AggregateLogit, "n ~ cost + time + brand | region", data.counts, IDS),
}


@pytest.fixture(params=["dummies", "features"])
def listing(request, monkeypatch):
    """A function that makes later models list every factor, or every feature too."""

    def begin():
        monkeypatch.setattr(sparsity, "_MANY_DUMMIES", 1)
        monkeypatch.setattr(sparsity, "_MANY_ALTERNATIVES_PER_SLOT", 0 if request.param == "features" else np.inf)

    return begin


def quantities(results, frame):
    number, factor = ("x", "g") if "x" in frame else ("cost", results.model.problem.design.variables()[-1])
    derived = [
        results.shares(),
        results.shares(at={factor: list(frame[factor].unique()[:2])}),
        results.get_margeff(),
        results.get_margeff(method="eyex"),
        results.get_margeff("mean"),
        results.elasticities(number),
        results.get_prediction(frame),
    ]
    if "cost" in frame:
        derived.append(results.consumer_surplus(frame.assign(time=frame.time + (frame.alt == "a")), "cost"))
    errors = [results.get_robustcov_results(name).bse for name in ("opg", "HC1")]
    plain = [results.predict(frame), results.model.exog, results.model.score_obs(results.params), results.llnull]
    return [*errors, *plain, *(each.estimate for each in derived), *(each.bse for each in derived)]


@pytest.mark.parametrize("name", CASES)
def test_listed_columns_change_nothing(name, listing):
    kind, formula, make, options = CASES[name]
    frame = make()
    expected = kind.from_formula(formula, frame, **options).fit()
    listing()
    results = kind.from_formula(formula, frame, **options).fit()
    assert not isinstance(expected.model.problem.data.sample.blocks[0], SparseBlock)
    assert isinstance(results.model.problem.data.sample.blocks[0], SparseBlock)
    same_fit(results, expected)
    same_fit(pickle.loads(pickle.dumps(results)).model.fit(), expected)
    same_fit(results.model.fit(penalty="firth"), expected.model.fit(penalty="firth"), 1e-5)
    for got, wanted in zip(quantities(results, frame), quantities(expected, frame), strict=True):
        close(got, wanted, 1e-4 if "year" in name else 1e-6, 1e-4 if "year" in name else 1e-7)


def test_listed_columns_are_checked_like_the_rest(listing):
    frame = wide().assign(twin=lambda f: (f.g == "q") * 2.0)
    listing()
    with pytest.raises(lc.IdentificationError, match=r"'g\[T.q\]', 'twin' are collinear"):
        lc.Logit.from_formula("y ~ x + g + twin", frame).fit()
    with pytest.raises(lc.IdentificationError, match=r"'region\[T.west\]' does not vary"):
        lc.ConditionalLogit.from_formula("chosen ~ cost + region", long(), **IDS).fit()
    with pytest.raises(lc.SeparationError) as caught:
        lc.Logit.from_formula("y ~ x + g", frame.assign(y=frame.y.where(frame.g != "r", 1))).fit()
    assert (caught.value.terms, caught.value.cases) == (["g[T.r]"], frame.index[frame.g == "r"].tolist())
    with pytest.raises(lc.DataError, match="x:g is infinite or undefined in 1 case: 7"):
        lc.Logit.from_formula("y ~ z + x:g", frame.assign(x=frame.x.mask(frame.index == 7, np.inf)))


def test_an_extreme_value_in_a_listed_column_erases_nothing(listing):
    frame = wide()
    frame.loc[frame.index[frame.y == 1][0], "x"] = 1e9
    expected = lc.Logit.from_formula("y ~ z + x:g", frame).fit()
    listing()
    same_fit(lc.Logit.from_formula("y ~ z + x:g", frame).fit(), expected)


def many_levels(n, levels):
    frame = data.people(n)
    return frame.assign(town=pd.Series(np.arange(n) % levels).map("town {}".format))


def test_a_factor_of_many_levels_matches_statsmodels():
    frame, options = many_levels(4000, 50), {"cov_type": "cluster", "disp": 0}
    options["cov_kwds"] = {"groups": np.arange(4000) // 20}
    ours, theirs = (build("y ~ x + town", frame).fit(**options) for build in (lc.Logit.from_formula, smf.logit))
    assert isinstance(ours.model.problem.data.sample.blocks[0], SparseBlock)
    close(ours.params, theirs.params)
    close(ours.bse, theirs.bse)
    close(ours.predict(frame), theirs.predict(frame))


def test_memory_does_not_grow_with_rows_times_levels():
    frame = many_levels(60_000, 400)
    tracemalloc.start()
    lc.Logit.from_formula("y ~ x + town", frame).fit(n_jobs=1).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(frame) * 400 / 5
