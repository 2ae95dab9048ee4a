"""Random coefficients, held to quadrature and to xlogit."""

import signal
import threading
import time
from functools import cache

import numpy as np
import pandas as pd
import pytest
import xlogit
from scipy import optimize, special, stats
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import logitchoice as lc
from logitchoice import config, parallel, progress
from logitchoice.estimation import integration
from logitchoice.likelihoods.mixed import MixedKernel
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, derivative, softmax_by_case

FORMULA = "chosen ~ cost + time"
TRUTH = {
    "normal": (0.6, 1.0),
    "lognormal": (-0.5, 0.8),
    "neg_lognormal": (-0.5, 0.8),
    "censored_normal": (0.4, 1.2),
    "uniform": (0.6, 1.8),
    "triangular": (0.6, 2.4),
}


def mixed(frame, random, formula=FORMULA, **options):
    return lc.MixedLogit.from_formula(formula, frame, **{**PANEL, **options}, random=random)


def quadrature(family, mean, spread):
    """Values of the coefficient and their probabilities: Gauss-Legendre, in two pieces that meet at any kink."""
    bounded = family in ("uniform", "triangular")
    reach, kink = 1 if bounded else 9, np.clip(-mean / spread, -8, 8) if family == "censored_normal" else 0
    nodes, weights = special.roots_legendre(80)
    points = np.concatenate([(a + b + (b - a) * nodes) / 2 for a, b in ((-reach, kink), (kink, reach))])
    weights = np.concatenate([weights * (b - a) / 2 for a, b in ((-reach, kink), (kink, reach))])
    weights = weights * {"uniform": 0.5, "triangular": 1 - np.abs(points)}.get(family, stats.norm.pdf(points))
    index = mean + spread * points
    links = {"lognormal": np.exp, "neg_lognormal": lambda u: -np.exp(u), "censored_normal": lambda u: np.maximum(u, 0)}
    return links.get(family, np.positive)(index), weights


def exact_parts(frame, family, params, tasks):
    """Nodes, their weights, probabilities (people, tasks, alternatives, nodes), and each person's likelihoods."""
    values, weights = quadrature(family, *np.asarray(params)[1:])
    shape = (-1, tasks, frame.alt.nunique(), 1)
    cost, times, chosen = (frame[name].to_numpy().reshape(shape) for name in ("cost", "time", "chosen"))
    logs = special.log_softmax(np.asarray(params)[0] * cost + values * times, axis=2)
    return values, weights, np.exp(logs), (logs * chosen).sum(axis=(1, 2))


def exact_loglike(frame, family, params, tasks):
    _, weights, _, logs = exact_parts(frame, family, params, tasks)
    return special.logsumexp(logs, b=weights, axis=1).sum()


@cache
def sample(family, people=120, tasks=6):
    frame = data.choices(people, tasks, "abc")
    frame["chosen"] = mixed(frame, {"time": family}).simulate([-1, *TRUTH[family]], seed=3)
    return frame, mixed(frame, {"time": family}).fit()


@pytest.mark.parametrize(
    "family, people, tasks",
    [*((family, 120, 6) for family in TRUTH), ("normal", 1500, 1), ("normal", 12, 250), ("uniform", 25, 60)],
)
def test_estimates_and_errors_are_those_of_the_exact_integral(family, people, tasks):
    frame, results = sample(family, people, tasks)

    def loglike(params):
        return exact_loglike(frame, family, params, tasks)

    def score(params):
        return derivative(loglike, params, 1e-4)

    covariance = np.linalg.inv(-derivative(score, results.params, 1e-3))
    errors = np.sqrt(np.diag(covariance))
    assert results.converged
    assert (np.abs(covariance @ score(results.params)) < 0.12 * errors).all()
    close(results.bse.to_numpy(), errors, 0.04)
    assert abs(results.llf - loglike(results.params)) < 0.01 + 4 * results.llf_simulation_error
    assert (results.simulation_error < 0.05 * results.bse).all()
    close(results.model.loglike(results.params), results.llf, 1e-12)


