"""A fit as a plain dictionary, key by key, so that no class's layout is part of the format."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from logitchoice.estimation.covariance import Covariance
from logitchoice.estimation.solution import (
    Convergence,
    Estimator,
    Profile,
    Segmentation,
    Simulation,
    Solution,
    Undetermined,
)
from logitchoice.fitting.clustering import ways_of
from logitchoice.postestimation.weighting import Calibration, Priors
from logitchoice.storage.values import is_data

# The keys of each record, which are those of its constructor too.
_KEYS: dict[type, tuple[str, ...]] = {
    Convergence: ("converged", "iterations", "decrement", "message"),
    Simulation: ("draws", "noise", "at_zero", "llf_draws", "llf_error"),
    Segmentation: ("shares", "n_starts", "n_best", "entropy"),
    Undetermined: ("directions", "rivals"),
    Profile: ("centre", "curves", "at_zero"),
    Covariance: ("type", "root", "description", "options", "df", "cluster_df", "replicates"),
    Priors: ("shares", "factors"),
    Calibration: ("alternatives", "shares", "on_sample", "fitted_params", "fitted_root"),
}
_PLAIN = ("params", "root", "llf", "notes", "scale_centre")
_RECORDS = {
    "convergence": Convergence,
    "simulation": Simulation,
    "segmentation": Segmentation,
    "undetermined": Undetermined,
    "profile": Profile,
}


class Estimated(NamedTuple):
    """All of a `Fit` but its problem."""

    solution: Solution
    covariance: Covariance
    priors: Priors | None
    calibration: Calibration | None


def _dump(record: object) -> dict[str, Any] | None:
    return None if record is None else {key: getattr(record, key) for key in _KEYS[type(record)]}


def _load(kind: type, record: Mapping[str, Any] | None) -> Any:
    return None if record is None else kind(**{key: record[key] for key in _KEYS[kind]})


def _is_single_value(value: object) -> bool:
    return isinstance(value, str) or (is_data(value) and not hasattr(value, "__len__"))


def _option(value: object) -> object:
    """A value, or the names of two columns. Clusters given as an array are a column of the user's rows."""
    return value if all(map(_is_single_value, ways_of(value))) else None


def dump_fit(estimated: Estimated) -> dict[str, Any]:
    solution, covariance, priors, calibration = estimated
    options = {key: _option(value) for key, value in covariance.options.items()}
    return {
        **{key: getattr(solution, key) for key in _PLAIN},
        **{key: _dump(getattr(solution, key)) for key in _RECORDS},
        "estimator": solution.estimator.name.lower(),
        "covariance": {**(_dump(covariance) or {}), "options": options},
        "priors": _dump(priors),
        "calibration": _dump(calibration),
    }


def load_fit(record: Mapping[str, Any]) -> Estimated:
    solution = Solution(
        **{key: record[key] for key in _PLAIN},
        **{key: _load(kind, record[key]) for key, kind in _RECORDS.items()},
        estimator=Estimator[record["estimator"].upper()],
    )
    covariance, priors = _load(Covariance, record["covariance"]), _load(Priors, record["priors"])
    return Estimated(solution, covariance, priors, _load(Calibration, record.get("calibration")))
