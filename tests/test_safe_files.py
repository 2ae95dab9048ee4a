"""Saved files hold no rows and run no code, and labels stay text."""

import copy
import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from scipy import special

import logitchoice as lc
from tests import data
from tests.data import IDS
from tests.helpers import close, reopened

MARKER = "marker.npy"


def edited_file(folder, code, environment):
    path = folder / "fit.json"
    lc.Logit.from_formula("y ~ np.tanh(x)", data.people()).fit().save(path)
    state = json.loads(path.read_text().replace("np.tanh(x)", code))
    state["design"]["parts"]["individual"]["factors"][0]["environment"].update(environment)
    path.write_text(json.dumps(state))
    return path


def test_a_file_keeps_what_was_computed_from_the_caller_s_values_and_not_them(tmp_path):
    everyone = data.people(1500)
    values, frame = everyone.x.to_numpy(), everyone.head(300)
    formula = "y ~ I(x - values.mean()) + I(z > everyone.z.median()) + bs(w, knots=np.quantile(everyone.w, [0.4, 0.6]))"
    results = lc.Logit.from_formula(formula, frame).fit()
    close(reopened(results, tmp_path).predict(frame), results.predict())
    text = (tmp_path / "fit.json").read_text()
    assert not any(repr(value) in text for value in [*values.tolist(), *everyone.z.tolist()])


@pytest.mark.parametrize("term", ["np.searchsorted(ranked, x)", "firm.map(by_firm)"])
def test_a_table_with_a_value_for_everyone_is_refused(term, tmp_path):
    frame = data.people(200).assign(firm=np.arange(200))
    ranked, by_firm = np.sort(frame.x), frame.z.to_dict()  # noqa: F841
    with pytest.raises(lc.LogitChoiceError, match="a saved file holds no rows"):
        lc.Logit.from_formula(f"y ~ {term}", frame).fit().save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())


def test_the_steps_of_a_column_with_many_labels_are_found_in_the_data_given(tmp_path):
    frame = data.people().assign(mail=lambda f: "who" + f.index.astype(str) + "@" + f.g)
    results = lc.Logit.from_formula("y ~ mail.str.endswith('@q')", frame).fit()
    effect = reopened(results, tmp_path).get_margeff(data=frame).estimate
    close(effect, np.diff(frame.groupby(frame.g == "q").y.mean()))
    assert "who" not in (tmp_path / "fit.json").read_text()


@pytest.mark.parametrize("code, environment", [
    ("np.tanh(x + 0 * open('marker.npy', 'w').write('x'))", {}),
    ("I(x + (np.save('marker', x) is None))", {}),
    ("I(x + (f('marker', x) is None))", {"f": {"$function": ["numpy", "save"]}}),
    ("I(x + (m.to_pickle(x, 'marker.npy') is None))", {"m": {"$module": "pandas"}}),
    ("I(x + (x.to_csv('marker.npy') is None))", {}),
    ("I(x + (x.agg('to_csv', 0, 'marker.npy') is None))", {}),
    ("I(x.astype(str).str.slice(0, 0).add('marker.npy').map(f[0]))", {"f": [{"$function": ["pandas", "read_pickle"]}]}),
    ("I(x + ([np][0].save('marker', x) is None))", {}),
    ("I(x + ((lambda: np.save('marker', 1))() is None))", {}),
    ("I(x + (np.log.__self__ is None))", {}),
    ("I(x + (__import__('numpy').save('marker', x) is None))", {}),
    ("I(x + (np.log('marker', x) is None))", {"np.log": {"$function": ["numpy", "save"]}}),
])  # fmt: skip
def test_an_edited_file_runs_no_code(code, environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame, loaded = data.people(), lc.load(edited_file(tmp_path, code, environment))
    assert "Logit results" in str(loaded)
    for fit in (loaded, copy.deepcopy(loaded)):
        for call in (fit.predict, fit.shares, lambda rows, fit=fit: fit.get_margeff(data=rows)):
            with pytest.raises(lc.FormulaError, match="trusted=True"):
                call(frame)
    assert not (tmp_path / MARKER).exists()


@pytest.mark.parametrize("code, environment", [
    ("I(x + (np.save('marker', x) is None))", {"np.save": {"$function": ["numpy", "log"]}}),
    ("I(x + (abs('marker', x) is None))", {"__builtins__": {"abs": {"$function": ["numpy", "save"]}}}),
])  # fmt: skip
def test_an_edited_file_cannot_pass_one_function_off_as_another(code, environment, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lc.LogitChoiceError, match="Cannot evaluate"):
        lc.load(edited_file(tmp_path, code, environment)).predict(data.people())
    assert not (tmp_path / MARKER).exists()


def test_trust_is_needed_only_beyond_the_listed_functions(tmp_path):
    frame = data.people()
    listed = (
        "special.expit(x) + abs(z - np.pi) + C(g.str.upper(), Treatment('Q')) + pd.cut(w, [0, 1, 3]) + k.clip(1, 2)"
    )
    results = lc.Logit.from_formula(f"y ~ {listed}", frame).fit()
    close(reopened(results, tmp_path).predict(frame), results.predict())
    results = lc.Logit.from_formula("y ~ special.i0(x)", frame).fit()
    with pytest.raises(lc.FormulaError, match="'special.i0'"):
        reopened(results, tmp_path).predict(frame)
    close(reopened(results, tmp_path, trusted=True).predict(frame), special.expit(results.fittedvalues))


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_keeps_a_file_s_permissions(mode, tmp_path):
    reopened(data.fitted("logit"), tmp_path)
    (tmp_path / "fit.json").chmod(mode)
    before = (tmp_path / "fit.json").stat().st_mode
    assert reopened(data.fitted("mnl"), tmp_path).llf == data.fitted("mnl").llf
    assert (tmp_path / "fit.json").stat().st_mode == before


def test_labels_stay_text_in_csv_and_numbers_stay_numbers():
    labels = {"a": "=1+1", "b": "+SUM(A1)", "c": "@home", "d": "-2+3"}
    results = lc.ConditionalLogit.from_formula(
        "chosen ~ cost | 1", data.choices().replace({"alt": labels}), **IDS
    ).fit()
    table = pd.read_csv(io.StringIO(results.shares().summary().as_csv()), index_col=0)
    assert sorted(table.index) == sorted(f"'{label}" for label in labels.values())
    cells = [cell for row in csv.reader(io.StringIO(results.summary().as_csv())) for cell in row]
    assert f"{results.llf:.3f}" in cells and f"{results.params['cost']:.4g}" in cells and "'+SUM(A1)" in cells


@pytest.mark.parametrize("term", ["born.dt.year", "email.str.endswith('.edu')"])
def test_a_file_holds_no_chooser_s_date_or_label(term, tmp_path):
    frame = data.people().assign(who=lambda f: np.arange(len(f)) % 40)
    frame["born"] = pd.Timestamp("1960-01-01") + pd.to_timedelta(frame.who * 37, "D")
    frame["email"] = [f"user{who}@example.{'edu' if who % 3 else 'org'}" for who in frame.who]
    results = lc.Logit.from_formula(f"y ~ {term}", frame).fit()
    results.save(tmp_path / "fit.json")
    text = (tmp_path / "fit.json").read_text()
    assert "@example" not in text
    assert "1960-" not in text
    close(lc.load(tmp_path / "fit.json").get_margeff(data=frame).estimate, results.get_margeff().estimate)
