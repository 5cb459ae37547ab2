"""The Modbus adapter, tested through a real Modbus TCP client."""

import contextlib
import socket
import struct
import threading
import time

import pytest
from pymodbus.client import ModbusTcpClient

from benchmarks.running import find_free_port
from edge.domain.frames import FrameLoss
from edge.plant.modbus.register_map import OUTPUT_FIELDS
from edge.store.verdicts import regrade_coil
from tests.support.commands import run_failing_command
from tests.support.images import make_scratched_strip
from tests.support.modbus_registers import (
    ACKNOWLEDGE_ADDRESS,
    BLOCK_ADDRESS,
    COIL_ADDRESS,
    LENGTH_ADDRESS,
    PRODUCT_ADDRESS,
    pack_dint,
    pack_input_block,
    pack_text,
)
from tests.support.polling import wait_until
from tests.support.stored_records import read_stored_coils, read_stored_events

SCRATCHED_STRIP = make_scratched_strip(1024, 400, 200)
CLEAN_STRIP = make_scratched_strip(2048, 1800, 100)[:1024]
for strip in (SCRATCHED_STRIP, CLEAN_STRIP):
    strip[:, :32] = strip[:, -32:] = 12  # A coil passes only with both edges in view.
VERDICT_BLOCK_ADDRESS, VERDICT_BLOCK_SIZE = 200, 38
ILLEGAL_FUNCTION, ILLEGAL_ADDRESS, ILLEGAL_VALUE = 1, 2, 3


class PlcClient(ModbusTcpClient):
    """A Modbus client that reads an output field by name, as in `plc["verdict"]`."""

    def __init__(self, port, source_host="127.0.0.1"):
        super().__init__("127.0.0.1", port=port, source_address=(source_host, 0), timeout=30)

    def __getitem__(self, field_name):
        field = OUTPUT_FIELDS[field_name]
        words = self.read_holding_registers(field.address, count=len(field.addresses)).registers
        field_bytes = struct.pack(f">{len(words)}H", *words)
        if field.data_type == "text":
            return field_bytes.rstrip(b"\0").decode()
        return int.from_bytes(field_bytes, "big", signed=field.data_type == "DINT")

    def read_verdict_block(self):
        return self.read_holding_registers(
            VERDICT_BLOCK_ADDRESS, count=VERDICT_BLOCK_SIZE
        ).registers


@pytest.fixture(name="port")
def find_free_port_fixture():
    return find_free_port()


@pytest.fixture
def modbus_settings(port):
    return {"listen": f"127.0.0.1:{port}", "writers": ["127.0.0.1"]}


@pytest.fixture(name="appliance")
def start_appliance_fixture(start_appliance, modbus_settings):
    return start_appliance(modbus=modbus_settings, line={"stale_s": 600})


@pytest.fixture(name="plc")
def connect_plc(appliance, port):
    with PlcClient(port) as client:
        yield client


def run_coil(appliance, plc, coil_name, strip):
    plc.write_registers(COIL_ADDRESS, pack_text(coil_name))
    appliance.flush_pending_signals()
    appliance.inspect_frame(strip)
    plc.write_registers(COIL_ADDRESS, [0])
    appliance.flush_pending_signals()
    wait_until(lambda: plc["verdict_coil"] == coil_name)


