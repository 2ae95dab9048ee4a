"""Columns that add up to one are the constant, however they came to the model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import logitchoice as lc
from tests import data
from tests.helpers import close


def dummies(frame):
    return pd.concat([frame[["x", "d"]], pd.get_dummies(frame.g)], axis=1)


def overall_test(results):
    return [row[2:] for row in results.summary().tables[0].data if row[2].startswith(("Wald", "LR"))]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_a_full_set_of_dummies_gives_the_statistics_of_an_intercept(cov_type):
    frame = data.people().sort_values("g")
    expected = lc.MNL.from_formula("pick ~ x + d + g", frame).fit(cov_type=cov_type)
    for model in lc.MNL(frame.pick, dummies(frame)), lc.MNL.from_formula("pick ~ 0 + x + d + g", frame):
        results = model.fit(cov_type=cov_type)
        assert results.k_constant == 1 and results.df_model == expected.df_model
        assert overall_test(results) == overall_test(expected)
        close(results.combine_test().table, expected.combine_test().table)


def test_the_dummies_are_still_variables():
    frame = data.people()
    exog = dummies(frame).astype(float)
    results, expected = lc.Logit(frame.y, exog).fit(), sm.Logit(frame.y, exog).fit(disp=0)
    close([results.llr, results.df_model], [expected.llr, expected.df_model])
    density = results.model.pdf(exog.mean() @ results.params)
    close(results.get_margeff("mean").estimate, density * results.params, 1e-5)


def test_a_whole_basis_of_splines_has_the_constant_and_other_shares_do_not():
    frame = data.people().assign(half=lambda f: np.where(f.index < 400, 1 - f.d, 0))
    assert lc.Logit.from_formula("y ~ 0 + x + bs(z, df=5, include_intercept=True)", frame).k_constant == 1
    assert lc.Logit.from_formula("y ~ 0 + x + bs(z, df=5)", frame).k_constant == 0
    assert lc.Logit.from_formula("y ~ 0 + d + half", frame).k_constant == 0
