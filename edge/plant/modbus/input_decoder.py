"""Converts a PLC's register writes to line signals.

Registers hold levels, which a PLC usually rewrites on every cycle. The coil tracker expects
changes. The decoder also reassembles a coil ID that arrives in several requests.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from edge.common.errors import UserError, format_validation_error
from edge.config import ModbusConfig
from edge.domain.line_signal import MAX_WIDTH_MM, Signal
from edge.plant.modbus.register_map import (
    INPUT_FIELDS,
    LINE_STATES_BY_CODE,
    decode_integer,
    decode_text,
)

PARTIAL_ID_TIMEOUT_S = 0.5
"""A partially written coil ID is taken as complete after this long without another write to it."""
_MAX_LENGTH_AGE_S = 1
_SIGNAL_KEYS_BY_FIELD = {"length_mm": "length_m", "speed_mm_min": "speed_m_min"}
_COIL_FIELD = INPUT_FIELDS["coil"]
_WIDTH_ADDRESS = INPUT_FIELDS["width_mm"].address


class DecodedWrite(NamedTuple):
    """The commands that one write expresses."""

    signal: Signal | None = None
    is_initial_state: bool = False
    """The signal carries the first coil ID since startup, so that coil may be partway through."""
    acknowledges_alarms: bool = False
    repeated_coil_name: str | None = None
    """The coil ID, which may be empty, if the write completed it and it has not changed."""


class InputDecoder:
    """Holds the writable registers and detects changes in them. It is not thread-safe.

    Timestamps are in seconds on a monotonic clock.

    Attributes:
        registers: The values of the registers that have been written, by address.
    """

    def __init__(self, config: ModbusConfig) -> None:
        self._config = config
        self.registers: dict[int, int] = {}
        self._signaled_coil_name: str | None = None
        self._confirmed_addresses: set[int] = set()
        """The coil ID registers that were rewritten unchanged since the ID last changed."""
        self._partial_id_time: float | None = None
        self._length_write_time = -math.inf
        self._accepts_width = True
        """Whether a width applies to the open coil. Otherwise, the next coil ID latches it."""

    @property
    def has_partial_coil_id(self) -> bool:
        return self._partial_id_time is not None

    def decode_write(
        self, address: int, values: Sequence[int], timestamp: float, current_coil_name: str
    ) -> DecodedWrite:
        """Apply a write of `values` to consecutive registers, starting at `address`.

        Raises:
            UserError: A value is invalid. The decoder's state is unchanged.
        """
        written = dict(enumerate(values, address))
        registers = self.registers | written
        signal_fields = self._decode_motion(written)
        width_mm = written.get(_WIDTH_ADDRESS, 0)
        if width_mm > MAX_WIDTH_MM:
            raise UserError(f"width_mm is {width_mm}, but must be from 0 to {MAX_WIDTH_MM}")
        if width_mm and self._accepts_width:
            signal_fields["width_mm"] = width_mm

        written_id_addresses = written.keys() & _COIL_FIELD.addresses
        has_id_changed = any(
            self.registers.get(id_address) != written[id_address]
            for id_address in written_id_addresses
        )
        confirmed_addresses = (
            set() if has_id_changed else self._confirmed_addresses | written_id_addresses
        )
        required_addresses = self._get_coil_id_addresses(registers)
        is_id_complete = bool(written_id_addresses) and (
            required_addresses <= written_id_addresses
            or required_addresses & registers.keys() <= confirmed_addresses
        )
        decoded_write, coil_name = self._build_signal(
            signal_fields, registers if is_id_complete else {}, timestamp, current_coil_name
        )
        if is_id_complete and coil_name == self._signaled_coil_name:
            decoded_write = decoded_write._replace(repeated_coil_name=coil_name)
        acknowledges_alarms = self._has_acknowledge_edge(written)

        self.registers = registers
        self._confirmed_addresses = confirmed_addresses
        self._record_signaled_coil(coil_name, decoded_write.signal, current_coil_name)
        if written_id_addresses:
            self._partial_id_time = None if is_id_complete else timestamp
        if "length_m" in signal_fields:
            self._length_write_time = timestamp
        return decoded_write._replace(acknowledges_alarms=acknowledges_alarms)

    def flush_partial_coil_id(self, timestamp: float, current_coil_name: str) -> DecodedWrite:
        """Accept a partially written coil ID once `PARTIAL_ID_TIMEOUT_S` has elapsed.

        Call it periodically. Without a terminating zero byte, the last write of an ID cannot be
        distinguished from the earlier ones.

        Raises:
            UserError: The coil ID or the product is invalid.
        """
        last_write_time = self._partial_id_time
        if last_write_time is None or timestamp - last_write_time < PARTIAL_ID_TIMEOUT_S:
            return DecodedWrite()
        self._partial_id_time = None
        decoded_write, coil_name = self._build_signal(
            {}, self.registers, timestamp, current_coil_name
        )
        self._record_signaled_coil(coil_name, decoded_write.signal, current_coil_name)
        return decoded_write

    def _record_signaled_coil(
        self, coil_name: str | None, signal: Signal | None, current_coil_name: str
    ) -> None:
        """Record the coil ID. A coil takes one width; without IDs, every width applies at once."""
        if coil_name != self._signaled_coil_name:
            self._accepts_width = coil_name not in ("", current_coil_name)
        if coil_name and signal and signal.width_mm:
            self._accepts_width = False
        self._signaled_coil_name = coil_name

    def _has_acknowledge_edge(self, written: Mapping[int, int]) -> bool:
        address = INPUT_FIELDS["acknowledge"].address
        value = written.get(address, 0)
        # In the first block write after startup, a nonzero value is an old level, not an edge.
        initial_value = 0 if len(written) == 1 else value
        return value not in (0, self.registers.get(address, initial_value))

    def _get_coil_id_addresses(self, registers: Mapping[int, int]) -> set[int]:
        """Return the addresses from the ID's first register to the one with its zero byte."""
        register_count = len(self._read_text_bytes("coil", registers)) // 2 + 1
        return set(_COIL_FIELD.addresses[:register_count])

    def _decode_motion(self, registers: Mapping[int, int]) -> dict[str, Any]:
        """Return the length, speed and state that `registers` contain, as fields of `Signal`."""
        signal_fields: dict[str, Any] = {}
        for field_name, signal_key in _SIGNAL_KEYS_BY_FIELD.items():
            addresses = INPUT_FIELDS[field_name].addresses
            words = [registers[address] for address in addresses if address in registers]
            if len(words) == 1:
                raise UserError(f"write both registers of {field_name} in one request")
            if words:
                signal_fields[signal_key] = decode_integer(words, self._config) / 1000
        if state_code := registers.get(INPUT_FIELDS["line_state"].address):
            if state_code not in LINE_STATES_BY_CODE:
                raise UserError(f"line_state is {state_code}, but must be from 0 to 3")
            signal_fields["state"] = LINE_STATES_BY_CODE[state_code]
        return signal_fields

    def _build_signal(
        self,
        motion_fields: Mapping[str, Any],
        registers: Mapping[int, int],
        timestamp: float,
        current_coil_name: str,
    ) -> tuple[DecodedWrite, str | None]:
        """Combine `motion_fields` with any change of the coil ID.

        `registers` must be empty unless they hold a complete coil ID.

        Returns:
            The decoded write, and the coil ID that applies after it.
        """
        signal_fields = dict(motion_fields)
        coil_name = self._signaled_coil_name
        if _COIL_FIELD.address in registers:
            coil_name = self._read_text("coil", registers)
        is_initial_state = self._signaled_coil_name is None and coil_name is not None

        if coil_name != self._signaled_coil_name:
            signal_fields |= {"coil": coil_name} if coil_name else {"end": True}
            # After a restart in a coil, the registers may already hold the next coil's order.
            signal_fields.pop("width_mm", None)
            if coil_name and coil_name != current_coil_name:
                signal_fields["product"] = self._read_text("product", registers) or None
                signal_fields["width_mm"] = registers.get(_WIDTH_ADDRESS) or None

        # The length counter shows whether the appliance started after this coil's head passed.
        is_length_recent = timestamp - self._length_write_time < _MAX_LENGTH_AGE_S
        if is_initial_state and is_length_recent and "length_m" not in signal_fields:
            signal_fields["length_m"] = self._decode_motion(registers)["length_m"]

        try:
            signal = Signal(**signal_fields) if signal_fields else None
        except ValidationError as error:
            raise UserError(
                f"{format_validation_error(error)}: "
                "check the register, modbus.word_order and modbus.text_order"
            ) from error
        return DecodedWrite(signal, is_initial_state), coil_name

    def _read_text_bytes(self, field_name: str, registers: Mapping[int, int]) -> bytes:
        words = [registers.get(address, 0) for address in INPUT_FIELDS[field_name].addresses]
        return decode_text(words, self._config)

    def _read_text(self, field_name: str, registers: Mapping[int, int]) -> str:
        try:
            return self._read_text_bytes(field_name, registers).decode().strip(" ")
        except UnicodeDecodeError as error:
            raise UserError(f"{field_name} is not ASCII or UTF-8 text") from error
