"""The console's listening socket and its server thread."""

import socket
import ssl
import threading

import uvicorn

from edge.application.application import Application
from edge.common.errors import UserError
from edge.common.network import bind_listener
from edge.config import ConsoleConfig
from edge.console.app import create_app
from edge.console.auth import AccessControlMiddleware
from edge.console.refusal_journal import RefusalJournalMiddleware

MAX_CONNECTIONS = 256
_STALLED_CLIENT_TIMEOUT_S = 60
_MAX_UNSENT_BYTES = 128 << 10


class ConsoleServer:
    """Serves the console with uvicorn on a background thread.

    The constructor binds the port, so that a port conflict stops the daemon before it stores
    anything.

    Attributes:
        url: The console's address, with the port that was actually bound.
    """

    def __init__(self, config: ConsoleConfig) -> None:
        self._config = config
        _check_certificate(config)
        self._listener = bind_listener(config.listen, "--listen or console.listen")
        _set_socket_options(self._listener)
        scheme = "https" if config.certificate else "http"
        bound_address = config.listen._replace(port=self._listener.getsockname()[1])
        self.url = f"{scheme}://{bound_address}/"
        self._shutdown_event = threading.Event()
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

    def start(self, application: Application) -> None:
        app = AccessControlMiddleware(create_app(application, self._shutdown_event), self._config)
        server = uvicorn.Server(
            uvicorn.Config(
                RefusalJournalMiddleware(app, application.commands.journal),
                lifespan="off",
                ws="none",
                log_config=None,
                # Shutdown disconnects a stalled viewer, which uvicorn would log as an error.
                log_level="critical",
                access_log=False,
                server_header=False,
                timeout_graceful_shutdown=1,
                limit_concurrency=MAX_CONNECTIONS,
                ssl_certfile=self._config.certificate,
                ssl_keyfile=self._config.key,
            )
        )
        thread = threading.Thread(
            target=server.run, args=([self._listener],), name="console", daemon=True
        )
        thread.start()
        self._running = server, thread

    def close(self) -> None:
        self._shutdown_event.set()
        if self._running:
            server, thread = self._running
            server.should_exit = True
            thread.join()
        self._listener.close()


def _check_certificate(config: ConsoleConfig) -> None:
    """Load the certificate now, because uvicorn would fail unnoticed on its own thread."""
    if not config.certificate:
        return
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(config.certificate, config.key, password="")
    except OSError as error:
        raise UserError(
            f"cannot use console.certificate and console.key ({error.strerror}): give a matching "
            "pair of PEM files, with no passphrase, that the daemon's user can read"
        ) from error


def _set_socket_options(listener: socket.socket) -> None:
    """Set the TCP options that accepted connections inherit."""
    # asyncio does not set this on a socket that it is given, and each response would wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    # The kernel would otherwise queue megabytes of outdated frames for a slow viewer.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _MAX_UNSENT_BYTES)
    # A viewer that has stopped reading, or is unreachable, must release its connection.
    timeout_ms = _STALLED_CLIENT_TIMEOUT_S * 1000
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, timeout_ms)
