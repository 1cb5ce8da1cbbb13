"""`evolog worker`: evaluating a served run's trials with this process's own copy of the objective.

`work` fills the slots, `bench` evaluates, `triage` decides whose fault a failure is, `holdings`
keeps the leases alive, and `link` talks to the server whether or not that is up just now.
"""
