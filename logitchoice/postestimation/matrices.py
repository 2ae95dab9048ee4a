"""Predicting from a design matrix, where the model would otherwise apply its formula to a frame."""

from dataclasses import replace

import numpy as np
import pandas as pd

from logitchoice._typing import Data
from logitchoice.data.arrays import exog_frame
from logitchoice.data.dataset import Dataset
from logitchoice.data.design import Design
from logitchoice.data.sources import is_dask
from logitchoice.exceptions import DataError, LogitChoiceError, listing
from logitchoice.formula.encoder import DesignColumn, Encoder
from logitchoice.formula.factors import Factor


def _as_of_arrays(design: Design, names: list[str]) -> Design:
    """The design that reads each of its columns as it stands."""
    factors = {name: Factor(name, (name,), bare=True, width=1) for name in names}
    columns = tuple(DesignColumn(name, name, ((name, 0),)) for name in names)
    parts = {**design.parts, "individual": Encoder(factors, columns)}
    return replace(design, formula=None, parts=parts, case_level=tuple(names), rows_per_case=None, states={})


def _named(matrix: Data, names: list[str]) -> pd.DataFrame:
    """The matrix with these names: by label where it has them all, and otherwise by position."""
    if isinstance(matrix, pd.Series) and len(names) > 1:
        matrix = matrix.to_frame().T
    frame = exog_frame(matrix, names)
    if set(names) <= set(frame.columns):
        return frame
    is_misplaced = [given in names and given != name for given, name in zip(frame.columns, names, strict=False)]
    if frame.shape[1] != len(names) or any(is_misplaced):
        raise DataError(f"The design matrix must have the model's {len(names)} columns: {listing(names)}.")
    return frame.set_axis(names, axis=1)


def to_predict(
    dataset: Dataset, data: Data | None, exog: Data | None, transform: bool | None
) -> tuple[Dataset, Data | None]:
    """What to predict from, and the data set that can read it. With None, only a plain array is not transformed."""
    if data is not None and exog is not None:
        raise TypeError("exog is another name for data. Give one of them.")
    data = data if exog is None else exog
    if transform is None:
        transform = not (isinstance(data, np.ndarray | list) and np.asarray(data).dtype.kind in "biuf")
    design = dataset.design
    if transform or data is None or design.formula is None:
        return dataset, data
    if design.roles.long or design.parts["scale"].columns or design.parts["membership"].columns or is_dask(data):
        raise LogitChoiceError(
            "A design matrix (transform=False) is for Logit and MNL with no scale=, in memory. Pass a DataFrame with "
            "the formula's variables."
        )
    names = [column.name for column in design.parts["individual"].columns]
    return replace(dataset, design=_as_of_arrays(design, names)), _named(data, names)
