"""Optional dependencies."""

from importlib.util import find_spec

from evolog.errors import UsageError


def require(extra: str, *modules: str) -> None:
    """Name the extra to install if one of `modules` is missing. Imports none of them."""
    for module in modules:
        if find_spec(module) is None:
            raise UsageError(
                f"This needs {module}, which comes with evolog's {extra!r} extra. "
                f'In a clone of evolog, run: pip install ".[{extra}]"'
            )
