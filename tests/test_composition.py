"""The pieces combine, a fit changes nothing, and the settings govern every call."""

import dataclasses
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import logitchoice as lc
from logitchoice import parallel, progress
from logitchoice.estimation.parameters import Role
from logitchoice.likelihoods import block
from logitchoice.pieces.nests import NestedRule
from tests import data
from tests.data import NESTS, PANEL
from tests.helpers import close, delta_errors, derivative, nested_probabilities, same_fit


class PlainRule(lc.ChoiceRule):
    """The logit once more, but with nothing declared."""

    def log_probabilities(self, utilities, alternatives, params):
        return special.log_softmax(utilities, axis=0)


class WithLogsum(PlainRule):
    def logsum(self, utilities, alternatives, params):
        return special.logsumexp(utilities, axis=0)


def with_rule(preset, rule):
    return type("Own", (preset,), {"make_rule": lambda self, design, options: rule(design)})


class PlainLogit(lc.ConditionalLogit):
    def make_rule(self, design, options):
        return PlainRule()


@pytest.mark.parametrize("kind", ["logit", "mnl", "aggregate", "scaled", "wtp", "latent"])
def test_a_rule_of_log_probabilities_alone_gives_everything(kind):
    preset, formula, _, options = data.MODELS[kind]
    frame, expected = data.frame(kind), data.fitted(kind)
    model = with_rule(preset, lambda _: WithLogsum()).from_formula(formula, frame, **options)
    results = model.fit(**({"start_params": expected.params * 0.9} if kind == "latent" else {}))
    same_fit(results, expected, 1e-5)
    close(results.get_robustcov_results("HC0").bse, expected.get_robustcov_results("HC0").bse, 1e-5)
    close(results.get_margeff().summary_frame(), expected.get_margeff().summary_frame(), 1e-4, 1e-6)
    close(results.get_prediction().se, expected.get_prediction().se, 1e-5)
    assert results.simulate(seed=0).equals(expected.simulate(seed=0))
    if "case" in frame:
        ours, theirs = (fit.consumer_surplus(frame.assign(time=0), "cost") for fit in (results, expected))
        close(ours.summary_frame(), theirs.summary_frame(), 1e-5)


def test_a_model_refuses_what_its_rule_cannot_give(tmp_path):
    frame = data.frame("conditional")
    model = PlainLogit.from_formula("chosen ~ cost + time | 1", frame, **data.IDS)
    results = model.fit()
    for call, message in [
        (results.logsum, "PlainRule defines no expected maximum utility"),
        (lambda: results.consumer_surplus(frame, "cost"), "PlainRule defines no"),
        (lambda: model.fit(penalty="firth"), "firth"),
        (lambda: results.iia_test("a"), "plain"),
        (lambda: results.save(tmp_path / "fit.json"), "PlainLogit has pieces of your own"),
        (lambda: data.fitted("nested").lr_test(results), "different cases"),
    ]:
        with pytest.raises(lc.LogitChoiceError, match=message):
            call()
    restored = pickle.loads(pickle.dumps(results))
    assert type(restored.model) is PlainLogit and isinstance(restored.model.problem.chooser.rule, PlainRule)


class Tremble(lc.ChoiceRule):
    start = {"tremble": -2.0}

    def log_probabilities(self, utilities, alternatives, params):
        careless = special.expit(params[0])
        return np.log((1 - careless) * special.softmax(utilities, axis=0) + careless / len(utilities))


class Link(lc.ChoiceRule):
    def __init__(self, name):
        self.name = name

    def log_probabilities(self, utilities, alternatives, params):
        gap = utilities[1] - utilities[0]
        return getattr(stats, self.name).logcdf([-gap, gap])


def test_what_holds_for_the_logit_alone_is_not_given_for_a_probit():
    def fit(formula, link):
        return with_rule(lc.Logit, lambda _: Link(link)).from_formula(formula, data.people()).fit()

    large, small = fit("y ~ x + z", "norm"), fit("y ~ x", "norm")
    theirs = [sm.Probit.from_formula(formula, data.people()).fit(disp=0) for formula in ("y ~ x + z", "y ~ x")]
    close(large.lr_test(small).statistic, 2 * (theirs[0].llf - theirs[1].llf))
    for other in (lc.Logit.from_formula("y ~ x", data.people()).fit(), fit("y ~ x", "cauchy")):
        with pytest.raises(lc.LogitChoiceError, match="not nested"):
            large.lr_test(other)
    with pytest.raises(lc.LogitChoiceError, match="no log odds ratio"):
        large.odds_ratios()
    assert np.isnan(large.llr_pvalue)
    assert f"{theirs[0].wald_test('x = 0, z = 0', scalar=True).statistic:.2f}" in str(large.summary())


