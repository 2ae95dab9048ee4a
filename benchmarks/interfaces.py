"""Every public call, on many shapes of data, and on ten times as much.

python benchmarks/interfaces.py [calls reshape derived predict scale imports correlated]
"""

import compileall
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import IDS, PANEL, columns, formula, long_data, one_row, peak_bytes, race, report, run, timed

import logitchoice as lc

warnings.simplefilter("ignore")


def with_text(n, levels):
    names = np.array([f"level {number}" for number in range(levels)])
    return one_row(n, 4).assign(text=names[np.random.default_rng(1).integers(0, levels, n)])


def with_brands(cases):
    return long_data(cases, 1, 5, 4).assign(brand=with_text(5 * cases, 500).text)


def normals(count):
    return dict.fromkeys(columns(count), "normal")


# Each gives a model class, formula, frame and options, at a size of 1 or 10.
SHAPES = {
    "1,000 rows": lambda size: (lc.MNL, formula(5), one_row(1000 * size, 5, 4), {}),
    "text, 5 levels": lambda size: (lc.Logit, formula(4) + " + text", with_text(100_000 * size, 5), {}),
    "text, 500 levels": lambda size: (lc.Logit, formula(4) + " + text", with_text(20_000 * size, 500), {}),
    "attribute, 500 levels": lambda size: (
        lc.ConditionalLogit,
        formula(4) + " + brand",
        with_brands(10_000 * size),
        IDS,
    ),
    "200 constants": lambda size: (lc.ConditionalLogit, formula(3) + " | 1", long_data(3000 * size, 1, 200, 3), IDS),
    "very ragged": lambda size: (
        lc.ConditionalLogit,
        formula(5) + " | 1",
        long_data(10_000 * size, 1, 60, 5, ragged=True),
        IDS,
    ),
    "nested": lambda size: (
        lc.NestedLogit,
        formula(5) + " | 1",
        long_data(10_000 * size, 1, 6, 5),
        {**IDS, "nests": {"a": [0, 1, 2], "b": [3, 4, 5]}},
    ),
    "latent": lambda size: (lc.LatentClassLogit, formula(5), long_data(1000 * size, 8, 3, 5, [1, 1]), PANEL),
    "10,000 people": lambda size: (
        lc.MixedLogit,
        formula(5),
        long_data(1000 * size, 8, 3, 5, [0, 0.7, 0.7]),
        {**PANEL, "random": {"x1": "normal", "x2": "normal"}},
    ),
    "20 correlated": lambda size: (
        lc.MixedLogit,
        formula(20),
        long_data(300 * size, 30, 4, 20, [0.5] * 20),
        {**PANEL, "random": normals(20), "correlated": True},
    ),
}


def calls_on(results, frame, options, folder):
    model, kind, long = results.model, type(results.model), "case" in options
    scenario, groups = frame.assign(x1=frame.x1 + 0.1), (frame.person if long else frame.index.to_series()) % 997
    calls = {
        **{name: lambda name=name: getattr(model, name)(results.params) for name in ("loglike", "score", "hessian")},
        **{name: lambda name=name: results.get_robustcov_results(name) for name in ("opg", "HC1")},
        "cluster": lambda: results.get_robustcov_results("cluster", groups=groups),
        "summary": lambda: str(results.summary()),
        "compare": lambda: lc.compare([results, results]).to_latex(),
        "predict": lambda: results.predict(scenario),
        "get_prediction": lambda: results.get_prediction().summary_frame(),
        "simulate": lambda: results.simulate(seed=0),
        "evaluate": lambda: results.evaluate(frame),
        "pred_table": results.pred_table,
        "logsum": results.logsum,
        "residuals": lambda: results.resid_pearson,
        "wald_test_terms": results.wald_test_terms,
        "delta_method": lambda: results.delta_method(lambda params: params.iloc[0] / params.iloc[1]).bse,
        "shares": lambda: results.shares(scenario).bse,
        "get_margeff": lambda: results.get_margeff(variables=None if "text" in frame else "x0").bse,
        "elasticities": lambda: results.elasticities("x0").bse,
        "wtp": lambda: results.wtp("x3" if "x3" in frame else "x1", variables="x2").bse,
        "odds_ratios": lambda: results.odds_ratios().bse,
        "save": lambda: results.save(folder / "fit"),
        "load": lambda: lc.load(folder / "fit"),
        "pickle": lambda: pickle.loads(pickle.dumps(results)),
    }
    if long:
        calls["diversion_ratios"] = lambda: results.diversion_ratios("x0").bse
    if long and "random" not in options and kind is not lc.LatentClassLogit:
        calls["consumer_surplus"] = lambda: results.consumer_surplus(scenario, "x1").bse
    if kind is lc.ConditionalLogit or kind is lc.MNL:
        calls["iia_test"] = lambda: results.iia_test([1])
    if "random" in options:
        calls["random_summary"] = results.random_summary
    if "panel" in options:
        calls["individual_params"] = results.individual_params
        calls["conditional predict"] = lambda: results.predict(conditional=True)
    return calls


def measured(shape, size):
    """Each call's seconds, and the megabytes that it adds at its peak."""
    kind, text, frame, options = SHAPES[shape](size)
    model, last = kind.from_formula(text, frame, **options), {}
    costs = {"build": cost(lambda: kind.from_formula(text, frame, **options))}
    costs["fit"] = cost(lambda: last.update(results=model.fit(disp=0)))
    with tempfile.TemporaryDirectory() as folder:
        costs |= {name: cost(call) for name, call in calls_on(last["results"], frame, options, Path(folder)).items()}
    return pd.DataFrame(costs, ["seconds", "MB"]).T


