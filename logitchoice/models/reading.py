"""How a model comes by its data: from a formula or from arrays, in memory or on Dask."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import patsy

from logitchoice._typing import Data
from logitchoice.data.arrays import from_arrays
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.data.distributed import DaskSource, with_ids_as_columns
from logitchoice.data.learning import Learned
from logitchoice.data.outcomes import Outcome
from logitchoice.data.sources import LocalSource, Source, is_dask
from logitchoice.data.specification import specify, subset_rows
from logitchoice.exceptions import DataError, one_or_many
from logitchoice.formula.columns import as_frame
from logitchoice.formula.parsing import Formula

Options = Mapping[str, Any]  # by the names in a signature

_ROW_OPTIONS = ("case", "alt", "panel", "available", "weights", "freq_weights", "trials", "offset", "scale")


def caller_environment(eval_env: int | patsy.EvalEnvironment, depth: int = 1) -> patsy.EvalEnvironment:
    """The names visible to the user, whose call of a `public` function is ``depth`` of our frames above this one."""
    if eval_env == -1:
        return patsy.EvalEnvironment([])
    # This function and the wrapper of a public call are frames too.
    return patsy.EvalEnvironment.capture(eval_env or 0, reference=depth + 2)


def _dask_source(data: Data, options: Options) -> DaskSource:
    if options.get("subset") is not None or any(hasattr(options.get(name), "shape") for name in _ROW_OPTIONS):
        raise DataError(
            "With a Dask DataFrame, options must name columns, and subset is not supported: filter it first; or in a "
            "survey, give those rows a weight of zero, which keeps their PSUs in the design."
        )
    return DaskSource(with_ids_as_columns(data, [options.get("panel"), *one_or_many(options.get("case"))]))


@dataclass(frozen=True)
class Reading:
    """Data that are checked, and whose design is learned. How they are encoded depends on the pieces."""

    source: Source
    learned: Learned

    @classmethod
    def from_formula(cls, outcome: Outcome, options: Options, namespace: Mapping[str, object]) -> "Reading":
        return cls._of(outcome, options["formula"], options["data"], options, namespace)

    @classmethod
    def from_arrays(cls, outcome: Outcome, options: Options) -> "Reading":
        formula, frame = from_arrays(options["endog"], options["exog"], outcome.is_multinomial)
        return cls._of(outcome, formula, frame, options, {})

    @classmethod
    def _of(
        cls, outcome: Outcome, formula: str | Formula, data: Data, options: Options, namespace: Mapping[str, object]
    ) -> "Reading":
        source: Source
        if is_dask(data):
            source = on_dask = _dask_source(data, options)
            frame = on_dask.data._meta.copy()  # noqa: SLF001
        else:
            frame = as_frame(data, kept=isinstance(formula, str))  # Arrays have been copied already.
            subset = options.get("subset")
            source = LocalSource(frame, None if subset is None else subset_rows(frame, subset))
        specification = specify(formula, frame, outcome, namespace, options)
        # Draws go by each person's rank among the ids.
        return cls(source, source.learn(specification, ranked=bool(options.get("random"))))

    @property
    def design(self) -> Design:
        return self.learned.design

    def dataset(self, design: Design) -> Dataset:
        """The data, encoded as this form of the design says."""
        samples = self.source.encoded(self.learned._replace(design=design))
        return Dataset(design, self.learned.census, self.source, samples)
