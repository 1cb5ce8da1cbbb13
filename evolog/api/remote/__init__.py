"""The caller's side of a run that this process doesn't hold: what `connect` is made of.

A `connection` sends each command through a transport (see `messaging`), and sends it again if the
reply is lost. For a file the transport is `local`, which calls the holder if there is one. If not,
a `visitor` takes the file for a moment and runs a session of its own, which is why this lies above
`session` and `messaging` below it. `reading` keeps the connection's copy of the run's state.
"""
