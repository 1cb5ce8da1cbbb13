"""What a program says: its reports, its result, and its last words."""

import asyncio
import json
import re
import reprlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from evolog.engine.outcome import MAX_RESULT_BYTES

REPORT = re.compile(rb"^[ \t]*EVOLOG_REPORT[ \t]+(\d{1,18})[ \t]+(\S+)[ \t\r]*$", re.MULTILINE)
LONGEST_REPORT = 200
ASSIGNMENT = re.compile(r"^[ \t]*([^\s=]+)[ \t]*=[ \t]*(\S+)", re.MULTILINE)
ENDING_BYTES = 4_000

Result = float | dict[str, Any]


class NoResult(Exception):
    """The text says why, to follow the program's name."""


class Reports:
    """Picks lines such as `EVOLOG_REPORT 3 0.25` from a stream, and passes them to the loop."""

    def __init__(self, report: Callable[[int, float], None]) -> None:
        self._report, self._loop, self._rest = report, asyncio.get_running_loop(), b""

    def take(self, data: bytes) -> None:
        """Read on, on any thread."""
        lines, _, rest = (self._rest + data).rpartition(b"\n")
        self._rest = rest if len(rest) < LONGEST_REPORT else b"..."
        for step, value in REPORT.findall(lines) if b"EVOLOG_REPORT" in lines else ():
            with suppress(ValueError, RuntimeError):  # it is no number, or the loop has closed
                self._loop.call_soon_threadsafe(self._report, int(step), float(value))


def printed_result(output: bytes) -> Result:
    """The result in the last line of standard output."""
    output = REPORT.sub(b"", output).rstrip()
    start = max(output.rfind(b"\n"), output.rfind(b"\r")) + 1  # a progress bar ends lines with \r
    line = output[start:].decode(errors="replace").strip()
    if (result := _parsed(line)) is None:
        printed = f"ended its output with {reprlib.repr(line)}" if line else "printed nothing"
        raise NoResult(f"{printed}. Its last line must be a number or a JSON object")
    return result


def written_result(folder: Path, name: str) -> Result:
    """The result in a file: a number, a JSON object, or lines such as `gain = 1.5e1`."""
    file = folder / name
    try:
        if file.stat().st_size > MAX_RESULT_BYTES:
            raise NoResult(
                f"wrote over {MAX_RESULT_BYTES:,} bytes to {name}. Write just the result"
            )
        text = file.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise NoResult(f"left no {name} in the trial's folder ({error.strerror})") from None
    if (result := _parsed(text)) is not None:
        return result
    named = {key: _parsed(value) for key, value in ASSIGNMENT.findall(text)}
    if not (metrics := {key: x for key, x in named.items() if isinstance(x, float)}):
        raise NoResult(
            f"wrote {reprlib.repr(text)} to {name}. That must hold a number, a JSON object, or "
            "lines such as loss = 0.25"
        )
    return metrics


def endings(output: bytes, errors: bytes) -> str:
    """The end of each stream, for an error."""
    texts = {
        name: data[-ENDING_BYTES:].decode(errors="replace").replace("\r\n", "\n").strip()
        for name, data in (("output", output), ("error", errors))
    }
    return "".join(f"\nIts standard {name} ended:\n{text}" for name, text in texts.items() if text)


def _parsed(text: str) -> Result | None:
    try:
        result: Result = json.loads(text) if text[:1] == "{" else float(text)
    except (ValueError, RecursionError):
        return None
    return result
