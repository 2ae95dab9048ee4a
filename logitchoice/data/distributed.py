"""Data on a Dask cluster. Blocks stay on the workers; only sums, levels and ids come back."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from logitchoice._typing import Array
from logitchoice.data.design import Design
from logitchoice.data.learning import Census, Learned, encoded, estimation_sample, learn
from logitchoice.data.sample import Sample, require_pointwise
from logitchoice.data.sources import CaseLabels
from logitchoice.data.specification import Roles, Specification, named
from logitchoice.data.strata import Tally, strata_table, tally, unit_columns
from logitchoice.exceptions import DataError
from logitchoice.formula.columns import read_column
from logitchoice.formula.frames import require_columns
from logitchoice.parallel import keep_freed_memory, on_one_thread
from logitchoice.partitions import Partitions
from logitchoice.progress import tracked

T = TypeVar("T")
DaskFrame: TypeAlias = Any  # Dask is optional, so its class cannot be named.

_CODES = "<codes>"


def _bytes_held(value: object) -> int:
    """Roughly the memory of the arrays and frames in a value."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, pd.DataFrame):
        return int(value.memory_usage().sum())
    if isinstance(value, list):
        return sum(map(_bytes_held, value[:10_000]))
    if hasattr(value, "__dataclass_fields__"):
        return sum(map(_bytes_held, vars(value).values()))
    return 0


@dataclass(frozen=True)
class _Piece:
    """Tells Dask its size, so that workers know what to spill to disk."""

    content: Any

    def __sizeof__(self) -> int:
        return _bytes_held(self.content)


def _unwrapped(argument: object) -> object:
    if isinstance(argument, _Piece):
        return argument.content
    return argument


def _apply(function: Callable[..., T], *arguments: object) -> T:
    """Call a function on a worker."""
    keep_freed_memory()
    # The worker has threads of its own, one for each task.
    with on_one_thread():
        return function(*map(_unwrapped, arguments))


def _keep(function: Callable[..., object], *arguments: object) -> _Piece:
    """As `_apply`, for a result that stays on the worker."""
    return _Piece(_apply(function, *arguments))


@cache
def _dask() -> ModuleType:
    """Dask is optional, and so is imported on first use."""
    import dask

    return dask


def _task(runner: Callable[..., object], function: Callable[..., object], *arguments: object) -> Any:
    """A delayed call of ``runner(function, *arguments)``."""
    delayed = _dask().delayed(partial(runner, function), name="logitchoice", pure=False, traverse=False)
    return delayed(*arguments)


@dataclass(frozen=True)
class DaskPartitions:
    """See `Partitions`. A piece that is lost with its worker is computed again from the source."""

    pieces: Sequence[Any]

    def gather(self, function: Callable[[Any], T]) -> list[T]:
        results = _dask().compute(*(_task(_apply, function, piece) for piece in self.pieces), optimize_graph=False)
        return list(tracked(results, len(results)))

    def transform(self, function: Callable[..., Any], *each: Sequence[Any]) -> "DaskPartitions":
        tasks = (_task(_keep, function, *arguments) for arguments in zip(self.pieces, *each, strict=True))
        return DaskPartitions(_dask().persist(*tasks, optimize_graph=False))

    def fold(self, function: Callable[[T, Any], T], state: T, finish: Callable[[T], T]) -> T:
        for piece in self.pieces:
            state = _task(_apply, function, state, piece)
        return _task(_apply, finish, state).compute()


def with_ids_as_columns(data: DaskFrame, ids: Iterable[Hashable]) -> DaskFrame:
    """A collection that later edits of the user's do not reach, with its index as a column if an id names that."""
    data = data.copy()
    name = data.index.name
    if name is not None and name not in data.columns and name in list(ids):
        data[name] = data.index
    return data


