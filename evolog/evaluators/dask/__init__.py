"""Trials on a Dask cluster. `client` runs beside the engine, and `site` on each Dask worker."""

from evolog.lazy import exports

__getattr__ = exports(__name__, Dask="evaluators.dask.client")  # as pickles of release 0.1 name it
