"""The control socket's address, framing and requests.

The socket is in the abstract namespace, so it has no file. It needs neither the console's port nor
its token: each side checks the other's user ID instead. A connection carries one request. Messages
are length-prefixed JSON objects, and a failure is reported as `{"error": message}`.
"""

import json
import socket
import struct
from collections.abc import Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from edge.common.errors import UserError

_PEER_CREDENTIALS = struct.Struct("iII")


class _RequestModel(BaseModel):
    """Aliases are the keys on the wire, which a daemon of another release must also understand."""

    model_config = ConfigDict(extra="forbid", frozen=True, populate_by_name=True)


class ListModelsRequest(_RequestModel):
    """The response is `{"models": [listing, ...]}`."""

    command: Literal["list"] = Field(default="list", alias="do")


class ActivateModelRequest(_RequestModel):
    """The response is `{"said": [message, ...]}`."""

    command: Literal["activate"] = Field(default="activate", alias="do")
    actor: str = Field(alias="person")
    bundle_name: str = Field(alias="name")
    product: str | None
    relearn: bool = False


class RollBackModelRequest(_RequestModel):
    """The response is `{"said": [message, ...]}`."""

    command: Literal["rollback"] = Field(default="rollback", alias="do")
    actor: str = Field(alias="person")
    product: str | None


class RecordRequest(_RequestModel):
    """The response is a stream, which `edge.control.frame_stream` defines."""

    command: Literal["record"] = Field(default="record", alias="do")
    camera_name: str | None = Field(alias="camera")
    """None selects the first camera."""


ControlRequest = Annotated[
    ListModelsRequest | ActivateModelRequest | RollBackModelRequest | RecordRequest,
    Field(discriminator="command"),
]


def get_socket_address(data_dir: Path) -> str:
    """Return the address of the directory's daemon. Every path to it gives the same address."""
    directory_stat = data_dir.stat()
    return f"\0edge-inspect-{directory_stat.st_dev}-{directory_stat.st_ino}"


def get_peer_uid(unix_socket: socket.socket) -> int:
    credentials = unix_socket.getsockopt(
        socket.SOL_SOCKET, socket.SO_PEERCRED, _PEER_CREDENTIALS.size
    )
    _pid, uid, _gid = _PEER_CREDENTIALS.unpack(credentials)
    return int(uid)


def send_request(connection: Connection, request: ControlRequest) -> None:
    send_message(connection, request.model_dump(by_alias=True))


def send_message(connection: Connection, message: Mapping[str, object]) -> None:
    connection.send_bytes(json.dumps(message).encode())


def receive_bytes(connection: Connection) -> bytes:
    try:
        return connection.recv_bytes()
    except (EOFError, OSError) as error:
        raise UserError("the daemon stopped before the command finished: see its log") from error


def receive_message(connection: Connection) -> dict[str, Any]:
    """Return the next message. Raise `UserError` if it reports a failure, or if none arrives."""
    message: dict[str, Any] = json.loads(receive_bytes(connection))
    if "error" in message:
        raise UserError(message["error"])
    return message
