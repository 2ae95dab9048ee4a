"""What every public model shares: how it is put together from its pieces, its likelihood, and the one ``fit``."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
import patsy

from logitchoice._typing import Array, ColumnOrValues, Data, Hypothesis, Labelled, Params, Seed, Values
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.data.outcomes import Outcome
from logitchoice.docstrings import MODEL_OPTIONS, RESULT_OPTIONS, documented
from logitchoice.estimation.search import METHODS
from logitchoice.exceptions import LogitChoiceError
from logitchoice.fitting.problem import Problem, is_plain_logit
from logitchoice.fitting.restrictions import Restrictions
from logitchoice.models import running, views
from logitchoice.models.discrete import DiscreteModel
from logitchoice.models.reading import Options, Reading, caller_environment
from logitchoice.models.regularised import Regularisable
from logitchoice.models.running import tunable
from logitchoice.pieces.chooser import Chooser
from logitchoice.pieces.heterogeneity import Heterogeneity
from logitchoice.pieces.homogeneous import Homogeneous
from logitchoice.pieces.rule_checks import require_rule
from logitchoice.pieces.rules import ChoiceRule, LogitRule
from logitchoice.pieces.utilities import ScaledUtility, Utility
from logitchoice.postestimation import forecasts, matrices
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.tastes import SegmentCoefficients
from logitchoice.public import public
from logitchoice.report.summary import Displayed
from logitchoice.report.tables import Document
from logitchoice.results.base import ChoiceResults
from logitchoice.results.regularised import RegularisedResults
from logitchoice.storage import files
from logitchoice.storage.state import Identity, Stored

M = TypeVar("M", bound="ChoiceModel")
CovType = Literal["nonrobust", "opg", "HC0", "HC1", "cluster", "bootstrap"]
Missing = Literal["drop", "alternative", "raise"]
EvalEnv: TypeAlias = int | patsy.EvalEnvironment

_NOT_OPTIONS = ("self", "cls", "formula", "data", "subset", "eval_env", "endog", "exog")
_PIECES = ("make_utility", "make_rule", "make_heterogeneity")
_PREDICTING = {
    "params": MODEL_OPTIONS["params"],
    "data": """DataFrame or array, optional
        Other data. As in statsmodels, a plain array is the design matrix itself.""",
    "which": """{"probability", "utility", "choice"}
        What to predict.""",
    "exog": """DataFrame or array, optional
        statsmodels' name for ``data``.""",
    "offset": """array, optional
        The model's offset, to go with an array.""",
}


