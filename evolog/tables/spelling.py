"""Values as the text in a cell: what people and spreadsheets write, and what `export` does."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from evolog.api.table import GAP
from evolog.errors import UsageError
from evolog.space.choice import read_label

FORMULA_STARTS = ("=", "+", "-", "@")
VOTERS = 1000
"""How many cells decide on a table's decimal mark."""
MOST_DIGITS = 300
"""A longer whole number would overflow the floats that it is compared with."""

_WORDS = {"true": True, "false": False}
_NUMBERS = {
    mark: re.compile(
        rf"(?P<sign>[+-]?)(?P<whole>\d*|[1-9]\d{{0,2}}(?:[{other} '\u2019]\d{{3}})+)"
        rf"(?:[{mark}](?P<part>\d*))?(?P<power>[eE][+-]?\d{{1,4}})?(?P<percent> ?%)?"
    )
    for mark, other in (".,", ",.")
}


def folded(name: str) -> str:
    """A name without the differences that typing makes: of case, spaces, dashes and underscores."""
    return " ".join(re.split(r"[\s_-]+", unicodedata.normalize("NFKC", name).casefold())).strip()


def number(text: str, mark: str | None) -> int | float | None:
    """The number in a cell, or None. With no decimal mark, it must not depend on one."""
    if mark is None:
        point, comma = number(text, "."), number(text, ",")
        if None not in (point, comma) and str(point) != str(comma):
            raise UsageError(
                f"{text!r} may be {point} or {comma}. Give the decimal mark: --decimal . or "
                '--decimal , (in Python, decimal=",").'
            )
        return comma if point is None else point
    if "_" not in text and (mark == "." or "." not in text):
        try:
            is_whole = len(text) < MOST_DIGITS and text.strip().lstrip("+-").isdecimal()
            return int(text) if is_whole else float(text.replace(mark, "."))
        except ValueError:
            pass
    return _formatted(unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-"), mark)


def decimal_mark(cells: Iterable[str], usual: str | None) -> str | None:
    """The mark with which more cells are numbers. If none tells, the usual one or None."""
    marked = ((x, number(x, "."), number(x, ",")) for x in cells if "." in x or "," in x)
    numbers = (found for found in marked if found[1:] != (None, None))
    votes = Counter[str]()
    for text, point, comma in numbers:
        if point is None or comma is None:
            votes["." if comma is None else ","] += 1
        elif "," in text:
            usual = None
        if votes.total() == VOTERS:
            break
    return max(".,", key=votes.__getitem__) if votes else usual


def unquoted(cell: str) -> str:
    """The text in a cell, without the quotes or the guard against formulas that `spelled` adds."""
    text = cell.strip()
    if not text.startswith(("'", '"')):
        return text
    if text[-1] == text[0] and type(quoted := read_label(text)) is str and quoted != text:
        return quoted
    return text[1:] if text[0] == "'" and text[1:].startswith(FORMULA_STARTS) else text


def value(cell: str, mark: str | None) -> Any:
    """What a cell holds: a number, other data as Python writes it, text, or GAP."""
    if (found := number(cell, mark)) is not None:
        return found
    if not (text := cell.strip()):
        return GAP
    if text.startswith(("[", "(", "{", "b'", 'b"')) or text == "None":
        data = read_label(text, nan=True)
        return data if isinstance(data, list | tuple | dict | bytes | None) else text
    return _WORDS.get(text.lower(), unquoted(text))


def spelled(text: str, is_read: Callable[[str], bool], guards: bool) -> str:
    """A cell that gives this text back: the text itself if it `is_read` so, and else its repr.

    If it `guards`, neither a spreadsheet nor a terminal will act on the cell.
    """
    cell = f"'{text}" if guards and text.lstrip().startswith(FORMULA_STARTS) else text
    is_safe = not guards or text.replace("\n", "").isprintable()
    return cell if text and is_safe and is_read(cell) else repr(text)


def _formatted(text: str, mark: str) -> int | float | None:
    """A number with thousands separators or a percent sign."""
    match = _NUMBERS[mark].fullmatch(text)
    if not match or not (match["whole"] or match["part"]):
        return None
    whole, part, power = re.sub(r"\D", "", match["whole"]), match["part"], match["power"]
    if part is None and not (power or match["percent"]) and len(whole) < MOST_DIGITS:
        return int(match["sign"] + whole)
    exact = Decimal(f"{match['sign']}{whole}.{part or 0}{power or ''}")
    return float(exact / 100 if match["percent"] else exact)
