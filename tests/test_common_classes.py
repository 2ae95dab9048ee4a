"""Coefficients that latent classes have in common."""

import pickle
from functools import cache

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import logitchoice as lc
from tests import data
from tests.helpers import close, derivative, reopened, same_fit, softmax_by_case

FORMULA = "chosen ~ quality + cost + time"
TIE = "class1.quality = class2.quality"


@cache
def people():
    return data.segments(150, 6)


def model(formula=FORMULA, frame=None, **options):
    frame = people() if frame is None else frame
    return lc.LatentClassLogit.from_formula(formula, frame, **data.PANEL, **{"membership": "income", **options})


@cache
def twins():
    return model(common=["quality"]).fit(n_starts=6), model(constraints=TIE).fit(n_starts=6)


def as_common(values):
    return values.drop("class2.quality").rename({"class1.quality": "quality"})


def same_as_tied(common, tied):
    assert common.converged and common.df_model == tied.df_model
    close(common.llf, tied.llf)
    close(common.params, as_common(tied.params), 1e-5, 1e-7)
    close(common.bse, as_common(tied.bse), 1e-5)


def test_the_likelihood_and_its_derivatives_are_those_of_a_slow_one():
    frame, results = people(), twins()[0]
    names = ["class1.cost", "class1.time", "class2.cost", "class2.time", "quality"]
    assert results.params.index.tolist() == [*names, "membership.class2.Intercept", "membership.class2.income"]

    def by_person(b):
        utilities = (b[at] * frame.cost + b[at + 1] * frame.time + b[4] * frame.quality for at in (0, 2))
        first, second = ((softmax_by_case(frame, u) ** frame.chosen).groupby(frame.person).prod() for u in utilities)
        prior = expit(b[5] + b[6] * frame.groupby("person").income.first())
        return np.log((1 - prior) * first + prior * second).to_numpy()

    best = results.params.to_numpy()
    close(results.llf, by_person(best).sum())
    close(derivative(by_person, best).sum(axis=0), 0, atol=1e-4)
    close(results.model.score_obs(best + 0.2), derivative(by_person, best + 0.2), atol=1e-7)
    close(results.model.hessian(best + 0.2), derivative(results.model.score, best + 0.2), atol=1e-5)


@pytest.mark.parametrize("options, fitting", [
    ({"weights": "w", "offset": "shift"}, {}),
    ({"freq_weights": "f"}, {"cov_type": "opg"}),
    ({"scale": "region"}, {"cov_type": "HC1"}),
    ({"fixed": {"class2.cost": -0.3}}, {"cov_type": "cluster", "cov_kwds": {"groups": "firm"}, "use_t": True}),
    ({}, {"cov_type": "bootstrap", "cov_kwds": {"reps": 10}}),
])  # fmt: skip
def test_it_is_the_model_with_constraints(options, fitting):
    frame = people().assign(firm=people().person % 30)
    ways = {"common": "quality"}, {"constraints": TIE}
    same_as_tied(*(model(frame=frame, **options, **way).fit(n_starts=4, **fitting) for way in ways))


def test_restrictions_and_starts_name_it_plainly():
    common = model(common="quality", constraints="time = 2 * quality + 1").fit(n_starts=4)
    same_as_tied(common, model(constraints=f"{TIE}, time = 2 * quality + 1").fit(n_starts=4))
    same_as_tied(*(model(fixed={"quality": 0.1}, **way).fit(n_starts=4) for way in ({"common": "quality"}, {})))
    with pytest.raises(lc.FormulaError, match="class1.quality"):
        model(common="quality", fixed={"class1.quality": 0})

    # Classes that start in the other order end by falling share.
    results = twins()[0]
    swapped = results.params.to_numpy()[[2, 3, 0, 1, 4, 5, 6]] * [1, 1, 1, 1, 1, -1, -1]
    same_fit(results.model.fit(swapped), results)


def test_what_is_derived_is_that_of_the_model_with_constraints():
    common, tied = twins()
    same_as_tied(common, tied)
    dearer = people().assign(cost=people().cost * 1.2)
    for call in (
        lambda r: r.wtp("cost"),
        lambda r: r.shares(dearer),
        lambda r: r.elasticities("quality"),
        lambda r: r.consumer_surplus(dearer, price="cost"),
        lambda r: r.class_summary(),
    ):
        close(call(common).summary_frame(), call(tied).summary_frame(), 1e-4, 1e-7)
    close(common.predict(conditional=True), tied.predict(conditional=True), 1e-5)
    close(common.individual_params().quality, common.params["quality"])
    close(common.individual_params(), tied.individual_params(), 1e-5)
    assert common.simulate(seed=0).equals(tied.simulate(seed=0))


