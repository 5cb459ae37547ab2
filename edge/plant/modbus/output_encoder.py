"""Converts a status snapshot to the registers that a PLC reads.

The registers are computed from memory for each request, so they are never out of date. The defect
block and the verdict block each come from one record, so neither mixes two defects or two coils.
"""

from edge.application.status import StatusSnapshot
from edge.config import ModbusConfig
from edge.plant.modbus.register_map import (
    ALARM_CAUSE_BITS,
    FACE_CODES,
    HEALTH_STATE_CODES,
    VERDICT_CODES,
    RegisterValue,
    encode_outputs,
)

_HEARTBEAT_RATE_HZ = 10


class OutputEncoder:
    """Encodes the output registers. The heartbeat stops counting while the status is unhealthy."""

    def __init__(self, config: ModbusConfig) -> None:
        self._config = config
        self._heartbeat = 0

    def encode_status(self, status: StatusSnapshot) -> dict[int, int]:
        """Return registers by address, omitting a defect or verdict block that has no record."""
        if status.health.is_healthy:
            self._heartbeat = int(status.uptime_s * _HEARTBEAT_RATE_HZ)
        values = (
            _build_status_block(status, self._heartbeat)
            | _build_defect_block(status)
            | _build_verdict_block(status)
        )
        return encode_outputs(values, self._config)


def _build_status_block(status: StatusSnapshot, heartbeat: int) -> dict[str, RegisterValue]:
    return {
        "heartbeat": heartbeat,
        "inspecting": status.health.is_healthy,
        "alarm": bool(status.alarms),
        "alarm_causes": sum({ALARM_CAUSE_BITS[alarm.kind] for alarm in status.alarms}),
        "alarm_count": status.raised_alarm_count,
        "state": HEALTH_STATE_CODES[status.health.state],
        "line_data_stale": status.is_line_data_stale,
        "problems": len(status.problems),
        "word_order_test": 123_456_789,
        "open_coil": status.coil.name if status.coil.is_open else "",
        "text_order_test": "EDGE",
    }


def _build_defect_block(status: StatusSnapshot) -> dict[str, RegisterValue]:
    defect = status.last_defect
    if defect is None:
        return {}
    event, region = defect.event, defect.event.region
    camera_names = [camera.settings.name for camera in status.cameras]
    return {
        "defect_number": event.id,
        "defect_class_number": 0 if defect.class_index is None else defect.class_index + 1,
        "defect_face": FACE_CODES[event.face],
        "defect_camera": camera_names.index(event.camera) + 1,
        "defect_score": _round_scaled(event.score, scale=100),
        "defect_start_mm": _round_scaled(region.start_m, scale=1000),
        "defect_end_mm": _round_scaled(region.end_m, scale=1000),
        "defect_left_mm": _round_scaled(region.left_mm),
        "defect_right_mm": _round_scaled(region.right_mm),
        "defect_class": event.class_name,
        "defect_coil": defect.coil_name,
    }


def _build_verdict_block(status: StatusSnapshot) -> dict[str, RegisterValue]:
    latest = status.latest_verdict
    if latest is None:
        return {}
    inspected_ppm = round((latest.inspected_fraction or 0) * 1e6)
    return {
        "verdict_sequence": latest.sequence_number,
        "verdict": VERDICT_CODES[latest.verdict],
        # In units of 0.01%, rounded down, so that only a fully inspected coil reads 100%.
        "verdict_inspected": inspected_ppm // 100,
        "verdict_length_mm": _round_scaled(latest.length_m, scale=1000),
        "verdict_coil": latest.coil_name,
    }


def _round_scaled(value: float | None, scale: int = 1) -> int | None:
    return None if value is None else round(value * scale)
