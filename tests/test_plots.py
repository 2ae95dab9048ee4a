"""Each plot draws the right numbers on labelled axes."""

import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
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


def test_every_model_can_be_plotted(kind):
    results = data.fitted(kind)
    close(drawn(lc.plot_coefficients(results)).lines[0].get_xdata(), results.params)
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


def test_tastes():
    results = data.fitted("mixed")
    axes = drawn(lc.plot_random(results))
    values, density = axes.lines[0].get_data()
    close(density, stats.norm.pdf(values, *results.params[["time", "sd.time"]]))
    close(sum(bar.get_height() * bar.get_width() for bar in axes.patches), 1)


def test_losses():
    lines = {line.get_label(): line.get_data() for line in drawn(lc.plot_losses()).lines}
    assert len(lines) == 5
    close(lines["hinge"][1], np.maximum(0, 1 - lines["hinge"][0]))


@pytest.mark.parametrize("call, message", [
    (lambda: lc.plot_coefficients(), "empty"),
    (lambda: lc.plot_calibration(data.build("logit")), r"fit\(\) returns"),
    (lambda: lc.plot_random(data.fitted("logit")), "random="),
    (lambda: lc.plot_probabilities(data.fitted("logit"), "age"), "Unknown variable 'age'"),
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
