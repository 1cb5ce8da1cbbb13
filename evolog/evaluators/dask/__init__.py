"""Trials on a Dask cluster. `client` runs beside the engine, and `site` on each Dask worker."""
