"""What results say of the attributes of a choice experiment."""

from typing import Literal

from logitchoice._typing import At, Data, Labels
from logitchoice.docstrings import documented
from logitchoice.postestimation.conjoint import worths
from logitchoice.postestimation.conjoint.attributes import LevelsOf
from logitchoice.postestimation.derived import Derived
from logitchoice.public import public
from logitchoice.results.valuation import Valuation

_OPTIONS = {
    "values": """dict, optional
        ``{attribute: values}``, in place of those in the data. The first is the base.""",
    "at": """dict, optional
        Values of the columns that the attributes interact with. The default is to average over them.""",
    "data": """DataFrame, optional
        From which to take a number's values, and those averages. The default is the estimation data.""",
}
PART_WORTH_OPTIONS = _OPTIONS | {
    "normalization": """{"centered", "base"}
        Each attribute's part-worths add up to zero, or its base level's is zero.""",
    "variables": """str or list, optional
        The attributes to show. The default is every factor; or if there is none, every number.""",
}


class Conjoint(Valuation):
    """`Valuation`, and the worth of each attribute. See `ChoiceResults`."""

    @documented(PART_WORTH_OPTIONS)
    @public
    def part_worths(
        self,
        normalization: Literal["centered", "base"] = "centered",
        *,
        variables: Labels | None = None,
        values: LevelsOf | None = None,
        at: At | None = None,
        data: Data | None = None,
    ) -> Derived:
        """The utility of every level of every factor, the omitted one too, whatever their coding.

        {parameters}

        Returns
        -------
        Derived
            By attribute and level. With random coefficients, the population's mean; with classes, a column for each.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> model = lc.ConditionalLogit.from_formula("choice ~ gc + C(mode)", travel, case="individual", alt="mode")
        >>> model.fit().part_worths().estimate["mode"].round(2).tolist()
        [-0.05, 0.59, -0.41, -0.13]
        """
        return worths.part_worths(self.frozen_fit, normalization, variables, values, at, data)

    @documented(
        _OPTIONS,
        variables="""str or list, optional
            The attributes that share the total. The default is all, a number counting over its range in the data.""",
    )
    @public
    def importance(
        self,
        *,
        variables: Labels | None = None,
        values: LevelsOf | None = None,
        at: At | None = None,
        data: Data | None = None,
    ) -> Derived:
        """Each attribute's range of part-worths, as a share of the sum of the ranges.

        {parameters}

        Returns
        -------
        Derived
            By attribute, adding up to one; with classes, a column for each. It has errors and intervals, but no tests.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> model = lc.ConditionalLogit.from_formula("choice ~ gc + ttme | 1", travel, case="individual", alt="mode")
        >>> model.fit().importance().estimate.round(2).to_dict()
        {'gc': 0.28, 'ttme': 0.72}
        """
        return worths.importance(self.frozen_fit, variables, values, at, data)
