"""Checks of the models and the data directory."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from edge.common.data_directory_lock import DataDirectoryLock
from edge.config import Config
from edge.deployment.model_set import load_model_set
from edge.diagnostics.result import CheckResult
from edge.store.disk_usage import compute_reserve_bytes
from edge.store.reader import open_read_only
from edge.store.schema import DATABASE_FILENAME

_TEST_WRITE_BYTES = 4096


def is_daemon_running(data_dir: Path) -> bool:
    """Return whether a daemon holds the lock on `data_dir`."""
    try:
        return DataDirectoryLock(data_dir).is_held()
    except OSError:
        return False  # `check_disk` reports an unusable data directory.


def check_models(config: Config) -> Iterator[CheckResult]:
    """Load each configured model, and report its runtime. A fallback to the CPU is a failure."""
    detectors = load_model_set(config).detectors.values()
    for session in dict.fromkeys(detector.session for detector in detectors):
        manifest, model_info = session.bundle.manifest, session.model_info
        model_label = f"{manifest.name} ({manifest.target}, {manifest.precision})"
        if model_info.fallback_reason:
            detail = f"{model_label} would run on the CPU: {model_info.fallback_reason}"
            yield CheckResult("FAIL", "model", detail)
            continue
        detail = f"{model_label} passes its probe on {model_info.runtime_name}"
        if model_info.rejected_runtimes:
            detail += f", because {'; '.join(model_info.rejected_runtimes)}"
        yield CheckResult("ok", "model", detail)


def check_disk(config: Config) -> Iterator[CheckResult]:
    """Check that the data directory is writable and has free space, and that its store opens."""
    data_dir = config.data_dir
    data_dir.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=data_dir, buffering=0) as file:
        file.write(bytes(_TEST_WRITE_BYTES))
        os.fsync(file.fileno())
    if (data_dir / DATABASE_FILENAME).exists():
        with open_read_only(data_dir, upgrade=False):  # This raises for a newer store format.
            pass
    free_bytes = shutil.disk_usage(data_dir).free
    detail = f"{data_dir} has {free_bytes / 1e9:.1f} GB free"
    # Retention keeps a full disk near the reserve, so only a much lower value is a failure.
    if free_bytes < compute_reserve_bytes(data_dir, config.retention) / 2:
        yield CheckResult("FAIL", "disk", f"{detail}: free some space, or change data_dir")
    else:
        yield CheckResult("ok", "disk", detail)
