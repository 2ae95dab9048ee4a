"""What ``contrasts`` costs beside ``get_margeff`` of the same column, and ``pool`` beside the fits.

python benchmarks/contrasts.py [traits attributes pooling]
"""

from functools import partial

import numpy as np
from harness import IDS, finished, formula, long_data, one_row, report, run, timed

import logitchoice as lc

SAME = 1.1  # Two timings of the same work differ by this much.


def with_factor(frame):
    return frame.assign(g=np.random.default_rng(1).choice(list("abcde"), len(frame)))


def over_margeff(work, results, variable, **options):
    effects, _ = timed(partial(results.get_margeff, variables=variable), most=50)
    ours, _ = timed(partial(results.contrasts, variable, kind="ratio", **options), most=50)
    report(f"{work}: over get_margeff", f"{ours:.3g} s against {effects:.3g} s", ours / effects, at_most=SAME)


def traits():
    for name, model, outcomes, sizes in [
        ("Logit", lc.Logit, 2, (1_000, 1_000_000)),
        ("MNL", lc.MNL, 5, (1_000, 200_000)),
    ]:
        for n in sizes:
            frame = with_factor(one_row(n, 10, outcomes))
            alone = model.from_formula(f"{formula(10)} + g", frame).fit()
            crossed = model.from_formula(f"{formula(10)} + g * x0", frame).fit()
            over_margeff(f"{name}, {n:,}, a factor", alone, "g")
            over_margeff(f"{name}, {n:,}, in an interaction", crossed, "g")
            over_margeff(f"{name}, {n:,}, its 10 pairs", crossed, "g", pairs="all")
            over_margeff(f"{name}, {n:,}, a step in a number", crossed, "x0", step=1)


def attributes():
    for n in (500, 100_000):
        for sets, ragged in [("full", False), ("ragged", True)]:
            frame = with_factor(long_data(n, 1, 10, 5, ragged=ragged))
            results = lc.ConditionalLogit.from_formula(f"{formula(5)} + g", frame, **IDS).fit()
            over_margeff(f"Conditional, {n:,} x 10, {sets}, a factor", results, "g")


def pooling():
    for n, count in [(1_000, 20), (100_000, 100)]:
        models = [lc.Logit.from_formula(formula(count), one_row(n, count, seed=seed)) for seed in range(20)]
        fits = [model.fit() for model in models]
        fitting, _ = timed(lambda every=models: [finished(model.fit()) for model in every])
        ours, _ = timed(lambda every=fits: lc.pool(every).summary_frame())
        work = f"pool of 20 logits, {n:,} x {count}: over their fits"
        report(work, f"{ours:.3g} s against {fitting:.3g} s", ours / fitting, at_most=0.5)


if __name__ == "__main__":
    run({section.__name__: section for section in (traits, attributes, pooling)})