@pytest.mark.parametrize("family", TRUTH)
def test_predictions_and_summaries_are_those_of_the_exact_integral(family):
    frame, results = sample(family)
    values, weights, probabilities, logs = exact_parts(frame, family, results.params, 6)
    posterior = special.softmax(logs + np.log(weights), axis=1)
    close(results.predict(), (probabilities @ weights).ravel(), atol=5e-4)
    close(
        results.predict(frame, conditional=True), np.einsum("ptar,pr->pta", probabilities, posterior).ravel(), atol=4e-3
    )
    close(results.individual_params()["time"].to_numpy(), posterior @ values, atol=0.02)
    close(
        results.individual_params("sd")["time"].to_numpy() ** 2,
        posterior @ values**2 - (posterior @ values) ** 2,
        0.1,
        0.01,
    )
    described, mean = results.random_summary().loc["time"], weights @ values
    close(described[["mean", "sd"]], [mean, np.sqrt(weights @ (values - mean) ** 2)], 1e-4)
    close(described["share_above_zero"], weights @ (values > 0), atol=0.02)
    close(weights @ (values <= described["75%"]), 0.75, atol=0.03)
    close(results.random_cov().iloc[0, 0], described["sd"] ** 2)


def test_loglike_is_right_far_from_the_fit():
    frame, results = sample("normal")
    for params in ([0.5, -2, 0.2], [-3, 3, 4], [-1, 0.6, -1]):
        close(results.model.loglike(params), exact_loglike(frame, "normal", params, 6), atol=0.1)


def test_halton_draws_are_xlogit_s():
    frame, names = data.train(), ["price", "time", "change", "comfort"]
    frame = frame[frame.person < 60].assign(price=lambda f: -f.price)
    theirs = xlogit.MixedLogit()
    arrays = frame[names].to_numpy(), frame.chosen.to_numpy(), names, frame.alt.to_numpy(), frame.case.to_numpy()
    families = {"price": "ln", "time": "u", "comfort": "t"}
    theirs.fit(*arrays, families, panels=frame.person.to_numpy(), n_draws=101, maxiter=3, verbose=0)
    random = {"comfort": "triangular", "price": "lognormal", "time": "uniform"}
    ours = mixed(
        frame.sample(frac=1, random_state=0), random, "chosen ~ " + " + ".join(names), draws=101, draw_type="halton"
    )
    close(ours.loglike(dict(zip(theirs.coeff_names, theirs.coeff_, strict=True))), theirs.loglikelihood, 1e-10)


@pytest.mark.parametrize("draw_type", ["adaptive", "sobol", "random"])
def test_the_reported_simulation_error_is_the_spread_over_seeds(draw_type):
    frame, random = data.train(), {"price": "normal", "time": "normal", "comfort": "normal"}
    draws = 64 if draw_type == "adaptive" else 256
    fits = [
        mixed(
            frame[frame.person < 90],
            random,
            "chosen ~ price + time + comfort",
            draws=draws,
            draw_type=draw_type,
            seed=seed,
        ).fit()
        for seed in range(16)
    ]
    spread = pd.concat([fit.params for fit in fits], axis=1).std(axis=1)
    reported = np.sqrt((pd.concat([fit.simulation_error for fit in fits], axis=1) ** 2).mean(axis=1))
    assert 0.7 < (reported / spread).mean() < 1.6
    assert 0.6 < np.mean([fit.llf_simulation_error for fit in fits]) / np.std([fit.llf for fit in fits]) < 2.5


def test_correlated_coefficients_on_real_data():
    """The values are those of the likelihood integrated on a fine grid."""
    results = mixed(
        data.train(), {"price": "normal", "time": "normal"}, "chosen ~ price + time + change + comfort", correlated=True
    ).fit()
    close(results.llf, -1498.384, atol=0.2)
    exact = pd.Series({"chol.price:price": 0.33502, "chol.price:time": 1.53677, "chol.time:time": 4.08477})
    assert list(results.params.index[-3:]) == list(exact.index)
    assert ((results.params - exact).dropna().abs() < 0.1 * results.bse[exact.index]).all()
    factor = np.array([[1, 0, 0], [0, 0, 0], [0, 1, 0], [0, 0, 1]])

    def covariance(params):
        lower = (factor @ params.to_numpy()[-3:]).reshape(2, 2)
        return lower @ lower.T

    close(results.random_cov(), covariance(results.params))
    close(results.random_cov().bse, results.delta_method(covariance).bse, 1e-5)
    close(results.random_corr().iloc[0, 1], results.params.iloc[-2] / np.hypot(*results.params.iloc[-2:]))