def cost(call):
    """A long call is made once: tracing its memory adds little to its time."""
    start = time.perf_counter()
    megabytes = peak_bytes(call) / 1e6
    seconds = time.perf_counter() - start
    return seconds if seconds > 15 else timed(call, 0.5, 3)[0], megabytes


def calls(shapes=tuple(SHAPES)[:-1]):
    for shape in shapes:
        small, large = measured(shape, 1), measured(shape, 10)
        print(pd.concat({"x1": small, "x10": large}, axis=1).rename_axis(shape).round(3).to_string(), flush=True)
        # Below these floors, noise and the size of a block decide the ratio.
        for unit, floor in (("seconds", 0.01), ("MB", 1)):
            growth = large[unit] / small[unit].clip(floor)
            report(f"{shape}: worst growth in {unit} for ten times the data", growth.idxmax(), growth.max(), at_most=15)
        build_and_pass = large.seconds["build"] + large.seconds["score"]
        report(
            f"{shape}: building and one pass, over predict", "", build_and_pass / large.seconds["predict"], at_least=1
        )


def correlated():
    """It takes about half an hour."""
    calls(["20 correlated"])


def reshape():
    wide = [
        pd.DataFrame(np.ones((n, 20)), columns=[f"{x}_{alt}" for x in columns(4) for alt in range(5)])
        for n in (50_000, 500_000)
    ]
    small, large = (
        timed(lambda f=frame: lc.to_long(f, alternatives=range(5), varying=columns(4)))[0] for frame in wide
    )
    report(
        "to_long: growth in time for ten times the data", f"{large:.3g} s for 500,000 cases", large / small, at_most=15
    )


MILLION_ROWS = {
    "Logit": lambda: (lc.Logit, formula(20), one_row(1_000_000, 20), {}),
    "MNL": lambda: (lc.MNL, formula(10), one_row(1_000_000, 10, 8), {}),
    "Conditional": lambda: (lc.ConditionalLogit, formula(10), long_data(100_000, 1, 10, 10), IDS),
}


def derived():
    for name, make in MILLION_ROWS.items():
        kind, text, frame, options = make()

        def fit(kind=kind, text=text, frame=frame, options=options):
            return kind.from_formula(text, frame, **options).fit(disp=0)

        (fit_time, r), fit_memory, new = timed(fit), peak_bytes(fit), frame.assign(x1=frame.x1 + 0.1)
        wanted = {
            "shares": lambda r=r, new=new, old=frame: r.shares(new, old),
            "get_margeff, every variable": r.get_margeff,
            "get_margeff at the means": lambda r=r: r.get_margeff("mean"),
            "elasticities": lambda r=r: r.elasticities("x0"),
            "wtp": lambda r=r: r.wtp("x1"),
            "get_prediction": r.get_prediction,
            "evaluate": lambda r=r, f=frame: r.evaluate(f),
        }
        if options:
            wanted["diversion_ratios"] = lambda r=r: r.diversion_ratios("x0")
            wanted["consumer_surplus"] = lambda r=r, new=new: r.consumer_surplus(new, "x1")
            wanted["iia_test"] = lambda r=r: r.iia_test([1])
        for label, call in wanted.items():
            report(f"{name}, 1M rows: {label}, time over the fit's", "", timed(call, 1.5)[0] / fit_time, at_most=5)
            report(f"{name}, 1M rows: {label}, memory over the fit's", "", peak_bytes(call) / fit_memory, at_most=2)


def predict():
    for name, make in MILLION_ROWS.items():
        kind, text, frame, options = make()
        results = kind.from_formula(text, frame, **options).fit(disp=0)

        def build_and_pass(kind=kind, text=text, frame=frame, options=options, params=results.params):
            kind.from_formula(text, frame, **options).score(params)

        race(
            f"{name}, 1M rows: predict, against building and one pass",
            lambda r=results, f=frame: (r.predict(f), None)[1],
            build_and_pass,
            1,
        )


def scale():
    frame = long_data(1_000_000, 1, 10, 10).drop(columns="person")
    peak = peak_bytes(lambda: lc.ConditionalLogit.from_formula(formula(10), frame, **IDS).fit(disp=0))
    report(
        "Conditional, 1M x 10 x 10: peak memory over the columns used", "", peak / frame.memory_usage().sum(), at_most=3
    )
    models = {"Conditional, 1M cases": lc.ConditionalLogit.from_formula(formula(10), frame, **IDS)}
    models["Logit, 3M rows"] = lc.Logit.from_formula(formula(20), one_row(3_000_000, 20))
    models["MNL, 1M rows"] = lc.MNL.from_formula(formula(10), one_row(1_000_000, 10, 8))
    models["Mixed, 10,000 people"] = lc.MixedLogit.from_formula(
        formula(6), long_data(10_000, 10, 4, 6, [0.7] * 4), **PANEL, random=normals(4)
    )
    for name, model in models.items():
        one, two = (timed(lambda m=model, n=threads: m.fit(disp=0, n_jobs=n), 8)[0] for threads in (1, 2))
        report(f"{name}: two threads against one", f"{two:.3g} s against {one:.3g} s", one / two, at_least=1.6)


def imports():
    compileall.compile_dir(Path(lc.__file__).parent, quiet=1)  # as an installer does
    needed = "import statsmodels.base.model, statsmodels.stats.contrast"
    script = (
        f"import time; {needed}; start = time.perf_counter(); import logitchoice; print(time.perf_counter() - start)"
    )
    extra = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
    report("import logitchoice: seconds beyond statsmodels", "", extra, at_most=0.1)


if __name__ == "__main__":
    run({section.__name__: section for section in (calls, reshape, derived, predict, scale, imports, correlated)})
