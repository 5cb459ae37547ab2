"""Rejection of data that was written by a newer release."""

from edge.common.errors import UserError


def check_format_version(
    version: int, max_version: int, subject: object, *, advice: str = "upgrade Edge Inspect"
) -> None:
    """Raise a `UserError` if `version` is greater than `max_version`.

    Args:
        version: The format version that the data declares.
        max_version: The newest format version that this release reads.
        subject: The path or description of the data, which starts the error message.
        advice: The fix, which ends the error message.
    """
    if version > max_version:
        raise UserError(
            f"{subject} has format {version}, from a newer release; "
            f"this release reads up to format {max_version}: {advice}"
        )
