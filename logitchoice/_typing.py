"""Type aliases shared by every layer."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


class ArrowTable(Protocol):
    """A table of polars or pyarrow."""

    def to_pandas(self) -> pd.DataFrame: ...


class DaskFrame(Protocol):
    """A Dask DataFrame."""

    def __dask_graph__(self) -> object: ...


# What users pass.
Label: TypeAlias = Hashable  # of a column, an alternative or a level
Labels: TypeAlias = Label | Sequence[Label]
Values: TypeAlias = ArrayLike | pd.Series | pd.DataFrame
ColumnOrValues: TypeAlias = Label | Values  # the name of a column, or a value for each row
By: TypeAlias = ColumnOrValues | Labels | None  # what to group cases by
Data: TypeAlias = pd.DataFrame | ArrowTable | DaskFrame | Mapping[str, Values] | Array
Params: TypeAlias = Values | Mapping[str, float]
Hypothesis: TypeAlias = str | Sequence[str] | Mapping[str, float] | Values | tuple[Values, Values]
At: TypeAlias = Mapping[Any, object]  # a value, or a list of them, for each of some columns
Seed: TypeAlias = int | np.random.Generator | None

# What they get back: one figure for each row, or one for each row and outcome.
Labelled: TypeAlias = pd.Series | pd.DataFrame