@pytest.mark.parametrize("slip, message", [
    (lambda u: np.log(0.95 * special.softmax(u, axis=0) + 0.05), "add up to 1.1"),
    (lambda u: special.softmax(u, axis=0), "add up to"),
    (lambda u: special.log_softmax(u, axis=1), "add up to"),
    (lambda u: special.log_softmax(u, axis=0).T, "shape"),
    (lambda u: None, "shape"),
    (lambda u: special.log_softmax(u**3, axis=0), "differences"),
])  # fmt: skip
def test_a_slip_in_a_rule_is_named(slip, message):
    rule = type("Slip", (lc.ChoiceRule,), {"log_probabilities": lambda self, utilities, *_: slip(utilities)})
    model = with_rule(lc.ConditionalLogit, lambda _: rule()).from_formula("chosen ~ cost", data.choices(), **data.IDS)
    with pytest.raises(lc.LogitChoiceError, match=f"Slip.log_probabilities must .*{message}"):
        model.fit()
    with pytest.raises(TypeError, match="make_rule must return an instance"):
        with_rule(lc.ConditionalLogit, lambda _: rule).from_formula("chosen ~ cost", data.choices(), **data.IDS)


def test_draws_are_placed_under_a_rule_that_is_not_log_concave():
    frame = data.choices(30, 6, spread=1.0)
    options = {**PANEL, "random": {"cost": "normal"}, "draws": 256}
    model = with_rule(lc.MixedLogit, lambda _: Tremble()).from_formula("chosen ~ cost", frame, **options)
    # With the wrong sign, most choices are put down to the tremble, where its log-likelihood is convex.
    mean, spread, nodes = 2.0, 4.0, np.linspace(-7, 7, 1401)
    utilities = frame.cost.to_numpy().reshape(30, 6, 4, 1) * (mean + spread * nodes)
    chances = (1 - special.expit(-2)) * special.softmax(utilities, axis=2) + special.expit(-2) / 4
    given_node = chances[frame.chosen.to_numpy(bool).reshape(30, 6, 4)].reshape(30, 6, -1).prod(axis=1)
    expected = np.log(given_node @ special.softmax(-(nodes**2) / 2)).sum()
    close(model.loglike({"cost": mean, "tremble": -2, "sd.cost": spread}), expected, atol=1.0)


def nested_with(preset, frame, **options):
    kind = with_rule(preset, lambda design: NestedRule(design.alternatives, NESTS, False))
    return kind.from_formula("chosen ~ cost + time", frame, **PANEL, **options)


def test_nests_with_random_coefficients_keep_the_nests_everywhere():
    frame = data.with_mood(data.choices(12, 3, ragged=True))
    model = nested_with(lc.MixedLogit, frame, random={"time": "normal"}, scale="mood", offset="shift", draws=2048)
    params = {"cost": -1, "time": 0.5, "lambda.ab": 0.4, "lambda.cd": 0.7, "scale.mood": 0.3, "sd.time": 0.8}
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    given = [
        nested_probabilities(frame, utility * np.exp(0.3 * frame.mood), NESTS, {"ab": 0.4, "cd": 0.7})
        for utility in (frame["shift"] - frame.cost + (0.5 + 0.8 * node) * frame.time for node in nodes)
    ]
    people = [each[frame.chosen == 1].groupby(frame.person).prod() for each in given]
    close(model.loglikeobs(params), np.log(np.average(people, axis=0, weights=weights)), atol=0.01)
    close(model.predict(params), np.average(given, axis=0, weights=weights), atol=1e-3)

    model = nested_with(lc.MixedLogit, frame, random={"time": "normal"}, scale="mood", draws=16, draw_type="sobol")
    point = np.array(list(params.values()))
    close(model.score(point), derivative(model.loglike, point), 1e-5, 1e-6)
    close(model.hessian(point), derivative(model.score, point), 1e-5, 1e-6)


def test_nests_in_latent_classes_recover_their_parameters():
    frame, truth = data.choices(250, 6), np.array([-2, 0.2, -0.3, 1.5, -0.5, 0.4, 0.6])
    frame["chosen"] = nested_with(lc.LatentClassLogit, frame).simulate(truth, seed=0)
    results = nested_with(lc.LatentClassLogit, frame).fit(n_starts=3)
    assert results.converged and (np.abs(results.params - truth) < 3 * results.bse).all()

    def shares(params):
        return results.model.predict(params).groupby(frame.alt).mean()

    close(results.shares().bse.to_numpy(), delta_errors(shares, results), 1e-5)


