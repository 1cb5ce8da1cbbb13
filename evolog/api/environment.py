"""What an exact resume depends on, besides the log."""

import platform
from functools import cache
from importlib.metadata import version


@cache
def environment() -> dict[str, str]:
    """The versions and the platform that compute proposals here."""
    return {
        **{package: version(package) for package in ("evolog", "numpy", "scipy")},
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
    }
