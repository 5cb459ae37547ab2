"""Property test of the row locator under arbitrary sequences of frames, losses and signals."""

from collections import deque

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from edge.config import CameraConfig
from edge.domain.coil import Coil
from edge.domain.frames import CaptureItem, FrameLoss
from edge.domain.line_signal import Signal
from edge.strip.position.calibration import CameraCalibration
from edge.strip.position.coil_segmenter import CoilStarted, LocatedFrame
from edge.strip.position.odometer import Odometer
from edge.strip.position.row_locator import RowLocator

REPORTED_LOSS_DETAIL = "reported by the camera"
ACTIONS = st.one_of(
    st.tuples(st.sampled_from(["frame", "frame", "dropped"]), st.integers(1, 700)),
    st.tuples(st.sampled_from(["coil", "end", "camera_lost", "stopped", "empty"]), st.just(0)),
    st.tuples(st.just("no_frame"), st.integers(1, 80)),
    st.tuples(st.sampled_from(["counter", "speed"]), st.integers(-5, 600)),
)


def make_numbered_frame(first_row, row_count):
    """Return a frame whose two columns hold the low and high byte of each row's number."""
    row_numbers = np.arange(first_row, first_row + row_count)
    return np.stack([row_numbers % 256, row_numbers // 256], axis=1).astype(np.uint8)


def decode_row_numbers(frames):
    return [low + 256 * high for frame in frames for low, high in frame.pixels.tolist()]


@settings(max_examples=300)
@example(actions=[("empty", 0), ("frame", 1)], distance_m=0, rows_per_s=None)
@given(
    actions=st.lists(ACTIONS, max_size=40),
    distance_m=st.sampled_from([0, 0.3, 2]),
    rows_per_s=st.sampled_from([None, 900]),
)
def test_row_locator_emits_each_row_once_and_coils_in_order(actions, distance_m, rows_per_s):
    odometer = Odometer(stale_s=3)
    pending_coils = deque([Coil(0, "first", "run", "p")])

    def take_pending_coil(signaled_by):
        if pending_coils and pending_coils[0].signal_time <= signaled_by:
            return pending_coils.popleft()
        return None

    locator = RowLocator(
        # Low row numbers are dark pixels, which an empty line would otherwise skip as background.
        CameraConfig(distance_m=distance_m, min_brightness=0),
        CameraCalibration(1, 1, rows_per_s),
        odometer.get_reading,
        take_pending_coil,
    )
    timestamp = 100.0
    sent_row_count = dropped_row_count = 0
    next_coil_id = 1
    outputs = []
    for action, amount in actions:
        timestamp += 0.05
        items = []
        if action == "frame":
            items = [make_numbered_frame(sent_row_count, amount)]
            sent_row_count += amount
        elif action == "dropped":
            items = [FrameLoss("dropped", REPORTED_LOSS_DETAIL, amount)]
            dropped_row_count += amount
        elif action == "camera_lost":
            items = [FrameLoss("camera_lost", "")]
        elif action == "no_frame":
            items = [None] * amount
        elif action in ("coil", "end"):
            reading = odometer.get_reading(timestamp)
            kind = "named" if action == "coil" else "between"
            pending_coils.append(
                Coil(next_coil_id, "c", kind, "p", timestamp, reading.length_m, reading.epoch)
            )
            next_coil_id += 1
        elif action == "counter":
            odometer.apply_signal(Signal(length_m=amount / 100), timestamp)
        elif action == "speed":
            odometer.apply_signal(Signal(speed_m_min=float(amount)), timestamp)
        else:
            odometer.apply_signal(Signal(state=action), timestamp)
        for item in items:
            timestamp += 0.1
            outputs += locator.locate_item(CaptureItem(item, timestamp))
    outputs += locator.flush_rows()

    coil_ids = [output.coil.id for output in outputs if isinstance(output, CoilStarted)]
    losses = [output for output in outputs if isinstance(output, FrameLoss)]
    frames = [output for output in outputs if isinstance(output, LocatedFrame)]
    assert coil_ids == list(range(len(coil_ids)))
    assert not outputs or isinstance(outputs[0], CoilStarted)
    assert all((loss.rows or 0) >= 0 for loss in losses)
    if not rows_per_s:  # Resampling changes both the pixels and the row counts.
        assert decode_row_numbers(frames) == list(range(sent_row_count))
        reported_losses = [loss for loss in losses if loss.detail == REPORTED_LOSS_DETAIL]
        assert sum(loss.rows for loss in reported_losses) == dropped_row_count
