"""Running users' code in processes that can be killed. Processes, Command and Dask build on it.

    engine                           its own session
    slots -> worker -> tree  ......  guardian -> serve (or a Command's program) -> its children

`parcel` pickles what a worker needs, and `channel` carries it there.
"""
