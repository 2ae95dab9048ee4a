"""Labelled rows as plain arrays, by way of the main models' design code; and the linear rule that is fitted to them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
import patsy

from logitchoice._typing import Array, Data, Label, Labelled
from logitchoice.data.responses import ManyOutcomes
from logitchoice.docstrings import MODEL_OPTIONS, documented
from logitchoice.estimation.pooled import fit_pooled
from logitchoice.estimation.search import FitOptions
from logitchoice.exceptions import DataError, FormulaError, SeparationError, listing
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
from logitchoice.results.predictions import Which

R = TypeVar("R", bound="ClassRule")

Arguments = Mapping[str, Any]  # the ``locals()`` of a public call

CLASS_OPTIONS = MODEL_OPTIONS | {
    "formula": """str
        A patsy formula, whose outcome is each row's class.""",
    "data": """DataFrame
        With one row for each case. It is never changed.""",
    "endog": """array
        Each row's class.""",
    "exog": """array or DataFrame
        The regressors. No constant is added.""",
    "base": """label, optional
        The class whose coefficients are zero, as in `MNL`. The default is the first.""",
    "freq_weights": """column, optional
        Equal to repeating the row.""",
}

# Those that go on to `Logit` or `MNL`.
_READING_OPTIONS = ("event", "base", "freq_weights", "missing")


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
        weighted = self.design * np.sqrt(self.weights)[:, None]
        ridge_rows = np.diag(np.sqrt(ridge * np.ones(len(self.constant))))
        root = np.linalg.qr(np.vstack([weighted, ridge_rows]), mode="r")
        rotation = np.linalg.inv(root / np.sqrt(self.weights.sum()))
        return self.design @ rotation, rotation


def classes_of(model: ChoiceModel, needs_constant: str = "") -> Classes:
    """A model's rows. ``needs_constant`` names the method, if it is one that cannot do without an intercept."""
    design = model.problem.design
    sample = model.problem.data.sample
    if design.grouped:
        raise DataError("This needs one row for each case. For counts, use Logit or AggregateLogit, or freq_weights=.")
    matrix = model.exog
    constant = np.array([column.name in design.constant_columns for column in design.parts["individual"].columns])
    if needs_constant and not constant.any():
        raise FormulaError(f"{needs_constant} needs an intercept, which is where the priors go.")
    absent = [label for number, label in enumerate(design.alternatives) if number not in model.endog]
    if absent:
        raise SeparationError(f"The outcome {listing(absent)} never occurs, so there is nothing to tell apart.")
    weights = sample.repeats
    if weights is None:
        weights = np.ones(len(matrix))
    # The constant columns add up to the same in every row: to zero, if there are none.
    constant_sum = matrix[0] @ constant
    return Classes(
        design=matrix,
        labels=model.endog.astype(int),
        weights=weights,
        count=len(design.alternatives),
        base=design.base,
        constant=constant / (constant_sum or 1),
    )


def in_model_order(model: ChoiceModel, coefs: Array) -> Array:
    """Coefficients that run column by column, as they do in this folder, in the order of the model's parameters."""
    structure = model.problem.design.structure
    return structure.trait_order(coefs.reshape(structure.n_individual, -1))


def require_finite_maximum(model: ChoiceModel) -> None:
    """Raise the main models' errors where the design is short of rank, or separates the classes."""
    fit_pooled(model.problem.data, model.problem.space, FitOptions())


def _logit_or_mnl(construct: Callable[..., ChoiceModel], arguments: Arguments) -> ChoiceModel:
    """Read an outcome as `Logit` does if it has two values, and otherwise as `MNL` does."""
    options = {name: arguments[name] for name in _READING_OPTIONS if arguments[name] is not None}
    kind = MNL if "base" in options else Logit
    try:
        return construct(kind, **options)
    except ManyOutcomes:
        if "event" in options:
            raise
    return construct(MNL, **options)


def model_of_arrays(arguments: Arguments) -> ChoiceModel:
    """The `Logit` or `MNL` of ``endog`` and ``exog``."""

    def construct(kind: type[Logit | MNL], **options: Any) -> ChoiceModel:
        return kind(arguments["endog"], arguments["exog"], **options)

    return _logit_or_mnl(construct, arguments)


