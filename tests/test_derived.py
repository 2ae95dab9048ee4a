"""Shares, effects, willingness to pay and welfare, against statsmodels, finite differences and a bootstrap."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats

import logitchoice as lc
from tests import data
from tests.data import IDS, PANEL
from tests.helpers import close, delta_errors, derivative, utility_by_name

LONG = ["conditional", "wtp", "mixed", "nested", "latent"]
WITH_OPTIONS = [f"{kind}, {option}" for kind in LONG for option in ("scaled", "constrained")]


def mean_shares(results, frame, params=None):
    predicted = results.model.predict(results.params if params is None else params, frame)
    if "case" in frame:
        return predicted.groupby(frame.alt).sum().to_numpy() / frame.case.nunique()
    return predicted.mean(axis=0) if predicted.ndim == 1 else predicted.mean().to_numpy()


def slope(results, frame, name, params=None, rows=True, scale=1.0):
    def shares(step):
        return mean_shares(results, frame.assign(**{name: frame[name] + step[0] * scale * rows}), params)

    return derivative(shares, [0.0], 1e-4)[..., 0]


@pytest.mark.parametrize("model, theirs, outcome", [(lc.Logit, smf.logit, "vote"), (lc.MNL, smf.mnlogit, "PID")])
@pytest.mark.parametrize(
    "at, method",
    [
        ("overall", "dydx"),
        ("overall", "eyex"),
        ("overall", "dyex"),
        ("overall", "eydx"),
        ("mean", "dydx"),
        ("mean", "eyex"),
        ("median", "dydx"),
        ("zero", "dydx"),
    ],
)
def test_marginal_effects_are_statsmodels(model, theirs, outcome, at, method):
    method = method if model is lc.Logit else method.replace("ex", "dx")  # statsmodels' MNLogit fails on the others.
    frame, formula = data.anes(), f"{outcome} ~ logpopul + selfLR + age"
    ours, expected = (
        model.from_formula(formula, frame).fit().get_margeff(at, method),
        theirs(formula, frame).fit(disp=0).get_margeff(at, method),
    )
    close(ours.estimate, expected.margeff)
    close(ours.bse, expected.margeff_se, 1e-5)


@pytest.mark.parametrize("at", ["overall", "mean"])
def test_dummies_and_factors_are_statsmodels(at):
    frame, formula = data.people().assign(male=lambda f: np.where(f.firm % 2, "m", "f")), "y ~ male + x + d"
    ours, expected = (
        lc.Logit.from_formula(formula, frame).fit().get_margeff(at, dummy=True),
        smf.logit(formula, frame).fit(disp=0).get_margeff(at, dummy=True),
    )
    assert list(ours.estimate.index) == ["male", "x", "d"]
    close(ours.estimate, expected.margeff)
    close(ours.bse, expected.margeff_se, 1e-5)


def test_effects_for_each_case():
    frame = data.people()
    close(
        lc.Logit.from_formula("y ~ x + z", frame).fit().get_margeff("all").estimate,
        smf.logit("y ~ x + z", frame).fit(disp=0).get_margeff("all").margeff,
    )


@pytest.mark.parametrize(
    "terms",
    [
        "z + I(z**2)",
        "np.log(z) * x",
        "cr(z, df=4, constraints='center')",
        "standardize(z):g",
        "bs(z, df=4, lower_bound=0, upper_bound=6)",
    ],
)
@pytest.mark.parametrize("model, outcome", [(lc.Logit, "y"), (lc.MNL, "pick")])
def test_effects_go_through_every_term(model, outcome, terms):
    frame = data.people()
    results = model.from_formula(f"{outcome} ~ {terms}", frame).fit()
    effect = results.get_margeff(variables="z")
    close(np.ravel(effect.estimate), np.ravel(slope(results, frame, "z")), 1e-5)
    close(np.ravel(effect.bse), delta_errors(lambda params: slope(results, frame, "z", params), results), 1e-4)


def test_effects_at_a_spline_s_boundary_and_across_a_step():
    frame = data.people().assign(age=lambda f: np.round(f.z * 10))
    spline = lc.Logit.from_formula("y ~ bs(z, df=4)", frame).fit()
    inside = frame.assign(z=frame.z.clip(frame.z.min() + 1e-4, frame.z.max() - 1e-4))
    close(spline.get_margeff().estimate["z"], slope(spline, inside, "z"), 1e-4)
    for step in ("I(age > 30)", "np.where(age > 30, 1, 0)"):
        results = lc.Logit.from_formula(f"y ~ age + {step}", frame).fit()
        close(
            results.get_margeff().estimate["age"],
            (results.predict() * (1 - results.predict())).mean() * results.params["age"],
            1e-5,
        )
    only = lc.Logit.from_formula("y ~ I(age > 30)", frame).fit()
    close(only.get_margeff().estimate["I(age > 30)"], np.diff(frame.groupby(frame.age > 30).y.mean())[0])


def test_factors_give_contrasts_with_their_base():
    frame = data.people()
    results = lc.MNL.from_formula("pick ~ C(g, Treatment('q')) * x + C(k)", frame).fit()
    effects = results.get_margeff().estimate
    assert list(effects.index) == ["g[p]", "g[r]", "x", "k[2]", "k[3]"]
    close(effects.loc["g[r]"], mean_shares(results, frame.assign(g="r")) - mean_shares(results, frame.assign(g="q")))
    close(effects.sum(axis=1), 0, atol=1e-10)


@pytest.mark.parametrize(
    "model, options",
    [
        (lc.ConditionalLogit, {"base": "c"}),
        (lc.NestedLogit, {"nests": data.NESTS}),
        (lc.MixedLogit, {"wtp_space": "cost"}),
    ],
)
def test_contrasts_of_a_trait_in_long_data(model, options):
    frame = data.nested(ragged=True)
    results = model.from_formula("chosen ~ cost | C(f, Sum) + income | time", frame, **IDS, **options).fit()

    def contrast(params=None):
        return mean_shares(results, frame.assign(f=3), params) - mean_shares(results, frame.assign(f=1), params)

    effects = results.get_margeff(variables="f")
    close(effects.estimate.loc["f[3]"].to_numpy(), contrast())
    close(effects.bse.loc["f[3]"].to_numpy(), delta_errors(contrast, results), 1e-5)


@pytest.mark.parametrize("kind", LONG + WITH_OPTIONS)
def test_long_models_get_every_quantity_from_their_probabilities(kind):
    frame, results = data.frame(kind), data.fitted(kind)
    close(results.shares().estimate.to_numpy(), mean_shares(results, frame))
    close(
        results.shares().bse.to_numpy(), delta_errors(lambda params: mean_shares(results, frame, params), results), 1e-5
    )

    def own(params=None, scale=1.0):
        return slope(results, frame, "time", params, frame.alt == "b", scale)

    effects = results.get_margeff(variables="time")
    close(effects.estimate["b"].to_numpy(), own(), 1e-5)
    close(effects.bse["b"].to_numpy(), delta_errors(own, results), 1e-4)
    close(effects.estimate.sum(), 0, atol=1e-9)

    def elasticity(params=None):
        return own(params, frame.time) / mean_shares(results, frame, params)

    close(results.elasticities("time").estimate["b"].to_numpy(), elasticity(), 1e-5, 1e-8)
    close(results.elasticities("time").bse["b"].to_numpy(), delta_errors(elasticity, results), 1e-4)
    diversion = results.diversion_ratios("time").estimate
    close(diversion["b"].drop("b"), np.delete(-own() / own()[1], 1), 1e-5)
    close(diversion.sum(), 1)
    trait = results.get_margeff(variables="income")
    close(trait.estimate.loc["income"].to_numpy(), slope(results, frame, "income"), 1e-5)
    close(
        trait.bse.loc["income"].to_numpy(),
        delta_errors(lambda params: slope(results, frame, "income", params), results),
        1e-4,
    )
    close(results.get_margeff().estimate.loc["time"].iloc[:, :4], effects.estimate)
    close(results.get_margeff("mean").estimate.groupby(level=0).sum(), 0, atol=1e-9)


def mean_log_change(results, frame, changed, params, step):
    """By alternative, over the cases that offer it and in which something changes."""
    before, after = (np.log(results.model.predict(params, each)) for each in (changed(-step), changed(step)))
    touched = (changed(step) != frame).any(axis=1).groupby(frame.case).transform("any")
    return ((after - before) / (2 * step))[touched].groupby(frame.alt).mean().to_numpy()


@pytest.mark.parametrize("kind", LONG)
@pytest.mark.parametrize("people", [40, 700])  # Cases that offer an alternative are picked out of large blocks only.
def test_effects_on_log_probabilities(kind, people):
    frame, results = data.choices(people, 2, seed=3, ragged=True), data.fitted(kind)
    for name, rows in (("time", frame.alt == "b"), ("income", True)):

        def expected(params, name=name, rows=rows):
            def changed(step):
                return frame.assign(**{name: frame[name] * (1 + step * rows)})

            return mean_log_change(results, frame, changed, params, 1e-4)

        found = results.elasticities(name, "simple", data=frame)
        estimate, bse = (table["b"] if name == "time" else table for table in (found.estimate, found.bse))
        close(estimate.to_numpy(), expected(results.params), 1e-5)
        close(bse.to_numpy(), delta_errors(expected, results), 1e-4)


@pytest.mark.parametrize("kind", ["conditional", "nested", "latent"])
def test_log_effects_where_a_probability_underflows(kind):
    results, frame = data.fitted(kind), data.choices(1, 1, seed=3).assign(cost=[1, 1, 1, 1e4], income=1.0)
    # The last alternative's log-probability is its utility, over lambda in a nest; in a mixture, in the kindest class.
    cost = results.params.filter(like="cost").idxmax()

    def slope_of(params):
        return params[cost] / params.get("lambda.cd", 1.0)

    own, expected = results.get_margeff(method="eydx", variables="cost", data=frame), results.delta_method(slope_of)
    close([own.estimate.d.d, own.bse.d.d], [expected.estimate.value, expected.bse.value], 1e-5)
    nearer = frame.assign(cost=[1, 1, 1, 150])
    far, near = (results.get_margeff(method="eydx", variables="income", data=each) for each in (frame, nearer))
    close(far.estimate, near.estimate, 1e-5)
    close(far.bse, near.bse, 1e-5)


def test_effects_of_an_attribute_in_every_role():
    frame = data.choices(300, ragged=True)
    formula = "chosen ~ np.log(cost) + cost:quality | 1 | I(cost**2)"
    results = lc.ConditionalLogit.from_formula(formula, frame, **IDS, offset="cost", outside="d").fit()

    def own(params=None):
        return slope(results, frame, "cost", params, frame.alt == "b")

    effects = results.get_margeff(variables="cost")
    close(effects.estimate["b"].to_numpy(), own(), 1e-5)
    close(effects.bse["b"].to_numpy(), delta_errors(own, results), 1e-4)
    close(effects.estimate["d"], 0)


@pytest.mark.parametrize("kind", LONG + WITH_OPTIONS)
def test_consumer_surplus_is_the_area_under_demand(kind):
    frame, results = data.frame(kind), data.fitted(kind)

    def dearer(amount):
        return frame.assign(cost=frame.cost + amount * (frame.alt == "b"))

    def area(params=None):
        nodes, weights = special.roots_legendre(4)
        return (
            -sum(
                w * mean_shares(results, dearer(0.25 * (1 + x)), params)[1] for x, w in zip(nodes, weights, strict=True)
            )
            / 4
        )

    surplus = results.consumer_surplus(dearer(0.5), price="cost")
    close(surplus.estimate, area(), 1e-5)
    close(surplus.bse, delta_errors(area, results), 1e-4)
    close(results.consumer_surplus(frame, "cost", baseline=dearer(0.5)).estimate, -surplus.estimate)


def test_effects_on_many_cases_share_out_the_nodes():
    frame, results = data.choices(5000, 4, "abc", seed=1), data.fitted("mixed")
    expected = slope(results, frame, "time", rows=frame.alt == "b")
    close(results.get_margeff(variables="time", data=frame).estimate["b"].to_numpy()[:3], expected, 1e-3)


def test_logsum():
    frame, results = data.frame("conditional"), data.fitted("conditional")
    close(results.logsum(), np.log(np.exp(utility_by_name(frame, results.params)).groupby(frame.case).sum()))


def test_simple_elasticities_average_the_cases_that_offer_both():
    frame, results = data.frame("conditional"), data.fitted("conditional")
    wide = frame.assign(p=results.predict()).pivot(index="case", columns="alt", values=["p", "cost"])
    table = results.elasticities("cost", average="simple").estimate
    close(table.loc["a", "a"], (results.params["cost"] * wide.cost.a * (1 - wide.p.a)).mean())
    close(table.loc["a", "b"], (-results.params["cost"] * wide.cost.b * wide.p.b)[wide.p.a.notna()].mean())


def test_weights_groups_and_settings():
    frame = data.people()
    results = data.build("mnl", weights="w").fit()
    shares = results.shares(by="g", at={"x": [-1, 1], "z": 2}).estimate
    part = frame[frame.g == "q"].assign(x=1, z=2)
    close(shares.loc[("q", 1)].to_numpy(), np.average(results.predict(part), axis=0, weights=part.w))
    close(results.shares(frame, by="d").estimate, results.shares(by=frame.d).estimate)
    close(
        results.get_margeff({"z": 2}, by="g").estimate.loc["q"].loc[["x"]],
        results.get_margeff(data=frame[frame.g == "q"].assign(z=2), variables="x").estimate,
    )
    change = results.shares(frame.assign(x=frame.x + 1), baseline=frame)
    close(change.estimate, results.shares(frame.assign(x=frame.x + 1)).estimate - results.shares().estimate)
    close(change.t_test("bus + car + rail = 0").effect, 0, atol=1e-12)
    assert change.summary_frame().shape == (3, 6) and change.cov_params().shape == (3, 3)


def test_numeric_labels_stay_apart_from_numbers_in_a_hypothesis():
    shares = data.fitted("logit").shares()
    close(shares.t_test("[1] = 0.5").statistic, (shares.estimate[1] - 0.5) / shares.bse[1])


def test_errors_match_a_parametric_bootstrap():
    frame, results = data.frame("conditional"), data.fitted("conditional")
    scenario = frame.assign(cost=frame.cost * np.where(frame.alt == "a", 1.5, 1))

    def quantities(fit):
        return [
            fit.shares(scenario, frame),
            fit.elasticities("cost"),
            fit.consumer_surplus(scenario, "cost"),
            fit.wtp("cost", variables="time"),
        ]

    fits = (data.build("conditional", frame.assign(chosen=results.simulate(seed=seed))).fit() for seed in range(150))
    drawn = [np.concatenate([np.ravel(each.estimate) for each in quantities(fit)]) for fit in fits]
    close(np.std(drawn, axis=0), np.concatenate([np.ravel(each.bse) for each in quantities(results)]), 0.2)


def test_prediction_intervals(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    frame = frame[frame.case < 8] if "case" in frame else frame.head(8)
    table = results.get_prediction(frame).summary_frame()
    close(table.predicted.to_numpy(), np.ravel(results.predict(frame)))
    close(table.se.to_numpy(), delta_errors(lambda params: results.model.predict(params, frame), results), 1e-5)
    assert (
        (table.ci_lower > 0)
        & (table.ci_lower < table.predicted)
        & (table.predicted < table.ci_upper)
        & (table.ci_upper < 1)
    ).all()


def test_prediction_intervals_are_statsmodels_even_far_out():
    frame, new = data.people(), pd.DataFrame({"x": [0, 60, -60], "z": [1, 150, 2], "d": [0, 400, 1]})
    ours, theirs = lc.Logit.from_formula("y ~ x + d", frame).fit(), smf.logit("y ~ x + d", frame).fit(disp=0)
    close(ours.get_prediction(new).conf_int(), theirs.get_prediction(new).conf_int(), atol=0)


def test_evaluate(kind):
    results, frame = data.fitted(kind), data.frame(kind)
    performance = results.evaluate(frame.sample(frac=1, random_state=0))
    close(performance.llf, results.llf)
    table = results.pred_table(frame)
    close(performance["hit_rate"], np.trace(table) / table.to_numpy().sum())
    close(performance.shares.predicted, results.shares().estimate)
    if kind != "aggregate":
        close(performance.log_loss, -results.llf / results.nobs)


def test_wtp_intervals():
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time + brand", data.choices(), **IDS).fit()
    delta, fieller, drawn = (results.wtp("cost", ci=ci) for ci in ("delta", "fieller", "krinsky-robb"))
    assert list(delta.estimate.index) == ["time", "brand[y]", "brand[z]"]
    close(delta.estimate["brand[z]"], -results.params["brand[T.z]"] / results.params["cost"])
    close(delta.bse["time"], results.delta_method(lambda b: -b["time"] / b["cost"]).bse.iloc[0])
    for limit in fieller.conf_int().loc["time"]:
        close(results.t_test(f"time + {limit!r} * cost = 0").pvalue, 0.05)
    close(drawn.conf_int(), fieller.conf_int(), atol=0.01)


def test_wtp_where_slopes_vary():
    frame = data.choices()
    results = lc.ConditionalLogit.from_formula(
        "chosen ~ np.log(cost) + time + time:income + I(quality / 60)", frame, **IDS
    ).fit()
    with pytest.raises(lc.LogitChoiceError, match="at=.*'cost'"):
        results.wtp("cost")
    with pytest.raises(lc.LogitChoiceError, match="depends on 'income'"):
        results.wtp("cost", at={"cost": 2})
    b, found = results.params, results.wtp("cost", at={"cost": [1, 2], "income": 3}).estimate
    close(found[(2, "time")], -(b["time"] + 3 * b["time:income"]) / (b["np.log(cost)"] / 2))
    close(found[(1, "quality")], -b["I(quality / 60)"] / 60 / b["np.log(cost)"])
    by_alternative = data.fitted("conditional")
    close(
        by_alternative.wtp("cost").estimate["time:c"], -by_alternative.params["time:c"] / by_alternative.params["cost"]
    )
    binary = lc.Logit.from_formula("y ~ x + z", frame := data.people()).fit()
    close(binary.wtp("z").estimate["x"], -binary.params["x"] / binary.params["z"])


def test_a_weak_price_coefficient_warns():
    results = lc.ConditionalLogit.from_formula("chosen ~ quality + time", data.choices(seed=1), **IDS).fit()
    with pytest.warns(lc.LogitChoiceWarning, match="cannot be told from zero"):
        assert results.wtp("quality", ci="fieller").conf_int().loc["time"].tolist() == [-np.inf, np.inf]


def test_wtp_under_random_coefficients():
    frame, formula = data.train(), "chosen ~ price + time + comfort"
    results = lc.MixedLogit.from_formula(
        formula, frame, **PANEL, random={"price": "neg_lognormal", "time": "neg_lognormal"}
    ).fit()
    b, found = results.params, results.wtp("price")
    medians = results.delta_method(
        lambda b: {"time": -np.exp(b["time"] - b["price"]), "comfort": b["comfort"] / np.exp(b["price"])}
    )
    close(found.estimate, medians.estimate, 1e-4)
    close(found.bse, medians.bse, 0.02)
    spread, table = np.hypot(b["sd.time"], b["sd.price"]), found.distribution()
    close(table.loc["time", "mean"], found.estimate["time"] * np.exp(spread**2 / 2), 0.01)
    close(table.loc["time", "5%"], found.estimate["time"] * np.exp(spread * stats.norm.ppf(0.95)), 0.01)
    close(results.wtp("price", ci="krinsky-robb").conf_int(), found.conf_int(), 0.1)


LOGNORMALS = {"cost": "neg_lognormal", "time": "lognormal"}


@pytest.mark.parametrize(
    ("options", "expected", "intervals"),
    [
        ({"constraints": "time = -0.6 * cost"}, 0.6, ["fieller"]),
        ({"constraints": "time = -0.6 * cost", "random": {"time": "normal"}}, 0.6, ["fieller"]),
        ({"constraints": "time = cost - 0.5", "random": LOGNORMALS}, np.exp(-0.5), []),
        ({"fixed": {"time": 0.6}, "wtp_space": "cost"}, 0.6, ["fieller"]),
        ({"fixed": {"time": 0.6}, "wtp_space": "cost", "random": {"time": "normal"}}, 0.6, ["fieller"]),
    ],
)
def test_wtp_that_a_constraint_decides_has_no_test(options, expected, intervals):
    frame = data.choices(60, spread=0.5)
    ids = {**PANEL, "draws": 32, "draw_type": "halton"} if "random" in options else IDS
    kind = lc.MixedLogit if options.keys() & {"random", "wtp_space"} else lc.ConditionalLogit
    results = kind.from_formula("chosen ~ cost + time + quality", frame, **ids, **options).fit()
    for ci in ["delta", "krinsky-robb", *intervals]:
        table = results.wtp("cost", ci=ci).summary_frame()
        close(table.loc["time", ["estimate", "ci_lower", "ci_upper"]], [expected] * 3, 1e-9)
        assert table.loc["time", "std_err"] == 0
        assert table.loc["time", ["z", "p_value"]].isna().all()
        assert table.loc["quality", "ci_lower"] < table.loc["quality", "estimate"] < table.loc["quality", "ci_upper"]


def test_moments_that_do_not_exist_are_refused():
    frame = data.train()
    results = lc.MixedLogit.from_formula("chosen ~ price + time", frame, **PANEL, random={"price": "normal"}).fit()
    with pytest.warns(lc.LogitChoiceWarning, match="no mean: the coefficient of 'price' is normal"):
        assert "mean" not in results.wtp("price").distribution()
    with pytest.raises(lc.LogitChoiceError, match="does not exist: the coefficient of 'price' is normal"):
        results.consumer_surplus(frame, "price")


@pytest.mark.parametrize(
    "formula", ["chosen ~ np.log(cost)", "chosen ~ cost + I(cost**2)", "chosen ~ 0 | 0 | cost", "chosen ~ cost:brand"]
)
def test_surplus_needs_a_linear_price(formula):
    frame = data.choices()
    with pytest.raises(lc.LogitChoiceError, match="linear in 'cost'"):
        lc.ConditionalLogit.from_formula(formula, frame, **IDS).fit().consumer_surplus(frame, "cost")


def test_derived_quantities_can_be_pickled(kind):
    results = data.fitted(kind)
    found = [
        results.shares(),
        results.wtp(
            "x" if kind in ("logit", "mnl") else "cost", "krinsky-robb", at={"z": 2} if kind == "logit" else None
        ),
    ]
    for each in found + ([] if kind == "wtp" else [results.odds_ratios()]):
        assert pickle.loads(pickle.dumps(each)).summary_frame().equals(each.summary_frame())


def test_money_is_refused_for_a_price_that_is_also_the_offset():
    frame = data.choices()
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time", frame, **IDS, offset="cost").fit()
    close(
        results.elasticities("cost").estimate,
        lc.ConditionalLogit.from_formula("chosen ~ cost + time", frame, **IDS).fit().elasticities("cost").estimate,
    )
    for call in (lambda: results.wtp("cost"), lambda: results.consumer_surplus(frame, "cost")):
        with pytest.raises(lc.LogitChoiceError, match="'cost' is the offset"):
            call()


def test_odds_ratios():
    results = data.fitted("nested")
    ratios = results.odds_ratios()
    assert "lambda.ab" not in ratios.estimate.index
    close(ratios.conf_int(), np.exp(results.conf_int().iloc[:-2]))
    close(ratios.pvalues, results.pvalues.iloc[:-2])


@pytest.mark.parametrize("options", [{"alt": "alt", "outside": "d"}, {"alt": "alt"}, {}])
def test_market(options):
    frame = data.choices()
    results = lc.ConditionalLogit.from_formula(
        "chosen ~ cost + brand + time:income", frame, case="case", panel="person", weights="w", **options
    ).fit()
    products = pd.DataFrame({"product": ["new", "old"], "cost": [1.0, 2.0], "brand": ["z", "x"], "time": [1.0, 0.0]})
    market, b, folk = results.market(products), results.params, frame.groupby("person").first()
    odds = {
        "new": np.exp(b["cost"] + b["brand[T.z]"] + b["time:income"] * folk.income),
        "old": np.exp(2 * b["cost"] + 0 * folk.income),
    }
    odds = pd.DataFrame(odds | ({"d": np.exp(b["Intercept:d"])} if "outside" in options else {}))
    close(results.shares(market).estimate, odds.div(odds.sum(axis=1), axis=0).apply(np.average, weights=folk.w))
    assert results.elasticities("cost", data=market).estimate.loc["new", "new"] < 0
    with pytest.raises(lc.DataError, match="'brand'"):
        results.market(products.drop(columns="brand"))


@pytest.mark.parametrize("call, message", [
    (lambda r, f: r.elasticities("cots"), "Did you mean 'cost'"),
    (lambda r, f: r.get_margeff(variables="quality"), "Unknown variable 'quality'"),
    (lambda r, f: r.shares(f.drop(columns="time")), "Unknown column 'time'"),
    (lambda r, f: r.shares(at={"quality": 1}), "Unknown variable 'quality'"),
    (lambda r, f: r.shares(at={"brand": "w"}), "the level 'w'"),
    (lambda r, f: r.shares(at={"cost": "high"}), "must hold numbers"),
    (lambda r, f: r.shares(by="nowhere"), "Unknown column 'nowhere'"),
    (lambda r, f: r.shares(by="brand"), "varies within"),
    (lambda r, f: r.elasticities("brand"), "factor"),
    (lambda r, f: r.diversion_ratios("income"), "describes the chooser"),
    (lambda r, f: r.get_margeff(method="dxdy"), "Unknown method"),
    (lambda r, f: r.wtp("price"), "Unknown variable 'price'"),
    (lambda r, f: r.consumer_surplus(f[f.case > 20], "cost"), "same cases"),
    (lambda r, f: r.delta_method(lambda b: b["cots"]), "Did you mean 'cost'"),
    (lambda r, f: r.iia_test(["e"]), "Unknown alternative 'e'"),
    (lambda r, f: r.shares().conf_int(95), "between 0 and 1"),
])  # fmt: skip
def test_bad_requests_name_their_fault(call, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        call(data.fitted("conditional"), data.frame("conditional"))
