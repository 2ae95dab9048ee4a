"""Drawn terms, on every model, live and loaded: each derived quantity is what editing the data and predicting gives."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import logitchoice as lc
from tests import data
from tests.helpers import close, delta_errors, reopened, seeds

SLOPE, UNIT = "slope", "unit"


class Term(NamedTuple):
    """Terms in a column, and the edit that its effect is: a derivative, one more unit, or (from, to) pairs."""

    code: str
    column: str
    edit: object
    elastic: bool = False  # whether a change by a percentage has a derivative though a plain one has none
    steady: bool = False  # whether its effect on utility is the same for everyone


# u is continuous and positive, k counts from 0 to 5, v is another number, and tag is text.
TERMS = [
    Term("u", "u", SLOPE, steady=True),
    Term("I(u / 60 - 1)", "u", SLOPE, steady=True),
    Term("center(u)", "u", SLOPE, steady=True),
    Term("np.log(u) + I(u ** 2)", "u", SLOPE),
    Term("np.sqrt(u)", "u", SLOPE),
    Term("np.log(u - 0.4999)", "u", SLOPE),
    Term("u + np.maximum(u - 2, 0)", "u", SLOPE),
    Term("np.where(u > 2, u - 2, 0) + u", "u", SLOPE),
    Term("np.abs(u - 1.5)", "u", SLOPE),
    Term("u:I(u > 1.5)", "u", SLOPE),
    Term("u + I(u > 1.5)", "u", SLOPE, steady=True),
    Term("I(u * v) + v", "u", SLOPE),
    Term("I(v / u)", "u", SLOPE),
    Term("np.maximum(u, v)", "u", SLOPE),
    Term("np.log(u):tag", "u", SLOPE),
    Term("cr(u, df=3, constraints='center')", "u", SLOPE),
    Term("I(k ** 2)", "k", SLOPE),
    Term("np.log1p(k)", "k", SLOPE),
    Term("np.sqrt(k)", "k", UNIT, elastic=True),
    Term("k + I(k ** 0.3)", "k", UNIT, elastic=True),
    Term("I(k + 2 * (k == 0))", "k", UNIT, elastic=True, steady=True),
    Term("k + np.maximum(k - 2, 0)", "k", UNIT),
    Term("k + np.where(k > 2, k - 2, 0)", "k", UNIT),
    Term("np.cbrt(k - 2)", "k", UNIT),
    Term("np.log(u.astype(float))", "u", SLOPE),
    Term("k.clip(1, 4)", "k", UNIT),
    Term("np.floor(k)", "k", UNIT, steady=True),
    Term("np.round(u * 3)", "u", UNIT, steady=True),
    Term("I(k // 2) + k", "k", UNIT),
    Term("I(u > v)", "u", UNIT),
    Term("I(k >= 3)", "k", [(1, 4)], steady=True),
    Term("I(k < 3)", "k", [(4, 1)], steady=True),
    Term("np.where(k >= 3, 1, 0)", "k", [(1, 4)], steady=True),
    Term("I((u > 1.7).astype(float) * 2)", "u", [(1, 2)], steady=True),
    Term("I(k // 3)", "k", [(1, 4)], steady=True),
    Term("np.sign(k)", "k", [(0, 4)], steady=True),
    Term("I(k >= 2) + I(k >= 4)", "k", [(0, 3), (0, 5)], steady=True),
    Term("I(k == 1) + np.where(k == 2, 1, 0)", "k", [(5, 1), (5, 2)], steady=True),
    Term("pd.cut(u, [0, 1, 2, 9])", "u", [(0.7, 1.5), (0.7, 2.5)], steady=True),
    Term("I((k >= 3) & (v > 1))", "k", [(1, 4)]),
    Term("I((k >= 3) * v)", "k", [(1, 4)]),
    Term("I(tag == 'b')", "tag", [("a", "b")], steady=True),
    Term("np.where(tag == 'b', v, 0)", "tag", [("c", "b")]),
    Term("I(tag.isin(['a', 'c']) & (k > 1))", "tag", [("b", "a")]),
    Term("tag.map({'a': 0, 'b': 3, 'c': 1})", "tag", [("a", "b"), ("a", "c")], steady=True),
    Term("C(k > 2) + tag", "tag", [("a", "b"), ("a", "c")], steady=True),
]


def with_columns(frame, rng, trait):
    """The model's own data, with the columns that the terms read: the chooser's, or the alternatives'."""
    owners = pd.factorize(frame.person)[0] if trait and "person" in frame else np.arange(len(frame))
    size = owners.max() + 1
    columns = {"u": rng.uniform(0.5, 3, size), "v": rng.uniform(0.2, 2, size), "k": np.arange(size) * 7 % 6}
    columns["tag"] = rng.choice(list("abc"), size)
    return frame.assign(**{name: values[owners] for name, values in columns.items()})


def shares(results, frame, params, logs=False):
    predicted = results.model.predict(params, frame)
    predicted = np.log(predicted) if logs else predicted
    if "case" not in frame:
        return np.ravel(predicted.mean())
    sizes = frame.n.groupby(frame.case).transform("sum") if "n" in frame else pd.Series(1.0, frame.index)
    total = sizes.groupby(frame.alt).sum() if logs else sizes.groupby(frame.case).first().sum()
    return ((predicted * sizes).groupby(frame.alt).sum() / total).to_numpy()


def changes(measure, frame, term, rows, relative=False):
    """For each of the term's edits, made in these rows, the change in a measure of the data."""
    column = frame[term.column]

    def at(values):
        return measure(frame.assign(**{term.column: np.where(rows, values, column)}))

    if relative or term.edit == SLOPE:
        step = 1e-7 * (column if relative else 1)
        return np.array([(at(column + step) - at(column - step)) / 2e-7])
    pairs = [(column, column + 1)] if term.edit == UNIT else term.edit
    return np.array([at(upper) - at(lower) for lower, upper in pairs])


