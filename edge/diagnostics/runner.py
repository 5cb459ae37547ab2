"""The sequence of checks that `edge-inspect check` runs."""

import os
from collections.abc import Iterator
from pathlib import Path

from edge.config import CameraConfig, Config
from edge.diagnostics.cameras import CameraSample, check_camera_sample, sample_camera
from edge.diagnostics.network import check_broker, check_daemon_health, check_port
from edge.diagnostics.result import CheckResult, run_check
from edge.diagnostics.system import check_disk, check_models, is_daemon_running
from edge.diagnostics.throughput import check_throughput
from edge.diagnostics.width_coverage import check_width_coverage
from edge.strip.position.calibration import resolve_calibration

_LOWEST_PRIORITY_NICENESS = 19


def run_all_checks(
    config: Config, image_directory: Path, strip_width_mm: float | None
) -> Iterator[CheckResult]:
    """Run all checks, and yield the results in report order.

    While the daemon is running, its health is reported in place of the camera and throughput
    checks, which would disturb the inspection.

    Args:
        config: The site config.
        image_directory: Where to save an image from each camera.
        strip_width_mm: The width of the strip in view, from which the scale is derived.
    """
    has_running_daemon = is_daemon_running(config.data_dir)
    if has_running_daemon:
        os.nice(_LOWEST_PRIORITY_NICENESS)
    model_results = list(run_check("model", check_models(config)))
    yield from model_results
    yield from run_check("disk", check_disk(config))
    yield check_port("console", config.console.listen, has_running_daemon)
    if config.modbus:
        yield check_port("modbus", config.modbus.listen, has_running_daemon)
    if config.mqtt:
        yield from run_check("mqtt", check_broker(config.mqtt))

    if has_running_daemon:
        yield from check_daemon_health(config.console)
        yield CheckResult(
            "FAIL" if strip_width_mm else "note",
            "cameras",
            "images and speed are not checked while the daemon is running: "
            "first run sudo systemctl stop edge-inspect",
        )
        return

    samples: list[CameraSample] = []

    def check_camera(camera: CameraConfig) -> Iterator[CheckResult]:
        if camera.source is None:
            yield CheckResult("to do", camera.name, "the camera has no source: set cameras.source")
            return
        sample = sample_camera(camera)
        yield from check_camera_sample(sample, image_directory, strip_width_mm)
        # This raises the error that the daemon would raise for an unusable calibration.
        resolve_calibration(camera, config.line, sample.mode, is_live=sample.is_live)
        samples.append(sample)

    for camera in config.cameras:
        yield from run_check(camera.name, check_camera(camera))
    yield from check_width_coverage(config, samples, strip_width_mm)
    has_usable_models = all(result.outcome == "ok" for result in model_results)
    if has_usable_models and len(samples) == len(config.cameras):
        yield from run_check("speed", check_throughput(config, samples))
