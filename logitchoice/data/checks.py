"""Checks that ids are whole, and that what describes a case or a unit has one value in it."""

from collections.abc import Hashable

import numpy as np

from logitchoice._typing import Array
from logitchoice.data.cases import Cases, Needs
from logitchoice.data.specification import Roles, named
from logitchoice.exceptions import DataError, counted, listing, shown
from logitchoice.formula.columns import Table


def check_ids(table: Table, roles: Roles, live: Array) -> None:
    """Refuse ids that are missing, or held as floats too narrow to tell them apart."""
    ids = named(*roles.case, roles.alt, roles.panel)
    for name in ids:
        table.whole(name).require_exact_ids(shown(name))
    for name, mask in table.missing(ids).items():
        lacking = mask & live
        if lacking.any():
            raise DataError(
                f"The id {shown(name)} is missing in {counted(lacking.sum(), 'row')}, at index "
                f"{listing(table.frame.index[lacking])}. Fill it in, or drop those rows."
            )


def check_constancy(cases: Cases, needs: Needs) -> None:
    """Refuse a column that describes a whole case, and differs between its rows."""
    roles = needs.roles
    for role, name in (("weights", roles.weights), ("freq_weights", roles.freq_weights), ("trials", roles.trials)):
        if name is not None:
            cases.refuse(
                cases.varies(name), f"{shown(name)} ({role}) varies", "Give every row of a case the same value."
            )
    for name in needs.scale_variables:
        cases.refuse(
            cases.varies(name, skip_outside=True),
            f"{shown(name)} (scale) varies between alternatives",
            "The scale multiplies all the utilities of a case, so its columns need one value in each case.",
        )
    for name in needs.case_variables:
        cases.refuse(
            cases.varies(name, skip_outside=True),
            f"{shown(name)} varies between alternatives",
            "Part 2 of a formula, membership and means are for traits of the chooser. An attribute of the "
            "alternatives goes in part 1, or in part 3 for one coefficient each.",
        )


def check_weights(cases: Cases) -> None:
    """Refuse weights that are impossible, or that differ within a unit of a panel."""
    for role, name in (("weights", cases.roles.weights), ("freq_weights", cases.roles.freq_weights)):
        if name is not None:
            cases.amounts(name, role)  # Reading them refuses any that is negative or not finite.
            refuse_varying_in_unit(cases, name, role)


def refuse_varying_in_unit(cases: Cases, name: Hashable, role: str) -> None:
    """Refuse a column that differs between the cases of one unit of a panel."""
    units = cases.units()
    if units is None or not len(units):
        return
    row_of_unit = np.empty(units.max() + 1, np.intp)
    row_of_unit[units] = cases.first
    differs = cases.table.whole(name).differs(cases.first, row_of_unit[units])
    if differs.any():
        people = cases.table.frame[cases.roles.panel].iloc[cases.first[differs]].unique()
        raise DataError(
            f"{shown(name)} ({role}) varies within {shown(cases.roles.panel)} {listing(people)}. It must have one "
            "value for each unit of the panel."
        )
