"""Linear classifiers that minimise a surrogate of the 0/1 loss.

A case has one margin against each rival class, ``m_j = v_y - v_j``. With two classes that is the usual ``l v``.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from scipy import optimize
from scipy.special import logsumexp

from logitchoice._typing import Array, ColumnOrValues, Data, Label, Labelled, Values
from logitchoice.adapter import ConvergenceWarning
from logitchoice.derivations.classes import (
    CLASS_OPTIONS,
    Arguments,
    Classes,
    ClassRule,
    LinearRule,
    R,
    classes_of,
    require_finite_maximum,
)
from logitchoice.derivations.losses import exponential_loss, hinge_loss, squared_loss
from logitchoice.docstrings import documented
from logitchoice.estimation.pooled import conditioned
from logitchoice.exceptions import LogitChoiceError, require_option, warn
from logitchoice.models.base import ChoiceModel, EvalEnv, Missing
from logitchoice.public import public

# From (n, J - 1) margins: each case's loss, its gradient, and its Hessian (n, J - 1, J - 1).
Surrogate = Callable[[Array], tuple[Array, Array, Array]]

Loss = Literal["logistic", "squared", "hinge", "exponential"]

_OPTIONS = CLASS_OPTIONS | {
    "loss": """{"logistic", "squared", "hinge", "exponential"}
        What stands in for the count of errors. Only the logistic gives the logit's estimates.""",
    "l2": """float
        The weight of the penalty: scikit-learn's ``1 / C``. The intercept is not penalised.""",
}

_OUT_OF_STEPS = 1  # a status of scipy's trust-region search
_TEMPERATURES = 10.0 ** -np.arange(0, 9.5, 0.5)


def _diagonal(values: Array) -> Array:
    return values[:, :, None] * np.eye(values.shape[1])


def _soft_maximum(margins: Array, target: float = 0.0, temperature: float = 1.0) -> tuple[Array, Array, Array]:
    """``T ln(1 + sum exp((target - m_j) / T))``: the logistic loss; and, with a target of 1 as T falls, the hinge."""
    shortfalls = (target - margins) / temperature
    # With one rival, the sum is its only term.
    worst = logsumexp(shortfalls, axis=1) if margins.shape[1] > 1 else shortfalls[:, 0]
    loss = np.logaddexp(0, worst)
    shares = np.exp(shortfalls - loss[:, None])
    hessian = (_diagonal(shares) - shares[:, :, None] * shares[:, None, :]) / temperature
    return temperature * loss, -shares, hessian


def _squared(margins: Array) -> tuple[Array, Array, Array]:
    return squared_loss(margins).sum(axis=1), 2 * (margins - 1), _diagonal(np.full(margins.shape, 2.0))


def _exponential(margins: Array) -> tuple[Array, Array, Array]:
    losses = exponential_loss(np.maximum(margins, -200))  # A trial point must not overflow.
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
        count = classes.count
        total = classes.weights.sum()
        ridge = l2 * (classes.constant == 0)
        self.design, self.rotation = classes.whitened(ridge)
        self.weights = classes.weights / total
        # (n, rivals, J - 1): from the scores of the classes other than the base, to a case's margins.
        identity = np.eye(count)[:, classes.others]
        by_class = np.stack([identity[label] - np.delete(identity, label, axis=0) for label in range(count)])
        self.contrasts = by_class[classes.labels]
        # The squared distances between all pairs of classes, so that the penalty does not depend on the base.
        between_classes = 2 * (np.eye(count - 1) - 1 / count)
        self.penalty = np.kron(self.rotation.T * ridge @ self.rotation, between_classes) / total
        self.last_key: tuple[bytes, Surrogate] | None = None
        self.last_losses: tuple[Array, Array, Array]

    def margins(self, point: Array) -> Array:
        scores = self.design @ point.reshape(self.design.shape[1], -1)
        return np.einsum("nrj,nj->nr", self.contrasts, scores)

    def _at(self, point: Array, surrogate: Surrogate) -> tuple[Array, Array, Array]:
        # scipy asks for the value, the gradient and the Hessian in three calls.
        key = (point.tobytes(), surrogate)
        if key != self.last_key:
            self.last_losses = surrogate(self.margins(point))
            self.last_key = key
        return self.last_losses

    def penalised(self, losses: Array, point: Array) -> float:
        return float(self.weights @ losses + point @ self.penalty @ point / 2)

    def value(self, point: Array, surrogate: Surrogate) -> float:
        losses, _, _ = self._at(point, surrogate)
        return self.penalised(losses, point)

    def gradient(self, point: Array, surrogate: Surrogate) -> Array:
        _, in_margins, _ = self._at(point, surrogate)
        in_scores = np.einsum("nr,nrj->nj", in_margins * self.weights[:, None], self.contrasts)
        return (self.design.T @ in_scores).reshape(-1) + self.penalty @ point

    def hessian(self, point: Array, surrogate: Surrogate) -> Array:
        _, _, in_margins = self._at(point, surrogate)
        # Near the hinge, only the few cases at its corner have any curvature.
        active = np.flatnonzero(np.einsum("nrr->n", in_margins) > 1e-30)
        contrasts = self.contrasts[active]
        in_scores = contrasts.swapaxes(1, 2) @ in_margins[active] @ contrasts * self.weights[active, None, None]
        return class_gram(self.design[active], in_scores) + self.penalty


