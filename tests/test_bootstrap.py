"""The bootstrap: each replicate is the fit on resampled rows, and their spread is the sandwich's."""

import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import logitchoice as lc
from logitchoice import progress
from logitchoice.estimation.resampling import Urns
from tests import data
from tests.helpers import close, reopened


def boot(model, **options):
    return model.fit(cov_type="bootstrap", cov_kwds=options)


@pytest.fixture
def drawn(monkeypatch):
    """The factors of each replicate, in order if there is one thread."""
    found, factors = [], Urns.factors
    monkeypatch.setattr(Urns, "factors", lambda *arguments: found.append(factors(*arguments)) or found[-1])
    with lc.config_context(n_jobs=1):
        yield found


@pytest.mark.parametrize("kind", [*data.MODELS, "nested, constrained", "latent, scaled"])
def test_a_replicate_is_the_fit_on_resampled_people(kind, drawn):
    frame, fitted = data.frame(kind), data.fitted(kind)
    groups = "person" if "person" in frame else "firm"
    results = fitted.get_robustcov_results("bootstrap", reps=2, groups=groups)
    ids = np.sort(frame[groups].unique())
    for factors, (_, replicate) in zip(drawn, results.replicates.iterrows(), strict=True):
        counts = pd.Series(factors * (len(ids) - 1) / len(ids), ids).round()
        assert counts.sum() == len(ids) - 1
        repeats = frame[groups].map(counts)
        if kind == "mnl":  # so that center() keeps its mean
            frame = frame.assign(z=frame.z - frame.z[repeats > 0].mean())
        expected = data.build(kind, frame.assign(repeats=repeats), freq_weights="repeats").fit(fitted.params)
        kept = [name for name in fitted.params.index if kind != "mnl" or "Intercept" not in name]
        close(((replicate - expected.params) / fitted.bse)[kept], 0, atol=0.15 if kind == "mixed" else 0.02)
    close(results.params, fitted.params)
    # With a scale, the other coefficients' covariance is taken at the mean of its columns.
    names = [name for name in fitted.params.index if "scaled" not in kind or name.startswith("scale.")]
    close(results.cov_params().loc[names, names], results.replicates[names].cov(), atol=1e-10)


def test_a_replicate_with_firths_penalty_is_penalised(drawn):
    frame = data.spector()
    model = lc.Logit.from_formula("GRADE ~ GPA + TUCE + PSI", frame)
    results = model.fit(penalty="firth", cov_type="bootstrap", cov_kwds={"reps": 5})
    for factors, (_, replicate) in zip(drawn, results.replicates.iterrows(), strict=True):
        expected = lc.Logit.from_formula("GRADE ~ GPA + TUCE + PSI", frame, freq_weights=factors).fit(penalty="firth")
        close((replicate - expected.params) / results.bse, 0, atol=0.03)


def test_separation_does_not_make_a_penalised_bootstrap_look_precise():
    frame = data.people(200)
    frame["rare"] = (frame.y.cumsum() <= 8) * frame.y
    model = lc.Logit.from_formula("y ~ x + rare", frame)
    results = model.fit(penalty="firth", cov_type="bootstrap", cov_kwds={"reps": 60})
    assert results.bse["rare"] > model.fit(penalty="firth").bse["rare"] > 2 * results.replicates["rare"].std()
    with pytest.warns(lc.LogitChoiceWarning, match="too short"):
        results.conf_int(method="percentile")