def test_covariance_of_correlated_lognormals():
    params = {"cost": -0.2, "time": 0.1, "chol.cost:cost": 0.8, "chol.cost:time": 0.5, "chol.time:time": 0.4}
    results = mixed(
        data.choices(10), {"cost": "neg_lognormal", "time": "lognormal"}, correlated=True, fixed=params
    ).fit()
    close(results.random_cov().iloc[0, 1], -np.exp(-0.2 + 0.32) * np.exp(0.1 + 0.205) * np.expm1(0.4))


def test_wtp_space_with_a_random_scale_converges_unaided():
    frame, truth = data.choices(300, 8), pd.Series({"scale": 0.0, "time": 0.8, "sd.scale": 0.6, "sd.time": 0.7})
    options = {"random": {"scale": "lognormal", "time": "normal"}, "wtp_space": "cost"}
    frame["chosen"] = mixed(frame, **options).simulate(truth, seed=0)
    results = mixed(frame.assign(cost=frame.cost * 1000), **options).fit()
    assert (((results.params - truth * [1, 1000, 1, 1000] + [np.log(1000), 0, 0, 0]) / results.bse).abs() < 3).all()
    close(results.wtp("cost").estimate["time"], results.params["time"])
    close(results.wtp("cost").bse["time"], results.bse["time"])
    close(results.wtp("cost").distribution()["mean"], results.params["time"])


def test_an_error_component_fits_beside_constants():
    frame = data.choices(300, 6).assign(public=lambda f: f.alt.isin(["a", "b"]) * 1)
    options = {"random": {"public": "normal"}, "formula": "chosen ~ cost + public | 1", "fixed": {"public": 0}}
    frame["chosen"] = mixed(frame, **options).simulate([-1, 0, 0.3, 0, 0, 1.5], seed=0)
    results = mixed(frame, **options).fit()
    assert results.converged and abs(results.params["sd.public"] - 1.5) < 3 * results.bse["sd.public"]


def test_a_term_makes_all_its_columns_random():
    model = mixed(
        data.choices(20), {"brand": "normal", "income": "uniform", "time:a": "normal"}, "chosen ~ brand | income | time"
    )
    assert [name for name in model.exog_names if name.startswith("sd.")] == [
        "sd.brand[T.y]",
        "sd.brand[T.z]",
        "sd.income:b",
        "sd.income:c",
        "sd.income:d",
        "sd.time:a",
    ]


@pytest.mark.parametrize("draw_type", ["adaptive", "halton"])
@pytest.mark.parametrize("seed", range(6))
def test_a_true_spread_of_zero(seed, draw_type):
    frame = data.choices(120, 5, seed=seed)
    results = mixed(frame, {"time": "normal", "cost": "normal"}, draw_type=draw_type).fit(cov_type="HC0")
    plain = lc.ConditionalLogit.from_formula(FORMULA, frame, **IDS).fit()
    spreads = results.params[["sd.time", "sd.cost"]]
    assert results.converged and (spreads >= 0).all() and np.isfinite(results.bse).all()
    assert (results.bse[spreads.index] > 0.02).all() and results.llf > plain.llf - 0.05
    assert ("estimated as zero" in " ".join(str(results.summary()).split())) == (spreads == 0).any()


@pytest.mark.parametrize("draw_type", ["adaptive", "halton"])
def test_a_negative_spread_is_reported_positive(draw_type):
    model = mixed(sample("normal")[0], {"time": "normal"}, draw_type=draw_type, draws=200)
    results, usual = model.fit([-1, 0.5, -1]), model.fit()
    close(results.params, usual.params, atol=2e-3)
    close(results.cov_params(), usual.cov_params(), 0.01)