def model_of_formula(arguments: Arguments, environment: patsy.EvalEnvironment) -> ChoiceModel:
    """The `Logit` or `MNL` of ``formula``, ``data`` and ``subset``."""

    def construct(kind: type[Logit | MNL], **options: Any) -> ChoiceModel:
        return kind.from_formula(
            arguments["formula"], arguments["data"], arguments["subset"], eval_env=environment, **options
        )

    return _logit_or_mnl(construct, arguments)


class ClassRule:
    """The base of estimators that take one labelled row per case."""

    _logit: ChoiceModel

    def _configure(self, arguments: Arguments) -> None:
        """Check and keep this estimator's own options."""
        raise NotImplementedError

    def _from_arrays(self, arguments: Arguments) -> None:
        self._configure(arguments)
        self._logit = model_of_arrays(arguments)

    @classmethod
    def _from_formula(cls: type[R], arguments: Arguments) -> R:
        # Two frames down: the public ``from_formula``, and this.
        environment = caller_environment(arguments["eval_env"], depth=2)
        rule = cls.__new__(cls)
        cls._read_formula(rule, arguments, environment)
        return rule

    def _read_formula(self, arguments: Arguments, environment: patsy.EvalEnvironment) -> None:
        self._configure(arguments)
        self._logit = model_of_formula(arguments, environment)


class LinearRule(Displayed):
    """Coefficients that score each class, under the names and normalisation of `Logit` and `MNL`.

    Attributes
    ----------
    params : Series
        The coefficients, by name.
    nobs : float
        The number of cases.
    """

    def __init__(self, logit: ChoiceModel, params: Array, title: str, notes: list[str]) -> None:
        self._logit = logit
        self._title = title
        self._notes = notes
        self.params = pd.Series(in_model_order(logit, params), logit.data.param_names)
        self.nobs = logit.problem.data.census.n_cases

    def _probabilities(self, data: Data | None) -> Labelled:
        return self._logit.predict(self.params, data)

    @documented(
        {},
        data="""DataFrame, optional
            Or an array, for an estimator built from arrays. The default is the estimation data.""",
        which="""{"probability", "utility", "choice"}
            Probabilities, scores or classes.""",
    )
    @public
    def predict(self, data: Data | None = None, which: Which = "probability") -> Labelled:
        """Predict, on the input's index.

        {parameters}

        Returns
        -------
        Series or DataFrame
            As `ChoiceResults.predict` gives them.

        Examples
        --------
        >>> results = lc.MarginClassifier.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.predict(pd.DataFrame({"GPA": [3, 4]}), which="choice").tolist()
        [0, 1]
        """
        if prediction.meaning(which) == "probability":
            return self._probabilities(data)
        if prediction.meaning(which) == "variance":
            probabilities = self._probabilities(data)
            return probabilities * (1 - probabilities)
        return self._logit.predict(self.params, data, which)

    @property
    @public
    def classification_margins(self) -> pd.Series:
        """For each case, the score of its class less that of its best rival."""
        problem = self._logit.problem
        sample = problem.data.sample
        population = Population(LogitKernel(), problem.vector(self.params)[None])
        return fit_quality.classification_margins(sample, population)

    def coef_matrix(
        self, base: Label | None = None, normalization: Literal["base", "sum_zero"] = "base"
    ) -> pd.DataFrame:
        """The coefficients as a table.

        Parameters
        ----------
        base, normalization
            As in `ChoiceResults.coef_matrix`.

        Returns
        -------
        DataFrame
            Terms by classes.
        """
        problem = self._logit.problem
        return coef_matrix(problem, problem.vector(self.params), base, normalization)

    def summary(self) -> Summary:
        """The coefficients and the facts of the fit.

        Returns
        -------
        Summary
            To print, display or export.

        Examples
        --------
        >>> results = lc.MarginClassifier.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data).fit()
        >>> results.summary().data
        [['', 'coef'], ['Intercept', '-9.703'], ['GPA', '2.840']]
        """
        return Summary(self._document())

    def _document(self) -> Document:
        design = self._logit.problem.design
        if design.roles.outcome.is_binary:
            against = f"Event: {design.alternatives[1]}."
        else:
            against = f"Base: {design.alternatives[design.base]}."
        notes = [f"{against} Cases: {self.nobs:,.0f}.", *self._notes]
        return Document(self._title, [frame_grid(self.params.to_frame("coef"))], notes)
