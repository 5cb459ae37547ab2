import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.common.errors import UserError
from edge.config import ModbusConfig
from edge.domain.line_signal import Signal
from edge.plant.modbus.input_decoder import DecodedWrite, InputDecoder
from edge.plant.modbus.register_map import WRITABLE_ADDRESSES
from tests.support.modbus_registers import (
    ACKNOWLEDGE_ADDRESS,
    BLOCK_ADDRESS,
    COIL_ADDRESS,
    LENGTH_ADDRESS,
    PRODUCT_ADDRESS,
    SPEED_ADDRESS,
    STATE_ADDRESS,
    pack_dint,
    pack_input_block,
    pack_text,
)


class FakePlc:
    """Writes to an `InputDecoder` on a simulated clock, and records the results."""

    def __init__(self, current_coil_name="run-1", **settings):
        self.decoder = InputDecoder(ModbusConfig(listen="127.0.0.1:0", **settings))
        self._current_coil_name = current_coil_name
        self._now = 0
        self._decoded_writes = []

    def write_registers(self, address, values):
        result = self.decoder.decode_write(address, values, self._now, self._current_coil_name)
        self._decoded_writes.append(result)
        return result

    def write_block(self, *arguments, **fields):
        return self.write_registers(BLOCK_ADDRESS, pack_input_block(*arguments, **fields))

    def advance_time(self, duration_s):
        self._now += duration_s
        result = self.decoder.flush_partial_coil_id(self._now, self._current_coil_name)
        self._decoded_writes.append(result)
        return result

    @property
    def coil_changes(self):
        """The name of each coil that began, and "end" for each that ended."""
        signals = [result.signal for result in self._decoded_writes if result.signal]
        return [signal.coil or "end" for signal in signals if signal.coil or signal.end]


def test_cyclic_block_write_signals_motion_every_time_and_coil_once():
    plc = FakePlc()
    motion = {"length_m": 412.5, "speed_m_min": -1.5, "state": "running"}
    first, second = (
        plc.write_block("A", "thin", length_mm=412_500, speed_mm_min=-1500, state=1)
        for _ in range(2)
    )
    assert first == DecodedWrite(Signal(coil="A", product="thin", **motion), True, False)
    assert second == DecodedWrite(Signal(**motion), False, False, repeated_coil_name="A")
    for coil_name in "B", "B", "", "", "B":
        assert not plc.write_block(coil_name).is_initial_state
    assert plc.coil_changes == ["A", "B", "end", "B"]


def test_signal_omits_unwritten_fields():
    plc = FakePlc()
    assert plc.write_registers(SPEED_ADDRESS, pack_dint(60_000)).signal == Signal(speed_m_min=60)
    assert plc.write_registers(STATE_ADDRESS, [0]).signal is None
    assert plc.write_registers(PRODUCT_ADDRESS, pack_text("thin")).signal is None
    assert plc.advance_time(9).signal is None


def test_first_coil_id_includes_recently_written_length():
    plc = FakePlc()
    plc.write_registers(LENGTH_ADDRESS, pack_dint(700_000))
    result = plc.write_registers(COIL_ADDRESS, pack_text("A"))
    assert result.signal == Signal(coil="A", length_m=700)
    assert result.is_initial_state


def test_product_is_latched_with_coil_id_across_restart():
    plc = FakePlc(current_coil_name="A")
    assert plc.write_block("A", "next").signal.product is None
    assert plc.write_block("A", "after next").signal.product is None
    result = plc.write_registers(COIL_ADDRESS, pack_text("B"))
    assert result.signal == Signal(coil="B", product="after next")


@pytest.mark.parametrize("chunk_size", [1, 2, 3, 16])
@pytest.mark.parametrize("change_offset", range(1, 5))
def test_coil_id_that_changes_between_chunks_is_never_torn(chunk_size, change_offset):
    plc = FakePlc()
    for cycle in range(7):
        for offset in range(0, 32, chunk_size):
            coil_name = "24-1187" if (cycle, offset) < (3, change_offset) else "25-0001-X"
            chunk = pack_text(coil_name)[offset : offset + chunk_size]
            plc.write_registers(COIL_ADDRESS + offset, chunk)
            plc.advance_time(0.1)
    assert plc.coil_changes == ["24-1187", "25-0001-X"]


def test_unterminated_coil_id_is_accepted_after_timeout():
    plc = FakePlc()
    for offset, word in enumerate(pack_text("24-11870", register_count=4)):
        plc.write_registers(COIL_ADDRESS + offset, [word])
        plc.advance_time(0.3)
    assert plc.coil_changes == []
    plc.advance_time(0.3)
    assert plc.coil_changes == ["24-11870"]


@pytest.mark.parametrize(
    "registers", [pack_text("Größe 7", padding=b" "), pack_text("Größe 7\0older", register_count=8)]
)
def test_coil_id_excludes_padding(registers):
    assert FakePlc().write_registers(COIL_ADDRESS, registers).signal.coil == "Größe 7"


def test_decoder_supports_low_first_word_and_text_order():
    plc = FakePlc(word_order="low-first", text_order="low-first")
    assert plc.write_registers(LENGTH_ADDRESS, [0x86A0, 0x0001]).signal.length_m == 100
    assert plc.write_registers(COIL_ADDRESS, [0x4241, 0x0043]).signal.coil == "ABC"


def test_acknowledge_register_is_edge_triggered():
    plc = FakePlc()
    levels = 1, 1, 0, 1, 1, 2, 0
    edges = [plc.write_block(acknowledge=level).acknowledges_alarms for level in levels]
    assert edges == [False, False, False, True, False, True, False]
    assert FakePlc().write_registers(ACKNOWLEDGE_ADDRESS, [1]).acknowledges_alarms


@pytest.mark.parametrize(
    ("address", "values", "expected_message"),
    [
        (LENGTH_ADDRESS + 1, [5], "both registers of length_mm"),
        (BLOCK_ADDRESS, pack_input_block("B", state=9), "line_state is 9"),
        (BLOCK_ADDRESS, pack_input_block("B", speed_mm_min=1 << 30), "speed_m_min.*word_order"),
        (COIL_ADDRESS, pack_text("a\nb"), "coil.*printable"),
        (COIL_ADDRESS, [0xFFFE, 0], "coil is not ASCII or UTF-8"),
        (BLOCK_ADDRESS, pack_input_block("B", "\x07"), "product.*printable"),
    ],
)
def test_invalid_write_raises_and_leaves_state_unchanged(address, values, expected_message):
    plc = FakePlc()
    plc.write_block("A")
    with pytest.raises(UserError, match=expected_message):
        plc.write_registers(address, values)
    assert list(plc.decoder.registers.values()) == pack_input_block("A")
    plc.write_registers(COIL_ADDRESS, pack_text("B"))
    assert plc.coil_changes == ["A", "B"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(WRITABLE_ADDRESSES),
            st.lists(st.sampled_from([0, 1, 0x2020, 0x4100, 0x4142, 0xFFFF]), min_size=1),
        )
    )
)
def test_valid_write_succeeds_after_arbitrary_writes(writes):
    plc = FakePlc()
    for address, values in writes:
        with contextlib.suppress(UserError):
            plc.write_registers(address, values[: WRITABLE_ADDRESSES.stop - address])
            plc.advance_time(0.6)
    assert plc.write_block("good").signal.coil == "good"
