"""A market's people stay who they are, whatever the products and the groups look like."""

import pandas as pd
import pytest

import logitchoice as lc
from tests import data
from tests.helpers import close

PRODUCTS = pd.DataFrame({"product": ["P", "Q", "R"], "cost": [1.0, 2, 3], "time": [0.0, 1, 0]})


@pytest.fixture(scope="module")
def results():
    return data.fitted("latent")


@pytest.mark.parametrize("name", ["person", "case"])
def test_a_products_id_is_not_a_persons(results, name):
    products = PRODUCTS.assign(**{name: [1, 2, 3]})
    close(results.shares(results.market(products)).estimate, results.shares(results.market(PRODUCTS)).estimate)
    with pytest.raises(lc.DataError, match="people's ids"):
        results.market(products, label=name)


def test_groups_by_row_cannot_straddle_two_markets(results):
    new, old = results.market(PRODUCTS), results.market(PRODUCTS[:2])
    with pytest.raises(lc.DataError, match="as a column"):
        results.shares(new, old, by=new.person >= 60)
    dearer = new.assign(cost=2 * new.cost)
    by_row = results.shares(dearer, new, by=new.region).estimate
    close(by_row, results.shares(dearer, new, by="region").estimate)


def test_a_series_of_prices_goes_by_product(results):
    market, prices = results.market(PRODUCTS), {"P": 3, "Q": 1}
    by_series, by_dict = (results.shares(market, at={"cost": each}) for each in (pd.Series(prices), prices))
    close(by_series.estimate, by_dict.estimate)


def test_a_posterior_does_not_pretend_to_follow_a_trait(results):
    with pytest.raises(lc.LogitChoiceError, match="in membership"):
        results.shares(at={"income": [-1, 1]}, conditional=True)
    with pytest.raises(lc.LogitChoiceError, match="in membership"):
        results.elasticities("income", conditional=True)


def test_first_choices_have_intervals_and_no_tests(results):
    shares = results.shares(results.market(PRODUCTS), rule="first_choice")
    assert shares.pvalues.isna().all() and shares.conf_int().notna().all(axis=None)
