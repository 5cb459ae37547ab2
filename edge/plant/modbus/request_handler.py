"""Authorizes and executes Modbus register reads and writes."""

import time
from collections.abc import Callable, Sequence

from pymodbus.constants import ExcCodes

from edge.application.application import Application
from edge.common.errors import UserError
from edge.config import ModbusConfig
from edge.plant.modbus.input_decoder import DecodedWrite, InputDecoder
from edge.plant.modbus.link_monitor import LinkMonitor
from edge.plant.modbus.output_encoder import OutputEncoder
from edge.plant.modbus.register_map import OUTPUT_FIELDS, READABLE_ADDRESSES, WRITABLE_ADDRESSES


class ModbusRequestHandler:
    """Serves reads from the status snapshot and converts writes to commands.

    Only the server's thread may call its methods. `host` is always the client's IP address.
    """

    def __init__(
        self,
        config: ModbusConfig,
        application: Application,
        link_monitor: LinkMonitor,
        log_warning: Callable[[str], None],
    ) -> None:
        self._writer_hosts = config.writers
        self._application = application
        self._link_monitor = link_monitor
        self._log_warning = log_warning
        self._input_decoder = InputDecoder(config)
        self._output_encoder = OutputEncoder(config)
        self._last_read_verdict = application.get_status().latest_verdict
        self._last_writer = "PLC"

    @property
    def has_unread_verdict(self) -> bool:
        """Whether a PLC is polling, and has not yet read the latest verdict."""
        return (
            self._link_monitor.status.is_connected
            and self._last_read_verdict != self._application.get_status().latest_verdict
        )

    def read_registers(self, host: str, address: int, count: int) -> list[int] | ExcCodes:
        """Return `count` registers, starting at `address`, or a Modbus exception code."""
        addresses = range(address, address + count)
        if addresses[-1] not in READABLE_ADDRESSES:
            self._log_warning(
                f"{host} requested register {addresses[-1]}, "
                f"but the last register is {READABLE_ADDRESSES[-1]}"
            )
            return ExcCodes.ILLEGAL_ADDRESS
        self._link_monitor.record_request(host)
        status = self._application.get_status()
        if OUTPUT_FIELDS["verdict"].address in addresses:
            self._last_read_verdict = status.latest_verdict
        registers = self._output_encoder.encode_status(status) | self._input_decoder.registers
        return [registers.get(register_address, 0) for register_address in addresses]

    def write_registers(self, host: str, address: int, values: Sequence[int]) -> ExcCodes | None:
        """Write `values`, starting at `address`. Return a Modbus exception code on failure."""
        if host not in self._writer_hosts:
            self._log_warning(f"rejected a write from {host}, which is not in modbus.writers")
            self._application.commands.journal.record_plant_refusal(
                f"PLC {host}", "write", "the address is not in modbus.writers"
            )
            return ExcCodes.ILLEGAL_FUNCTION
        self._last_writer = f"PLC {host}"
        last_address = address + len(values) - 1
        if address not in WRITABLE_ADDRESSES or last_address not in WRITABLE_ADDRESSES:
            self._reject_write(
                f"only registers {WRITABLE_ADDRESSES[0]} to {WRITABLE_ADDRESSES[-1]} are writable"
            )
            return ExcCodes.ILLEGAL_ADDRESS
        try:
            decoded_write = self._input_decoder.decode_write(
                address, values, time.monotonic(), self._get_current_coil_name()
            )
            if decoded_write.acknowledges_alarms:
                self._application.commands.acknowledge_alarms(self._last_writer)
            self._apply_signal(decoded_write)
        except UserError as error:
            self._reject_write(str(error))
            return ExcCodes.ILLEGAL_VALUE
        self._link_monitor.record_request(host)
        return None

    def check_timeouts(self) -> None:
        """Accept a partially written coil ID, and detect an idle PLC. Call it periodically."""
        if self._input_decoder.has_partial_coil_id:
            try:
                decoded_write = self._input_decoder.flush_partial_coil_id(
                    time.monotonic(), self._get_current_coil_name()
                )
                self._apply_signal(decoded_write)
            except UserError as error:
                self._reject_write(str(error))
        self._link_monitor.check_timeout()

    def _reject_write(self, reason: str) -> None:
        self._link_monitor.record_rejected_write(reason)
        self._application.commands.journal.record_plant_refusal(self._last_writer, "write", reason)

    def _get_current_coil_name(self) -> str:
        return self._application.get_status().coil.name

    def _apply_signal(self, decoded_write: DecodedWrite) -> None:
        if decoded_write.repeated_coil_name is not None:
            self._application.commands.confirm_plant_coil(decoded_write.repeated_coil_name or None)
        if decoded_write.signal:
            self._application.commands.apply_plant_signal(
                decoded_write.signal,
                is_initial_state=decoded_write.is_initial_state,
                actor=self._last_writer,
            )
