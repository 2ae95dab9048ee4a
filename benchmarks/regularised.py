"""The lasso beside scikit-learn and statsmodels, from the data to the results.

python benchmarks/regularised.py [penalties sizes small]
"""

from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from harness import columns, report, run, timed
from sklearn.linear_model import LogisticRegression

import logitchoice as lc

ACCURACY = 1e-6  # in every coefficient
TOLERANCES = 10.0 ** -np.arange(3, 11)
SAGA_EPOCHS = 100  # By then it has long since lost to liblinear.


def sparse_truth(n, count, correlation=0.0):
    """A fifth of the columns matter. Also gives the least alpha at which all coefficients are zero."""
    rng = np.random.default_rng(0)
    exog = np.sqrt(1 - correlation) * rng.normal(size=(n, count)) + np.sqrt(correlation) * rng.normal(size=(n, 1))
    effects = rng.normal(0, 0.5, count // 5)
    endog = (exog[:, : len(effects)] @ effects + rng.logistic(size=n) > 0) * 1
    return endog, exog, np.abs(exog.T @ (endog - 0.5)).max()


def lasso(endog, exog, alpha):
    results = lc.Logit(endog, exog).fit_regularized(alpha=alpha)
    assert results.converged and np.isfinite(results.bse[~results.trimmed]).all()
    return results.params.to_numpy()


def scikit_learn(endog, exog, alpha, solver, tol):
    options = {"solver": solver, "tol": tol, "max_iter": SAGA_EPOCHS if solver == "saga" else 1000, "random_state": 0}
    return LogisticRegression(C=1 / alpha, l1_ratio=1, fit_intercept=False, **options).fit(exog, endog).coef_[0]


def fastest(endog, exog, alpha, exact):
    """The time and name of the faster solver, each at the loosest tolerance that is accurate enough."""
    times = []
    for solver in ("liblinear", "saga"):
        for tol in TOLERANCES:
            call = partial(scikit_learn, endog, exog, alpha, solver, tol)
            seconds, coefs = timed(call, most=1)
            if np.abs(coefs - exact).max() < ACCURACY:
                times.append((timed(call)[0], f"{solver} at tol={tol:g}"))
                break
            if times and seconds > 2 * min(times)[0]:
                break
    return min(times)


def against_scikit_learn(n, count, correlation, share, goal, as_frame=False):
    endog, exog, largest = sparse_truth(n, count, correlation)
    if as_frame:
        endog, exog = pd.Series(endog), pd.DataFrame(exog, columns=columns(count))
    ours, coefs = timed(partial(lasso, endog, exog, share * largest))
    theirs, solver = fastest(endog, exog, share * largest, coefs)
    work = f"{n:,} x {count}{' frame' * as_frame}, correlation {correlation:g}, {np.count_nonzero(coefs)} kept"
    report(work, f"{ours:.3g} s against {theirs:.3g} s for {solver}", theirs / ours, at_least=goal)


def penalties():
    for correlation in (0, 0.5, 0.9):
        for share in (0.5, 0.1, 0.01, 0.001):
            against_scikit_learn(20_000, 100, correlation, share, 2)
    against_scikit_learn(20_000, 100, 0.5, 0.01, 2, as_frame=True)


def sizes():
    for n, count in ((1_000_000, 20), (200_000, 100), (20_000, 500)):
        against_scikit_learn(n, count, 0.5, 0.01, 2)


def small():
    """Here reading the data is most of the work, so the peer is the one that also gives labelled results."""
    for n, count in ((200, 10), (2_000, 30)):
        endog, exog, largest = sparse_truth(n, count, 0.5)
        ours, coefs = timed(partial(lasso, endog, exog, 0.05 * largest))
        theirs, peer = timed(lambda y=endog, x=exog, a=0.05 * largest: sm.Logit(y, x).fit_regularized(alpha=a, disp=0))
        assert np.allclose(coefs, peer.params, atol=1e-3)
        report(
            f"{n:,} x {count}, against statsmodels", f"{ours:.3g} s against {theirs:.3g} s", theirs / ours, at_least=1
        )


if __name__ == "__main__":
    run({section.__name__: section for section in (penalties, sizes, small)})
