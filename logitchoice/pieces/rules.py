"""Choice rules: from the utilities of a case to its probabilities."""

from collections.abc import Mapping
from types import MappingProxyType

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.dataset import Dataset
from logitchoice.estimation.parameters import Parameter, Role
from logitchoice.estimation.space import ParameterSpace
from logitchoice.exceptions import LogitChoiceError
from logitchoice.likelihoods.differenced import DifferencedKernel
from logitchoice.likelihoods.kernel import ChoiceKernel
from logitchoice.likelihoods.logit import LogitKernel


class ChoiceRule:
    """From the utilities of a case to its probabilities. A subclass needs only `start` and `log_probabilities`.

    Its derivatives are then found by differences, which suits utilities and parameters of about unit size. For exact
    and faster ones, override `kernel`.

    Attributes
    ----------
    start : dict
        The rule's own parameters: each one's name, and the value that a search starts from.
    takes_new_alternatives : bool
        Whether it can predict a label that the fit never saw.
    extends_logit : bool
        Whether it is the logit at its `start`, and has the logit's odds between some alternatives everywhere. Odds
        ratios and the likelihood ratio against the null model need that.
    is_logit : bool
        Whether it is the logit itself, which has closed forms for Firth's penalty, priors, the IIA test and sparse
        designs.
    first_step : float
        The longest first step that a search can trust, in utility.
    """

    start: Mapping[str, float] = MappingProxyType({})
    takes_new_alternatives = False
    extends_logit = False
    is_logit = False
    first_step = 1.0

    def log_probabilities(self, utilities: Array, alternatives: Array, params: Array) -> Array:
        """The log of each alternative's probability. Only differences between a case's utilities may matter.

        Parameters
        ----------
        utilities : ndarray
            (J, n), for n cases that each offer J alternatives. In a prediction, J may be one.
        alternatives : ndarray
            (J, n): the position of each among the model's ``alternatives``.
        params : ndarray
            The rule's own parameters, in the order of `start`.

        Returns
        -------
        ndarray
            (J, n).
        """
        raise NotImplementedError(f"{type(self).__name__} must define log_probabilities.")

    def logsum(self, utilities: Array, alternatives: Array, params: Array) -> Array:
        """The expected maximum utility. Without it, the results refuse ``logsum`` and ``consumer_surplus``.

        Parameters
        ----------
        utilities, alternatives, params : ndarray
            As in `log_probabilities`.

        Returns
        -------
        ndarray
            (n,).
        """
        raise LogitChoiceError(f"{type(self).__name__} defines no expected maximum utility, so there is no surplus.")

    def kernel(self) -> ChoiceKernel:
        """The rule on a linear utility, with its derivatives.

        Returns
        -------
        ChoiceKernel
        """
        return DifferencedKernel(self.log_probabilities, self.logsum)

    @property
    def settings(self) -> dict[str, object]:
        """The model's options that it was made from, as plain data."""
        return {}

    def parameters(self) -> list[Parameter]:
        """What its own parameters are.

        Returns
        -------
        list of Parameter
            In the order of `start`.
        """
        return [Parameter(name, name, Role.RULE, section="Choice rule", group="Choice rule") for name in self.start]

    def scattered(self, rng: np.random.Generator) -> tuple[Array, float]:
        """Another start for its parameters, and what to multiply the coefficients by to go with it.

        Parameters
        ----------
        rng : numpy.random.Generator
            The search's own, which is seeded.

        Returns
        -------
        start : ndarray
            In the order of `start`.
        factor : float
            For the coefficients.
        """
        start = np.array(list(self.start.values()), float)
        return start + rng.standard_normal(len(start)), 1.0

    def require_valid(self, fixed: Mapping[str, float]) -> None:
        """Refuse fixed values at which it has no meaning.

        Parameters
        ----------
        fixed : dict
            The values that ``fixed`` or ``constraints`` give to any of the model's parameters, by name.
        """

    def require_informative(self, data: Dataset, space: ParameterSpace) -> None:
        """Refuse, before any search, data that plainly say nothing about one of its parameters.

        Parameters
        ----------
        data : Dataset
            The estimation data.
        space : ParameterSpace
            The model's parameters, and which of them are free.
        """

    def why_unidentified(self, remedy: str) -> str:
        """What to say if the rank test fails, given a ``fixed=`` that would pass it.

        Parameters
        ----------
        remedy : str
            That option, as the user would type it.

        Returns
        -------
        str
            The advice in the error's message.
        """
        return f"Add an attribute that varies over cases, or hold what is too much: {remedy}."

    def cautions(self, estimates: Mapping[str, float]) -> list[str]:
        """What to warn of, given the estimates of its parameters.

        Parameters
        ----------
        estimates : dict
            By name.

        Returns
        -------
        list of str
            A message for each warning.
        """
        return []


class LogitRule(ChoiceRule):
    """Independent Gumbel errors."""

    is_logit = True
    extends_logit = True
    takes_new_alternatives = True

    def kernel(self) -> ChoiceKernel:
        return LogitKernel()
