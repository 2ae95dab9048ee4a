"""Bringing the decoded contents of an older file up to the current format, one version at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np

from logitchoice.storage.schema import factor_records

State = dict[str, Any]


def _outcome_by_outcome(state: State) -> None:
    """An MNL's parameters ran column by column."""
    columns = len(state["design"]["parts"]["individual"]["columns"])
    fit = state["fit"]
    order = np.arange(len(fit["params"])).reshape(columns, -1).T.reshape(-1)
    fit["params"], fit["root"] = fit["params"][order], fit["root"][order]
    fit["covariance"]["root"] = fit["covariance"]["root"][order]


def _from_version_1(state: State) -> None:
    # Its terms keep the meaning that they were fitted with: no dtype mattered, and cases were dropped first.
    state["design"]["states"] = []
    for factor in factor_records(state["design"]):
        plain = {"kind": "plain", "precision": None, "rounded": False, "categories": None}
        factor.update(aliases={}, filled=None, sees_dropped=False, trusted=True, types=[plain] * len(factor["columns"]))
    if "fit" in state:
        state["fit"]["covariance"]["df"] = np.inf
        if state["design"]["roles"]["layout"] == "multinomial":
            _outcome_by_outcome(state)


_ESTIMATORS = {
    None: "maximum_likelihood",
    "Firth's penalised likelihood": "firth",
    "Berkson's least squares": "berkson",
}


def _as_records(fit: State) -> None:
    """What only some models have was in two loose dictionaries."""
    retvals, extras = fit.pop("retvals"), fit.pop("extras")
    fit["convergence"] = {key: retvals[key] for key in ("converged", "iterations", "decrement", "message")}
    fit["estimator"] = _ESTIMATORS[retvals.get("estimator")]
    fit.update(simulation=None, segmentation=None, undetermined=None, profile=None, scale_centre=None)
    if "draws" in extras:
        fit["simulation"] = {
            "draws": extras["draws"],
            "noise": extras["simulation_error"][:, None],
            "at_zero": tuple(extras.get("at_zero", ())),
            "llf_draws": extras.get("llf_draws", extras["draws"]),
            "llf_error": extras["llf_simulation_error"],
        }
    if "class_shares" in extras:
        fit["segmentation"] = {
            "shares": extras["class_shares"],
            **{key: retvals[key] for key in ("n_starts", "n_best")},
        }
    if "undetermined" in extras:
        fit["undetermined"] = {"directions": extras["undetermined"], "rivals": extras["rivals"]}
    if profile := extras.get("profile"):
        at_zero = {tuple(group): deviance for group, deviance in profile.get("at_zero", ())}
        fit["profile"] = {"centre": profile["centre"], "curves": dict(profile.get("curves", ())), "at_zero": at_zero}


def _from_version_2(state: State) -> None:
    state["design"]["parts"]["scale"] = {"factors": [], "columns": []}
    if "fit" in state:
        _as_records(state["fit"])


def _from_version_3(state: State) -> None:
    state["design"]["drops_rows"] = False
    state["design"]["means"] = []
    state["design"]["parts"]["means"] = {"factors": [], "columns": []}
    state["census"]["incomplete_rows"] = 0
    if "fit" in state:
        covariance = state["fit"]["covariance"]
        covariance.update(cluster_df=covariance["df"], replicates=None)
        if segmentation := state["fit"]["segmentation"]:
            segmentation["entropy"] = None


_STEPS: dict[int, Callable[[State], None]] = {1: _from_version_1, 2: _from_version_2, 3: _from_version_3}

VERSION = len(_STEPS) + 1


def migrate(state: State) -> State:
    for version in range(state["version"], VERSION):
        _STEPS[version](state)
    return state
