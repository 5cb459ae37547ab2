"""The timestamp format of stored and published records."""

from datetime import datetime, timezone


def format_timestamp(value: datetime) -> str:
    """Format a time as ISO 8601 in UTC, with a fixed length so that it sorts chronologically."""
    utc_time = value.astimezone(timezone.utc)
    return utc_time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def get_current_timestamp() -> str:
    return format_timestamp(datetime.now(timezone.utc))
