"""Tables in every format, and our results in other people's."""

import re
import unicodedata
from html.parser import HTMLParser

import maketables
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from stargazer.stargazer import Stargazer
from statsmodels.iolib.summary2 import summary_col

import logitchoice as lc
from logitchoice.report import numbers
from tests import data
from tests.data import PANEL

AWKWARD = ["a_b&c%", "<i>#|$x$", "[~^{\\}]*", "汽车"]


def awkward_fit():
    frame = data.choices(40).assign(alt=lambda f: f.alt.map(dict(zip("abcd", AWKWARD, strict=True))))
    return lc.ConditionalLogit.from_formula("chosen ~ cost | 1 | time", frame, **PANEL).fit()


def documents():
    results = awkward_fit()
    summary, table = results.summary(), lc.compare({"<b>M_1": results}, wide=True)
    return {
        "text": [summary.as_text(), table.to_text()],
        "html": [summary.as_html(), table.to_html(), results.shares()._repr_html_()],
        "latex": [summary.as_latex(), table.to_latex(caption="50% of it", label="tab:a_b")],
        "markdown": [summary.as_markdown(), table.to_markdown()],
    }


def test_html_keeps_text_as_text():
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.add(tag)

        def handle_data(self, text):
            texts.append(text)

    for document in documents()["html"]:
        tags, texts = set(), []
        Reader().feed(document)
        assert tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "span"}
        assert all(label in "".join(texts) for label in AWKWARD)
        assert "color:#" not in document


def test_latex_keeps_text_as_text():
    summary, table = documents()["latex"]
    for document in (summary, table):
        assert r"a\_b\&c\%" in document and r"\textless{}i\textgreater{}\#\textbar{}\$x\$" in document
        assert r"{[}\textasciitilde{}\textasciicircum{}\{\textbackslash{}\}{]}{*}" in document
        assert not re.search(r"(?<!\\)[%#]", document) and r"\toprule" in document
    assert r"\caption{50\% of it}" in table and r"\label{tab:a_b}" in table and r"\cmidrule(lr){2-6}" in table


def test_markdown_keeps_text_as_text():
    for document in documents()["markdown"]:
        assert r"\<i\>\#\|\$x\$" in document and r"a\_b\&c%" in document
        for table in (block.splitlines() for block in document.split("\n\n") if block.startswith("|")):
            assert len({len(re.findall(r"(?<!\\)\|", line)) for line in table}) == 1


def test_text_lines_up_on_the_decimal_point():
    lines = [line for line in documents()["text"][0].splitlines() if line.startswith(("time:", "cost"))]
    before = [line[: re.search(r"\d\.", line).end()] for line in lines]
    assert len({sum(1 + (unicodedata.east_asian_width(c) == "W") for c in text) for text in before}) == 1


@pytest.mark.parametrize(
    "value, significant, decimals",
    [
        (0.00049, "0.0004900", "0.00049"),
        (-12345.678, "-12346", "-12345.678"),
        (9.99996, "10.00", "10.000"),
        (5.5e-8, "0.00000005500", "0.000000055"),
        (0.0, "0", "0.000"),
        (0.0123, "0.01230", "0.012"),
    ],
)
def test_numbers_are_never_rounded_to_zero(value, significant, decimals):
    assert (numbers.significant(value), numbers.decimals(value, 3)) == (significant, decimals)


def test_content():
    plain, mixed = data.build("mixed", random=None).fit(), data.fitted("mixed")
    table = lc.compare({"CL": plain, "Mixed": mixed}, rename={"cost": "Price", "income": "Income", "b": "Bus"})
    frame, text = table.to_frame(), " ".join(str(table).split())
    assert frame.loc["Price", "CL"] == f"{plain.params['cost']:.3f}***"
    assert frame.iloc[list(frame.index).index("Price") + 1]["Mixed"] == f"({mixed.bse['cost']:.3f})"
    assert frame.loc["sd.time", "CL"] == "" and "Income:Bus" in frame.index
    assert frame.loc["Log-likelihood", "Mixed"] == f"{mixed.llf:.2f}"
    for fact in (
        "Coefficients and means",
        "Spreads: normal",
        "Base alternative: a.",
        "clustered by person (80 clusters) in CL; inverse Hessian in Mixed",
    ):
        assert fact in text


