import errno

import pytest

from edge.common.network import BindError, bind_listener, format_address


def test_bind_listener_reports_port_in_use():
    with bind_listener(("127.0.0.1", 0), "modbus.listen") as listener:
        host, port = listener.getsockname()
        with pytest.raises(BindError, match=rf"{host}:{port}.*in use.*modbus\.listen") as exc_info:
            bind_listener((host, port), "modbus.listen")
    assert exc_info.value.errno == errno.EADDRINUSE


@pytest.mark.parametrize(("host", "expected"), [("127.0.0.1", "127.0.0.1:80"), ("::1", "[::1]:80")])
def test_format_address_brackets_only_ipv6_hosts(host, expected):
    assert format_address(host, 80) == expected
