"""Constants that are moved to reproduce given shares."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import logitchoice as lc
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, delta_errors

TARGETS = {"a": 0.1, "b": 0.2, "c": 0.3, "d": 0.4}
PRODUCTS = pd.DataFrame({"product": ["one", "two"], "cost": [1.0, 2.0], "time": [0.0, 1.0]})


def conditional(formula, frame=None, **options):
    return lc.ConditionalLogit.from_formula(formula, data.choices() if frame is None else frame, **IDS, **options).fit()


def with_constants(kind):
    if kind != "latent":
        return data.fitted(kind)
    options = {**PANEL, "membership": "income"}
    return lc.LatentClassLogit.from_formula("chosen ~ cost + time | 1", data.frame(kind), **options).fit(n_starts=2)


def assert_calibrates(results, targets, frame=None):
    calibrated = results.calibrate(targets, frame)
    found = calibrated.shares(frame)
    labels = list(dict(targets))
    assert np.abs(found.estimate[labels] - pd.Series(targets)).max() < 1e-10
    assert found.bse[labels].max() < 1e-10
    assert type(calibrated) is type(results)
    assert calibrated.llf == results.llf
    return calibrated


def test_every_model_reaches_its_targets(kind, tmp_path):
    results = with_constants(kind)
    labels = results.shares().estimate.index
    targets = pd.Series(np.arange(2.0, len(labels) + 2), labels)[::-1]
    calibrated = assert_calibrates(results, targets / targets.sum())
    others = ~results.params.index.str.contains("^(?:class..)?Intercept")
    assert calibrated.params[others].equals(results.params[others])
    close(calibrated.bse[others], results.bse[others], 1e-12)

    calibrated.save(tmp_path / "fit.json")
    for copy in lc.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(calibrated)):
        assert str(copy.summary()) == str(calibrated.summary())
        assert_calibrates(copy, targets / targets.sum(), data.frame(kind).iloc[:120])


class Tremble(lc.ChoiceRule):
    start = {"tremble": -2.0}

    def log_probabilities(self, utilities, alternatives, params):
        careless = expit(params[0])
        return np.log((1 - careless) * softmax(utilities, axis=0) + careless / len(utilities))


class Trembling(lc.ConditionalLogit):
    def make_rule(self, design, options):
        return Tremble()


def test_a_rule_of_ones_own():
    results = Trembling.from_formula("chosen ~ cost | 1", data.choices(), **IDS, fixed={"tremble": -1.5}).fit()
    assert_calibrates(results, TARGETS)
    with pytest.raises(lc.LogitChoiceError, match="No constants give"):
        results.calibrate({"a": 0.01, "b": 0.29, "c": 0.3, "d": 0.4})


@pytest.mark.parametrize("options", [{}, {"weights": "w", "offset": "shift"}, {"freq_weights": "f", "outside": "d"}])
def test_every_way_to_write_the_constants_gives_one_answer(options):
    frame = data.choices().assign(**{f"is_{alt}": lambda f, alt=alt: 1 * (f.alt == alt) for alt in "bc"})
    ways = ["C(alt)", "C(alt, Sum)", "is_b + is_c" + " + I(1 * (alt == 'd'))" * ("outside" not in options)]
    dearer = frame.assign(cost=frame.cost + (frame.alt == "a"))
    expected = assert_calibrates(conditional("chosen ~ cost | 1", frame, **options), TARGETS).shares(dearer)
    for way in ways:
        found = assert_calibrates(conditional(f"chosen ~ cost + {way}", frame, **options), TARGETS).shares(dearer)
        close(found.estimate, expected.estimate)
        close(found.bse, expected.bse, 1e-5)


def test_constants_that_are_random_or_a_full_set_of_dummies():
    frame = data.choices(60, 6, spread=1.0)
    options = {"random": {"Intercept:b": "normal", "cost": "neg_lognormal"}, "draws": 64}
    with lc.exceptions.muted():
        assert_calibrates(lc.MixedLogit.from_formula("chosen ~ cost | 1", frame, **PANEL, **options).fit(), TARGETS)
    results = lc.Logit.from_formula("y ~ 0 + g + x", data.people()).fit()
    moved = (assert_calibrates(results, {1: 1e-6}).params - results.params).drop("x")
    close(moved, np.full(3, moved.iloc[0]))


def test_an_opt_out_in_a_market():
    results = conditional("chosen ~ cost + time", outside="d")
    market = results.market(PRODUCTS)
    assert_calibrates(results, {"d": 0.7}, market)
    assert_calibrates(results, {"one": 0.2, "d": 0.8}, results.market(PRODUCTS[:1]))
    with pytest.raises(lc.LogitChoiceError, match=r"'one'.*'two' have no free constants.*\{'d': \.\.\.\}"):
        results.calibrate({"one": 0.2, "two": 0.1, "d": 0.7}, market)


def test_an_alternative_that_is_not_on_offer_keeps_its_place_whatever_the_base():
    results, frame = conditional("chosen ~ cost | 1"), data.choices()
    targets, fewer = {"b": 0.5, "c": 0.3, "d": 0.2}, frame[frame.alt != "a"]
    first = assert_calibrates(results, targets, fewer)
    second = assert_calibrates(results.rebase("c"), targets, fewer)
    close(first.shares().summary_frame(), second.shares().summary_frame())
    close(first.rebase("c").summary_frame(), second.summary_frame())
    assert "calibrated" in str(first.rebase("c").summary())
    with pytest.raises(lc.LogitChoiceError, match="'a' is not on offer"):
        results.calibrate(TARGETS, fewer)


@pytest.mark.parametrize("kind", ["nested", "wtp"])
def test_errors_are_those_of_calibrating_again_at_other_estimates(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    fit, dearer = results.frozen_fit, frame.assign(cost=frame.cost + (frame.alt == "a"))

    def figures(params):
        moved = type(results)(results.model, replace(fit, solution=replace(fit.solution, params=params)))
        calibrated = moved.calibrate(TARGETS)
        return np.r_[calibrated.params, calibrated.shares(dearer).estimate]

    steps = 1e-5 * np.eye(len(fit.params))
    jacobian = np.column_stack([figures(fit.params + step) - figures(fit.params - step) for step in steps]) / 2e-5
    calibrated = results.calibrate(TARGETS)
    expected = np.sqrt(np.diag(jacobian @ results.cov_params().to_numpy() @ jacobian.T))
    close(np.r_[calibrated.bse, calibrated.shares(dearer).bse], expected, 1e-5)


def test_it_follows_priors_firth_and_itself():
    model = lc.Logit.from_formula("y ~ x", data.people(100))
    results, firth = model.fit(), pickle.loads(pickle.dumps(model.fit(penalty="firth")))
    assert_calibrates(results.with_priors({1: 0.1}), {1: 0.2})
    close(results.calibrate({1: 0.9}).calibrate({1: 0.2}).summary_frame(), results.calibrate({1: 0.2}).summary_frame())
    table = assert_calibrates(firth, {1: 0.2}).summary_frame()
    close(table.loc["x"], firth.summary_frame().loc["x"])
    assert table.p_value["Intercept"] < 1e-4 < firth.pvalues["Intercept"]


def test_tables_say_so():
    calibrated = data.fitted("conditional").calibrate(TARGETS)
    for shown in calibrated.summary(), lc.compare([calibrated]).to_markdown(), calibrated.shares().summary():
        assert "calibrated to the shares a: 0.1, b: 0.2, c: 0.3, d: 0.4" in " ".join(str(shown).split())
    for shown in calibrated.summary(), lc.compare([calibrated]).to_markdown():
        assert "the sample's" in " ".join(str(shown).split())
    with pytest.raises(lc.LogitChoiceError, match="target shares"):
        lc.pool([calibrated, data.fitted("conditional")])


@pytest.mark.parametrize(
    "call",
    [
        lambda r: r.lr_test(data.fitted("mnl")),
        lambda r: data.fitted("mnl").lr_test(r),
        lambda r: r.get_influence(),
        lambda r: r.conf_int(method="profile"),
        lambda r: r.conf_int(method="percentile"),
        lambda r: r.get_robustcov_results("HC1"),
        lambda r: r.score_test(data.people().d),
        lambda r: r.iia_test("bus"),
        lambda r: r.info_criteria("tic"),
        lambda r: r.calibration_test(),
        lambda r: r.with_priors({"bus": 0.2, "car": 0.3, "rail": 0.5}),
    ],
)
def test_what_rests_on_the_fit_is_refused(call):
    with pytest.raises(lc.LogitChoiceError, match=r"before calibrate\(\)"):
        call(data.fitted("mnl").calibrate({"bus": 0.2, "car": 0.3, "rail": 0.5}))


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({**TARGETS, "a": 0.101}, "add up to one, not 1.001"),
        ({**TARGETS, "a": 0, "b": 0.3}, "strictly between 0 and 1.*'a' is 0"),
        ({**TARGETS, "a": -0.1, "b": 0.4}, "strictly between"),
        ({**TARGETS, "a": np.nan}, "strictly between"),
        ({"a": 0.5, "b": 0.5}, "lack 'c'.*'d'"),
        ({**TARGETS, "e": 0.1}, "Unknown label in target shares 'e'"),
        ([0.1, 0.2, 0.3, 0.4], "dictionary"),
        ({"a": 0.97, "b": 0.01, "c": 0.01, "d": 0.01}, "'a' is on offer in a share"),
    ],
)
def test_impossible_targets(targets, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        data.fitted("conditional").calibrate(targets)


def test_constants_that_cannot_move():
    with pytest.raises(lc.LogitChoiceError, match=r"has none. Add `\| 1`"):
        conditional("chosen ~ cost").calibrate(TARGETS)
    with pytest.raises(lc.LogitChoiceError, match="Fit with alt="):
        lc.ConditionalLogit.from_formula("chosen ~ cost", data.choices(), case="case").fit().calibrate(TARGETS)
    with pytest.raises(lc.LogitChoiceError, match="fixed"):
        lc.Logit.from_formula("y ~ x", data.people(), fixed={"Intercept": 0}).fit().calibrate({1: 0.2})
    for options in {"fixed": {"Intercept:b": 0.5}}, {"constraints": "Intercept:b = 2 * Intercept:c"}:
        results = conditional("chosen ~ cost | 1", **options)
        with pytest.raises(lc.LogitChoiceError, match="fixed or tied"):
            results.calibrate(TARGETS)
    assert assert_calibrates(results, {"d": 0.6}).params["Intercept:b"] == results.params["Intercept:b"]


@pytest.mark.parametrize("kind", ["mixed", "latent"])
def test_conditional_shares_after_calibration(kind):
    """Moving the constants is the same as an offset in the new cases, and their errors follow every step."""
    model, _, frame, options = data.MODELS[kind]
    frame = frame().assign(shift=0.0)
    results = model.from_formula("chosen ~ cost + time | 1", frame, **options, offset="shift").fit()
    targets, fit = {"a": 0.7, "b": 0.1, "c": 0.1, "d": 0.1}, results.frozen_fit

    def by_offset(params):
        at = type(results)(results.model, replace(fit, solution=replace(fit.solution, params=np.asarray(params))))
        changes = (at.calibrate(targets).params - at.params).filter(like="Intercept:")
        offsets = {"a": 0, **{name[-1]: change for name, change in changes.items()}}
        return at.shares(frame.assign(shift=frame.alt.map(offsets)), by="region", conditional=True).estimate

    calibrated = pickle.loads(pickle.dumps(results.calibrate(targets)))
    found = calibrated.shares(frame, by="region", conditional=True)
    close(found.estimate, by_offset(results.params))
    close(np.ravel(found.bse), delta_errors(by_offset, results), 0.02)
    close(calibrated.rebase("b").shares(frame, by="region", conditional=True).bse, found.bse, 1e-4)


@pytest.mark.parametrize("kind", ["mixed", "latent"])
def test_no_posterior_rests_on_calibrated_constants(kind):
    model, _, frame, options = data.MODELS[kind]
    results = model.from_formula("chosen ~ cost + time | 1", frame(), **options).fit()
    calibrated = results.calibrate({"a": 0.7, "b": 0.1, "c": 0.1, "d": 0.1})
    refused = [calibrated.individual_params, lambda: calibrated.shares(conditional=True, rule="first_choice")]
    if kind == "latent":
        close(calibrated.class_probabilities(), results.class_probabilities())
        refused.append(calibrated.class_summary)
    for call in refused:
        with pytest.raises(lc.LogitChoiceError, match="before calibrate"):
            call()
