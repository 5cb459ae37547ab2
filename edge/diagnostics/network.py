"""Checks of the listening ports, the MQTT broker and a running daemon."""

import errno
import http.client
import json
import ssl
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from edge.common.network import BindError, bind_listener
from edge.config import Address, ConsoleConfig, MqttConfig
from edge.diagnostics.result import CheckResult
from edge.plant.mqtt.adapter import check_broker_connection

_HTTP_TIMEOUT_S = 5
_MAX_RESPONSE_BYTES = 1 << 16
_LOOPBACK_BY_WILDCARD_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def check_port(section_name: str, address: Address, has_running_daemon: bool) -> CheckResult:
    """Check that the `listen` address of a config section can be bound."""
    try:
        bind_listener(address, f"{section_name}.listen").close()
    except BindError as error:
        if has_running_daemon and error.errno == errno.EADDRINUSE:
            return CheckResult("ok", section_name, f"{address} is in use, as the daemon is running")
        return CheckResult("FAIL", section_name, str(error))
    return CheckResult("ok", section_name, f"can listen on {address}")


def check_broker(config: MqttConfig) -> Iterator[CheckResult]:
    """Check that the MQTT broker accepts the configured credentials."""
    check_broker_connection(config)
    host, port = config.address
    yield CheckResult("ok", "mqtt", f"the broker at {host}, port {port}, accepts the login")


def check_daemon_health(config: ConsoleConfig) -> Iterator[CheckResult]:
    """Report the state and the problems that the running daemon returns from `/healthz`."""
    host, port = config.listen
    host = _LOOPBACK_BY_WILDCARD_HOST.get(host, host)
    viewer_tokens = (user.token for user in config.users if "view" in user.rights)
    token = config.token or next(viewer_tokens, None)
    headers = {"Authorization": f"Bearer {token.get_secret_value()}".encode()} if token else {}
    try:
        with closing(_create_http_connection(host, port, config.certificate)) as connection:
            connection.request("GET", "/healthz", headers=headers)
            response = connection.getresponse()
            health = json.loads(response.read(_MAX_RESPONSE_BYTES))
        summary = ": ".join(filter(None, (health["state"], health.get("reason"))))
    except (OSError, http.client.HTTPException, ValueError, LookupError, TypeError):
        yield CheckResult(
            "FAIL",
            "daemon",
            f"the daemon does not respond at {config.listen}: "
            "if it is starting, try again; if the config has changed, restart it",
        )
    else:
        yield CheckResult("ok" if response.status == 200 else "FAIL", "daemon", summary)
        for problem in health.get("problems", ()):
            yield CheckResult("FAIL", "daemon", problem)


def _create_http_connection(
    host: str, port: int, certificate_path: Path | None
) -> http.client.HTTPConnection:
    if not certificate_path:
        return http.client.HTTPConnection(host, port, timeout=_HTTP_TIMEOUT_S)
    # Trust the appliance's own certificate, regardless of its issuer and its host names.
    ssl_context = ssl.create_default_context(cafile=certificate_path)
    ssl_context.check_hostname = False
    ssl_context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    return http.client.HTTPSConnection(host, port, timeout=_HTTP_TIMEOUT_S, context=ssl_context)
