"""What a person's past choices say about their next ones."""

from collections.abc import Mapping

import numpy as np

from logitchoice._typing import Array, Data, Labelled, Values
from logitchoice.data.sample import Sample
from logitchoice.exceptions import DataError, counted, listing, shown, warn
from logitchoice.likelihoods.block import Block
from logitchoice.likelihoods.population import Population
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.posteriors import posteriors_of
from logitchoice.postestimation.prediction import best, choices, labelled, meaning, row_values


def _known_units(history: Sample, sample: Sample) -> Array:
    """For each case, the number of its person in the estimation data, or -1."""
    if history.roles.panel is not None and sample.units is None:
        raise DataError(
            f"conditional=True needs the column {shown(history.roles.panel)}, to know whose cases these are."
        )
    people = sample.unit_index()
    known = history.unit_index().get_indexer(people)
    if len(known) and (known < 0).all():
        raise DataError(f"None of these people is in the estimation data: {listing(people)}. Use conditional=False.")
    if (known < 0).any():
        warn(
            f"{counted((known < 0).sum(), 'id')} not in the estimation data ({listing(people[known < 0])}): their "
            "predictions are the population's."
        )
    if sample.units is None:
        return known
    return known[sample.units]


def _cases_by_person(sample: Sample, units: Array) -> dict[int, list[tuple[Block, Array]]]:
    """For each person, the blocks that hold their cases, and where in each those are."""
    cases: dict[int, list[tuple[Block, Array]]] = {}
    for block in sample.blocks:
        owners = units[block.cases]
        order = np.argsort(owners, kind="stable")
        people, starts = np.unique(owners[order], return_index=True)
        for person, members in zip(people.tolist(), np.split(order, starts[1:]), strict=True):
            cases.setdefault(person, []).append((block, members))
    return cases


def _conditional_values(fit: Fit, sample: Sample, utility: bool) -> Array:
    """Probabilities, or utilities, for each input row, averaged over its person's posterior."""
    posteriors = posteriors_of(fit)
    population = fit.population
    units = _known_units(fit.data.sample, sample)

    # People with no history get the population's values.
    strangers = sample.with_blocks([block for block in sample.blocks if (units[block.cases] < 0).any()])
    if utility:
        values = row_values(strangers, population.utilities)
    else:
        values = row_values(strangers, population.probabilities, 0.0)

    cases = _cases_by_person(sample, units)
    for person, vectors, weights in posteriors.of(np.unique(units[units >= 0])):
        for block, members in cases[person]:
            own = block.take(members)
            rivals = tuple(Population(rival.kernel, rival.vectors, weights=weights) for rival in population.rivals)
            personal = Population(population.kernel, vectors, weights=weights, rivals=rivals)
            values[own.rows] = personal.utilities(own) if utility else personal.probabilities(own)
    return values


def predict(fit: Fit, data: Data | None, which: str, columns: Mapping[str, Values]) -> Labelled:
    """Predictions that are conditional on each person's choices in the estimation data."""
    which = meaning(which)
    fit.data.require_local_rows()
    sample = fit.data.prediction_sample(data, columns)
    values = _conditional_values(fit, sample, utility=which == "utility")
    if which == "variance":
        values = values * (1 - values)
    if which != "choice":
        return labelled(sample, values)
    return choices(sample, row_values(sample, lambda block: best(values[block.rows]), 0.0))
