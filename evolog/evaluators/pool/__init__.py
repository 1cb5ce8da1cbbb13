"""Running users' code in processes that can be killed. Processes, Command and Dask build on it.

    engine                                  a process tree
    slots -> worker -> tree -> system  ...  serve (or a Command's program) -> its children

`system` holds the tree: by a guardian process on POSIX, and by a job object on Windows. `parcel`
pickles what a worker needs, and `channel` carries it there.
"""