def survey():
    frame = data.people(3000)
    frame = frame.assign(stratum=frame.index % 30, psu=frame.index // 30 % 2, population=4)
    return frame.assign(y=frame.y * (frame.firm % 4 > 0))


@pytest.mark.parametrize("options, design", [
    ({}, {}),
    ({"weights": "w"}, {}),
    ({"freq_weights": "f"}, {}),
    ({"freq_weights": "f"}, {"strata": "y"}),
    ({}, {"groups": "firm"}),
    ({"panel": "firm"}, {}),
    ({"weights": "w"}, {"groups": "psu", "strata": "stratum"}),
    ({}, {"groups": "psu", "strata": "stratum", "fpc": "population"}),
])  # fmt: skip
def test_the_errors_are_those_of_the_sandwich(options, design):
    model = lc.Logit.from_formula("y ~ x + d", survey(), **options)
    sandwich = model.fit(cov_type="cluster" if design or "panel" in options else "HC0", cov_kwds=design)
    results = boot(model, reps=600, **design)
    close(results.bse, sandwich.bse, 0.1)
    assert results.use_t == sandwich.use_t and np.isnan(results.llr_pvalue) == np.isnan(sandwich.llr_pvalue)


@pytest.mark.parametrize("options", [{}, {"freq_weights": "f"}])
def test_a_subpopulation_keeps_the_empty_psus_in_the_draw(options):
    frame = survey()
    design = {"groups": "psu", "strata": "stratum"} if not options else {"strata": "y"}
    inside = frame.psu == frame.stratum % 2 if not options else (frame.y == 0) | (frame.firm < 8)
    model = lc.Logit.from_formula("y ~ x", frame, inside, **options)
    close(boot(model, reps=600, **design).bse, model.fit(cov_kwds=design).bse, 0.1)


def test_the_seed_decides_the_replicates_and_threads_and_row_order_do_not(monkeypatch):
    frame, threads, factors = data.people(12_000), set(), Urns.factors
    monkeypatch.setattr(Urns, "factors", lambda *a: threads.add(threading.current_thread()) or factors(*a))

    def replicates(frame, n_jobs, seed=0):
        options = {"reps": 30, "seed": seed, "groups": "firm", "strata": "g"}
        model = lc.Logit.from_formula("y ~ x + z", frame)
        return model.fit(cov_type="bootstrap", cov_kwds=options, n_jobs=n_jobs).replicates

    expected = replicates(frame, 1)
    assert replicates(frame, 3).equals(expected) and len(threads) > 2
    close(replicates(frame.sample(frac=1, random_state=0), 2), expected)
    assert not np.allclose(replicates(frame, 1, seed=1), expected)


def test_the_units_of_a_column_do_not_matter():
    frame = data.people().assign(t=lambda f: f.k + f.z)
    near = boot(lc.Logit.from_formula("y ~ x + t + I(t**2) + I(t**3)", frame), reps=40)
    far = boot(lc.Logit.from_formula("y ~ x + t + I(t**2) + I(t**3)", frame.assign(t=frame.t + 2000)), reps=40)
    close(far.bse[["x", "I(t ** 3)"]], near.bse[["x", "I(t ** 3)"]], 2e-3)


@pytest.mark.parametrize("n", [300, 20_000])
def test_replicates_that_separate_are_counted_and_left_out(n, drawn):
    frame = data.people(n)
    rows = [*frame.index[frame.y == 0][:3], *frame.index[frame.y == 1][:12]]
    model = lc.Logit.from_formula("y ~ x + rare", frame.assign(rare=frame.index.isin(rows) * 1))
    with pytest.warns(lc.LogitChoiceWarning, match="of 100 bootstrap replicates failed.*'rare'"):
        results = boot(model, reps=100)
    separated = sum(not factors[rows[:3]].any() for factors in drawn)
    assert results.cov_kwds["failed"] == separated == 100 - len(results.replicates)
    assert f"100 replicates, {separated} failed" in str(results)


def test_replicates_that_lose_a_parameter_fail_too(drawn):
    frame = data.people(4000)
    with pytest.warns(lc.LogitChoiceWarning, match="replicates failed.*'treated'"):
        results = boot(
            lc.Logit.from_formula("y ~ x + treated", frame.assign(treated=(frame.firm < 3) * 1)),
            groups="firm",
            reps=100,
        )
    assert results.cov_kwds["failed"] == sum(not factors[:3].any() for factors in drawn)


def test_too_many_failures_are_an_error():
    frame = data.people()
    rows = [frame.index[frame.y == 0][0], *frame.index[frame.y == 1][:5]]
    model = lc.Logit.from_formula("y ~ x + rare", frame.assign(rare=frame.index.isin(rows) * 1))
    with pytest.raises(lc.SeparationError, match="bootstrap replicates.*separate.*'rare'.*firth") as error:
        boot(model)
    assert error.value.terms == ["rare"]
    with pytest.raises(lc.SeparationError, match="lose a parameter"):
        boot(lc.Logit.from_formula("y ~ x + C(firm // 4)", frame.assign(town=frame.firm // 4)), groups="town")


def test_a_spread_near_zero_is_never_negative_and_has_an_error():
    frame = data.choices(60, 3, alts="ab", seed=1)
    model = lc.MixedLogit.from_formula("chosen ~ cost + time", frame, **data.PANEL, random={"time": "normal"}, draws=64)
    results = boot(model, reps=40)
    assert results.params["sd.time"] < 1e-3 and results.cov_kwds["failed"] == 0
    assert results.replicates["sd.time"].min() >= 0 and results.bse["sd.time"] > 0.05
    # Its small error is no design effect, and must not shorten the profile.
    limits = [
        each.conf_int(method="profile").loc["sd.time", 1]
        for each in (results, results.get_robustcov_results("nonrobust"))
    ]
    assert limits[0] >= limits[1]


def test_percentiles_and_what_is_stored(tmp_path):
    model = data.build("logit", fixed={"x": 0.8})
    results = boot(model, reps=199, groups="firm")
    in_order = np.sort(results.replicates, axis=0)
    for each in results, reopened(results, tmp_path), pickle.loads(pickle.dumps(results)):
        limits = each.conf_int(0.1, method="percentile")
        close(limits.dropna(), in_order[[9, 189]].T[results.bse.notna()])
        assert limits.loc["x"].isna().all() and each.cov_kwds == results.cov_kwds
        close(each.conf_int()[1], results.params + stats.norm.ppf(0.975) * results.bse)
    with pytest.raises(lc.LogitChoiceError, match="That takes 1,999"):
        results.conf_int(0.001, method="percentile")
    with pytest.raises(lc.LogitChoiceError, match="cov_type='bootstrap'"):
        results.get_robustcov_results("HC0").conf_int(method="percentile")


def test_what_needs_independent_cases_refuses_a_bootstrap_of_clusters():
    results = data.fitted("mnl").get_robustcov_results("bootstrap", reps=20, groups="firm")
    clustered = data.fitted("mnl").get_robustcov_results("cluster", groups="firm")
    close(results.iia_test("bus").statistic, clustered.iia_test("bus").statistic)
    with pytest.raises(lc.LogitChoiceError, match="clusters"):
        results.lr_test(lc.MNL.from_formula("pick ~ x", data.people()).fit())
    with pytest.raises(lc.LogitChoiceError, match="clustered"):
        results.with_priors({"bus": 0.2, "car": 0.5, "rail": 0.3})


def test_a_bar_counts_the_replicates(monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BEFORE_PROGRESS", 0)
    results = data.fitted("logit")
    totals, advance = [], progress.Progress.advance
    monkeypatch.setattr(progress.Progress, "advance", lambda bar, *a: advance(bar, *a) or totals.append(bar.bar.n))
    with lc.config_context(progress=True):
        results.get_robustcov_results("bootstrap", reps=23)
    assert totals[-1] == 23 and capsys.readouterr().err


@pytest.mark.parametrize("options, error, message", [
    ({"reps": 1}, lc.LogitChoiceError, "reps must be"),
    ({"reps": 10**7}, lc.LogitChoiceError, "the limit is"),
    ({"scaling_factor": 2}, lc.LogitChoiceError, "no scaling_factor"),
    ({"seed": -1}, lc.LogitChoiceError, "seed must be"),
    ({"rep": 10}, TypeError, "Did you mean 'reps'"),
    ({"use_correction": False}, TypeError, "applies to cov_type='cluster' only"),
    ({"groups": ["firm", "k"]}, lc.LogitChoiceError, "one column of groups"),
    ({"groups": "firm", "strata": "firm"}, lc.DataError, "one cluster each"),
])  # fmt: skip
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        boot(data.build("logit"), **options)


@pytest.mark.parametrize("origin", [10, 200])
def test_the_origin_of_a_scale_column_does_not_matter(origin):
    frame = data.people(800)
    near, far = (boot(data.build("logit", frame.assign(u=frame.k + each), scale="u"), reps=40) for each in (-2, origin))
    close(far.get_margeff().bse, near.get_margeff().bse, 1e-4)
    close(far.model.predict(far.replicates.iloc[0]), near.model.predict(near.replicates.iloc[0]))
