"""A run over HTTP: its server, and the workers and connections that reach it. See docs/service.md.

Only `server`, `application` and `guard` need the `serve` extra.
"""
