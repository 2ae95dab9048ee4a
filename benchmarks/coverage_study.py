"""How often the default mixed logit's 95% intervals hold the truth, over simulated samples.

python benchmarks/coverage_study.py [panel cross_section]
"""

import numpy as np
import pandas as pd
from harness import IDS, PANEL, formula, long_data, report, run

import logitchoice as lc

REPLICATIONS = 300


def study(name, frame, count, truth, **options):
    def model(data):
        return lc.MixedLogit.from_formula(formula(count), data, **options)

    source, covered, failures = model(frame), [], 0
    for seed in range(REPLICATIONS):
        results = model(frame.assign(y=source.simulate(truth, seed=seed))).fit(disp=0)
        limits, failures = results.conf_int(), failures + (not results.converged)
        covered.append((limits[0] <= truth) & (truth <= limits[1]) & results.converged)
    rates = pd.concat(covered, axis=1).mean(axis=1)
    detail = f"mean {rates.mean():.1%}, from {rates.min():.1%} to {rates.max():.1%}; {failures} not converged"
    error = np.sqrt(0.95 * 0.05 / REPLICATIONS)
    report(
        f"{name}: worst coverage, in sampling errors from 95%", detail, (rates - 0.95).abs().max() / error, at_most=3
    )


def panel():
    random = {"x0": "normal", "x1": "neg_lognormal", "x2": "triangular"}
    study("Panel", long_data(250, 8, 3, 4), 4, [0.8, -0.3, 0.5, -0.5, 0.8, 0.6, 1.8], **PANEL, random=random)


def cross_section():
    random = {"x0": "normal", "x1": "normal"}
    study("Cross-section", long_data(2500, 1, 4, 4), 4, [0.8, -0.8, 0.5, -0.5, 1.0, 0.8], **IDS, random=random)


if __name__ == "__main__":
    run({section.__name__: section for section in (panel, cross_section)})
