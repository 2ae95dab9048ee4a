"""What a model keeps when its rows are gone, and how it is saved, pickled and restored."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from logitchoice.data.learning import estimation_sample
from logitchoice.data.sources import LocalSource
from logitchoice.formula.columns import only_columns
from logitchoice.likelihoods import null
from logitchoice.models.data import ModelData
from logitchoice.partitions import InMemory
from logitchoice.postestimation import matching
from logitchoice.results import covariances
from logitchoice.storage import files, schema

M = TypeVar("M", bound="StorableModel")

_BASELINES = ("llnull", "llzero", "fingerprint")

# What a pickle holds beside the formula's own objects, under keys that no Python name can take.
_SUBCLASS, _ATTRIBUTES, _SUBSET, _PARTIAL = "<subclass>", "<attributes>", "<subset>", "<partial>"


class StorableModel(ModelData):
    """The storage side of `ChoiceModel`."""

    def __init_subclass__(cls) -> None:
        files.MODELS.setdefault(cls.__name__, cls)

    @cached_property
    def _llnull(self) -> float:
        return null.constants_only_loglike(self._blocks) if self._is_labelled else np.nan

    @cached_property
    def _llzero(self) -> float:
        return null.equal_shares_loglike(self._blocks)

    @cached_property
    def _fingerprint(self) -> dict[str, Any]:
        return matching.fingerprint(self)

    @classmethod
    def _package_class(cls) -> Any:
        return next(kind for kind in cls.__mro__ if kind.__module__.startswith("logitchoice."))

    def _state(self) -> dict[str, Any]:
        design = self._design
        if not self._is_labelled and design.roles.outside is None and not self._closed:
            design = replace(design, alternatives=(), base=0)  # They are ids of the user's rows.
        return {
            "model": self._package_class().__name__,
            "design": schema.dump_design(design),
            "census": schema.dump_census(self._census),
            "settings": self._settings,
            "baselines": {name: getattr(self, f"_{name}") for name in _BASELINES},
        }

    @classmethod
    def _restore(cls, state: Mapping[str, Any], frame: pd.DataFrame | None, objects: Mapping[str, Any]) -> Any:
        design, census = schema.load_design(state["design"], objects), schema.load_census(state["census"])
        model = object.__new__(objects.get(_SUBCLASS, cls))
        model.__dict__.update(objects.get(_ATTRIBUTES, {}))
        design = replace(design, rows_per_case=census.rows_per_case if model._sparse else None)
        source, samples = None, None
        if frame is not None:
            rows = objects.get(_SUBSET)
            source = LocalSource(frame, rows, is_whole=_PARTIAL not in objects)
            samples = InMemory(estimation_sample(design, census, frame if rows is None else frame.iloc[rows]))
        model._attach(design, census, state["settings"], source, samples)
        model.__dict__.update({f"_{name}": state["baselines"][name] for name in _BASELINES})
        return model._results(*schema.load_fit(state["fit"])) if "fit" in state else model

    def _without_rows(self: M) -> M:
        model = self._with_samples(None)
        model.__dict__.update({f"_{name}": getattr(self, f"_{name}") for name in _BASELINES})
        return model

    def _pickled_subclass(self) -> dict[str, Any]:
        """A user's own class, and the attributes that it added."""
        ours = self._package_class()
        if type(self) is ours:
            return {}
        rebuilt = vars(ours._restore(self._state(), None, schema.own_objects(self._design)))
        added = {name: value for name, value in vars(self).items() if name not in rebuilt and not hasattr(ours, name)}
        return {_SUBCLASS: type(self), _ATTRIBUTES: added}

    def _pickled_rows(self, cov_kwds: Mapping[str, Any]) -> tuple[pd.DataFrame | None, dict[str, Any]]:
        """The columns that the model and its covariance use. Only a survey needs the rows beyond a subset."""
        source = self._source
        if not self._has_local_rows or not isinstance(source, LocalSource):
            return None, {}
        frame = self._sample.table.frame
        names = [cov_kwds[key] for key in covariances.COLUMN_OPTIONS if cov_kwds.get(key) is not None]
        if names:
            frame = only_columns(source.frame, [*frame.columns, *names])
        if source.rows is None:
            return frame, {} if source.is_whole else {_PARTIAL: True}
        if names and covariances.is_survey(cov_kwds):
            return frame, {_SUBSET: source.rows}
        return frame.iloc[source.rows] if names else frame, {_PARTIAL: True}

    def _reduced(self, state: Mapping[str, Any]) -> tuple[Any, ...]:
        frame, rows = self._pickled_rows(state["fit"]["covariance"]["options"] if "fit" in state else {})
        restore, (text, frame, objects) = files.reduced(state, frame, schema.own_objects(self._design))
        return restore, (text, frame, {**objects, **rows, **self._pickled_subclass()})

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced(self._state())
