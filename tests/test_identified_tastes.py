"""Spreads, lambdas and classes are refused where no data could tell them apart, and fitted where some could."""

import ast
import re

import dask.dataframe as dd
import numpy as np
import pytest

import logitchoice as lc
from tests import data
from tests.data import IDS, NESTS, PANEL
from tests.helpers import close


def components(people=120, tasks=5, alts="abc", seed=0):
    """A dummy for each alternative and for two nests, and choices with an error component on each alternative."""
    frame, rng = data.choices(people, tasks, alts, seed), np.random.default_rng(seed + 1)
    frame = frame.assign(**{f"on_{alt}": (frame.alt == alt) * 1 for alt in alts}, east=(frame.region == "east") * 1)
    frame = frame.assign(not_a=1 - frame.on_a, double=2 * frame.time, mix=frame.time - frame.cost)
    frame = frame.assign(time_east=frame.time * frame.east, time_west=frame.time * (1 - frame.east))
    shocks = rng.normal(0, 1.5, (people, len(alts)))[frame.person, frame.alt.map(list(alts).index)]
    utility = shocks - frame.cost + rng.normal(0.6, 0.8, people)[frame.person] * frame.time
    utility += rng.gumbel(size=len(frame))
    return frame.assign(chosen=(utility == utility.groupby(frame.case).transform("max")) * 1)


def with_components(frame, names, family="normal", fixed=(), **options):
    formula = f"chosen ~ cost + time + {' + '.join(names)} | 1"
    random = {**dict.fromkeys(names, family), **options.pop("random", {})}
    fixed = {**dict.fromkeys(names, 0), **dict(fixed)}
    return lc.MixedLogit.from_formula(formula, frame, **{**PANEL, **options}, random=random, fixed=fixed)


def remedy(error):
    return ast.literal_eval(re.search(r"fixed=(\{.*\})", str(error.value))[1])


@pytest.mark.parametrize("alts, names, options, named", [
    ("abc", ["on_a", "not_a"], {}, "'sd.on_a', 'sd.not_a'"),
    ("abc", ["on_a", "not_a"], {"family": "uniform"}, "'sd.on_a', 'sd.not_a'"),
    ("abc", ["on_a", "not_a"], {"weights": "w", "draws": 50, "draw_type": "halton"}, "'sd.on_a', 'sd.not_a'"),
    ("abc", ["on_a", "not_a"], {"wtp_space": "cost"}, "'sd.on_a', 'sd.not_a'"),
    ("abc", ["on_a", "not_a"], {"correlated": True}, "'chol.on_a:on_a', 'chol.on_a:not_a', 'chol.not_a:not_a'"),
    ("ab", ["on_a", "on_b"], {}, "'sd.on_a', 'sd.on_b'"),
    ("abc", ["double"], {"random": {"time": "triangular"}}, "'sd.double', 'sd.time'"),
    ("abc", ["time_east", "time_west"], {"correlated": True}, "'chol.time_east:time_west', 'chol.time_west:time_west'"),
])  # fmt: skip
def test_spreads_with_one_variance_between_them_are_refused_and_the_remedy_works(alts, names, options, named):
    frame = components(alts=alts)
    with pytest.raises(lc.IdentificationError, match=f"identified: {named} can change") as error:
        with_components(frame, names, **options).fit()
    assert with_components(frame, names, fixed=remedy(error), **options).fit().converged


@pytest.mark.parametrize("family", ["lognormal", "censored_normal"])
def test_complementary_components_of_any_shape_are_refused(family):
    with pytest.raises(lc.IdentificationError, match="sd.on_a', 'sd.not_a"):
        with_components(components(), ["on_a", "not_a"], family).fit()


def test_partitions_are_tested_together():
    frame = components(60).sort_values(["east", "person"], kind="stable")
    parts = dd.concat([dd.from_pandas(part, npartitions=1, sort=False) for _, part in frame.groupby("east")])
    assert with_components(parts, ["time_east", "time_west"], draws=32).fit().converged
    with pytest.raises(lc.IdentificationError, match="sd.on_a"):
        with_components(parts, ["on_a", "not_a"]).fit()


