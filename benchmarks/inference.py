"""What the bootstrap, two-way clusters and profile intervals cost.

python benchmarks/inference.py [bootstrap two_way profiles]
"""

from functools import partial

import numpy as np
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


def in_fits(work, build, then, goal):
    """The time from the data to some inference, in plain fits."""
    plain, _ = timed(lambda: finished(build().fit()))
    ours, _ = timed(lambda: then(build()))
    report(work, f"{ours:.3g} s against {plain:.3g} s", ours / plain, at_most=goal)


def models():
    for count in (5, 20, 60):
        frame = one_row(100_000, count).assign(firm=lambda frame: frame.index % 500)
        yield f"Logit, 100,000 x {count}", partial(lc.Logit.from_formula, formula(count), frame)
    yield "Logit, 1,000 x 10", partial(lc.Logit.from_formula, formula(10), one_row(1_000, 10))
    yield "MNL, 100,000 x 10 x 4", partial(lc.MNL.from_formula, formula(10), one_row(100_000, 10, 4))
    long = long_data(25_000, 1, 4, 10)
    yield "Conditional, 25,000 x 4 x 10", partial(lc.ConditionalLogit.from_formula, formula(10), long, **IDS)
    panel, random = electricity_like(), dict.fromkeys(columns(6), "normal")
    yield "Two classes, 361 x 12 x 4", partial(lc.LatentClassLogit.from_formula, formula(6), panel, **PANEL)
    yield "Six normals, the same", partial(lc.MixedLogit.from_formula, formula(6), panel, **PANEL, random=random)


def bootstrap():
    for work, build in models():
        in_fits(f"{work}: 500 replicates", build, lambda model: model.fit(cov_type="bootstrap"), 200)
        if work.startswith("Logit, 100,000"):
            options = {"cov_type": "bootstrap", "cov_kwds": {"groups": "firm"}}
            in_fits(f"{work}: 500 replicates of 500 clusters", build, lambda model, o=options: model.fit(**o), 200)


def profiles():
    for work, build in models():
        size = len(build().exog_names)
        in_fits(f"{work}: profile intervals", build, lambda model: model.fit().conf_int(method="profile"), 4 * size)


def two_way():
    for n in (2_000, 1_000_000):
        rng = np.random.default_rng(0)
        frame = one_row(n, 10).assign(firm=rng.integers(0, n // 20, n), year=rng.integers(0, 50, n))
        options = {"cov_type": "cluster", "cov_kwds": {"groups": frame[["firm", "year"]].to_numpy()}, "disp": 0}
        race(
            f"Logit, {n:,} x 10, two-way clusters, against statsmodels",
            lambda f=frame, o=options: finished(lc.Logit.from_formula(formula(10), f).fit(**o)),
            lambda f=frame, o=options: finished(smf.logit(formula(10), f).fit(**o)),
            2,
        )


if __name__ == "__main__":
    lc.set_config(progress=False)
    run({section.__name__: section for section in (bootstrap, two_way, profiles)})
