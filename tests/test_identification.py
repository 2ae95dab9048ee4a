"""Rank and separation: what is named, and what raises no alarm."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import logitchoice as lc
from tests import data
from tests.data import IDS, NESTS, PANEL
from tests.helpers import close

LONG_MODELS = [
    (lc.ConditionalLogit, IDS),
    (lc.MixedLogit, {**PANEL, "random": {"cost": "normal"}}),
    (lc.NestedLogit, {**IDS, "nests": NESTS}),
    (lc.LatentClassLogit, PANEL),
]


def refusal(error, model, formula, frame, **options):
    with pytest.raises(error) as caught:
        model.from_formula(formula, frame, **options).fit()
    return caught.value


@pytest.mark.parametrize("model, options", LONG_MODELS)
@pytest.mark.parametrize("terms, named, innocent", [
    ("cost + time + quality + I(cost - 2 * time)", ["'cost'", "'time'", "'I(cost - 2 * time)'"], ["quality"]),
    ("cost + time + I(time + 1e5 * income)", ["'time'", "within cases"], ["cost"]),
    ("cost + seats | 1", ["'seats'", "only by alternative"], ["cost"]),
    ("cost + income + time | region", ["'chosen ~ cost + time | region + income'"], []),
    ("cost + I((income + cost) - cost)", ["does not vary"], []),
    ("cost + time | 1 | time", ["'time'", "'time:a'", "'time:d'"], ["cost"]),
    ("cost | 1 | I(time * (alt != 'b'))", ["is zero in every case"], ["cost"]),
])  # fmt: skip
def test_dependent_columns_are_named(model, options, terms, named, innocent):
    frame = data.choices(40).assign(seats=lambda f: f.alt.map({"a": 1, "b": 4, "c": 50, "d": 300}))
    message = str(refusal(lc.IdentificationError, model, f"chosen ~ {terms}", frame, **options))
    assert all(name in message for name in named) and not any(name in message for name in innocent)


@pytest.mark.parametrize("model, outcome", [(lc.Logit, "y"), (lc.MNL, "pick")])
def test_the_smallest_dependent_set_comes_first(model, outcome):
    frame = data.people().assign(
        total=lambda f: f.x + f.z, again=lambda f: 1e6 * (f.x + f.z), year=lambda f: 2000 + f.k
    )
    assert "identified. 'total', 'again' are" in str(
        refusal(lc.IdentificationError, model, f"{outcome} ~ x + z + d + total + again", frame)
    )
    assert "identified. 'Intercept', 'year', 'k' are" in str(
        refusal(lc.IdentificationError, model, f"{outcome} ~ x + year + I(year**2) + k", frame)
    )
    assert "more parameters" in str(refusal(lc.IdentificationError, model, f"{outcome} ~ x * z * w", frame.head(6)))
    assert "one value 'p'" in str(refusal(lc.IdentificationError, model, f"{outcome} ~ x + g", frame[frame.g == "p"]))


def test_fixing_a_coefficient_restores_the_rank():
    results = lc.Logit.from_formula("y ~ x + z + I(x + z)", data.people(), fixed={"z": 0}).fit()
    close(results.llf, lc.Logit.from_formula("y ~ x + z", data.people()).fit().llf)


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_level_s_error_is_exact_in_large_data(seed):
    frame = data.people(150_000, seed).assign(rare=lambda f: 1.0 * (f.index % 3000 == 7))
    frame["y"] = frame.y.where(frame.rare == 0, frame.index < 10_000).astype(int)
    results = lc.Logit.from_formula("y ~ x + z + rare", frame).fit()
    close(results.bse, np.sqrt(np.diag(np.linalg.inv(results.model.information(results.params)))), 1e-6, 0)


def test_a_rare_column_in_large_data():
    frame = data.people(450_000).assign(rare=lambda f: f.index.isin(range(40_000, 40_012)) * 1.0)
    close(
        lc.Logit.from_formula("y ~ x + z + rare", frame).fit().bse, smf.logit("y ~ x + z + rare", frame).fit(disp=0).bse
    )
    error = refusal(lc.SeparationError, lc.Logit, "y ~ x + z + rare", frame.assign(rare=frame.rare * frame.y))
    assert error.terms == ["rare"] and error.cases == list(frame.index[frame.rare * frame.y > 0])


def test_complete_and_quasi_complete_separation():
    frame = data.people().set_axis([f"id{i}" for i in range(500)])
    complete = refusal(lc.SeparationError, lc.Logit, "I(z > 3) ~ x + z + g + d", frame)
    assert complete.terms == ["z"] and complete.cases == list(frame.index) and "penalty='firth'" in str(complete)
    assert refusal(lc.SeparationError, lc.Logit, "I(z > 3 + x) ~ x + z + d", frame).terms == ["x", "z"]
    frame["y"] = frame.y.where(frame.g != "r", 1).where((frame.firm != 3) | (frame.g == "r"), 0)
    quasi = refusal(lc.SeparationError, lc.Logit, "y ~ x + g + I(firm == 3)", frame)
    assert quasi.terms[0] == "g[T.r]" and set(frame.index[frame.g == "r"]) <= set(quasi.cases)
    assert pickle.loads(pickle.dumps(quasi)).terms == quasi.terms


def test_separation_in_an_mnl_and_in_grouped_data():
    frame = data.people()
    error = refusal(lc.SeparationError, lc.MNL, "pick ~ x + d", frame[(frame.d == 0) | (frame.pick != "rail")])
    assert error.terms == ["d"] and "'d:rail'" in str(error)
    groups = pd.DataFrame({"dose": [1, 2, 3, 4], "dead": [0, 0, 3, 9], "alive": [9, 9, 6, 0]})
    assert refusal(lc.SeparationError, lc.Logit, "dead + alive ~ dose", groups).cases == [0, 1, 3]
    assert "never chosen" in str(refusal(lc.SeparationError, lc.Logit, "y ~ x", frame[frame.y == 1]))


@pytest.mark.parametrize("model, options", LONG_MODELS)
def test_every_long_model_reports_separation(model, options):
    frame = data.choices(40).assign(sale=lambda f: f.chosen * (f.case < 3))
    error = refusal(lc.SeparationError, model, "chosen ~ cost + sale | income", frame, **options)
    assert error.terms == ["sale"] and error.cases == ([(0, 0), (0, 1), (0, 2)] if "panel" in options else [0, 1, 2])
    for never in "ac":
        without = frame[~frame.case.isin(frame.case[(frame.alt == never) & (frame.chosen == 1)])]
        assert f"'{never}' is never chosen" in str(
            refusal(lc.SeparationError, model, "chosen ~ cost | 1", without, **options)
        )


@pytest.mark.parametrize("extreme", [1e3, 1e6, 1e10])
def test_one_extreme_value_is_not_separation(extreme):
    frame = data.people()
    row = frame.index[(frame.y == 1) & (frame.pick == "car")][0]
    long = data.choices(60)
    slot = long.index[long.chosen == 1][0]
    for model, formula, table, spoiled, rest, options in [
        (lc.Logit, "y ~ x + z", frame, frame.x.mask(frame.index == row, extreme), frame.drop(row), {}),
        (lc.MNL, "pick ~ x + z", frame, frame.x.mask(frame.index == row, extreme), frame.drop(row), {}),
        (
            lc.ConditionalLogit,
            "chosen ~ cost + x | 1",
            long,
            long.time.mask(long.index == slot, extreme),
            long[4:].assign(x=long.time),
            IDS,
        ),
    ]:
        results, expected = (
            model.from_formula(formula, table.assign(x=spoiled), **options).fit(),
            model.from_formula(formula, rest, **options).fit(),
        )
        assert results.converged
        close(results.params, expected.params, 1e-5)
        close(results.bse, expected.bse, 1e-5)


def test_a_dummy_with_one_failure_is_not_separation():
    frame = data.people().assign(rare=lambda f: (f.index < 6) * 1)
    frame.loc[:5, "y"] = [1, 1, 1, 1, 1, 0]
    close(
        lc.Logit.from_formula("y ~ x + rare", frame).fit().params, smf.logit("y ~ x + rare", frame).fit(disp=0).params
    )


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.integers(2, 3), st.integers(6, 22), st.booleans())
def test_the_verdict_is_that_of_the_whole_linear_program(seed, outcomes, n, discrete):
    rng = np.random.default_rng(seed)
    exog = np.column_stack([np.ones(n), rng.integers(0, 3, (n, 2)) if discrete else rng.normal(size=(n, 2))])
    y = pd.factorize((exog[:, 1:2] * np.arange(outcomes) + rng.gumbel(size=(n, outcomes))).argmax(axis=1))[0]
    if np.linalg.matrix_rank(exog) < 3 or not y.any():
        return
    identity = np.eye(y.max() + 1)[:, 1:]
    rows = np.array([np.kron(x, identity[own] - other) for x, own in zip(exog, y, strict=True) for other in identity])
    separated = -optimize.linprog(-rows.sum(axis=0), A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1)).fun > 1e-7
    model = lc.MNL(y, exog * 10.0 ** rng.integers(-4, 5, 3))
    if separated:
        with pytest.raises(lc.SeparationError):
            model.fit()
    else:
        assert model.fit().converged
    assert model.fit(penalty="firth").converged


@pytest.mark.parametrize("base", ["bus", "car", "rail"])
def test_separation_names_the_outcome_whatever_the_base(base):
    frame = data.people()
    complete = frame.assign(pick=np.where(frame.x > 0.5, "rail", np.where(frame.d, "bus", "car")))
    for table, formula in (complete, "pick ~ x"), (frame[(frame.d == 0) | (frame.pick != "rail")], "pick ~ x + d"):
        message = str(refusal(lc.SeparationError, lc.MNL, formula, table, base=base))
        assert "the outcome 'rail'" in message and "bus" not in message and "car" not in message
        long = lc.to_long(table.assign(t_bus=0, t_car=0, t_rail=0), **_WIDE)
        error = refusal(
            lc.SeparationError, lc.ConditionalLogit, formula.replace("pick ~", "chosen ~ 0 |"), long, **IDS, base=base
        )
        assert "the alternative 'rail'" in str(error)


_WIDE = {"choice": "pick", "alternatives": ["bus", "car", "rail"], "varying": ["t"]}


@pytest.mark.parametrize("failing, terms", [(["highs"], ["copy"]), (["highs", "highs-ds", "highs-ipm"], [])])
def test_a_solver_that_gives_up_does_not_hide_separation(monkeypatch, failing, terms):
    solve = optimize.linprog

    def troubled(*arguments, method, **options):
        if method in failing:
            return optimize.OptimizeResult(status=4, x=None)
        return solve(*arguments, method=method, **options)

    monkeypatch.setattr(optimize, "linprog", troubled)
    frame = data.people().assign(copy=lambda f: f.y * f.d)
    assert refusal(lc.SeparationError, lc.Logit, "y ~ x + copy", frame).terms == terms
