"""Fits beside the peers, from DataFrame to standard errors, in one run.

python benchmarks/peers.py [logit mnl conditional mixed latent nested small effects]
"""

import contextlib
import io
import warnings
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xlogit
from harness import (
    IDS,
    PANEL,
    columns,
    electricity_like,
    finished,
    formula,
    long_data,
    one_row,
    peak_bytes,
    race,
    report,
    run,
    timed,
)
from sklearn.linear_model import LogisticRegression

import logitchoice as lc

warnings.simplefilter("ignore")


def memory(work, fit, used):
    report(
        f"{work}: peak memory over the columns used",
        "",
        peak_bytes(fit) / used.memory_usage(index=False).sum(),
        at_most=3,
    )


def logit():
    for n, count in ((1_000_000, 20), (300_000, 50), (3_000_000, 5)):
        frame, work = one_row(n, count), f"Logit, {n:,} x {count}"
        exog, endog = np.ascontiguousarray(frame[columns(count)]), frame.y.to_numpy()
        with_constant = np.column_stack([np.ones(n), exog])

        def by_formula(frame=frame, count=count):
            return finished(lc.Logit.from_formula(formula(count), frame).fit(disp=0))

        def by_arrays(endog=endog, exog=with_constant):
            return finished(lc.Logit(endog, exog).fit(disp=0))

        race(
            f"{work}, against statsmodels",
            by_formula,
            lambda f=frame, k=count: finished(smf.logit(formula(k), f).fit(disp=0)),
            3,
        )
        solvers = {
            name: LogisticRegression(C=np.inf, tol=1e-8, solver=name)
            for name in ("lbfgs", "newton-cholesky", "newton-cg")
        }
        times = {name: timed(lambda m=model, x=exog, y=endog: m.fit(x, y))[0] for name, model in solvers.items()}
        best, (ours, llf) = min(times, key=times.get), timed(by_arrays)
        assert np.isclose(llf, solvers[best].predict_log_proba(exog)[np.arange(n), endog].sum())
        report(
            f"{work}, arrays, against scikit-learn",
            f"{ours:.3g} s against {times[best]:.3g} s ({best})",
            times[best] / ours,
            at_least=2,
        )
        memory(work, by_formula, frame)
        memory(f"{work}, arrays", by_arrays, frame)


def mnl():
    for n, count, outcomes in ((200_000, 10, 8), (500_000, 5, 4), (50_000, 20, 15)):
        frame, work = one_row(n, count, outcomes), f"MNL, {n:,} x {count}, {outcomes} outcomes"

        def ours(frame=frame, count=count):
            return finished(lc.MNL.from_formula(formula(count), frame).fit(disp=0))

        race(
            f"{work}, against statsmodels",
            ours,
            lambda f=frame, k=count: finished(smf.mnlogit(formula(k), f).fit(disp=0)),
            12,
        )
        memory(work, ours, frame)


def by_xlogit(model, frame, count, **options):
    names = columns(count)
    model.fit(X=frame[names], y=frame.y, varnames=names, alts=frame.alt, ids=frame.case, verbose=0, **options)
    return model


def conditional():
    for cases, alts, count in ((100_000, 10, 10), (300_000, 3, 6), (20_000, 40, 15)):
        frame, work = (
            long_data(cases, 1, alts, count).drop(columns="person"),
            f"Conditional, {cases:,} x {alts} x {count}",
        )

        def ours(frame=frame, count=count):
            return finished(lc.ConditionalLogit.from_formula(formula(count), frame, **IDS).fit(disp=0))

        race(
            f"{work}, against xlogit",
            ours,
            lambda f=frame, k=count: by_xlogit(xlogit.MultinomialLogit(), f, k).loglikelihood,
            10,
        )
        memory(work, ours, frame)


def mixed_model(frame, random, ids, **options):
    return lc.MixedLogit.from_formula(
        formula(6), frame, **ids, random=dict.fromkeys(columns(random), "normal"), **options
    )