def picked(table, term, trait):
    """(edits, alternatives) from a derived table: of a trait, or of an attribute of the alternative b."""
    values = np.asarray(table if trait else table["b"])
    return values.reshape(1 if isinstance(term.edit, str) else len(term.edit), -1)


def fitted(kind, term, frame, trait):
    model, formula, _, options = data.MODELS[kind]
    outcome = formula.split("~")[0]
    if "case" not in frame:
        return model.from_formula(f"{outcome} ~ z + {term.code}", frame, **options).fit()
    if kind == "latent":  # In the membership, a trait takes a route of its own.
        terms = {"membership": term.code if trait else "income"}
        formula = f"{outcome} ~ cost + time" + ("" if trait else f" + {term.code}")
        return model.from_formula(formula, frame, **options | terms).fit(n_starts=2)
    formula = f"{outcome} ~ cost + time {'|' if trait else '+'} {term.code}"
    return model.from_formula(formula, frame, **options).fit()


def check_effects(fit, frame, term, trait, rows):
    def expected(params=fit.params, logs=False, relative=False):
        return changes(partial(shares, fit, params=params, logs=logs), frame, term, rows, relative)

    found = fit.get_margeff(variables=term.column, data=frame)
    close(picked(found.estimate, term, trait), expected(), 1e-4, 1e-7)
    assert ("one more unit" in str(found)) == (term.edit == UNIT)
    if term.edit != SLOPE and len(fit.params) < 8:
        close(picked(found.bse, term, trait).ravel(), delta_errors(expected, fit), 1e-3, 1e-7)
    if trait:
        in_logs = fit.get_margeff(method="eydx", variables=term.column, data=frame)
        close(picked(in_logs.estimate, term, trait), expected(logs=True), 1e-4, 1e-6)

    if term.edit == SLOPE or term.elastic:
        elasticities = fit.elasticities(term.column, data=frame).estimate
        close(picked(elasticities, term, trait), expected(relative=True) / shares(fit, frame, fit.params), 1e-4, 1e-6)
    else:
        with pytest.raises(lc.LogitChoiceError, match=f"'{term.column}'"):
            fit.elasticities(term.column, data=frame)
    if not trait and term.edit == SLOPE:
        (slopes,) = expected()
        diversion = fit.diversion_ratios(term.column, data=frame).estimate["b"].drop("b")
        close(diversion.to_numpy(), np.delete(-slopes / slopes[1], 1), 1e-3, 1e-6)
    elif not trait:
        with pytest.raises(lc.LogitChoiceError, match=f"'{term.column}'"):
            fit.diversion_ratios(term.column, data=frame)

    value = frame[term.column].iloc[0]
    at_value = np.ravel(fit.shares(frame, at={term.column: value}).estimate)
    edited = shares(fit, frame.assign(**{term.column: value}), fit.params)
    close(at_value[-len(edited) :], edited)


def check_money(fit, frame, term, has_rows):
    """Where everyone has one set of coefficients: willingness to pay is a ratio of changes in utility."""
    point = {"u": 1.234, "v": 1.5, "k": 2, "tag": "c"}
    case = frame[frame.case == frame.case.iloc[0]].assign(**point)

    def utility(edited):
        return fit.predict(edited, "utility").iloc[0]

    money = utility(case.assign(cost=case.cost + 1)) - utility(case)
    used = {name: value for name, value in point.items() if name in fit.model.problem.design.variables()}
    # At a single value, there can be a derivative where some of the data have none.
    smooth = term._replace(edit=SLOPE) if term.elastic else term
    expected = -changes(utility, case, smooth, True) / money
    close(np.ravel(fit.wtp("cost", at=used, variables=term.column).estimate), expected, 1e-4, 1e-6)
    if term.steady and (has_rows or smooth.edit != UNIT):
        close(np.ravel(fit.wtp("cost", variables=term.column).estimate), expected, 1e-4)
    else:
        with pytest.raises(lc.LogitChoiceError, match="depends on"):
            fit.wtp("cost", variables=term.column)
    scenario = frame.assign(**{term.column: point[term.column]})
    sizes = frame.n.groupby(frame.case).sum() if "n" in frame else None
    # Under a scale, each case has its own utility of money.
    dearer = fit.predict(frame.assign(cost=frame.cost + 1), "utility") - fit.predict(frame, "utility")
    gains = (fit.logsum(scenario) - fit.logsum(frame)) / -dearer.groupby(frame.case).first()
    close(fit.consumer_surplus(scenario, "cost", frame).estimate, np.average(gains, weights=sizes))


@pytest.mark.parametrize("seed", seeds(2 * len(TERMS)))
def test_derived_quantities_are_predictions_on_edited_data(seed, tmp_path):
    rng = np.random.default_rng(seed)
    term, kind = TERMS[seed % len(TERMS)], list(data.MODELS)[rng.integers(len(data.MODELS))]
    trait = kind in ("logit", "mnl") or rng.random() < 0.3
    frame = with_columns(data.frame(kind), rng, trait)
    with warnings.catch_warnings():
        # The terms explain nothing, so a fit may be a poor one. What is derived from it must be right all the same.
        warnings.simplefilter("ignore")
        results = fitted(kind, term, frame, trait)
        if not results.converged or results.params.isna().any():
            return
        for fit in (results, reopened(results, tmp_path)):
            check_effects(fit, frame, term, trait, True if trait else frame.alt == "b")
            if not trait and kind not in ("mixed", "latent"):
                check_money(fit, frame, term, has_rows=fit is results)