def test_each_parameter_knows_what_it_is():
    model = lc.MixedLogit.from_formula(
        "chosen ~ np.log(cost):brand | region", data.choices(), **PANEL, random={"region": "normal"}, scale="region"
    )
    found = {
        each.name: (each.role, each.variables, each.levels, each.alternative) for each in model.problem.space.parameters
    }
    assert found["np.log(cost):brand[y]"] == (Role.COEFFICIENT, ("cost", "brand"), (None, "y"), None)
    assert found["sd.region[T.west]:c"] == (Role.SPREAD, ("region",), ("west",), "c")
    assert found["scale.region[T.west]"] == (Role.SCALE, ("region",), ("west",), None)


def test_fitting_changes_nothing_in_a_model(kind):
    model = data.build(kind)
    before, state = dict(vars(model)), pickle.dumps(model)
    results = model.fit()
    assert vars(model) == before and pickle.dumps(model) == state
    with pytest.raises(dataclasses.FrozenInstanceError):
        results.frozen_fit.solution = None
    expected = results.predict()
    results.params[:] = 0
    assert results.predict().equals(expected)


def threads_used(call, monkeypatch):
    used, real = set(), block.Block.predictor
    monkeypatch.setattr(block.Block, "predictor", lambda *a: used.add(threading.current_thread()) or real(*a))
    call()
    return used


@pytest.mark.parametrize("call", [
    lambda r: r.model.fit(), lambda r: r.predict(), lambda r: r.shares(), lambda r: r.model.loglike(r.params),
    lambda r: r.get_robustcov_results(), lambda r: r.resid_dev,
])  # fmt: skip
def test_the_settings_govern_every_call(call, monkeypatch, capsys):
    monkeypatch.setattr(block, "DOUBLES_PER_BLOCK", 2000)
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    monkeypatch.setattr(parallel, "default_threads", lambda: 2)
    results, here = data.build("mnl").fit(disp=0), {threading.current_thread()}
    with lc.config_context(n_jobs=1, progress=False):
        assert threads_used(lambda: call(results), monkeypatch) == here and not capsys.readouterr().err
    assert threads_used(lambda: call(results), monkeypatch) - here and "pass 1" in capsys.readouterr().err


def test_set_config_reaches_every_thread_and_a_context_only_its_own():
    def in_another_thread():
        found = []
        thread = threading.Thread(target=lambda: found.append(lc.get_config()))
        thread.start()
        thread.join()
        return found[0]

    usual = lc.get_config()
    with pytest.raises(ZeroDivisionError), lc.config_context(n_jobs=3):
        lc.set_config(progress=False)
        assert lc.get_config() == {"n_jobs": 3, "progress": False} and in_another_thread() == usual
        _ = 1 / 0
    assert lc.get_config() == usual
    lc.set_config(n_jobs=5)
    try:
        assert in_another_thread() == {"n_jobs": 5, "progress": True}
    finally:
        lc.set_config(**usual)
    for options in ({"n_jobs": 0}, {"n_jobs": 1.5}, {"progress": "no"}):
        with pytest.raises(lc.LogitChoiceError, match=next(iter(options))):
            lc.set_config(**options)


_IMPORT = """
import os, threading, tracemalloc, warnings
import numpy, pandas, patsy, scipy.stats, statsmodels.api, threadpoolctl

def state():
    threads = threading.enumerate(), threadpoolctl.threadpool_info()
    return dict(os.environ), list(warnings.filters), numpy.geterr(), threads

before = state()
tracemalloc.start()
import logitchoice
kept, peak = tracemalloc.get_traced_memory()
print(state() == before, peak - kept < 5e6)
"""


def test_importing_has_no_side_effect():
    done = subprocess.run([sys.executable, "-c", _IMPORT], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["True", "True"]


def test_ctrl_c_reaches_a_call_that_waits_for_its_threads():
    """A wait with no time limit is not woken where another library has put in its own handler, as polars does."""
    script = """
import os, signal, threading, time, logitchoice as lc
from logitchoice import parallel

def long_task(_):
    for _ in range(600):
        time.sleep(0.1)
        parallel.stop_if_abandoned()

signal.siginterrupt(signal.SIGINT, False)
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    with lc.config_context(n_jobs=2):
        list(parallel.thread_map(long_task, range(2)))
except KeyboardInterrupt:
    print("interrupted")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=40)
    assert done.stdout.split() == ["interrupted"], done.stderr
