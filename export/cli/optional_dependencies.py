"""Explains which extra to install when a command's optional dependency is missing."""

from collections.abc import Iterator
from contextlib import contextmanager

from edge.common.errors import UserError


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import in this context to a `UserError` that names the pip extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"this command needs {error.name}: in the project directory, "
            f"run pip install '.[{extra}]'"
        ) from error