def _without_index_name(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.rename_axis(index=None)


def _in_order_of(data: DaskFrame, key: Hashable) -> DaskFrame:
    """The rows sorted by a column, across partitions."""
    if not isinstance(data.dtypes[key], pd.CategoricalDtype):
        return data.sort_values(key)
    # Dask sorts no unordered categories. Their codes are in the order that a fit in memory gives them.
    data = data.copy()
    if not data[key].cat.known:
        data[key] = data[key].cat.as_known()
        if not data[key].cat.ordered:  # Their order is then an accident of the partitions.
            data[key] = data[key].cat.set_categories(data[key].cat.categories.sort_values())
    data[_CODES] = data[key].cat.codes
    return data.sort_values(_CODES).drop(columns=_CODES)


def whole_units(data: DaskFrame, roles: Roles, columns: Sequence[Hashable], ranked: bool = False) -> DaskFrame:
    """The columns wanted, shuffled so that each unit lies in one partition; if ``ranked``, in order of id."""
    require_columns(data._meta, columns)  # noqa: SLF001, RUF100
    data = data[list(dict.fromkeys(columns))]
    keys = unit_columns(roles)
    if keys and data.index.name in data.columns:
        # pandas will not sort, group or join by a name that a column and the index share.
        data = data.map_partitions(_without_index_name)
    if not keys or data.npartitions == 1:
        return data
    if ranked:
        return _in_order_of(data, keys[0])
    return data.shuffle(on=keys)


def _ranked(samples: Partitions) -> Partitions:
    """The samples, each knowing how many units come before it."""
    counts = samples.gather(lambda sample: sample.n_units)
    first_ranks = (np.cumsum(counts) - counts).tolist()
    return samples.transform(lambda sample, rank: replace(sample, first_rank=rank), first_ranks)


def _labels(what: str, name: Hashable, sample: Sample) -> tuple[Array, pd.Index]:
    return sample.case_labels(sample.table.whole(name), what)


def _tally(roles: Roles, design: Mapping[str, Any], frame: pd.DataFrame) -> Tally:
    return tally(frame, roles, {key: read_column(frame[name], name) for key, name in design.items()})


def _require_names(columns: Mapping[str, Any]) -> None:
    if any(np.ndim(name) for name in columns.values()):
        raise DataError("With a Dask DataFrame, groups, strata and fpc must name columns.")


@dataclass
class DaskSource:
    """See `Source`."""

    data: DaskFrame
    ranked: bool = False

    def _frames(self, roles: Roles, columns: Sequence[Hashable]) -> DaskPartitions:
        return DaskPartitions(whole_units(self.data, roles, columns, self.ranked).to_delayed())

    def learn(self, specification: Specification, ranked: bool) -> Learned:
        self.ranked = ranked
        learned = learn(specification, self._frames(specification.roles, specification.columns))
        require_pointwise(learned.design.factors)
        return learned

    def _ranked_if_asked(self, samples: Partitions) -> Partitions:
        if self.ranked:
            return _ranked(samples)
        return samples

    def encoded(self, learned: Learned) -> Partitions:
        return self._ranked_if_asked(encoded(learned))

    def with_labels(
        self, design: Design, census: Census, samples: Partitions, wanted: Mapping[str, Any]
    ) -> tuple[Partitions, dict[str, CaseLabels]]:
        _require_names(wanted)
        used = design.needs(self.data.columns, outcome=True, weights=True).columns
        names = list(wanted.values())
        if not set(names) <= set(used):
            # The samples hold only the columns that the model uses, so they are built again with these.
            build = partial(estimation_sample, design, census, kept=names)
            samples = self._ranked_if_asked(self._frames(design.roles, [*used, *names]).transform(build))
        return samples, {what: partial(_labels, what, name) for what, name in wanted.items()}

    def strata(self, roles: Roles, samples: Partitions, design: Mapping[str, Any]) -> pd.DataFrame:
        _require_names(design)
        frames = self._frames(roles, [*design.values(), *unit_columns(roles), *named(roles.freq_weights)])
        return strata_table(frames.gather(partial(_tally, roles, design)))


def _beside_ids(
    function: Callable[[pd.DataFrame], pd.Series], ids: Sequence[Hashable], frame: pd.DataFrame
) -> pd.DataFrame:
    """The columns of ids, and the function's values in one more."""
    values = function(frame)
    table = frame[ids].copy()
    name = values.name
    while name in ids:
        name = f"{name}_"
    table[name] = values.array
    return table


def map_cases(data: DaskFrame, design: Design, function: Callable[[pd.DataFrame], Any]) -> DaskFrame:
    """A lazy collection of a function's values on frames of whole cases, with the rows' own index labels.

    Long data are shuffled, and their labels may repeat from partition to partition, so the values come beside the ids.
    """
    data = with_ids_as_columns(data, named(design.roles.panel, *design.roles.case))
    needs = design.needs(data.columns, outcome=False, weights=False)
    roles = needs.roles
    if roles.long:
        # Alternatives without labels are known by their attributes.
        ids = needs.columns if roles.alt is None else [*roles.keys, roles.alt]
        function = partial(_beside_ids, function, ids)
    else:
        # Each row is a whole case, so nothing has to be shuffled.
        roles = replace(roles, panel=None)
    frames = whole_units(data, roles, needs.columns or list(data.columns[:1]))
    meta = function(frames._meta)  # noqa: SLF001, RUF100
    return frames.map_partitions(partial(_apply, function), meta=meta)