def test_plc_drives_daemon_from_coil_start_to_verdict(start_daemon, tmp_path, port):
    (tmp_path / "site.toml").write_text(f"""
        cameras = [{{ source = "sim:width=640,rows_per_s=1000", mm_per_px = 1, row_pitch_mm = 1 }}]
        model.accepted = true
        products.thin.rules = [{{}}]
        modbus = {{ listen = "127.0.0.1:{port}", writers = ["127.0.0.1"] }}
    """)
    coil_name = "../24'; <b>#"
    daemon = start_daemon("run", "--config", tmp_path / "site.toml")
    wait_until(lambda: "Modbus on" in daemon.log)
    with PlcClient(port) as plc:
        assert (plc["word_order_test"], plc["text_order_test"]) == (123456789, "EDGE")
        response = plc.read_input_registers(VERDICT_BLOCK_ADDRESS, count=VERDICT_BLOCK_SIZE)
        assert response.registers == [0] * VERDICT_BLOCK_SIZE
        plc.write_registers(PRODUCT_ADDRESS, pack_text("thin") + pack_text(coil_name))
        assert plc["open_coil"] == coil_name
        wait_until(lambda: plc["alarm_causes"] & 1)
        plc.write_register(COIL_ADDRESS, 0)
        wait_until(lambda: plc["verdict_sequence"])
        assert (plc["verdict"], plc["verdict_coil"], plc["open_coil"]) == (2, coil_name, "")
        assert plc["alarm"] == 1
        assert daemon.stop() == 0
    [named_coil] = [coil for coil in read_stored_coils(daemon.data_dir) if coil["kind"] == "named"]
    assert (named_coil["product"], named_coil["verdict"]) == ("thin", "hold")
    assert "Traceback" not in daemon.log


def test_alarm_and_defect_registers_update_while_store_is_blocked(appliance, plc):
    plc.write_registers(COIL_ADDRESS, pack_text("A"))
    appliance.flush_pending_signals()
    unblock_event = threading.Event()
    appliance.store.submit_task(lambda _: unblock_event.wait(60))
    try:
        appliance.inspect_frame(SCRATCHED_STRIP)
        assert (plc["alarm"], plc["alarm_causes"], plc["alarm_count"]) == (1, 1, 1)
        assert (plc["defect_class"], plc["defect_coil"]) == ("scratches", "A")
        assert (plc["defect_face"], plc["defect_camera"]) == (1, 1)
        class_names = appliance.get_status().model.class_names
        assert class_names[plc["defect_class_number"] - 1] == "scratches"
        assert not read_stored_events(appliance.data_dir)
        plc.write_register(ACKNOWLEDGE_ADDRESS, 1)
        assert plc["alarm"] == 0
    finally:
        unblock_event.set()
    [event] = wait_until(lambda: read_stored_events(appliance.data_dir))
    x0, y0, _, y1 = event["box_px"]
    assert plc["defect_number"] == event["id"]
    assert (plc["defect_start_mm"], plc["defect_end_mm"]) == (y0, y1)
    assert plc["defect_left_mm"] == x0 - 32


def test_heartbeat_stops_when_inspection_stops(appliance, plc):
    assert (plc["inspecting"], plc["state"], plc["heartbeat"]) == (0, 3, 0)
    appliance.inspect_frame(CLEAN_STRIP)
    heartbeat = plc["heartbeat"]
    wait_until(lambda: plc["heartbeat"] != heartbeat)
    assert (plc["inspecting"], plc["state"]) == (1, 1)
    appliance.inspect_frame(FrameLoss("camera_lost", "unplugged"))
    heartbeat = plc["heartbeat"]
    appliance.check_for_outage()
    time.sleep(0.3)
    assert (plc["heartbeat"], plc["inspecting"], plc["alarm_causes"]) == (heartbeat, 0, 2)


def test_verdict_block_is_unchanged_by_regrading_an_earlier_coil(appliance, plc):
    plc.write_registers(COIL_ADDRESS, [0])  # This shows that the head of coil A has yet to come.
    run_coil(appliance, plc, "A", SCRATCHED_STRIP)
    first_sequence = plc["verdict_sequence"]
    assert plc["verdict"] == 2
    run_coil(appliance, plc, "B", CLEAN_STRIP)
    expected_block = [*pack_dint(first_sequence + 1), 1, 10_000, *pack_dint(1024), *pack_text("B")]
    assert plc.read_verdict_block() == expected_block

    def accept_events_and_regrade(db):
        db.execute("UPDATE events SET review = 'accepted'")
        [coil_id] = db.execute("SELECT id FROM coils WHERE name = 'A'").fetchone()
        return regrade_coil(db, coil_id)

    assert appliance.store.submit_task(accept_events_and_regrade).result().verdict == "pass"
    assert plc.read_verdict_block() == expected_block


