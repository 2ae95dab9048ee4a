"""Saving, loading and pickling."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy import log1p  # noqa: F401

import logitchoice as lc
from tests import data
from tests.helpers import close, reopened

FIXTURES = Path(__file__).parent / "saved"


def doubled(values):
    return 2 * values


def test_a_loaded_fit_answers_as_the_original_does(kind, tmp_path):
    results, frame = data.fitted(kind).get_robustcov_results("HC1"), data.frame(kind)
    loaded = reopened(results, tmp_path)
    assert type(loaded) is type(results) and str(loaded.summary()) == str(results.summary())
    assert loaded.predict(frame).equals(results.predict(frame))
    assert loaded.wald_test_terms().table.equals(results.wald_test_terms().table)
    close(loaded.get_margeff(data=frame).bse, results.get_margeff().bse)
    close(loaded.evaluate(frame).llf, results.llf)
    assert str(reopened(loaded, tmp_path)) == str(results)
    for call in (
        loaded.predict,
        loaded.shares,
        loaded.get_robustcov_results,
        loaded.model.fit,
        lambda: loaded.resid_dev,
    ):
        with pytest.raises(lc.LogitChoiceError, match="needs the estimation rows"):
            call()


def test_a_pickle_keeps_the_columns_used_and_no_others(kind):
    results = data.build(kind, data.frame(kind).assign(secret="hush-hush")).fit()
    pickled = pickle.dumps(results)
    restored = pickle.loads(pickled)
    assert b"hush-hush" not in pickled and b"logitchoice.results" not in pickled
    assert str(restored) == str(results) and restored.predict().equals(results.predict())
    close(restored.get_robustcov_results("HC0").bse, results.get_robustcov_results("HC0").bse)
    close(pickle.loads(pickle.dumps(results.model)).fit().params, results.params)


def test_a_fresh_process_restores_transforms_levels_and_tests(tmp_path):
    frame = data.people().assign(band=lambda f: pd.cut(f.w, [0, 1, 3]), day=lambda f: pd.to_datetime(f.k, unit="D"))
    knot = 2.5  # noqa: F841
    formula = (
        "y ~ C(g, Sum) + band + C(day) + standardize(x) + bs(z, "
        "df=4) + I(z > knot) + log1p(np.abs(x)) + te(cr(w, df=3), cc(firm, df=3), constraints='center')"
    )
    full, small = lc.Logit.from_formula(formula, frame).fit(), lc.Logit.from_formula("y ~ center(x)", frame).fit()
    full.save(tmp_path / "full")
    small.save(tmp_path / "small")
    frame.head(4).to_pickle(tmp_path / "new")
    script = (
        "import logitchoice as lc, pandas as pd; full, small = lc.load('full'), lc.load('small'); "
        "new = pd.read_pickle('new');"
        "print([*full.predict(new), *small.predict(new), full.lr_test(small).pvalue])"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    close(json.loads(printed), [*full.predict().head(4), *small.predict().head(4), full.lr_test(small).pvalue], 1e-12)


def test_the_file_holds_no_rows(tmp_path):
    sizes = []
    for people in (50, 1000):
        frame = data.choices(people).assign(
            item=lambda f: "item" + f.index.astype(str), who=lambda f: "who" + f.person.astype(str)
        )
        model = lc.ConditionalLogit.from_formula(
            "chosen ~ center(cost)", frame, case="case", alt="item", panel="who", weights=frame.w
        )
        loaded = reopened(model.fit(cov_kwds={"groups": frame.who}), tmp_path)
        text = (tmp_path / "fit.json").read_text()
        sizes.append(len(text))
        assert "item1" not in text and "who1" not in text
        close(loaded.predict(frame), model.fit().predict())
    assert abs(sizes[1] - sizes[0]) < 50


def test_wtp_and_priors_survive(tmp_path):
    results = data.fitted("conditional").with_priors(dict.fromkeys("abcd", 0.25))
    loaded = reopened(results, tmp_path)
    close(loaded.wtp("cost").bse, results.wtp("cost").bse)
    close(loaded.shares(data.frame("conditional")).estimate, results.shares().estimate)


def test_the_user_s_function_is_refused_by_name_or_pickled_by_reference(tmp_path):
    frame, local = data.people(), lambda values: values  # noqa: F841
    results = lc.Logit.from_formula("y ~ doubled(x)", frame).fit()
    with pytest.raises(lc.LogitChoiceError, match="'doubled'"):
        results.save(tmp_path / "fit.json")
    assert not list(tmp_path.iterdir())
    close(pickle.loads(pickle.dumps(results)).predict(frame), results.predict())
    with pytest.raises(lc.LogitChoiceError, match="'local'"):
        pickle.dumps(lc.Logit.from_formula("y ~ local(x)", frame).fit())


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    reopened(data.fitted("logit"), tmp_path)

    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError):
        data.fitted("mnl").save(tmp_path / "fit.json")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.json"]
    assert lc.load(tmp_path / "fit.json").llf == data.fitted("logit").llf


@pytest.mark.parametrize("spoil, message", [
    (lambda text: text[: len(text) // 2], "truncated"),
    (lambda text: "", "truncated"),
    (lambda text: "[1, 2]", "does not hold"),
    (lambda text: text.replace('"version": 4', '"version": 5'), "newer logitchoice"),
    (lambda text: text.replace('"design"', '"desing"'), "damaged"),
    (lambda text: text.replace('"$module": "numpy"', '"$module": "os"'), "module 'os'"),
])  # fmt: skip
def test_bad_files(spoil, message, tmp_path):
    reopened(lc.Logit.from_formula("y ~ np.log(z)", data.people()).fit(), tmp_path)
    (tmp_path / "fit.json").write_text(spoil((tmp_path / "fit.json").read_text()))
    with pytest.raises(lc.LogitChoiceError, match=message):
        lc.load(tmp_path / "fit.json")


def test_loading_does_not_evaluate_the_formula(tmp_path, capsys):
    reopened(lc.Logit.from_formula("y ~ center(z)", data.people()).fit(), tmp_path)
    (tmp_path / "fit.json").write_text((tmp_path / "fit.json").read_text().replace("center(z)", "center(print(z))"))
    assert "center(print(z))" in str(lc.load(tmp_path / "fit.json")) and not capsys.readouterr().out


def test_remove_data_leaves_other_results_alone():
    model = data.build("logit")
    first, second = model.fit(), model.fit()
    first.remove_data()
    assert str(first) == str(second) and len(second.predict()) == 500
    assert len(pickle.dumps(first)) < len(pickle.dumps(second)) / 3


@pytest.mark.parametrize("kind", json.loads((FIXTURES / "v1" / "expected.json").read_text()))
def test_files_of_the_first_format_open_whole(kind):
    loaded, expected = (
        lc.load(FIXTURES / "v1" / f"{kind}.json"),
        json.loads((FIXTURES / "v1" / "expected.json").read_text())[kind],
    )
    by_column = np.arange(len(loaded.bse)).reshape(2 if kind == "mnl" else 1, -1).T.ravel()  # as they ran then
    close(loaded.bse.to_numpy()[by_column], expected["bse"], 1e-12)
    close(
        np.ravel(loaded.predict(pd.DataFrame(expected["data"]))),
        expected["predicted"],
        1e-3 if kind == "mixed" else 1e-10,
    )
    assert f"{expected['llnull']:.3f}" in str(loaded.summary())


@pytest.fixture(scope="module")
def pickled_by_the_first_release():
    """Each object, beside what it gave then."""
    return pickle.loads((FIXTURES / "v1" / "objects.pickle").read_bytes())


def test_fits_pickled_by_the_first_release_open_whole(pickled_by_the_first_release):
    for results, errors, predicted in pickled_by_the_first_release["fits"].values():
        close(results.bse, pd.Series(errors), 1e-12)
        close(np.ravel(results.predict()), predicted, 1e-10)
        # Its terms must mean what they did, or the estimates would not be at the maximum.
        close(results.model.loglike(results.params), results.llf, 1e-3)
    rule, table, margins = pickled_by_the_first_release["margin"]
    close(rule.coef_matrix(), table)
    close(rule.classification_margins, margins)


def test_an_old_pickle_that_lacks_its_clusters_can_be_pickled_again():
    results = data.build("logit").fit(cov_kwds={"groups": "firm"})
    restore, (text, frame, objects) = results.__reduce__()
    old = restore(text, frame.drop(columns="firm"), objects)
    assert pickle.loads(pickle.dumps(old)).bse.equals(results.bse)


def test_derived_results_pickled_by_the_first_release_open_whole(pickled_by_the_first_release):
    for derived, table, distribution in pickled_by_the_first_release["derived"].values():
        close(derived.summary_frame(), table)
        assert f"{table[0][0]:.4g}"[:4] in str(derived)
        if distribution:
            close(derived.distribution(), distribution, 1e-3)


def test_the_steps_of_a_first_format_file_are_read_from_its_formula(pickled_by_the_first_release):
    wtp, _, _ = pickled_by_the_first_release["derived"]["fieller"]
    close(lc.load(FIXTURES / "v1" / "steps.json").wtp("cost").estimate, wtp.estimate)


def test_a_first_format_file_takes_the_order_of_categories_from_the_data():
    loaded, frame = lc.load(FIXTURES / "v1" / "ordered.json"), data.choices()
    grades = frame.brand.map({"x": "poor", "y": "fair", "z": "good"})
    frame["grade"] = pd.Categorical(grades, ["poor", "fair", "good"], ordered=True)
    close(np.sort(loaded.wtp("cost").estimate), np.sort(-loaded.params.drop("cost") / loaded.params["cost"]))
    formula = "chosen ~ cost + I(grade > 'poor') + pd.cut(quality, [-9, 0, 1, 9])"
    fresh = lc.ConditionalLogit.from_formula(formula, frame, **data.IDS).fit()
    for at in ("overall", "mean"):
        found = loaded.get_margeff(at, variables="grade", data=frame).estimate.loc["grade[fair]"]
        close(found, fresh.get_margeff(at, variables="grade").estimate)


def second_format_data():
    frame = data.people(120)
    grade = pd.Categorical.from_codes(frame.k - 1, ["poor", "fair", "good"], ordered=True)
    return frame.assign(grade=grade, gpa=(2.9 + frame.k * 0.2).astype("float32"), x=frame.x.where(frame.firm > 5))


def third_format_fit():
    options = {"scale": "mood", "constraints": "class1.time + class2.time = 1.7", "fixed": {"class2.cost": -0.3}}
    return data.build("latent, scaled", **options).fit(cov_type="HC0")


def fourth_format_fits():
    frame = data.choices(40).assign(cost=lambda f: f.cost.mask((f.index % 50 == 0) & (f.chosen == 0)))
    with pytest.warns(lc.LogitChoiceWarning, match="rows with missing"):
        model = lc.ConditionalLogit.from_formula(
            "chosen ~ cost + time + quality", frame, **data.IDS, missing="alternative"
        )
    resampled = model.fit(cov_type="bootstrap", cov_kwds={"reps": 39, "groups": "person"}, use_t=True)
    people = data.segments(60, 6)
    tastes = {"random": {"cost": "neg_lognormal"}, "means": {"cost": "income"}}
    classes = lc.LatentClassLogit.from_formula("chosen ~ cost + time | 1", people, **data.PANEL, common="Intercept")
    return {
        "bootstrap": (frame, resampled),
        "lasso": (frame, model.fit_regularized(method="l1", alpha=15)),
        "means": (people, lc.MixedLogit.from_formula("chosen ~ cost + time", people, **data.PANEL, **tastes).fit()),
        "calibrated": (people, classes.fit().calibrate({"a": 0.1, "b": 0.2, "c": 0.3, "d": 0.4})),
    }


def test_files_of_the_fourth_format_open_whole():
    for name, (frame, fresh) in fourth_format_fits().items():
        loaded = lc.load(FIXTURES / "v4" / f"{name}.json")
        assert type(loaded) is type(fresh) and str(loaded) == str(fresh)
        close(loaded.predict(frame), fresh.predict())
    stored = lc.load(FIXTURES / "v4" / "bootstrap.json")
    close(stored.conf_int(method="percentile"), stored.replicates.agg(["min", "max"]).T)


def test_a_file_of_the_third_format_opens_whole():
    loaded, fresh, frame = lc.load(FIXTURES / "v3" / "options.json"), third_format_fit(), data.frame("latent, scaled")
    close(loaded.summary_frame(), fresh.summary_frame(), 1e-5)
    close(loaded.get_margeff(data=frame).bse, fresh.get_margeff().bse, 1e-5)
    assert loaded.summary().document.notes == fresh.summary().document.notes and loaded.n_best == fresh.n_best


def test_a_file_of_the_second_format_opens_whole():
    loaded, frame = lc.load(FIXTURES / "v2" / "terms.json"), second_format_data()
    formula = "y ~ I(gpa > 3.3) + z:I(grade >= 'fair') + x.fillna(0)"
    fresh = lc.Logit.from_formula(formula, frame).fit(penalty="firth", cov_kwds={"strata": "g"})
    close(loaded.summary_frame(), fresh.summary_frame(), 1e-3)
    close(loaded.get_margeff(data=frame.astype({"gpa": float, "grade": str})).bse, fresh.get_margeff().bse, 1e-5)
