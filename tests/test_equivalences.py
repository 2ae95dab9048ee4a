"""Models that are one model, and changes that must not matter."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import logitchoice as lc
from logitchoice.likelihoods import block, mixed
from logitchoice.likelihoods.latent import LatentKernel
from tests import data
from tests.data import IDS, NESTS, PANEL
from tests.helpers import close, same_fit

EXACT = [kind for kind in data.MODELS if kind != "mixed"]
seeds = st.integers(0, 10_000)


def test_two_outcome_mnl_is_logit():
    binary, multinomial = (model.from_formula("y ~ x + g", data.people()).fit() for model in (lc.Logit, lc.MNL))
    close(multinomial.params.to_numpy(), binary.params)
    close(multinomial.bse.to_numpy(), binary.bse)
    close(multinomial.predict()[1], binary.predict())


def test_mnl_is_a_conditional_logit_on_the_expanded_design():
    wide = data.people()
    long = lc.to_long(wide, choice="pick", alternatives=["bus", "car", "rail"])
    multinomial = lc.MNL.from_formula("pick ~ x + z", wide).fit()
    same_fit(lc.ConditionalLogit.from_formula("chosen ~ 0 | x + z", long, **IDS).fit(), multinomial)
    expanded = np.column_stack(
        [column * (long.alt == alt) for alt in ("car", "rail") for column in (1, long.x, long.z)]
    )
    by_hand = lc.ConditionalLogit(long.chosen, expanded, case=long.case).fit()
    close(by_hand.params.to_numpy(), multinomial.params)
    close(by_hand.bse.to_numpy(), multinomial.bse)


@pytest.mark.parametrize("model, options, prefix", [
    (lc.MixedLogit, {}, ""),
    (lc.NestedLogit, {"nests": NESTS, "fixed": {"lambda.ab": 1, "lambda.cd": 1}}, ""),
    (lc.LatentClassLogit, {"n_classes": 1}, "class1."),
    (lc.MixedLogit, {"random": {"cost": "normal"}, "fixed": {"sd.cost": 0}, "draw_type": "halton", "draws": 4}, ""),
])  # fmt: skip
def test_special_cases_are_the_conditional_logit(model, options, prefix):
    plain = data.fitted("conditional")
    special = model.from_formula(plain.model.formula, data.frame("conditional"), **IDS, **options).fit()
    close(special.llf, plain.llf)
    close(special.params[prefix + plain.params.index].to_numpy(), plain.params, atol=1e-6)
    close(special.bse[prefix + plain.params.index].to_numpy(), plain.bse, 1e-4)
    close(special.predict(), plain.predict(), 1e-5)


def test_wtp_space_is_a_reparametrisation():
    money, plain = data.fitted("wtp"), data.build("wtp", wtp_space=None).fit()
    close(money.llf, plain.llf)
    close(money.params["scale"], -plain.params["cost"])
    close(money.params["time"], plain.wtp("cost").estimate["time"])
    close(money.bse["time"], plain.wtp("cost").bse["time"])
    close(money.wtp("cost").bse, plain.wtp("cost").bse)


@pytest.mark.parametrize("kind, base", [("mnl", "rail"), ("conditional", "c"), ("nested", "d"), ("aggregate", "b")])
def test_the_base_changes_no_probability(kind, base):
    first, other = data.fitted(kind), data.build(kind, base=base).fit()
    close(other.predict(), first.predict())
    close(other.coef_matrix(), first.coef_matrix(base=base))
    close(other.coef_matrix(normalization="sum_zero"), first.coef_matrix(normalization="sum_zero"))


def test_row_order_and_index_do_not_matter(kind):
    original = data.frame(kind)
    shuffled = original.sample(frac=1, random_state=0)
    results = data.build(kind, shuffled.set_axis(["same"] * len(shuffled))).fit()
    same_fit(results, data.fitted(kind), 1e-9)
    assert list(results.predict().index) == ["same"] * len(shuffled)
    close(results.predict().to_numpy(), data.fitted(kind).predict().loc[shuffled.index])


def watch_sizes(monkeypatch, owner, method, position):
    """A list that gains the number of cases or units in the block or panel of each call."""
    real = getattr(owner, method)
    sizes = []

    def watched(*arguments, **options):
        sizes.append(len(arguments[position].weights))
        return real(*arguments, **options)

    monkeypatch.setattr(owner, method, watched)
    return sizes


def test_blocks_and_threads_do_not_matter(kind, monkeypatch):
    # Mixtures work on panels of people, whose size is set apart from that of blocks of cases.
    mixtures = {"mixed": (mixed.MixedKernel, "measure", 1), "latent": (LatentKernel, "evaluate_many", 1)}
    sizes = watch_sizes(monkeypatch, *mixtures.get(kind, (block.Block, "utilities", 0)))
    expected = data.build(kind).fit(cov_type="HC0")
    usual_size = max(sizes)
    sizes.clear()

    monkeypatch.setattr(block, "DOUBLES_PER_BLOCK", 200)
    monkeypatch.setattr("logitchoice.data.dataset.ROWS_PER_PANEL", (100, 100))
    monkeypatch.setattr(mixed, "_DOUBLES_PER_TILE", 2000)
    monkeypatch.setattr(mixed, "_DOUBLES_OF_MOMENTS", 400)
    one, three = (data.build(kind).fit(n_jobs=count, cov_type="HC0") for count in (1, 3))
    assert max(sizes) < usual_size / 3
    assert one.params.equals(three.params) and one.bse.equals(three.bse)
    same_fit(one, expected)


@pytest.mark.parametrize("kind", EXACT)
@pytest.mark.parametrize("cov_type", ["nonrobust", "opg", "HC1"])
def test_frequency_weights_are_repeated_units(kind, cov_type):
    frame = data.frame(kind)
    copies = pd.concat([frame[frame.f > copy].assign(copy=copy) for copy in range(3)], ignore_index=True)
    if "case" in frame:
        copies = copies.assign(case=copies.case * 3 + copies["copy"], person=copies.person * 3 + copies["copy"])
    formula = data.MODELS[kind][1].replace("center(z)", "z")
    model, options = data.MODELS[kind][0], data.MODELS[kind][3]
    weighted = model.from_formula(formula, frame, **options, freq_weights="f").fit(cov_type=cov_type)
    repeated = model.from_formula(formula, copies, **options).fit(cov_type=cov_type)
    same_fit(weighted, repeated)
    for name in ("llnull", "llzero", "bic", "df_resid", "deviance", "pearson_chi2"):
        close(getattr(weighted, name), getattr(repeated, name))
    close(weighted.shares().bse, repeated.shares().bse, 1e-5)
    close(weighted.pred_table(), repeated.pred_table())


def test_frequency_weights_repeat_whole_panels():
    frame = data.choices(40)
    copies = pd.concat([frame[frame.f > copy].assign(person=frame.person * 3 + copy) for copy in range(3)])
    same_fit(
        data.build("conditional", frame, panel="person", freq_weights="f").fit(),
        data.build("conditional", copies, panel="person").fit(),
    )


def test_the_scale_of_sampling_weights_does_not_matter(kind):
    frame = data.frame(kind)
    small, large = (data.build(kind, frame.assign(w=frame.w * scale), weights="w").fit() for scale in (1e-3, 1e6))
    same_fit(small, large)
    assert small.cov_type == "HC0"


@given(st.sampled_from(list(data.MODELS)), st.integers(-8, 8))
def test_units_do_not_matter(kind, power):
    frame, expected = data.frame(kind), data.fitted(kind)
    column = "time" if "time" in frame else "x"
    results = data.build(kind, frame.assign(**{column: frame[column] * 10.0**power})).fit()
    close(results.llf, expected.llf)
    close(results.tvalues, expected.tvalues, 1e-5, 1e-6)


@given(seeds, st.sampled_from(["conditional", "nested", "latent"]))
def test_ids_do_not_matter(seed, kind):
    frame, rng = data.frame(kind), np.random.default_rng(seed)
    relabel = [lambda ids: -7 * ids, lambda ids: "№" + ids.astype(str), lambda ids: ids + 0.5, lambda ids: ids + 2**60]
    frame["person"] = rng.choice(relabel)(frame.person)
    frame["case"] = rng.choice(relabel)(frame.groupby("person").case.rank(method="dense").astype(int))
    keys = {} if kind == "latent" else {"case": ["person", "case"]}
    same_fit(data.build(kind, frame, **keys).fit(), data.fitted(kind))


@pytest.mark.parametrize("kind", ["conditional", "nested", "mixed"])
def test_unavailable_rows_are_absent_rows(kind):
    ragged = data.frame(kind)
    full = ragged[["person", "case"]].drop_duplicates().merge(pd.DataFrame({"alt": list("abcd")}), how="cross")
    padded = full.merge(ragged.assign(offered=True), how="left").fillna({"offered": False})
    results = data.build(kind, padded, available="offered").fit()
    same_fit(results, data.fitted(kind))
    close(results.llzero, -np.log(ragged.groupby("case").size()).sum())
    assert (results.predict()[padded.chosen.isna()] == 0).all()


def test_an_outside_option_has_zero_attributes_and_a_constant():
    frame = data.choices()
    none = frame.alt == "b"
    blank = frame.assign(cost=frame.cost.mask(none), brand=frame.brand.mask(none), income=frame.income.mask(none))
    zeroed = frame.assign(cost=frame.cost.mask(none, 1), brand=frame.brand.mask(none, "x"), none=none * 1)
    ours = lc.ConditionalLogit.from_formula("chosen ~ np.log(cost) + brand", blank, **IDS, outside="b").fit()
    by_hand = lc.ConditionalLogit.from_formula("chosen ~ np.log(cost) + brand + none", zeroed, **IDS).fit()
    assert ours.params.index[-1] == "Intercept:b"
    close(ours.params.to_numpy(), by_hand.params)
    full = lc.ConditionalLogit.from_formula("chosen ~ 0 | income | cost", blank, **IDS, outside="b").fit()
    held = lc.ConditionalLogit.from_formula("chosen ~ 0 | income | cost", frame, **IDS, fixed={"cost:b": 0}).fit()
    close(full.params, held.params.drop("cost:b"))


def test_a_fixed_coefficient_is_an_offset():
    frame = data.choices()
    held = lc.ConditionalLogit.from_formula("chosen ~ cost + time | 1", frame, **IDS, fixed={"cost": -0.8}).fit()
    offset = lc.ConditionalLogit.from_formula("chosen ~ time | 1", frame, **IDS, offset=-0.8 * frame.cost).fit()
    close(held.params.drop("cost"), offset.params)
    close(held.bse.drop("cost"), offset.bse)
    close(held.aic, offset.aic)
    assert held.params["cost"] == -0.8 and np.isnan(held.bse["cost"]) and "(fixed)" in str(held.summary())


def test_everything_may_be_fixed():
    params = data.fitted("logit").params
    results = data.build("logit", fixed=params).fit(cov_type="HC0")
    close(results.llf, data.fitted("logit").llf)
    assert results.converged and "(fixed)" in str(results.summary())
    assert (results.shares().bse == 0).all()


def test_subset():
    frame = data.people()
    expected = data.build("logit", frame[frame.z > 2]).fit(cov_type="cluster", cov_kwds={"groups": "firm"})
    for subset in (frame.z > 2, (frame.z > 2).to_numpy(), frame.index[frame.z > 2]):
        results = data.build("logit", frame, subset=subset).fit(
            cov_type="cluster", cov_kwds={"groups": frame.firm.to_numpy()}
        )
        same_fit(results, expected)


def test_an_aggregate_fit_is_the_fit_on_individuals():
    groups = data.frame("aggregate")
    groups.loc[::7, "n"] = 0
    picks = groups.loc[groups.index.repeat(groups.n), ["case", "alt"]].rename(columns={"alt": "pick"})
    rows = picks.assign(one=np.arange(len(picks))).merge(groups, on="case")
    expected = lc.ConditionalLogit.from_formula(
        "I(pick == alt) ~ cost + time | income", rows, case="one", alt="alt"
    ).fit()
    sizes = groups.groupby("case").n.transform("sum")
    by_count = data.build("aggregate", groups).fit()
    by_share = data.build("aggregate", groups.assign(n=groups.n / sizes, size=sizes), trials="size").fit()
    for results in (by_count, by_share):
        close(results.params, expected.params)
        close(results.bse, expected.bse)
        close(results.llr, expected.llr)
        close(results.shares().estimate, expected.shares().estimate)
    close(by_count.shares(groups).estimate, expected.shares().estimate)


def test_panel_clusters_by_default():
    frame = data.choices()
    plain = lc.ConditionalLogit.from_formula("chosen ~ cost", frame, **IDS)
    restarted = frame.assign(case=frame.case % 4)
    same_fit(
        lc.ConditionalLogit.from_formula("chosen ~ cost", restarted, **PANEL).fit(),
        plain.fit(cov_type="cluster", cov_kwds={"groups": "person"}),
    )
