"""``missing="alternative"`` equals the fit on data that were cleaned by hand."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import logitchoice as lc
from tests import data
from tests.helpers import close, reopened, same_fit

FORMULA = "chosen ~ center(cost) + bs(time, df=3, lower_bound=-9, upper_bound=9) + brand | standardize(income)"
COLUMNS = ("cost", "time", "brand", "income", "w", "shift")


def holed(frame, *names, share=0.03):
    rng = np.random.default_rng(1)
    frame = frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < share) for name in names})
    return frame.sample(frac=1, random_state=0)


def cleaned(frame):
    rows = frame.dropna()
    return rows[rows.groupby("case").chosen.transform("sum") > 0] if "chosen" in rows else rows


def build(formula, frame, model=lc.ConditionalLogit, **options):
    with pytest.warns(lc.LogitChoiceWarning, match="rows? with missing values"):
        return model.from_formula(formula, frame, **data.IDS, missing="alternative", **options)


def by_hand(formula, frame, model=lc.ConditionalLogit, **options):
    return model.from_formula(formula, frame, **data.IDS, **options)


@pytest.mark.parametrize("kind", [kind for kind in data.MODELS if kind not in ("logit", "mnl")])
def test_every_long_model(kind):
    frame = data.frame(kind)
    frame = holed(frame.drop(columns="chosen") if kind == "aggregate" else frame, "cost", "income")
    if kind == "aggregate":
        frame["n"] = frame.n.mask(frame.index % 41 == 0)
    with pytest.warns(lc.LogitChoiceWarning):
        model = data.build(kind, frame, missing="alternative")
    start = data.fitted(kind).params
    same_fit(model.fit(start), data.build(kind, cleaned(frame)).fit(start))


@pytest.mark.parametrize("on_dask", [False, True])
def test_any_column_may_be_missing(on_dask):
    frame = holed(data.choices(ragged=True), *COLUMNS, "chosen")
    frame["firm"] = (frame.person // 3).where(frame.notna().all(axis=1))
    options, clusters = {"weights": "w", "offset": "shift"}, {"groups": "firm"}
    expected = by_hand(FORMULA, cleaned(frame), **options).fit(cov_kwds=clusters)
    with dask.config.set(scheduler="synchronous"):
        results = build(FORMULA, dd.from_pandas(frame, 3) if on_dask else frame, **options).fit(cov_kwds=clusters)
        predicted = results.predict().compute().probability if on_dask else results.predict()
        same_fit(results, expected)
        close([results.llnull, results.llzero], [expected.llnull, expected.llzero])
    close(predicted, expected.predict(frame.dropna(subset=set(COLUMNS) - {"w"})).reindex(frame.index))


def test_what_was_dropped_is_counted():
    frame = data.choices(50, 1).astype({"chosen": float})
    rejected = frame[frame.chosen == 0].groupby("case").groups
    frame.loc[[*rejected[0], rejected[1][0]], "cost"] = np.nan  # The first case is left with one row.
    frame.loc[(frame.case == 2) & (frame.chosen == 1), "time"] = np.nan
    frame.loc[(frame.case == 3) & (frame.chosen == 1), "chosen"] = np.nan
    with pytest.warns(lc.LogitChoiceWarning, match=r"6 rows .*\(chosen: 1, cost: 4, time: 1\), and 2 cases whose"):
        results = by_hand("chosen ~ cost + time", frame, missing="alternative").fit()
    assert results.nobs == 47
    assert "6 rows with missing values; 2 cases with missing values; 1 case with one" in " ".join(
        str(results.summary()).split()
    )
    with pytest.warns(lc.LogitChoiceWarning, match="missing='alternative'"):
        by_hand("chosen ~ cost + time", frame)


def test_a_complete_case_with_no_choice_is_still_an_error():
    frame = data.choices(50, 1)
    frame.loc[frame.case == 0, ["chosen", "cost"]] = [[0, np.nan], [0, 1], [0, 2], [0, 3]]
    with pytest.raises(lc.DataError, match="No row is chosen"):
        by_hand("chosen ~ cost", frame, missing="alternative")


def test_the_outside_option_needs_no_attributes():
    frame = holed(data.choices(), "cost")
    frame.loc[frame.case < 20, "income"] = np.nan
    frame.loc[frame.alt == "a", "cost"] = 0
    given = frame.assign(cost=frame.cost.mask(frame.alt == "a"))
    results = build("chosen ~ cost | income", given, outside="a").fit()
    same_fit(results, by_hand("chosen ~ cost | income", cleaned(frame), outside="a").fit())
    assert results.predict().isna().equals(frame.isna().any(axis=1))


def test_shares_lose_only_those_who_chose_the_row():
    frame = data.counts().drop(columns="chosen")
    total = frame.groupby("case").n.transform("sum")
    frame = holed(frame.assign(total=total, share=frame.n / total), "cost", "share", "total", share=0.05)
    results = build("share ~ cost + time", frame, lc.AggregateLogit, trials="total").fit()
    same_fit(results, by_hand("n ~ cost + time", frame.dropna(), lc.AggregateLogit).fit())


def test_new_data_lose_only_the_row(tmp_path):
    results = by_hand("chosen ~ cost + time | income", data.choices(), missing="alternative").fit()
    plain = by_hand("chosen ~ cost + time | income", data.choices()).fit()
    new = holed(data.choices(40, seed=1), "cost", share=0.2)
    for each in (results, reopened(results, tmp_path)):
        close(each.predict(new), plain.predict(new.dropna()).reindex(new.index))
    assert results.get_prediction(new).se.isna().equals(new.cost.isna())
    assert results.simulate(new, seed=0).isna().equals(new.cost.isna())
    with pytest.warns(lc.LogitChoiceWarning, match=f"Left out {new.cost.isna().sum()} rows"):
        close(results.elasticities("cost", data=new).bse, plain.elasticities("cost", data=new.dropna()).bse)
        close(results.evaluate(new).llf, plain.evaluate(cleaned(new)).llf)


def test_stored_results_remember_it(tmp_path):
    frame = holed(data.choices(), "cost")
    results = build("chosen ~ cost + time", frame).fit()
    restored = pickle.loads(pickle.dumps(results))
    same_fit(restored.model.fit(), results)
    pd.testing.assert_series_equal(restored.predict(), results.predict())
    assert str(reopened(results, tmp_path).summary()) == str(results.summary())


def test_fits_on_different_rows_are_not_compared():
    frame = data.choices()
    frame["time"] = frame.time.mask((frame.chosen == 0) & (frame.index % 9 == 0))
    with pytest.raises(lc.LogitChoiceError):
        build("chosen ~ cost + time", frame).fit().lr_test(by_hand("chosen ~ cost", frame).fit())


@pytest.mark.parametrize("kind", ["logit", "mnl"])
def test_one_row_models_refuse_it(kind):
    with pytest.raises(lc.DataError, match="missing='alternative' is for long data"):
        data.build(kind, missing="alternative")


@pytest.fixture(scope="module")
def with_gaps():
    frame = holed(data.choices(), "cost")
    with lc.exceptions.muted():
        return frame, by_hand("chosen ~ cost + time", frame, missing="alternative").fit()


@pytest.mark.filterwarnings("ignore::logitchoice.LogitChoiceWarning")
def test_the_baseline_has_the_gaps_of_the_scenario(with_gaps):
    frame, results = with_gaps
    close(results.consumer_surplus(frame.assign(cost=frame.cost + 1), "cost").estimate, -1)


@pytest.mark.filterwarnings("ignore::logitchoice.LogitChoiceWarning")
def test_a_gap_on_one_side_is_no_withdrawal(with_gaps):
    frame, results = with_gaps
    filled = frame.fillna({"cost": 1.0})
    with pytest.raises(lc.DataError, match="only one of the scenario and its baseline"):
        results.consumer_surplus(filled, "cost")
    with pytest.raises(lc.DataError, match="only one of the scenario and its baseline"):
        results.shares(frame, baseline=filled)


def test_a_table_counts_the_rows_that_were_dropped(with_gaps):
    frame, results = with_gaps
    assert f"Rows dropped for missing values: {frame.cost.isna().sum()}" in str(lc.compare(results))


def test_an_alternative_that_loses_every_row_is_named():
    frame = data.choices()
    with pytest.warns(lc.LogitChoiceWarning) as caught:
        by_hand("chosen ~ cost", frame.assign(cost=frame.cost.mask(frame.alt == "c")), missing="alternative")
    assert any("No row of 'c' is left" in str(each.message) for each in caught)
