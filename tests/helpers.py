"""Slow, obvious references."""

import os

import numpy as np
import pandas as pd

import logitchoice as lc


def close(got, expected, rtol=1e-6, atol=1e-9):
    if isinstance(got, pd.Series) and isinstance(expected, pd.Series):
        assert set(got.index) == set(expected.index)
        expected = expected if got.index.equals(expected.index) else expected[got.index]
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(expected, float), rtol=rtol, atol=atol)


def same_fit(got, expected, rtol=1e-6):
    assert got.converged and expected.converged
    assert got.nobs == expected.nobs
    close(got.llf, expected.llf, rtol)
    close(got.params, expected.params, rtol, 1e-7)
    close(got.bse, expected.bse, max(rtol, 1e-5))


def derivative(function, point, step=1e-5):
    """Central differences, with the parameter on the last axis."""
    point = np.asarray(point, float)
    moves = step * np.eye(len(point))
    changes = [(np.asarray(function(point + move)) - np.asarray(function(point - move))) / (2 * step) for move in moves]
    return np.moveaxis(np.array(changes), 0, -1)


def delta_errors(function, results):
    """Standard errors of a function of the parameters, flattened."""
    jacobian = derivative(lambda params: np.ravel(function(params)), results.params, 1e-4)
    return np.sqrt(np.einsum("mp,pq,mq->m", jacobian, results.cov_params().to_numpy(), jacobian))


def softmax_by_case(data, utility):
    odds = np.exp(utility - utility.groupby(data.case).transform("max"))
    return odds / odds.groupby(data.case).transform("sum")


def utility_by_name(data, params):
    """The utility of long data, read off the names of the coefficients."""
    utility = pd.Series(0.0, data.index)
    for name, value in params.items():
        column, _, alt = name.partition(":")
        if column.startswith("brand"):
            values = data.brand == column[-2]
        else:
            values = 1 if column == "Intercept" else data[column]
        utility += value * values * (data.alt == alt if alt else 1)
    return utility


def nested_probabilities(data, utility, nests, lambdas):
    nest = data.alt.map({alt: name for name, members in nests.items() for alt in members})
    scale = nest.map(lambdas)
    odds = np.exp(utility / scale)
    within = odds.groupby([data.case, nest]).transform("sum")
    numerator = odds * within ** (scale - 1)
    return numerator / numerator.groupby(data.case).transform("sum")


def seeds(count):
    """The seeds of a property test. ``LOGITCHOICE_SEEDS=50`` runs fifty times as many."""
    return range(count * int(os.environ.get("LOGITCHOICE_SEEDS", 1)))


def reopened(results, folder, **options):
    results.save(folder / "fit.json")
    return lc.load(folder / "fit.json", **options)
