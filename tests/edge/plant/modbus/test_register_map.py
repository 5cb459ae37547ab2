import re

from edge.config import ModbusConfig
from edge.plant.modbus.register_map import INPUT_FIELDS, OUTPUT_FIELDS, encode_field
from tests.support.commands import REPOSITORY_ROOT

ALL_FIELDS = OUTPUT_FIELDS | INPUT_FIELDS
REFERENCE_PAGE = REPOSITORY_ROOT / "docs/reference/modbus.md"


def test_encode_field_uses_configured_word_and_text_order():
    config = ModbusConfig(listen="127.0.0.1:0", word_order="low-first", text_order="low-first")
    dint_field, text_field = OUTPUT_FIELDS["defect_left_mm"], OUTPUT_FIELDS["open_coil"]
    assert encode_field(dint_field, -2, config) == [0xFFFE, 0xFFFF]
    assert encode_field(dint_field, None, config) == [0, 0x8000]
    assert encode_field(dint_field, 1 << 40, config) == [0, 0x8000]
    assert encode_field(text_field, "ABC", config) == [0x4241, 0x0043] + [0] * 30
    assert len(encode_field(text_field, "ö" * 64, config)) == 32


def test_register_map_matches_documentation():
    table_rows = re.findall(r"(?m)^\| (\d+)\S* \| `(\w+)` \| (\w+)", REFERENCE_PAGE.read_text())
    documented_fields = {name: (int(address), data_type) for address, name, data_type in table_rows}
    assert documented_fields == ALL_FIELDS


def test_register_fields_do_not_overlap():
    addresses = [address for field in ALL_FIELDS.values() for address in field.addresses]
    assert len(addresses) == len(set(addresses))
