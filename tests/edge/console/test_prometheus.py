import re
import shutil
import subprocess
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from edge.console.prometheus import render_metrics
from edge.domain.frames import FrameLoss
from tests.support.commands import REPOSITORY_ROOT
from tests.support.fake_appliance import FakeAppliance
from tests.support.images import make_scratched_strip
from tests.support.mosquitto import Mosquitto
from tests.support.record_factories import save_coil

ALERT_RULES_PATH = REPOSITORY_ROOT / "firmware-config/prometheus/alerts.yml"
REFERENCE_PAGE = REPOSITORY_ROOT / "docs/reference/http-api.md"


def render_metrics_page(appliance):
    content, _ = render_metrics(appliance.application)
    return content.decode()


def parse_samples(metrics_page):
    """Return values keyed by the metric name, without its prefix, and the label values."""
    return {
        (sample.name.removeprefix("edge_inspect_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(metrics_page)
        for sample in family.samples
    }


@pytest.fixture
def metrics_page(model, tmp_path):
    """The metrics after a defect, a gap and a graded coil, while the MQTT broker is down."""
    with closing(Mosquitto(tmp_path)) as broker:
        sections = {"mqtt": broker.settings, "line": {"stale_s": 600}}
        with closing(FakeAppliance(model, tmp_path / "data", **sections)) as appliance:
            appliance.inspect_frame(make_scratched_strip(1024, 400, 200))
            appliance.inspect_frame(FrameLoss("dropped", "overload", 500))
            appliance.send_signal(speed_m_min=90)
            save_coil(appliance.store, name="A", rules=[{}])
            appliance.wait_for_store()
            return render_metrics_page(appliance)


def test_metrics_omit_unknown_values(model, tmp_path):
    with closing(FakeAppliance(model, tmp_path / "data")) as appliance:
        samples = parse_samples(render_metrics_page(appliance))
    assert samples["healthy",] == samples["events_total", "scratches"] == 0
    assert not {"line_speed_meters_per_second", "brightness"} & {name for name, *_ in samples}


def test_metrics_match_appliance_state(metrics_page):
    samples = parse_samples(metrics_page)
    assert samples["pixels_total", "c0"] == 1024 * 512
    assert (samples["inspected_rows_total", "c0"], samples["gap_rows_total", "c0"]) == (1024, 500)
    assert samples["gaps_total", "c0", "dropped"] == samples["events_total", "scratches"] == 1
    assert samples["line_speed_meters_per_second",] == 1.5
    assert (samples["last_coil_verdict", "pass"], samples["last_coil_verdict", "hold"]) == (1, 0)
    assert (samples["alarm",], samples["link_up", "MQTT"]) == (1, 0)
    assert samples["outbox_messages",] >= 2


def test_documentation_and_alert_rules_name_existing_metrics(metrics_page):
    served_names = set(re.findall(r"(?m)^edge_inspect_(\w+)", metrics_page))
    prometheus_section = REFERENCE_PAGE.read_text().partition("## Prometheus")[2]
    first_table_column = "".join(re.findall(r"(?m)^\|[^|]*", prometheus_section))
    assert set(re.findall(r"`(\w+)`", first_table_column)) == served_names
    alert_rule_names = set(re.findall(r"edge_inspect_(\w+)", ALERT_RULES_PATH.read_text()))
    assert alert_rule_names and alert_rule_names < served_names


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's promtool")
def test_promtool_accepts_metrics_and_alert_rules(metrics_page):
    subprocess.run(["promtool", "check", "metrics"], input=metrics_page.encode(), check=True)
    subprocess.run(["promtool", "check", "rules", ALERT_RULES_PATH], check=True)
