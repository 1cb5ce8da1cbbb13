"""The engine. docs/architecture.md follows one trial through it.

The modules at this level are its protocols: what a strategy, an evaluator and an objective see.
"""
