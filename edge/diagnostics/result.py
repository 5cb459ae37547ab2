"""The result of one diagnostic check."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from edge.common.errors import UserError

CheckOutcome = Literal["ok", "note", "to do", "FAIL"]


class CheckResult(NamedTuple):
    """One line of the report. `subject` is the component or camera that was checked."""

    outcome: CheckOutcome
    subject: str
    detail: str


def run_check(subject: str, results: Iterator[CheckResult]) -> Iterator[CheckResult]:
    """Yield a check's results, and convert an error to a failure so that later checks still run."""
    try:
        yield from results
    except UserError as error:
        yield CheckResult("FAIL", subject, str(error))
    except OSError as error:
        yield CheckResult(
            "FAIL",
            subject,
            f"cannot use {error.filename} ({error.strerror}): "
            "check the path, its owner and its disk",
        )
