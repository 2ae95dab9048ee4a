"""The one ``fit`` and the likelihood methods that every model shares."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from logitchoice import limits
from logitchoice._typing import Array
from logitchoice.config import UNCHANGED, config_context
from logitchoice.data.distributed import DaskSource, map_cases
from logitchoice.data.sample import Sample, new_sample, with_group_sizes
from logitchoice.data.sources import is_dask
from logitchoice.estimation import firth
from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.layout import Layout, Solution
from logitchoice.estimation.newton import Optimum, Search
from logitchoice.estimation.profile import Surface
from logitchoice.estimation.search import METHODS, FitOptions, Likelihood
from logitchoice.exceptions import LogitChoiceError, require_count, require_option, warn
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.logit import LogitKernel
from logitchoice.likelihoods.population import Population
from logitchoice.likelihoods.sparse import written_out
from logitchoice.models import diagnostics
from logitchoice.models.parameters import Parameter, as_vector, fixed_values, unique_names, utility_parameters
from logitchoice.models.pooled import conditioned, fit_pooled, penalised_surface
from logitchoice.models.storable import StorableModel
from logitchoice.parallel import SingleThreadedBlas
from logitchoice.partitions import Blocks
from logitchoice.postestimation import prediction
from logitchoice.progress import reporting
from logitchoice.report import numbers
from logitchoice.report.summary import Displayed
from logitchoice.report.tables import Document, Grid, Row, words
from logitchoice.results import covariances
from logitchoice.results.base import ChoiceResults
from logitchoice.results.estimates import normalised


class ChoiceModel(Displayed, StorableModel):
    """The base of every model. As it stands, it is the plain logit.

    A new model overrides the methods under "What makes a model", and inherits the rest.
    """

    _methods: ClassVar[tuple[str, ...]] = METHODS

    # What makes a model.

    _is_plain_logit = True
    _has_heterogeneity = False  # whether a panel's unit, and not the case, is the independent observation
    _n_segments = 1
    _varying_coefficients: frozenset[str] = frozenset()

    def _describe_parameters(self, **settings: Any) -> tuple[list[Parameter], dict[str, Any]]:
        """Check the model's own options. Gives its parameters, and those options as plain data."""
        return utility_parameters(self._design), {}

    def _likelihood(self, params: Array) -> Likelihood:
        """The likelihood in the user's units, good near these parameters."""
        return Likelihood(LogitKernel(), self._blocks)

    def _likelihood_of(self, solution: Solution, reported: bool = False) -> Likelihood:
        """What a fit maximised; or if ``reported``, what its ``llf`` is of."""
        return self._likelihood(solution.params)

    def _solve(self, options: FitOptions) -> Solution:
        pooled = fit_pooled(self, self._free, self._held, self._free, options)
        solution = self._solution(pooled.optimum, pooled.search, pooled.layout)
        if not options.penalty:
            return solution
        # A prior correction moves the estimates, but not the maximum from which the profile is measured.
        extras = {"profile": {"centre": solution.params}} if solution.converged else {}
        return replace(solution, retvals={**solution.retvals, "estimator": firth.ESTIMATOR}, extras=extras)

    def _population(self, params: Array) -> Population:
        return Population(LogitKernel(), params[None])

    def _coefficients(self, params: Array) -> Array:
        """(..., P) parameters as (..., segments, K) utility coefficients, where tastes are not continuous."""
        return params[..., None, : self._design.structure.size]

    def _simulator(self, params: Array, sample: Sample, rng: np.random.Generator) -> Callable[[Block], Array]:
        """A block's log-probabilities, up to a constant in each case, once each unit's tastes are drawn."""
        return self._population(params).log_probabilities

    def _results(self, solution: Solution, covariance: Covariance, priors: Any = None) -> ChoiceResults:
        return ChoiceResults(self, solution, covariance, priors)

    # Parameters.

    def _configure(self, fixed: Any = None, **settings: Any) -> dict[str, Any]:
        self._parameters, settings = self._describe_parameters(**settings)
        self._names = self.data.xnames = unique_names(self._parameters)
        self._fixed = self._read_fixed(fixed)
        self._free = np.array([name not in self._fixed for name in self._names])
        self._held = np.array([self._fixed.get(name, 0.0) for name in self._names])
        return {**settings, "fixed": self._fixed}

    def _read_fixed(self, fixed: Any) -> dict[str, float]:
        return fixed_values(fixed, self._names)

    @cached_property
    def _name_index(self) -> pd.Index:
        return pd.Index(self._names)

    def _vector(self, params: Any, what: str = "params") -> Array:
        structure = self._design.structure
        return as_vector(params, self._names, self._fixed, what, structure.n_alts - 1 if structure.by_outcome else 0)

    @property
    def _nests_constants(self) -> bool:
        """Whether the constants-only model is a special case of this one."""
        return self._design.has_constants and all(
            free for p, free in zip(self._parameters, self._free, strict=True) if p.constant
        )

    @property
    def df_model(self) -> int:
        """Free parameters, less the constants."""
        return int(self._free.sum()) - (len(self._design.alternatives) - 1 if self._nests_constants else 0)

    def _coef_matrix(self, params: Array, base: Any, normalization: str) -> pd.DataFrame:
        design = self._design
        own = [p for p, c in zip(self._parameters, design.coefficients, strict=False) if c.part == "individual"]
        if not own or self._n_segments > 1 or not all(parameter.slope for parameter in own):
            raise LogitChoiceError(
                "coef_matrix needs constants or traits of the chooser, with one coefficient for each alternative."
            )
        values = design.structure.table(params)[:, : design.structure.n_individual].T
        columns = pd.Index(design.alternatives, tupleize_cols=False)
        table = pd.DataFrame(values, [column.name for column in design.parts["individual"].columns], columns)
        return normalised(table, design.alternatives[design.base] if base is None else base, normalization)

    # The likelihood.

    def loglike(self, params: Any) -> float:
        """The weighted log-likelihood. ``params`` is an array in the model's order, or is labelled."""
        return self._likelihood(vector := self._vector(params)).value(vector)

    def score(self, params: Any) -> Array:
        """The gradient of `loglike`."""
        return self._likelihood(vector := self._vector(params)).evaluate(vector, order=1).score

    def hessian(self, params: Any) -> Array:
        """The exact Hessian of `loglike`."""
        return -self.information(params)

    def information(self, params: Any) -> Array:
        """Minus the Hessian."""
        return self._likelihood(vector := self._vector(params)).evaluate(vector).information

    def _well_conditioned(self, free: Array) -> Blocks:
        """The blocks, in which these coefficients' columns keep their span but are far from dependent."""
        return conditioned(self, free, free).blocks

    def _penalised_surface(self, solution: Solution) -> Surface:
        return penalised_surface(self, solution)

    def _per_unit(self, params: Any, what: str) -> Array:
        _, likelihood = self._sample, self._likelihood(vector := self._vector(params))
        function = getattr(likelihood.kernel, what)
        found = likelihood.blocks.map(lambda block: (block.cases, written_out(function(block, vector) * block.weights)))
        order, values = (
            parts[0] if len(parts) == 1 else np.concatenate(parts, -1) for parts in zip(*found, strict=True)
        )
        return (values if (order[1:] > order[:-1]).all() else values[..., np.argsort(order)]).T

    def loglikeobs(self, params: Any) -> Array:
        """The weighted terms of `loglike`: one per case, or per person where tastes vary. Long data go by id."""
        return self._per_unit(params, "loglikes")

    def score_obs(self, params: Any) -> Array:
        """The gradients of `loglikeobs`, (units, parameters)."""
        return self._per_unit(params, "scores")

    # Fitting.

    def _solution(self, optimum: Optimum, search: Search, layout: Layout) -> Solution:
        solution = layout.solution(optimum)
        message = "" if optimum.converged else diagnostics.failure_message(optimum, search, layout, self._names)
        return replace(solution, retvals={**solution.retvals, "message": message})

    def fit(
        self,
        start_params: Any = None,
        *,
        method: str = "newton",
        maxiter: int = 200,
        disp: bool | int | None = None,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        penalty: str | None = None,
        n_starts: int | None = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Estimate the model.

        Parameters
        ----------
        start_params : array, Series or dict, optional
        method : str
            ``"newton"``, or another of statsmodels' optimisers, whose answer Newton steps then finish.
        maxiter : int
        disp : bool, optional
            A progress bar appears once a fit has run for a few seconds, unless this is 0.
        cov_type : {"nonrobust", "opg", "HC0", "HC1", "cluster"}, optional
            The default is the inverse Hessian; with sampling weights, HC0; and with a panel that the likelihood itself
            ignores, clusters.
        cov_kwds : dict, optional
            For clusters: ``groups``, a column or array; and ``use_correction``, True, False or ``"stata"``. With
            ``strata`` or ``fpc`` it is a survey design, whose ``groups`` may be left out and whose tests are t and F.
        penalty : {None, "firth"}
            Firth's penalty gives finite estimates under separation. It is for plain logit models. Tests and intervals
            are then those of the profile penalised likelihood.
        n_starts : int, optional
            How many starting points to try, where the likelihood can have several maxima.
        n_jobs : int, optional
            Threads. The default is one for each core that affinity, a container's quota and ``OMP_NUM_THREADS``
            allow, up to eight. Results do not depend on it.

        Returns
        -------
        ChoiceResults

        Raises
        ------
        IdentificationError, SeparationError
        """
        require_option("method", method, self._methods)
        require_option("penalty", penalty, (None, "firth"))
        if penalty and (not self._is_plain_logit or method not in METHODS):
            raise LogitChoiceError("penalty='firth' is for maximum likelihood fits of Logit, MNL and ConditionalLogit.")
        if n_starts is not None:
            limits.within(require_count("n_starts", n_starts), limits.STARTS, "Starts", "Use fewer.", LogitChoiceError)
        start = None if start_params is None else self._vector(start_params, "start_params")
        options = FitOptions(start, method, require_count("maxiter", maxiter, 0), penalty, n_starts and int(n_starts))
        settings = config_context(
            n_jobs=UNCHANGED if n_jobs is None else n_jobs, progress=UNCHANGED if disp is None else bool(disp)
        )
        with settings, SingleThreadedBlas(), reporting("Fitting"):
            request = covariances.request(self, cov_type, cov_kwds)
            solution = self._solve(options)
            covariance = request.covariance(solution)
        if not solution.converged:
            warn(f"The fit did not converge. {solution.retvals['message']}", ConvergenceWarning)
        return self._results(solution, covariance)

    # Prediction and simulation at any parameters.

    def _predict(self, population: Population, data: Any, which: str, columns: Mapping[str, Any]) -> Any:
        data = self._source.data if data is None and isinstance(self._source, DaskSource) else data
        if not is_dask(data):
            return prediction.predict(self._prediction_sample(data, columns), population, which)
        if columns:
            raise TypeError("With a Dask DataFrame, predict takes no further arrays.")
        encode, long = partial(new_sample, self._design, closed=self._closed), self._design.roles.long

        def predict(frame: pd.DataFrame) -> Any:
            values = prediction.predict(encode(frame), population, which)
            return values.rename(prediction.meaning(which)) if long else values

        return map_cases(data, self._design, predict)

    def predict(self, params: Any, data: Any = None, which: str = "probability") -> Any:
        """Predict at any parameters. See `ChoiceResults.predict`."""
        return self._predict(self._population(self._vector(params)), data, which, {})

    def simulate(self, params: Any, data: Any = None, *, seed: Any = None) -> pd.Series | pd.DataFrame:
        """Draw an outcome at any parameters.

        Parameters
        ----------
        params : array, Series or dict
        data : DataFrame, optional
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        Series
            Coded as the model's outcome is. Successes and failures come as a DataFrame.
        """
        rng, design = np.random.default_rng(seed), self._design
        if not design.grouped:
            sample = self._prediction_sample(data, whole_units=self._has_heterogeneity)
        else:
            sample = (
                self._sample if data is None else with_group_sizes(design, self._new_sample(data), self._as_frame(data))
            )
        return prediction.simulate(design, sample, self._simulator(self._vector(params), sample, rng), rng)

    def _document(self) -> Document:
        design = self._design
        facts = {
            "Formula": design.formula or "(arrays)",
            "Cases": numbers.count(self._census.n_cases),
            "Alternatives": ", ".join(map(str, design.alternatives[:8])) + ", ..." * (len(design.alternatives) > 8)
            or "unlabelled",
            "Parameters": f"{len(self._names)}: {', '.join(self._names[:6])}{', ...' * (len(self._names) > 6)}",
        }
        rows = [Row(words(f"{title}:", fact)) for title, fact in facts.items()]
        return Document(f"{type(self).__name__} model", [Grid((), rows, labels=(0, 1))], ["Call fit() to estimate it."])
