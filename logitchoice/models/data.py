"""How a model comes by its data: from a formula or arrays, and from new frames."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
import patsy
from statsmodels.base.model import LikelihoodModel

from logitchoice._typing import Array
from logitchoice.data.arrays import exog_frame, from_arrays
from logitchoice.data.design import Design
from logitchoice.data.distributed import DaskSource, with_ids_as_columns
from logitchoice.data.learning import Census
from logitchoice.data.sample import Sample, new_sample, with_group_sizes
from logitchoice.data.sources import CaseLabels, LocalSource, Source, is_dask
from logitchoice.data.specification import specify, subset_rows
from logitchoice.exceptions import DataError, LogitChoiceError, one_or_many, require_known, unknown
from logitchoice.formula.columns import aligned, as_frame, require_columns
from logitchoice.formula.parsing import Formula
from logitchoice.partitions import Blocks, InMemory, Partitions
from logitchoice.postestimation.prediction import row_values

M = TypeVar("M", bound="ModelData")

COMMON_OPTIONS = ("panel", "available", "weights", "freq_weights", "offset", "missing")
LONG_OPTIONS = (*COMMON_OPTIONS, "case", "alt", "base", "outside")


def caller_environment(eval_env: Any) -> patsy.EvalEnvironment:
    """The names visible to whoever called the public function that calls this."""
    return patsy.EvalEnvironment([]) if eval_env == -1 else patsy.EvalEnvironment.capture(eval_env or 0, reference=2)


class ModelData(LikelihoodModel):
    """The data side of `ChoiceModel`."""

    _layout: ClassVar[Any]
    _data_options: ClassVar[tuple[str, ...]]
    _model_options: ClassVar[tuple[str, ...]] = ("fixed",)
    _closed: ClassVar[bool] = False  # whether an alternative that the fit never saw is always refused
    _sparse: ClassVar[bool] = True  # whether the kernel takes a `SparseBlock`

    _design: Design
    _census: Census
    _settings: dict[str, Any]
    _source: Source | None
    _samples: Partitions | None

    def __init__(self, endog: Any, exog: Any, **options: Any) -> None:
        formula, frame = from_arrays(endog, exog, self._layout.is_multinomial)
        self._learn(formula, frame, {}, None, options)

    @classmethod
    def from_formula(
        cls: type[M], formula: str, data: Any, subset: Any = None, *, eval_env: Any = 0, **options: Any
    ) -> M:
        """Build the model from a formula.

        Parameters
        ----------
        formula : str
            A patsy formula. For long data it has up to three parts: ``chosen ~ generic | individual | specific``.
        data : DataFrame
            From pandas, polars, pyarrow or Dask. It is never changed.
        subset : array, optional
            A boolean mask, or index labels, of the rows to use.
        eval_env : int or patsy.EvalEnvironment
            Where to find names that are not columns: this many frames above the caller, or nowhere for -1.
        **options
            Those listed under the class. Each that describes rows names a column, or is an aligned array.
        """
        model = cls.__new__(cls)
        model._learn(formula, data, caller_environment(eval_env).namespace, subset, options)
        return model

    def _learn(self, formula: str | Formula, data: Any, namespace: Any, subset: Any, options: dict[str, Any]) -> None:
        require_known(
            f"option of {type(self).__name__}", options, (*self._data_options, *self._model_options), TypeError
        )
        settings = {name: options[name] for name in self._model_options if options.get(name) is not None}
        options = self._data_defaults(options)
        source: Source
        if is_dask(data):
            if subset is not None or any(hasattr(options.get(name), "shape") for name in self._data_options):
                raise DataError(
                    "With a Dask DataFrame, options must name columns, and subset is not supported: filter it first."
                )
            data = with_ids_as_columns(data, [options.get("panel"), *one_or_many(options.get("case"))])
            frame, source = data._meta.copy(), DaskSource(data)
        else:
            frame = as_frame(data, kept=isinstance(formula, str))  # Arrays have been copied already.
            source = LocalSource(frame, None if subset is None else subset_rows(frame, subset))
        learned = source.learn(specify(formula, frame, self._layout, namespace, options), bool(settings.get("random")))
        if not self._sparse:
            learned = learned._replace(design=replace(learned.design, rows_per_case=None))
        design, census, samples = learned.design, learned.census, source.encoded(learned)
        self._attach(design, census, settings, source, samples)

    def _data_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        return options

    def _attach(
        self,
        design: Design,
        census: Census,
        settings: dict[str, Any],
        source: Source | None,
        samples: Partitions | None,
    ) -> None:
        self._design, self._census, self._source, self._samples = design, census, source, samples
        # Given no data, the base class makes no copies and runs no decompositions.
        LikelihoodModel.__init__(self, np.zeros(1), None, hasconst=False)
        del self.endog, self.exog
        self.formula, self.data.ynames = design.formula, design.outcome_name
        self.alternatives = list(design.alternatives)
        self._settings = self._configure(**settings)

    def _configure(self, **settings: Any) -> dict[str, Any]:
        """Check the model's own options, and give them back as plain data."""
        raise NotImplementedError

    # The estimation data.

    @property
    def _pieces(self) -> Partitions:
        if self._samples is None:
            raise LogitChoiceError(
                "This needs the estimation rows, which saved results do not hold. Pass data= if the call takes it; or "
                "use pickle, which keeps the columns that were used."
            )
        return self._samples

    @property
    def _blocks(self) -> Blocks:
        return Blocks(self._pieces)

    @property
    def _has_local_rows(self) -> bool:
        return isinstance(self._samples, InMemory)

    @property
    def _sample(self) -> Sample:
        if not isinstance(pieces := self._pieces, InMemory):
            raise LogitChoiceError(
                "This is not supported on a Dask DataFrame, since it would bring the rows to this process. Pass a "
                "pandas sample as data= if the call takes it."
            )
        return pieces.piece

    def _with_samples(self: M, samples: Partitions | None) -> M:
        """The same model on other rows, with nothing remembered from these."""
        model = object.__new__(type(self))
        model._attach(self._design, self._census, copy.copy(self._settings), self._source if samples else None, samples)
        return model

    def _on(self: M, sample: Sample) -> M:
        return self if self._has_local_rows and sample is self._sample else self._with_samples(InMemory(sample))

    def _with_labels(self: M, wanted: Mapping[str, Any]) -> tuple[M, dict[str, CaseLabels]]:
        pieces = self._pieces
        assert self._source is not None
        samples, labels = self._source.with_labels(self._design, self._census, pieces, wanted)
        return self if samples is pieces else self._with_samples(samples), labels

    @cached_property
    def endog(self) -> Array:
        """The outcome of the rows used: 0/1 or shares, or for an MNL each outcome's position."""
        sample = self._sample
        values = row_values(sample, lambda block: block.outcome / (1 if block.trials is None else block.trials))
        return (values if sample.roles.long else np.arange(len(values)) @ values)[np.sort(sample.rows)]

    @cached_property
    def exog(self) -> Array:
        """The design of the rows used. In long data it has a column for each utility coefficient."""
        sample = self._sample
        values = row_values(sample, lambda block: block.expanded() if sample.roles.long else block.dense().individual)
        return values[:, np.sort(sample.rows)].T

    @cached_property
    def _mass(self) -> float:
        return float(sum(self._pieces.gather(lambda sample: sum(block.mass.sum() for block in sample.blocks))))

    @property
    def _is_labelled(self) -> bool:
        """Whether alternatives recur from case to case, and are not just ids of rows."""
        design = self._design
        return bool(design.alternatives) and bool(
            design.structure.n_features or len(design.alternatives) <= self._census.n_rows / 2
        )

    # New data.

    def _as_frame(self, data: Any, columns: Mapping[str, Any] | None = None) -> pd.DataFrame:
        design, roles = self._design, self._design.roles
        if is_dask(data):
            raise LogitChoiceError("Only predict() takes a Dask DataFrame. Pass a pandas sample of it.")
        if design.formula is None and not isinstance(data, pd.DataFrame | Mapping):
            frame = exog_frame(data, design.variables())
        else:
            frame = as_frame(data.to_frame().T.infer_objects() if isinstance(data, pd.Series) else data)
            frame = frame.rename(columns=str) if design.formula is None else frame
        known = {"case": roles.case[:1], "offset": roles.offset_columns[:1]}
        known |= {
            role: [getattr(roles, role)] for role in ("alt", "panel", "available") if getattr(roles, role) is not None
        }
        for role, values in (columns or {}).items():
            if not known.get(role):
                raise TypeError(unknown("keyword", role, ["data", "which", *(name for name in known if known[name])]))
            frame[known[role][0]] = aligned(values, frame, role)
        return frame

    def _new_sample(self, data: Any, *, outcome: bool = False, whole_units: bool = False, **options: Any) -> Sample:
        frame = self._as_frame(data, options.pop("columns", None))
        if whole_units and self._design.roles.panel is not None:
            require_columns(frame, [self._design.roles.panel], " It says which cases are one person's.")
        return new_sample(self._design, frame, outcome=outcome, closed=self._closed, **options)

    def _prediction_sample(self, data: Any, columns: Mapping[str, Any] | None = None, **options: Any) -> Sample:
        if data is not None or columns:
            return self._new_sample(self._sample.table.frame if data is None else data, columns=columns, **options)
        if not self._sample.dropped:
            return self._sample
        try:
            # Cases that add nothing to the fit can still be predicted, unless they alone hold some level.
            return self._new_sample(self._sample.table.frame)
        except LogitChoiceError:
            return self._sample

    def _weighted_sample(self, data: Any, outcome: bool) -> tuple[Sample, pd.DataFrame]:
        """A sample to average over, and the frame that it came from. Groups count by their size."""
        if data is None:
            return self._sample, self._sample.table.frame
        frame, design = self._as_frame(data), self._design
        sample = self._new_sample(frame, outcome=outcome, weights=True, labelled=True, whole_units=outcome)
        return (sample if outcome or not design.grouped else with_group_sizes(design, sample, frame)), frame
