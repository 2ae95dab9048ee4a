"""The shares and traits of latent classes, their entropy, and the criteria for their number."""

import pickle
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import entropy

import logitchoice as lc
from tests import data
from tests.helpers import close, delta_errors, derivative, reopened, softmax_by_case


@cache
def people():
    frame = data.segments(150, 4)
    return frame.assign(firm=frame.person % 30, age=40 + 5 * frame.income + frame.person % 7)


def fit(frame=None, fitting=None, **options):
    options = {**data.PANEL, "membership": "income", **options}
    model = lc.LatentClassLogit.from_formula("chosen ~ cost + time", people() if frame is None else frame, **options)
    return model.fit(n_starts=4, **fitting or {})


def posteriors(b):
    frame = people()
    utilities = (b[at] * frame.cost + b[at + 1] * frame.time for at in (0, 2))
    likelihoods = [(softmax_by_case(frame, u) ** frame.chosen).groupby(frame.person).prod() for u in utilities]
    prior = expit(b[4] + b[5] * frame.groupby("person").income.first())
    joint = np.column_stack([(1 - prior) * likelihoods[0], prior * likelihoods[1]])
    return joint / joint.sum(axis=1, keepdims=True)


def test_shares_and_entropy_are_weighted_means_over_people():
    results, traits = fit(weights="w"), people().groupby("person").first()

    def shares(b):
        second = np.average(expit(b[4] + b[5] * traits.income), weights=traits.w)
        return [1 - second, second]

    table = results.class_summary()
    assert table.index.tolist() == ["share", "income"]
    close(table.loc["share"], shares(results.params.to_numpy()))
    close(table.loc["share"], results.class_shares)
    close(table.bse.loc["share"], delta_errors(shares, results), 1e-5)
    doubt = entropy(posteriors(results.params.to_numpy()), base=2, axis=1)
    close(results.entropy, 1 - np.average(doubt, weights=traits.w))
    assert f"Entropy: {results.entropy:.3f}" in " ".join(str(results.summary()).split())


@pytest.mark.parametrize("groups", ["person", "firm"])
def test_traits_have_the_sandwich_of_all_the_estimating_equations(groups):
    fitting = {"cov_type": "cluster", "cov_kwds": {"groups": groups, "use_correction": False}}
    results, traits = fit(weights="w", fitting=fitting), people().groupby("person", as_index=False).first()
    x = np.column_stack([traits.age, traits.region == "east", traits.region == "west"])
    members = posteriors(results.params.to_numpy()) * traits.w.to_numpy()[:, None]
    means = x.T @ members / members.sum(axis=0)

    def equations(point):
        b, m = point[:6], point[6:].reshape(3, 2)
        gaps = (x[:, :, None] - m) * (posteriors(b) * traits.w.to_numpy()[:, None])[:, None]
        return np.hstack([results.model.score_obs(b), gaps.reshape(len(x), -1)])

    point = np.r_[results.params, means.reshape(-1)]
    sums = pd.DataFrame(equations(point)).groupby(traits[groups]).sum().to_numpy()
    root = np.linalg.solve(derivative(equations, point).sum(axis=0), sums.T)[6:]
    table = results.class_summary(["age", "region"])
    assert table.index.tolist() == ["share", "age", "region[east]", "region[west]"]
    close(table.iloc[1:], means)
    close(table.cov_params().iloc[2:, 2:], root @ root.T, 1e-4)


def test_frequency_weights_are_repeated_people():
    frame = people()
    copies = [
        frame[frame.f > k].assign(person=lambda d, k=k: d.person + 1000 * k, case=lambda d, k=k: d.case + 1000 * k)
        for k in range(3)
    ]
    weighted, repeated = fit(freq_weights="f"), fit(pd.concat(copies, ignore_index=True))
    close(*(each.class_summary(["age", "region"]).summary_frame() for each in (weighted, repeated)), 1e-4)
    close(*([each.entropy, each.caic, each.bic_units] for each in (weighted, repeated)))


def test_which_columns_are_factors_and_which_are_refused():
    frame = people().assign(
        old=people().age > 42, rank=pd.Categorical(people().f, [3, 1, 2]), gaps=people().age.where(people().person > 0)
    )
    results = fit(frame, membership="center(age) + C(f)")
    assert results.class_summary().index.tolist() == ["share", "age", "f[1]", "f[2]", "f[3]"]
    table = results.class_summary(["old", "rank"])
    assert table.index.tolist() == ["share", "old", "rank[3]", "rank[1]", "rank[2]"]
    assert "rank[3]" in str(lc.compare([table])) and results.class_summary([]).shape == (1, 2)
    untidy = fit(frame.sample(frac=1, random_state=0).convert_dtypes(), membership="center(age) + C(f)")
    close(untidy.class_summary(["old", "rank"]).summary_frame(), table.summary_frame(), 1e-4)
    for name, message in {"case": "within the people", "cost": "varies", "gaps": "missing", "aeg": "'age'"}.items():
        with pytest.raises(lc.DataError, match=message):
            results.class_summary(name)


def test_one_class_is_the_conditional_logit():
    plain = lc.ConditionalLogit.from_formula("chosen ~ cost + time", people(), **data.IDS).fit()
    one, two = fit(n_classes=1, common="time"), fit()
    close([one.llf, one.caic, *one.params, *one.bse], [plain.llf, plain.caic, *plain.params, *plain.bse])
    assert np.isnan(one.entropy) and plain.bic_units is None
    income = people().groupby("person").income.first()
    close(one.class_summary().summary_frame().iloc[:, :2], [[1, 0], [income.mean(), income.sem(ddof=0)]])

    close([two.caic, two.bic_units, two.caic_units], -2 * two.llf + 6 * (np.log([600, 150, 150]) + [1, 0, 1]))
    table = lc.compare({0: plain, 1: one, 2: two}, stats=["caic", "bic_units", "caic_units", "entropy"])
    text = " ".join(str(table).split())
    assert f"CAIC {plain.caic:.1f} {one.caic:.1f} {two.caic:.1f} BIC, people {one.bic_units:.1f}" in text
    assert f"Entropy {two.entropy:.3f}" in text


def test_stored_results(tmp_path):
    results = fit()
    saved, pickled = reopened(results, tmp_path), pickle.loads(pickle.dumps(results))
    close(pickled.class_summary().bse, results.class_summary().bse)
    close([saved.caic, saved.bic_units, pickled.entropy], [results.caic, results.bic_units, results.entropy])
    with pytest.raises(lc.LogitChoiceError, match="class_summary needs the estimation rows"):
        saved.class_summary()
    assert saved.entropy == results.entropy
    with pytest.raises(lc.LogitChoiceError, match="entropy needs the estimation rows"):
        _ = lc.load(Path(__file__).parent / "saved" / "v1" / "latent.json").entropy