def test_a_person_with_2000_tasks_fits():
    frame = data.choices(540, 5, spread=1.0)
    frame["person"] = frame.person.clip(upper=140)
    frame["chosen"] = mixed(frame, {"time": "normal"}).simulate([-1, 0.6, 1], seed=1)
    results = mixed(frame, {"time": "normal"}).fit()
    assert frame[frame.person == 140].case.nunique() == 2000
    assert results.converged and ((results.params - [-1, 0.6, 1]).abs() < 3 * results.bse).all()
    own = lc.ConditionalLogit.from_formula(FORMULA, frame[frame.person == 140], **IDS).fit()
    close(results.individual_params().loc[140, "time"], own.params["time"], atol=0.03)


def test_frequency_weights_and_clusters_count_people():
    frame = sample("normal")[0]
    weighted = mixed(frame, {"time": "normal"}, freq_weights="f").fit(cov_type="cluster")
    copies = pd.concat([frame[frame.f > copy].assign(person=frame.person * 3 + copy) for copy in range(3)])
    repeated = mixed(copies, {"time": "normal"}).fit(cov_type="cluster")
    close(weighted.params, repeated.params, atol=0.1 * repeated.bse.min())
    close(weighted.bse, repeated.bse, 0.02)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_several_starts_keep_the_best_and_find_the_same_optimum():
    frame, results = sample("lognormal")
    model = mixed(frame, {"time": "lognormal"})
    close(model.fit(n_starts=3).params, results.params, atol=0.005)

    # With no steps allowed, only another start can improve on a poor one.
    one, several = (model.fit(start_params=[0.5, -0.5, 0.8], maxiter=0, n_starts=count) for count in (1, 8))
    assert several.llf > one.llf + 10


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_a_lognormal_of_the_wrong_sign_is_named_and_not_flipped():
    with pytest.warns(lc.LogitChoiceWarning, match="'cost' is lognormal.*neg_lognormal"):
        results = mixed(data.choices(60), {"cost": "lognormal"}).fit()
    assert not results.converged and results.random_summary().loc["cost", "median"] >= 0


def test_people_who_never_trade_off_are_not_reported_as_converged():
    frame = data.choices(60, 6)
    sign = np.where(frame.person % 2, 1, -1) * frame.time
    frame["chosen"] = sign == sign.groupby(frame.case).transform("max")
    with pytest.warns(ConvergenceWarning):
        assert not mixed(frame, {"time": "normal"}, draws=64).fit().converged


def test_the_cap_on_draws_is_reported(monkeypatch):
    monkeypatch.setattr(integration, "MOST_AUTO_DRAWS", 256)
    with pytest.warns(lc.LogitChoiceWarning, match="cap of 256 draws"):
        mixed(sample("normal")[0], {"time": "normal", "cost": "normal"}, draw_type="random").fit()


def test_simulation_holds_a_person_s_coefficients():
    frame = data.choices(200, 30, "ab")
    frame["chosen"] = mixed(frame, {"time": "normal"}).simulate([0, 0, 50], seed=0)
    longer = (frame.time == frame.groupby("case").time.transform("max"))[frame.chosen == 1].groupby(frame.person).mean()
    assert ((longer < 0.15) | (longer > 0.85)).mean() > 0.85


def test_strangers_get_the_population_s_predictions():
    frame, results = sample("normal")
    new = frame.assign(person=frame.person.where(frame.person > 3, -1 - frame.person))
    with pytest.warns(lc.LogitChoiceWarning, match="4 ids not in the estimation data"):
        predicted = results.predict(new, conditional=True)
    close(predicted[new.person < 0], results.predict()[new.person < 0])
    close(predicted[new.person > 0], results.predict(conditional=True)[new.person > 0])
    utility = results.predict(which="utility", conditional=True)
    close(
        softmax_by_case(frame, utility),
        softmax_by_case(
            frame, results.params["cost"] * frame.cost + frame.person.map(results.individual_params().time) * frame.time
        ),
    )
    with pytest.raises(lc.DataError, match="None of these people"):
        results.predict(frame.assign(person=frame.person.astype(str)), conditional=True)


