"""Which estimates share a row, what the row is called, and what the table says of it."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import logitchoice as lc
from tests import data

FORMULA = "y ~ C(educ, Treatment('school')) + afam + flag + band + C(chist) + d + x"


@cache
def people():
    frame, rng = data.people(), np.random.default_rng(3)
    size = len(frame)
    return frame.assign(
        educ=rng.choice(["school", "college", "a: [b] vs c"], size),
        afam=rng.choice(["no", "yes"], size),
        flag=rng.random(size) < 0.5,
        band=pd.Categorical(rng.choice(["low", "high"], size), ["low", "high"]),
        chist=rng.choice([1.0, 2.0, 3.0], size),
        income=rng.uniform(1e5, 9e5, size),
    )


@cache
def logit(formula=FORMULA):
    return lc.Logit.from_formula(formula, people()).fit()


def cells(results, **options):
    return lc.compare(results, **{"below": None, "stars": False, "stats": [], "digits": 5, **options}).to_frame()


def prose(shown):
    return " ".join(str(shown).split())


@pytest.mark.parametrize(
    "row, parameter, effect",
    [
        ("educ: college", "C(educ, Treatment('school'))[T.college]", "educ[college]"),
        ("educ: a: [b] vs c", "C(educ, Treatment('school'))[T.a: [b] vs c]", "educ[a: [b] vs c]"),
        ("afam: yes", "afam[T.yes]", "afam"),
        ("flag: True", "flag[T.True]", "flag"),
        ("band: high", "band[T.high]", "band"),
        ("chist: 3", "C(chist)[T.3.0]", "chist[3]"),
        ("d", "d", "d"),
        ("x", "x", "x"),
    ],
)
def test_every_estimate_of_a_level_is_in_its_row(row, parameter, effect):
    ours, theirs = logit(), smf.logit(FORMULA, people()).fit(disp=0)
    effects, contrasts, margins = ours.get_margeff(dummy=True), ours.contrasts(step={"x": 1}), theirs.get_margeff()
    results = [ours, ours.odds_ratios(), effects, contrasts, theirs, margins]
    b = ours.params[parameter]
    of_theirs = margins.summary_frame().iloc[:, 0][parameter]
    expected = [b, np.exp(b), effects.estimate[effect], contrasts.estimate[effect], b, of_theirs]
    table = cells(results)
    assert len(table) == len(ours.params) and table.loc[row].tolist() == [f"{value:.5f}" for value in expected]
    # Its old names find the whole row.
    for name in (parameter, effect):
        assert cells(results, keep=name).equals(table.loc[[row]])
    assert cells(results, rename={parameter: "New"}).loc["New"].tolist() == table.loc[row].tolist()


def test_what_means_something_else_has_another_row():
    plain = logit("y ~ educ + x")
    results = {
        "plain": plain,
        "base": logit("y ~ C(educ, Treatment('school')) + x"),
        "sum": logit("y ~ C(educ, Sum) + x"),
        "no base": logit("y ~ 0 + educ + x"),
        "reversed": plain.contrasts("educ", values=["college", "a: [b] vs c"]),
        "by": plain.get_margeff(variables="educ", by="afam", data=people()),
        "at": plain.get_margeff(variables="educ", at={"x": [0, 1]}),
    }
    table = cells(results, keep="educ")
    assert table.index.is_unique and ((table != "").sum(axis=1) == 1).all()
    details = ["vs school", "vs a: [b] vs c, afam = no", "vs a: [b] vs c, x = 1"]
    assert {f"educ: college ({each})" for each in details} <= set(table.index)
    steps = cells([plain, plain.contrasts("x", step=2), plain.contrasts("x", step=-2)], keep="x")
    assert ((steps != "").to_numpy() == np.eye(3)).all()


def test_the_order_of_an_interaction_does_not_matter():
    assert (cells([logit("y ~ afam * x"), logit("y ~ x * C(afam)")]) != "").all(axis=None)


def test_columns_that_patsy_made_beforehand():
    y, x = patsy.dmatrices("y ~ C(chist) + x", people(), return_type="dataframe")
    on_arrays = lc.Logit(y, x).fit()
    results = [logit("y ~ C(chist) + x"), on_arrays, on_arrays.get_margeff(), sm.Logit(y, x).fit(disp=0)]
    assert (cells(results).loc[["chist: 2", "chist: 3"]] != "").all(axis=None)


def test_one_rename_goes_through_levels_transforms_and_interactions():
    results = logit("y ~ afam * x + C(chist) + np.log(income) + I(x ** 2)")
    names = {"afam": "Black", "chist": "Credit", "x": "Age", "income": "Income", "yes": "Yes", 2: "Bus", "other": "?"}
    expected = {"Intercept", "Black: Yes", "Credit: 2", "Credit: 3", "Age", "Black: Yes × Age", "log(Income)", "Age²"}
    assert set(cells(results, rename=names).index) == expected
    assert "Credit (base: 1)" in str(lc.compare(results, rename=names))
    del names[2]
    with pytest.raises(lc.LogitChoiceError, match="'other'"):
        lc.compare(results, rename=names, strict=True)
    del names["other"]
    lc.compare(results, rename=names, strict=True)


def test_a_table_says_what_its_numbers_mean():
    results = logit()
    table = lc.compare({"b": results, "AME": results.get_margeff(at={"x": 2}, dummy=True)}, notes="Mine.")
    for fact in ("educ (base: school)", "Held at: x = 2 in AME", "d (1 vs 0) in AME", "Event: y = 1", "Covariance:"):
        assert fact in prose(table)
    assert table.document.notes[-1] == "Mine." and set(table.to_frame().loc["Cases"]) == {f"{results.nobs:,}"}
    summary = prose(results.contrasts("afam"))
    assert "afam: yes vs no" in summary and f"Cases in the fit: {results.nobs:,}" in summary
    assert "[T." not in str(results.odds_ratios()) and "afam[T.yes]" in results.odds_ratios().estimate.index


def test_digits_and_p_values():
    results = logit("y ~ x + income")
    table = cells(results, digits=2, below="p")
    assert all(re.fullmatch(r"\(?[-<]?\d+\.\d\d\)?", text) for text in table["(1)"])
    assert table.iloc[-1, 0] == f"({results.pvalues['income']:.2f})"
    for shown in (lc.compare(results).to_latex(), str(results.summary()), str(results.get_margeff())):
        assert not re.search(r"\de[-+]\d", shown)
    assert float(cells(results, digits=None).loc["income"].item()) == pytest.approx(results.params["income"], rel=0.05)


def test_wide_by_alternative():
    formula = "pick ~ afam + x"
    results, theirs = lc.MNL.from_formula(formula, people()).fit(), smf.mnlogit(formula.replace("pick", "k"), people())
    effects = results.get_margeff()
    table = cells({"RRR": results.odds_ratios(), "AME": effects}, wide=True)
    assert list(table.index) == ["Intercept", "afam: yes", "x"]
    assert table.loc["afam: yes", ("RRR", "car")] == f"{np.exp(results.params['afam[T.yes]:car']):.5f}"
    assert table.loc["x", "AME"].to_dict() == effects.estimate.loc["x"].map("{:.5f}".format).to_dict()
    ours = lc.MNL.from_formula("k ~ afam + x", people()).fit().get_margeff()
    both = cells({"ours": ours, "theirs": theirs.fit(disp=0).get_margeff()}, wide=True)
    assert both.loc["x", "ours"].equals(both.loc["x", "theirs"])


def test_wide_by_class():
    results = data.fitted("latent")
    wtp = results.wtp("cost")
    levels = pd.MultiIndex.from_tuples([("brand", "x")], names=["attribute", "level"])
    table = cells({"b": results, "WTP": wtp, "worths": replace(wtp, rows=levels)}, wide=True)
    for name, share in results.class_shares.items():
        assert table.loc["time", ("b", name)] == f"{results.params[f'{name}.time']:.5f}"
        assert table.loc["time", ("WTP", name)] == f"{wtp.estimate.loc['time', name]:.5f}"
        assert table.loc["brand: x", ("worths", name)] == table.loc["time", ("WTP", name)]
        assert table.loc["Class share", ("b", name)] == f"{share:.3f}"
    assert list(cells([results, results], keep=[], stats=["llf", "bic"]).index) == ["Log-likelihood", "BIC"]


def test_estimates_and_intervals_line_up_in_text():
    results = logit("y ~ x + z + income")
    lines = lc.compare(results.odds_ratios(), below="ci", stats=[]).to_text().splitlines()[3:11]
    for own in (lines[::2], lines[1::2]):
        assert len({tuple(point.start() for point in re.finditer(r"\.", line)) for line in own}) == 1


def test_every_number_of_a_latex_column_takes_the_same_room():
    latex = lc.compare(logit("y ~ x + z + income"), stars=False).to_latex()
    column = [line.split(" & ")[1] for line in latex.splitlines() if re.search(r" & .*\d\.\d", line)]
    sides = [re.sub(r"\\[lr]lap\{(\$-\$|.)\}|\\phantom|[{} \\]", "", cell).split(".") for cell in column]
    assert len(column) > 8 and len({tuple(map(len, side)) for side in sides}) == 1
    assert r"\parbox{\wd0}" in latex


def test_a_latex_table_too_large_for_a_page_is_cut_and_loses_nothing():
    results = lc.MNL.from_formula("PID ~ selfLR + age + educ + income + TVnews", data.anes()).fit()
    assert lc.compare(results.get_margeff(), wide=True).to_latex().count(r"\toprule") == 1
    for options in ({}, {"wide": True, "below": "ci"}):
        latex = lc.compare(results, digits=4, **options).to_latex()
        assert latex.count(r"\toprule") > 1 and all(f"{abs(value):.4f}" in latex for value in results.params)


def test_summaries():
    rows = [row[0] for row in lc.MNL.from_formula("pick ~ x", people()).fit().summary().tables[1].data]
    assert rows[rows.index("pick = car") :][:3] == ["pick = car", "Intercept:car", "x:car"]
    results = data.fitted("conditional")
    assert f"constants only: {results.prsquared:.4f}" in prose(results.summary())
    assert f"equal shares: {results.prsquared_zero:.4f}" in prose(results.summary())


def test_a_correlated_fit_shows_deviations_and_correlations():
    frame, ids, rng = data.choices(), data.PANEL, np.random.default_rng(0)
    person = pd.factorize(frame.person)[0]
    tastes = rng.multivariate_normal([0, 0], [[4, 1.5], [1.5, 4]], person.max() + 1)[person]
    utility = (frame[["time", "quality"]] * tastes).sum(axis=1) - frame.cost + rng.gumbel(size=len(frame))
    frame = frame.assign(chosen=utility == utility.groupby([frame.person, frame[ids["case"]]]).transform("max"))
    random = {"time": "normal", "quality": "normal"}
    model = lc.MixedLogit.from_formula(
        "chosen ~ cost + time + quality", frame, **ids, random=random, correlated=True, seed=7
    )
    results = model.fit()

    def spreads(b):
        second = np.hypot(b["chol.time:quality"], b["chol.quality:quality"])
        return {
            "sd.time": b["chol.time:time"],
            "sd.quality": second,
            "corr.time:quality": b["chol.time:quality"] / second,
        }

    expected = results.delta_method(spreads)
    rows = {row[0]: row[1:3] for row in results.summary().tables[1].data}
    for name, estimate in expected.estimate.items():
        assert list(map(float, rows[name])) == pytest.approx([estimate, expected.bse[name]], rel=1e-3)
    assert not any(name.startswith("chol") for name in rows) and "Seed: 7" in prose(results.summary())
    assert "corr.Time, quality" in cells(results, rename={"time": "Time"}).index
    assert len(cells(results, keep="chol")) == 3
