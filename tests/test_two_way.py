"""Two-way clusters, and tests on the t distribution."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import logitchoice as lc
from tests import data
from tests.helpers import close, reopened, same_fit

FORMULA = "union ~ married + lwage + educ + black"
BOTH = {"groups": ["nr", "year"]}


def wages():
    return data.r_data("wooldridge", "wagepan")


def ours(frame, formula=FORMULA, cov_kwds=BOTH, use_t=None, **options):
    return lc.Logit.from_formula(formula, frame, **options).fit(cov_kwds=cov_kwds, use_t=use_t)


@pytest.mark.parametrize("use_t", [False, True])
@pytest.mark.parametrize("columns, options", [
    (["nr", "year"], {}), (["nr", "year"], {"use_correction": False}), ("year", {}), ("year", {"df_correction": False}),
])  # fmt: skip
def test_errors_and_tests_are_those_of_statsmodels(columns, options, use_t):
    frame = wages()
    arrays = {"groups": frame[columns].to_numpy(), **options}
    expected = smf.logit(FORMULA, frame).fit(disp=0, cov_type="cluster", cov_kwds=arrays, use_t=use_t)
    results = ours(frame, cov_kwds={"groups": columns, **options}, use_t=use_t)
    close(results.cov_params(), expected.cov_params())
    close(results.pvalues, expected.pvalues, 1e-4)
    close(results.conf_int(), expected.conf_int())
    assert results.use_t == use_t


@pytest.mark.filterwarnings("ignore:Dropped")
def test_every_way_of_giving_the_groups():
    frame = wages().sample(frac=1, random_state=0)
    frame = frame.assign(nr=frame.nr.astype(str), lwage=frame.lwage.where(frame.hours > 1000))
    expected = ours(frame.dropna(subset="lwage"))
    pair = frame[["nr", "year"]]
    for groups in ("year", "nr"), pair, pair.sort_index(), pair.to_numpy(), [frame.nr, frame.year], ["nr", frame.year]:
        same_fit(ours(frame, cov_kwds={"groups": groups}), expected)
    same_fit(ours(frame, panel="nr"), expected)
    same_fit(ours(frame, cov_kwds={"groups": ["nr"]}), ours(frame, cov_kwds={"groups": "nr"}))
    assert expected.cov_kwds["description"] == "clustered by nr and year (545 and 8 clusters)"


def test_every_model_adds_the_two_ways_and_takes_off_their_cells(kind):
    frame = data.frame(kind)
    unit = frame.person if "person" in frame else frame.index.to_series()
    size = int(np.sqrt(unit.max())) + 8
    frame = frame.assign(a=unit % size, b=(unit // 2 + unit // 7) % (size + 2), cell=lambda f: f.a * 100 + f.b)
    fitted = data.build(kind, frame).fit(data.fitted(kind).params)
    a, b, cell = (fitted.get_robustcov_results("cluster", groups=name).cov_params() for name in ("a", "b", "cell"))
    if np.linalg.eigvalsh(a + b - cell)[0] > 0:
        close(fitted.get_robustcov_results("cluster", groups=["a", "b"]).cov_params(), a + b - cell)
        return
    with pytest.warns(lc.LogitChoiceWarning, match="repaired"):
        repaired = fitted.get_robustcov_results("cluster", groups=["a", "b"]).cov_params()
    # The repair adds variance, and only in as many directions as were negative.
    added = np.linalg.eigvalsh(repaired - (a + b - cell))
    assert added[0] > -1e-12 and (added > 1e-12).sum() == (np.linalg.eigvalsh(a + b - cell) < 0).sum()


@pytest.mark.filterwarnings("ignore:There are only")
def test_a_repair_says_so_has_no_units_and_gives_no_tiny_errors():
    frame, formula = wages(), f"{FORMULA} + C(year)"
    with pytest.warns(lc.LogitChoiceWarning, match="not positive semi-definite"):
        results, rescaled = ours(frame, formula), ours(frame.assign(lwage=frame.lwage * 1e6), formula)
    assert "repaired" in str(results) and np.linalg.eigvalsh(results.cov_params())[0] > 0
    close(rescaled.tvalues, results.tvalues)
    assert (results.bse > 0.7 * ours(frame, formula, {"groups": "nr"}).bse).all()


def test_frequency_weights_repeat_the_cases():
    frame = wages().assign(f=lambda f: 1 + f.index % 3)
    same_fit(ours(frame, freq_weights="f"), ours(frame.loc[frame.index.repeat(frame.f)]))


@pytest.mark.filterwarnings("ignore:The two-way")
def test_the_two_columns_are_stored_by_name(tmp_path):
    frame = data.people().assign(town=lambda f: f.index % 31)
    results = data.build("mnl", frame).fit(cov_kwds={"groups": ["firm", "town"]}, use_t=True)
    loaded, copy = reopened(results, tmp_path), pickle.loads(pickle.dumps(results))
    assert loaded.cov_kwds == results.cov_kwds and loaded.df_resid_inference == 30
    close(copy.iia_test("bus").pvalue, results.iia_test("bus").pvalue)
    from_arrays = results.get_robustcov_results("cluster", groups=[frame.firm, frame.town])
    assert reopened(from_arrays, tmp_path).cov_kwds["groups"] is None


@pytest.mark.parametrize("kind, options, message", [
    ("logit", {"groups": ["firm", "k", "d"]}, "two columns, and no more"),
    ("logit", {"groups": np.zeros((500, 3))}, "two, and no more"),
    ("logit", {"groups": ["firm", "frim"]}, "Did you mean 'firm'"),
    ("logit", {"groups": ["firm", "k"], "strata": "g"}, "one column of groups"),
    ("logit", {"groups": ["firm", pd.Series([1] * 500)]}, "at least two clusters"),
    ("latent", {"groups": ["person", "case"]}, "splits person.*one score"),
])  # fmt: skip
def test_bad_groups(kind, options, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        data.fitted(kind).get_robustcov_results("cluster", **options)


def test_one_of_two_ways_must_hold_each_person():
    with pytest.raises(lc.DataError, match="splits nr"):
        ours(wages(), cov_kwds={"groups": ["year", "married"]}, panel="nr")


def test_use_t_on_every_model(kind):
    fitted = data.fitted(kind)
    results = fitted.model.fit(fitted.params, cov_type="HC0", use_t=True)
    assert results.df_resid_inference == results.df_resid
    close(results.pvalues, 2 * stats.t(results.df_resid).sf(results.tvalues.abs()))
    assert results.get_robustcov_results("HC1").use_t and not results.get_robustcov_results("HC1", use_t=False).use_t


def test_use_t_false_gives_normal_tests_in_a_survey():
    results = data.build("logit").fit(cov_kwds={"groups": "firm", "strata": "g"}, use_t=False)
    close(results.pvalues, 2 * stats.norm.sf(results.tvalues.abs()))


def test_an_f_test_is_on_the_clusters_even_where_other_tests_are_normal(tmp_path):
    frame = wages()
    expected = smf.logit(FORMULA, frame).fit(disp=0, cov_type="cluster", cov_kwds={"groups": frame.year})
    results = ours(frame, cov_kwds={"groups": "year"})
    for each in results, reopened(results, tmp_path):
        close(each.f_test("married = 0, educ = 0").pvalue, expected.f_test("married = 0, educ = 0").pvalue)
        assert each.df_resid_inference == 7 and not each.use_t
