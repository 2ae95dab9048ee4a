"""The results of a mixed logit."""

import numpy as np
import pandas as pd

from logitchoice.estimation.solution import Simulation
from logitchoice.postestimation.derived import DerivedFrame
from logitchoice.postestimation.spreads import Spreads
from logitchoice.report import numbers
from logitchoice.report.entries import Entry
from logitchoice.results.heterogeneous import HeterogeneousResults
from logitchoice.results.summary import Additions, with_correlations


class MixedResults(HeterogeneousResults):
    """`ChoiceResults`, and what describes random coefficients. Without ``random``, no draws are needed."""

    @property
    def _simulation(self) -> Simulation:
        exact = Simulation(draws=0, noise=np.zeros((len(self.params), 0)), at_zero=())
        return self.frozen_fit.solution.simulation or exact

    @property
    def draws(self) -> int:
        """The number of draws per unit."""
        return self._simulation.draws

    @property
    def simulation_error(self) -> pd.Series:
        """How far each estimate is likely to lie from that of the exactly integrated likelihood, in its own units."""
        return self._series(self._simulation.errors)

    @property
    def llf_simulation_error(self) -> float:
        """The same for the log-likelihood."""
        return self._simulation.llf_error

    def random_summary(self) -> DerivedFrame:
        """The mean, standard deviation, median, quantiles and share above zero of each random coefficient.

        Returns
        -------
        DataFrame
            It also has ``bse``, ``conf_int()`` and ``summary()``.

        Examples
        --------
        >>> travel = sm.datasets.modechoice.load_pandas().data
        >>> options = {"case": "individual", "alt": "mode", "random": {"ttme": "normal"}}
        >>> results = lc.MixedLogit.from_formula("choice ~ gc + ttme | 1", travel, **options).fit()
        >>> results.random_summary().loc["ttme", ["mean", "sd"]].round(1).tolist()
        [-0.2, 0.1]
        """
        return Spreads.of(self.frozen_fit).summary()

    def random_cov(self) -> DerivedFrame:
        """The covariance of the random coefficients themselves.

        Returns
        -------
        DataFrame
            As `random_summary`'s, with ``bse``.
        """
        return Spreads.of(self.frozen_fit).covariance()

    def random_corr(self) -> DerivedFrame:
        """Their correlation.

        Returns
        -------
        DataFrame
            With ``bse``. A correlation is NaN where it is estimated, but one of the two does not vary.
        """
        return Spreads.of(self.frozen_fit).correlation()

    def table_entry(self, alpha: float) -> Entry:
        return with_correlations(super().table_entry(alpha), self.frozen_fit, alpha)

    def _additions(self) -> Additions:
        if not self.draws:
            return Additions()
        ratios = (self.simulation_error / self.bse).dropna()
        ratios = ratios.rename(lambda name: "a correlated spread" if name.startswith("chol.") else name)
        worst = f"{ratios.max():.3f} SE ({ratios.idxmax()})" if len(ratios) else "n/a"
        options = Spreads.of(self.frozen_fit).random.options
        return Additions(
            left=[
                ("Draws per unit:", f"{self.draws:,} {options.draw_type}"),
                ("Seed:", str(options.seed)),
                ("Worst simulation error:", worst),
            ],
            right=[("Log-lik. simulation error:", numbers.significant(self.llf_simulation_error, 2) or "n/a")],
        )
