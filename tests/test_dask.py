"""Fits on a Dask cluster equal those in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import logitchoice as lc
from logitchoice.estimation import search
from tests import data
from tests.helpers import close, same_fit


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def in_turn():
    """For hundreds of small passes, in which a cluster's messages would be all the time."""
    with dask.config.set({"scheduler": "synchronous", "dataframe.shuffle.method": "tasks"}):
        yield


def scattered(frame, partitions, by=None):
    """The rows in random order, or sorted so that each partition sees few levels."""
    frame = frame.sample(frac=1, random_state=0) if by is None else frame.sort_values(by)
    return dd.from_pandas(frame, npartitions=partitions, sort=False)


@pytest.mark.parametrize("kind, partitions, by", [
    ("logit", 4, "y"), ("mnl", 5, ["g", "pick"]), ("conditional", 3, None), ("conditional", 4, "alt"),
    ("aggregate", 2, None), ("mixed", 3, None), ("nested", 2, None), ("scaled", 3, None),
    ("logit, scaled", 2, None), ("mixed, scaled", 2, None), ("latent, scaled", 2, None),
    ("mixed, constrained", 2, None),
])  # fmt: skip
def test_the_fit_does_not_depend_on_the_partitions(client, kind, partitions, by):
    frame, expected = data.frame(kind), data.fitted(kind)
    table = scattered(frame, partitions, by)
    results = data.build(kind, table).fit()
    same_fit(results, expected)
    assert str(results.summary()).split("Converged")[0] == str(expected.summary()).split("Converged")[0]
    groups = "person" if "person" in frame else "firm"
    for options in ({"cov_type": "HC1"}, {"cov_type": "cluster", "groups": groups}):
        close(results.get_robustcov_results(**options).bse, expected.get_robustcov_results(**options).bse)
    predicted = results.predict()
    assert isinstance(predicted, dd.Series | dd.DataFrame)
    predicted = predicted.compute().sort_index()
    close(predicted.probability if "case" in frame else predicted, expected.predict())


def test_transforms_weights_panels_and_missing_values(client):
    frame = data.choices(60)
    frame.loc[5, "cost"] = np.nan
    formula, options = "chosen ~ bs(cost, df=4) + standardize(time) | region", {**data.PANEL, "weights": "w"}
    with pytest.warns(lc.LogitChoiceWarning, match="Dropped 1 case"):
        fits = [
            lc.ConditionalLogit.from_formula(formula, each, **options).fit(penalty="firth")
            for each in (scattered(frame, 3), frame)
        ]
    same_fit(*fits)


def test_empty_partitions(client):
    frame = data.people()
    table = scattered(frame, 5, "x")
    same_fit(data.build("mnl", table[table.x > 0]).fit(), data.build("mnl", frame[frame.x > 0]).fit())
    few = data.choices(3, 40, spread=1)
    same_fit(data.build("mixed", scattered(few, 6)).fit(), data.build("mixed", few).fit())


def test_the_checks_are_the_same(client):
    frame = data.choices(30).assign(sale=lambda f: f.chosen * (f.case < 3), twice=lambda f: 2 * f.cost)
    faults = {
        "chosen ~ cost + sale": lc.SeparationError,
        "chosen ~ cost + twice": lc.IdentificationError,
        "sale ~ cost": lc.DataError,
        "chosen ~ I(cost - cost.mean())": lc.FormulaError,
    }
    for formula, error in faults.items():
        with pytest.raises(error):
            lc.ConditionalLogit.from_formula(formula, scattered(frame, 2), **data.IDS).fit()


def test_what_would_pull_the_rows_here_says_so(client, tmp_path):
    frame = data.people()
    results = data.build("logit", scattered(frame, 2)).fit()
    for call in (
        results.get_margeff,
        results.simulate,
        lambda: results.resid_dev,
        lambda: results.shares(scattered(frame, 2)),
    ):
        with pytest.raises(lc.LogitChoiceError, match="Dask"):
            call()
    close(results.get_margeff(data=frame).bse, data.fitted("logit").get_margeff().bse)
    results.save(tmp_path / "fit.json")
    close(lc.load(tmp_path / "fit.json").llnull, data.fitted("logit").llnull)


def test_a_factor_of_many_levels(client):
    frame = data.people(3000).assign(town=lambda f: f.firm.map("town {}".format))
    options = {"cov_type": "cluster", "cov_kwds": {"groups": "id"}}
    frame["id"] = frame.index % 300
    results = lc.Logit.from_formula("y ~ x + town", dd.from_pandas(frame.sort_values("town"), 3)).fit(**options)
    same_fit(results, lc.Logit.from_formula("y ~ x + town", frame).fit(**options))


