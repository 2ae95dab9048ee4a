"""Each call that statsmodels or xlogit also has, beside theirs, on small and large data.

python benchmarks/shared_calls.py [with_statsmodels with_xlogit]
"""

import pickle
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import statsmodels.api as sm
import xlogit
from harness import IDS, PANEL, columns, formula, long_data, one_row, run, side_by_side

import logitchoice as lc

warnings.simplefilter("ignore")

# Each takes one side: its class, a fit by formula and one from arrays, and the data in both forms.
CALLS = {
    "from_formula": lambda s: s.kind.from_formula(formula(5), s.frame),
    "from_formula and fit": lambda s: s.kind.from_formula(formula(5), s.frame).fit(disp=0).bse,
    "arrays and fit": lambda s: s.kind(s.endog, s.exog).fit(disp=0).bse,
    "fit": lambda s: s.fit.model.fit(disp=0).bse,
    "robust fit": lambda s: s.fit.model.fit(disp=0, cov_type="HC0").bse,
    "clustered fit": lambda s: s.fit.model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": s.groups}).bse,
    "fit and summary": lambda s: str(s.fit.model.fit(disp=0).summary()),
    "predict on a frame": lambda s: s.fit.predict(s.frame),
    "predict on an array": lambda s: s.array_fit.predict(s.exog),
    "predict": lambda s: s.fit.predict(),
    "get_margeff": lambda s: s.fit.get_margeff().margeff_se,
    "get_margeff at the means": lambda s: s.fit.get_margeff("mean").margeff_se,
    "pred_table": lambda s: s.fit.pred_table(),
    "conf_int": lambda s: s.fit.conf_int(),
    "t_test": lambda s: s.fit.t_test(np.eye(s.params.size)[1:3]),
    "wald_test": lambda s: s.fit.wald_test(np.eye(s.params.size)[1:3], scalar=True),
    "loglike": lambda s: s.fit.model.loglike(s.params),
    "score": lambda s: s.fit.model.score(s.params),
    "hessian": lambda s: s.fit.model.hessian(s.params),
    "pickle": lambda s: pickle.loads(pickle.dumps(s.fit)),
}
BINARY_CALLS = {"get_prediction": lambda s: s.fit.get_prediction(s.frame).summary_frame()}


def side(kind, frame):
    endog, exog = frame.y.to_numpy(), np.column_stack([np.ones(len(frame)), frame[columns(5)]])
    fit, array_fit = kind.from_formula(formula(5), frame).fit(disp=0), kind(endog, exog).fit(disp=0)
    groups, params = np.arange(len(frame)) % 100, np.asarray(fit.params)
    return SimpleNamespace(
        kind=kind, frame=frame, endog=endog, exog=exog, groups=groups, fit=fit, array_fit=array_fit, params=params
    )


def with_statsmodels():
    for n in (1000, 100_000):
        for kind, peer, outcomes, more in ((lc.Logit, sm.Logit, 2, BINARY_CALLS), (lc.MNL, sm.MNLogit, 4, {})):
            ours, theirs = (side(each, one_row(n, 5, outcomes)) for each in (kind, peer))
            for name, call in {**CALLS, **more}.items():
                side_by_side(f"{kind.__name__}, {n:,} rows: {name}", partial(call, ours), partial(call, theirs))


def _beside_xlogit(frame, kind, options, peer, more):
    """Both start from the frame."""

    def ours():
        return kind.from_formula(formula(4), frame, **options).fit(disp=0)

    def arrays():
        panels = {"panels": frame.person} if more else {}
        return {"X": frame[columns(4)], "varnames": columns(4), "alts": frame.alt, "ids": frame.case, **panels}

    work = f"{kind.__name__}, {frame.case.nunique():,} cases"
    side_by_side(f"{work}: fit", ours, lambda: peer.fit(y=frame.y, verbose=0, **arrays(), **more))
    side_by_side(f"{work}: predict", partial(ours().predict, frame), lambda: peer.predict(verbose=0, **arrays()))


def with_xlogit():
    for people in (50, 5000):
        frame, random = long_data(people, 5, 4, 4, [0.8]), {**PANEL, "random": {"x0": "normal"}}
        _beside_xlogit(frame, lc.ConditionalLogit, IDS, xlogit.MultinomialLogit(), {})
        _beside_xlogit(frame, lc.MixedLogit, random, xlogit.MixedLogit(), {"randvars": {"x0": "n"}})


if __name__ == "__main__":
    run({section.__name__: section for section in (with_statsmodels, with_xlogit)})
