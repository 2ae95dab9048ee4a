"""`lr_test` takes nested fits however they are written, and no others."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import logitchoice as lc
from tests import data
from tests.data import IDS, NESTS, PANEL
from tests.helpers import close

PEOPLE = data.people(300).assign(sum=lambda f: f.x + f.z, year=lambda f: 2000 + f.firm / 4)
PEOPLE["other"] = np.random.default_rng(1).permutation(PEOPLE.y)
SHUFFLED = PEOPLE.sample(frac=1, random_state=0)
LONG = data.choices(50, spread=1.0).assign(minutes=lambda f: 60 * f.time, both=lambda f: f.time + f.quality)
NORMALS = {"time": "normal", "quality": "normal"}
CONSTANTS = {"Intercept": "normal"}
FEW_DRAWS = {"draws": 32, "draw_type": "halton"}


def logit(formula, frame=PEOPLE, **options):
    return lc.Logit.from_formula(formula, frame, **options).fit()


def mnl(formula, frame=PEOPLE, **options):
    return lc.MNL.from_formula(formula, frame, **options).fit()


def conditional(terms, frame=LONG, ids=IDS, **options):
    return lc.ConditionalLogit.from_formula(f"chosen ~ {terms}", frame, **ids, **options).fit()


def mixed(terms, random, ids=PANEL, **options):
    return lc.MixedLogit.from_formula(f"chosen ~ {terms}", LONG, **ids, random=random, **(FEW_DRAWS | options)).fit()


def nested(terms, nests=NESTS, **options):
    return lc.NestedLogit.from_formula(f"chosen ~ {terms}", data.frame("nested"), **IDS, nests=nests, **options).fit()


def latent(terms, membership="1", frame=None, **options):
    frame = data.frame("latent") if frame is None else frame
    model = lc.LatentClassLogit.from_formula(f"chosen ~ {terms}", frame, **PANEL, membership=membership, **options)
    return model.fit(n_starts=12)


def in_money(terms, random=None, **options):
    return mixed(terms, random, PANEL if random else IDS, wtp_space="cost", **options)


def long_form():
    wide = PEOPLE.assign(t_bus=0, t_car=0, t_rail=0)
    return lc.to_long(wide, choice="pick", alternatives=["bus", "car", "rail"], varying=["t"])


def rechosen():
    """The same totals, in other cases."""
    return LONG.assign(chosen=np.roll(LONG.chosen, 4))


def without(alternative):
    """One case loses a rejected alternative."""
    case = LONG.case[(LONG.alt == "a") & (LONG.chosen == 1)].iloc[0]
    return LONG[(LONG.case != case) | (LONG.alt != alternative)]


def loaded(results, folder):
    results.save(folder / "fit.json")
    return lc.load(folder / "fit.json")


NESTED = {
    "a number in its factor": lambda: (logit("y ~ C(k)"), logit("y ~ k")),
    "a sum": lambda: (logit("y ~ x + z"), logit("y ~ I(x + z)")),
    "a line in a spline": lambda: (logit("y ~ bs(x, df=4)"), logit("y ~ x")),
    "centred": lambda: (logit("y ~ year + I(year**2) + x"), logit("y ~ center(year) + I(center(year)**2)")),
    "fixed": lambda: (logit("y ~ x + z"), logit("y ~ x + z", fixed={"z": 0.2})),
    "all fixed": lambda: (logit("y ~ x"), logit("y ~ x", fixed={"x": 1, "Intercept": 0})),
    "an offset for a term": lambda: (logit("y ~ x + z"), logit("y ~ x", offset="z")),
    "one offset": lambda: (logit("y ~ x + z", offset="w"), logit("y ~ x", offset=PEOPLE.w.to_numpy())),
    "fixed for an offset": lambda: (logit("y ~ x + d", offset="z"), logit("y ~ x + z", fixed={"z": 1})),
    "another base": lambda: (mnl("pick ~ x + d", base="rail"), mnl("pick ~ x")),
    "other labels": lambda: (mnl("pick ~ x + d"), mnl("pick ~ x", PEOPLE.replace({"pick": {"bus": "tram"}}))),
    "another event": lambda: (logit("y ~ x + z", event=0), logit("I(y == 1) ~ x")),
    "another order": lambda: (logit("y ~ x + g"), logit("y ~ g", SHUFFLED)),
    "numbered afresh": lambda: (logit("y ~ x + g"), logit("y ~ g", SHUFFLED.reset_index(drop=True))),
    "constants, numbered afresh": lambda: (logit("y ~ x"), logit("y ~ 1", SHUFFLED.reset_index(drop=True))),
    "arrays": lambda: (logit("y ~ x + z"), lc.Logit(PEOPLE.y.to_numpy(), PEOPLE[["z"]].to_numpy()).fit()),
    "frequencies": lambda: (logit("y ~ x + z", freq_weights="f"), logit("y ~ x", SHUFFLED, freq_weights="f")),
    "a long form": lambda: (conditional("0 | x + d", long_form()), mnl("pick ~ x")),
    "part 3": lambda: (conditional("0 | 1 | cost"), conditional("cost + C(alt)", LONG[::-1])),
    "unlabelled": lambda: (conditional("cost + time"), conditional("cost", LONG[::-1], {"case": "case"})),
    "nests": lambda: (nested("cost + time"), conditional("cost", data.frame("nested"))),
    "one lambda": lambda: (nested("cost + time"), nested("cost + time", shared_lambda=True)),
    "money": lambda: (mixed("cost + time + quality", None, IDS, wtp_space="cost"), conditional("cost + time")),
    "from money": lambda: (conditional("cost + time"), mixed("cost + time", None, wtp_space="cost", fixed={"time": 1})),
    "random": lambda: (mixed("cost + time", {"time": "normal", "cost": "neg_lognormal"}), conditional("cost + time")),
    "a mean": lambda: (
        mixed("cost + time", {"time": "normal"}),
        mixed("cost + time", {"time": "normal"}, fixed={"time": 0}),
    ),
    "membership": lambda: (latent("cost + time", "income"), latent("cost + time", "1")),
    "relabelled classes": lambda: (
        latent("cost + time + quality", fixed={"class2.quality": 0}),
        latent("cost + time + quality", fixed={"class1.quality": 0, "class1.time": 0}),
    ),
    "relabelled membership": lambda: (
        latent("cost + time + quality", "income", fixed={"membership.class2.income": 1}),
        latent("cost + time", "income", fixed={"membership.class2.income": -1}),
    ),
    "one fixed valuation": lambda: (
        in_money("cost + time + quality", fixed={"time": 0.5}),
        conditional("I(cost - 0.5 * time)"),
    ),
    "a valuation of zero": lambda: (
        in_money("cost + time + quality + brand", fixed={"quality": 0}),
        conditional("cost + time"),
    ),
    "a turned lognormal": lambda: (
        mixed("cost + time", {"cost": "neg_lognormal"}),
        mixed("I(-cost / 100)", {"I(-cost / 100)": "lognormal"}),
    ),
    "a rescaled uniform": lambda: (
        mixed("cost + time", {"time": "uniform"}),
        mixed("I(60 * time)", {"I(60 * time)": "uniform"}),
    ),
    "a rescaled fixed spread": lambda: (
        mixed("cost + time", {"time": "normal"}, fixed={"sd.time": 1}),
        mixed("I(2 * time)", {"I(2 * time)": "normal"}, fixed={"sd.I(2 * time)": 0.5}),
    ),
    "censored": lambda: (
        mixed("cost + time + quality", {"time": "censored_normal"}, draws=512),
        mixed("cost + time", {"time": "censored_normal"}, draws=512),
    ),
    "no correlation": lambda: (
        mixed("cost + time + quality", NORMALS, correlated=True),
        mixed("time + quality", NORMALS),
    ),
    "one fixed correlation": lambda: (
        mixed("cost + time + quality", NORMALS, correlated=True, fixed={"chol.time:quality": -0.1}),
        mixed("time + quality", NORMALS, correlated=True, fixed={"chol.time:quality": -0.1}),
    ),
    "random constants": lambda: (mixed("cost + time | 1", CONSTANTS), mixed("time | 1", CONSTANTS)),
    "correlated constants on another base": lambda: (
        mixed("cost + time | 1", CONSTANTS, correlated=True, base="b"),
        mixed("time | 1", CONSTANTS),
    ),
    "random in money": lambda: (
        in_money("cost + time + quality", {"time": "normal"}),
        mixed("cost + time", {"time": "normal"}),
    ),
    "a random scale": lambda: (
        in_money("cost + time + quality", {"scale": "lognormal", "time": "normal"}),
        in_money("cost + time", {"scale": "lognormal", "time": "normal"}),
    ),
    "lognormals in either space": lambda: (
        in_money(
            "cost + time + quality", {"scale": "lognormal", "time": "lognormal"}, correlated=True, fixed={"quality": 0}
        ),
        mixed("cost + time", {"cost": "neg_lognormal", "time": "lognormal"}, fixed={"sd.cost": 0.8}),
    ),
    "a factor in a polynomial": lambda: (logit("y ~ k + I(k**2) + x"), logit("y ~ 0 + C(k)")),
    "a curve in a factor": lambda: (logit("y ~ C(k)"), logit("y ~ np.log(k)")),
    "a curve in two values": lambda: (logit("y ~ d + x"), logit("y ~ np.exp(d)")),
    "a factor of two values": lambda: (logit("y ~ d + x"), logit("y ~ C(d)")),
    "a curve held at zero": lambda: (logit("y ~ x + z"), logit("y ~ z + I(z**2)", fixed={"I(z ** 2)": 0})),
    "fixed on another base": lambda: (
        mnl("pick ~ x + d", fixed={"x:car": 0.5}),
        mnl("pick ~ x", base="car", fixed={"x:bus": -0.5}),
    ),
}

# The refusal; the fits; and whether it can be told without rows.
REFUSED = {
    "another outcome": ("different cases", lambda: (logit("y ~ x + z"), logit("other ~ x")), True),
    "another outcome's constant": ("different cases", lambda: (logit("y ~ x"), logit("other ~ 1")), True),
    "an edited outcome": (
        "different cases",
        lambda: (logit("y ~ x + z"), logit("y ~ x", PEOPLE.assign(y=PEOPLE.other))),
        True,
    ),
    "other choices": ("different cases", lambda: (conditional("cost + time"), conditional("cost", rechosen())), True),
    "other unlabelled choices": (
        "different cases",
        lambda: (conditional("cost + time", LONG, {"case": "case"}), conditional("cost", rechosen(), {"case": "case"})),
        True,
    ),
    "other sets": (
        "different cases",
        lambda: (conditional("cost + time", without("b")), conditional("cost", without("c"))),
        True,
    ),
    "other frequencies": (
        "different cases",
        lambda: (
            logit("y ~ x + z", freq_weights="f"),
            logit("y ~ x", freq_weights=PEOPLE.groupby("y").f.transform(lambda f: np.roll(f, 1))),
        ),
        True,
    ),
    "another column": ("not nested", lambda: (logit("y ~ x + z"), logit("y ~ d")), True),
    "an interaction": ("not nested", lambda: (logit("y ~ x + z + d"), logit("y ~ z:d")), True),
    "a logarithm": ("not nested", lambda: (logit("y ~ x + z"), logit("y ~ np.log(z)")), True),
    "a factor": ("not nested", lambda: (logit("y ~ k + x + z"), logit("y ~ C(k)")), True),
    "a square": ("not nested", lambda: (logit("y ~ z + x + d"), logit("y ~ z + I(z**2)")), True),
    "a spline": ("not nested", lambda: (logit("y ~ z + I(z**2) + x + d"), logit("y ~ bs(z, df=3)")), True),
    "a step": ("not nested", lambda: (logit("y ~ z + x"), logit("y ~ I(z > 2)")), True),
    "no constants": ("not nested", lambda: (conditional("cost + time + brand"), conditional("0 | 1")), True),
    "its own offset": ("not nested", lambda: (logit("y ~ x + z", offset=PEOPLE.w / 9), logit("y ~ z")), True),
    "two offsets": ("not nested", lambda: (logit("y ~ x + z", offset=PEOPLE.w / 9), logit("y ~ z", offset="w")), True),
    "the other's offset": ("not nested", lambda: (logit("y ~ x + z"), logit("y ~ z", offset="w")), False),
    "fixed": ("not nested", lambda: (logit("y ~ x + z + d", fixed={"z": -0.2}), logit("y ~ z")), True),
    "other nests": (
        "not nested",
        lambda: (nested("cost + time"), nested("cost + time", {"ac": ["a", "c"], "b": "b", "d": "d"})),
        True,
    ),
    "a fixed lambda": (
        "not nested",
        lambda: (nested("cost + time", fixed={"lambda.ab": 0.5}), conditional("cost + time", data.frame("nested"))),
        True,
    ),
    "another family": (
        "not nested",
        lambda: (mixed("cost + time", {"time": "normal"}), mixed("time", {"time": "uniform"})),
        True,
    ),
    "another random term": (
        "not nested",
        lambda: (mixed("cost + time + quality", {"time": "normal"}), mixed("cost + time", {"cost": "normal"})),
        True,
    ),
    "a random scale": (
        "not nested",
        lambda: (
            mixed("cost + time", {"cost": "normal", "time": "normal"}),
            mixed("cost + time", {"scale": "lognormal"}, wtp_space="cost"),
        ),
        True,
    ),
    "another panel": (
        "not nested",
        lambda: (mixed("cost + time", {"time": "normal"}), mixed("time", {"time": "normal"}, IDS)),
        True,
    ),
    "other membership": ("not nested", lambda: (latent("cost + time", "income"), latent("cost", "w")), True),
    "fixed in one class": (
        "fixes a coefficient",
        lambda: (latent("cost + time + quality", fixed={"class2.cost": 0}), latent("cost")),
        True,
    ),
    "fixed in two classes, and not in one": (
        "fixes a coefficient",
        lambda: (
            latent("cost + time + quality + brand", fixed={"class1.cost": -2, "class2.quality": 0}),
            latent("cost + quality", fixed={"class1.cost": -2, "class1.quality": 0}),
        ),
        True,
    ),
    "fixed membership": (
        "fixes a parameter of membership",
        lambda: (latent("cost + time", "income", fixed={"membership.class2.income": 1}), latent("cost", "income")),
        True,
    ),
    "a fixed valuation": (
        "not nested",
        lambda: (
            in_money("cost + time + quality", {"time": "normal"}, fixed={"quality": 0.1}),
            conditional("cost + quality"),
        ),
        True,
    ),
    "another family, turned": (
        "is lognormal in the restricted",
        lambda: (mixed("cost + time", {"cost": "normal"}), mixed("I(-cost)", {"I(-cost)": "lognormal"})),
        True,
    ),
    "another family, rescaled": (
        "is lognormal in the restricted",
        lambda: (mixed("cost + time", {"time": "normal"}), mixed("minutes", {"minutes": "lognormal"})),
        False,
    ),
    "a random sum": (
        "covariance",
        lambda: (mixed("cost + time + quality", NORMALS), mixed("cost + both", {"both": "normal"})),
        False,
    ),
    "a correlation": (
        "covariance",
        lambda: (mixed("cost + time + quality + brand", NORMALS), mixed("time + quality", NORMALS, correlated=True)),
        True,
    ),
    "a fixed spread": (
        "covariance",
        lambda: (
            mixed("cost + time + quality", {"time": "normal"}, fixed={"sd.time": 1}),
            mixed("time", {"time": "normal"}),
        ),
        True,
    ),
    "random constants on another base": (
        "covariance",
        lambda: (mixed("cost + time | 1", CONSTANTS, base="b"), mixed("time | 1", CONSTANTS)),
        True,
    ),
}


@pytest.mark.parametrize("pair", NESTED)
def test_nested_fits_are_tested_live_pickled_and_loaded(pair, tmp_path):
    full, restricted = NESTED[pair]()
    df = (full.aic - restricted.aic) / 2 + full.llf - restricted.llf
    for stored in (lambda each: each), (lambda each: pickle.loads(pickle.dumps(each))), lambda e: loaded(e, tmp_path):
        test = stored(full).lr_test(stored(restricted))
        close([test.statistic, test.df], [2 * (full.llf - restricted.llf), df])
    if pair != "random":
        close(test.pvalue, stats.chi2.sf(test.statistic, df))


@pytest.mark.filterwarnings("ignore:.*lies outside")
@pytest.mark.parametrize("pair", REFUSED)
def test_other_fits_are_refused(pair, tmp_path):
    message, fits, without_rows = REFUSED[pair]
    full, restricted = fits()
    assert full.llf > restricted.llf or message == "different cases"  # so that the likelihoods do not give it away
    with pytest.raises(lc.LogitChoiceError, match=message):
        full.lr_test(restricted)
    if without_rows:
        with pytest.raises(lc.LogitChoiceError, match=message):
            loaded(full, tmp_path).lr_test(loaded(restricted, tmp_path))


def test_rows_show_what_a_column_was_made_from(tmp_path):
    full, restricted = logit("y ~ x + z"), logit("y ~ sum")
    assert full.lr_test(restricted).df == 1
    with pytest.raises(lc.LogitChoiceError, match="without their rows"):
        full.lr_test(loaded(restricted, tmp_path))
    single = PEOPLE.astype({"x": "float32", "z": "float32"}).assign(sum=lambda f: f.x + f.z)
    assert logit("y ~ x + z", single).lr_test(logit("y ~ sum", single)).df == 1


def test_an_extreme_value_hides_nothing():
    frame = PEOPLE.assign(x=PEOPLE.x.mask(PEOPLE.index == PEOPLE.y.idxmax(), 1e7))
    full = logit("y ~ x + z + d", frame)
    assert full.lr_test(logit("y ~ x + z", frame)).df == 1
    with pytest.raises(lc.LogitChoiceError, match="not nested"):
        full.lr_test(logit("y ~ x + np.log(z)", frame))


def test_one_case_is_enough_to_break_nesting():
    frame = pd.concat([PEOPLE] * 20, ignore_index=True)
    edited = frame.assign(z=frame.z.mask(frame.index == 7, 9.0))
    with pytest.raises(lc.LogitChoiceError, match="not nested"):
        logit("y ~ x + z", frame).lr_test(logit("y ~ z", edited))


def test_a_fingerprint_without_pairings_is_compared_on_the_rest(tmp_path):
    full, old = logit("y ~ x + z"), loaded(logit("y ~ x"), tmp_path)
    del old.model.problem.data.fingerprint["pairings"]
    assert full.lr_test(old).df == 1
    with pytest.raises(lc.LogitChoiceError, match="different cases"):
        logit("d ~ x + z").lr_test(old)


def test_correlated_tastes_hold_a_random_sum():
    full = mixed("cost + time + quality", NORMALS, correlated=True)
    assert full.lr_test(mixed("cost + both", {"both": "normal"})).df == 3


def test_what_a_rule_leaves_undetermined_is_no_degree_of_freedom(tmp_path):
    frame = data.choices(120, 8, "abc")
    frame = frame.assign(chosen=frame.chosen.where(frame.person % 4 > 0, (frame.alt == "c") * 1))
    full, restricted = latent("cost + time + quality | 1", frame=frame), latent("cost + time | 1", frame=frame)
    assert np.isnan(full.params["class2.quality"])
    for test in full.lr_test(restricted), loaded(full, tmp_path).lr_test(loaded(restricted, tmp_path)):
        assert test.df == 1
        assert abs(test.pvalue - full.pvalues["class1.quality"]) < 0.01
    # Without constants no class can follow the rule, so all that they add counts.
    assert restricted.lr_test(latent("cost + time", frame=frame)).df == 4


def tied(constraints=None, random=NORMALS, **options):
    return mixed("cost + time + quality", random, constraints=constraints, **options)


EQUAL_SPREADS = "sd.time = sd.quality"

# The two fits, the degrees of freedom, and how many independent spreads vanish.
SPREADS = {
    "only tied": (lambda: (tied(), tied("sd.time = 1.5 * sd.quality")), 1, 0),
    "tied to a mean": (lambda: (tied(), tied("sd.time = time")), 1, 0),
    "tied diagonals": (
        lambda: (tied(correlated=True), tied("chol.time:time = chol.quality:quality", correlated=True)),
        1,
        0,
    ),
    "a tie in both": (lambda: (tied(EQUAL_SPREADS), tied(f"{EQUAL_SPREADS}, quality = 0.3")), 1, 0),
    "one of two": (lambda: (tied(), tied("sd.time = 0")), 1, 1),
    "two": (lambda: (tied(), conditional("cost + time + quality")), 2, 2),
    "two that are tied": (lambda: (tied(EQUAL_SPREADS), conditional("cost + time")), 2, 1),
    "one, and a tie": (lambda: (tied(random=NORMALS | {"cost": "normal"}), tied(EQUAL_SPREADS)), 2, 1),
    "with its mean": (lambda: (tied("sd.time = time", {"time": "normal"}), conditional("cost + quality")), 1, 0),
}


@pytest.mark.parametrize("pair", SPREADS)
def test_only_independent_spreads_at_zero_are_bounded(pair):
    fits, df, bounded = SPREADS[pair]
    full, restricted = fits()
    test = full.lr_test(restricted)
    statistic = 2 * (full.llf - restricted.llf)
    zeros = np.arange(bounded + 1)
    tails = np.nan_to_num(stats.chi2.sf(statistic, df - zeros))
    assert test.df == df
    close(test.pvalue, stats.binom.pmf(zeros, bounded, 0.5) @ tails, atol=0)
    assert ("mixture" in test.note) == bool(bounded)


BY_REGION = "(cost + time):C(region)"
SCALE_D = {"scale": "d"}

# The two fits, the degrees of freedom, and whether their formulas show it.
SCALES = {
    "slopes": (lambda: (conditional(BY_REGION), conditional("cost + time", scale="region")), 1, True),
    "constants": (
        lambda: (conditional(f"{BY_REGION} | region"), conditional("cost + time | 1", scale="C(region)")),
        4,
        True,
    ),
    "three groups": (lambda: (logit("y ~ (x + z) * g"), logit("y ~ x + z", SHUFFLED, scale="g")), 4, True),
    "two columns": (lambda: (logit("y ~ x * g * C(d)"), logit("y ~ x", scale="g + d")), 7, True),
    "a number in its factor": (lambda: (logit("y ~ x * C(k)"), logit("y ~ x", scale="k")), 3, True),
    "beside a scale": (lambda: (logit("y ~ x * C(d)", scale="w"), logit("y ~ x", scale="w + d")), 1, True),
    "a dummy": (lambda: (logit("y ~ x * d"), logit("y ~ x", **SCALE_D)), 1, False),
    "a fixed scale": (lambda: (logit("y ~ x * d"), logit("y ~ x", **SCALE_D, fixed={"scale.d": 0.5})), 2, False),
    "an offset": (lambda: (logit("y ~ x * d + w:d", offset="w"), logit("y ~ x", **SCALE_D, offset="w")), 2, False),
    "one random taste": (
        lambda: (mixed(BY_REGION, {"time:C(region)[east]": "normal"}), conditional("cost + time", scale="region")),
        2,
        False,
    ),
}


@pytest.mark.parametrize("pair", SCALES)
def test_coefficients_by_group_hold_a_scale(pair, tmp_path):
    fits, df, without_rows = SCALES[pair]
    full, restricted = fits()
    tests = [full.lr_test(restricted)]
    if without_rows:
        tests.append(loaded(full, tmp_path).lr_test(loaded(restricted, tmp_path)))
    for test in tests:
        close([test.statistic, test.df], [2 * (full.llf - restricted.llf), df])


OTHER_SCALES = {
    "common constants": lambda: (conditional(f"{BY_REGION} | 1"), conditional("cost + time | 1", scale="region")),
    "a common intercept": lambda: (logit("y ~ (x + z):C(d)"), logit("y ~ x + z", **SCALE_D)),
    "a common slope": lambda: (logit("y ~ x * g + z"), logit("y ~ x + z", scale="g")),
    "a common offset": lambda: (logit("y ~ x * C(d)", offset="w"), logit("y ~ x", **SCALE_D, offset="w")),
    "a fixed slope": lambda: (logit("y ~ x * g", fixed={"x:g[T.q]": 0}), logit("y ~ x", scale="g")),
    "a line": lambda: (logit("y ~ x * w"), logit("y ~ x", scale="w")),
    "a line in three values": lambda: (logit("y ~ x * k"), logit("y ~ x", scale="k")),
    "a polynomial": lambda: (logit("y ~ x * (w + I(w**2) + I(w**3) + I(w**4))"), logit("y ~ x", scale="w")),
    "a line far from zero": lambda: (logit("y ~ x * w"), logit("y ~ x", scale="I(w + 150)")),
    "groups that are not crossed": lambda: (logit("y ~ x * (g + C(d))"), logit("y ~ x", scale="g + d")),
    "other groups": lambda: (logit("y ~ x * g + d"), logit("y ~ x", **SCALE_D)),
    "a random taste of one group": lambda: (
        mixed(BY_REGION, {"time:C(region)[east]": "normal"}),
        mixed("cost + time", {"time": "normal"}, scale="region"),
    ),
}


@pytest.mark.parametrize("pair", OTHER_SCALES)
def test_a_scale_needs_every_term_by_group(pair, tmp_path):
    full, restricted = OTHER_SCALES[pair]()
    for larger in full, loaded(full, tmp_path):
        with pytest.raises(lc.LogitChoiceError, match="The models are not nested"):
            larger.lr_test(restricted)


@pytest.mark.parametrize("origin", [-150, 150])
def test_the_origin_of_a_scale_hides_nothing(origin):
    frame = PEOPLE.assign(t=PEOPLE.w + origin)
    restricted = logit("y ~ x + k", frame, scale="t")
    assert logit("y ~ x + z + k", frame, scale="t").lr_test(restricted).df == 1
    with pytest.raises(lc.LogitChoiceError, match="has a term that is no combination"):
        logit("y ~ x + z + g", frame, scale="t").lr_test(restricted)


def test_a_line_times_a_step_bends_without_rows(tmp_path):
    modes = sm.datasets.modechoice.load_pandas().data.rename(columns={"choice": "chosen"})
    ids = {"case": "individual", "alt": "mode"}
    full = conditional("gc + gc:I(gc > 100) | 1", modes, ids)
    restricted = conditional("I(gc * (gc > 100)) | 1", modes, ids)
    test = loaded(full, tmp_path).lr_test(loaded(restricted, tmp_path))
    close([test.statistic, test.df], [2 * (full.llf - restricted.llf), 1])
