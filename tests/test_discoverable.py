"""What help(), tab completion and the API reference tell a user is complete and true."""

import doctest
import importlib
import inspect
import pkgutil
import pydoc
import re
import typing
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot

import logitchoice as lc
from logitchoice.derivations.classes import ClassRule
from logitchoice.models.base import ChoiceModel

API = (Path(__file__).parents[1] / "docs" / "api.rst").read_text(encoding="utf-8")

# Every class that the reference of version 0.1 shows.
RELEASED_PATHS = [
    "logitchoice.Logit",
    "logitchoice.MNL",
    "logitchoice.ConditionalLogit",
    "logitchoice.MixedLogit",
    "logitchoice.NestedLogit",
    "logitchoice.LatentClassLogit",
    "logitchoice.AggregateLogit",
    "logitchoice.models.base.ChoiceModel",
    "logitchoice.ChoiceResults",
    "logitchoice.results.estimates.Estimates",
    "logitchoice.results.heterogeneous.HeterogeneousResults",
    "logitchoice.results.mixed.MixedResults",
    "logitchoice.results.nested.NestedResults",
    "logitchoice.results.latent.LatentClassResults",
    "logitchoice.Derived",
    "logitchoice.postestimation.willingness.WillingnessToPay",
    "logitchoice.postestimation.prediction.Prediction",
    "logitchoice.postestimation.fit_quality.Performance",
    "logitchoice.postestimation.inference.ChiSquaredTest",
    "logitchoice.report.compare.ComparisonTable",
    "logitchoice.report.summary.Summary",
    "logitchoice.MarginClassifier",
    "logitchoice.derivations.margin.MarginResults",
    "logitchoice.GaussianDiscriminant",
    "logitchoice.derivations.discriminant.DiscriminantResults",
    "logitchoice.LogitChoiceError",
    "logitchoice.FormulaError",
    "logitchoice.DataError",
    "logitchoice.IdentificationError",
    "logitchoice.SeparationError",
    "logitchoice.LogitChoiceWarning",
]

EXPORTED = {name: getattr(lc, name) for name in lc.__all__ if callable(getattr(lc, name))}
CLASSES = [each for each in EXPORTED.values() if inspect.isclass(each)]
ESTIMATORS = [kind for kind in CLASSES if issubclass(kind, ChoiceModel | ClassRule)]

MAIN_METHODS = {
    "from_formula",
    "fit",
    "predict",
    "get_prediction",
    "simulate",
    "summary",
    "get_margeff",
    "elasticities",
    "shares",
    "wtp",
    "consumer_surplus",
    "lr_test",
    "random_summary",
    "individual_params",
}

# These take further keywords, as statsmodels' methods of the same names do.
OPEN_KEYWORDS = {
    "Estimates.get_robustcov_results",
    "Predictions.predict",
    "HeterogeneousResults.predict",
    "ChoiceModel.fit_constrained",
}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("logitchoice.")


def public_callables():
    """Each function, constructor and method once, by its qualified name."""
    shown = [pydoc.locate(path) for path in re.findall(r"autoclass:: (\S+)", API)]
    found = {name: each for name, each in EXPORTED.items() if not inspect.isclass(each)}
    for kind in [*CLASSES, *shown]:
        # Results and errors are made by the package, so their constructors are not public.
        if kind in ESTIMATORS:
            found[kind.__name__] = kind
        for name, member in inspect.getmembers(kind, inspect.isroutine):
            if not name.startswith("_") and callable(member) and is_ours(member):
                found[member.__qualname__] = member
    return found


PUBLIC = public_callables()


def section(thing, title):
    """The lines under a numpydoc heading."""
    parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing) or "", flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True)).get(title, "").rstrip().splitlines()


def described_parameters(thing):
    """Each name under Parameters, and whether a description follows it."""
    described, names = {}, []
    for line in section(thing, "Parameters"):
        if line.startswith(" "):
            described.update(dict.fromkeys(names, True))
        elif line:
            names = [name.strip(" *") for name in line.partition(" :")[0].split(",")]
            described.update(dict.fromkeys(names, False))
    return described


def parameters(thing):
    """Those that a user can name. One that is only accepted and ignored starts with an underscore."""
    every = inspect.signature(thing).parameters.values()
    return [each for each in every if each.name != "self" and not each.name.startswith("_")]


def doctests():
    """Those of every module."""
    finder = doctest.DocTestFinder()
    for module in pkgutil.walk_packages(lc.__path__, "logitchoice."):
        yield from (test for test in finder.find(importlib.import_module(module.name)) if test.examples)


