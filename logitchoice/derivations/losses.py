"""Losses as functions of the margin ``m = l v``, where the label ``l`` is -1 or +1."""

import numpy as np

from logitchoice._typing import Array, Values
from logitchoice.docstrings import documented

_MARGIN = {
    "margin": """array_like
        The label times the score, which is positive where the label is right.""",
}


@documented(_MARGIN)
def zero_one_loss(margin: Values) -> Array:
    """One for a wrong label or a tie, ``m <= 0``, and otherwise zero.

    {parameters}

    Returns
    -------
    ndarray
        Shaped as ``margin``, and with its labels if it has any.
    """
    return np.heaviside(np.negative(margin), 1.0)


@documented(_MARGIN)
def logistic_loss(margin: Values) -> Array:
    """``ln(1 + exp(-m))``, which is minus the logit's log-likelihood.

    {parameters}

    Returns
    -------
    ndarray
        Shaped as ``margin``, and with its labels if it has any.
    """
    return np.logaddexp(0.0, np.negative(margin))


@documented(_MARGIN)
def squared_loss(margin: Values) -> Array:
    """``(1 - m)^2``, which is least squares on the labels.

    {parameters}

    Returns
    -------
    ndarray
        Shaped as ``margin``, and with its labels if it has any.
    """
    return np.square(np.subtract(1.0, margin))


@documented(_MARGIN)
def hinge_loss(margin: Values) -> Array:
    """``max(0, 1 - m)``, which with an L2 penalty is the support vector machine.

    {parameters}

    Returns
    -------
    ndarray
        Shaped as ``margin``, and with its labels if it has any.
    """
    return np.maximum(0.0, np.subtract(1.0, margin))


@documented(_MARGIN)
def exponential_loss(margin: Values) -> Array:
    """``exp(-m)``, which is AdaBoost's.

    {parameters}

    Returns
    -------
    ndarray
        Shaped as ``margin``, and with its labels if it has any.
    """
    return np.exp(np.negative(margin, dtype=float))


LOSSES = {
    "0/1": zero_one_loss,
    "logistic": logistic_loss,
    "squared": squared_loss,
    "hinge": hinge_loss,
    "exponential": exponential_loss,
}
