"""Each plot draws the right numbers on labelled axes."""

import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from scipy import stats

import logitchoice as lc
from tests import data
from tests.helpers import close

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def drawn(figure):
    figure.canvas.draw()
    assert all(axes.get_xlabel() and axes.get_ylabel() for axes in figure.axes)
    return figure.axes[0]


def words(figure):
    figure.canvas.draw()
    return " ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text) if text.get_visible())


def series_of(figure):
    """The name that the legend gives to each colour."""
    key = figure.legends[0] if figure.legends else figure.axes[0].get_legend()
    pairs = zip(key.legend_handles, key.get_texts(), strict=True) if key else ()
    return {handle.get_color(): text.get_text() for handle, text in pairs}


def estimates_in(axes):
    return [line for line in axes.lines if line.get_zorder() > 0]  # Guides lie behind.


def points(figure):
    """As a reader finds them: [estimate, lower, upper] by panel, series and the nearest row."""
    found, series = {}, series_of(figure)
    rows = {tick.get_position()[1]: tick.get_text() for tick in figure.axes[0].get_yticklabels()}
    for axes in figure.axes:
        for line, bars in zip(estimates_in(axes), axes.collections, strict=True):
            for (x, y), bar in zip(line.get_xydata(), bars.get_segments(), strict=True):
                assert bar[0, 1] == y
                row = rows[min(rows, key=lambda place: abs(place - y))]
                found[axes.get_title(), series.get(line.get_color(), ""), row, y] = [x, *bar[:, 0]]
    plain = {key[:3]: value for key, value in found.items()}
    return plain if len(plain) == len(found) else found


def curves(figure):
    """Rows of [value, estimate, lower, upper], by panel and series."""
    found, series = {}, series_of(figure)
    for axes in figure.axes:
        for line, band in zip(estimates_in(axes), axes.collections, strict=True):
            outline = pd.Series(*band.get_paths()[0].vertices.T[::-1]).groupby(level=0)
            table = np.column_stack([line.get_xydata(), outline.min(), outline.max()])
            found[axes.get_title(), series.get(line.get_color(), "")] = table
    return found


def figures(derived):
    return derived.summary_frame()[["estimate", "ci_lower", "ci_upper"]].sort_index()


@pytest.fixture(scope="module")
def survey():
    """A choice experiment with an opt-out."""
    frame = data.choices().replace({"alt": {"d": "none"}})
    return lc.ConditionalLogit.from_formula(
        "chosen ~ cost + brand + cost:income", frame, **data.PANEL, outside="none"
    ).fit()


def test_every_model_can_be_plotted(kind):
    results = data.fitted(kind)
    figure = lc.plot_coefficients(results, constants=True)
    drawn(figure)
    expected = np.column_stack([results.params, results.conf_int()])
    close(np.array(sorted(points(figure).values())), np.array(sorted(expected.tolist())))
    assert drawn(lc.plot_probabilities(results, "x" if kind in ("logit", "mnl") else "cost", values=[1, 2])).lines
    predicted, observed = drawn(lc.plot_calibration(results, bins=4)).lines[1].get_data()
    close(np.mean(observed), np.mean(predicted), atol=0.01)
    assert (np.diff(observed) > 0).all()


def test_coefficients_of_several_models_on_given_axes():
    figure, axes = pyplot.subplots()
    fits = {"_one $": data.fitted("conditional"), "two": data.fitted("mixed")}
    assert lc.plot_coefficients(fits, keep=["cost"], rename={"cost": "$a_$"}, ax=axes) is figure
    close(drawn(figure).collections[1].get_segments()[0][:, 0], fits["two"].conf_int().loc["cost"].to_numpy())
    assert [text.get_text() for text in axes.get_legend().get_texts()] == [r"_one \$", "two"]


def test_probabilities():
    results, frame = data.fitted("logit"), data.people()
    axes = drawn(lc.plot_probabilities(results, "x", by="g"))
    grid, curve = axes.lines[1].get_data()
    close(curve[3], results.predict(frame[frame.g == "q"].assign(x=grid[3])).mean())
    assert [tick.get_text() for tick in drawn(lc.plot_probabilities(results, "g")).get_xticklabels()] == ["p", "q", "r"]
    long, frame = data.fitted("conditional"), data.frame("conditional")
    own = drawn(lc.plot_probabilities(long, "cost", values=[1, 2], alternatives=["b"])).lines[0].get_ydata()
    close(own[1], long.shares(frame.assign(cost=frame.cost.mask(frame.alt == "b", 2))).estimate["b"])


