"""Parsing Python's syntax while other threads do."""

import ast
import warnings
from contextlib import suppress
from typing import Any

ATTEMPTS = 50
FILE = "<evolog>"


def parse(text: str, mode: str = "exec") -> Any:
    """`ast.parse` with no warnings about the text."""
    # `catch_warnings` would silence other threads too, and could undo their filters.
    warnings.filterwarnings("ignore", module=FILE)
    for _ in range(ATTEMPTS - 1):
        with suppress(SystemError):  # Python 3.11's, if another thread parses during a collection
            return ast.parse(text, FILE, mode)
    return ast.parse(text, FILE, mode)