def test_a_name_is_a_parameter_a_term_or_a_column():
    def common(*keys):
        built = model("chosen ~ cost + cost:income + C(brand, Sum) + np.log(cost + w) | region", common=keys)
        return {name for name in built.exog_names if "class" not in name}

    brands = {"C(brand, Sum)[S.x]", "C(brand, Sum)[S.y]"}
    assert common("brand") == common("C(brand,Sum)") == common(*brands) == brands
    assert common("cost") == {"cost"} and common("income") == {"cost:income"}
    assert common("w", "np.log(cost+w)") == {"np.log(cost + w)"}
    assert common("Intercept") == {"Intercept:b", "Intercept:c", "Intercept:d"}
    assert len(common("region")) == 3 and common("Intercept:c") == {"Intercept:c"} and not common()
    with pytest.raises(lc.FormulaError, match="Unknown coefficient in common 'cots'. Did you mean 'cost'"):
        model(common=["cots"])
    with pytest.raises(lc.FormulaError, match="every coefficient"):
        model(common=["cost", "time", "quality"])
    with pytest.raises(lc.FormulaError, match="list of names"):
        model(common=True)


def test_likelihood_ratios(tmp_path):
    common, full = twins()[0], model().fit(n_starts=4)
    for restricted in common, reopened(common, tmp_path):
        test = full.lr_test(restricted)
        assert test.df == 1
        close(test.statistic, 2 * (full.llf - common.llf))
    assert common.lr_test(model(common=["quality", "cost"]).fit(n_starts=4)).df == 1
    with pytest.raises(lc.LogitChoiceError, match="common to all classes"):
        common.lr_test(model(common=["cost", "time"], membership="1").fit(start_params=[0.5, -0.5, -1, 0.7, 0]))


def test_pooling_matches_classes_whose_labels_switch():
    frame = people()
    is_second = frame.person.map(twins()[0].class_probabilities().class2 > 0.5)
    fits = [
        model(frame=frame.assign(w=1 + side), weights="w", common="quality").fit(n_starts=4)
        for side in (~is_second, is_second)
    ]
    first, second = (each.params for each in fits)
    assert first["class1.cost"] < -1 < second["class1.cost"]
    pooled = lc.pool(fits).params
    close(pooled["quality"], (first["quality"] + second["quality"]) / 2)
    close(pooled["class1.cost"], (first["class1.cost"] + second["class2.cost"]) / 2)
    tables = [each.class_summary() for each in fits]
    close(
        lc.pool(tables).estimate.loc["income"], (tables[0].loc["income"] + tables[1].loc["income"].to_numpy()[::-1]) / 2
    )


def test_another_base():
    formula = "chosen ~ cost + time | 1"
    constants = ["Intercept:b", "Intercept:c", "Intercept:d"]
    rebased = model(formula, common=constants).fit(n_starts=4).rebase("c")
    same_fit(rebased, model(formula, common="Intercept", base="c").fit(n_starts=4), 1e-5)
    with pytest.raises(lc.LogitChoiceError, match="only some alternatives"):
        model(formula, common="Intercept:b").fit(n_starts=4).rebase("c")


def test_beside_a_class_that_follows_a_rule():
    frame = data.choices(150, 8).assign(last=lambda d: (d.alt == "d") * 1)
    frame["chosen"] = frame.chosen.where(frame.person >= 30, frame["last"])
    ways = {"common": "quality"}, {"constraints": TIE}
    common, tied = (
        model("chosen ~ quality + cost + last", frame, membership="1", **way).fit(n_starts=6) for way in ways
    )
    same_as_tied(common, tied)
    assert np.isnan(common.params["class2.last"]) and common.bse["quality"] > 0
    close(common.class_summary("income").bse.loc["share"], np.sqrt(0.2 * 0.8 / 150), 1e-2)
    close(common.class_summary("income").loc["income", "class2"], frame.income[frame.person < 30].mean(), atol=1e-3)


def test_storage_and_dask(tmp_path):
    results = twins()[0]
    for restored in reopened(results, tmp_path), pickle.loads(pickle.dumps(results)):
        same_fit(restored, results)
        close(restored.predict(people()), results.predict())
    with dask.config.set({"scheduler": "synchronous", "dataframe.shuffle.method": "tasks"}):
        frame = people().assign(firm=people().person % 30)
        table = dd.from_pandas(frame.sample(frac=1, random_state=0), npartitions=3, sort=False)
        fitting = {"start_params": results.params, "cov_type": "cluster", "cov_kwds": {"groups": "firm"}}
        spread, local = (model(frame=each, common="quality").fit(**fitting) for each in (table, frame))
        same_fit(spread, local)
        close(spread.entropy, local.entropy)
        pd.testing.assert_frame_equal(
            *(each.class_summary(["region", "w"]).summary_frame() for each in (spread, local))
        )
