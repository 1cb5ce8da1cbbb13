"""What an exact resume depends on, besides the log."""

import platform
from functools import cache
from importlib.metadata import version

import numpy as np


@cache
def environment() -> dict[str, str]:
    """The versions and the platform that compute proposals here."""
    return {
        **{package: version(package) for package in ("evolog", "numpy", "scipy")},
        "python": platform.python_version(),
        "platform": f"{platform.system()} {platform.machine()}",
        # numpy's exp and log, and BLAS, round their last digit by which of these they can use.
        "processor": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found") or ["plain"]),
    }
