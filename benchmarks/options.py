"""What ``constraints`` and ``scale`` cost, on each model, and beside statsmodels.

python benchmarks/options.py [constraints scale]
"""

from functools import partial

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from harness import (
    IDS,
    PANEL,
    columns,
    electricity_like,
    finished,
    formula,
    long_data,
    one_row,
    race,
    report,
    run,
    timed,
)

import logitchoice as lc

NESTS = {"a": [0, 1, 2], "b": [3, 4, 5], "c": [6, 7, 8, 9]}


def models():
    """Each work's name, its data, how to build its model, and a constraint on it."""
    long, panel = long_data(100_000, 1, 10, 10), electricity_like()
    long["y"] = lc.NestedLogit.from_formula(formula(10), long, **IDS, nests=NESTS).simulate(
        [0.4, -0.4] * 5 + [0.7] * 3, seed=0
    )
    random = dict.fromkeys(columns(6), "normal")
    return [
        ("Logit, 1M x 20", one_row(1_000_000, 20), partial(lc.Logit.from_formula, formula(20)), "x0 = x1"),
        ("MNL, 200,000 x 10 x 8", one_row(200_000, 10, 8), partial(lc.MNL.from_formula, formula(10)), "x0:1 = x0:2"),
        (
            "Conditional, 100,000 x 10 x 10",
            long,
            partial(lc.ConditionalLogit.from_formula, formula(10), **IDS),
            "x0 = x2",
        ),
        ("Nested, the same", long, partial(lc.NestedLogit.from_formula, formula(10), **IDS, nests=NESTS), "x0 = x2"),
        ("Two classes, 361 x 12 x 4", panel, partial(lc.LatentClassLogit.from_formula, formula(6), **PANEL), "x4 = x5"),
        (
            "Six normals, the same",
            panel,
            partial(lc.MixedLogit.from_formula, formula(6), **PANEL, random=random),
            "x4 = x5",
        ),
    ]


def over_plain(work, build, frame, goal, **option):
    plain, _ = timed(lambda: finished(build(frame).fit()))
    ours, _ = timed(lambda: finished(build(frame, **option).fit()))
    report(f"{work}: {next(iter(option))} over none", f"{ours:.3g} s against {plain:.3g} s", ours / plain, at_most=goal)


def constraints():
    for work, frame, build, constraint in models():
        over_plain(work, build, frame, 1.5, constraints=constraint)
    for n in (1_000, 1_000_000):
        frame = one_row(n, 20)
        race(
            f"Logit, {n:,} x 20, against GLM.fit_constrained",
            lambda f=frame: finished(lc.Logit.from_formula(formula(20), f, constraints="x0 = x1").fit()),
            lambda f=frame: finished(smf.glm(formula(20), f, family=sm.families.Binomial()).fit_constrained("x0 = x1")),
            2,
        )


def scale():
    for work, frame, build, _ in models():
        cases = frame.case if "case" in frame else frame.index
        frame = frame.assign(z=np.random.default_rng(1).normal(size=cases.max() + 1)[cases])
        over_plain(work, build, frame, 5, scale="z")


if __name__ == "__main__":
    run({section.__name__: section for section in (constraints, scale)})
