"""Losses as functions of the margin ``m = l v``, where the label ``l`` is -1 or +1."""

from typing import Any

import numpy as np


def zero_one_loss(margin: Any) -> Any:
    """One for a wrong label or a tie, ``m <= 0``, and otherwise zero.

    Parameters
    ----------
    margin : array_like
    """
    return np.heaviside(np.negative(margin), 1.0)


def logistic_loss(margin: Any) -> Any:
    """``ln(1 + exp(-m))``, which is minus the logit's log-likelihood.

    Parameters
    ----------
    margin : array_like
    """
    return np.logaddexp(0.0, np.negative(margin))


def squared_loss(margin: Any) -> Any:
    """``(1 - m)^2``, which is least squares on the labels.

    Parameters
    ----------
    margin : array_like
    """
    return np.square(np.subtract(1.0, margin))


def hinge_loss(margin: Any) -> Any:
    """``max(0, 1 - m)``, which with an L2 penalty is the support vector machine.

    Parameters
    ----------
    margin : array_like
    """
    return np.maximum(0.0, np.subtract(1.0, margin))


def exponential_loss(margin: Any) -> Any:
    """``exp(-m)``, which is AdaBoost's.

    Parameters
    ----------
    margin : array_like
    """
    return np.exp(np.negative(margin, dtype=float))


LOSSES = {
    "0/1": zero_one_loss,
    "logistic": logistic_loss,
    "squared": squared_loss,
    "hinge": hinge_loss,
    "exponential": exponential_loss,
}
