"""`lr_test` takes nested fits however they are written, and no others."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import logitchoice as lc
from tests import data
from tests.data import IDS, NESTS, PANEL
from tests.helpers import close

PEOPLE = data.people(300).assign(sum=lambda f: f.x + f.z, year=lambda f: 2000 + f.firm / 4)
PEOPLE["other"] = np.random.default_rng(1).permutation(PEOPLE.y)
SHUFFLED = PEOPLE.sample(frac=1, random_state=0)
LONG = data.choices(50, spread=1.0)
FEW_DRAWS = {"draws": 32, "draw_type": "halton"}


def logit(formula, frame=PEOPLE, **options):
    return lc.Logit.from_formula(formula, frame, **options).fit()


def mnl(formula, frame=PEOPLE, **options):
    return lc.MNL.from_formula(formula, frame, **options).fit()


def conditional(terms, frame=LONG, ids=IDS, **options):
    return lc.ConditionalLogit.from_formula(f"chosen ~ {terms}", frame, **ids, **options).fit()


def mixed(terms, random, ids=PANEL, **options):
    return lc.MixedLogit.from_formula(f"chosen ~ {terms}", LONG, **ids, random=random, **FEW_DRAWS, **options).fit()


def nested(terms, nests=NESTS, **options):
    return lc.NestedLogit.from_formula(f"chosen ~ {terms}", data.frame("nested"), **IDS, nests=nests, **options).fit()


def latent(terms, membership):
    frame = data.frame("latent")
    return lc.LatentClassLogit.from_formula(f"chosen ~ {terms}", frame, **PANEL, membership=membership).fit(n_starts=3)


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
    "a logarithm": ("not nested", lambda: (logit("y ~ x + z"), logit("y ~ np.log(z)")), False),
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
    del old.model._fingerprint["pairings"]
    assert full.lr_test(old).df == 1
    with pytest.raises(lc.LogitChoiceError, match="different cases"):
        logit("d ~ x + z").lr_test(old)
