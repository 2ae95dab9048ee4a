"""Data as people keep it gives the right answer, or an error that names the cause."""

import io
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import logitchoice as lc
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, same_fit, softmax_by_case, utility_by_name

LONG = ["conditional", "aggregate", "mixed", "nested", "latent"]
CONVERSIONS = {
    "nullable": lambda f: f.convert_dtypes(),
    "arrow": lambda f: f.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda f: f.astype(object),
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "dict": lambda f: f.to_dict("list"),
    "unused levels": lambda f: f.assign(
        **{n: pd.Categorical(f[n], ["!", *sorted(set(f[n])), "~"]) for n in f if isinstance(f[n][0], str)}
    ),
    "empty rows": lambda f: pd.read_csv(io.StringIO(f.to_csv(index=False) + ("," * (f.shape[1] - 1) + "\n") * 3)),
    "multi-index": lambda f: f.set_axis(pd.MultiIndex.from_arrays([f.index % 3, f.index // 7])),
}


@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_containers_and_dtypes(kind, conversion):
    converted = CONVERSIONS[conversion](data.frame(kind))
    results = data.build(kind, converted).fit()
    same_fit(results, data.fitted(kind))
    close(results.predict(converted).dropna().to_numpy(), data.fitted(kind).predict())
    close(results.get_margeff().estimate, data.fitted(kind).get_margeff().estimate, 1e-5)


@pytest.mark.parametrize(
    "no, yes, event",
    [
        (False, True, None),
        ("no", "yes", None),
        ("FALSE", "TRUE", None),
        (-1, 1, None),
        ("0", "1", None),
        (0.0, 1.0, None),
        (1, 2, 2),
        ("won", "lost", "lost"),
        (1, 0, 0),
        ("yes", "no", "no"),
    ],
)
@pytest.mark.parametrize("kind, outcome", [("logit", "y"), ("conditional", "chosen")])
def test_codings_of_a_binary_outcome(kind, outcome, no, yes, event):
    frame = data.frame(kind)
    results = data.build(kind, frame.assign(**{outcome: frame[outcome].map({0: no, 1: yes})}), event=event).fit()
    same_fit(results, data.fitted(kind))
    assert set(results.simulate(seed=0)) == {no, yes}


def test_labels_of_any_kind_are_kept():
    frame, expected = data.people(), data.fitted("mnl")
    for labels, name in [
        ((-2.0, 0.0, 7.0), "x:7"),
        (("a|b", "b:c", "汽车"), "x:汽车"),
        (pd.interval_range(0, 3), "x:(2, 3]"),
    ]:
        results = data.build(
            "mnl", frame.assign(pick=frame.pick.map(dict(zip(["bus", "car", "rail"], labels, strict=True))))
        ).fit()
        close(results.params[name], expected.params["x:rail"])
        assert list(results.predict().columns) == list(labels)
    declared = data.build("mnl", frame.assign(pick=pd.Categorical(frame.pick, ["rail", "bus", "car"]))).fit()
    assert list(declared.coef_matrix().columns) == ["bus", "car"]
    coded = data.frame("conditional").assign(alt=lambda f: f.alt.map({"a": 5, "b": 0, "c": -1, "d": 2}))
    close(
        data.build("conditional", coded, base=0, outside=0).fit().llf,
        data.build("conditional", base="b", outside="b").fit().llf,
    )


@pytest.mark.parametrize("shift, scale", [(2000, 3), (1.7e9, 1e6), (1e8, 1e4), (1e-5, 1e-6)])
@pytest.mark.parametrize("model, formula, options", [
    (lc.Logit, "chosen ~ cost + t + I(t**2)", {}),
    (lc.MNL, "alt ~ cost + t + I(t**2)", {}),
    (lc.ConditionalLogit, "chosen ~ cost + t + I(t**2) | u + I(u**2)", IDS),
    (lc.ConditionalLogit, "chosen ~ cost | 1 | t + I(t**2)", IDS),
    (lc.NestedLogit, "chosen ~ cost + t + I(t**2) | u", {**IDS, "nests": data.NESTS}),
    (lc.MixedLogit, "chosen ~ cost + t + I(t**2) | u", {**PANEL, "random": {"cost": "neg_lognormal"}}),
])  # fmt: skip
def test_years_timestamps_and_their_squares(model, formula, options, shift, scale):
    frame = data.nested(80)
    fits = [
        model.from_formula(formula, frame.assign(t=a + b * frame.time, u=a + b * frame.income), **options).fit(
            cov_type="HC0"
        )
        for a, b in ((0, 1), (shift, scale))
    ]
    assert fits[1].converged
    close(fits[1].llf, fits[0].llf, 1e-5 if model is lc.MixedLogit else 1e-8)
    invariant = [name for name in fits[0].params.index if name.startswith(("cost", "I("))]
    close(fits[1].tvalues[invariant], fits[0].tvalues[invariant], 1e-4)
    close(fits[1].shares().bse, fits[0].shares().bse, 1e-4)
    close(fits[1].get_margeff(variables="t").tvalues, fits[0].get_margeff(variables="t").tvalues, 2e-3, 1e-3)


def test_integers_do_not_overflow():
    frame = data.people().assign(age=lambda f: (f.z * 20).astype(np.int8), big=lambda f: (f.z * 1e10).astype(np.int64))
    for formula in ("y ~ I(age**2)", "y ~ I(big**2)", "y ~ I(age + age)", "y ~ age:big"):
        same_fit(
            lc.Logit.from_formula(formula, frame).fit(),
            lc.Logit.from_formula(formula, frame.astype({"age": float, "big": float})).fit(),
        )
    same_fit(data.build("logit", frame.assign(x=frame.x.map(Decimal))).fit(), data.fitted("logit"))


def test_missing_values_drop_the_whole_case(kind):
    frame = data.frame(kind).convert_dtypes()
    column, key = ("time", frame.case) if "case" in frame else ("x", frame.index.to_series())
    frame.loc[[3, 41], column] = pd.NA
    clean = frame[~key.isin(key[[3, 41]])]
    groups = frame.person if "person" in frame else frame.firm
    with pytest.warns(
        lc.LogitChoiceWarning, match=rf"Dropped 2 cases .*{column}: 2" + (".*available" if "case" in frame else "")
    ) as caught:
        results = data.build(kind, frame, weights=frame.w.to_numpy()).fit(cov_kwds={"groups": groups.to_numpy()})
    assert caught[0].filename == data.__file__
    same_fit(results, data.build(kind, clean, weights="w").fit(cov_kwds={"groups": groups[clean.index]}))
    assert results.predict().dropna().index.equals(clean.index)
    with pytest.raises(lc.DataError, match=f"'{column}' has missing values in 2 cases"):
        data.build(kind, frame, missing="raise")


def test_a_missing_value_is_dropped_before_any_transform_sees_it():
    frame, formula = data.people(), "y ~ standardize(x) + I(z > 2) + bs(z, df=4) + g"
    frame.loc[0, "x"], frame.loc[1, "z"], frame.loc[2, "g"] = np.nan, np.nan, " "
    with pytest.warns(lc.LogitChoiceWarning):
        results = lc.Logit.from_formula(formula, frame).fit()
    close(results.params, smf.logit(formula, frame.iloc[3:]).fit(disp=0).params)


def test_uninformative_cases_are_left_out_and_counted():
    frame = data.choices().assign(w=lambda f: f.w * (f.case >= 4))
    frame = frame[(frame.case < 590) | (frame.chosen == 1)]
    results = lc.ConditionalLogit.from_formula("chosen ~ cost", frame, **IDS, weights="w").fit()
    same_fit(
        results,
        lc.ConditionalLogit.from_formula("chosen ~ cost", frame.query("4 <= case < 590"), **IDS, weights="w").fit(),
    )
    assert "4 cases with zero weight; 10 cases with one alternative" in " ".join(str(results).split())
    close(results.predict(), softmax_by_case(frame, results.params["cost"] * frame.cost))


def test_very_unequal_outcome_counts():
    frame = data.people(806).assign(pick=np.repeat(list("abcde"), [700, 80, 20, 5, 1]))
    results = lc.MNL.from_formula("pick ~ x", frame).fit()
    close(results.llf, smf.mnlogit("code ~ x", frame.assign(code=pd.factorize(frame.pick)[0])).fit(disp=0).llf)


@pytest.mark.parametrize(
    "sizes, label", [([3000] * 20, "slot"), ([4] * 15_000, "row"), ([30_000] + [3] * 10_000, "slot")]
)
def test_memory_is_linear_in_rows(sizes, label):
    rng, case = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    frame = pd.DataFrame({"case": case, "x": rng.normal(size=len(case)), "row": np.arange(len(case))})
    utility = frame.x + rng.gumbel(size=len(case))
    frame = frame.assign(
        slot=frame.groupby("case").cumcount(), chosen=utility == utility.groupby(case).transform("max")
    )
    tracemalloc.start()
    results = lc.ConditionalLogit.from_formula("chosen ~ x", frame, case="case", alt=label).fit()
    results.summary(), results.predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert abs(results.params["x"] - 1) < 3 * results.bse["x"] and peak < 600 * len(frame)


@pytest.mark.parametrize("kind", ["conditional", "mixed", "nested"])
def test_new_data_are_matched_by_label(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    new = frame[(frame.alt != "a") & (frame.brand != "x")].drop(columns=["chosen", "person"]).iloc[::-1]
    predicted = results.predict(new.assign(alt=pd.Categorical(new.alt, list("dcb"))))
    close(predicted.groupby(new.case).sum(), 1)
    close(predicted, results.predict(frame.assign(cost=frame.cost.where(frame.index.isin(new.index), 1e4)))[new.index])
    with pytest.raises(lc.DataError, match="alternative 'e'"):
        results.predict(new.replace({"alt": {"b": "e"}}))


def test_a_new_alternative_without_terms_of_its_own():
    frame = data.choices()
    results, new = (
        lc.ConditionalLogit.from_formula("chosen ~ cost + brand", frame, **IDS).fit(),
        data.choices(5, alts="abxyz"),
    )
    close(results.predict(new), softmax_by_case(new, utility_by_name(new, results.params)))
    assert list(results.shares(new, baseline=frame).estimate.index) == list("abcdxyz")


def test_prediction_reuses_what_was_learned_and_nothing_else():
    frame, results = data.people(), data.fitted("mnl")
    close(results.predict(frame.iloc[[7]]), results.predict().iloc[[7]])
    close(results.predict(frame.iloc[7]), results.predict().iloc[[7]])
    assert results.predict(frame.iloc[:0]).shape == (0, 3)
    x = frame.x  # noqa: F841
    with pytest.raises(lc.DataError, match="Unknown column 'x'"):
        results.predict(frame.drop(columns="x"))
    with pytest.raises(lc.DataError, match="g has the level 's'"):
        results.predict(frame.assign(g="s"))
    with pytest.raises(lc.DataError, match="'x' .* must hold numbers"):
        results.predict(frame.assign(x="high"))


@pytest.mark.parametrize(
    "term", ["I(x - x.mean())", "I(x > np.median(x))", "pd.qcut(x, 3)", "I(x.shift(fill_value=0))", "I(z / z.max())"]
)
def test_a_term_that_depends_on_other_rows_fits_but_does_not_predict(term):
    frame = data.people()
    results = lc.Logit.from_formula(f"y ~ {term}", frame).fit()
    close(results.params.to_numpy(), smf.logit(f"y ~ {term}", frame).fit(disp=0).params)
    for call in (
        lambda: results.predict(frame.head()),
        results.get_margeff,
        lambda: results.shares(at={"z" if "z /" in term else "x": 1}),
    ):
        with pytest.raises(lc.LogitChoiceError, match="depends on which other rows"):
            call()


def test_an_order_dependent_term_sees_the_rows_as_given():
    frame = data.choices().sample(frac=1, random_state=0)
    fits = [
        lc.ConditionalLogit.from_formula(f"chosen ~ {x}", frame.assign(lag=frame.cost.shift(fill_value=0)), **IDS).fit()
        for x in ("lag", "I(cost.shift(fill_value=0))")
    ]
    close(fits[1].llf, fits[0].llf, 1e-12)


def test_the_frame_is_neither_changed_nor_shared(kind):
    frame = data.frame(kind)
    results = data.build(kind, frame, weights=np.ones(len(frame))).fit()
    pd.testing.assert_frame_equal(frame, data.frame(kind))
    before = results.predict(), results.get_margeff().estimate
    frame.loc[:, "time" if "time" in frame else "x"] = 0.0
    frame["w"] = frame.index = frame.index[::-1]
    close(results.predict(), before[0], 1e-12)
    close(pickle.loads(pickle.dumps(results)).get_margeff().estimate, before[1], 1e-12)


def edit(**columns):
    return lambda frame: frame.assign(**columns)


def at_row(column, value, row=9):
    return lambda frame: frame.assign(
        **{column: frame[column].astype(object).where(frame.index != row, value).infer_objects()}
    )


@pytest.mark.parametrize("kind", ["conditional", "mixed", "nested", "latent"])
@pytest.mark.parametrize("spoil, options, message", [
    (edit(chosen=lambda f: f.chosen * (f.case != 2)), {}, "No row is chosen in 1 case: .*2"),
    (edit(chosen=lambda f: f.chosen | (f.case == 2)), {}, "Several rows are chosen in 1 case.*fixed-effects logit"),
    (lambda f: pd.concat([f, f.iloc[[9]]]), {}, "appears twice in 1 case"),
    (edit(ok=lambda f: (f.case != 2) | (f.chosen == 0)), {"available": "ok"}, "marked unavailable in 1 case"),
    (edit(ok=2), {"available": "ok"}, "'ok' .* must be 0/1"),
    (at_row("case", None), {}, "id 'case' is missing in 1 row, at index 9"),
    (at_row("alt", None), {}, "id 'alt' is missing"),
    (at_row("cost", np.inf), {}, "cost is infinite or undefined in 1 case"),
    (at_row("shift", -np.inf), {"offset": "shift"}, "offset 'shift' is infinite"),
    (edit(w=lambda f: -f.w), {"weights": "w"}, "not negative"),
    (at_row("w", 9.0), {"weights": "w"}, "'w' .* varies in 1 case"),
    (edit(f=lambda f: f.case + 1), {"freq_weights": "f", "panel": "person"}, "'f' .* varies within 'person'"),
    (at_row("income", 9.0), {}, "'income' varies between alternatives"),
    (edit(chosen=lambda f: f.chosen + 1), {}, "event=2"),
    (edit(chosen=lambda f: f.alt), {}, r"I\(chosen == alt\)"),
    (edit(cost=lambda f: f.cost.round(1).astype(str)), {}, r"pd.to_numeric.*C\(cost\)"),
    (edit(cost=lambda f: f.cost.round(0).astype(str).str.replace(".", ",")), {}, "numbers stored as text"),
    (edit(cost=lambda f: (f.cost * 1000).map("${:,.0f}".format)), {}, "numbers stored as text"),
    (at_row("cost", "n/a"), {}, "numbers stored as text.*'n/a'"),
    (edit(cost=lambda f: pd.Timestamp("2020") + pd.to_timedelta(f.cost, "D")), {}, "dates or times"),
    (at_row("alt", "B "), {}, "differ only in letter case.*'B '.*'b'"),
    (at_row("alt", "ｂ"), {}, "differ only in .*encoding"),
    (lambda f: f.iloc[:0], {}, "No case is left"),
    (edit(cost=np.nan), {}, "No case is left.*cost"),
    (lambda f: pd.concat([f, f.cost], axis=1), {}, "several columns named 'cost'"),
    (lambda f: f.set_index("case"), {}, "reset_index"),
    (lambda f: f.to_numpy(), {}, "must be a DataFrame"),
    (edit(), {"weights": "weight"}, "Unknown column 'weight'"),
    (edit(), {"weights": np.ones(3)}, "one value for each"),
])  # fmt: skip
def test_malformed_long_data(kind, spoil, options, message):
    with pytest.raises(lc.DataError, match=message):
        data.build(kind, spoil(data.choices(10)), **options)


@pytest.mark.parametrize("model, formula, options, message", [
    (lc.Logit, "k ~ x", {}, "use MNL"),
    (lc.Logit, "I(y / 2) ~ x", {}, "event="),
    (lc.Logit, "y + I(-k) ~ x", {}, "not negative"),
    (lc.Logit, "k ~ x", {"trials": "f"}, "share between 0 and 1"),
    (lc.Logit, "y ~ np.log(d)", {}, r"np.log\(d\) is infinite"),
    (lc.Logit, "y ~ np.sqrt(x)", {}, r"np.sqrt\(x\) is infinite or undefined"),
    (lc.Logit, "y ~ np.log(g)", {}, "'g' holds text"),
    (lc.Logit, "y ~ I(g.replace('p', 'Q'))", {}, "differ only in letter case"),
    (lc.Logit, "y ~ C(x)", {}, "limit is 5,000"),
    (lc.MNL, "x ~ z", {}, "limit is 500"),
    (lc.MNL, "I(pick.where(d == 0, pick.str.upper())) ~ x", {}, "'BUS', 'bus'"),
    (lc.MNL, "pick ~ x", {"base": "buss"}, "Did you mean 'bus'"),
    (lc.MNL, "pick ~ x", {"offset": "z"}, "offset={'rail': 'z'}"),
    (lc.MNL, "pick ~ x", {"fixed": {"x": 0}}, "Unknown parameter"),
    (lc.MNL, "pick ~ x", {"missing": "none"}, "Unknown missing"),
])  # fmt: skip
def test_malformed_one_row_data(model, formula, options, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        model.from_formula(formula, data.people(6000), **options)


def test_shares_need_sizes_and_must_add_up():
    groups = data.frame("aggregate").assign(size=50, n=lambda f: f.n / f.groupby("case").n.transform("sum"))
    with pytest.raises(lc.DataError, match="trials="):
        data.build("aggregate", groups)
    with pytest.raises(lc.DataError, match="do not add up to one"):
        data.build("aggregate", groups[groups.alt != "a"], trials="size")


@pytest.mark.parametrize("options, error, message", [
    ({"cov_type": "robust"}, lc.LogitChoiceError, "Unknown cov_type"),
    ({"cov_kwds": {"groups": "case"}}, lc.DataError, "splits person"),
    ({"cov_kwds": {"groups": "brand"}}, lc.DataError, "varies within"),
    ({"cov_kwds": {"group": "person"}}, TypeError, "Did you mean 'groups'"),
    ({"cov_kwds": {"groups": np.ones(len(data.frame("conditional")))}}, lc.DataError, "at least two clusters"),
    ({"cov_kwds": {"groups": "person", "strata": "person"}}, lc.DataError, "one cluster each"),
    ({"method": "newtn"}, lc.LogitChoiceError, "Did you mean 'newton'"),
    ({"start_params": [0, 1]}, lc.LogitChoiceError, "13 finite numbers"),
    ({"penalty": "l2"}, lc.LogitChoiceError, "Unknown penalty"),
    ({"n_starts": 10**9}, lc.LogitChoiceError, "limit"),
    ({"toll": 1}, TypeError, "toll"),
])  # fmt: skip
def test_bad_fit_options(options, error, message):
    with pytest.raises(error, match=message):
        data.build("conditional", panel="person").fit(**options)


def test_an_unknown_keyword_is_a_type_error(kind):
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        data.build(kind, weight="w")
