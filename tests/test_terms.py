"""A term means what it does on the user's own frame, at the fit and ever after."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

import logitchoice as lc
from logitchoice.formula.binding import find_factor
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, reopened, same_fit

GRADES = ["poor", "fair", "good"]


def graded():
    frame = data.people()
    return frame.assign(
        gpa=np.array([2.7, 3.3, 3.7])[frame.k - 1], grade=pd.Categorical.from_codes(frame.k - 1, GRADES, True)
    )


@pytest.mark.parametrize("term", ["I(gpa >= 3.3)", "C(gpa)", "np.where(gpa == 3.3, x, 0)"])
def test_single_precision_is_remembered(term, tmp_path):
    double = graded()
    single = double.astype({"gpa": "float32"})
    expected, results = (lc.Logit.from_formula(f"y ~ {term}", each).fit() for each in (double, single))
    close(results.params.to_numpy(), expected.params.to_numpy())
    for fit in (results, expected, reopened(results, tmp_path)):
        for frame in (double, single):
            close(fit.predict(frame), expected.predict())
        close(fit.shares(single, at={"gpa": 3.3}).estimate, expected.shares(at={"gpa": 3.3}).estimate)


def test_a_numpy_threshold_keeps_its_meaning_in_a_file(tmp_path):
    frame, cut = graded().astype({"gpa": "float32"}), np.float64(3.3)
    results = lc.Logit.from_formula("y ~ I(gpa >= cut)", frame).fit()
    close(results.model.exog[:, 1], (frame.gpa >= cut).to_numpy())
    close(reopened(results, tmp_path).predict(frame), results.predict())


@pytest.mark.parametrize("shift", [0, 50, 3000])
@pytest.mark.parametrize("way", ["formula", "array", "long"])
def test_collinearity_up_to_single_precision(way, shift):
    frame = data.choices().assign(quality=lambda f: f.quality + shift)
    frame = frame.assign(total=frame.cost + frame.quality).astype(
        dict.fromkeys(["cost", "quality", "total"], "float32")
    )
    with pytest.raises(lc.IdentificationError, match="'x1', 'x2', 'x3'|'cost', 'quality', 'total' are"):
        if way == "array":
            lc.Logit(frame.chosen.to_numpy(), frame[["cost", "quality", "total"]].to_numpy()).fit()
        elif way == "formula":
            lc.MNL.from_formula("brand ~ time + cost + quality + total", frame).fit()
        else:
            lc.NestedLogit.from_formula("chosen ~ cost + quality + total", frame, **IDS, nests=data.NESTS).fit()


@pytest.mark.parametrize("formula", ["center(a) + center(b) + center(c)", "scale(a) + I(b - 8) + c", "np.exp(a) + raw"])
def test_the_rounding_of_single_precision_is_carried_through_a_term(formula):
    frame = data.people().assign(a=lambda f: 10 + f.x / 2, b=lambda f: 8 + f.z / 9, raw=lambda f: np.exp(f.a))
    frame = frame.assign(c=frame.a - frame.b).astype(dict.fromkeys("abc", "float32"))
    with pytest.raises(lc.IdentificationError, match="collinear"):
        lc.Logit.from_formula(f"y ~ {formula}", frame).fit()
    assert lc.Logit.from_formula("y ~ center(a) + np.exp(b) + bs(a * b, df=4)", frame).fit().converged


def imputed(values):
    return values.fillna(0)


@pytest.mark.parametrize(
    "term",
    ["imputed(x)", "g.str.contains('q', na=False)", "np.nansum([x, z], axis=0)", "x.to_numpy(float, na_value=0)"],
)
def test_other_ways_of_filling_keep_their_cases(term):
    frame = data.people().assign(x=lambda f: f.x.where(f.k > 1), g=lambda f: f.g.where(f.k < 3))
    results = lc.Logit.from_formula(f"y ~ {term}", frame).fit()
    assert results.nobs == len(frame)
    close(results.llf, smf.logit(f"y ~ {term}", frame).fit(disp=0).llf)


@pytest.mark.parametrize("term", ["np.mean([x, z], axis=0)", "sum([x, z])", "np.sum((x, z), 0)"])
def test_a_summary_across_columns_reads_no_other_row(term):
    frame = data.people()
    found, expected = (lc.Logit.from_formula(f"y ~ {each}", frame).fit() for each in (term, "I(x + z)"))
    close(found.predict(frame[:5]), expected.predict()[:5])
    close(found.get_margeff().estimate, expected.get_margeff().estimate)


def test_a_fill_from_the_rows_above_reads_other_rows():
    frame = data.people()
    assert not find_factor("x.fillna(method='ffill')", frame, {}).pointwise  # It is pandas 2's spelling.
    assert find_factor("x.fillna(0)", frame, {}).pointwise


def test_whole_numbers_in_single_precision_are_exact():
    frame = data.people().assign(year=lambda f: 2015 + f.firm % 6)
    formula = "y ~ year + I(year**2) + I(year**3)"
    same_fit(*(lc.Logit.from_formula(formula, each).fit() for each in (frame.astype({"year": "float32"}), frame)), 1e-4)


def test_the_caller_s_columns_meet_their_own_rows():
    everyone = data.people()
    expected = lc.Logit.from_formula("y ~ I(x / k)", everyone[everyone.d == 1]).fit()
    part = everyone[everyone.d == 1].sort_values("x")
    for frame in (part, part.drop(columns="k")):
        close(lc.Logit.from_formula("y ~ I(x / everyone.k)", frame).fit().params.to_numpy(), expected.params.to_numpy())
    results = lc.Logit.from_formula("y ~ I(x / everyone.k)", part).fit()
    close(results.get_margeff().estimate, expected.get_margeff().estimate)
    with pytest.raises(lc.DataError, match="index of everyone.k"):
        lc.Logit.from_formula("y ~ I(x / everyone.k)", part.set_axis(part.index + 1000))


def test_a_lookup_table_as_long_as_the_data_is_not_a_column():
    frame = data.people(40).assign(firm=lambda f: f.index[::-1])
    table = pd.Series(np.arange(40.0) ** 2)
    close(lc.Logit.from_formula("y ~ firm.map(table)", frame).exog[:, 1], table[frame.firm].to_numpy())


@pytest.mark.filterwarnings("ignore:Dropped")
def test_missing_values_go_unless_the_term_deals_with_them():
    frame = data.people().assign(wage=lambda f: f.z.where(f.d == 1))
    present = frame.d.sum()
    for term, count in {
        "np.where(d == 1, wage, 0)": 500,
        "I(wage.fillna(0)) + I(wage.isna())": 500,
        "I(wage > 3)": present,
        "np.where(wage > 3, wage, 0)": present,
        "wage + I(wage.fillna(0) > 3)": present,
        "np.where(x > 0, wage, 0)": (frame.wage.notna() | (frame.x <= 0)).sum(),
    }.items():
        assert lc.Logit.from_formula(f"y ~ {term}", frame).fit().nobs == count, term
    assert lc.Logit.from_formula("I(y.where(d == 1).fillna(0)) ~ x", frame).fit().nobs == 500


def test_effects_of_a_column_whose_missing_values_are_filled():
    frame = data.choices().assign(income=lambda f: f.income.where(f.person % 4 > 0))
    results = lc.ConditionalLogit.from_formula(
        "chosen ~ cost | I(income.fillna(0)) + I(income.isna())", frame, **PANEL
    ).fit()
    higher, lower = (results.shares(frame.assign(income=frame.income + step)).estimate for step in (1e-5, -1e-5))
    assert results.nobs == 600
    close(results.get_margeff(variables="income").estimate.iloc[0], (higher - lower) / 2e-5, 1e-5)


def test_the_order_of_categories_reaches_settings_and_files(tmp_path):
    frame = graded()
    results = lc.Logit.from_formula("y ~ x + x:I(grade >= 'fair')", frame).fit()
    for fit in (results, reopened(results, tmp_path)):
        poor, fair, good = fit.shares(frame, at={"grade": GRADES}).estimate[1]
        assert fair == good != poor
        for dtype in (str, "category", pd.CategoricalDtype(GRADES[::-1], ordered=True)):
            close(fit.predict(frame.astype({"grade": str}).astype({"grade": dtype})), results.predict())
    with pytest.raises(lc.DataError, match="'superb'"):
        results.predict(frame.assign(grade="superb"))


def test_new_data_are_read_as_the_fit_s_were():
    frame = data.people().assign(flag=lambda f: f.d == 1, day=lambda f: pd.to_datetime(f.firm * 10, unit="D"))
    results = lc.Logit.from_formula("y ~ I(~flag) + C(k.astype(str)) + I(day > '1970-6-1') + I(g > 'p')", frame).fit()
    backwards = pd.CategoricalDtype(["r", "q", "p"], ordered=True)
    close(results.predict(frame.astype({"flag": int, "k": float, "day": str, "g": backwards})), results.predict())


def rare_code(values):
    return np.where(values == -9, np.median(values), values)


@pytest.mark.parametrize(
    "term", ["np.where(z == -9, np.median(z), z)", "rare_code(z)", "I(z.clip(upper=z.quantile(0.999)))"]
)
def test_a_term_that_reads_other_rows_is_refused_on_new_ones(term):
    frame = data.people().assign(z=lambda f: f.z.mask(f.index == 77, -9))
    results = lc.Logit.from_formula(f"y ~ x + {term}", frame).fit()
    for call in (lambda: results.predict(frame.head(3)), results.get_margeff, lambda: results.shares(at={"z": 2})):
        with pytest.raises(lc.FormulaError, match="depends on which other rows"):
            call()


def test_an_unknown_function_is_tested_again_on_new_rows():
    frame = data.people()
    results = lc.Logit.from_formula("y ~ rare_code(z)", frame).fit()
    close(results.predict(frame.head(9)), results.predict().head(9))
    with pytest.raises(lc.FormulaError, match="depends on which other rows"):
        results.predict(frame.head(9).assign(z=[-9, *range(8)]))


def test_effects_beside_a_term_that_reads_other_rows():
    frame = data.people().assign(centred=lambda f: f.z - f.z.mean())
    found, expected = (
        lc.Logit.from_formula(f"y ~ x:{term}", frame).fit().get_margeff(variables="x", by=frame.z > 3).estimate
        for term in ("I(z - z.mean())", "centred")
    )
    close(found, expected)


def test_an_outcome_that_reads_other_rows():
    frame = data.choices()
    with pytest.raises(lc.FormulaError, match="depends on which other rows"):
        lc.Logit.from_formula("I(time > time.median()) ~ cost", frame).fit().evaluate(frame.head(50))
    best = lc.ConditionalLogit.from_formula("I(time == time.groupby(case).transform('max')) ~ cost", frame, **IDS).fit()
    close(best.evaluate(frame).llf, best.llf)


LONG_IDS = {
    "decimal": lambda ids: [decimal.Decimal(10**17 + number) for number in ids.tolist()],
    "unsigned": lambda ids: (ids.astype("uint64") + np.uint64(2**63)).astype("UInt64"),
    "huge": lambda ids: [10**25 + number for number in ids.tolist()],
}


@pytest.mark.parametrize("column", ["person", "case"])
@pytest.mark.parametrize("kind", LONG_IDS)
def test_long_ids_stay_apart(kind, column):
    frame = data.choices(40)
    changed = frame.assign(**{column: LONG_IDS[kind](frame[column])})
    same_fit(*(lc.ConditionalLogit.from_formula("chosen ~ cost", each, **PANEL).fit() for each in (changed, frame)))


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("convert", [pa.Table.from_pandas, pl.from_pandas])
def test_long_ids_beside_a_null_in_an_arrow_table(convert):
    frame = data.people().assign(y=lambda f: f.y.mask(f.index == 0))
    changed = frame.assign(firm=(frame.firm + 10**17).astype("Int64").mask(frame.index == 0))
    table = convert(changed)
    table = table.replace_schema_metadata() if isinstance(table, pa.Table) else table
    same_fit(*(lc.Logit.from_formula("y ~ x", each).fit(cov_kwds={"groups": "firm"}) for each in (table, frame)))


@pytest.mark.parametrize("dtype, first", [("float64", 10**17), ("float32", 20_240_000)])
def test_ids_whose_digits_are_lost_are_refused(dtype, first):
    frame = data.people().assign(firm=lambda f: (first + f.firm).astype(dtype))
    fit = lc.Logit.from_formula("y ~ x", frame).fit()
    for call in (
        lambda: lc.Logit.from_formula("y ~ x", frame, panel="firm"),
        lambda: lc.Logit.from_formula("y ~ C(firm)", frame),
        lambda: fit.get_robustcov_results("cluster", groups="firm"),
        lambda: fit.shares(frame, by="firm"),
    ):
        with pytest.raises(lc.DataError, match=f"holds ids as {dtype}"):
            call()


def test_only_an_enum_of_polars_declares_an_order():
    frame = pl.from_pandas(data.choices().replace({"alt": {"a": "zebra"}}))
    for dtype, base in ((pl.Categorical, "b"), (pl.Enum(["d", "zebra", "c", "b"]), "d")):
        table = frame.with_columns(pl.col("alt").cast(dtype))
        assert lc.ConditionalLogit.from_formula("chosen ~ cost | 1", table, **IDS).alternatives[0] == base


def test_a_subset_by_labels_that_repeat():
    frame = data.people().set_axis(np.arange(500) % 250)
    assert lc.Logit.from_formula("y ~ x", frame, frame.index[frame.index < 100]).fit().nobs == 200
    for data_, subset in ((frame, frame.index[frame.x > 0]), (data.people(), frame.d.to_numpy())):
        with pytest.raises(lc.DataError, match="subset has labels that repeat"):
            lc.Logit.from_formula("y ~ x", data_, subset)


def test_later_edits_in_place_change_nothing():
    frame, scores = data.people(), {"p": 0, "q": 1, "r": 5}
    results = lc.Logit.from_formula("y ~ x + g.map(scores)", frame).fit()
    before = results.get_robustcov_results("cluster", groups="firm").bse, results.predict(frame)
    frame.loc[:, "firm"], scores["r"] = frame.firm % 7, 50
    close(results.get_robustcov_results("cluster", groups="firm").bse, before[0])
    close(results.predict(frame), before[1])


def test_a_function_that_edits_its_argument_edits_a_copy():
    def floored(values):
        values.array[values.to_numpy() < 0] = 0
        return values

    frame = data.people()
    model = lc.Logit.from_formula("y ~ floored(x) + x", frame)
    assert frame.equals(data.people())
    close(model.exog[:, 1:], np.column_stack([frame.x.clip(0), frame.x]))


@pytest.mark.parametrize("term", ["optout:income", "C(optout):income", "I(alt == 'd'):income"])
def test_a_term_for_the_outside_option_gets_a_remedy_that_works(term):
    frame = data.choices().assign(optout=lambda f: (f.alt == "d") * 1)
    with pytest.raises(lc.IdentificationError, match="leave out outside="):
        lc.ConditionalLogit.from_formula(f"chosen ~ cost + {term}", frame, **IDS, outside="d").fit()
    zeroed = frame.assign(cost=frame.cost * (1 - frame.optout))
    assert lc.ConditionalLogit.from_formula("chosen ~ cost + optout + optout:income", zeroed, **IDS).fit().converged


def test_the_caller_s_own_c_is_refused():
    def C(units):
        return 5 + 2 * units

    with pytest.raises(lc.FormulaError, match="Rename yours, or pass eval_env=-1"):
        lc.Logit.from_formula("y ~ C(k)", data.people())
    assert len(lc.Logit.from_formula("y ~ C(k)", data.people(), eval_env=-1).exog_names) == 3


def test_names_with_dots_and_names_of_a_lambda_s_own():
    frame = data.people().assign(**{"hh.size": lambda f: f.k})
    model = lc.Logit.from_formula("y ~ C(hh.size) + np.log(hh.size):x.apply(lambda x: x ** 2)", frame)
    close(model.exog, smf.logit("y ~ C(k) + np.log(k):I(x ** 2)", frame).exog)
    assert list(model.fit().get_margeff().estimate.index) == ["hh.size[2]", "hh.size[3]", "x"]


def test_a_stray_code_is_no_slip_for_another_number():
    wide = pd.DataFrame({"mode": [0, 1, -1], "t_0": 1.0, "t_1": 2.0})
    with pytest.raises(lc.DataError, match=r"Unknown choice -1\. Choose from"):
        lc.to_long(wide, choice="mode", alternatives=[0, 1], varying=["t"])


def test_to_long_keeps_single_precision():
    wide = pd.DataFrame({"t_a": np.float32([3.3, 1])})
    assert (lc.to_long(wide, alternatives=["a", "b"], varying=["t"], fill_value=0).t >= 3.3).sum() == 1
