"""Drawn formulas, dtypes and indexes: the design is patsy's, at the fit and on any later rows."""

import numpy as np
import pandas as pd
import patsy
import pytest

import logitchoice as lc
from tests.helpers import close, reopened, seeds

N = 120
GRADES = ["poor", "fair", "good"]
CUT, EDGES, SCORES = 3.3, [0, 2.7, 3.3, 5], {"poor": 1.0, "fair": 2.5, "good": 7.0}


def banded(values):
    return np.digitize(values, [2.7, 3.3])


def imputed(values):
    return np.where(values < 2.5, values.median(), values)


OWN_ROW = [
    *["gpa", "kids", "grade", "town", "owner", "C(kids)", "C(gpa)", "C(grade, Sum)", "np.log(gpa)", "I(kids ** 5)"],
    *["I(gpa >= 3.3)", "I(gpa == 2.7)", "I(gpa <= CUT)", "np.where(gpa > 3.3, x, -x)", "I(gpa.between(2.7, 3.3))"],
    *["I(kids.isin([1, 4]))", "pd.cut(gpa, EDGES)", "np.maximum(gpa - 3.3, 0)", "np.floor(gpa * 10)", "banded(gpa)"],
    *["I(grade >= 'fair')", "grade.cat.codes", "I(grade.cat.codes * kids * 60)", "I(grade.map(SCORES).astype(float))"],
    *["I(town == 'b')", "town.str.upper()", "I(town.isin(['a', 'c']) & owner)", "I(~owner)", "I(owner * x)"],
    *["I(kids * 100 + kids)", "I(kids % 2)", "C(kids // 2)", "I((kids > 1) | (kids == 0))", "C(kids.astype(str))"],
    *["I(x / df.kids.add(1))", "I(x * df['gpa'])", "I(x - df.x.mean())", "I(x > df.x.quantile(0.3))"],
    *["I(wage.fillna(0))", "I(wage.isna())", "np.where(np.isnan(wage), -1, wage)", "np.nan_to_num(wage)"],
    *["np.where(wage.notna(), wage > 1, 0)", "I(wage.fillna(x))", "x.apply(np.tanh)", "day.dt.month"],
    *["np.select([x < -1, x > 1], [x, 1.0], 0.0)", "x.clip(-1, 1)", "I(day > '2021-06-01')", "I(day.dt.year ** 2)"],
]
LEARNED = ["center(x)", "standardize(gpa)", "bs(x, df=4)", "center(wage.fillna(0))", "I(center(x) > 0)"]
OTHER_ROWS = [
    *[
        "I(x - x.mean())",
        "I(x > x.median())",
        "pd.qcut(x, 3)",
        "pd.cut(x, 3)",
        "x.rank()",
        "x.cumsum()",
        "imputed(gpa)",
    ],
    *["I(x - x.groupby(df.town).transform('mean'))", "I(x.groupby(kids).transform('max'))", "I(x.shift())"],
    *["I(wage.fillna(wage.mean()))", "np.where(gpa < 2.5, np.max(gpa), gpa)", "I(wage.ffill().fillna(0))"],
]

# The first dtype of each column is the plain one. patsy reads the second of a pair as it should read the first.
DTYPES = {
    "gpa": ["float64", "float32", ("Float32", "float32"), ("float[pyarrow]", "float32")],
    "x": ["float64", "float32", ("Float64", "float64"), (object, "float64")],
    "wage": ["float64", "float32", ("Float64", "float64")],
    "kids": ["int64", "float32", *[(small, "int64") for small in ("int8", "uint8", "Int16", "int32[pyarrow]")]],
    "town": [object, "category", ("string", object), ("string[pyarrow]", object)],
    "owner": [bool, ("boolean", bool)],
}


def drawn_frame(rng):
    frame = pd.DataFrame({"x": rng.normal(size=N).round(3), "gpa": rng.choice([2.3, 2.7, 3.3, 3.7], N)})
    frame["kids"], frame["town"] = rng.integers(0, 6, N), rng.choice(list("abc"), N)
    frame["owner"], frame["y"] = rng.random(N) < 0.5, rng.integers(0, 2, N)
    frame["wage"] = np.where(rng.random(N) < 0.2, np.nan, rng.uniform(0.5, 2, N).round(2))
    frame["grade"] = pd.Categorical(rng.choice(GRADES, N), GRADES, ordered=True)
    frame["day"] = pd.to_datetime("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D")
    indexes = [
        pd.RangeIndex(N),
        pd.Index(rng.permutation(N)),
        pd.Index([f"row{number}" for number in rng.permutation(N)]),
        pd.Index(np.arange(N) % 50),
        pd.MultiIndex.from_arrays([np.arange(N) // 4, np.arange(N) % 4]),
    ]
    return frame.set_axis(indexes[rng.integers(len(indexes))])


@pytest.mark.filterwarnings("ignore:Dropped", "ignore::FutureWarning")
@pytest.mark.parametrize("seed", seeds(120))
def test_the_design_is_patsy_s(seed, tmp_path):
    rng = np.random.default_rng(seed)
    plain = drawn_frame(rng)
    picks = {name: options[rng.integers(len(options))] for name, options in DTYPES.items()}
    ours = {name: pick[0] if isinstance(pick, tuple) else pick for name, pick in picks.items()}
    theirs = {name: pick[1] if isinstance(pick, tuple) else pick for name, pick in picks.items()}
    pool = OWN_ROW + OTHER_ROWS + LEARNED
    factors = [pool[seed % len(pool)], *rng.choice(sorted(set(OWN_ROW) - {pool[seed % len(pool)]}), 2, replace=False)]
    terms = f"{factors[0]} {rng.choice(['+', ':', '*'])} {factors[1]} + {factors[2]}"
    # Transforms are learned on the cases used, where patsy also counts those that it goes on to drop.
    if factors[0] not in LEARNED and not (factors[0] == "I(x.shift())" and "x" in factors):
        plain["y"] = plain.y.where(rng.random(N) > 0.1)

    df = plain.astype(theirs)
    if "cat.codes *" in terms:
        df["kids"] = df.kids.astype(float)  # patsy lets the codes overflow.
    expected = patsy.dmatrices(f"y ~ {terms}", df, return_type="dataframe")[1]
    df = plain.astype(ours)
    model = lc.Logit.from_formula(f"y ~ {terms}", df)
    assert len(model.exog_names) == expected.shape[1]
    if not any(factor.startswith("C(") or "pd." in factor for factor in factors):
        assert model.exog_names == list(expected.columns)
    close(model.exog, expected, 1e-5, 1e-5)

    # Later rows come a few at a time, and with the plainest dtypes.
    params = rng.normal(size=expected.shape[1]) / np.abs(model.exog).max(axis=0).clip(1)
    rows = np.flatnonzero(plain.y.notna())[:3]
    new = plain.iloc[rows].astype({"grade": object}).reset_index(drop=True)
    if factors[0] in OTHER_ROWS:
        with pytest.raises(lc.FormulaError, match="depends on which other rows"):
            model.predict(params, new)
        return
    if "df.kids.add" in terms:
        new["df.kids.add(1)"] = new.kids + 1
    close(model.predict(params, new, "utility").to_numpy(), model.exog[:3] @ params, 1e-5, 1e-5)
    if "banded" not in terms:
        fixed = dict(zip(model.exog_names, params, strict=True))
        loaded = reopened(
            lc.Logit.from_formula(f"y ~ {terms}", df, fixed=fixed).fit(), tmp_path, trusted="apply" in terms
        )
        close(loaded.predict(new, "utility").to_numpy(), model.exog[:3] @ params, 1e-5, 1e-5)