class ChoiceModel(Regularisable, Displayed, DiscreteModel):
    """The base of every model, which is an outcome, a utility, a choice rule and a kind of heterogeneity.

    The public classes are presets. For a new model, subclass the nearest, and override `make_rule`, `make_utility` or
    `make_heterogeneity`.

    Attributes
    ----------
    problem : Problem
        The pieces, the parameters and the data.
    alternatives : list
        Their labels.
    """

    _outcome: ClassVar[Outcome]
    _methods: ClassVar[tuple[str, ...]] = METHODS
    _results_class: ClassVar[type[ChoiceResults]] = ChoiceResults

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("logitchoice."):
            files.register(cls.__name__, cls._restored)

    # The pieces.

    def make_utility(self, design: Design, options: Options) -> Utility:
        """The model's utility, before any ``scale``.

        Parameters
        ----------
        design : Design
            What was learned from the formula and the data.
        options : dict
            The model's options that are not about the data.

        Returns
        -------
        Utility
        """
        return Utility(design)

    def make_rule(self, design: Design, options: Options) -> ChoiceRule:
        """The model's choice rule.

        Parameters
        ----------
        design, options
            As in `make_utility`.

        Returns
        -------
        ChoiceRule
        """
        return LogitRule()

    def make_heterogeneity(self, chooser: Chooser, options: Options) -> Heterogeneity:
        """How people differ.

        Parameters
        ----------
        chooser : Chooser
            The utility and the rule.
        options : dict
            As in `make_utility`.

        Returns
        -------
        Heterogeneity
        """
        return Homogeneous(chooser)

    # Putting a model together.

    @classmethod
    @documented(MODEL_OPTIONS)
    @public
    def from_formula(
        cls: type[M],
        formula: str,
        data: Data,
        subset: Values | None = None,
        *,
        panel: ColumnOrValues | None = None,
        available: ColumnOrValues | None = None,
        weights: ColumnOrValues | None = None,
        freq_weights: ColumnOrValues | None = None,
        offset: ColumnOrValues | None = None,
        scale: str | Values | None = None,
        fixed: Mapping[str, float] | None = None,
        constraints: Hypothesis | None = None,
        missing: Missing = "drop",
        eval_env: EvalEnv = 0,
    ) -> M:
        """Build a model from a formula. These options are every model's, and each adds its own.

        An option that describes rows names a column, or is an aligned array.

        {parameters}

        Returns
        -------
        ChoiceModel

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> lc.Logit.from_formula("GRADE ~ GPA + PSI", spector, fixed={"PSI": 2}).exog_names
        ['Intercept', 'GPA', 'PSI']
        """
        return cls._from_formula(locals())

    @classmethod
    def _from_formula(cls: type[M], arguments: Mapping[str, Any]) -> M:
        """From the ``locals()`` of a ``from_formula``, whose signature is then the one list of the model's options."""
        namespace = caller_environment(arguments["eval_env"], depth=2).namespace
        reading = Reading.from_formula(cls._outcome, cls._with_defaults(arguments), namespace)
        model = cls.__new__(cls)
        cls._compose(model, reading.design, arguments, reading.dataset)
        return model

    def _from_arrays(self, arguments: Mapping[str, Any]) -> None:
        """The same for a constructor."""
        reading = Reading.from_arrays(self._outcome, self._with_defaults(arguments))
        self._compose(reading.design, arguments, reading.dataset)

    @classmethod
    def _with_defaults(cls, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
        """The options by which to read the data."""
        return arguments

    def _compose(self, design: Design, given: Mapping[str, Any], dataset_of: Callable[[Design], Dataset]) -> None:
        options = {name: value for name, value in given.items() if value is not None and name not in _NOT_OPTIONS}
        utility = self.make_utility(design, options)
        if design.parts["scale"].columns:
            utility = ScaledUtility(utility)
        rule = self.make_rule(design, options)
        require_rule(rule)
        heterogeneity = self.make_heterogeneity(Chooser(utility, rule), options)
        if not is_plain_logit(heterogeneity):
            design = replace(design, rows_per_case=None)  # Only the logit's own kernel takes sparse blocks.
        data = replace(dataset_of(design), closed=not rule.takes_new_alternatives)
        self._attach(Problem.of(data, heterogeneity, options.get("fixed"), options.get("constraints")))

    def _attach(self, problem: Problem) -> None:
        users = set(vars(self))
        self.problem = problem
        self.alternatives = list(problem.design.alternatives)
        self.data = views.ModelData(problem)
        if problem.design.formula is not None:  # statsmodels' tools tell a model of arrays by its having none.
            self.formula = problem.design.formula
        self._own_attributes = {*vars(self), "_own_attributes"} - users

    def _document(self) -> Document:
        return views.document(type(self).__name__, self.problem)

    # The likelihood.

    @documented(MODEL_OPTIONS)
    @public
    def loglike(self, params: Params) -> float:
        """The weighted log-likelihood.

        {parameters}

        Returns
        -------
        float

        Examples
        --------
        >>> model = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data)
        >>> round(model.loglike({"Intercept": 0, "GPA": 0}), 3)
        -22.181
        """
        vector = self.problem.vector(params)
        return self.problem.likelihood(vector).value(vector)

    @documented(MODEL_OPTIONS)
    @public
    def score(self, params: Params) -> Array:
        """The gradient of `loglike`.

        {parameters}

        Returns
        -------
        ndarray
        """
        vector = self.problem.vector(params)
        return self.problem.likelihood(vector).evaluate(vector, order=1).score

    @documented(MODEL_OPTIONS)
    def loglike_and_score(self, params: Params) -> tuple[float, Array]:
        """`loglike` and `score`.

        {parameters}

        Returns
        -------
        float, ndarray
        """
        return self.loglike(params), self.score(params)

    @documented(MODEL_OPTIONS)
    def hessian(self, params: Params) -> Array:
        """The exact Hessian of `loglike`.

        {parameters}

        Returns
        -------
        ndarray
        """
        return -self.information(params)

    @documented(MODEL_OPTIONS)
    @public
    def information(self, params: Params) -> Array:
        """Minus the Hessian.

        {parameters}

        Returns
        -------
        ndarray
        """
        vector = self.problem.vector(params)
        return self.problem.likelihood(vector).evaluate(vector).information

    @documented(MODEL_OPTIONS)
    @public
    def loglikeobs(self, params: Params) -> Array:
        """The weighted terms of `loglike`: one per case, or per person where tastes vary. Long data go by id.

        {parameters}

        Returns
        -------
        ndarray
        """
        return views.by_unit(self.problem, self.problem.vector(params), scores=False)

    @documented(MODEL_OPTIONS)
    @public
    def score_obs(self, params: Params) -> Array:
        """The gradients of `loglikeobs`.

        {parameters}

        Returns
        -------
        ndarray
            (units, parameters).
        """
        return views.by_unit(self.problem, self.problem.vector(params), scores=True)

    # Fitting.

    @documented(MODEL_OPTIONS)
    @tunable
    @public
    def fit(
        self,
        start_params: Params | None = None,
        *,
        method: str = "newton",
        maxiter: int = 200,
        tol: float | None = None,
        full_output: bool | int = True,
        disp: bool | int | None = None,
        cov_type: CovType | None = None,
        cov_kwds: Mapping[str, object] | None = None,
        use_t: bool | None = None,
        penalty: Literal["firth"] | None = None,
        n_starts: int | None = None,
        n_jobs: int | None = None,
    ) -> ChoiceResults:
        """Estimate the model, which stays as it is.

        {parameters}

        Returns
        -------
        ChoiceResults

        Raises
        ------
        IdentificationError
            If the data cannot tell some parameters apart.
        SeparationError
            If some choices are predicted perfectly.

        Examples
        --------
        >>> spector = sm.datasets.spector.load_pandas().data
        >>> results = lc.Logit.from_formula("GRADE ~ GPA + TUCE + PSI", spector).fit(cov_type="HC0")
        >>> results.bse.round(3).tolist()
        [5.198, 1.268, 0.118, 0.964]
        """
        return ChoiceResults(self, self._fit(locals()))

    @documented(MODEL_OPTIONS, **{"**fit_kwds": "optional\n    The other options of `fit`."})
    def fit_constrained(
        self, constraints: Hypothesis, start_params: Params | None = None, **fit_kwds: object
    ) -> ChoiceResults:
        """Estimate the model under some constraints, besides any that it has. It stays as it is.

        {parameters}

        Returns
        -------
        ChoiceResults
            Those of a model that was built with them all.

        Examples
        --------
        >>> model = lc.Logit.from_formula("GRADE ~ GPA + PSI", sm.datasets.spector.load_pandas().data)
        >>> model.fit_constrained("GPA = PSI").params.round(1).tolist()
        [-10.4, 2.6, 2.6]
        """
        problem = self.problem
        own = problem.restrictions
        added = Restrictions.read(own.space.parameters, problem.heterogeneity.aliases, None, constraints).constraints
        both = np.vstack([own.constraints.matrix, added.matrix]), np.append(own.constraints.values, added.values)
        constrained = Problem.of(problem.data, problem.heterogeneity, own.fixed, both if len(both[1]) else None)
        fit: Callable[..., ChoiceResults] = self.with_problem(constrained).fit
        return fit(start_params, **fit_kwds)

    def _fit(self, arguments: Mapping[str, Any]) -> Fit:
        """From the ``locals()`` of a ``fit``."""
        return running.fit(self.problem, self._methods, arguments)

    # Prediction and simulation at any parameters.

    @documented(_PREDICTING)
    @public
    def predict(
        self,
        params: Params,
        data: Data | None = None,
        which: str = "probability",
        *,
        exog: Data | None = None,
        offset: Values | None = None,
    ) -> Labelled:
        """Predict at any parameters.

        {parameters}

        Returns
        -------
        Series or DataFrame
            As `ChoiceResults.predict` gives them.

        Examples
        --------
        >>> model = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data)
        >>> model.predict([-3, 1], pd.DataFrame({"GPA": [3.0]})).tolist()
        [0.5]
        """
        population = self.problem.heterogeneity.population(self.problem.vector(params))
        dataset, data = matrices.to_predict(self.problem.data, data, exog, transform=None)
        return forecasts.predict(dataset, population, data, which, {} if offset is None else {"offset": offset})

    @documented(
        _PREDICTING,
        exog=_PREDICTING["data"],
        scale="""float
            The dispersion, which statsmodels' tools pass. That of a logit is 1.""",
    )
    @public
    def get_distribution(
        self, params: Params, exog: Data | None = None, offset: Values | None = None, *, scale: float = 1.0
    ) -> forecasts.Distribution:
        """The distribution of a Logit's outcome, at any parameters.

        {parameters}

        Returns
        -------
        scipy.stats distribution
            As `ChoiceResults.get_distribution` gives it.
        """
        if scale != 1:
            raise LogitChoiceError("The scale of get_distribution is the dispersion, which is 1 in a logit.")
        population = self.problem.heterogeneity.population(self.problem.vector(params))
        dataset, data = matrices.to_predict(self.problem.data, None, exog, transform=None)
        return forecasts.distribution(dataset, population, data, offset)

    @documented(RESULT_OPTIONS, params=MODEL_OPTIONS["params"])
    @public
    def simulate(self, params: Params, data: Data | None = None, *, seed: Seed = None) -> Labelled:
        """Draw an outcome at any parameters.

        {parameters}

        Returns
        -------
        Series
            Coded as the model's outcome is. Successes and failures come as a DataFrame.

        Examples
        --------
        >>> model = lc.Logit.from_formula("GRADE ~ GPA", sm.datasets.spector.load_pandas().data)
        >>> model.simulate([-300, 100], pd.DataFrame({"GPA": [2.0, 4.0]}), seed=0).tolist()
        [0, 1]
        """
        return forecasts.simulate(self.problem, self.problem.vector(params), data, seed)

    # Storage.

    @property
    def identity(self) -> Identity:
        """Its class, as storage needs to know it."""
        own = type(self)
        preset = next(kind for kind in own.__mro__ if kind.__module__.startswith("logitchoice."))
        if own is preset:
            return Identity(preset.__name__)
        attributes = {name: value for name, value in vars(self).items() if name not in self._own_attributes}
        has_own_pieces = any(getattr(own, name) is not getattr(preset, name) for name in _PIECES)
        return Identity(preset.__name__, own, attributes, has_own_pieces)

    @classmethod
    def _restored(cls, stored: Stored) -> "ChoiceModel | ChoiceResults":
        model: ChoiceModel = object.__new__(stored.identity.subclass or cls)
        model.__dict__.update(stored.identity.attributes)
        model._compose(stored.design, stored.settings, stored.dataset)
        if stored.estimated is None:
            return model
        results_class = RegularisedResults if stored.estimated.solution.is_regularised else model._results_class
        return results_class(model, Fit(model.problem, *stored.estimated))

    def with_problem(self: M, problem: Problem) -> M:
        """A model of the same class.

        Parameters
        ----------
        problem : Problem
            As a rule this model's own, on other data.

        Returns
        -------
        ChoiceModel
        """
        model = object.__new__(type(self))
        model.__dict__.update(self.identity.attributes)
        model._attach(problem)
        return model

    def with_design(self: M, design: Design, options: Options, dataset_of: Callable[[Design], Dataset]) -> M:
        """A model of the same class, with its pieces made afresh.

        Parameters
        ----------
        design : Design
            As a rule this model's own, with another base.
        options : dict
            As in `make_utility`.
        dataset_of : callable
            From a form of that design to the data, encoded as it says.

        Returns
        -------
        ChoiceModel
        """
        model = object.__new__(type(self))
        model.__dict__.update(self.identity.attributes)
        model._compose(design, options, dataset_of)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return files.reduced(self, None)

    def _coefficients(self, params: Array) -> Array:
        """Willingness to pay that was pickled by version 0.1 holds this method, by name."""
        heterogeneity = self.problem.heterogeneity
        return SegmentCoefficients(heterogeneity.places, heterogeneity.mixing.price)(np.asarray(params))
