"""What is kept of a model or a fit: a state of plain data, and in a pickle also rows and the user's own objects."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import pandas as pd

from logitchoice.data.dataset import Baselines, Dataset
from logitchoice.data.design import Design
from logitchoice.data.learning import estimation_sample
from logitchoice.data.sources import LocalSource
from logitchoice.fitting import clustering
from logitchoice.fitting.problem import Problem
from logitchoice.formula.columns import only_columns
from logitchoice.partitions import InMemory
from logitchoice.storage import schema
from logitchoice.storage.fits import Estimated, dump_fit, load_fit

State = dict[str, Any]

# What a pickle holds beside the formula's own objects, under keys that no Python name can take.
_SUBCLASS = "<subclass>"
_ATTRIBUTES = "<attributes>"
_SUBSET = "<subset>"
_PARTIAL = "<partial>"


@dataclass(frozen=True)
class Identity:
    """A model's class.

    Attributes
    ----------
    preset
        The name of the package's class that it is, or derives from.
    subclass, attributes
        A user's own class, and the attributes that it added.
    has_own_pieces
        Whether the preset alone would be another model.
    """

    preset: str
    subclass: type | None = None
    attributes: Mapping[str, object] = field(default_factory=dict)
    has_own_pieces: bool = False


class Storable(Protocol):
    """What storage asks of a model."""

    problem: Problem

    @property
    def identity(self) -> Identity: ...


def state_of(model: Storable, estimated: Estimated | None) -> State:
    data, design = model.problem.data, model.problem.design
    if not data.is_labelled and design.roles.outside is None and not data.closed:
        design = replace(design, alternatives=(), base=0)  # They are ids of the user's rows.
    state = {
        "model": model.identity.preset,
        "design": schema.dump_design(design),
        "census": schema.dump_census(data.census),
        "settings": model.problem.settings,
        "baselines": data.baselines._asdict(),
    }
    return state if estimated is None else {**state, "fit": dump_fit(estimated)}


def _rows_to_pickle(data: Dataset, cov_kwds: Mapping[str, Any]) -> tuple[pd.DataFrame | None, dict[str, Any]]:
    """The columns that the model and its covariance use. Only a survey needs the rows beyond a subset."""
    source = data.source
    if not data.has_local_rows or not isinstance(source, LocalSource):
        return None, {}
    used = data.sample.table.frame
    # A pickle of version 0.1 did not keep them.
    names = [name for name in clustering.column_names(cov_kwds) if name in source.frame.columns]
    partial = {} if source.rows is None and source.is_whole else {_PARTIAL: True}
    if not names:
        return used, partial
    frame = only_columns(source.frame, [*used.columns, *names])
    if source.rows is None:
        return frame, partial
    if clustering.is_survey(cov_kwds):
        return frame, {_SUBSET: source.rows}
    return frame.iloc[source.rows], partial


def beside_state(model: Storable, state: State) -> tuple[pd.DataFrame | None, dict[str, Any]]:
    """The rest of a pickle: the rows, and what only Python can hold."""
    cov_kwds = state["fit"]["covariance"]["options"] if "fit" in state else {}
    frame, objects = _rows_to_pickle(model.problem.data, cov_kwds)
    identity = model.identity
    if identity.subclass:
        objects |= {_SUBCLASS: identity.subclass, _ATTRIBUTES: identity.attributes}
    return frame, objects


class Stored:
    """A file or a pickle, read. A model class makes a model or results of it."""

    def __init__(self, state: State, frame: pd.DataFrame | None, objects: Mapping[str, Any]) -> None:
        self.identity = Identity(state["model"], objects.get(_SUBCLASS), objects.get(_ATTRIBUTES, {}))
        self.census = schema.load_census(state["census"])
        self.design = replace(schema.load_design(state["design"], objects), rows_per_case=self.census.rows_per_case)
        self.settings: dict[str, Any] = state["settings"]
        self.estimated = load_fit(state["fit"]) if "fit" in state else None
        self._baselines = Baselines(**state["baselines"])
        self._source = None if frame is None else LocalSource(frame, objects.get(_SUBSET), _PARTIAL not in objects)

    def dataset(self, design: Design) -> Dataset:
        """Its data, with any rows encoded as this form of its design says."""
        source, samples = self._source, None
        if source is not None:
            frame = source.frame if source.rows is None else source.frame.iloc[source.rows]
            samples = InMemory(estimation_sample(design, self.census, frame))
        return Dataset(design, self.census, source, samples, stored=self._baselines)
