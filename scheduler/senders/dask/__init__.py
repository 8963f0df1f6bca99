"""Commands and handlers on a Dask cluster."""
