"""Contrasts of margins against predictions on edited data; and the options that come from statsmodels and Stata."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from scipy import stats

import logitchoice as lc
from tests import data
from tests.helpers import close, delta_errors, reopened
from tests.test_effects_against_edited_data import shares

KINDS = {
    "difference": lambda end, start: end - start,
    "ratio": lambda end, start: end / start,
    "odds_ratio": lambda end, start: end / (1 - end) / (start / (1 - start)),
}


def assert_is_contrast(found, results, end, start, kind, pick=slice(None), rtol=1e-5):
    """``end`` and ``start`` are the edited data."""

    def expected(params):
        return KINDS[kind](shares(results, end, params), shares(results, start, params))

    close(np.ravel(found.estimate)[pick], expected(results.params), rtol)
    close(np.ravel(found.bse)[pick], delta_errors(expected, results), 100 * rtol)


@pytest.fixture(scope="module")
def frame():
    people = data.people()
    return people.assign(flag=people.k > 1)


@pytest.fixture(scope="module")
def logit(frame):
    return lc.Logit.from_formula("y ~ x * g + z + I(z ** 2) + d + flag", frame, scale="z").fit()


def test_odds_ratios_of_a_number_on_every_model(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    if "case" not in frame:
        found = results.contrasts("z", "odds_ratio", values=(2, 4))
        assert_is_contrast(found, results, frame.assign(z=4), frame.assign(z=2), "odds_ratio")
        return
    found = results.contrasts("cost", "odds_ratio", step=0.5)
    dearer = frame.assign(cost=frame.cost + 0.5 * (frame.alt == "b"))
    assert_is_contrast(found, results, dearer, frame, "odds_ratio", pick=slice(1, None, 4))


@pytest.mark.parametrize("kind", ["scaled", "latent", "nested, constrained"])
def test_a_trait_in_long_data(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    found = results.contrasts("income", "ratio", values=(-1, 1))
    assert_is_contrast(found, results, frame.assign(income=1.0), frame.assign(income=-1.0), "ratio")


@pytest.mark.parametrize("kind", KINDS)
def test_an_attribute_that_few_cases_offer(kind):
    frame = data.choices(500, ragged=True)
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + brand | 1", frame, **data.IDS).fit()
    found = results.contrasts("brand", kind, values=("z", "x"))
    end, start = (frame.assign(brand=frame.brand.mask(frame.alt == "c", level)) for level in "xz")
    assert_is_contrast(found, results, end, start, kind, pick=slice(2, None, 4))
    assert "brand: x vs z" in str(found)
    # A share far below the others' rounding keeps its digits.
    tiny = results.contrasts("cost", "ratio", values=(50, 51)).estimate
    close(np.diag(tiny), np.exp(results.params["cost"]))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("name", "options", "end", "start"),
    [
        ("d", {}, 1, 0),
        ("flag", {}, True, False),
        ("g", {"values": ("r", "q")}, "q", "r"),
        ("z", {"values": (2, 3)}, 3, 2),
    ],
)
def test_columns_of_each_sort(logit, frame, kind, name, options, end, start):
    found = logit.contrasts(name, kind, **options)
    assert_is_contrast(found, logit, frame.assign(**{name: end}), frame.assign(**{name: start}), kind)
    assert f"{end} vs {start}" in " ".join(str(found).split())


@pytest.mark.parametrize(
    ("kind", "names"), [("logit", "g"), ("mnl", "g"), ("conditional", "brand"), ("scaled", "region")]
)
def test_default_differences_are_the_marginal_effects(kind, names):
    results = data.fitted(kind)
    pd.testing.assert_frame_equal(
        results.contrasts(names).summary_frame(), results.get_margeff(variables=names).summary_frame(), rtol=1e-7
    )


def test_pairs_by_group_at_values_with_weights(frame):
    results = lc.Logit.from_formula("y ~ x + g + d", frame, weights="w").fit()
    found = results.contrasts("g", "ratio", pairs="all", by="d", at={"x": [0, 1]}).estimate
    assert list(found.columns) == ["g[q vs p]", "g[r vs p]", "g[r vs q]"]
    group = frame[frame.d == 1].assign(x=0)
    r, q = (np.average(results.predict(group.assign(g=level)), weights=group.w) for level in "rq")
    close(found.loc[(1, 0), "g[r vs q]"], r / q)


def test_several_variables_and_other_data(logit, frame, tmp_path):
    together = logit.contrasts(["g", "d", "x", "z"], step=2, values={"z": (1, 2, 3)}).estimate
    assert list(together.index) == ["g[q]", "g[r]", "d", "x", "z[2]", "z[3]"]
    close(together["x"], (logit.predict(frame.assign(x=frame.x + 2)) - logit.predict(frame)).mean())
    close(together["d"], logit.get_margeff(dummy=True).estimate["d"])
    close(reopened(logit, tmp_path).contrasts("g", data=frame).bse, logit.contrasts("g").bse)


def test_ratios_are_tested_in_logs_on_the_designs_df(frame):
    results = lc.Logit.from_formula("y ~ x + g", frame).fit(
        cov_type="cluster", cov_kwds={"groups": "firm", "strata": frame.firm % 4}
    )
    found = pickle.loads(pickle.dumps(results.contrasts("g", "ratio")))
    logs, errors = np.log(found.estimate), found.bse / found.estimate
    close(found.pvalues, 2 * stats.t.sf(abs(logs / errors), 36))
    close(found.conf_int()[1], np.exp(logs + stats.t.isf(0.025, 36) * errors))
    close(found.t_test("g[q] = 1").pvalue, found.pvalues["g[q]"])
    close(found.wald_test("g[q] = g[r]").pvalue, results.contrasts("g", "ratio", pairs="all").pvalues["g[r vs q]"])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("x", {}, "no levels to compare"),
        ("gg", {}, "Did you mean 'g'"),
        ("g", {"kind": "risk"}, "Unknown kind"),
        ("g", {"pairs": "each"}, "Unknown pairs"),
        ("g", {"step": 1}, "has levels"),
        ("g", {"values": ("p", "s")}, "Unknown level of g 's'"),
        ("g", {"at": {"g": "p"}}, "sets 'g' itself"),
        ("x", {"values": (1, 1)}, "two or more different"),
        ("x", {"values": (1, np.nan)}, "two or more different"),
        ("x", {"values": ("a", "b")}, "finite number"),
        ("x", {"step": 0}, "must not be zero"),
        ("x", {"step": 1, "values": (0, 1)}, "not both"),
        ("x", {"step": {"z": 1}}, "Unknown variable in step"),
        (["g", "d"], {"step": 1}, "which of these variables"),
    ],
)
def test_bad_requests(logit, name, options, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        logit.contrasts(name, **options)


def test_a_misspelt_label_is_not_just_another(frame):
    results = lc.Logit.from_formula("y ~ I(g == 'q')", frame).fit()
    close(results.contrasts("g", values=("r", "q")).estimate.item(), results.get_margeff().estimate.item())
    with pytest.raises(lc.DataError, match="Unknown level of g 'Q'"):
        results.contrasts("g", values=("r", "Q"))


@pytest.fixture(scope="module")
def both(frame):
    exog = sm.add_constant(frame[["x", "d", "k"]].to_numpy())
    return lc.Logit(frame.y, exog).fit(), sm.Logit(frame.y, exog).fit(disp=0)


@pytest.mark.parametrize(
    "arguments",
    [
        ("overall", "dydx", None, True, True),
        ("mean", "eydx", None, False, True),
        ("overall", "eyex", {1: 0.5, -1: 2}),
        ("mean", "dydx", {1: 1.0, 2: 0}, True, True),
        ("median", "dydx", {1: 0.5}),
        ("overall", "dydx", {1: np.arange(500) % 2}, True),
        ("overall", "dydx", np.array([[1, 0.5, 0, 2], [1, -1, 1, 3]])),
        ("all", "dydx", {1: 0.5}, True, True),
    ],
)
def test_atexog_and_count_in_statsmodels_order(both, arguments):
    ours, theirs = (results.get_margeff(*arguments) for results in both)
    close(ours.margeff, theirs.margeff)
    if arguments[0] != "all":
        close(ours.margeff_se, theirs.margeff_se, 1e-5)


def test_atexog_by_name_and_variables_in_third_place(logit):
    close(logit.get_margeff(atexog={"g": "q", "z": 2}).estimate, logit.get_margeff({"g": "q", "z": 2}).estimate)
    assert list(logit.get_margeff("overall", "dydx", ["z", "x"]).estimate.index) == ["z", "x"]
    assert list(logit.get_margeff("overall", "dydx", "x").estimate.index) == ["x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atexog": {0: 2}}, "the constant"),
        ({"atexog": {1: 1}}, "computed from the data"),
        ({"atexog": {40: 1}}, "position 40"),
        ({"atexog": {"x": [1, 2]}}, "each of the 500 rows"),
        ({"atexog": {"x": 1}, "at": "zero"}, "leaves none"),
        ({"atexog": {"x": 1}, "at": {"x": 2}}, "Both at and atexog"),
    ],
)
def test_bad_atexog(logit, options, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        logit.get_margeff(**options)


def test_the_null_of_the_delta_method(logit):
    found = logit.delta_method(lambda b: np.exp(b["d"]), null=1)
    close(found.pvalues, 2 * stats.norm.sf(abs(found.estimate - 1) / found.bse))
    assert "Tested against: 1." in str(found)
    assert "*" not in lc.compare(found).to_frame().iloc[0, 0]
    matplotlib.use("Agg")
    figure = lc.plot_coefficients(found, logit.get_margeff())
    assert [line.get_xdata()[0] for line in figure.axes[0].lines[-2:]] == [0, 1]
    pyplot.close(figure)
    with pytest.raises(lc.LogitChoiceError, match="null must be one finite number"):
        logit.delta_method(lambda b: b, null=np.nan)


@pytest.mark.parametrize("penalty", [None, "firth"])
def test_two_ratios_are_compared_by_their_quotient(frame, penalty):
    results = lc.Logit.from_formula("y ~ x + g", frame).fit(penalty=penalty)
    other_base = lc.Logit.from_formula("y ~ x + C(g, Treatment('r'))", frame).fit(penalty=penalty)
    expected = other_base.odds_ratios().summary_frame().filter(like="[T.q]", axis=0).iloc[0]
    test = results.odds_ratios().t_test("g[T.q] = g[T.r]")
    close([*test.effect, *test.conf_int()[0]], expected[["estimate", "ci_lower", "ci_upper"]].to_numpy(), 1e-5)
    close(test.pvalue, expected.p_value, 1e-4)
    assert "g[T.q] / g[T.r] = 1" in str(test)


def test_tables_say_what_was_held_and_what_is_tested(logit):
    for found in (logit.contrasts("g", at={"z": 2}), logit.shares(at={"z": 2}), logit.get_margeff(atexog={"z": 2})):
        assert found.facts["Held at"] == "z = 2"
    assert logit.odds_ratios().facts["Tested against"] == "1"


@pytest.mark.parametrize("step", [-1, 1])
def test_a_step_stays_within_a_spline(frame, step):
    results = lc.Logit.from_formula("y ~ bs(z, df=4)", frame).fit()
    start = frame.z.clip(frame.z.min() - min(step, 0), frame.z.max() - max(step, 0))
    found = results.contrasts("z", step=step)
    assert_is_contrast(found, results, frame.assign(z=start + step), frame.assign(z=start), "difference")
    assert "last step" in str(found)


def test_a_series_in_atexog_goes_by_label_after_a_subset(frame):
    results = lc.Logit.from_formula("y ~ x + z", frame, subset=frame.d == 1).fit()
    expected = results.get_margeff(data=frame[frame.d == 1].assign(z=frame.k))
    close(results.get_margeff(atexog={"z": frame.k[::-1]}).summary_frame(), expected.summary_frame())


def test_other_rows_in_atexog_need_their_weights(frame):
    results = lc.Logit.from_formula("y ~ x + z", frame, weights="w").fit()
    with pytest.raises(lc.DataError, match="no weights"):
        results.get_margeff(atexog=results.model.exog[:10])