def test_odds_ratios_are_on_a_log_axis_with_plain_ticks_and_no_constant():
    odds = data.fitted("logit").odds_ratios()
    for plot in (lc.plot_coefficients, lc.plot_effects):
        figure = plot(odds, alpha=0.1, rename={"g": "Group", "z": "Size", "unused": "?"})
        axes = drawn(figure)
        assert axes.get_xscale() == "log" and "90%" in axes.get_xlabel()
        assert [float(tick.get_text()) for tick in axes.get_xticklabels()] == pytest.approx(axes.get_xticks())
        assert [row for _, _, row in points(figure)] == ["Group: q", "Group: r", "x", "log(Size)"]
        close(points(figure)["", "", "Group: q"], [odds.estimate["g[T.q]"], *odds.conf_int(0.1).loc["g[T.q]"]])
        assert "Group (base: p)" in words(figure) and "y = 1" in words(figure)
        assert axes.lines[-1].get_xdata()[0] == 1
        assert ("", "", "Intercept") in points(plot(odds, keep=["x", "Intercept"]))
        assert len(points(plot(odds, keep="x", constants=True))) == 2
    assert drawn(lc.plot_coefficients(data.fitted("logit"))).get_xscale() == "linear"


def test_outcomes_are_panels_and_classes_are_series():
    mnl, latent = data.fitted("mnl"), data.fitted("latent")
    figure = lc.plot_coefficients(mnl, rename={"rail": "Train"})
    assert [axes.get_title() for axes in figure.axes] == ["car", "Train"] and "Base alternative: bus" in words(figure)
    close(points(figure)["Train", "", "g: r"][0], mnl.params["g[T.r]:rail"])
    close(points(lc.plot_effects(mnl.odds_ratios()))["car", "", "x"][0], np.exp(mnl.params["x:car"]))
    shared = lc.plot_coefficients(mnl, ax=pyplot.subplots()[1])
    close(points(shared)["", "rail", "x"][0], mnl.params["x:rail"])
    given = lc.plot_coefficients(mnl, ax=pyplot.subplots(2)[1])
    close(points(given)["rail", "", "x"][0], mnl.params["x:rail"])
    close(points(lc.plot_coefficients(latent))["", "class2", "time"][0], latent.params["class2.time"])
    close(points(lc.plot_effects(latent.wtp("cost")))["", "class2", "time"][0], latent.wtp("cost").estimate.class2.time)


def test_effects_as_points(survey):
    mnl = data.fitted("mnl")
    effects = mnl.get_margeff(variables=["x", "z"], by="g")
    found = points(lc.plot_effects(effects))
    assert len(found) == 18
    for (group, variable, outcome), expected in figures(effects).iterrows():
        close(found[outcome, f"g = {group}", variable], expected.to_numpy())
    close(points(lc.plot_effects(mnl.shares()))["", "", "car"], figures(mnl.shares()).loc["car"].to_numpy())
    by_group = mnl.shares(by="g")
    close(points(lc.plot_effects(by_group))["car", "", "g = q"], figures(by_group).loc["q", "car"].to_numpy())

    elasticities = survey.elasticities("cost")
    found = points(lc.plot_effects(elasticities))
    assert len(found) == 12  # The opt-out has no cost to change.
    close(found["Share of none", "", "cost of b"], figures(elasticities).loc["none", "b"].to_numpy())
    fieller = survey.wtp("cost", ci="fieller", at={"income": 0})
    close(points(lc.plot_effects(fieller))["", "", "brand: z"], figures(fieller).loc["brand[z]"].to_numpy())


def test_effects_as_curves():
    mnl, logit = data.fitted("mnl"), data.fitted("logit")
    shares = mnl.shares(by="g", at={"x": [1, -1, 0.5], "z": 2})
    figure = lc.plot_effects(shares, rename={"z": "Size", "x": "Age"}, strict=True)
    assert len(curves(figure)) == 9 and "Size = 2" in words(figure) and drawn(figure).get_xlabel() == "Age"
    expected = figures(shares).xs("q").xs("rail", level=1)
    close(curves(figure)["rail", "g = q"], expected.reset_index().to_numpy())

    ratios = logit.contrasts("g", kind="ratio", at={"x": [-1, 0, 1], "z": [2, 4]})
    figure = lc.plot_effects(ratios, x="z")
    assert drawn(figure).get_yscale() == "log" and "g = p" in words(figure)
    close(curves(figure)["g: r", "x = -1"], figures(ratios).xs(-1).xs("g[r]", level=1).reset_index().to_numpy())

    frame = data.people()
    pooled = lc.pool([data.build("logit", frame[k:]).fit().shares(at={"x": [-1, 2]}) for k in (0, 100)])
    (event,) = curves(lc.plot_effects(pooled, keep="1")).values()
    close(event, figures(pooled).xs(1, level=1).reset_index().to_numpy())


