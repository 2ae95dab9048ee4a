"""What influence, the AUC and the test of calibration cost: against the fit, statsmodels and scikit-learn.

python benchmarks/diagnostics.py [large models peers]
"""

from functools import partial

import numpy as np
import statsmodels.formula.api as smf
from harness import IDS, finished, formula, long_data, one_row, report, run, side_by_side, timed
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

import logitchoice as lc


def influence(results):
    found = results.get_influence()
    return found.hat_matrix_diag, found.cooks_distance[0]


def summary_frame(results):
    return results.get_influence().summary_frame()


def over_the_fit(work, build, calls, goal):
    """The fit is timed from the DataFrame to the standard errors."""
    fit, _ = timed(lambda: finished(build().fit()))
    results = build().fit()
    for name, call in calls.items():
        ours, _ = timed(partial(call, results))
        report(f"{work}: {name} over the fit", f"{ours:.3g} s against {fit:.3g} s", ours / fit, at_most=goal)


def large():
    calls = {
        "influence": influence,
        "AUC": lc.ChoiceResults.evaluate,
        "calibration": lc.ChoiceResults.calibration_test,
    }
    over_the_fit("Logit, 1M x 20", partial(lc.Logit.from_formula, formula(20), one_row(1_000_000, 20)), calls, 3)


def models():
    mnl = partial(lc.MNL.from_formula, formula(10), one_row(200_000, 10, 8))
    conditional = partial(lc.ConditionalLogit.from_formula, formula(10), long_data(100_000, 1, 10, 10), **IDS)
    over_the_fit("MNL, 200,000 x 10 x 8", mnl, {"influence": influence}, 10)
    over_the_fit("Conditional, 100,000 x 10 x 10", conditional, {"influence": influence}, 10)


def scored(results, outcome):
    """scikit-learn's measures, on statsmodels' predictions."""
    probabilities = results.predict()
    return [measure(outcome, probabilities) for measure in (roc_auc_score, brier_score_loss, log_loss)]


def peers():
    for n in (100, 10_000, 1_000_000):
        count = min(20, n // 25)
        frame = one_row(n, count)
        ours, theirs = lc.Logit.from_formula(formula(count), frame).fit(), smf.logit(formula(count), frame).fit(disp=0)
        performance = ours.evaluate()
        assert np.allclose(influence(ours), influence(theirs), rtol=1e-5, atol=1e-12)
        assert np.allclose([performance.auc, performance.brier, performance.log_loss], scored(theirs, frame.y))
        for call in (influence, summary_frame):
            work = f"{n:,} x {count}: {call.__name__}, against statsmodels"
            side_by_side(work, partial(call, ours), partial(call, theirs))
        side_by_side(
            f"{n:,} x {count}: evaluate, against scikit-learn", ours.evaluate, partial(scored, theirs, frame.y)
        )


if __name__ == "__main__":
    run({section.__name__: section for section in (large, models, peers)})
