"""Formulas, and reshaping wide data."""

import contextlib
import warnings

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import logitchoice as lc
from tests import data
from tests.data import IDS
from tests.helpers import close, same_fit

FRAME = data.choices(15).assign(one=1, two=lambda f: f.f % 2, **{"a|b": lambda f: f.quality, "C": lambda f: f.cost})


def names(formula, **options):
    return lc.ConditionalLogit.from_formula(formula, FRAME, **IDS, **options).exog_names


@pytest.mark.parametrize("formula, expected", [
    ("chosen ~ cost", ["cost"]),
    ("chosen ~ 0 + brand", ["brand[T.y]", "brand[T.z]"]),
    ("chosen ~ cost | 1", ["cost", "Intercept:b", "Intercept:c", "Intercept:d"]),
    ("chosen ~ 1 | 0 + income", ["income:b", "income:c", "income:d"]),
    ("chosen ~ 0 | 0 | time", ["time:a", "time:b", "time:c", "time:d"]),
    ("chosen ~ Q('a|b') +\n I(one | two):cost", ["Q('a|b')", "I(one | two):cost"]),
    ("chosen ~ C + C(brand, Sum)", ["C(brand, Sum)[S.x]", "C(brand, Sum)[S.y]", "C"]),
])  # fmt: skip
def test_parameter_names(formula, expected):
    assert names(formula) == expected


@pytest.mark.parametrize(
    "terms",
    [
        "g * C(k) * x",
        "0 + g:x + g",
        "C(k, Poly) + C(g, Helmert):z",
        "te(cr(x, df=3), cc(z, df=3))",
        "center(x):standardize(z, ddof=1)",
        "C(g, levels=['r', 'p', 'q'])",
        "I(d == 1):x",
        "g.map({'p': 1, 'q': 2, 'r': 5})",
        "bs(center(z), df=5)",
        "(x + z + d)**2",
        "g / x",
    ],
)
def test_designs_are_patsy_s(terms):
    frame = data.people()
    model, expected = lc.Logit.from_formula(f"y ~ {terms}", frame), patsy.dmatrix(terms, frame)
    assert model.exog_names == expected.design_info.column_names
    close(model.exog, expected)


def test_the_caller_s_names_are_captured_once():
    frame, cut = data.people(), [2.5]
    outside = frame.x.to_numpy() * 2  # noqa: F841

    def half(values):
        return values / 2

    results = lc.Logit.from_formula("y ~ half(outside) + I(z > cut[0])", frame).fit()
    cut[0] = 4
    close(results.params.iloc[-1], lc.Logit.from_formula("y ~ x + I(z > 2.5)", frame).fit().params["x"])
    close(results.predict(frame.assign(outside=frame.x * 2)), results.predict())
    with pytest.raises(lc.FormulaError, match="Unknown function 'half'"):
        lc.Logit.from_formula("y ~ half(x)", frame, eval_env=-1)


@pytest.mark.parametrize("formula, message", [
    ("chosen ~ cost + (one | two)", "cannot stand in brackets"),
    ("chosen ~ cost | 1 | time | quality", "at most three"),
    ("chosen ~ cost | | time", "is empty"),
    ("cost + time", "one '~'"),
    ("chosen ~ np.log(cost", "closing"),
    ("chosen ~ cost + ", "Cannot read"),
    ("chosen ~ cost time", "Cannot read"),
    ("chosen ~ costs", "Did you mean 'cost'"),
    ("chosen ~ log(cost)", "np.log"),
    ("chosen ~ cost + cost**2", r"I\(cost\*\*2\)"),
    ("chosen ~ cost^2", r"I\(cost \*\* 2\)"),
    ("chosen ~ 1", "nothing to estimate"),
    ("chosen ~ cost | income | income", "Two parameters"),
    ("chosen ~ C(brand, Treatment('w'))", "Cannot code"),
    ("chosen ~ I(cost.mean())", "one value"),
    ("chosen + one ~ cost", "one column"),
])  # fmt: skip
def test_bad_formulas(formula, message):
    with pytest.raises(lc.FormulaError, match=message):
        names(formula)


PIECES = [
    *"|~+-*:/()[]{}'\",.=^\\\n 012",
    "**",
    "cost",
    "brand",
    "income",
    "alt",
    "chosen",
    "I(",
    "C(",
    "Q(",
    "np.log(",
    "center(",
    "bs(",
    "lambda ",
    " for ",
    " in ",
    "é",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=9))
def test_any_formula_fits_or_raises_one_of_our_errors(pieces):
    with contextlib.suppress(lc.LogitChoiceError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = lc.ConditionalLogit.from_formula("chosen ~ " + "".join(pieces), FRAME, **IDS).fit()
        assert np.isfinite(results.params).all()


WIDE = pd.DataFrame(
    {
        "mode": ["car", "bus", "bus"],
        "cost_car": [1, 2, 3],
        "cost_bus": [4, 5, 6],
        "wait_bus": [7, 8, 9],
        "av_car": [1, 1, 0],
        "age": [30, 40, 50],
    },
    index=[9, 9, 2],
)


def test_to_long():
    long = lc.to_long(
        WIDE, choice="mode", alternatives=["car", "bus"], varying=["cost", "wait"], available="av_{alt}", fill_value=0
    )
    assert long.to_dict("list") == {
        "case": [0, 0, 1, 1, 2],
        "alt": ["car", "bus", "car", "bus", "bus"],
        "chosen": [1, 0, 0, 1, 1],
        "cost": [1, 4, 2, 5, 6],
        "wait": [0, 7, 0, 8, 9],
        "mode": ["car", "car", "bus", "bus", "bus"],
        "age": [30, 30, 40, 40, 50],
    }
    relabelled = lc.to_long(WIDE, choice="mode", alternatives={1: "car", 2: "bus"}, varying={"price": "cost_{alt}"})
    assert relabelled.alt[relabelled.chosen == 1].tolist() == [1, 2, 2]
    assert "chosen" not in lc.to_long(WIDE, alternatives=["car", "bus"], varying=["cost"])


def test_to_long_then_fit():
    frame = data.choices()
    wide = (
        frame.pivot(index="case", columns="alt", values="cost")
        .add_prefix("cost_")
        .assign(pick=frame.alt[frame.chosen == 1].to_numpy())
    )
    long = lc.to_long(wide.reset_index(), choice="pick", alternatives=list("dcba"), varying=["cost"])
    same_fit(*(lc.ConditionalLogit.from_formula("chosen ~ cost | 1", each, **IDS).fit() for each in (long, frame)))


@pytest.mark.parametrize("frame, options, message", [
    (WIDE, {"varying": ["wait"]}, "'wait_car'.*fill_value"),
    (WIDE, {"varying": ["cots"], "fill_value": 0}, "Did you mean 'cost_car'"),
    (WIDE.assign(mode="Bus"), {}, "Unknown choice 'Bus'"),
    (WIDE.assign(mode="car"), {"available": "av_{alt}"}, "unavailable in rows 2"),
    (WIDE.assign(alt=1), {}, "already have"),
])  # fmt: skip
def test_to_long_refuses(frame, options, message):
    with pytest.raises(lc.DataError, match=message):
        lc.to_long(frame, choice="mode", alternatives=["car", "bus"], **options)
