"""Setup shared by all command-line programs: plain log lines and single-line errors."""

import errno
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from edge.common.errors import UserError, escape_unprintable

BitDepthOption = Annotated[
    int | None,
    typer.Option(
        metavar="BITS", min=8, max=16, help="Number of significant bits in 16-bit pixels."
    ),
]


class _SingleLineFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        level_prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return level_prefix + escape_unprintable(record.message)


def create_cli_app(description: str) -> typer.Typer:
    """Create a Typer application with plain-text help and no shell completion."""
    return typer.Typer(
        help=description,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )


def run_command(app: Callable[[], object]) -> None:
    """Configure logging and run `app`.

    A `UserError` or a file error is logged as one line, without a traceback, and the process
    exits with status 1.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(_SingleLineFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package_name in ("edge", "export"):
        logging.getLogger(package_name).setLevel(logging.INFO)
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except UserError as error:
        logging.error("%s", error)
        sys.exit(1)
    except OSError as error:
        if error.filename is None and error.errno not in (errno.ENOSPC, errno.EPIPE):
            raise
        if error.errno != errno.EPIPE:  # A reader such as `head` may close the pipe early.
            path = error.filename or "the output"
            logging.error("cannot use %s (%s): check the path and its disk", path, error.strerror)
        os._exit(1)  # A normal exit would flush stdout again and report the error a second time.
