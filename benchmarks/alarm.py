"""Latency from a defect to its alarm at the PLC: `python -m benchmarks.alarm`.

The daemon receives a live camera's rows over loopback UDP, while a Modbus client drives the coil
and polls the alarm register. Each latency is measured from sending the frame that completes the
defect's window. Defects lie near the end of their windows; if inference on a partial band still
finds one earlier, its latency is negative.
"""

import os
import socket
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import typer
from pymodbus.client import ModbusTcpClient

from benchmarks.running import DaemonProcess, find_free_port
from edge.capture.simulator import Simulator, generate_scratch
from edge.common.cli import run_command
from edge.common.errors import UserError
from edge.common.types import GrayImage
from edge.config import ModbusConfig
from edge.inference.input_spec import BAND_ROWS, BAND_STEP_ROWS, MARGIN_PX
from edge.plant.modbus.register_map import INPUT_FIELDS, OUTPUT_FIELDS, VERDICT_CODES, encode_field
from edge.store.reader import RecordFilter, read_events, read_gaps

_TARGET_LATENCY_MS = 100
_COIL_NAME = "BENCH-1"
_FRAME_ROWS = 16
_PERIOD_ROWS = 2 * BAND_STEP_ROWS
"""The strip repeats with this period, and has one defect in each."""
_WINDOW_END_ROW = BAND_ROWS - MARGIN_PX
"""The row, within each period, at which the window that contains the defect ends."""
_DEFECT_ROWS = slice(_WINDOW_END_ROW - 400, _WINDOW_END_ROW - 200)
_POLL_INTERVAL_S = 0.005
_WRITE_INTERVAL_S = 0.05
_CONFIG_TEMPLATE = """
    model = {{ bundle = "{model}", accepted = true }}
    products.default.rules = [{{}}]
    modbus = {{ listen = "127.0.0.1:0", writers = ["127.0.0.1"] }}
    [[cameras]]
    source = '''gst:udpsrc address=127.0.0.1 port={port} buffer-size=8000000 caps="{caps}"'''
    mm_per_px = 1
    row_pitch_mm = 1
    timeout_s = 30
"""


class PlcClient(ModbusTcpClient):
    """A Modbus client that plays the part of the line's PLC."""

    def read_output(self, field_name: str) -> int:
        return self.read_holding_registers(OUTPUT_FIELDS[field_name].address).registers[0]

    def write_inputs(
        self, coil_name: str, length_mm: int, speed_mm_min: int, acknowledge_count: int
    ) -> None:
        """Write all input registers in one request."""
        settings = ModbusConfig.model_validate({"listen": "127.0.0.1:0"})
        values: list[int | str] = [acknowledge_count, 0, length_mm, speed_mm_min, "", coil_name]
        registers = []
        for field, value in zip(INPUT_FIELDS.values(), values, strict=True):
            registers += encode_field(field, value, settings)
        self.write_registers(INPUT_FIELDS["acknowledge"].address, registers)


def _make_strip_period(width_px: int) -> GrayImage:
    half_period = Simulator(0, width_px, margin_px=0, defect_chance=0).rows(0, BAND_STEP_ROWS)
    steel = np.vstack([half_period, half_period[::-1]]).astype(float)
    steel[_DEFECT_ROWS, 300:320] *= generate_scratch(np.random.default_rng(0), 200)
    return steel.clip(0, 255).astype(np.uint8)


def _send_frames(
    strip_period: GrayImage, period_count: int, rows_per_s: float, start_time: float, port: int
) -> list[float]:
    """Send frames in real time, and return the time at which each defect's window was complete."""
    window_end_times = []
    with socket.socket(type=socket.SOCK_DGRAM) as camera_socket:
        for end_row in range(_FRAME_ROWS, period_count * _PERIOD_ROWS + 1, _FRAME_ROWS):
            time.sleep(max(0, start_time + end_row / rows_per_s - time.monotonic()))
            top_row = (end_row - _FRAME_ROWS) % _PERIOD_ROWS
            if top_row + _FRAME_ROWS == _WINDOW_END_ROW:
                window_end_times.append(time.monotonic())
            frame = strip_period[top_row : top_row + _FRAME_ROWS]
            camera_socket.sendto(frame.tobytes(), ("127.0.0.1", port))
    return window_end_times


@contextmanager
def _run_daemon_with_plc(
    data_dir: Path, model_name: str, width_px: int, camera_port: int
) -> Iterator[PlcClient]:
    caps = f"video/x-raw,format=GRAY8,width={width_px},height={_FRAME_ROWS},framerate=0/1"
    config_path = data_dir / "site.toml"
    config_path.write_text(_CONFIG_TEMPLATE.format(model=model_name, port=camera_port, caps=caps))
    daemon = DaemonProcess(data_dir, "--config", str(config_path))
    try:
        modbus_line = daemon.find_log_line("Modbus on")
        assert modbus_line
        modbus_port = int(modbus_line.text.split(":")[1].split(",")[0])
        with PlcClient("127.0.0.1", port=modbus_port) as plc:
            yield plc
    finally:
        daemon.stop()