def test_numbered_groups_are_no_grid(survey):
    logit, groups = data.fitted("logit"), data.people().k
    found = curves(lc.plot_effects(logit.shares(by=groups, at={"z": [2, 3]})))
    assert [series for _, series in found] == ["k = 1", "k = 2", "k = 3"]
    assert ("", "k = 2", "x") in points(lc.plot_effects(logit.get_margeff(by=groups)))
    assert ("", "f = 2", "brand: y") in points(lc.plot_effects(survey.wtp("cost", by=data.choices().f)))


def test_an_unbounded_interval_ends_in_an_arrow():
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + quality", data.choices(), **data.IDS).fit()
    with pytest.warns(lc.LogitChoiceWarning, match="cannot be told from zero"):
        figure = lc.plot_effects(results.wtp("quality", ci="fieller"))
    axes = drawn(figure)
    close(axes.collections[0].get_segments()[0][:, 0], axes.get_xlim())
    assert len(axes.collections) == 3 and "arrow" in words(figure)


def test_adjusted_curves_set_a_column_where_groups_observe_it():
    results, frame = data.fitted("logit"), data.people()
    figure = lc.plot_probabilities(results, "x", at={"g": ["p", "q"], "z": 2}, values=[-1, 1])
    close(curves(figure)["", "g = q"][1, 1], results.predict(frame.assign(g="q", z=2, x=1)).mean())
    assert "z = 2" in words(figure)
    figure = lc.plot_probabilities(results, at={"x": [-1, 1, 2], "z": [2, 3]}, by="g")
    close(curves(figure)["", "g = r, z = 3"][2, 1], results.predict(frame[frame.g == "r"].assign(z=3, x=2)).mean())


def test_a_market_s_uptake_and_demand_curves(survey):
    products = pd.DataFrame({"product": ["A", "B"], "cost": [1.0, 2.0], "brand": ["x", "y"]})
    alone, both = survey.market(products[:1]), survey.market(products)
    (uptake,) = curves(lc.plot_probabilities(survey, "cost", data=alone)).values()
    assert uptake[0, 0] < 0.6 and uptake[-1, 0] > 2.9  # the costs of the experiment
    close(uptake[7, 1], survey.shares(alone.assign(cost=uptake[7, 0])).estimate["A"])
    (opt_out,) = curves(lc.plot_probabilities(survey, "cost", data=alone, alternatives="none")).values()
    close(opt_out[:, 1], 1 - uptake[:, 1])

    own = curves(lc.plot_probabilities(survey, "cost", data=both, values=[1, 3], at={"income": 1}))
    assert list(own) == [("", "A"), ("", "B")]
    dear = both.assign(cost=both.cost.mask(both.alt == "B", 3))
    close(own["", "B"][1, 1], survey.shares(dear.assign(income=1)).estimate["B"])
    demand = lc.plot_effects(survey.shares(both, at={"cost": {"B": [1, 3]}}), rename={"cost": "Price"}, strict=True)
    assert drawn(demand).get_xlabel() == "Price of B"
    close(curves(demand)["A", ""][1, 1:], figures(survey.shares(dear)).loc["A"].to_numpy())
    together = lc.plot_probabilities(survey, at={"cost": {"B": [1, 3]}}, data=both)
    close(curves(together)["", "none"], curves(demand)["none", ""])


def test_roc_curves_weigh_their_cases():
    frame = data.people()
    train, test = frame[::2], frame[1::2]
    fits = {name: lc.Logit.from_formula(f"y ~ {name}", train, weights="w").fit() for name in ("x", "g")}
    figure = lc.plot_roc(fits, {"own": None, "new": test})
    lines = iter(estimates_in(drawn(figure)))
    for name, results in fits.items():
        for sample, cases in (("own", train), ("new", test)):
            risk = results.predict(cases).round(10)
            cuts = [np.inf, *np.unique(risk)[::-1]]
            rates = [[np.average(risk >= cut, weights=cases.w * (cases.y == y)) for y in (0, 1)] for cut in cuts]
            close(next(lines).get_xydata(), np.array(rates))
            assert f"{name}, {sample}, AUC = {results.evaluate(cases).auc:.3f}" in words(figure)


