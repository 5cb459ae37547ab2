"""Register 299, which holds the ordered width."""

import pytest

from edge.common.errors import UserError
from tests.edge.plant.modbus.test_input_decoder import FakePlc
from tests.support.modbus_registers import pack_input_block

WIDTH_ADDRESS = 299


def write_order(plc, width_mm, coil_name):
    return plc.write_registers(WIDTH_ADDRESS, [width_mm, *pack_input_block(coil_name)]).signal


def test_coil_id_latches_width():
    plc = FakePlc()
    assert write_order(plc, 1250, "A").width_mm == 1250
    assert write_order(plc, 900, "A").width_mm is None
    assert plc.write_block("B").signal.width_mm == 900
    assert write_order(plc, 0, "C").width_mm is None


def test_first_width_applies_to_coil_that_began_without_one():
    plc = FakePlc()
    assert plc.write_block("A").signal.width_mm is None
    assert plc.write_registers(WIDTH_ADDRESS, [1250]).signal.width_mm == 1250
    assert plc.write_registers(WIDTH_ADDRESS, [900]).signal is None


def test_width_applies_at_once_without_coil_ids():
    plc = FakePlc()
    for width_mm in (1250, 900):
        assert plc.write_registers(WIDTH_ADDRESS, [width_mm]).signal.width_mm == width_mm


@pytest.mark.parametrize("coil_name", ["A", ""])
def test_width_does_not_apply_to_resumed_coil_or_between_coils(coil_name):
    plc = FakePlc(current_coil_name="A")
    for _ in range(2):
        assert write_order(plc, 900, coil_name).width_mm is None


def test_width_out_of_range_is_rejected():
    with pytest.raises(UserError, match="width_mm is 10001"):
        write_order(FakePlc(), 10_001, "A")
