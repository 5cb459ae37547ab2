"""The state of a connection to the plant."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LinkStatus:
    """The state of one plant link, such as Modbus or MQTT. `detail` says why it is down."""

    name: str
    is_connected: bool = False
    detail: str = ""
