"""Exports that are imported on first use, so that nobody waits for a library they don't need."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any


def exports(package: str | None, **modules: str) -> Callable[[str], Any]:
    """A module `__getattr__` that finds submodules, and each name in its module of evolog."""

    def find(name: str) -> Any:
        if name in modules:
            return getattr(import_module(f"evolog.{modules[name]}"), name)
        is_public = name.isidentifier() and not name.startswith("_")
        if package and is_public and find_spec(f"{package}.{name}"):
            return import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
