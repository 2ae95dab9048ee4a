"""What results say in money, and the markets that they say it of."""

from typing import Literal

import pandas as pd

from logitchoice._typing import At, By, Data, Label, Labels
from logitchoice.docstrings import RESULT_OPTIONS, documented
from logitchoice.exceptions import LogitChoiceError
from logitchoice.postestimation import markets, welfare, willingness
from logitchoice.postestimation.derived import Derived
from logitchoice.public import public
from logitchoice.results.quantities import Quantities

_OPTIONS = RESULT_OPTIONS | {
    "variables": """str or list, optional
        The columns to report on; and ``"Intercept"`` for the constants, or one of them by name. The default is all
        that the model uses.""",
    "price": """str
        The column that is in money.""",
}


class Valuation(Quantities):
    """`Quantities`, and those in money. See `ChoiceResults`."""

    @documented(
        _OPTIONS,
        ci="""{"delta", "fieller", "krinsky-robb"}
            The kind of interval.""",
        at="""dict, optional
            Where to evaluate slopes that vary, as with ``np.log(cost)`` or an interaction.""",
        data="""DataFrame, optional
            The people for ``by``. Otherwise it is used only to learn whether slopes vary.""",
        by="""str or list, optional
            Columns that define subgroups. A group's figure is the ratio of its two mean slopes, over the traits of its
            own cases.""",
        seed="""int
            For Krinsky and Robb's draws.""",
    )
    @public
    def wtp(
        self,
        price: Label,
        ci: Literal["delta", "fieller", "krinsky-robb"] = "delta",
        *,
        at: At | None = None,
        by: By = None,
        variables: Labels | None = None,
        data: Data | None = None,
        seed: int = 0,
    ) -> willingness.WillingnessToPay:
        """Willingness to pay, ``-(dV/dx) / (dV/dprice)``, for each attribute. The value of time is its negative.

        Each constant, an opt-out's too, is valued against the base. A scale multiplies both slopes, and so cancels.

        {parameters}

        Returns
        -------
        WillingnessToPay
            With random coefficients, the population's median; with classes, a column for each.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> model = lc.ConditionalLogit.from_formula("choice ~ gc + ttme | 1", travel, case="individual", alt="mode")
        >>> model.fit().wtp("gc").estimate.round(2).to_dict()
        {'ttme': -6.15, 'Intercept:2': -117.42, 'Intercept:3': -162.55, 'Intercept:4': -365.97}
        """
        return willingness.willingness_to_pay(self.frozen_fit, price, ci, at, by, variables, data, seed)

    @documented(
        _OPTIONS,
        data="""DataFrame
            The scenario.""",
        baseline="""DataFrame, optional
            The same cases before it. The default is the estimation data.""",
    )
    @public
    def consumer_surplus(
        self, data: Data, price: Label, baseline: Data | None = None, *, by: By = None, at: At | None = None
    ) -> Derived:
        """The mean change per case, in money, from ``baseline`` to ``data``.

        {parameters}

        Returns
        -------
        Derived
            Positive is better off.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> model = lc.ConditionalLogit.from_formula("choice ~ gc + ttme | 1", travel, case="individual", alt="mode")
        >>> model.fit().consumer_surplus(travel.assign(gc=travel.gc + 5), "gc").estimate.round(2).tolist()
        [-5.0]
        """
        return welfare.consumer_surplus(self.frozen_fit, data, price, baseline, by, at)

    @documented(
        {},
        products="""DataFrame
            A row for each product, with its attributes.""",
        label="""str
            The column, or index, that names them.""",
        data="""DataFrame, optional
            Long data from which to take the people.""",
        no_choice="""bool
            Add the model's outside option, if it has one.""",
    )
    @public
    def market(
        self, products: Data, label: Label = "product", *, data: Data | None = None, no_choice: bool = True
    ) -> pd.DataFrame:
        """Offer a table of products to each person in the sample.

        Where a trait changes between a person's tasks, it is offered in each of those. The people's other columns are
        kept, for ``by=``, if they have one value for each person, or in that case for each task.

        {parameters}

        Returns
        -------
        DataFrame
            Long data, for `shares` and the rest.
        """
        fit = self.frozen_fit
        if fit.priors and data is None:
            raise LogitChoiceError("This sample is not the population. Pass people from the population as data=.")
        sample, frame = fit.averaging_sample(data)
        return markets.market(fit.design, sample, frame, products, label, no_choice)
