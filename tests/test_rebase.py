"""A rebased fit is the fit with that base."""

import pickle

import pytest

import logitchoice as lc
from tests import data
from tests.helpers import close, reopened, same_fit

KINDS = ["mnl", "conditional", "aggregate", "wtp", "mixed", "nested", "scaled", "mnl, scaled"]


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_the_fit_with_that_base(kind, tmp_path):
    base, fitted = "rail" if "mnl" in kind else "c", data.fitted(kind)
    expected = data.build(kind, base=base).fit()
    rebased = fitted.rebase(base)
    for results in rebased, reopened(fitted, tmp_path).rebase(base), pickle.loads(pickle.dumps(rebased)):
        assert type(results) is type(expected) and results.params.index.equals(expected.params.index)
        close(results.summary_frame(), expected.summary_frame(), 1e-3 if kind == "mixed" else 1e-5, 1e-4)
        close(results.predict(data.frame(kind)), fitted.predict())
        assert results.llf == fitted.llf and f"Base alternative: {base}" in " ".join(str(results).split())
    close(rebased.get_robustcov_results("HC0").bse, expected.get_robustcov_results("HC0").bse, 1e-3)
    same_fit(rebased.rebase(fitted.model.alternatives[0]), fitted)


def test_each_latent_class_is_rebased():
    def fit(**options):
        return lc.LatentClassLogit.from_formula(
            "chosen ~ cost + time | 1", data.frame("latent"), **data.PANEL, **options
        ).fit()

    same_fit(fit().rebase("d"), fit(base="d"), 1e-4)


def test_fixed_values_and_constraints_keep_their_meaning(tmp_path):
    results = data.build("mnl", fixed={"x:car": 0.8}, constraints="g[T.q]:car = g[T.q]:rail").fit()
    expected = data.build("mnl", base="rail", constraints="x:car - x:bus = 0.8, g[T.q]:car = 0").fit()
    for rebased in results.rebase("rail"), reopened(results.rebase("rail"), tmp_path):
        close(rebased.summary_frame(), expected.summary_frame(), 1e-5)
        assert rebased.aic == results.aic


def test_covariances_penalties_priors_and_offsets_come_along():
    bootstrap = {"cov_type": "bootstrap", "cov_kwds": {"reps": 39, "groups": "firm"}, "use_t": True}
    rebased, expected = data.build("mnl").fit(**bootstrap).rebase("car"), data.build("mnl", base="car").fit(**bootstrap)
    close(rebased.summary_frame(), expected.summary_frame(), 1e-4, 1e-5)
    close(rebased.conf_int(method="percentile"), expected.conf_int(method="percentile"), 1e-4, 1e-5)

    few, shares = data.people(60), {"bus": 0.2, "car": 0.5, "rail": 0.3}
    old, new = (lc.MNL.from_formula("pick ~ x", few, base=base).fit(penalty="firth") for base in ("bus", "car"))
    old.summary()
    close(old.with_priors(shares).rebase("car").summary_frame(), new.with_priors(shares).summary_frame(), 1e-3, 1e-5)

    two = lc.MNL.from_formula("y ~ x", few, offset="z").fit()
    close(two.rebase(1).predict(), two.predict())


def test_many_levels_of_a_factor():
    frame = data.people(6000)
    old, new = (lc.MNL.from_formula("pick ~ x + C(firm)", frame, base=base).fit() for base in ("bus", "rail"))
    same_fit(old.rebase("rail").get_robustcov_results("HC0"), new.get_robustcov_results("HC0"), 1e-5)


def test_what_cannot_be_rebased_says_why(tmp_path):
    random = data.build("mixed", random={"Intercept:b": "normal"}, draws=16).fit()
    penalised = reopened(lc.MNL.from_formula("pick ~ x", data.people()).fit(penalty="firth"), tmp_path)
    for results, base, message in [
        (data.fitted("mnl"), "rial", "Did you mean 'rail'"),
        (data.fitted("logit"), 1, "event="),
        (data.fitted("latent"), "b", "nothing depends on a base"),
        (random, "b", "'Intercept:b' is random"),
        (penalised, "car", "estimation rows"),
    ]:
        with pytest.raises(lc.LogitChoiceError, match=message):
            results.rebase(base)
