"""The three pages, each put together from the files in web/."""

from collections.abc import Iterable
from typing import Any

from evolog.api.summary import printable
from evolog.plots import document
from evolog.plots.chart import THEME

_COMMON = ("dom", "address", "parts")
_OF_A_RUN = (*_COMMON, "head", "charts", "filters", "table", "trial")


def live(name: str, steers: bool, is_listed: bool) -> str:
    """A run's page, which asks the server. If it `is_listed`, it leads back to its folder's."""
    scripts = (*_OF_A_RUN, "server", "steering", "live")
    return _page(name, "run", scripts, {"steers": steers, "isListed": is_listed})


def report(name: str, report: dict[str, Any]) -> str:
    """A run's page, which holds its own data."""
    return _page(name, "run", (*_OF_A_RUN, "report"), {"report": report})


def folder(name: str) -> str:
    """The list of a folder's runs."""
    return _page(name, "folder", (*_COMMON, "server", "folder"), {})


def _page(name: str, body: str, scripts: Iterable[str], data: dict[str, Any]) -> str:
    """The scripts become one module, so each may use what the others declare."""
    name, script = printable(name), "".join(_asset(f"{script}.js") for script in scripts)
    style = "".join(_asset(f"{part}.css") for part in ("page", "table", "panels"))
    return document.page(
        f"{name} - evolog",
        _asset(f"{body}.html"),
        script,
        {"name": name, "theme": THEME, **data},
        style,
    )


def _asset(name: str) -> str:
    return document.asset("dashboard", f"web/{name}")