@pytest.mark.parametrize("example", list(doctests()), ids=lambda test: test.name.removeprefix("logitchoice."))
@pytest.mark.filterwarnings("error::statsmodels.tools.sm_exceptions.ConvergenceWarning")
def test_examples_give_what_they_show(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    # These alone, and not the names in the example's module.
    example.globs = {"lc": lc, "sm": sm, "np": np, "pd": pd}
    report = []
    try:
        with lc.config_context():
            outcome = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    finally:
        pyplot.close("all")
    if outcome.failed:
        pytest.fail("".join(report), pytrace=False)


@pytest.mark.parametrize("name", PUBLIC)
def test_parameters_are_described(name):
    thing = PUBLIC[name]
    assert inspect.getdoc(thing)
    described = described_parameters(thing)
    assert list(described) == [each.name for each in parameters(thing)]
    assert all(described.values()), described


@pytest.mark.parametrize("name", PUBLIC)
def test_parameters_are_typed(name):
    for each in parameters(PUBLIC[name]):
        assert each.annotation not in (each.empty, typing.Any), each.name
        assert each.kind is not each.VAR_KEYWORD or name in OPEN_KEYWORDS


@pytest.mark.parametrize("name", [name for name, thing in PUBLIC.items() if not inspect.isclass(thing)])
def test_what_is_returned_is_typed_and_described(name):
    thing = PUBLIC[name]
    returned = inspect.signature(thing).return_annotation
    assert returned not in (inspect.Signature.empty, typing.Any)
    if returned not in (None, typing.NoReturn):
        assert section(thing, "Returns") or section(thing, "Yields")


def needs_an_example(name):
    if PUBLIC[name] in ESTIMATORS or name in ("compare", "representations") or name.startswith("plot_"):
        return True
    return name.rpartition(".")[2] in MAIN_METHODS


@pytest.mark.parametrize("name", list(filter(needs_an_example, PUBLIC)))
def test_main_calls_have_examples(name):
    assert any(line.startswith(">>>") for line in section(PUBLIC[name], "Examples"))


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    ("method", "positional"),
    [("__init__", {"endog", "exog"}), ("from_formula", {"formula", "data", "subset"}), ("fit", {"start_params"})],
)
def test_options_are_explicit_and_keyword_only(kind, method, positional):
    function = getattr(kind, method)
    hints = typing.get_type_hints(function)
    assert "return" in hints
    assert typing.Any not in hints.values()
    for each in parameters(function):
        assert each.name in hints
        assert each.name in positional or each.kind is each.KEYWORD_ONLY, each.name


def small_model(kind):
    if kind in (lc.Logit, lc.MNL, lc.MarginClassifier, lc.GaussianDiscriminant):
        return kind.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data)
    options = {
        lc.MixedLogit: {"random": {"ttme": "normal"}, "draws": 200},
        lc.NestedLogit: {"nests": {"fly": [1], "ground": [2, 3, 4]}},
        lc.LatentClassLogit: {"n_classes": 1},
    }
    modes = sm.datasets.modechoice.load_pandas().data
    return kind.from_formula("choice ~ gc + ttme | 1", modes, case="individual", alt="mode", **options.get(kind, {}))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_fit_returns_the_class_that_it_promises(kind):
    assert type(small_model(kind).fit()) is typing.get_type_hints(kind.fit)["return"]


def test_help_lists_a_models_own_options():
    text = pydoc.render_doc(lc.MixedLogit.from_formula)
    for option in ("case", "panel", "random"):
        assert f"{option} : " in text


@pytest.mark.parametrize(
    "build", [lc.MarginClassifier.from_formula, lc.GaussianDiscriminant.from_formula, lc.representations]
)
def test_derivations_see_the_callers_names(build):
    spector = sm.datasets.spector.load_pandas().data

    def doubled(values):
        return 2 * values

    build("GRADE ~ doubled(GPA)", spector)
    with pytest.raises(lc.FormulaError):
        build("GRADE ~ doubled(GPA)", spector, eval_env=-1)
    with pytest.raises(TypeError, match="Did you mean 'event'"):
        build("GRADE ~ GPA", spector, evnt=1)


@pytest.mark.parametrize("path", RELEASED_PATHS)
def test_released_paths_can_be_imported(path):
    module, _, name = path.rpartition(".")
    assert inspect.isclass(getattr(importlib.import_module(module), name))


def test_the_reference_shows_everything_that_is_exported():
    shown = [pydoc.locate(path) for path in re.findall(r"auto(?:class|function|exception):: (\S+)", API)]
    assert [name for name, each in EXPORTED.items() if each not in shown] == []
