"""The client side of the control socket."""

import contextlib
import os
import socket
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from edge.common.data_directory_lock import DataDirectoryLock
from edge.common.errors import UserError
from edge.control.protocol import (
    ControlRequest,
    get_peer_uid,
    get_socket_address,
    receive_message,
    send_request,
)


@contextlib.contextmanager
def connect_to_daemon(data_dir: Path) -> Iterator[Connection | None]:
    """Connect to the daemon that uses `data_dir`. Yield None if no daemon is running.

    Raises:
        UserError: The daemon is unreachable, or runs as an unexpected user.
    """
    with socket.socket(socket.AF_UNIX) as unix_socket:
        try:
            unix_socket.connect(get_socket_address(data_dir))
        except (FileNotFoundError, ConnectionRefusedError):
            _raise_if_locked(data_dir)
        else:
            # Any user can bind an abstract address, so the client also checks the server.
            daemon_uid = get_peer_uid(unix_socket)
            if daemon_uid not in (0, os.geteuid(), data_dir.stat().st_uid):
                raise UserError(
                    f"the daemon of {data_dir} runs as another user (uid {daemon_uid}): "
                    "run this command as that user"
                )
            with Connection(unix_socket.detach()) as connection:
                yield connection
            return
    yield None


def call_daemon(data_dir: Path, request: ControlRequest) -> dict[str, Any] | None:
    """Send one request and return the response, or None if no daemon is running."""
    with connect_to_daemon(data_dir) as connection:
        if connection is None:
            return None
        send_request(connection, request)
        return receive_message(connection)


def _raise_if_locked(data_dir: Path) -> None:
    if DataDirectoryLock(data_dir).is_held():
        raise UserError(
            f"the daemon of {data_dir} does not respond: try again once it has started, "
            "from inside its container if it has one"
        )
