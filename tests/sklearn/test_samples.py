"""Taking rows and columns from each kind of data."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from evolog.objectives.samples import columns_of, length, rows_of

GRID = np.arange(12).reshape(4, 3)
FRAME = pd.DataFrame(GRID, index=[9, 7, 5, 3], columns=[*"abc"])
TABLES = {
    "array": (GRID, np.asarray),
    "sparse": (sparse.csr_array(GRID), lambda x: x.toarray()),
    "pandas": (FRAME, np.asarray),
    "arrow": (pa.Table.from_pandas(FRAME, preserve_index=False), lambda x: x.to_pandas().values),
}
PICKS = [[0, 2], np.array([0, 2]), np.array([True, False, True, False])]


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("which", PICKS, ids=["list", "positions", "mask"])
def test_a_table_keeps_its_kind(kind, which):
    table, plain = TABLES[kind]
    part = columns_of(rows_of(table, which), which[:3])
    assert type(part) is type(table)
    assert plain(part).tolist() == [[0, 2], [6, 8]]


@pytest.mark.parametrize("kind", [list, tuple, np.array, pd.Series, pa.array, pd.Categorical])
@pytest.mark.parametrize("which", PICKS, ids=["list", "positions", "mask"])
def test_labels_are_taken_by_position(kind, which):
    labels = kind([*"wxyz"])
    assert length(labels) == 4
    assert [*map(str, rows_of(labels, which))] == ["w", "y"]