def test_one_rename_serves_every_plot():
    logit, mixed = data.fitted("logit"), data.fitted("mixed")
    names = {"y": "_Buys $a_$ 5%", "time": "_Buys $a_$ 5%"}
    calls = [
        (lc.plot_coefficients, logit), (lc.plot_effects, logit.get_margeff()), (lc.plot_probabilities, logit, "x"),
        (lc.plot_roc, logit), (lc.plot_calibration, logit), (lc.plot_random, mixed),
    ]  # fmt: skip
    for plot, *arguments in calls:
        assert r"_Buys \$a_\$ 5%" in words(plot(*arguments, rename=names))
        plot(*arguments, rename={"time" if plot is lc.plot_random else "x": "New"}, strict=True)
        with pytest.raises(lc.LogitChoiceError, match="nowhere"):
            plot(*arguments, rename={"nowhere": "?"}, strict=True)


def test_figures_grow_to_hold_long_names_and_many_outcomes():
    frame = data.anes().assign(job=lambda f: [f"A rather long name of an occupation, {k % 10}" for k in f.index])
    results = lc.MNL.from_formula("PID ~ age + job", frame).fit()
    outcomes = {k: f"Independent, but leaning to party number {k}" for k in range(7)}
    for figure in (
        lc.plot_effects(results.get_margeff(), rename=outcomes),
        lc.plot_probabilities(results, "job", values=frame.job[:10], rename=outcomes),
    ):
        figure.canvas.draw()
        box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert box.x0 >= 0 and box.y0 >= 0 and box.x1 <= width and box.y1 <= height
        assert all(min(axes.bbox.size / figure.dpi) > 1.5 for axes in figure.axes)


def test_tastes():
    results = data.fitted("mixed")
    axes = drawn(lc.plot_random(results))
    values, density = axes.lines[0].get_data()
    close(density, stats.norm.pdf(values, *results.params[["time", "sd.time"]]))
    close(sum(bar.get_height() * bar.get_width() for bar in axes.patches), 1)


def test_correlated_tastes_are_shown_as_deviations_and_correlations():
    frame = data.choices(60, 5, spread=1.0)
    options = {"random": {"cost": "normal", "time": "normal"}, "correlated": True, "draws": 50}
    results = lc.MixedLogit.from_formula("chosen ~ cost + time", frame, **data.PANEL, **options).fit()
    found = [estimate for estimate, _, _ in points(lc.plot_coefficients(results)).values()]
    covariance = results.random_cov().to_numpy()
    deviations = np.sqrt(np.diag(covariance))
    close(found[2:], [*deviations, covariance[0, 1] / deviations.prod()])


def test_losses():
    lines = {line.get_label(): line.get_data() for line in drawn(lc.plot_losses()).lines}
    assert len(lines) == 5
    close(lines["hinge"][1], np.maximum(0, 1 - lines["hinge"][0]))


@pytest.mark.parametrize("call, message", [
    (lambda: lc.plot_coefficients(), "empty"),
    (lambda: lc.plot_calibration(data.build("logit")), r"fit\(\) returns"),
    (lambda: lc.plot_random(data.fitted("logit")), "random="),
    (lambda: lc.plot_probabilities(data.fitted("logit"), "age"), "Unknown variable 'age'"),
    (lambda: lc.plot_probabilities(data.fitted("logit")), "Name the variable"),
    (lambda: lc.plot_probabilities(data.fitted("logit"), "x", at={"x": [1, 2]}, values=[1]), "Both values and at"),
    (lambda: lc.plot_coefficients(data.fitted("logit"), keep=[]), "nothing to show"),
    (lambda: lc.plot_effects(data.fitted("logit")), "use plot_coefficients"),
    (lambda: lc.plot_effects(data.fitted("logit").get_margeff(at="all")), "each case"),
    (lambda: lc.plot_effects(data.fitted("logit").shares(), x="x"), "numeric column of at"),
    (lambda: lc.plot_roc(data.fitted("mnl")), "two outcomes"),
    (lambda: lc.plot_roc(data.fitted("logit"), data.people().query("y == 1")), "both outcomes"),
])  # fmt: skip
def test_bad_requests(call, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        call()


def test_the_extras_are_imported_late_and_named_when_missing():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import logitchoice as lc; "
        "assert 'dask' not in sys.modules; lc.plot_losses()"
    )
    assert (
        "Install the 'plot' extra"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )
