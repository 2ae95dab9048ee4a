"""Part-worths, and the importance of each attribute, which is their range."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from logitchoice._typing import Array, At, Data, Label, Labels
from logitchoice.exceptions import LogitChoiceError, listing, require_known, require_option
from logitchoice.postestimation.conjoint.attributes import Attribute, LevelsOf, Study
from logitchoice.postestimation.conjoint.utilities import averaged_over, level_slopes, tastes_at
from logitchoice.postestimation.derived import Derived, stacked_index
from logitchoice.postestimation.fit import Fit
from logitchoice.postestimation.inference import proportion_interval
from logitchoice.postestimation.scenarios import Setting, cell_facts, settings
from logitchoice.postestimation.tastes import Estimates
from logitchoice.postestimation.utility_slopes import companions
from logitchoice.report.pieces import MEAN

NORMALIZATIONS = ("centered", "base")


@dataclass(frozen=True)
class _Request:
    """The attributes that are asked for, and the settings of the other columns."""

    study: Study
    names: list[Label]
    settings: Sequence[Setting]
    cells: pd.Index | None

    @classmethod
    def of(
        cls, fit: Fit, variables: Labels | None, values: LevelsOf | None, at: At | None, data: Data | None
    ) -> "_Request":
        design = fit.design
        if values is not None and not isinstance(values, Mapping):
            raise LogitChoiceError(f"values must be a dictionary such as {{'price': [1, 2, 3]}}, not {values!r}.")
        study = Study(fit, data, values or {})
        names = study.names(variables)
        require_known("attribute in values", values or (), names)
        combinations, cells = settings(design, at)
        interacting = {other for name in names for other in companions(design, name)}
        interacting.update(design.variables("means"))
        if idle := [name for name in combinations[0] if name not in interacting]:
            raise LogitChoiceError(
                f"at sets {listing(idle)}, which interacts with none of these attributes, and so would change nothing. "
                "To choose an attribute's own levels, use values=."
            )
        return cls(study, names, combinations, cells)

    @property
    def outcomes(self) -> list[int]:
        """Those that have utilities of their own, where there is one row per case and more than two outcomes."""
        design = self.study.fit.design
        if design.roles.long or design.roles.outcome.is_binary:
            return []
        return [alt for alt in range(len(design.alternatives)) if alt != design.base]

    @property
    def columns(self) -> pd.Index | None:
        fit = self.study.fit
        if not self.outcomes:
            return fit.tastes.segments
        return pd.Index([fit.design.alternatives[alt] for alt in self.outcomes], name="alternative")

    def utilities(self, slopes: Array, setting: Setting) -> Estimates:
        """(rows, columns) mean utilities, and their root."""
        fit = self.study.fit
        count = len(slopes)
        if self.outcomes:
            owners = np.array([coefficient.alternative for coefficient in fit.design.coefficients])
            slopes = (slopes[:, None, :] * (owners == np.array(self.outcomes)[:, None])).reshape(-1, len(owners))
        values, root = tastes_at(self.study, setting).mean_slopes(slopes)
        return Estimates(values.reshape(count, -1), root.reshape(count, len(values) // count, root.shape[1]))

    def _notes(self, attributes: list[Attribute]) -> list[str]:
        fit = self.study.fit
        notes = []
        for attribute in attributes:
            if others := averaged_over(fit.design, attribute.name, self.settings[0]):
                notes.append(f"Those of {attribute.name} are averaged over {', '.join(map(str, others))}.")
        if fit.problem.heterogeneity.mixing.dimensions:
            notes.append("Based on the population's mean coefficients.")
        if traits := [str(name) for name in fit.design.variables("means") if name not in self.settings[0]]:
            notes.append(f"Those are of people with the data's mean of {', '.join(traits)}.")
        return notes

    def _facts(self) -> dict[str, str]:
        design = self.study.fit.design
        facts = {}
        if self.outcomes:
            facts["Base alternative"] = str(design.alternatives[design.base])
        return facts | cell_facts(self.settings, self.cells)

    def derived(
        self, title: str, found: list[Estimates], rows: pd.Index, attributes: list[Attribute], notes: list[str]
    ) -> Derived:
        """``found`` has the estimates at each setting."""
        values = np.concatenate([each.values.reshape(-1) for each in found])
        root = np.concatenate([each.root.reshape(each.values.size, -1) for each in found])
        if self.cells is not None:
            rows = stacked_index(self.cells, rows)
        derived = self.study.fit.derived(title, values, root, rows, self.columns, [*notes, *self._notes(attributes)])
        return replace(derived, facts={**self._facts(), **derived.facts})


def part_worths(
    fit: Fit, normalization: str, variables: Labels | None, values: LevelsOf | None, at: At | None, data: Data | None
) -> Derived:
    """Each level's utility, less the mean of its attribute's levels, or less the base's."""
    require_option("normalization", normalization, NORMALIZATIONS)
    request = _Request.of(fit, variables, values, at, data)
    study = request.study
    attributes = []
    numbers = []
    for name in request.names:
        if attribute := study.with_levels(name):
            attributes.append(attribute)
        else:
            numbers.append(name)
    # Numbers are shown where they are named, or are all that there is.
    if variables is not None or not attributes:
        known = {attribute.name: attribute for attribute in attributes}
        attributes = [known.get(name) or study.number_to_show(name) for name in request.names]
        numbers = []

    found = []
    for setting in request.settings:
        slopes = [level_slopes(study, attribute, setting) for attribute in attributes]
        if normalization == "centered":
            slopes = [each - each.mean(axis=0) for each in slopes]
        found.append(request.utilities(np.vstack(slopes), setting))

    labels = [(str(attribute.name), level.text) for attribute in attributes for level in attribute.levels]
    rows = pd.MultiIndex.from_tuples(labels, names=["attribute", "level"])
    changes = [
        f"{level.text} vs {MEAN if normalization == 'centered' else attribute.levels[attribute.base].text}"
        for attribute in attributes
        for level in attribute.levels
    ]
    notes = []
    if numbers:
        notes.append(f"Numeric, and not shown: {', '.join(map(str, numbers))}.")
    if fit.design.variables("scale"):
        notes.append("They are those of a case whose scale terms are at their means.")
    return request.derived("Part-worths", found, rows, attributes, notes).with_changes(changes, len(found))


