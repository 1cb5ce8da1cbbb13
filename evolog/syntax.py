"""Parsing Python's syntax while other threads do."""

import ast
from contextlib import suppress
from typing import Any

ATTEMPTS = 50


def parse(text: str, mode: str = "exec") -> Any:
    """`ast.parse`, which on Python 3.11 fails if another thread parses during a collection."""
    for _ in range(ATTEMPTS - 1):
        with suppress(SystemError):
            return ast.parse(text, mode=mode)
    return ast.parse(text, mode=mode)