def test_the_summary_shows_draws_and_simulation_error():
    results = sample("triangular")[1]
    text = " ".join(str(results.summary()).split())
    assert f"Draws per unit: {results.draws:,} adaptive" in text and "Spreads: triangular" in text
    assert "Worst simulation error" in text and "Log-lik. simulation error" in text


def test_a_long_fit_shows_progress_unless_told_not_to(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    data.build("mixed").fit(disp=0)
    assert capsys.readouterr() == ("", "")
    data.build("mixed").fit()
    assert "%|" in capsys.readouterr().err


@pytest.fixture
def ctrl_c():
    """Python's own handling of SIGINT. A background job ignores the signal, and importing polars delays it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_an_interrupt_stops_the_threads_too(monkeypatch, ctrl_c):
    model = mixed(data.choices(1000, 4), {"time": "normal"}, draws=64, draw_type="sobol")
    evaluate = MixedKernel.evaluate
    caller = threading.get_ident()
    both_at_work = threading.Barrier(2, timeout=10)
    interrupted = threading.Event()
    started, finished = [], []

    def interrupted_at_its_start(*arguments, **options):
        started.append(threading.get_ident())
        if len(started) <= 2 and both_at_work.wait() == 0:
            time.sleep(0.1)  # for the caller to hand out the other panels
            signal.pthread_kill(caller, signal.SIGINT)
        interrupted.wait(10)
        finished.append(evaluate(*arguments, **options))
        return finished[-1]

    monkeypatch.setattr(MixedKernel, "evaluate", interrupted_at_its_start)
    with config.config_context(n_jobs=2):
        with pytest.raises(KeyboardInterrupt):
            model.hessian([-1, 0.6, 0.5])
        interrupted.set()
        # The threads outlive a call. Once both take new work, they are done with the old.
        list(parallel.thread_map(lambda _: both_at_work.wait(), range(2)))
    assert len(started) == 2, "a waiting panel was started"
    assert not finished, "a running panel was not stopped"


@pytest.mark.parametrize("options, message", [
    ({"random": {"tim": "normal"}}, "Did you mean 'time'"),
    ({"random": {"time": "gauss"}}, "Unknown distribution"),
    ({"random": ["time"]}, "dictionary"),
    ({"random": {"time": "uniform", "cost": "normal"}, "correlated": True}, "'time' is not one"),
    ({"random": {"time": "normal"}, "correlated": ["time", "cost"]}, "'cost' is not in random"),
    ({"random": {"cost": "normal"}, "wtp_space": "cost"}, "is 'scale'"),
    ({"random": {"time": "normal"}, "draws": 1e9}, "limit is 100,000"),
    ({"random": {"time": "normal"}, "draws": 0}, "whole number"),
    ({"random": {"time": "normal"}, "draw_type": "haltn"}, "Did you mean 'halton'"),
    ({"random": {"time": "normal"}, "fixed": {"sd.time": -1}}, "below zero"),
])  # fmt: skip
def test_bad_options(options, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        mixed(data.choices(10), **options)


def test_a_large_sample_s_log_likelihood_gets_more_draws():
    frame, random = data.choices(8000, 1, spread=1.0), dict.fromkeys(["time", "cost", "quality"], "normal")
    results = mixed(frame, random, FORMULA + " + quality").fit()
    precise = mixed(frame, random, FORMULA + " + quality", draws=2048, seed=1).loglike(results.params)
    assert results.llf_simulation_error < 0.25 and abs(results.llf - precise) < 0.6
    close([results.model.loglike(results.params), results.evaluate().llf], results.llf, 1e-12)


def test_exact_optimum_of_a_cross_section():
    frame, results = sample("normal", 1500, 1)
    exact = optimize.minimize(
        lambda params: -exact_loglike(frame, "normal", params, 1),
        results.params,
        method="Nelder-Mead",
        options={"xatol": 1e-3, "fatol": 1e-4},
    )
    without_panel = lc.MixedLogit.from_formula(FORMULA, frame, **IDS, random={"time": "normal"}).fit()
    assert ((without_panel.params - exact.x).abs() < 0.12 * results.bse).all()