def mixed():
    works = [
        ("panel, 361 x 12 x 4, 6 normals", electricity_like(), 6, PANEL, 16_384, 40),
        ("cross-section, 10,000 x 4, 3 normals", long_data(10_000, 1, 4, 6, [0.8] * 3), 3, IDS, 2_048, 20),
    ]
    for work, frame, random, ids, exact_draws, goal in works:
        options = {"randvars": dict.fromkeys(columns(random), "n"), "panels": frame.person if "panel" in ids else None}
        our_time, ours = timed(lambda f=frame, r=random, i=ids: mixed_model(f, r, i).fit(disp=0))
        their_time, theirs = timed(lambda f=frame, o=options: by_xlogit(xlogit.MixedLogit(), f, 6, **o))
        report(
            f"Mixed {work}, against xlogit",
            f"{our_time:.3g} s against {their_time:.3g} s",
            their_time / our_time,
            at_least=goal,
        )
        exact = mixed_model(frame, random, ids, draws=exact_draws, seed=1).fit(ours.params, disp=0)
        their_params = np.where(np.arange(len(theirs.coeff_)) < 6, theirs.coeff_, np.abs(theirs.coeff_))
        for name, llf, params, errors in (
            ("ours", ours.llf, ours.params, ours.bse),
            ("xlogit", theirs.loglikelihood, their_params, theirs.stderr),
        ):
            print(
                f"     {name}, from the exact answer: log-likelihood {llf - exact.llf:+.2f}, worst parameter "
                f"{((params - exact.params) / exact.bse).abs().max():.3f} SE, "
                f"worst SE {(errors / exact.bse - 1).abs().max():.1%}"
            )
    peak = peak_bytes(lambda: mixed_model(electricity_like(), 6, PANEL, draws=10_000).fit(disp=0))
    report("Mixed panel at 10,000 draws: working memory in MB", "", peak / 1e6, at_most=300)


def latent():
    frame = electricity_like()
    plain, _ = timed(lambda: finished(lc.ConditionalLogit.from_formula(formula(6), frame, **IDS).fit()))
    classes, _ = timed(lambda: finished(lc.LatentClassLogit.from_formula(formula(6), frame, **PANEL).fit()))
    report(
        "Two classes with all starts, over the conditional fit",
        f"{classes:.3g} s against {plain:.3g} s",
        classes / plain,
        at_most=100,
    )


def by_larch(frame, nests):
    import larch

    indexed = frame.assign(alt=frame.alt + 1).drop(columns="person").set_index(["case", "alt"])
    model = larch.Model(larch.Dataset.construct.from_idca(indexed), compute_engine="numba")
    model.utility_ca = sum(larch.P(name) * larch.X(name) for name in columns(10))
    model.choice_ca_var, model.availability_any = "y", True
    for name, members in nests.items():
        model.graph.new_node(parameter=f"mu_{name}", children=[member + 1 for member in members], name=name)
    model.set_cap(20)
    with contextlib.redirect_stdout(io.StringIO()):
        found = model.maximize_loglike(method="bhhh", quiet=True)
        model.calculate_parameter_covariance()
    return found.loglike


def nested():
    frame, nests = long_data(100_000, 1, 10, 10), {"a": [0, 1, 2], "b": [3, 4, 5], "c": [6, 7, 8, 9]}

    def model():
        return lc.NestedLogit.from_formula(formula(10), frame, **IDS, nests=nests)

    frame["y"] = model().simulate([0.4, -0.4] * 5 + [0.5, 0.7, 0.8], seed=0)
    plain, _ = timed(lambda: finished(lc.ConditionalLogit.from_formula(formula(10), frame, **IDS).fit()))
    ours, _ = timed(lambda: finished(model().fit(disp=0)))
    report(
        "Nested, 100,000 x 10 x 10, over the conditional fit",
        f"{ours:.3g} s against {plain:.3g} s",
        ours / plain,
        at_most=4,
    )
    by_larch(frame[frame.case < 500], nests)  # Its first call compiles.
    race("Nested, against larch", lambda: finished(model().fit(disp=0)), partial(by_larch, frame, nests), 5)


def small():
    frame, party = sm.datasets.anes96.load_pandas().data, "PID ~ logpopul + selfLR + age + educ + income"
    race(
        "MNL on anes96, against statsmodels",
        lambda: finished(lc.MNL.from_formula(party, frame).fit()),
        lambda: finished(smf.mnlogit(party, frame).fit(disp=0)),
        2,
    )
    rng, factors = np.random.default_rng(0), formula(5) + " + text + C(code)"
    big = one_row(300_000, 5).assign(
        text=pd.Series(rng.choice(list("abcde"), 300_000)) + "_land", code=rng.integers(0, 8, 300_000)
    )
    race(
        "Logit, 300,000 rows, two factors, against statsmodels",
        lambda: finished(lc.Logit.from_formula(factors, big).fit()),
        lambda: finished(smf.logit(factors, big).fit(disp=0)),
        5,
    )


def effects():
    frame = one_row(20_000, 10, 5)
    ours, theirs = lc.MNL.from_formula(formula(10), frame).fit(), smf.mnlogit(formula(10), frame).fit(disp=0)
    (our_time, found), (their_time, expected) = (
        timed(lambda: ours.get_margeff().bse),
        timed(lambda: theirs.get_margeff().margeff_se),
    )
    assert np.allclose(found, expected, rtol=1e-5)
    report(
        "get_margeff, MNL, 20,000 x 10, 5 outcomes, against statsmodels",
        f"{our_time:.3g} s against {their_time:.3g} s",
        their_time / our_time,
        at_least=10,
    )


if __name__ == "__main__":
    run({section.__name__: section for section in (logit, mnl, conditional, mixed, latent, nested, small, effects)})