def class_gram(design: Array, weights: Array) -> Array:
    """``sum_n x x' kron W_n`` for (n, K) rows and (n, J, J) weights."""
    size = design.shape[1]
    count = weights.shape[1]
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
            args=(surrogate,),
            method="trust-exact",
            jac=risk.gradient,
            hess=risk.hessian,
            options={"gtol": 1e-10, "maxiter": 500},
        )
        point = found.x
    value = found.fun
    if loss == "hinge":
        value = risk.penalised(hinge_loss(risk.margins(point).min(axis=1)), point)
    else:
        # The trust region stops where the value is flat to rounding; the gradient can still be driven to zero.
        step = np.linalg.lstsq(risk.hessian(point, surrogate), risk.gradient(point, surrogate), rcond=None)[0]
        point = point - step
    coefs = risk.rotation @ point.reshape(len(risk.rotation), -1)
    return coefs.reshape(-1), float(value * classes.weights.sum()), found.status != _OUT_OF_STEPS


class MarginResults(LinearRule):
    """A fitted `MarginClassifier`.

    Attributes
    ----------
    params : Series
        On the loss's own scale: the exponential's are about half the logit's.
    objective : float
        The summed loss plus the penalty.
    loss : str
        Its name.
    converged : bool
        Whether the search reached the minimum.
    """

    def __init__(
        self, logit: ChoiceModel, loss: str, l2: float, params: Array, objective: float, converged: bool
    ) -> None:
        notes = [f"L2 penalty: {l2:g}. Objective: {objective:.6g}."]
        super().__init__(logit, params, f"Margin classifier: {loss} loss", notes)
        self.loss = loss
        self.l2 = l2
        self.objective = objective
        self.converged = converged

    def _probabilities(self, data: Data | None) -> Labelled:
        if self.loss == "logistic":
            return self._logit.predict(self.params, data)
        if self.loss == "exponential":
            # Its minimiser is half the log-odds.
            return self._logit.predict(self.params * 2, data)

        advice = "Use which='choice' or which='utility', or loss='logistic'."
        if self.loss == "hinge":
            raise LogitChoiceError(f"The hinge loss defines no probabilities. {advice}")
        if len(self._logit.alternatives) > 2:
            raise LogitChoiceError(f"The {self.loss} loss defines no probabilities for more than two classes. {advice}")

        # Least squares on labels of -1 and +1 estimates 2 P - 1.
        scores = self._logit.predict(self.params, data, "utility")
        if scores.ndim == 2:
            scores = scores - scores.to_numpy()[:, ::-1]  # each class's lead over the other
        return ((1 + scores) / 2).clip(0, 1)


@documented(_OPTIONS)
class MarginClassifier(ClassRule):
    """A linear classifier that minimises ``sum of losses + l2 / 2 * |slopes|^2``.

    With more than two classes, the logistic loss is the MNL's, the hinge is that of the smallest margin, and the other
    two are summed over the rival classes.

    {parameters}

    Examples
    --------
    >>> spector = sm.datasets.spector.load_pandas()
    >>> round(lc.MarginClassifier(spector.endog, sm.add_constant(spector.exog)).fit().objective, 2)
    12.89
    """

    @public
    def __init__(
        self,
        endog: Values,
        exog: Values,
        *,
        loss: Loss = "logistic",
        l2: float = 0.0,
        event: Label | None = None,
        base: Label | None = None,
        freq_weights: ColumnOrValues | None = None,
        missing: Missing = "drop",
    ) -> None:
        self._from_arrays(locals())

    @classmethod
    @documented(_OPTIONS)
    @public
    def from_formula(
        cls: type[R],
        formula: str,
        data: Data,
        subset: Values | None = None,
        *,
        loss: Loss = "logistic",
        l2: float = 0.0,
        event: Label | None = None,
        base: Label | None = None,
        freq_weights: ColumnOrValues | None = None,
        missing: Missing = "drop",
        eval_env: EvalEnv = 0,
    ) -> R:
        """Build the estimator from a formula.

        {parameters}

        Returns
        -------
        MarginClassifier

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> machine = lc.MarginClassifier.from_formula("GRADE ~ GPA + PSI", spector, loss="hinge", l2=1.0)
        >>> machine.fit().params.round(1).to_dict()
        {'Intercept': -4.8, 'GPA': 1.3, 'PSI': 1.2}
        """
        return cls._from_formula(locals())

    def _configure(self, arguments: Arguments) -> None:
        loss = arguments["loss"]
        l2 = arguments["l2"]
        require_option("loss", loss, _PATHS)
        if not isinstance(l2, int | float | np.number) or not 0 <= l2 < np.inf:
            raise LogitChoiceError(f"l2 must be a number that is not negative, not {l2!r}.")
        self.loss = loss
        self.l2 = float(l2)

    @public
    def fit(self) -> MarginResults:
        """Find the minimum.

        Returns
        -------
        MarginResults

        Raises
        ------
        IdentificationError, SeparationError
            Without a penalty, where the minimum is not unique or not finite.

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> lc.MarginClassifier.from_formula("GRADE ~ GPA", spector).fit().params.round(2).to_dict()
        {'Intercept': -9.7, 'GPA': 2.84}
        """
        logit = self._logit
        classes = classes_of(logit)
        if not self.l2:
            if self.loss in ("logistic", "exponential"):
                # These never reach zero, so classes that are separated leave them no minimum.
                require_finite_maximum(logit)
            else:
                conditioned(logit.problem.data, logit.problem.space)  # for its errors, if the design is short of rank
        params, objective, converged = minimise_risk(classes, self.loss, self.l2)
        if not converged:
            warn("The search for the minimum did not converge.", ConvergenceWarning)
        return MarginResults(logit, self.loss, self.l2, params, objective, converged)
