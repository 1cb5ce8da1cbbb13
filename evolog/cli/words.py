"""Reading a TOML file's keys and values as people type them, and saying what was expected."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, get_args, get_origin, get_type_hints

import msgspec

from evolog.errors import UsageError

Table = dict[str, Any]


def spelled(table: Table, known: Iterable[str], elsewhere: Iterable[str] = ()) -> Table:
    """The table with its keys in the letter case of `known`. Any other key is refused.

    `elsewhere` holds the keys that belong at the top of the file.
    """
    known = list(known)
    by_lower = {key.lower(): key for key in known}
    result: Table = {}
    for key, value in table.items():
        name = key if key in known else by_lower.get(key.lower())
        if name is None:
            raise UsageError(f"unknown key {key!r}. {_remedy(key.lower(), by_lower, elsewhere)}")
        if name in result:
            raise UsageError(f"the key {name!r} is there twice, in different letter case.")
        result[name] = value
    return result


def lowered(value: Any) -> Any:
    """A word in lower case, or a table with its words so. Anything else stays as it is."""
    if isinstance(value, dict):
        return {key: lowered(item) for key, item in value.items()}
    return value.strip().lower() if isinstance(value, str) else value


def check_kinds(table: Table, cls: type) -> None:
    """Refuse a value that is not of its field's type, with the words that the field is given."""
    for key, hint in get_type_hints(cls, include_extras=True).items():
        if key in table and get_origin(hint) is Annotated:
            kind, expected = get_args(hint)
            try:
                msgspec.convert(table[key], kind)
            except msgspec.ValidationError:
                raise mismatch(key, table[key], expected) from None


def mismatch(key: str, value: object, expected: str) -> UsageError:
    """The error for a value that is not what its key takes."""
    return UsageError(f"{key} = {_as_toml(value)} must be {expected}.")


def _remedy(key: str, by_lower: Mapping[str, str], elsewhere: Iterable[str]) -> str:
    if key in elsewhere:
        return "It belongs above the first [table]."
    if close := difflib.get_close_matches(key, by_lower, 1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"The keys here are: {', '.join(by_lower.values()) or 'none'}."


def _as_toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_as_toml(x)}" for key, x in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_toml, value))}]"
    return msgspec.json.encode(value).decode() if isinstance(value, str | bool) else str(value)
