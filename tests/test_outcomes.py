"""The kinds of outcome as pieces, and a scale that is given as values."""

import pickle

import numpy as np
import pandas as pd
import pytest

from logitchoice.data import responses
from logitchoice.data.arrays import from_arrays
from logitchoice.data.learning import encoded, learn
from logitchoice.data.outcomes import BINARY, OUTCOMES, Coded, LongOutcome
from logitchoice.data.specification import specify
from logitchoice.exceptions import DataError, FormulaError
from logitchoice.partitions import InMemory

Y = pd.Series([0, 1, 1, 0], index=list("abcd"), name="y")
X = pd.DataFrame({"age": [20.0, 30.0, np.nan, 50.0], "owner": [True, False, True, True]}, Y.index)
Z = np.array([[1.0, 5.0], [2.0, 7.0], [3.0, 6.0], [4.0, 9.0]])


@pytest.mark.parametrize("name", OUTCOMES)
def test_an_outcome_equals_its_pickle_and_no_other_kind(name):
    copy = pickle.loads(pickle.dumps(OUTCOMES[name]))
    assert [other for other, outcome in OUTCOMES.items() if outcome == copy] == [name]
    assert hash(copy) == hash(OUTCOMES[name])


def test_a_new_kind_of_outcome_is_one_class():
    class OnesInGroup(LongOutcome):
        name = "ones"

        def read_counts(self, endog, table):
            return Coded(responses.flags(endog.name, responses.outcome_column(endog.factors[0], table), "outcome"))

        def uninformative(self, counts, cases):
            ones = cases.per_case(counts[cases.rows].astype(int))
            return (ones == 0) | (ones == cases.sizes)

    frame = pd.DataFrame({"group": np.repeat([1, 2, 3], 3), "y": [1, 1, 1, 1, 0, 1, 0, 0, 0], "x": np.arange(9.0)})
    learned = learn(specify("y ~ x", frame, OnesInGroup(), {}, {"case": "group"}), InMemory(frame))
    sample = encoded(learned).piece
    assert sample.ids() == [2]
    assert sample.blocks[0].outcome.ravel().tolist() == [1, 0, 1]


def with_scale(scale, exog=X):
    formula, frame = from_arrays(Y, exog, False)
    return specify(formula, frame, BINARY, {}, {"scale": scale}), frame


@pytest.mark.parametrize(
    ("scale", "names"),
    [
        (Z, ["z1", "z2"]),
        (Z[:, 0], ["z1"]),
        (pd.Series(Z[:, 0], Y.index)[::-1], ["z1"]),
        (pd.Series(Z[:, 0], Y.index, name="size"), ["size"]),
        (pd.DataFrame(Z, Y.index, ["log(a)", 7])[::-1], ["log(a)", "7"]),
    ],
)
def test_each_column_of_a_scale_is_a_term(scale, names):
    specification, frame = with_scale(scale, X[["owner"]])
    assert specification.terms["scale"] == tuple((name,) for name in names)
    (block,) = encoded(learn(specification, InMemory(frame))).piece.blocks
    np.testing.assert_array_equal(block.scale, Z.T[: len(names)])


def test_a_scale_shares_the_columns_that_are_there_already():
    specification, frame = with_scale(X.astype({"age": "Int64"})[::-1])
    assert specification.variables("scale") == ["age", "owner"]
    assert list(frame) == ["age", "owner", "y"]


def test_an_unnamed_scale_takes_no_name_of_the_data():
    specification, frame = with_scale(Z, X.rename(columns={"age": "z1"}))
    assert specification.variables("scale") == ["z1_", "z2"]
    np.testing.assert_array_equal(frame["z1"], X["age"])


@pytest.mark.parametrize(
    ("scale", "error", "message"),
    [
        (X["age"] + 1, DataError, "named 'age'.*different values"),
        (X["age"].fillna(0), DataError, "named 'age'.*different values"),
        (Z[:3], DataError, "each of the 4 rows"),
        (pd.Series(Z[:, 0]), DataError, "index of scale"),
        (np.array(list("abcd")), DataError, "scale must be a table of numbers"),
        (Z[:, :0], FormulaError, "scale needs a term"),
    ],
)
def test_faults_in_a_scale(scale, error, message):
    with pytest.raises(error, match=message):
        with_scale(scale)


def test_beside_a_formula_the_scale_is_a_string():
    with pytest.raises(FormulaError, match="string of terms"):
        specify("y ~ age", X.assign(y=Y), BINARY, {}, {"scale": Z})
