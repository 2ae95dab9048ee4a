"""Labelled rows as plain arrays, by way of the main models' design code; and the linear rule that is fitted to them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.responses import ManyOutcomes
from logitchoice.estimation.pooled import fit_pooled
from logitchoice.estimation.search import FitOptions
from logitchoice.exceptions import DataError, FormulaError, SeparationError, listing, require_known
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.population import Population
from logitchoice.models.base import ChoiceModel
from logitchoice.models.logit import Logit
from logitchoice.models.mnl import MNL
from logitchoice.models.reading import caller_environment
from logitchoice.postestimation import fit_quality, prediction
from logitchoice.postestimation.functions import coef_matrix
from logitchoice.public import public
from logitchoice.report.summary import Displayed, Summary, frame_grid
from logitchoice.report.tables import Document

R = TypeVar("R", bound="ClassRule")

_OPTIONS = ("event", "base", "freq_weights", "missing")


@dataclass(frozen=True)
class Classes:
    """A design (n, K), each row's class, and frequency weights."""

    design: Array
    labels: Array
    weights: Array
    count: int
    base: int
    constant: Array  # (K,): the combination of columns that is one in every row, or zeros

    @property
    def indicators(self) -> Array:
        """(n, J)."""
        return self.labels[:, None] == np.arange(self.count)

    @property
    def others(self) -> Array:
        return np.delete(np.arange(self.count), self.base)

    def with_base(self, coefs: Array) -> Array:
        """Flat coefficients as (K, J), with zeros for the base."""
        return np.insert(coefs.reshape(-1, self.count - 1), self.base, 0.0, axis=1)

    def whitened(self, ridge: Array | float = 0.0) -> tuple[Array, Array]:
        """The design times ``T``, with orthonormal columns once ``ridge`` is added to its Gram matrix; and ``T``."""
        rows = np.vstack(
            [self.design * np.sqrt(self.weights)[:, None], np.diag(np.sqrt(ridge * np.ones(len(self.constant))))]
        )
        rotation = np.linalg.inv(np.linalg.qr(rows, mode="r") / np.sqrt(self.weights.sum()))
        return self.design @ rotation, rotation


def classes_of(model: ChoiceModel, needs_constant: str = "") -> Classes:
    design, sample = model.problem.design, model.problem.data.sample
    if design.grouped:
        raise DataError("This needs one row for each case. For counts, use Logit or AggregateLogit, or freq_weights=.")
    matrix = model.exog
    constant = np.array([c.name in design.constant_columns for c in design.parts["individual"].columns])
    if needs_constant and not constant.any():
        raise FormulaError(f"{needs_constant} needs an intercept, which is where the priors go.")
    if absent := [label for number, label in enumerate(design.alternatives) if number not in model.endog]:
        raise SeparationError(f"The outcome {listing(absent)} never occurs, so there is nothing to tell apart.")
    weights = np.ones(len(matrix)) if sample.repeats is None else sample.repeats
    return Classes(
        matrix,
        model.endog.astype(int),
        weights,
        len(design.alternatives),
        design.base,
        constant / (matrix[0] @ constant or 1),
    )


def in_model_order(model: ChoiceModel, coefs: Array) -> Array:
    """Coefficients that run column by column, as they do in this folder, in the order of the model's parameters."""
    structure = model.problem.design.structure
    return structure.trait_order(coefs.reshape(structure.n_individual, -1))


def require_finite_maximum(model: ChoiceModel) -> None:
    """Raise the main models' errors where the design is short of rank, or separates the classes."""
    fit_pooled(model.problem.data, model.problem.space, FitOptions())


def logit_or_mnl(construct: Callable[..., ChoiceModel], options: dict[str, Any]) -> ChoiceModel:
    """Read an outcome as `Logit` does if it has two values, and otherwise as `MNL` does."""
    require_known("option", options, _OPTIONS, TypeError)
    options = {name: value for name, value in options.items() if value is not None}
    try:
        return construct(MNL if "base" in options else Logit, **options)
    except ManyOutcomes:
        if "event" in options:
            raise
    return construct(MNL, **options)


class ClassRule:
    """The base of estimators that take one labelled row per case."""

    _logit: ChoiceModel

    def __init__(self, endog: Any, exog: Any, **options: Any) -> None:
        self._logit = logit_or_mnl(lambda kind, **rest: kind(endog, exog, **rest), self._configure(**options))

    @classmethod
    @public
    def from_formula(
        cls: type[R], formula: str, data: Any, subset: Any = None, *, eval_env: Any = 0, **options: Any
    ) -> R:
        """Build the estimator from a formula, as `Logit.from_formula` does. The options are listed under the class."""
        rule, environment = cls.__new__(cls), caller_environment(eval_env)
        rule._logit = logit_or_mnl(  # noqa: SLF001
            lambda kind, **rest: kind.from_formula(formula, data, subset, eval_env=environment, **rest),
            rule._configure(**options),  # noqa: SLF001
        )
        return rule

    def _configure(self, **options: Any) -> dict[str, Any]:
        """Take this estimator's own options, and give back the rest."""
        raise NotImplementedError


class LinearRule(Displayed):
    """Coefficients that score each class, under the names and normalisation of `Logit` and `MNL`.

    Attributes
    ----------
    params : Series
    nobs : float
    """

    def __init__(self, logit: ChoiceModel, params: Array, title: str, notes: list[str]) -> None:
        self._logit, self._title, self._notes = logit, title, notes
        self.params, self.nobs = (
            pd.Series(in_model_order(logit, params), logit.exog_names),
            logit.problem.data.census.n_cases,
        )

    def _probabilities(self, data: Any) -> Any:
        return self._logit.predict(self.params, data)

    def predict(self, data: Any = None, which: str = "probability") -> Any:
        """Probabilities, scores (``"utility"``) or classes (``"choice"``), as in `ChoiceResults.predict`."""
        return (
            self._probabilities(data)
            if prediction.meaning(which) == "probability"
            else self._logit.predict(self.params, data, which)
        )

    @property
    def classification_margins(self) -> pd.Series:
        """For each case, the score of its class less that of its best rival."""
        return fit_quality.classification_margins(
            self._logit.problem.data.sample, Population(LogitKernel(), self._logit.problem.vector(self.params)[None])
        )

    def coef_matrix(self, base: Any = None, normalization: str = "base") -> pd.DataFrame:
        """The coefficients, terms by classes. See `ChoiceResults.coef_matrix`."""
        return coef_matrix(self._logit.problem, self._logit.problem.vector(self.params), base, normalization)

    def summary(self) -> Summary:
        """The table to print."""
        return Summary(self._document())

    def _document(self) -> Document:
        design = self._logit.problem.design
        against = (
            f"Event: {design.alternatives[1]}."
            if design.roles.outcome.is_binary
            else f"Base: {design.alternatives[design.base]}."
        )
        return Document(
            self._title,
            [frame_grid(self.params.to_frame("coef"))],
            [f"{against} Cases: {self.nobs:,.0f}.", *self._notes],
        )
