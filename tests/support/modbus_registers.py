"""Encodes Modbus input registers as a PLC would, independently of the product's encoder."""

import struct

from edge.plant.modbus.register_map import INPUT_FIELDS

ACKNOWLEDGE_ADDRESS = INPUT_FIELDS["acknowledge"].address
STATE_ADDRESS = INPUT_FIELDS["line_state"].address
LENGTH_ADDRESS = INPUT_FIELDS["length_mm"].address
SPEED_ADDRESS = INPUT_FIELDS["speed_mm_min"].address
PRODUCT_ADDRESS = INPUT_FIELDS["product"].address
COIL_ADDRESS = INPUT_FIELDS["coil"].address
BLOCK_ADDRESS = ACKNOWLEDGE_ADDRESS
"""The first address of the block that `pack_input_block` returns."""


def pack_text(text, register_count=32, padding=b"\0"):
    text_bytes = text.encode().ljust(2 * register_count, padding)
    return list(struct.unpack(f">{register_count}H", text_bytes))


def pack_dint(value):
    return list(struct.unpack(">2H", struct.pack(">i", value)))


def pack_input_block(coil="", product="", length_mm=0, speed_mm_min=0, state=0, acknowledge=0):
    """Return every writable register, in address order."""
    motion_registers = [state, *pack_dint(length_mm), *pack_dint(speed_mm_min)]
    return [acknowledge, *motion_registers, *pack_text(product), *pack_text(coil)]
