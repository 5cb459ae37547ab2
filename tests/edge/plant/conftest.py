import contextlib

import pytest

from tests.support.fake_appliance import FakeAppliance
from tests.support.mosquitto import Mosquitto


@pytest.fixture
def start_appliance(model, tmp_path):
    """A function that starts a `FakeAppliance` with the given config sections."""
    with contextlib.ExitStack() as cleanup:

        def start_with_sections(**sections):
            appliance = FakeAppliance(model, tmp_path / "data", **sections)
            cleanup.callback(appliance.close)
            return appliance

        yield start_with_sections


@pytest.fixture(name="broker")
def start_broker(tmp_path):
    """An MQTT broker that is not started yet."""
    with contextlib.closing(Mosquitto(tmp_path)) as mosquitto:
        yield mosquitto