@pytest.mark.parametrize("alts, formula, random", [
    ("ab", "chosen ~ 0 | 1", "Intercept:b"),
    ("abc", "chosen ~ 0 | 1", "Intercept"),
    ("ab", "chosen ~ 0 | east", "Intercept:b"),
    ("abc", "chosen ~ 0 | region", "region[T.west]:c"),
])  # fmt: skip
def test_a_cross_section_needs_more_situations_than_means_and_a_panel_does_not(alts, formula, random):
    frame, options = components(alts=alts), {"random": {random: "normal"}}
    with pytest.raises(lc.IdentificationError, match="too few distinct choice situations") as error:
        lc.MixedLogit.from_formula(formula, frame, **IDS, **options).fit()
    held = lc.MixedLogit.from_formula(formula, frame, **IDS, **options, fixed=remedy(error)).fit()
    close(held.llf, lc.ConditionalLogit.from_formula(formula, frame, **IDS).fit().llf, atol=0.1)
    assert lc.MixedLogit.from_formula(formula, frame, **PANEL, **options).fit().converged


def test_a_component_that_leaves_even_odds_even_is_refused():
    options = {"random": {"Intercept:b": "normal"}, "fixed": {"Intercept:b": 0}}
    with pytest.raises(lc.IdentificationError, match="'sd.Intercept:b' can change without"):
        lc.MixedLogit.from_formula("chosen ~ 0 | 1", components(alts="ab"), **IDS, **options).fit()


def test_components_on_all_three_alternatives_are_identified_in_a_panel():
    results = with_components(components(250), ["on_a", "on_b", "on_c"], random={"time": "normal"}).fit()
    spreads = ["sd.on_a", "sd.on_b", "sd.on_c"]
    assert results.converged and ((results.params[spreads] - 1.5).abs() < 3 * results.bse[spreads]).all()


def test_the_summary_says_whose_variance_is_held_at_zero():
    model = lc.MixedLogit.from_formula(
        "chosen ~ cost | 1", components(60), **PANEL, base="b", random={"Intercept": "normal"}
    )
    assert "the base, 'b', whose variance is held at zero" in " ".join(str(model.fit().summary()).split())
    assert "held at zero" not in " ".join(str(data.fitted("mixed").summary()).split())


@pytest.mark.parametrize("formula", ["chosen ~ 0 | 1", "chosen ~ 0 | region"])
def test_a_lambda_needs_more_situations_than_means(formula):
    frame = data.choices()
    with pytest.raises(lc.IdentificationError, match="lambda.ab") as error:
        lc.NestedLogit.from_formula(formula, frame, **IDS, nests=NESTS).fit()
    assert lc.NestedLogit.from_formula(formula, frame, **IDS, nests=NESTS, fixed=remedy(error)).fit().converged


def test_a_lambda_is_only_a_scale_if_no_case_offers_two_nests():
    frame = data.choices(alts="ab")
    frame["alt"] = frame.alt.where(frame.case % 2 == 0, frame.alt.map({"a": "c", "b": "d"}))
    with pytest.raises(lc.IdentificationError, match="'cost', 'lambda.ab', 'lambda.cd'"):
        lc.NestedLogit.from_formula("chosen ~ cost", frame, **IDS, nests=NESTS).fit()


def test_classes_of_constants_need_enough_choices_each():
    """Two binomial classes have three parameters, and t choices give t free probabilities."""

    def fit(tasks):
        return lc.LatentClassLogit.from_formula("chosen ~ 0 | 1", components(400, tasks, "ab"), **PANEL).fit()

    for tasks in (1, 2):
        with pytest.raises(lc.IdentificationError, match="'class1.Intercept:b', 'class2.Intercept:b'.*fewer classes"):
            fit(tasks)
    assert fit(3).converged
