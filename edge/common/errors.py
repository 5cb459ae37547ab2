"""The exception that is shown to users, and helpers that build its messages."""

import difflib
from collections.abc import Iterable

from pydantic import ValidationError


class UserError(Exception):
    """An error that the user can fix. The message is one line that names the cause and the fix."""


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return the end of a message about an unknown `value`: the closest choice, or all choices."""
    valid_choices = list(choices)
    if close_matches := difflib.get_close_matches(value, valid_choices, n=1):
        return f"did you mean {close_matches[0]!r}?"
    return f"the choices are {', '.join(valid_choices)}"


def format_validation_error(error: ValidationError) -> str:
    """Format the first validation failure as `key.path: reason`.

    The invalid value is omitted because it may be a secret. List items are numbered from 1, and
    the number of a first item is omitted.
    """
    first_error = error.errors()[0]
    path_parts = (
        f".{part}" if isinstance(part, str) else f" #{part + 1}" for part in first_error["loc"]
    )
    key_path = "".join(path_parts).replace(" #1.", ".").removesuffix(" #1").lstrip(".")
    reason = first_error["msg"].removeprefix("Value error, ")
    return f"{key_path}: {reason}" if key_path else reason


def escape_unprintable(text: str) -> str:
    """Escape control characters, so that untrusted text is safe to print or store on one line."""
    if text.isprintable():
        return text
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in text
    )
