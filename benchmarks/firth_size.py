"""How often a 5% test after Firth's penalty rejects a true null, for a dummy that is rarely one.

First exactly, for two-by-two tables with rare events; then by simulation.

python benchmarks/firth_size.py [replications]
"""

import sys
import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import binom, norm

import logitchoice as lc

PEOPLE, TASKS, STRATA = 100, 6, 10
CLUSTERED = {
    "cluster": {"cov_type": "cluster", "groups": "person"},
    "survey": {"cov_type": "cluster", "groups": "person", "strata": "stratum"},
}
COVARIANCES = {name: {"cov_type": name} for name in ("nonrobust", "opg", "HC0", "HC1")} | CLUSTERED

# The exposed, all cases, and the rate of events.
TABLES = [(15, 1000, 0.01), (10, 5010, 0.001), (10, 600, 0.01), (50, 5000, 0.002), (4, 600, 0.03), (30, 1000, 0.01)]
TABLES += [(8, 300, 0.05), (100, 1000, 0.03)]


@dataclass(frozen=True)
class Study:
    model: str
    cases: int  # in which the dummy is one
    together: bool = False  # whether those are all the cases of a few people, or one each of several
    constant: float = 0.0
    spread: float = 0.0  # of a person's own constant
    weighted: bool = False

    @property
    def covariances(self):
        """Those that are valid for such data."""
        if self.spread:
            return CLUSTERED
        return {name: COVARIANCES[name] for name in list(COVARIANCES)[1 if self.weighted else 0 :]}


STUDIES = {
    "Logit, 5 cases, even odds": Study("Logit", 5),
    "Logit, 4 cases, 3% events": Study("Logit", 4, constant=-3.6),
    "Logit, 20 cases, 10% events": Study("Logit", 20, constant=-2.2),
    "Logit, 60 cases, 5% events": Study("Logit", 60, constant=-3),
    "Logit, 10 cases, unequal weights": Study("Logit", 10, constant=-1, weighted=True),
    "Logit, one person": Study("Logit", 6, together=True),
    "Logit, 2 people, correlated": Study("Logit", 12, together=True, spread=1.5),
    "Logit, 5 people, correlated": Study("Logit", 30, together=True, spread=1.5),
    "Logit, 50 people, correlated": Study("Logit", 300, together=True, spread=1.5),
    "MNL, 8 cases": Study("MNL", 8, constant=-1),
    "MNL, 3 people, correlated, weights": Study("MNL", 18, together=True, spread=1.5, weighted=True),
    "ConditionalLogit, 6 cases": Study("ConditionalLogit", 6),
    "ConditionalLogit, 3 people, correlated": Study("ConditionalLogit", 18, together=True, spread=1.5),
}


def rejects(results, name):
    # The same as results.pvalues[name], without profiling the other parameters.
    return bool(results.t_test(1.0 * (results.params.index == name)).pvalue < 0.05)


def exact_sizes(exposed, cases, rate):
    """Over every table but those with a chance below one in a million."""
    sizes, others = 0, cases - exposed
    chances = [binom.pmf(np.arange(min(count, 100) + 1), count, rate) for count in (exposed, others)]
    for (a, first), (b, second) in product(*map(enumerate, chances)):
        if first * second < 1e-6:
            continue
        table = pd.DataFrame({"rare": [1, 1, 0, 0], "y": [1, 0, 1, 0], "n": [a, exposed - a, b, others - b]})
        results = lc.Logit.from_formula("y ~ rare", table, freq_weights="n").fit(penalty="firth")
        rejected = {"Wald": abs(results.params["rare"]) > norm.isf(0.025) * results.bse["rare"]}
        for name in ("nonrobust", "opg", "HC0"):
            rejected[name] = rejects(results.get_robustcov_results(name), "rare")
        sizes += first * second * pd.Series(rejected)
    return sizes


def fit(study, rng):
    """A fit on data in which ``rare`` has no effect, and the name of its coefficient."""
    person, task = np.divmod(np.arange(PEOPLE * TASKS), TASKS)
    rare = (person * TASKS + task if study.together else task * PEOPLE + person) < study.cases
    frame = pd.DataFrame({"person": person, "stratum": person % STRATA, "rare": rare * 1.0})
    frame["x"], frame["w"] = rng.normal(size=len(frame)), rng.lognormal(size=PEOPLE)[person]
    utilities = rng.gumbel(size=(len(frame), 2 if study.model == "Logit" else 3))
    utilities[:, 1] += study.constant + 0.5 * frame.x + study.spread * rng.normal(size=PEOPLE)[person]
    frame["y"] = utilities.argmax(axis=1)
    options = {"weights": "w"} if study.weighted else {}
    if study.model != "ConditionalLogit":
        model = getattr(lc, study.model).from_formula("y ~ x + rare", frame, **options)
        return model.fit(penalty="firth"), "rare" if study.model == "Logit" else "rare:1"
    long = frame.loc[frame.index.repeat(3)].reset_index(names="case").assign(alt=np.tile([0, 1, 2], len(frame)))
    long = long.assign(y=long.y == long.alt, rare=long.rare * (long.alt == 1))
    model = lc.ConditionalLogit.from_formula("y ~ rare | x", long, case="case", alt="alt", **options)
    return model.fit(penalty="firth"), "rare"


def rejections(study, replications):
    rng, rejected = np.random.default_rng(0), []
    for _ in range(replications):
        results, name = fit(study, rng)
        tests = {title: results.get_robustcov_results(**each) for title, each in study.covariances.items()}
        rejected.append({title: rejects(each, name) for title, each in tests.items()})
    return pd.DataFrame(rejected).mean()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    count = int(sys.argv[1]) if sys.argv[1:] else 300
    print("| Exposed, of all cases | Events | Wald | nonrobust | opg | HC0 |")
    for exposed, cases, rate in TABLES:
        sizes = " | ".join(f"{size:.1%}" for size in exact_sizes(exposed, cases, rate))
        print(f"| {exposed} of {cases:,} | {rate:.1%} | {sizes} |", flush=True)
    print("\n| Model, and where the dummy is one |", " | ".join(COVARIANCES), "|")
    for title, study in STUDIES.items():
        rates = rejections(study, count)
        print(f"| {title} |", " | ".join(f"{rates[n]:.1%}" if n in rates else "" for n in COVARIANCES), "|", flush=True)
