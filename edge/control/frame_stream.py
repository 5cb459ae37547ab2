"""Both sides of the stream that carries a camera's frames from the daemon to `record`.

The first message is the recording header. Each later message is one of these:

- `{"shape": [rows, columns]}`, followed by a message of raw 8-bit pixels;
- a loss entry or a coil entry, as in the recording index;
- `{}`, a heartbeat while the camera delivers nothing;
- `{"ended": true}`, when the source has ended.
"""

from collections.abc import Iterable, Iterator
from multiprocessing.connection import Connection

import numpy as np

from edge.capture.recording import CoilEntry, LossEntry
from edge.capture.recording_writer import RecordingItem
from edge.config.recording_header import RecordingHeader
from edge.control.protocol import receive_bytes, receive_message, send_message


def send_frame_stream(
    connection: Connection, header: RecordingHeader, items: Iterable[RecordingItem | None]
) -> None:
    """Send the header and every item. None is sent as a heartbeat."""
    send_message(connection, header.model_dump())
    for item in items:
        if item is None:
            send_message(connection, {})
        elif isinstance(item, LossEntry | CoilEntry):
            send_message(connection, item.model_dump())
        elif len(item):
            send_message(connection, {"shape": item.shape})
            connection.send_bytes(item.tobytes())
    send_message(connection, {"ended": True})


def receive_stream_header(connection: Connection) -> RecordingHeader:
    return RecordingHeader.model_validate(receive_message(connection))


def receive_stream_items(connection: Connection) -> Iterator[RecordingItem | None]:
    """Yield the items that follow the header, with None for each heartbeat."""
    while "ended" not in (message := receive_message(connection)):
        if "shape" in message:
            yield np.frombuffer(receive_bytes(connection), np.uint8).reshape(message["shape"])
        elif "lost" in message:
            yield LossEntry.model_validate(message)
        elif message:
            yield CoilEntry.model_validate(message)
        else:
            yield None
