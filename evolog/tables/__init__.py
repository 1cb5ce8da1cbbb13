"""A run's trials as a table, and a table's or a study's rows as trials."""

from typing import TYPE_CHECKING

from evolog.api.table import COLUMNS as COLUMNS
from evolog.api.table import to_dataframe
from evolog.lazy import exports
from evolog.tables.exporting import export
from evolog.tables.exporting import writing as writing

# It needs the whole engine, and a chart that is being saved does not.
if TYPE_CHECKING:
    from evolog.tables.loading import load
else:
    __getattr__ = exports(__name__, load="tables.loading")

__all__ = ["export", "load", "to_dataframe"]
