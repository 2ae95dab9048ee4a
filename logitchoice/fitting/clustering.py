"""Reading ``groups``, ``strata`` and ``fpc``: clusters of one way or two, or a survey design."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.sample import Sample
from logitchoice.data.sources import CaseLabels
from logitchoice.estimation.covariance import Clusters
from logitchoice.exceptions import DataError, LogitChoiceError, listing
from logitchoice.fitting.problem import Problem

COLUMN_OPTIONS = ("groups", "strata", "fpc")


Clustering = tuple[Problem, tuple[Clusters, ...]]  # the problem in a form that can give its clusters; and each way's


def is_survey(options: Mapping[str, object]) -> bool:
    return "strata" in options or "fpc" in options


def ways_of(groups: Any) -> list[Any]:
    """``groups`` as a list of its columns, each a name or values."""
    if isinstance(groups, list | tuple) and 0 < len(groups) <= 2:
        return list(groups)
    if hasattr(groups, "to_pandas"):
        groups = groups.to_pandas()
    if np.ndim(groups) != 2 or np.shape(groups)[1] not in (1, 2):
        return [groups]
    if isinstance(groups, pd.DataFrame):
        return [column for _, column in groups.items()]
    return list(np.transpose(groups))


def column_names(options: Mapping[str, Any]) -> list[Any]:
    """The columns of the data that the options name."""
    given = [*ways_of(options.get("groups")), options.get("strata"), options.get("fpc")]
    return [each for each in given if each is not None and np.ndim(each) == 0]


def _crossed_labels(first: CaseLabels, second: CaseLabels, sample: Sample) -> tuple[Array, pd.Index]:
    (rows, row_labels), (columns, column_labels) = first(sample), second(sample)
    codes, cells = pd.factorize(rows.astype(np.int64) * len(column_labels) + columns)
    of_rows, of_columns = np.divmod(cells, len(column_labels))
    return codes, pd.MultiIndex(levels=[row_labels, column_labels], codes=[of_rows, of_columns], verify_integrity=False)


def crossed(first: Clusters, second: Clusters) -> Clusters:
    """The cells in which two ways meet."""
    assert first.groups is not None and second.groups is not None
    return Clusters(partial(_crossed_labels, first.groups, second.groups))


def _split_people(labels: CaseLabels, sample: Sample) -> list[object]:
    """The ids of the people whose cases lie in several clusters."""
    if sample.units is None:
        return []
    codes, _ = labels(sample)
    of_unit = np.empty(sample.n_units, codes.dtype)
    of_unit[sample.units] = codes
    is_elsewhere = codes != of_unit[sample.units]
    if not is_elsewhere.any():
        return []
    return sample.unit_index()[np.unique(sample.units[is_elsewhere])].tolist()


def _require_whole_people(problem: Problem, labels: Mapping[str, CaseLabels], one_will_do: bool) -> None:
    """A person's cases are not independent, so some cluster has to hold them all."""
    panel = problem.design.roles.panel
    if panel is None:
        return
    split = {}
    for what, of_cases in labels.items():
        if people := [
            person for each in problem.data.pieces.gather(partial(_split_people, of_cases)) for person in each
        ]:
            split[what] = people
    if not split or (one_will_do and len(split) < len(labels)):
        return
    what, people = next(iter(split.items()))
    why = " Where tastes vary, a person's cases have one score between them." if problem.heterogeneity.varies else ""
    raise DataError(
        f"{what} splits {panel} {listing(people)} between clusters.{why} Cluster on the panel, or on something that "
        "contains it."
    )


def _with_labels(problem: Problem, wanted: Mapping[str, Any]) -> tuple[Problem, dict[str, CaseLabels]]:
    if not wanted:
        return problem, {}
    data, labels = problem.data.with_labels(wanted)
    return problem.on(data), labels


def _two_way(problem: Problem, ways: list[Any], options: Mapping[str, Any]) -> Clustering:
    if is_survey(options):
        raise LogitChoiceError(
            "A survey design has one column of groups, its primary sampling units. Later stages need no mention."
        )
    problem, labels = _with_labels(problem, {f"cov_kwds['groups'][{at}]": way for at, way in enumerate(ways)})
    _require_whole_people(problem, labels, one_will_do=not problem.heterogeneity.varies)
    return problem, tuple(map(Clusters, labels.values()))


def read_clustering(problem: Problem, options: Mapping[str, Any]) -> Clustering:
    """Without ``groups``, the clusters are the people of a panel, or else the cases."""
    roles = problem.design.roles
    columns = {key: options[key] for key in COLUMN_OPTIONS if key in options}
    if "groups" in columns:
        groups, *others = ways = ways_of(columns["groups"])
        if others:
            return _two_way(problem, ways, options)
        columns["groups"] = groups
        if np.ndim(groups) == 0 and groups == roles.panel:
            del columns["groups"]

    survey = None
    if is_survey(options):
        samples = problem.data.pieces
        assert problem.data.source is not None
        survey = problem.data.source.strata(roles, samples, columns)

    wanted = {f"cov_kwds[{key!r}]": values for key, values in columns.items() if key != "fpc"}
    problem, labels = _with_labels(problem, wanted)
    _require_whole_people(problem, labels, one_will_do=False)
    return problem, (Clusters(labels.get("cov_kwds['groups']"), labels.get("cov_kwds['strata']"), survey),)
