"""The plant adapter for Modbus TCP."""

import logging

from edge.application.application import Application
from edge.common.logging import RateLimitedLogger
from edge.common.network import bind_listener
from edge.config import ModbusConfig
from edge.domain.link_status import LinkStatus
from edge.plant.modbus.link_monitor import LinkMonitor
from edge.plant.modbus.request_handler import ModbusRequestHandler
from edge.plant.modbus.server import ModbusServer

log = logging.getLogger(__name__)


class ModbusAdapter:
    """Serves the register map on `modbus.listen`. It implements `PlantAdapter`."""

    def __init__(self, config: ModbusConfig) -> None:
        self._config = config
        self._listener = bind_listener(config.listen, "modbus.listen")
        self._log_warning = RateLimitedLogger("Modbus").log_warning
        self._link_monitor = LinkMonitor(config.writers, self._log_warning)
        self._server: ModbusServer | None = None

    def start(self, application: Application) -> None:
        config = self._config
        bound_address = config.listen._replace(port=self._listener.getsockname()[1])
        log.info("Modbus on %s, writable by %s", bound_address, ", ".join(config.writers) or "none")
        handler = ModbusRequestHandler(config, application, self._link_monitor, self._log_warning)
        self._server = ModbusServer(self._listener, handler, config.writers, self._log_warning)

    def stop(self) -> None:
        if self._server:
            self._server.close()
            self._server = None
        self._listener.close()

    def get_link_status(self) -> LinkStatus:
        return self._link_monitor.status
