"""A survey's strata, counted on every row of the data: also those that a fit leaves out."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.specification import Roles, named
from logitchoice.exceptions import DataError, listing
from logitchoice.formula.columns import Column, read_column


class Tally(NamedTuple):
    """What one partition knows of a design."""

    psus: pd.DataFrame  # stratum and count; and psu, if PSUs are named and so may recur in other partitions
    fpc: pd.DataFrame  # the distinct pairs of stratum and fpc


def unit_columns(roles: Roles) -> list[Hashable]:
    """The columns that tell one independent unit from another. There are none where each row is one."""
    if roles.panel is None:
        return roles.keys
    return [roles.panel]


def _known(*columns: Column) -> Array:
    """The rows in which none of the columns is missing."""
    known = np.ones(len(columns[0].values), bool)
    for column in columns:
        if column.missing is not None:
            known &= ~column.missing
    return np.flatnonzero(known)


def _distinct(columns: Sequence[Column]) -> Array:
    """One row for each complete combination of the columns' values."""
    rows = _known(*columns)
    combinations = pd.DataFrame(dict(enumerate(column.values[rows] for column in columns)))
    return rows[~combinations.duplicated().to_numpy()]


def _labels(column: Column, rows: Array) -> pd.Index:
    codes, labels = column.take(rows).factorized()
    return labels.take(codes)


def _named_psus(strata: Column, groups: Column) -> pd.DataFrame:
    """A row for each PSU of each stratum."""
    rows = _distinct([strata, groups])
    return pd.DataFrame({"stratum": _labels(strata, rows), "psu": _labels(groups, rows), "count": 1.0})


def _counted_units(frame: pd.DataFrame, roles: Roles, strata: Column) -> pd.DataFrame:
    """A row for each stratum, where every unit is a PSU, and counts as often as its frequency weight says."""
    ids = [read_column(frame[name], name) for name in unit_columns(roles)]
    repeats = [read_column(frame[name], name) for name in named(roles.freq_weights)]
    rows = _distinct([strata, *ids, *repeats]) if ids else _known(strata, *repeats)
    counts: Array | float = 1.0
    if repeats:
        counts = repeats[0].take(rows).numbers(roles.freq_weights, "freq_weights")
    units = pd.DataFrame({"stratum": _labels(strata, rows), "count": counts})
    return units.groupby("stratum", as_index=False, sort=False).sum()


def tally(frame: pd.DataFrame, roles: Roles, design: Mapping[str, Column]) -> Tally:
    """``design`` has the columns given for ``groups``, ``strata`` and ``fpc``. The frame holds whole units."""
    strata = design.get("strata", Column("number", np.zeros(len(frame), int)))
    psus = _named_psus(strata, design["groups"]) if "groups" in design else _counted_units(frame, roles, strata)
    fpc = design.get("fpc", Column("number", np.zeros(len(frame))))
    rows = _distinct([strata, fpc])
    pairs = pd.DataFrame({"stratum": _labels(strata, rows), "fpc": fpc.take(rows).numbers("fpc", "fpc")})
    return Tally(psus, pairs)


def _stacked(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    # An empty partition's labels have no true dtype, and could turn the others' into floats.
    return pd.concat([frame for frame in frames if len(frame)] or frames[:1])


def _sampling_fractions(sampled: pd.Series, given: pd.DataFrame) -> pd.Series:
    """Each stratum's sampling fraction, from an fpc that holds either that or the population's number of PSUs."""
    given = given.drop_duplicates()
    varying = given.stratum[given.stratum.duplicated()].unique()
    if len(varying):
        raise DataError(f"fpc varies within the strata {listing(varying)}. It needs one value in each.")
    fpc = given.set_index("stratum").fpc.reindex(sampled.index)
    if (fpc < 0).any():
        raise DataError("fpc cannot be negative. Give each stratum's number of PSUs in the population.")
    if not (fpc > 1).any():
        return fpc  # These are the fractions themselves, as in R and Stata.
    short = sampled.index[fpc < sampled]
    if len(short):
        raise DataError(
            f"fpc is below the number of PSUs sampled in the strata {listing(short)}. Give each stratum's number of "
            "PSUs in the population; or give every stratum's sampling fraction."
        )
    return sampled / fpc


def strata_table(tallies: Sequence[Tally]) -> pd.DataFrame:
    """By stratum: the PSUs ``sampled``, and the ``fraction`` of the population's that they are; 0 without an fpc."""
    psus = _stacked([each.psus for each in tallies])
    if "psu" in psus:
        psus = psus.drop_duplicates()
    sampled = psus.groupby("stratum", observed=True)["count"].sum()
    fraction = _sampling_fractions(sampled, _stacked([each.fpc for each in tallies]))
    return pd.DataFrame({"sampled": sampled, "fraction": fraction})
