"""Renders the appliance's status and totals in the Prometheus text format."""

import contextlib
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, get_args

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from edge.application.application import Application
from edge.application.status import CameraSnapshot, StatusSnapshot
from edge.common.errors import UserError
from edge.config import Config
from edge.domain.frames import LossCause
from edge.store import outbox
from edge.store.reader import open_read_only
from edge.strip.grading.reason import Verdict

_Samples = float | Mapping[Any, float | None] | None
"""A single value, or values keyed by one label value or by a tuple of label values."""

_HEALTHY_HELP = "1 while inspecting, or idle for a valid reason."
_CAMERA_METRICS: Sequence[tuple[str, str, Callable[[CameraSnapshot], float | None]]] = (
    ("camera_healthy", _HEALTHY_HELP, lambda camera: camera.health.is_healthy),
    ("pixels_total", "Pixels inspected.", lambda camera: camera.inspected_pixel_count),
    ("inspected_rows_total", "Rows inspected.", lambda camera: camera.inspected_row_count),
    ("gap_rows_total", "Rows known to be lost in gaps.", lambda camera: camera.gap_row_count),
    ("brightness", "The image's gray level, from 0 to 255.", lambda camera: camera.brightness),
    ("focus", "The image's sharpness, on the scale of min_focus.", lambda camera: camera.focus),
)
"""The name, help text and getter of each metric whose only label is the camera."""


def render_metrics(application: Application) -> tuple[bytes, str]:
    """Return the metrics page and its content type.

    It reads from disk, so do not call it on an event loop.
    """
    registry = CollectorRegistry()
    registry.register(_ApplicationCollector(application))
    ProcessCollector(registry=registry)
    return generate_latest(registry), CONTENT_TYPE_PLAIN_0_0_4


class _ApplicationCollector(Collector):
    def __init__(self, application: Application) -> None:
        self._application = application

    def collect(self) -> Iterator[Metric]:
        status = self._application.get_status()
        yield from _collect_appliance_metrics(status)
        yield from _collect_camera_metrics(status.cameras)
        yield from _collect_verdict_metrics(status)
        yield from _collect_disk_metrics(self._application.config)


def _build_metric(name: str, help_text: str, samples: _Samples, *label_names: str) -> Metric:
    """Build a counter if `name` ends in `_total`, and a gauge otherwise.

    A value of None gets no sample, so that an unknown quantity never reads as zero.
    """
    family_type = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = family_type(f"edge_inspect_{name}", help_text, labels=label_names)
    values_by_labels = samples if isinstance(samples, Mapping) else {(): samples}
    for labels, value in values_by_labels.items():
        if value is not None:
            family.add_metric([labels] if isinstance(labels, str) else labels, float(value))
    return family


def _collect_appliance_metrics(status: StatusSnapshot) -> Iterator[Metric]:
    model = status.model
    model_info = {(model.name, model.digest, model.runtime_name): 1}
    yield _build_metric("model_info", "The active model.", model_info, "model", "digest", "runtime")
    yield _build_metric("healthy", _HEALTHY_HELP, status.health.is_healthy)
    yield _build_metric("problems", "Problems that need attention.", len(status.problems))
    yield _build_metric("alarm", "1 while an alarm is unacknowledged.", bool(status.alarms))
    yield _build_metric("alarms_total", "Alarms raised.", status.raised_alarm_count)
    # Each series starts at zero, so that PromQL's increase() includes the first event.
    event_counts = dict.fromkeys(model.class_names, 0) | dict(status.total_event_counts)
    yield _build_metric(
        "events_total", "Defects detected, including those withdrawn later.", event_counts, "class"
    )
    yield _build_metric("line_speed_meters_per_second", "The line speed.", status.speed_m_s)
    yield _build_metric(
        "line_data_stale", "1 if line data has stopped arriving.", status.is_line_data_stale
    )
    link_states = {link.name: link.is_connected for link in status.links}
    yield _build_metric("link_up", "1 while a plant link is connected.", link_states, "link")


def _collect_camera_metrics(cameras: Sequence[CameraSnapshot]) -> Iterator[Metric]:
    for name, help_text, get_value in _CAMERA_METRICS:
        values = {camera.settings.name: get_value(camera) for camera in cameras}
        yield _build_metric(name, help_text, values, "camera")
    gap_counts = {
        (camera.settings.name, cause): camera.gap_counts.get(cause, 0)
        for camera in cameras
        for cause in get_args(LossCause)
    }
    yield _build_metric(
        "gaps_total", "Sections of strip that were not inspected.", gap_counts, "camera", "cause"
    )


def _collect_verdict_metrics(status: StatusSnapshot) -> Iterator[Metric]:
    if latest := status.latest_verdict:
        verdict_flags = {verdict: verdict == latest.verdict for verdict in get_args(Verdict)}
        yield _build_metric(
            "last_coil_verdict", "1 for the last coil's verdict.", verdict_flags, "verdict"
        )
        yield _build_metric(
            "last_coil_inspected_ratio",
            "The fraction of the last coil that was inspected.",
            latest.inspected_fraction,
        )


def _collect_disk_metrics(config: Config) -> Iterator[Metric]:
    # A disk failure is already counted in `problems`, and must not suppress the other metrics.
    with contextlib.suppress(OSError, UserError):
        free_bytes = shutil.disk_usage(config.data_dir).free
        yield _build_metric("disk_free_bytes", "Free space in the data directory.", free_bytes)
        if config.mqtt:
            with open_read_only(config.data_dir) as db:
                pending_count = outbox.count_pending_messages(db)
            yield _build_metric("outbox_messages", "Messages queued for the broker.", pending_count)
