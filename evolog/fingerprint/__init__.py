"""Digests that tell one version of an objective from another."""