def test_a_worker_killed_in_mid_fit_changes_nothing(client, monkeypatch):
    expected, model = data.fitted("conditional"), data.build("conditional", scattered(data.frame("conditional"), 4))
    evaluate, passes = search.Likelihood.evaluate, []

    def evaluate_and_kill(self, params, order=2):
        passes.append(params)
        if len(passes) == 2:
            busiest = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
            client.restart_workers([busiest])
        return evaluate(self, params, order)

    monkeypatch.setattr(search.Likelihood, "evaluate", evaluate_and_kill)
    same_fit(model.fit(), expected)
    assert len(passes) > 2


def relabelled(table):
    """With index labels that restart in each partition, as files give."""
    return table.reset_index(drop=True)


def test_editing_the_collection_later_changes_nothing():
    frame, expected = data.frame("logit"), data.fitted("logit")
    table, new = scattered(frame, 2), scattered(frame, 2)
    model = data.build("logit", table)
    results = model.fit()
    on_new = results.predict(new)
    for each in table, new:
        each["x"], each["firm"] = each.x + 5, each.k
    same_fit(model.fit(), expected)
    close(results.predict().compute().sort_index(), expected.predict())
    close(on_new.compute().sort_index(), expected.predict())
    options = {"cov_type": "cluster", "groups": "firm"}
    close(results.get_robustcov_results(**options).bse, expected.get_robustcov_results(**options).bse)


@pytest.mark.parametrize("options, ids", [
    (data.PANEL, ["person", "case", "alt"]),
    ({"case": "case"}, ["case", "cost", "time"]),
])  # fmt: skip
def test_long_predictions_join_back_on_their_ids(options, ids):
    frame = data.choices(20).assign(case=lambda f: f.case + 2**60)
    results = lc.ConditionalLogit.from_formula("chosen ~ cost + time", frame, **options).fit()
    for which in "probability", "choice":
        predicted = results.predict(relabelled(scattered(frame, 3)), which).compute()
        close(frame.merge(predicted, "left", ids, validate="1:1")[which], results.predict(which=which))


_PANELS = {
    "known categories": lambda frame: scattered(frame.astype({"person": "category"}), 3),
    "unknown categories": lambda frame: scattered(frame, 3, "person").astype({"person": "category"}),
    "the index": lambda frame: scattered(frame.set_index("person"), 3),
    "the index and a column": lambda frame: scattered(frame.set_index("person", drop=False), 3),
    "beyond a float": lambda frame: scattered(frame.assign(person=frame.person + 2**62), 3),
}


@pytest.mark.parametrize("form", _PANELS)
def test_any_form_of_panel(form):
    frame = data.choices(30, spread=1.0)
    table = _PANELS[form](frame)
    mixing = {"random": {"time": "normal"}, "draws": 32, "draw_type": "halton"}
    for options in {}, mixing:
        ours, expected = (
            lc.MixedLogit.from_formula("chosen ~ cost + time", each, **data.PANEL, **options).fit()
            for each in (table, frame)
        )
        same_fit(ours, expected)
    for predicted in ours.predict(), ours.predict(table):
        predicted = predicted.compute().sort_values(["person", "case", "alt"], key=pd.Series.to_numpy)
        close(predicted.probability.to_numpy(), expected.predict())


@pytest.mark.parametrize("kind, design", [
    ("logit", {"groups": "firm", "strata": "k"}),
    ("logit", {"strata": "g", "fpc": "population"}),
    ("conditional", {"strata": "region", "fpc": "population"}),
])  # fmt: skip
def test_a_survey_design_is_counted_over_all_partitions(kind, design):
    frame = data.frame(kind).assign(population=900, w=lambda f: f.w * (f.f > 1))
    ours, expected = (data.build(kind, each, weights="w").fit(cov_kwds=design) for each in (scattered(frame, 3), frame))
    same_fit(ours, expected)
    assert ours.df_resid_inference == expected.df_resid_inference


@pytest.mark.filterwarnings("ignore:The two-way")
def test_two_way_clusters_the_bootstrap_and_profiles(in_turn):
    frame = data.choices(60).assign(
        town=lambda f: f.person // 2, day=lambda f: f.person % 7, half=lambda f: f.person % 2
    )
    formula = "chosen ~ cost + time"
    results, expected = (
        lc.ConditionalLogit.from_formula(formula, each, **data.IDS).fit() for each in (scattered(frame, 2), frame)
    )
    for options in (
        {"cov_type": "cluster", "groups": ["town", "day"]},
        {"cov_type": "bootstrap", "reps": 4, "groups": "town", "strata": "half"},
    ):
        close(results.get_robustcov_results(**options).bse, expected.get_robustcov_results(**options).bse)
    close(results.conf_int(method="profile"), expected.conf_int(method="profile"))


def test_cases_are_resampled_across_partitions(in_turn):
    frame = data.people(2000)
    # Each partition has one outcome, so drawing within them would take the variance out of the constant.
    results = lc.Logit.from_formula("y ~ 1", scattered(frame, 2, "y")).fit()
    close(results.get_robustcov_results("bootstrap", reps=60).bse, results.bse, 0.3)
