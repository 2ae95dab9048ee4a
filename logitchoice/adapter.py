"""The one door to statsmodels: its base classes, made to stand aside, and the types of its tests and warnings."""

import inspect
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from statsmodels.base.model import LikelihoodModel, LikelihoodModelResults
from statsmodels.base.wrapper import ResultsWrapper
from statsmodels.stats.contrast import ContrastResults, MultiCompResult, WaldTestResults
from statsmodels.stats.multitest import multipletests
from statsmodels.tools.sm_exceptions import ConvergenceWarning

__all__ = [
    "ContrastResults",
    "ConvergenceWarning",
    "ModelAdapter",
    "MultiCompResult",
    "ResultsAdapter",
    "WaldTestResults",
    "multipletests",
]


class _Absent:
    """Hides an inherited method that would give nonsense here, or change what never changes."""

    def __init__(self, remedy: str) -> None:
        self.remedy = remedy

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: object, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} does not have statsmodels' {self.name}. {self.remedy}")


def _present(instance: object) -> list[str]:
    """For ``dir``."""
    names = object.__dir__(instance)
    return [name for name in names if not isinstance(inspect.getattr_static(instance, name, None), _Absent)]


class ModelAdapter(LikelihoodModel):
    """A ``LikelihoodModel`` that leaves the data to its subclass, and so never runs statsmodels' constructor."""

    __dir__ = _present
    initialize = _Absent("A model is ready once it is built.")
    _handle_data = _Absent("Build another model.")
    _fit_zeros = _Absent("Use fixed= or fit_constrained.")
    _fit_collinear = _Absent("Drop the columns that fit() names as collinear.")


class Unlabelled:
    """The figures of some results as plain arrays, which is how statsmodels' tools expect to read them."""

    def __init__(self, results: "ResultsAdapter") -> None:
        self._labelled = results

    def __getattr__(self, name: str) -> Any:
        # A file holds the labelled results, so they are the ones to save.
        if name.startswith("_") or name in ("save", "load"):
            raise AttributeError(f"The unlabelled figures have no {name}. Use the results themselves.")
        value = getattr(self._labelled, name)
        if inspect.ismethod(value):
            return lambda *arguments, **options: _without_labels(value(*arguments, **options))
        return _without_labels(value)


def _without_labels(value: object) -> object:
    return np.array(value) if isinstance(value, pd.Series | pd.DataFrame) else value


class ResultsAdapter(LikelihoodModelResults, ResultsWrapper):
    """``LikelihoodModelResults`` that are labelled already."""

    # Table makers recognise labelled results by ResultsWrapper, but these need no wrapping.
    __getattribute__ = object.__getattribute__
    __dir__ = _present
    initialize = _Absent("Results are complete once they are made.")
    _get_robustcov_results = _Absent("Use get_robustcov_results.")
    _get_wald_nonlinear = _Absent("Use delta_method.")
    _transform_predict_exog = _Absent("Use predict.")

    scale = 1.0  # statsmodels' dispersion, which has nothing to do with the option of that name

    def _introduce(self, model: Any, params: pd.Series, df: float, cluster_df: float) -> None:
        """Set what statsmodels' own methods, and the tools that are built on it, look for. See `Covariance`."""
        self.model = model
        self.params = params
        self.k_constant = model.k_constant
        self.use_t = bool(np.isfinite(df))
        if np.isfinite(min(df, cluster_df)):
            self.df_resid_inference = min(df, cluster_df)
