"""Timing, memory and simulated data, shared by the benchmarks."""

import gc
import sys
import time
import timeit
import tracemalloc

import numpy as np
import pandas as pd

IDS = {"case": "case", "alt": "alt"}
PANEL = {**IDS, "panel": "person"}
missed = []


def timed(function, budget=3.0, most=7):
    """The shortest of a few runs, in seconds, and the last one's value. Runs stop once the budget is spent."""
    times = []
    while len(times) < most and sum(times) < budget:
        value = None
        gc.collect()
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    return min(times), value


def peak_bytes(function):
    """The most memory that a call holds at once, beyond what was held before it."""
    gc.collect()
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def report(work, detail, value, at_least=None, at_most=None):
    met = value >= at_least if at_most is None else value <= at_most
    goal = f">= {at_least:g}" if at_most is None else f"<= {at_most:g}"
    print(f"{'ok  ' if met else 'MISS'} {work:62} {value:8.2f} (goal {goal:8}) {detail}", flush=True)
    if not met:
        missed.append(work)


def race(work, ours, theirs, goal):
    """Time two calls. Each gives its log-likelihood, or None if it is not a fit."""
    (our_time, our_llf), (their_time, their_llf) = timed(ours), timed(theirs)
    if our_llf is not None and not np.isclose(our_llf, their_llf, rtol=1e-6, atol=0):
        raise AssertionError(f"{work}: the likelihoods differ, {our_llf} and {their_llf}")
    report(work, f"{our_time:.3g} s against {their_time:.3g} s", their_time / our_time, at_least=goal)


def side_by_side(work, ours, theirs):
    """Race two calls that may be very short. The pause lets the other side's BLAS threads stop spinning."""
    times = []
    for call in (ours, theirs):
        time.sleep(0.15)
        runs = []
        while sum(runs) < 0.2 and len(runs) < 200:
            runs.append(timeit.timeit(call, number=1))
        times.append(min(runs))
    report(work, f"{times[0] * 1e3:.3g} ms against {times[1] * 1e3:.3g} ms", times[1] / times[0], at_least=1)


def run(sections):
    """Run the sections named on the command line, or all of them."""
    for name in sys.argv[1:] or sections:
        sections[name]()
    sys.exit(bool(missed))


def finished(results):
    """The log-likelihood, once the standard errors exist."""
    assert np.isfinite(np.asarray(results.bse)).all()
    return results.llf


def columns(count):
    return [f"x{number}" for number in range(count)]


def formula(count, outcome="y"):
    return f"{outcome} ~ {' + '.join(columns(count))}"


def one_row(n, count, outcomes=2, seed=0):
    rng = np.random.default_rng(seed)
    exog = rng.normal(size=(n, count))
    utilities = exog @ rng.normal(0, 1 / np.sqrt(count), (count, outcomes)) + rng.gumbel(size=(n, outcomes))
    return pd.DataFrame(exog, columns=columns(count)).assign(y=utilities.argmax(axis=1))


def long_data(people, tasks, alts, count, spreads=(), seed=0, ragged=False):
    """Coefficients alternate between 0.6 and -0.6; the first ones vary over people with these spreads."""
    rng, cases = np.random.default_rng(seed), people * tasks
    case, alt = np.repeat(np.arange(cases), alts), np.tile(np.arange(alts), cases)
    if ragged:
        sizes = np.minimum(2 + rng.lognormal(1.2, 1, cases).astype(int), alts)
        offered = rng.random((cases, alts)).argsort(axis=1).reshape(-1) < sizes[case]
        case, alt = case[offered], alt[offered]
    frame = pd.DataFrame({name: rng.normal(size=len(case)) for name in columns(count)})
    utility = rng.gumbel(size=len(case))
    for number, name in enumerate(columns(count)):
        spread = spreads[number] if number < len(spreads) else 0
        utility += frame[name].to_numpy() * rng.normal(0.6 * (-1) ** number, spread, people)[case // tasks]
    chosen = utility == np.maximum.reduceat(utility, np.flatnonzero(np.diff(case, prepend=-1)))[case]
    return frame.assign(person=case // tasks, case=case, alt=alt, y=chosen * 1)


def electricity_like(seed=0):
    """361 people x 12 tasks x 4 suppliers, with the attributes and tastes of Revelt and Train's electricity study."""
    rng, rows = np.random.default_rng(seed), 361 * 12 * 4
    tariff, supplier = rng.choice(3, rows, p=[0.55, 0.225, 0.225]), rng.choice(3, rows, p=[0.2, 0.4, 0.4])
    attributes = [
        (tariff == 0) * rng.choice([7, 9], rows),
        rng.choice([0, 1, 5], rows),
        supplier == 0,
        supplier == 1,
        tariff == 1,
        tariff == 2,
    ]
    frame = pd.DataFrame(np.column_stack(attributes).astype(float), columns=columns(6))
    tastes = rng.normal([-1.01, -0.23, 2.36, 1.68, -9.73, -9.89], [0.22, 0.41, 1.87, 1.24, 2.5, 1.6], (361, 6))
    utility = ((frame.to_numpy() * tastes.repeat(48, axis=0)).sum(axis=1) + rng.gumbel(size=rows)).reshape(-1, 4)
    chosen = (utility == utility.max(axis=1, keepdims=True)).reshape(-1)
    return frame.assign(person=np.arange(rows) // 48, case=np.arange(rows) // 4, alt=np.arange(rows) % 4, y=chosen * 1)
