"""The recording format: a directory of lossless frames, and an index of frames, losses and coils.

The index is JSON Lines, so an interrupted recording is valid up to its last complete line. Its
first line is a `RecordingHeader`. The field names of these models are the stored keys.
"""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt, TypeAdapter, ValidationError

from edge.config.recording_header import (
    INDEX_FILENAME,
    RecordingHeader,
    build_invalid_line_error,
    is_recording,
    read_recording_header,
)
from edge.domain.frames import FrameLoss
from edge.domain.line_signal import PrintableName

__all__ = [
    "INDEX_FILENAME",
    "CoilEntry",
    "FrameEntry",
    "LossEntry",
    "RecordingEntry",
    "RecordingHeader",
    "is_recording",
    "read_recording_index",
]


class FrameEntry(BaseModel):
    """A frame: the name of its file, and its row count."""

    frame: str = Field(pattern=r"^\w+\.png$")
    rows: PositiveInt


class LossEntry(BaseModel):
    """Frames that were lost at this position."""

    lost: FrameLoss


class CoilEntry(BaseModel):
    """The head of a coil."""

    coil: PrintableName
    product: PrintableName | None = None


RecordingEntry = FrameEntry | LossEntry | CoilEntry
_ENTRY_ADAPTER: TypeAdapter[RecordingEntry] = TypeAdapter(RecordingEntry)


def read_recording_index(directory: Path) -> tuple[RecordingHeader, Iterator[RecordingEntry]]:
    """Return a recording's header, and an iterator that parses its entries lazily.

    Raises:
        UserError: A line is invalid, or the recording has a newer format.
    """
    header = read_recording_header(directory)
    index_path = directory / INDEX_FILENAME
    _, *entry_lines = index_path.read_text("utf-8-sig", errors="replace").split("\n")
    return header, _parse_entries(index_path, entry_lines)


def _parse_entries(index_path: Path, entry_lines: list[str]) -> Iterator[RecordingEntry]:
    last_line_number = len(entry_lines) + 1
    for line_number, line in enumerate(entry_lines, start=2):
        try:
            if line.strip():
                yield _ENTRY_ADAPTER.validate_json(line)
        except ValidationError as error:
            if line_number < last_line_number:  # A power loss may truncate the last line.
                raise build_invalid_line_error(index_path, line_number, error) from error
