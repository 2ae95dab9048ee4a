"""What conditional shares with their errors cost beside the fit, on 3,000 people.

python benchmarks/conditional.py [mixed lognormal latent]
"""

from functools import partial

import numpy as np
import pandas as pd
from harness import PANEL, columns, formula, long_data, peak_bytes, report, run, timed

import logitchoice as lc

PEOPLE, TASKS, ALTS, COUNT = 3_000, 10, 4, 6


def against_the_fit(name, model, **options):
    frame = long_data(PEOPLE, TASKS, ALTS, COUNT, spreads=(0.5, 0.5, 0.5, 0.5))
    fitting, results = timed(lambda: model.from_formula(formula(COUNT), frame, **PANEL, **options).fit())
    products = pd.DataFrame(np.random.default_rng(0).normal(size=(5, COUNT)), columns=columns(COUNT))
    market = results.market(products.assign(product=list("ABCDE")))
    shares = partial(results.shares, conditional=True)
    for work, call in {
        "shares": shares,
        "a market by segment": partial(shares, market, by=market.person % 4),
        "a demand curve": partial(shares, market, at={"x1": {"A": [-1, -0.5, 0, 0.5, 1]}}),
        "evaluate": partial(results.evaluate, conditional=True),
    }.items():
        ours, _ = timed(call)
        report(f"{name}, {work}: over the fit", f"{ours:.3g} s against {fitting:.3g} s", ours / fitting, at_most=1)
    report(f"{name}, shares: megabytes at the peak", "", peak_bytes(shares) / 1e6, at_most=300)


def mixed():
    against_the_fit("Four normals", lc.MixedLogit, random=dict.fromkeys(columns(4), "normal"))


def lognormal():
    against_the_fit("With a lognormal", lc.MixedLogit, random={"x0": "normal", "x1": "neg_lognormal", "x2": "normal"})


def latent():
    against_the_fit("Three classes", lc.LatentClassLogit, n_classes=3)


if __name__ == "__main__":
    run({section.__name__: section for section in (mixed, lognormal, latent)})