def _run_coil(
    plc: PlcClient, strip_period: GrayImage, defect_count: int, speed_m_min: int, camera_port: int
) -> tuple[list[float], list[float]]:
    """Run one coil, and return the times of each completed window and of each alarm."""
    rows_per_s = speed_m_min * 1000 / 60
    tail_mm = defect_count * _PERIOD_ROWS - BAND_STEP_ROWS // 2
    alarm_times: list[float] = []
    last_write_time = 0.0
    length_mm = 0
    for _ in range(20):
        plc.write_inputs(_COIL_NAME, 0, 0, 0)
        time.sleep(_WRITE_INTERVAL_S)
    with ThreadPoolExecutor(1) as executor:
        start_time = time.monotonic()
        camera_future = executor.submit(
            _send_frames, strip_period, defect_count, rows_per_s, start_time, camera_port
        )
        while not camera_future.done():
            if is_alarm_active := plc.read_output("alarm"):
                poll_time = time.monotonic()
                new_alarm_count = plc.read_output("alarm_count") - len(alarm_times)
                alarm_times += [poll_time] * new_alarm_count
            if is_alarm_active or time.monotonic() - last_write_time >= _WRITE_INTERVAL_S:
                last_write_time = time.monotonic()
                length_mm = round((last_write_time - start_time) * rows_per_s)
                coil_name = _COIL_NAME if length_mm < tail_mm else ""
                plc.write_inputs(coil_name, length_mm, speed_m_min * 1000, len(alarm_times))
            time.sleep(_POLL_INTERVAL_S)
    for _ in range(200):
        plc.write_inputs("", length_mm, 0, len(alarm_times))
        time.sleep(_WRITE_INTERVAL_S)
        if plc.read_output("verdict"):
            break
    if (verdict_code := plc.read_output("verdict")) != VERDICT_CODES["hold"]:
        raise UserError(
            f"the verdict register reads {verdict_code}; expected {VERDICT_CODES['hold']} (hold)"
        )
    return camera_future.result(), alarm_times


def _check_window_alignment(data_dir: Path) -> None:
    """Check that the daemon's windows ended at the rows from which latency was measured."""
    if gap := next(read_gaps(data_dir, RecordFilter(coil_name=_COIL_NAME)), None):
        raise UserError(f"the daemon recorded a gap, so the latencies are invalid: {gap}")
    expected_row = (_DEFECT_ROWS.start + _DEFECT_ROWS.stop) / 2
    for event in read_events(data_dir, RecordFilter()):
        _, y0, _, y1 = event["box_px"]
        if abs((y0 + y1) / 2 % _PERIOD_ROWS - expected_row) > _FRAME_ROWS:
            raise UserError(f"an event is not at the position of a planted defect: {event}")


def main(
    model: str = "strip-net", width: int = 2048, speed_m_min: int = 300, defects: int = 30
) -> None:
    """Measure the alarm latency of each defect on one coil."""
    camera_port = find_free_port(socket.SOCK_DGRAM)
    with tempfile.TemporaryDirectory() as temporary_directory:
        data_dir = Path(temporary_directory)
        with _run_daemon_with_plc(data_dir, model, width, camera_port) as plc:
            window_end_times, alarm_times = _run_coil(
                plc, _make_strip_period(width), defects, speed_m_min, camera_port
            )
        _check_window_alignment(data_dir)
    if len(alarm_times) != defects:
        raise UserError(f"the PLC saw {len(alarm_times)} alarms; expected {defects}")
    latencies_ms = 1000 * np.subtract(alarm_times, window_end_times)
    late_count = np.count_nonzero(latencies_ms > _TARGET_LATENCY_MS)
    core_count = len(os.sched_getaffinity(0))
    print(
        f"{width} px at {speed_m_min} m/min and 1 mm per pixel, "
        f"polled every {_POLL_INTERVAL_S * 1e3:g} ms\n"
        f"alarm latency: median {median(latencies_ms):.0f} ms, "
        f"from {min(latencies_ms):.0f} to {max(latencies_ms):.0f} ms\n"
        f"first alarm, in the stream's first window: {latencies_ms[0]:.0f} ms\n"
        f"{late_count} of {defects} over {_TARGET_LATENCY_MS} ms, on {core_count} cores"
    )


if __name__ == "__main__":
    run_command(lambda: typer.run(main))
