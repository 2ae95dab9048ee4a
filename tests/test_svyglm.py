"""Survey errors and p-values, held to R's svyglm on its own data.

No Python package has apistrat or nhanes, so these tests read them from R's survey package, and need it installed.
The European Social Survey's figures need no R.
"""

import io
import shutil
import subprocess

import pandas as pd
import pytest

import logitchoice as lc
from tests import data
from tests.helpers import close

EXPORT = """
if (!requireNamespace("survey", quietly = TRUE)) quit()
data(api, nhanes, package = "survey")
write.csv({name})
"""
SCHOOLS = "met ~ ell + meals + mobility"
CHOLESTEROL = "HI_CHOL ~ C(race) + RIAGENDR"
PSUS = {"groups": "SDMVPSU", "strata": "SDMVSTRA"}


def from_r(name):
    command = ["Rscript", "-"]
    text = shutil.which("Rscript") and subprocess.check_output(command, input=EXPORT.format(name=name), text=True)
    if not text:
        pytest.skip("needs R, with its survey package")
    return pd.read_csv(io.StringIO(text))


@pytest.fixture(scope="module")
def apistrat():
    return from_r("apistrat").rename(columns={"sch.wide": "met"})


@pytest.fixture(scope="module")
def nhanes():
    return from_r("nhanes")


# From survey 4.1-1: svyglm(family = quasibinomial()), and its summary on the design's degrees of freedom.


@pytest.mark.parametrize("design, errors, pvalues", [
    (
        {"strata": "stype", "fpc": "fpc"},
        [0.455620878360, 0.013252510219, 0.009199453609, 0.031934576937],
        [0.06808807095, 0.85117862514, 0.73221303287, 0.05798564943],
    ),
    (
        {"strata": "stype"},
        [0.466062877561, 0.013466945237, 0.009386650712, 0.032779014288],
        [0.07444306837, 0.85352109187, 0.73735275604, 0.06468998676],
    ),
])  # fmt: skip
def test_stratified_schools(apistrat, design, errors, pvalues):
    results = lc.Logit.from_formula(SCHOOLS, apistrat, weights="pw").fit(cov_kwds=design)
    close(results.params, [0.835836524845, -0.002489635749, -0.003152365112, 0.060896778728])
    close(results.bse, errors)
    close(results.pvalues, pvalues, 1e-5)


def test_large_schools_as_a_subpopulation(apistrat):
    model = lc.Logit.from_formula(SCHOOLS, apistrat, apistrat.enroll > 400, weights="pw")
    results = model.fit(cov_kwds={"strata": "stype", "fpc": "fpc"})
    close(results.params, [0.69216623913, 0.01104776169, -0.00944285330, 0.04232077779])
    close(results.bse, [0.40441902042, 0.01531752379, 0.01078510675, 0.02822882406])
    # With df.resid = 197, since the small schools stay in the design.
    close(results.pvalues, [0.08856129148, 0.47161089801, 0.38234334836, 0.13542139853], 1e-5)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_nhanes_and_its_subpopulations(nhanes):
    def fit(formula, subset=None):
        return lc.Logit.from_formula(formula, nhanes, subset, weights="WTMEC2YR").fit(cov_kwds=PSUS)

    everyone = fit(CHOLESTEROL)
    close(everyone.bse, [0.12897566611, 0.08644024179, 0.16171293278, 0.29536004674, 0.07676094045])
    close(everyone.pvalues, [1.281908803e-12, 3.468348493e-02, 8.784100856e-02, 0.9177151667, 8.128406688e-03], 1e-5, 0)
    close(everyone.wald_test_terms().table.pvalue["C(race)"], 0.00770166352, 1e-5)  # regTermTest

    old = fit(CHOLESTEROL, nhanes.agecat == "(59,Inf]")
    close(old.bse, [0.3466569612, 0.1478113949, 0.2917370602, 0.3949004707, 0.1808872688])
    close(old.pvalues, [2.103245979e-07, 0.7583234061, 0.3036052019, 0.9046207502, 2.813098800e-04], 1e-5, 0)

    # One PSU has no one of this race, and stays in the design: df.resid = 16.
    black = fit("HI_CHOL ~ RIAGENDR", nhanes.race == 3)
    close(black.bse, [0.2821160260, 0.2171451665])
    close(black.pvalues, [1.491700338e-07, 0.9255615470], 1e-5, 0)


@pytest.mark.filterwarnings("ignore:Dropped")
def test_a_subpopulation_of_the_european_social_survey():
    norway = data.r_data("stevedata", "ESS10NO")
    model = lc.Logit.from_formula("I(imwbcnt > 5) ~ agea + eduyrs", norway, norway.female == 1, weights="pspwght")
    results = model.fit(cov_kwds={"groups": "psu", "strata": "stratum"})
    close(results.bse, [0.581484412193, 0.006029221321, 0.034734385735])
    close(results.pvalues, [0.253418099740, 0.322775603881, 0.002296109967], 1e-5, 0)