def test_line_data_stale_register_is_set_after_timeout(start_appliance, modbus_settings, port):
    start_appliance(modbus=modbus_settings, line={"stale_s": 1})
    with PlcClient(port) as plc:
        response = plc.readwrite_registers(
            read_address=6, read_count=1, write_address=LENGTH_ADDRESS, values=pack_dint(5)
        )
        assert response.registers == [0]
        wait_until(lambda: plc["line_data_stale"])


def test_write_from_unlisted_host_is_rejected(appliance, port, caplog):
    with PlcClient(port, source_host="127.0.0.2") as client:
        responses = [
            client.write_registers(BLOCK_ADDRESS, pack_input_block("A")),
            client.write_register(COIL_ADDRESS, 0x4100),
            client.mask_write_register(address=COIL_ADDRESS, and_mask=0, or_mask=0x4100),
            client.readwrite_registers(read_count=1, write_address=COIL_ADDRESS, values=[0x4100]),
            client.write_coil(ACKNOWLEDGE_ADDRESS, True),
        ]
        assert [response.exception_code for response in responses] == [ILLEGAL_FUNCTION] * 5
        assert client["open_coil"].startswith("run-")
    assert caplog.text.count("127.0.0.2, which is not in modbus.writers") == 1
    assert "Modbus: no request has been received from a PLC" in appliance.get_status().problems


def test_invalid_request_is_rejected_and_reported(appliance, plc, caplog):
    assert plc.write_register(2, 0).exception_code == ILLEGAL_ADDRESS
    assert plc.write_registers(369, [0, 0]).exception_code == ILLEGAL_ADDRESS
    assert plc.read_holding_registers(369, count=2).exception_code == ILLEGAL_ADDRESS
    invalid_block = pack_input_block("A", state=77)
    assert plc.write_registers(BLOCK_ADDRESS, invalid_block).exception_code == ILLEGAL_VALUE
    assert "line_state is 77" in caplog.text
    assert plc["open_coil"].startswith("run-")
    assert "line_state is 77" in appliance.get_status().problems[-1]


@pytest.mark.parametrize(
    ("request_hex", "expected_response_hex"),
    [
        ("0007 0000 0003 ff 03 00", "0007 0000 0003 ff 83 03"),
        ("0007 0000 0006 00 03 0000 0000", "0007 0000 0003 00 83 03"),
        ("0007 0000 0009 01 10 0152 0002 04 4142", "0007 0000 0003 01 90 03"),
        ("0007 0000 0002 01 99", "0007 0000 0003 01 99 01"),
        ("0001 0000 0006 09 04 0009 0001" * 2, "0001 0000 0005 09 04 02 cd15" * 2),
        (b"GET / HTTP/1.1\r\n".hex(), ""),
    ],
)
def test_server_responds_to_raw_frames(plc, port, request_hex, expected_response_hex):
    with socket.create_connection(("127.0.0.1", port), timeout=30) as raw_socket:
        raw_socket.sendall(bytes.fromhex(request_hex))
        raw_socket.shutdown(socket.SHUT_WR)
        assert raw_socket.makefile("rb").read() == bytes.fromhex(expected_response_hex)
    assert plc["text_order_test"] == "EDGE"


def test_server_evicts_oldest_connection_at_host_limit(appliance, port):
    with contextlib.ExitStack() as cleanup:
        clients = [cleanup.enter_context(PlcClient(port)) for _ in range(9)]
        assert clients[-1]["text_order_test"] == clients[1]["text_order_test"] == "EDGE"
        clients[0].socket.settimeout(30)
        assert clients[0].socket.recv(1) == b""


def test_port_conflict_stops_daemon_before_it_creates_the_store(tmp_path):
    config_path, data_dir = tmp_path / "site.toml", tmp_path / "data"
    with socket.create_server(("127.0.0.1", 0)) as other_listener:
        config_path.write_text(f"modbus.listen = '127.0.0.1:{other_listener.getsockname()[1]}'")
        options = "--source", "sim", "--data-dir", data_dir, "--listen", "127.0.0.1:0"
        error_line = run_failing_command("edge-inspect", "run", "--config", config_path, *options)
    assert "in use" in error_line and "modbus.listen" in error_line
    assert not data_dir.exists()
