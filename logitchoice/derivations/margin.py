"""Linear classifiers that minimise a surrogate of the 0/1 loss.

A case has one margin against each rival class, ``m_j = v_y - v_j``. With two classes that is the usual ``l v``.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize
from scipy.special import logsumexp

from logitchoice._typing import Array
from logitchoice.adapter import ConvergenceWarning
from logitchoice.derivations.classes import Classes, ClassRule, LinearRule, classes_of, require_finite_maximum
from logitchoice.derivations.losses import exponential_loss, hinge_loss, squared_loss
from logitchoice.estimation.pooled import conditioned
from logitchoice.exceptions import LogitChoiceError, require_option, warn
from logitchoice.models.base import ChoiceModel

# From (n, J - 1) margins: each case's loss, its gradient, and its Hessian (n, J - 1, J - 1).
Surrogate = Callable[[Array], tuple[Array, Array, Array]]

_TEMPERATURES = 10.0 ** -np.arange(0, 9.5, 0.5)


def _diagonal(values: Array) -> Array:
    return values[:, :, None] * np.eye(values.shape[1])


def _soft_maximum(margins: Array, target: float = 0.0, temperature: float = 1.0) -> tuple[Array, Array, Array]:
    """``T ln(1 + sum exp((target - m_j) / T))``: the logistic loss; and, with a target of 1 as T falls, the hinge."""
    shortfalls = (target - margins) / temperature
    loss = np.logaddexp(0, logsumexp(shortfalls, axis=1) if margins.shape[1] > 1 else shortfalls[:, 0])
    shares = np.exp(shortfalls - loss[:, None])
    return temperature * loss, -shares, (_diagonal(shares) - shares[:, :, None] * shares[:, None, :]) / temperature


def _squared(margins: Array) -> tuple[Array, Array, Array]:
    return squared_loss(margins).sum(axis=1), 2 * (margins - 1), _diagonal(np.full(margins.shape, 2.0))


def _exponential(margins: Array) -> tuple[Array, Array, Array]:
    losses = exponential_loss(np.maximum(margins, -200))
    return losses.sum(axis=1), -losses, _diagonal(losses)


# The hinge has corners, so its optimum is followed down a path of smooth losses that end within 1e-9 of it.
_PATHS: dict[str, list[Surrogate]] = {
    "logistic": [_soft_maximum],
    "squared": [_squared],
    "exponential": [_exponential],
    "hinge": [partial(_soft_maximum, target=1.0, temperature=temperature) for temperature in _TEMPERATURES],
}


class _Risk:
    """The mean loss plus the penalty, in whitened coefficients."""

    def __init__(self, classes: Classes, l2: float) -> None:
        self.classes, count, total = classes, classes.count, classes.weights.sum()
        ridge = l2 * (classes.constant == 0)
        self.design, self.rotation = classes.whitened(ridge)
        self.weights = classes.weights / total
        identity = np.eye(count)[:, classes.others]
        by_class = np.stack([identity[label] - np.delete(identity, label, axis=0) for label in range(count)])
        self.contrasts = by_class[classes.labels]
        # The squared distances between all pairs of classes, so that the penalty does not depend on the base.
        self.penalty = np.kron(self.rotation.T * ridge @ self.rotation, 2 * (np.eye(count - 1) - 1 / count)) / total
        self.last: tuple[Any, Any] = (None, None)

    def margins(self, point: Array) -> Array:
        return np.einsum("nrj,nj->nr", self.contrasts, self.design @ point.reshape(self.design.shape[1], -1))

    def _at(self, point: Array, surrogate: Surrogate) -> tuple[Array, Array, Array]:
        if self.last[0] != (point.tobytes(), surrogate):
            self.last = (point.tobytes(), surrogate), surrogate(self.margins(point))
        return self.last[1]

    def value(self, point: Array, surrogate: Surrogate) -> float:
        return float(self.weights @ self._at(point, surrogate)[0] + point @ self.penalty @ point / 2)

    def gradient(self, point: Array, surrogate: Surrogate) -> Array:
        slopes = np.einsum("nr,nrj->nj", self._at(point, surrogate)[1] * self.weights[:, None], self.contrasts)
        return (self.design.T @ slopes).reshape(-1) + self.penalty @ point

    def hessian(self, point: Array, surrogate: Surrogate) -> Array:
        bends = self._at(point, surrogate)[2]
        active = np.flatnonzero(np.einsum("nrr->n", bends) > 1e-30)
        contrasts = self.contrasts[active]
        inner = contrasts.swapaxes(1, 2) @ bends[active] @ contrasts * self.weights[active, None, None]
        return class_gram(self.design[active], inner) + self.penalty


def class_gram(design: Array, weights: Array) -> Array:
    """``sum_n x x' kron W_n`` for (n, K) rows and (n, J, J) weights."""
    size, count = design.shape[1], weights.shape[1]
    blocks = np.array([[design.T * weights[:, a, b] @ design for b in range(count)] for a in range(count)])
    return blocks.transpose(2, 0, 3, 1).reshape(size * count, size * count)


