"""Listening TCP sockets."""

import errno
import os
import socket

from edge.common.errors import UserError


class BindError(UserError):
    """An address cannot be bound. `errno` is the error number from the operating system."""

    def __init__(self, message: str, error_number: int) -> None:
        super().__init__(message)
        self.errno = error_number


def format_address(host: str, port: int) -> str:
    """Return `HOST:PORT`, with an IPv6 host in square brackets."""
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def bind_listener(address: tuple[str, int], setting_name: str) -> socket.socket:
    """Create a listening TCP socket.

    Args:
        address: An IPv4 or IPv6 address and a port. Port 0 selects a free port.
        setting_name: The config key or option that sets the address, for the error message.

    Raises:
        BindError: The address cannot be bound.
    """
    host, port = address
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        error_number = error.errno or 0
        raise BindError(
            f"cannot listen on {format_address(host, port)} ({os.strerror(error_number)}): "
            f"{_get_bind_advice(error_number, setting_name)}",
            error_number,
        ) from error


def _get_bind_advice(error_number: int, setting_name: str) -> str:
    if error_number == errno.EADDRINUSE:
        return f"stop the program that is using that port, or change {setting_name}"
    if error_number == errno.EACCES:
        return f"run as the service or with sudo, or set {setting_name} to a port above 1023"
    return (
        f"set {setting_name} to one of this appliance's addresses, which `ip -brief address` lists"
    )