def test_a_dissimilarity_is_tested_against_one():
    results = data.fitted("nested")
    table = lc.compare([results], keep="lambda.ab", below="z")
    assert table.to_frame().iloc[1, 0] == f"({(results.params['lambda.ab'] - 1) / results.bse['lambda.ab']:.2f})"
    assert "tested against 1" in str(table)


def test_options():
    results = data.fitted("conditional")
    frame = lc.compare(
        [results], keep=["time:a", "brand"], stats={"Half": lambda r: r.nobs // 2}, stars=False, digits=2, below="z"
    ).to_frame()
    assert list(frame.index) == ["time:a", "", "brand: y", "", "brand: z", "", "Half"]
    assert frame.iloc[:2, 0].tolist() == [f"{results.params['time:a']:.2f}", f"({results.tvalues['time:a']:.2f})"]
    lower, upper = results.conf_int().loc["cost"]
    assert lc.compare(results, keep="cost", below="ci", stats=[]).to_frame().iloc[1, 0] == f"[{lower:.3f}, {upper:.3f}]"
    derived = lc.compare({"WTP": results.wtp("cost"), "Odds": results.odds_ratios()}).to_frame()
    assert derived.loc["time:a", "WTP"].startswith(f"{results.wtp('cost').estimate['time:a']:.3f}")


def test_a_lognormal_s_mean_never_shares_a_row_with_a_coefficient():
    table = lc.compare(
        [data.fitted("mixed"), data.build("mixed", random={"cost": "neg_lognormal", "time": "normal"}).fit()]
    )
    assert (table.to_frame().loc[["cost", "cost (log)"]] == "").to_numpy().tolist() == [[False, True], [True, False]]
    assert "Means: neg_lognormal, in logs" in str(table)


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("below", ["se", "ci"])
def test_statsmodels_mnlogit_sits_beside_ours(wide, below):
    frame, formula = data.anes(), "PID ~ selfLR + age"
    fits = {"ours": lc.MNL.from_formula(formula, frame).fit(), "theirs": smf.mnlogit(formula, frame).fit(disp=0)}
    table = lc.compare(fits, wide=wide, below=below).to_frame()
    assert table["ours"].equals(table["theirs"]) and table.shape[1] == (12 if wide else 2)


def test_other_statsmodels_results():
    frame = data.people()
    fits = [
        smf.ols("y ~ x", frame).fit(),
        sm.Logit(frame.y.to_numpy(), frame[["x"]].to_numpy()).fit(disp=0),
        sm.MNLogit(frame.pick, frame[["x"]]).fit(disp=0),
    ]
    assert {"Intercept", "x", "x1", "x:car"} <= set(lc.compare(fits, stats=["rsquared", "llf"]).to_frame().index)


def test_tables_are_written_to_files(tmp_path):
    table = lc.compare([awkward_fit()])
    assert table.to_latex(tmp_path / "table.tex") == (tmp_path / "table.tex").read_text(encoding="utf-8")


@pytest.mark.parametrize("results, options, message", [
    (lambda: [], {}, "empty"),
    (lambda: [data.build("logit")], {}, "not been fitted"),
    (lambda: [smf.ols("y ~ x", data.people())], {}, "not been fitted"),
    (lambda: ["text"], {}, "is a str"),
    (lambda: [data.fitted("logit")], {"keep": ["xx"]}, "Did you mean 'x'"),
    (lambda: [data.fitted("logit")], {"rename": {"xx": "X"}, "strict": True}, "name in rename"),
    (lambda: [data.fitted("logit")], {"keep": [], "stats": []}, "nothing to show"),
    (lambda: [data.fitted("logit")], {"rename": {"x": "A", "Intercept": "A"}}, "the one name"),
    (lambda: [data.fitted("logit")], {"stats": ["r2"]}, "Unknown statistic"),
])  # fmt: skip
def test_bad_requests(results, options, message):
    with pytest.raises(lc.LogitChoiceError, match=message):
        lc.compare(results(), **options)


def test_summary_col(kind):
    results = data.fitted(kind)
    text = summary_col([results], stars=True, info_dict={"N": lambda r: r.nobs}).as_text()
    assert results.params.index[-1] in text and f"({results.bse.iloc[-1]:.4f})" in text


def test_stargazer(kind):
    results = data.fitted(kind)
    table = Stargazer([results])
    assert (
        f"({results.bse.iloc[-1]:.3f})" in table.render_html()
        and f"{results.params.iloc[-1]:.3f}" in table.render_latex()
    )


def test_maketables(kind, tmp_path):
    results = data.fitted(kind)
    table = maketables.ETable([results])
    assert f"{results.bse.iloc[0]:.3f}".rstrip("0") in table.make(type="tex")
    table.save(type="docx", file_name=str(tmp_path / "table.docx"), show=False)
    assert (tmp_path / "table.docx").stat().st_size > 0


def test_bands_and_awkward_levels_keep_their_rows_and_bases():
    frame = data.people()
    frame = frame.assign(band=pd.cut(frame.z, [0, 2, 3, 5]), e=frame.g.map({"p": "A", "q": "T.3", "r": "[1]:[2]"}))
    results = lc.Logit.from_formula("y ~ band + e", frame).fit()
    table = lc.compare([results, results.odds_ratios(), results.get_margeff()], below=None, stats=[])
    rows = table.to_frame().drop("Intercept")
    assert sorted(rows.index) == ["band: (2, 3]", "band: (3, 5]", "e: T.3", "e: [1]:[2]"]
    assert (rows != "").all(axis=None) and "band (base: (0, 2])" in str(table)


def test_a_frame_says_what_the_headings_would():
    frame = data.choices()
    plain = lc.ConditionalLogit.from_formula("chosen ~ cost + brand", frame, **data.IDS).fit()
    mixed = lc.MixedLogit.from_formula("chosen ~ cost", frame, **data.PANEL, random={"cost": "neg_lognormal"}).fit()
    rows = lc.compare([plain, mixed], below=None, digits=3, stars=False).to_frame()
    assert rows.loc["cost (log)"].tolist() == ["", f"{mixed.params['cost']:.3f}"] and rows.index.is_unique
    logit = data.fitted("logit")
    rows = lc.compare([logit, logit.contrasts("g", values=["r", "p"])], keep="g", below=None, stats=[]).to_frame()
    assert rows.index.tolist() == ["g: q (vs p)", "g: r (vs p)", "g: p (vs r)"]


def test_notes_tell_groups_from_settings_and_say_whose_cases():
    frame = data.people().rename(columns={"k": "changed"})
    results = lc.Logit.from_formula("y ~ x + g", frame, weights="w", offset="d").fit()
    columns = {"A": results.shares(by="g"), "B": results.shares(frame[:40], at={"g": ["p", "q", "r"]}), "C": results}
    text = " ".join(str(lc.compare(columns)).split())
    for note in ("observed: g in A", "same cases: g in B", "40 cases given as data in B", "weights: w", "Offset: d"):
        assert note in text
    assert "x (changed = 2)" in lc.compare(results.get_margeff(by="changed")).to_frame().index
    assert "x = 0.3 " in str(lc.compare(results.shares(at={"x": np.arange(0, 0.4, 0.1)}), wide=True))


def test_a_correlation_has_the_sign_of_the_coefficients():
    options = {"random": {"cost": "neg_lognormal", "time": "normal"}, "correlated": True}
    results = lc.MixedLogit.from_formula("chosen ~ cost + time", data.segments(150, 6), **data.PANEL, **options).fit()
    (shown,) = lc.compare(results, keep="corr", below=None, stats=[], stars=False).to_frame().iloc[:, 0]
    assert float(shown) > 0.3 and results.random_corr().loc["cost", "time"] > 0.3


def test_a_summary_marks_the_mean_of_a_logarithm():
    results = data.build("mixed", random={"cost": "neg_lognormal"}).fit()
    names = [row[0] for row in results.summary().tables[1].data]
    assert "cost (log)" in names and "time" in names
