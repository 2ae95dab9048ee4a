"""Derived quantities where a term has steps or no derivative; what their rows say; and the scales of their tests."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import logitchoice as lc
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, reopened


def is_large(values):
    return (values >= 20) * 1.0


@pytest.mark.parametrize("at", ["overall", "mean", "median", "zero"])
@pytest.mark.parametrize(
    "step", ["np.where(firm >= 20, 1, 0)", "I(firm // 20)", "is_large(firm)", "C(np.digitize(firm, [20]))"]
)
def test_a_step_has_one_effect_however_it_is_spelt(step, at):
    found, expected = (
        lc.Logit.from_formula(f"y ~ x + {term}", data.people()).fit().get_margeff(at).summary_frame()
        for term in (step, "I(firm >= 20)")
    )
    close(found.loc[["x", step]], expected.loc[["x", "I(firm >= 20)"]])


@pytest.mark.parametrize("term", ["I(g == 'q')", "np.where(g == 'q', 1, 0)", "g.map({'p': 0, 'q': 1, 'r': 0})"])
def test_at_the_means_labels_are_blended_however_they_are_spelt(term):
    frame = data.people().assign(q=lambda f: (f.g == "q") * 1)
    expected = smf.logit("y ~ x + q", frame).fit(disp=0).get_margeff("mean", dummy=True).margeff
    found = lc.Logit.from_formula(f"y ~ x + {term}", frame).fit().get_margeff("mean").estimate
    close(found[["x", term]].to_numpy(), expected)


@pytest.mark.parametrize("term", ["I(b == 1)", "I(b == 0)", "C(b.astype(str))", "b.map({0: 0, 1: 1})"])
def test_at_the_means_a_number_that_enters_by_steps_is_blended(term):
    frame = data.people().assign(b=lambda f: (f.g == "q") * 1)
    expected = smf.logit("y ~ x + b", frame).fit(disp=0).get_margeff("mean").margeff[0]
    close(lc.Logit.from_formula(f"y ~ x + {term}", frame).fit().get_margeff("mean").estimate["x"], expected)


def one_more(results, frame, name):
    return (results.predict(frame.assign(**{name: frame[name] + 1})) - results.predict()).mean()


def coarse_log(values):
    return np.log(values).round(6)


@pytest.mark.parametrize(
    "term",
    [
        "np.cbrt(k - 2)",
        "I(np.sign(k - 2) * np.sqrt(np.abs(k - 2)))",
        "k.to_numpy(dtype=int)",
        "np.asarray(k, int)",
        "coarse_log(k)",
    ],
)
def test_a_term_without_a_slope_is_not_given_one(term):
    frame = data.people().assign(k=lambda f: f.k + (f.x > 0) * f.z)
    results = lc.Logit.from_formula(f"y ~ {term}", frame).fit()
    effects = results.get_margeff()
    close(effects.estimate, one_more(results, frame, "k"))
    assert "one more unit" in str(effects)


@pytest.mark.parametrize("cast", ["z.astype('float32')", "np.float32(z)", "np.asarray(z, 'float32')"])
@pytest.mark.parametrize("at", ["overall", "mean"])
def test_a_cast_to_single_precision_keeps_the_slope(cast, at):
    found, expected = (
        lc.Logit.from_formula(f"y ~ np.log({z})", data.people()).fit().get_margeff(at).estimate for z in (cast, "z")
    )
    close(found, expected, 1e-5)


@pytest.mark.parametrize("step", ["I(k > 1)", "I(k == 1)", "I(k >= 2)"])
def test_a_step_beside_a_slope_adds_nothing_however_it_is_spelt(step):
    results = lc.Logit.from_formula(f"y ~ k + {step}", data.people()).fit()
    close(results.get_margeff().estimate, (results.predict() * (1 - results.predict())).mean() * results.params["k"])


@pytest.mark.parametrize("degree", [0, 1])
def test_one_more_unit_of_a_spline_ends_at_its_last_knot(degree):
    women = data.r_data("wooldridge", "mroz")
    results = lc.Logit.from_formula(f"inlf ~ bs(age, knots=[40, 45], degree={degree})", women).fit()
    younger = women.assign(age=women.age.clip(upper=women.age.max() - 1))
    expected = results.predict(younger.assign(age=younger.age + 1)) - results.predict(younger)
    close(results.get_margeff().estimate, expected.mean())


@pytest.mark.parametrize("scale", [1, 3, 7, 11])
def test_a_spline_of_a_function_of_single_precision_has_a_slope_at_its_ends(scale):
    single = data.people().assign(z=lambda f: (scale * f.z).astype("float32"))
    found, expected = (
        lc.Logit.from_formula("y ~ bs(np.log(z), df=4)", frame).fit().get_margeff("all").estimate
        for frame in (single, single.astype({"z": float}))
    )
    close(found, expected, 1e-3, 1e-6)


def test_a_trend_in_the_year_of_a_date_has_a_row_for_each_year():
    frame = data.people()
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(frame)) % 30 * 36, "D")
    results = lc.Logit.from_formula("y ~ day.dt.year", frame).fit()
    shares = [results.predict(frame.assign(day=pd.Timestamp(year, 6, 1))).mean() for year in (2020, 2021, 2022)]
    close(results.get_margeff().estimate.to_numpy(), np.subtract(shares[1:], shares[0]))


@pytest.mark.parametrize("trials", [False, True])
def test_a_market_counts_groups_by_their_size(trials):
    frame = data.choices().assign(n=lambda f: f.chosen * (1 + f.case % 7) + 1)
    frame = frame.assign(size=frame.groupby("case").n.transform("sum"), share=lambda f: f.n / f["size"])
    formula, options = ("share", {"trials": "size"}) if trials else ("n", {})
    results = lc.AggregateLogit.from_formula(f"{formula} ~ cost | income", frame, **IDS, **options).fit()
    products = frame.drop_duplicates("alt")[["alt", "cost"]]
    edited = frame.assign(cost=frame.alt.map(products.set_index("alt").cost))
    close(results.shares(results.market(products, "alt")).estimate, results.shares(edited).estimate)


def test_a_root_at_zero_gives_one_more_year_of_experience():
    women = data.r_data("wooldridge", "mroz")
    results = lc.Logit.from_formula("inlf ~ np.sqrt(exper) + educ", women).fit()
    effects = results.get_margeff()
    close(effects.estimate["exper"], (results.predict(women.assign(exper=women.exper + 1)) - results.predict()).mean())
    assert "exper (one more unit)" in lc.compare([effects]).to_text()
    # At the mean there is a derivative.
    assert "one more unit" not in str(results.get_margeff("mean"))
    each = results.get_margeff("all").estimate["exper"]
    close(each.mean(), effects.estimate["exper"])


def test_an_unknown_function_that_is_flat_only_at_one_point_has_a_derivative_there():
    def hinge(values):
        return np.maximum(values - 3.5, 0)

    effects = lc.Logit.from_formula("y ~ hinge(z)", data.people()).fit().get_margeff({"z": 3.2})
    close(np.ravel(effects.estimate), [0])


def test_an_unknown_staircase_is_moved_by_a_unit():
    def bands(values):
        return np.digitize(values, [1.5, 2.5, 3.5, 4.5]) * 1.0

    frame = data.people()
    results = lc.Logit.from_formula("y ~ bands(z)", frame).fit()
    close(results.get_margeff().estimate, (results.predict(frame.assign(z=frame.z + 1)) - results.predict()).mean())


@pytest.mark.parametrize("power", [3, 12])
def test_a_logarithm_of_values_of_very_different_sizes(power):
    frame = data.people().assign(z=lambda f: np.exp(power * f.x))
    results = lc.Logit.from_formula("y ~ np.log(z)", frame).fit()
    density = results.predict() * (1 - results.predict()) * results.params["np.log(z)"]
    close(results.get_margeff("all").estimate["z"], density / frame.z, 1e-5, 0)
    close(results.get_margeff(method="dyex").estimate, density.mean(), 1e-5)


def test_effects_at_zero_keep_the_constant_and_the_base():
    frame = data.people()
    exog = sm.add_constant(frame[["x", "z"]])
    close(
        lc.Logit(frame.y, exog).fit().get_margeff("zero").estimate,
        sm.Logit(frame.y, exog).fit(disp=0).get_margeff("zero").margeff,
    )
    formula = "y ~ C(g, Treatment('r')) + x"
    expected = smf.logit(formula, frame).fit(disp=0).get_margeff("zero").margeff[-1]
    close(lc.Logit.from_formula(formula, frame).fit().get_margeff("zero").estimate["x"], expected)


def test_a_dummy_for_one_alternative_is_never_forced_on_the_others():
    frame = data.choices()
    formula = "chosen ~ cost + I((brand == 'x') & (alt == 'c')) + I((region == 'west') & (alt == 'a'))"
    results = lc.ConditionalLogit.from_formula(formula, frame, **IDS).fit()
    close(results.get_margeff(variables="brand").estimate[["a", "b", "d"]], 0)
    change = results.shares(frame.assign(region="west"), frame.assign(region="east"))
    close(results.get_margeff(variables="region").estimate.iloc[0], change.estimate)


def test_a_market_is_offered_in_each_task_where_a_trait_changes():
    frame = data.choices().assign(business=lambda f: (f.case % 4 > 1) * 1.0)
    products = pd.DataFrame({"product": ["p", "q"], "cost": [1, 2], "time": [0, 2]})
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time + time:business", frame, **PANEL).fit()
    b = results.params
    odds = np.exp(b["cost"] + 2 * b["time"] + 2 * b["time:business"] * np.array([0, 1]))
    close(results.shares(results.market(products)).estimate["q"], np.mean(odds / (1 + odds)))


def test_one_product_against_the_outside_option():
    frame = data.choices(alts="ad")
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time + cost:income", frame, **IDS, outside="d").fit()
    b = results.params
    close(results.wtp("cost", at={"income": 0}, variables="time").estimate, -b["time"] / b["cost"])
    market = results.market(pd.DataFrame({"product": ["new"], "cost": [1.0], "time": [2.0]}))
    money = -b["cost"] - b["cost:income"] * market.groupby("case").income.first()
    gain = ((results.logsum(market) - b["Intercept:d"]) / money).mean()
    nothing = market[market.alt == "d"]
    close(results.consumer_surplus(market, "cost", nothing).estimate, gain)
    close(results.consumer_surplus(nothing, "cost", market).estimate, -gain)


def test_surplus_by_groups_that_only_the_scenario_names():
    frame, results = data.frame("conditional"), data.fitted("conditional")
    dearer = frame.assign(cost=frame.cost + (frame.region == "west"))
    close(results.consumer_surplus(dearer, "cost", by="region").estimate.to_numpy(), [0, -1])


@pytest.mark.parametrize("price", ["cost + np.minimum(cost, 0.1)", "cost + I(cost > 50)", "np.clip(cost, 0.2, 99)"])
def test_surplus_knows_a_kink_that_the_data_do_not_reach(price):
    frame = data.choices().assign(cost=lambda f: f.cost.mask(f.index < 8, [0.05, 60] * (len(f) // 2)))
    fixed = {"np.minimum(cost, 0.1)": 1} if "minimum" in price else {"I(cost > 50)[T.True]": 1} if "50" in price else {}
    results = lc.ConditionalLogit.from_formula(f"chosen ~ time + {price}", frame, **IDS, fixed=fixed).fit()
    with pytest.raises(lc.LogitChoiceError, match="linear in 'cost'"):
        results.consumer_surplus(frame[8:], "cost", frame[8:])


def test_wtp_knows_that_a_slope_varies_in_a_few_rows(tmp_path):
    frame = data.choices(1000)
    edge = np.sort(frame.time)[2]  # noqa: F841
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + np.maximum(time, edge)", frame, **IDS).fit()
    for fit in (results, reopened(results, tmp_path)):
        with pytest.raises(lc.LogitChoiceError, match="depends on 'time'"):
            fit.wtp("cost")


def test_wtp_values_steps_and_brands_that_label_the_alternatives(tmp_path):
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + alt + I(1 * (time > 0))", data.choices(), **IDS).fit()
    expected = -results.params.drop("cost") / results.params["cost"]
    for fit in (results, reopened(results, tmp_path)):
        found = fit.wtp("cost").estimate
        assert list(found.index) == ["alt[b]", "alt[c]", "alt[d]", "I(1 * (time > 0))"]
        close(found.to_numpy(), expected.to_numpy())


def test_every_display_of_a_factor_s_row_names_its_level_and_base():
    pytest.importorskip("matplotlib").use("Agg")
    frame = data.choices().assign(pixels=lambda f: np.where(f.quality > 0, "many", "few"))
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + C(pixels, Sum) + brand", frame, **IDS).fit()
    wtp = results.wtp("cost")
    assert list(wtp.estimate.index) == ["pixels", "brand[y]", "brand[z]"]
    for found in (wtp, results.get_margeff(), results.get_margeff(variables="pixels", by=frame.region)):
        ticks = " ".join(label.get_text() for label in lc.plot_coefficients(found).axes[0].get_yticklabels())
        assert "pixels (base: few) pixels: many" in ticks
        for shown in (str(found), found.summary().as_latex(), lc.compare([found], wide=True).to_html()):
            assert "many vs few" in shown
    assert "Brand Z (z vs x)" in lc.compare([wtp], rename={"brand[z]": "Brand Z"}).to_text()
    assert "brand = x" in lc.compare([results.odds_ratios()]).to_text()


def test_intervals_of_shares_are_those_of_their_log_odds():
    frame = data.people(60)
    results = lc.Logit.from_formula("y ~ x", frame).fit()
    limits = results.shares(at={"x": 5}).conf_int()
    close(limits.loc[1], results.get_prediction(pd.DataFrame({"x": [5]})).conf_int().iloc[0])
    close(limits.loc[0].to_numpy(), 1 - limits.loc[1].to_numpy()[::-1])
    above = data.fitted("mixed").random_summary().conf_int(1e-12).loc[("time", "share_above_zero")]
    assert 0 < above[0] < above[1] < 1


def test_an_odds_ratio_has_one_test():
    results = lc.Logit.from_formula("y ~ x + z + d", data.people()).fit()
    ratios = results.odds_ratios()
    for theirs, in_logs in {
        "x = 1": "x = 0",
        "2 * z = 1": f"z = {-np.log(2)}",
        "x = 3 * d": f"x - d = {np.log(3)}",
    }.items():
        close(ratios.t_test(theirs).pvalue, results.t_test(in_logs).pvalue, atol=0)
    close(ratios.wald_test("x = 1, z = d").statistic, results.wald_test("x = 0, z = d").statistic)
    close(ratios.t_test("x = 1").conf_int()[0], ratios.conf_int().loc["x"])
    close(ratios.t_test("x + z = 2").effect, ratios.estimate["x"] + ratios.estimate["z"])


def test_fieller_s_interval_and_test_agree():
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time + quality", data.choices(15), **IDS).fit()
    wtp = results.wtp("cost", "fieller")
    close(wtp.pvalues, results.pvalues[["time", "quality"]])
    close(wtp.t_test("time = quality").pvalue, results.t_test("time = quality").pvalue)
    for limit in wtp.conf_int().loc["time"]:
        close(wtp.t_test(f"time = {limit}").pvalue, 0.05)


def test_derived_intervals_use_a_survey_s_degrees_of_freedom():
    frame = data.choices().assign(psu=lambda f: f.person % 10, stratum=lambda f: f.person % 2)
    model = lc.ConditionalLogit.from_formula("chosen ~ cost + time", frame, **IDS)
    results = model.fit(cov_kwds={"groups": "psu", "strata": "stratum"})
    close(results.odds_ratios().conf_int(), np.exp(results.conf_int()))
    for limit in results.wtp("cost", "fieller").conf_int().loc["time"]:
        close(results.t_test(f"time + {limit} * cost = 0").pvalue, 0.05)
    close(results.wtp("cost", "krinsky-robb").conf_int(), results.wtp("cost", "fieller").conf_int(), 0.02)


def test_a_huge_grid_is_refused_before_it_is_listed():
    with pytest.raises(lc.LogitChoiceError, match="Combinations of the values in at"):
        data.fitted("logit").shares(at={"x": range(10**9), "z": range(10**9)})
