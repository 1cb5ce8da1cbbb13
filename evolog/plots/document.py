"""HTML pages that hold all they need, and may load nothing from elsewhere."""

import json
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from html import escape
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

from evolog.extras import require

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; connect-src 'self';
  script-src 'nonce-{nonce}' 'unsafe-eval'; style-src 'unsafe-inline'; img-src 'self' data:;
  form-action 'none'; base-uri 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
{body}
<script type="application/json" id="data">{data}</script>
<script type="module" nonce="{nonce}">{vega}</script>
<script type="module" nonce="{nonce}">{script}</script>
</html>
"""


def page(title: str, body: str, script: str, data: Any, style: str = "") -> str:
    """A page whose script has `data`, and `draw` from draw.js. Only `title` and `data` may hold
    users' text."""
    return _PAGE.format(
        title=escape(title),
        style=asset("plots", "draw.css") + style,
        body=body,
        data=json.dumps(data, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c"),
        nonce=secrets.token_urlsafe(),
        vega=vega(),
        script=asset("plots", "draw.js") + script,
    )


def of_chart(title: str, spec: dict[str, Any]) -> str:
    """The page of one chart."""
    body = '<figure style="max-width: 960px; margin: 16px auto; padding: 0 12px"></figure>'
    return page(title, body, 'draw(document.querySelector("figure"), data);', spec)


def asset(package: str, name: str) -> str:
    """The text of a file that ships with one of evolog's packages."""
    return files(f"evolog.{package}").joinpath(name).read_text(encoding="utf-8")


@cache
def vega() -> str:
    """Vega, Vega-Lite and Vega-Embed as one script.

    It takes seconds to make, during which no other thread runs. So the user's cache keeps it.
    """
    require("plots", "vl_convert")
    import vl_convert

    name = f"vega-{version('vl-convert-python')}.js"
    with suppress(OSError, RuntimeError, ValueError):
        return (_cache() / name).read_bytes().decode()
    script: str = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # its stub is wrong
    with suppress(OSError, RuntimeError):  # as with a read-only home, or none
        _keep(script, _cache() / name)
    return script


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "evolog")


def _keep(script: str, file: Path) -> None:
    """The file appears whole or not at all."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        with Path(folder, file.name).open("wb") as draft:
            draft.write(script.encode())
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(file)
