import os
from pathlib import Path

import pytest
from hypothesis import settings

from edge.detection.detector import Detector
from edge.inference.session import open_session
from tests.support.daemon import DaemonProcess

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_TESTS_DIRECTORY = Path(__file__).parent
_SLOW_FIXTURES = {"real_data", "start_daemon"}
_SLOW_PATHS = (
    "appliance/",
    "contracts/",
    "edge/capture/gstreamer/",
    "edge/capture/test_aravis.py",
    "edge/capture/test_camera",
    "edge/capture/test_simulator.py",
    "edge/cli/",
    "edge/console/test_browser.py",
    "edge/console/test_server.py",
    "edge/deployment/test_activation.py",
    "edge/detection/anomaly/",
    "edge/detection/test_host_window_detector.py",
    "edge/inspection/test_area_scan.py",
    "edge/inspection/test_scale_selector.py",
    "edge/learning/",
    "export/cli/",
    "export/conversion/",
    "export/gpu_runtimes/",
    "export/models/",
    "export/training/",
    "integration/",
)
"""These tests start processes or pipelines, or run many inferences."""
_WORKER_GROUPS_BY_DIRECTORY = {
    "conversion": "traced_networks",
    "gpu_runtimes": "traced_networks",
    "contracts": "contracts",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the slow tests, and keep tests that share slow fixtures on one xdist worker."""
    for item in items:
        group = _WORKER_GROUPS_BY_DIRECTORY.get(item.path.parent.name, item.module.__name__)
        item.add_marker(pytest.mark.xdist_group(group))
        relative_path = item.path.relative_to(_TESTS_DIRECTORY).as_posix()
        if relative_path.startswith(_SLOW_PATHS) or _SLOW_FIXTURES & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def real_data():
    """The directory of real steel images."""
    directory = os.environ.get("EDGE_TEST_DATA")
    if not directory:
        pytest.skip("needs real images: set EDGE_TEST_DATA (see docs/development/conventions.md)")
    return Path(directory)


@pytest.fixture(name="model", scope="session")
def load_model():
    return open_session("strip-net")


@pytest.fixture(name="detector", scope="session")
def create_detector(model):
    return Detector(model)


@pytest.fixture
def start_daemon(tmp_path):
    """Start `edge-inspect` in the background. Any that still runs after the test is killed."""
    daemons = []

    def start_process(*arguments, **options):
        daemons.append(DaemonProcess(*arguments, data_dir=tmp_path / "data", **options))
        return daemons[-1]

    yield start_process
    for daemon in daemons:
        daemon.kill()
