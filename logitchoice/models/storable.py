"""What a model keeps when its rows are gone, and how it is saved, pickled and restored."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from logitchoice.design.learning import estimation_sample
from logitchoice.design.sample import Sample
from logitchoice.design.sources import LocalSource
from logitchoice.estimation import null
from logitchoice.models.data import ModelData
from logitchoice.parallel import total
from logitchoice.partitions import InMemory
from logitchoice.storage import files, schema

M = TypeVar("M", bound="StorableModel")

_BASELINES = ("llnull", "llzero", "fingerprint")


def _id_hashes(sample: Sample) -> dict[str, int]:
    """For each column of the cases' ids, a hash that does not depend on their order."""
    index, names = sample.case_index(), [str(key) for key in sample.roles.keys] or [""]
    levels = (index.get_level_values(level) for level in range(len(names)))
    hashes = (
        pd.util.hash_pandas_object(ids if ids.dtype.kind in "if" else ids.map(str), index=False) for ids in levels
    )
    return {name: int(values.to_numpy().sum(dtype=np.uint64)) for name, values in zip(names, hashes, strict=True)}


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
    def _fingerprint(self) -> dict[str, str]:
        """Two models of the same choices in the same cases agree on every key that they share."""
        found = {f"ids {name}": f"{value % 2**64:x}" for name, value in total(self._pieces.gather(_id_hashes)).items()}
        if self._is_labelled:
            found["choices"] = " ".join(f"{count:.9g}" for count in np.sort(null.chosen_totals(self._blocks)))
        return {**found, "sets": f"{self._llzero:.9g}"}

    def _state(self) -> dict[str, Any]:
        design = self._design
        if not self._is_labelled and design.roles.outside is None and not self._closed:
            design = replace(design, alternatives=(), base=0)  # They are ids of the user's rows.
        return {
            "model": next(kind.__name__ for kind in type(self).__mro__ if kind.__module__.startswith("logitchoice.")),
            "design": schema.dump_design(design),
            "census": schema.dump_census(self._census),
            "settings": self._settings,
            "baselines": {name: getattr(self, f"_{name}") for name in _BASELINES},
        }

    @classmethod
    def _restore(cls, state: Mapping[str, Any], frame: pd.DataFrame | None, objects: Mapping[str, Any]) -> Any:
        design, census = schema.load_design(state["design"], objects), schema.load_census(state["census"])
        design = replace(design, rows_per_case=census.rows_per_case if cls._sparse else None)
        model = object.__new__(cls)
        samples = None if frame is None else InMemory(estimation_sample(design, census, frame))
        model._attach(design, census, state["settings"], None if frame is None else LocalSource(frame), samples)
        model.__dict__.update({f"_{name}": state["baselines"][name] for name in _BASELINES})
        return model._results(*schema.load_fit(state["fit"])) if "fit" in state else model

    def _without_rows(self: M) -> M:
        model = self._with_samples(None)
        model.__dict__.update({f"_{name}": getattr(self, f"_{name}") for name in _BASELINES})
        return model

    def _reduced(self, state: Mapping[str, Any]) -> tuple[Any, ...]:
        frame = self._sample.table.frame if self._has_local_rows else None
        return files.reduced(state, frame, schema.own_objects(self._design))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced(self._state())
