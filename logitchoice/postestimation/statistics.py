"""The statistics of a fit as a whole."""

from dataclasses import dataclass

import numpy as np

from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import chi2_tail


@dataclass(frozen=True)
class Statistics:
    """See the attributes of the same names in `Estimates`. Each costs nothing until it is read."""

    fit: Fit

    @property
    def nobs(self) -> float:
        cases = self.fit.data.census.n_cases
        return int(cases) if cases.is_integer() else cases

    @property
    def n_units(self) -> float | None:
        return None if self.fit.design.roles.panel is None else self.fit.data.census.n_units

    @property
    def n_params(self) -> int:
        """The free parameters, less any that a penalty set to zero."""
        return self.fit.space.n_free - int(self.fit.trimmed.sum())

    @property
    def llf(self) -> float:
        return float(self.fit.solution.llf)

    @property
    def prsquared(self) -> float:
        llnull = self.fit.data.llnull
        return 1 - self.llf / llnull if llnull else np.nan

    @property
    def llr(self) -> float:
        data = self.fit.data
        return 2 * (self.llf - (data.llnull if self.fit.problem.nests_constants else data.llzero))

    @property
    def llr_is_chi2(self) -> bool:
        fit, roles = self.fit, self.fit.design.roles
        # The constants-only model keeps an offset, and equal shares do not.
        nests_null = not fit.space.offset.any() and (fit.problem.nests_constants or not roles.offsets)
        trusts_likelihood = not fit.covariance.is_clustered and roles.weights is None
        nests_null &= fit.problem.chooser.rule.extends_logit  # Both null models are logits.
        return nests_null and trusts_likelihood and fit.is_maximum_likelihood

    @property
    def llr_pvalue(self) -> float:
        return chi2_tail(self.llr, self.fit.problem.df_model) if self.llr_is_chi2 else np.nan

    @property
    def aic(self) -> float:
        return 2 * (self.n_params - self.llf)

    @property
    def bic(self) -> float:
        return self._schwarz(self.nobs)

    @property
    def caic(self) -> float:
        return self.bic + self.n_params

    @property
    def bic_units(self) -> float | None:
        # Where tastes vary and there is no panel, the model takes each case for a person.
        knows_people = self.n_units is not None or self.fit.problem.heterogeneity.varies
        return self._schwarz(self.fit.data.census.n_units) if knows_people else None

    @property
    def caic_units(self) -> float | None:
        return None if self.bic_units is None else self.bic_units + self.n_params

    def _schwarz(self, count: float) -> float:
        return float(np.log(count) * self.n_params - 2 * self.llf)
