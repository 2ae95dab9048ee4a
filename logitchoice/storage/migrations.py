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


def _from_version_2(state: State) -> None:
    state["design"]["parts"]["scale"] = {"factors": [], "columns": []}


_STEPS: dict[int, Callable[[State], None]] = {1: _from_version_1, 2: _from_version_2}

VERSION = len(_STEPS) + 1


def migrate(state: State) -> State:
    for version in range(state["version"], VERSION):
        _STEPS[version](state)
    return state
