"""The Modbus register map, and the encoding of values as 16-bit registers."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from edge.config import ModbusConfig

RegisterValue = int | str | None

_MAX_DINT = (1 << 31) - 1
UNKNOWN_DINT = -(1 << 31)
"""The value of a DINT field whose quantity is unknown or out of range."""

_REGISTER_COUNTS = {"UINT": 1, "DINT": 2, "text": 32}


class RegisterField(NamedTuple):
    """A value that occupies consecutive registers, starting at the zero-based `address`."""

    address: int
    data_type: Literal["UINT", "DINT", "text"]

    @property
    def addresses(self) -> range:
        return range(self.address, self.address + _REGISTER_COUNTS[self.data_type])


OUTPUT_FIELDS = {
    "heartbeat": RegisterField(0, "UINT"),
    "inspecting": RegisterField(1, "UINT"),
    "alarm": RegisterField(2, "UINT"),
    "alarm_causes": RegisterField(3, "UINT"),
    "alarm_count": RegisterField(4, "UINT"),
    "state": RegisterField(5, "UINT"),
    "line_data_stale": RegisterField(6, "UINT"),
    "problems": RegisterField(7, "UINT"),
    "word_order_test": RegisterField(8, "DINT"),
    "open_coil": RegisterField(10, "text"),
    "text_order_test": RegisterField(42, "text"),
    "defect_number": RegisterField(100, "DINT"),
    "defect_class_number": RegisterField(102, "UINT"),
    "defect_face": RegisterField(103, "UINT"),
    "defect_camera": RegisterField(104, "UINT"),
    "defect_score": RegisterField(105, "UINT"),
    "defect_start_mm": RegisterField(106, "DINT"),
    "defect_end_mm": RegisterField(108, "DINT"),
    "defect_left_mm": RegisterField(110, "DINT"),
    "defect_right_mm": RegisterField(112, "DINT"),
    "defect_class": RegisterField(114, "text"),
    "defect_coil": RegisterField(146, "text"),
    "verdict_sequence": RegisterField(200, "DINT"),
    "verdict": RegisterField(202, "UINT"),
    "verdict_inspected": RegisterField(203, "UINT"),
    "verdict_length_mm": RegisterField(204, "DINT"),
    "verdict_coil": RegisterField(206, "text"),
}
# A PLC that splits a write sends ascending addresses, so the coil ID follows the fields that it
# latches.
INPUT_FIELDS = {
    "width_mm": RegisterField(299, "UINT"),
    "acknowledge": RegisterField(300, "UINT"),
    "line_state": RegisterField(301, "UINT"),
    "length_mm": RegisterField(302, "DINT"),
    "speed_mm_min": RegisterField(304, "DINT"),
    "product": RegisterField(306, "text"),
    "coil": RegisterField(338, "text"),
}
WRITABLE_ADDRESSES = range(INPUT_FIELDS["width_mm"].address, INPUT_FIELDS["coil"].addresses.stop)
READABLE_ADDRESSES = range(WRITABLE_ADDRESSES.stop)

VERDICT_CODES = {"pass": 1, "hold": 2, "reject": 3, "incomplete": 4, "ungraded": 5}
HEALTH_STATE_CODES = {"not inspecting": 0, "inspecting": 1, "idle": 2, "starting": 3, "finished": 4}
LINE_STATES_BY_CODE = {0: None, 1: "running", 2: "stopped", 3: "empty"}
ALARM_CAUSE_BITS = {"defect": 1, "not inspecting": 2}
FACE_CODES = {"top": 1, "bottom": 2}


def encode_field(field: RegisterField, value: RegisterValue, config: ModbusConfig) -> list[int]:
    """Encode a value as the registers of `field`, in ascending address order.

    Text is UTF-8, truncated or padded with zero bytes. A UINT wraps around. A DINT that is None or
    out of range becomes `UNKNOWN_DINT`.
    """
    if isinstance(value, str):
        byte_count = 2 * len(field.addresses)
        text_bytes = value.encode()[:byte_count].ljust(byte_count, b"\0")
        byte_order = _get_text_byte_order(config)
        return [
            int.from_bytes(text_bytes[offset : offset + 2], byte_order)
            for offset in range(0, byte_count, 2)
        ]
    if field.data_type != "DINT":
        return [(value or 0) & 0xFFFF]
    if value is None or abs(value) > _MAX_DINT:
        value = UNKNOWN_DINT
    high_word, low_word = divmod(value & 0xFFFF_FFFF, 1 << 16)
    return [high_word, low_word] if config.word_order == "high-first" else [low_word, high_word]


def encode_outputs(values: Mapping[str, RegisterValue], config: ModbusConfig) -> dict[int, int]:
    """Convert output values, keyed by field name, to registers, keyed by address."""
    registers: dict[int, int] = {}
    for field_name, value in values.items():
        field = OUTPUT_FIELDS[field_name]
        registers.update(enumerate(encode_field(field, value, config), field.address))
    return registers


def decode_integer(words: Sequence[int], config: ModbusConfig) -> int:
    """Decode one register as a UINT, or two as a signed DINT."""
    if len(words) == 1:
        return words[0]
    high_word, low_word = words if config.word_order == "high-first" else words[::-1]
    unsigned = high_word << 16 | low_word
    return unsigned - (1 << 32) if unsigned > _MAX_DINT else unsigned


def decode_text(words: Sequence[int], config: ModbusConfig) -> bytes:
    """Return the bytes before the first zero byte.

    The bytes after it are often the remainder of an earlier, longer text.
    """
    byte_order = _get_text_byte_order(config)
    return b"".join(word.to_bytes(2, byte_order) for word in words).partition(b"\0")[0]


def _get_text_byte_order(config: ModbusConfig) -> Literal["big", "little"]:
    return "big" if config.text_order == "high-first" else "little"
