"""Survey designs: strata, finite populations and subpopulations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import logitchoice as lc
from tests import data
from tests.data import IDS
from tests.helpers import close, same_fit

DESIGN = {"groups": "psu", "strata": "stratum", "fpc": "psus"}
FORMULA = "participation ~ income + age"


def women():
    """Four strata of six PSUs, whose numbers restart. The foreign are in two PSUs of each."""
    frame = data.r_data("AER", "SwissLabor")
    row = np.arange(len(frame))
    return frame.assign(stratum=row % 4, psu=row // 150, w=1 + row % 3, psus=10 + row % 4, women=400 + 100 * (row % 4))


def fit(frame, design=DESIGN, subset=None, formula=FORMULA, **options):
    return lc.Logit.from_formula(formula, frame, subset, weights="w", **options).fit(cov_kwds=design)


def test_errors_are_those_of_svyglm():
    close(fit(women()).bse, [1.7220224, 0.160527084, 0.0519821995])


@pytest.mark.filterwarnings("ignore:Dropped")
@pytest.mark.parametrize("design, errors, df", [
    (DESIGN, [4.02662829, 0.409100514, 0.116879565], 24 - 4),
    ({"strata": "stratum", "fpc": "women"}, [4.91959986, 0.465277782, 0.142226666], 872 - 4),
])  # fmt: skip
def test_rows_that_are_left_out_keep_their_psus_as_in_svyglm(design, errors, df):
    frame = women()
    foreign = frame.foreign == "yes"
    arrays = {key: frame[name].to_numpy() for key, name in design.items()}
    for results in (
        fit(frame, design, foreign),
        fit(frame, arrays, foreign),
        fit(frame.assign(w=frame.w * foreign), design),
        fit(frame.assign(age=frame.age.where(foreign)), design),
        fit(frame, None, foreign).get_robustcov_results("cluster", **design),
    ):
        close(results.bse, errors)
        assert results.df_resid_inference == df


@pytest.mark.parametrize("named", [True, False])
def test_every_model_follows_the_formula(kind, named):
    frame = data.frame(kind)
    person = frame.person if "person" in frame else frame.index.to_series()
    frame = frame.assign(stratum=person % 3, psu=person // 4, fraction=0.1 * (person % 3))
    domain = person % 12 != 5
    model, formula, _, options = data.MODELS[kind]
    design = {"strata": "stratum", "fpc": "fraction"} | ({"groups": "psu"} if named else {})
    results = model.from_formula(formula, frame, domain, **options).fit(data.fitted(kind).params, cov_kwds=design)
    unit = options.get("panel", options.get("case"))
    units = frame.assign(domain=domain) if unit is None else frame.assign(domain=domain).groupby(unit).first()
    scores = pd.DataFrame(results.model.score_obs(results.params), units.index[units.domain])
    sums = scores.reindex(units.index, fill_value=0).groupby([units.stratum, units.psu if named else units.index]).sum()
    meat = sum((1 - 0.1 * stratum) * len(part) * part.cov() for stratum, part in sums.groupby(level=0))
    bread = np.linalg.inv(-results.model.hessian(results.params))
    close(results.bse, np.sqrt(np.diag(bread @ meat.to_numpy() @ bread)), 5e-3 if kind == "mixed" else 1e-5)
    assert results.df_resid_inference == len(sums) - 3


def test_frequency_weights_repeat_the_psus_that_are_not_named():
    frame = data.people().assign(population=2000)
    design = {"strata": "g", "fpc": "population"}
    weighted = fit(frame, design, formula="y ~ x", freq_weights="f")
    repeated = fit(frame.loc[frame.index.repeat(frame.f)], design, formula="y ~ x")
    same_fit(weighted, repeated)
    assert weighted.df_resid_inference == repeated.df_resid_inference


def test_tests_are_t_and_f_on_the_strata_in_use(tmp_path):
    frame = women()
    fit(frame, subset=frame.stratum > 0).save(tmp_path / "fit.json")
    for results in fit(frame, subset=frame.stratum > 0), lc.load(tmp_path / "fit.json"):
        t = stats.t(18 - 3)
        close(results.pvalues, 2 * t.sf(np.abs(results.tvalues)))
        close(results.conf_int()[1], results.params + t.ppf(0.975) * results.bse)
        close(results.t_test("age = 0").pvalue, results.pvalues["age"])
        close(results.wald_test_terms().table.pvalue, results.pvalues)
        slopes = results.params[1:]
        f = slopes @ np.linalg.solve(results.cov_params().iloc[1:, 1:], slopes) / 2
        for test in results.wald_test("income = 0, age = 0"), results.f_test("income = 0, age = 0"):
            close([test.statistic, test.pvalue], [f, stats.f.sf(f, 2, 15)])
        text = " ".join(str(results.summary()).split())
        assert results.use_t and "P>|t|" in text and f"Wald F(2, 15): {f:.2f}" in text and "18 PSUs, 3 strata" in text


def test_a_stratum_of_one_psu():
    frame = women()
    lone = frame.assign(psu=frame.psu * (frame.stratum > 0))
    with pytest.raises(lc.DataError, match="strata 0 have one cluster"):
        fit(lone)
    # A stratum that is not in use, or is wholly sampled, adds no variance.
    same_fit(fit(lone, subset=frame.stratum > 0), fit(frame, subset=frame.stratum > 0))
    certain = [each.assign(psus=each.psus.mask(each.stratum == 0, n)) for each, n in ((lone, 1), (frame, 6))]
    same_fit(*map(fit, certain))


def test_a_subpopulation_in_one_psu_is_refused():
    frame = women()
    inside = (frame.stratum == 0) & (frame.psu == 1)
    for rows, subset in (frame, inside), (frame.assign(w=frame.w * inside), None):
        with pytest.raises(lc.DataError, match="lies in one PSU.*Widen"):
            fit(rows, subset=subset)
    assert (fit(frame, None, inside).bse > 0.01).all()


@pytest.mark.parametrize("occupied", [2, 3])
def test_no_more_occupied_psus_than_parameters_are_few_clusters(occupied):
    frame = women()
    with pytest.warns(UserWarning, match=f"only {occupied} PSUs with a case in use for 3 parameters"):
        results = fit(frame, subset=(frame.stratum == 0) & (frame.psu < occupied))
    assert results.df_resid_inference == occupied - 1
    close(results.pvalues, 2 * stats.t(occupied - 1).sf(np.abs(results.tvalues)))


def test_the_designs_degrees_of_freedom_are_only_ever_lowered():
    frame = women()
    assert fit(frame, subset=(frame.stratum == 0) & (frame.psu < 4)).df_resid_inference == 6 - 1
    pairs = frame.assign(stratum=frame.stratum % 2, psu=frame.psu % 2, psus=10)
    with pytest.warns(UserWarning, match="only 4 PSUs"):
        assert fit(pairs, formula=f"{FORMULA} + education").df_resid_inference == 4 - 2


def test_repeats_count_as_occupied_psus():
    frame = pd.DataFrame({"y": [0.25, 0.5], "x": [-1, 2], "f": [9, 5], "w": 1, "stratum": 0, "trials": 4})
    results = fit(frame, {"strata": "stratum"}, formula="y ~ x", freq_weights="f", trials="trials")
    assert results.df_resid_inference == 14 - 1


@pytest.mark.parametrize("psus, message", [
    (lambda f: f.psus - 5, "below the number of PSUs sampled in the strata 0\\."),
    (lambda f: f.psus + f.psu, "varies within"),
    (lambda f: f.psus.where(f.stratum > 0), "missing in the strata 0"),
    (lambda f: -f.psus, "negative"),
])  # fmt: skip
def test_a_wrong_fpc(psus, message):
    frame = women().assign(psus=psus)
    with pytest.raises(lc.DataError, match=message):
        fit(frame, subset=frame.foreign == "yes")


def test_an_array_must_cover_the_whole_design():
    frame = women()
    with pytest.raises(lc.DataError, match="each of the 872 rows"):
        fit(frame, {"strata": frame.stratum[frame.age > 3].to_numpy()}, frame.age > 3)


def test_a_pickle_keeps_the_design_or_refuses():
    frame = data.choices().assign(stratum=lambda f: f.person % 3, psu=lambda f: f.person // 10, psus=40)
    model = lc.ConditionalLogit.from_formula("chosen ~ cost | stratum", frame, frame.person > 40, **IDS)
    results = model.fit(cov_kwds=DESIGN)
    expected = results.iia_test("a")
    close(expected.pvalue, stats.f.sf(expected.statistic, expected.df, 45 - 3))
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(results))))
    close(copy.iia_test("a").pvalue, expected.pvalue)
    same_fit(copy.model.fit(cov_kwds=DESIGN), results)
    with pytest.raises(lc.DataError, match="beyond subset="):
        pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(model)))).fit(cov_kwds={"strata": "stratum"})
    with pytest.raises(lc.LogitChoiceError, match="was an array"):
        pickle.loads(pickle.dumps(model.fit(cov_kwds={**DESIGN, "strata": frame.stratum}))).iia_test("a")