def _range(utilities: Estimates) -> Estimates:
    """The best level's utility less the worst's, in each column."""
    values, root = utilities
    columns = np.arange(values.shape[1])
    best, worst = values.argmax(axis=0), values.argmin(axis=0)
    return Estimates(values[best, columns] - values[worst, columns], root[best, columns] - root[worst, columns])


def _shares_of_total(ranges: list[Estimates]) -> Estimates:
    values = np.array([each.values for each in ranges])
    root = np.array([each.root for each in ranges])
    total = values.sum(axis=0)
    total[total == 0] = np.nan
    shares = values / total
    return Estimates(shares, (root - shares[..., None] * root.sum(axis=0)) / total[:, None])


def importance(
    fit: Fit, variables: Labels | None, values: LevelsOf | None, at: At | None, data: Data | None
) -> Derived:
    """Each attribute's range of utility, as a share of the sum of the ranges."""
    request = _Request.of(fit, variables, values, at, data)
    study = request.study
    attributes = [study.with_levels(name) or study.number_to_span(name) for name in request.names]
    starts = np.cumsum([len(attribute.levels) for attribute in attributes])[:-1]
    found = []
    for setting in request.settings:
        slopes = [level_slopes(study, attribute, setting) for attribute in attributes]
        worths, root = request.utilities(np.vstack(slopes), setting)
        by_attribute = map(Estimates, np.split(worths, starts), np.split(root, starts))
        found.append(_shares_of_total(list(map(_range, by_attribute))))
    rows = pd.Index([str(name) for name in request.names], name="attribute")
    notes = ["Each attribute's range of utility, as a share of the sum of the ranges."]
    derived = request.derived("Attribute importance", found, rows, attributes, notes)
    spans = {each.name: np.array([level.value for level in each.levels]) for each in attributes if each.is_number}
    stated = ", ".join(f"{name} from {span.min():,.10g} to {span.max():,.10g}" for name, span in spans.items())
    return replace(
        derived,
        interval=partial(proportion_interval, derived.values, derived.errors, df=derived.df),
        is_share=True,
        z=np.full(len(derived.values), np.nan),  # A range is above zero by chance alone, so z would mislead.
        facts={"Ranges": stated, **derived.facts} if spans else derived.facts,
    )