def minimise_risk(classes: Classes, loss: str, l2: float) -> tuple[Array, float, bool]:
    """The coefficients, the summed loss plus the penalty there, and whether that is the minimum."""
    risk = _Risk(classes, l2)
    point = np.zeros(len(risk.penalty))
    for surrogate in _PATHS[loss]:
        found = optimize.minimize(
            risk.value,
            point,
            (surrogate,),
            "trust-exact",
            risk.gradient,
            risk.hessian,
            options={"gtol": 1e-10, "maxiter": 500},
        )
        point = found.x
    value = found.fun
    if loss == "hinge":
        value = risk.weights @ hinge_loss(risk.margins(point).min(axis=1)) + point @ risk.penalty @ point / 2
    else:
        # The trust region stops where the value is flat to rounding; the gradient can still be driven to zero.
        point = point - np.linalg.lstsq(risk.hessian(point, surrogate), risk.gradient(point, surrogate), rcond=None)[0]
    coefs = risk.rotation @ point.reshape(len(risk.rotation), -1)
    return coefs.reshape(-1), float(value * classes.weights.sum()), found.status != 1


class MarginResults(LinearRule):
    """A fitted `MarginClassifier`.

    Attributes
    ----------
    params : Series
        On the loss's own scale: the exponential's are about half the logit's.
    objective : float
        The summed loss plus the penalty.
    loss : str
    converged : bool
    """

    def __init__(
        self, logit: ChoiceModel, loss: str, l2: float, params: Array, objective: float, converged: bool
    ) -> None:
        super().__init__(
            logit, params, f"Margin classifier: {loss} loss", [f"L2 penalty: {l2:g}. Objective: {objective:.6g}."]
        )
        self.loss, self.l2, self.objective, self.converged = loss, l2, objective, converged

    def _probabilities(self, data: Any) -> Any:
        if self.loss in ("logistic", "exponential"):
            return self._logit.predict(self.params * (2 if self.loss == "exponential" else 1), data)
        if self.loss == "hinge" or len(self._logit.alternatives) > 2:
            raise LogitChoiceError(
                f"The {self.loss} loss defines no "
                f"probabilities{'' if self.loss == 'hinge' else ' for more than two classes'}. Use which='choice' or "
                "which='utility', or loss='logistic'."
            )
        scores = self._logit.predict(self.params, data, "utility")
        return ((1 + (scores if scores.ndim == 1 else scores - scores.to_numpy()[:, ::-1])) / 2).clip(0, 1)


class MarginClassifier(ClassRule):
    """A linear classifier that minimises ``sum of losses + l2 / 2 * |slopes|^2``.

    ``l2`` is scikit-learn's ``1 / C``, and the intercept is not penalised. With more than two classes, the logistic
    loss is the MNL's, the hinge is that of the smallest margin, and the other two are summed over the rival classes.

    Parameters
    ----------
    endog, exog
        As in `Logit` or `MNL`.
    loss : {"logistic", "squared", "hinge", "exponential"}
    l2 : float
    event, base, freq_weights, missing
        As in `Logit` and `MNL`.
    """

    def _configure(self, loss: str = "logistic", l2: float = 0.0, **options: Any) -> dict[str, Any]:
        require_option("loss", loss, _PATHS)
        if not isinstance(l2, int | float | np.number) or not 0 <= l2 < np.inf:
            raise LogitChoiceError(f"l2 must be a number that is not negative, not {l2!r}.")
        self.loss, self.l2 = loss, float(l2)
        return options

    def fit(self) -> MarginResults:
        """Find the minimum.

        Raises
        ------
        IdentificationError, SeparationError
            Without a penalty, where the minimum is not unique or not finite.
        """
        logit, classes = self._logit, classes_of(self._logit)
        if not self.l2 and self.loss in ("logistic", "exponential"):
            require_finite_maximum(logit)
        elif not self.l2:
            conditioned(logit.problem.data, logit.problem.space)
        params, objective, converged = minimise_risk(classes, self.loss, self.l2)
        if not converged:
            warn("The search for the minimum did not converge.", ConvergenceWarning)
        return MarginResults(logit, self.loss, self.l2, params, objective, converged)
