"""Creates the plant adapters that the config enables, and starts and stops them together."""

import contextlib
from collections.abc import Callable
from concurrent import futures

from edge.application.application import Application
from edge.config import Config
from edge.domain.link_status import LinkStatus
from edge.plant.adapter import PlantAdapter
from edge.plant.modbus.adapter import ModbusAdapter
from edge.plant.mqtt.adapter import MqttAdapter

_FINAL_COMMIT_TIMEOUT_S = 5

_ADAPTER_FACTORIES: tuple[Callable[[Config], PlantAdapter | None], ...] = (
    lambda config: MqttAdapter(config.mqtt) if config.mqtt else None,
    lambda config: ModbusAdapter(config.modbus) if config.modbus else None,
)
"""One factory per protocol, which returns None if it is disabled. Adapters stop in reverse."""


class PlantAdapterGroup:
    """The enabled plant adapters.

    The constructor binds their ports, so that a port conflict stops the daemon before it stores
    anything.
    """

    def __init__(self, config: Config) -> None:
        self._adapters: list[PlantAdapter] = []
        with contextlib.ExitStack() as shutdown_steps:
            for create_adapter in _ADAPTER_FACTORIES:
                if adapter := create_adapter(config):
                    self._adapters.append(adapter)
                    shutdown_steps.callback(adapter.stop)
            self._shutdown_steps = shutdown_steps.pop_all()

    def start(self, application: Application) -> None:
        for adapter in self._adapters:
            adapter.start(application)
        if self._adapters:
            # This step runs first, so that every adapter can still report the last coil's verdict.
            self._shutdown_steps.callback(_wait_for_pending_writes, application)

    def get_link_statuses(self) -> list[LinkStatus]:
        return [adapter.get_link_status() for adapter in self._adapters]

    def close(self) -> None:
        """Stop every adapter. It is safe to call twice.

        Call it after coil tracking has stopped and before the store closes.
        """
        self._shutdown_steps.close()


def _wait_for_pending_writes(application: Application) -> None:
    # The store runs a task only after everything that was submitted before it.
    empty_task = application.store.submit_task(lambda _: None)
    futures.wait([empty_task], _FINAL_COMMIT_TIMEOUT_S)
