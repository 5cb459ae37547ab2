"""A data directory written by commit 58ccc09 must yield the same values in every later version."""

import io
import json
import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from tests.contracts import scenario, support
from tests.contracts.snapshot import assert_matches_snapshot, describe_structure, mask_values
from tests.contracts.support import list_records, read_json, read_registers, run_inspect

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def data_directory(tmp_path):
    return shutil.copytree(support.DATA_DIRECTORY_FIXTURE, tmp_path / "data")


@pytest.fixture(name="daemon", scope="module")
def start_shared_daemon(tmp_path_factory):
    directory, modbus_port = tmp_path_factory.mktemp("released"), support.find_free_port()
    shutil.copytree(support.DATA_DIRECTORY_FIXTURE, directory / "data")
    outbox = support.query_store(directory / "data", "SELECT * FROM outbox")
    with ExitStack() as stack:
        if support.MOSQUITTO:
            broker_port, messages = stack.enter_context(support.start_broker(directory))
        else:
            broker_port, messages = stack.enter_context(support.reserve_closed_port()), []
        source = "sim:width=640,rows_per_s=200"
        config_path = scenario.write_config(directory, source, broker_port, modbus_port)
        client = stack.enter_context(support.start_daemon(config_path))
        [coil] = client.get_json("/api/coils?coil=A-100")
        # Read before any test modifies the store, so that the tests are order-independent.
        yield SimpleNamespace(
            client=client,
            modbus_port=modbus_port,
            messages=messages,
            outbox=outbox,
            coil_id=coil["id"],
            responses=read_stored_records(client, coil["id"]),
            verdict_registers=read_registers(modbus_port, 200, "iHHi64s"),
        )


def read_stored_records(client, coil_id):
    [coil_with_gap] = client.get_json("/api/coils?coil=B-100")
    paths = (
        *(f"/api/{name}?text=-100" for name in ("events", "coils", "trend")),
        "/api/events?text=-100&review=accepted&class=scratches",
        "/api/coils?text=-100&verdict=reject&since=2020-01-01T00:00:00Z",
        "/api/events/1",
        f"/api/coils/{coil_id}",
        f"/api/coils/{coil_id}/map",
        f"/api/coils/{coil_with_gap['id']}/map",
        "/api/classes",
        "/api/journal",
    )
    # Without `since`, the trend covers only the last 30 days.
    paths = [path + "&since=2020-01-01T00:00:00Z" * ("trend" in path) for path in paths]
    responses = {path: client.get_json(path) for path in paths}
    # This run adds a `start` entry, whose time and version vary.
    journal = responses["/api/journal"]
    responses["/api/journal"] = [entry for entry in journal if entry["action"] != "start"]
    responses["/api/groups"] = describe_structure(client.get_json("/api/groups?coil=A-100"))
    for path in "/api/events.csv?text=-100", "/api/coils.csv?text=-100&decimal=comma":
        responses[path] = client.get(path).content.decode().split("\r\n")
    return responses


@pytest.mark.parametrize("command", ["events", "coils", "gaps"])
def test_listings_return_the_stored_values(data_directory, command):
    options = command, "--data-dir", data_directory
    listings = {
        "json": list_records(command, data_directory),
        "csv": run_inspect(*options, "--format", "csv").splitlines(),
        "table columns": run_inspect(*options).splitlines()[0].split(),
    }
    assert_matches_snapshot(f"listing-{command}", listings)


def test_rollback_follows_the_stored_activation_history(data_directory):
    def list_models():
        models = mask_values(list_records("models", data_directory), "folder")
        return sorted(models, key=lambda model: model["name"])

    csv_output = run_inspect("models", "--data-dir", data_directory, "--format", "csv")
    states = {"csv header": csv_output.splitlines()[0], "before": list_models()}
    run_inspect("models", "rollback", "--data-dir", data_directory)
    states["after"] = list_models()
    states["active.json"] = read_json(data_directory / "models/active.json")
    assert_matches_snapshot("rollback", states)


def test_learned_bundle_detects_the_same_anomalies(data_directory):
    name = read_json(data_directory / "models/active.json")["history"][-1]["bundle"]
    options = "--model", data_directory / "models" / name, "--format", "json"
    output = run_inspect("detect", support.RECORDING_FIXTURE / "00000001.png", *options)
    [detection, *_] = support.parse_json_lines(output)
    assert detection["class"] == "unknown"
    assert_matches_snapshot("anomaly-detection", mask_values(detection, "image", "score"))


def test_dataset_directory_content(data_directory, tmp_path):
    output_directory = tmp_path / "dataset"
    run_inspect("dataset", "--data-dir", data_directory, "--out", output_directory)
    content = {}
    for name in support.list_files(output_directory):
        if name.startswith("images/"):
            with Image.open(output_directory / name) as image:
                content[name] = f"{image.format} {image.mode} {image.size}"
        else:
            lines = (output_directory / name).read_text().splitlines()
            content[name] = [line for line in lines if not line.startswith("#")]
    assert_matches_snapshot("dataset", content)


def test_backup_copies_every_file(data_directory, tmp_path):
    run_inspect("backup", "--data-dir", data_directory, "--out", tmp_path / "backup")
    expected_files = support.list_files(support.DATA_DIRECTORY_FIXTURE)
    assert set(support.list_files(tmp_path / "backup")) >= set(expected_files)


def test_report_shows_the_stored_rules(data_directory):
    page = run_inspect("report", "A-100", "--data-dir", data_directory)
    for text in "A-100", "roll mark", "work roll", "Shift B", "data:image/jpeg":
        assert text in page


def test_api_returns_the_stored_values(daemon):
    assert_matches_snapshot("api-stored-values", daemon.responses)


def test_api_serves_the_stored_images(daemon):
    crop_path = daemon.responses["/api/events/1"]["crop"]
    expected = (support.DATA_DIRECTORY_FIXTURE / crop_path).read_bytes()
    assert daemon.client.get(f"/{crop_path}").content == expected
    [lane] = daemon.responses[f"/api/coils/{daemon.coil_id}/map"]["lanes"]
    response = daemon.client.get(f"/api/coils/{daemon.coil_id}/strip.jpg", params={"lane": lane})
    assert response.headers["content-type"] == "image/jpeg"
    with Image.open(io.BytesIO(response.content)) as image:
        assert np.median(image.convert("L")) > 80


@pytest.mark.parametrize(("path", "status"), [("/api/coils/999", 404), ("/api/coils?last=0", 422)])
def test_api_errors_have_one_detail_string(daemon, path, status):
    response = daemon.client.get(path)
    assert response.status_code == status
    assert describe_structure(response.json()) == {"detail": "string"}


def test_regrading_applies_the_stored_rules(daemon):
    client, path = daemon.client, f"/api/coils/{daemon.coil_id}"
    event_ids = [event["id"] for event in client.get_json("/api/events?coil=A-100")]
    dismissal = {"events": event_ids, "review": "dismissed", "note": "oil"}
    review = client.post_json("/api/reviews", dismissal)
    assert client.get_json(path)["verdict"] == "pass"
    client.post_json(f"/api/reviews/{review['action']}/undo")
    actual, expected = client.get_json(path), daemon.responses[path]
    assert actual["verdict"] == "reject"
    assert len(actual["verdicts"]) == len(expected["verdicts"]) + 2
    assert mask_values(actual, "verdicts", "text") == mask_values(expected, "verdicts", "text")


def test_undo_restores_the_stored_review_state(daemon):
    [event] = daemon.client.get_json("/api/events?coil=B-100&review=accepted")
    query = f"/api/events/{event['id']}"
    [review] = daemon.client.get_json(query)["reviews"]
    result = daemon.client.post_json(f"/api/reviews/{review['action']}/undo")
    assert daemon.client.get_json(query)["review"] is None
    assert_matches_snapshot("undo", mask_values(result, "action"))


def test_modbus_verdict_registers_survive_a_restart(daemon):
    assert_matches_snapshot("modbus-verdict", daemon.verdict_registers)


def test_modbus_input_registers_and_metric_names(daemon):
    def write_inputs():
        inputs = 0, 1, 0, 12_000, b"thin", b"F-300"
        support.write_registers(daemon.modbus_port, 300, "HHii64s64s", *inputs)
        status = daemon.client.get_json("/api/status")
        return status if status["coil"] == "F-300" else None

    status = support.wait_until(write_inputs)
    assert (status["product"], status["speed_m_min"]) == ("thin", pytest.approx(12))
    assert support.send_modbus_request(daemon.modbus_port, b"\x06\0\0\0\x01") == b"\x86\x02"

    def get_metrics():
        text = daemon.client.get("/metrics").text
        return text if "edge_inspect_focus{" in text else None

    metrics = {}
    for family in text_string_to_metric_families(support.wait_until(get_metrics)):
        if family.name.startswith("edge_inspect_"):
            labels = {
                name if name in ("digest", "runtime") else f"{name}={value}"
                for sample in family.samples
                for name, value in sample.labels.items()
            }
            metrics[family.name] = " ".join([family.type, *sorted(labels)])
    assert_matches_snapshot("metrics", dict(sorted(metrics.items())))


@pytest.mark.skipif(not support.MOSQUITTO, reason="requires the mosquitto package")
@pytest.mark.parametrize("kind", ["event", "coil"])
def test_stored_outbox_is_published_unchanged(daemon, kind):
    expected = {
        row["id"]: json.loads(row["record"]) for row in daemon.outbox if row["kind"] == kind
    }

    def get_published_messages():
        payloads = support.get_payloads(daemon.messages, f"{kind}s")
        published = {payload["sequence"]: payload for payload in payloads}
        return published if published.keys() >= expected.keys() else None

    published = support.wait_until(get_published_messages)
    assert {sequence: published[sequence][kind] for sequence in expected} == expected
    assert_matches_snapshot(f"mqtt-{kind}", published[min(expected)])


def test_openapi_requests(daemon):
    document = daemon.client.get_json("/api/openapi.json")

    def resolve_schema(node, parent_key=""):
        if isinstance(node, list):
            return [resolve_schema(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            siblings = {key: value for key, value in node.items() if key != "$ref"}
            name = node["$ref"].rpartition("/")[2]
            return resolve_schema(document["components"]["schemas"][name] | siblings)
        omitted = () if parent_key == "properties" else ("title", "description")
        return {key: resolve_schema(node[key], key) for key in sorted(node) if key not in omitted}

    operations = {}
    for path, methods in sorted(document["paths"].items()):
        for method, operation in sorted(methods.items()):
            parameters = resolve_schema(operation.get("parameters", []))
            operations[f"{method.upper()} {path}"] = {
                "operationId": operation["operationId"],
                "parameters": sorted(parameters, key=lambda item: (item["in"], item["name"])),
                "requestBody": resolve_schema(operation.get("requestBody")),
                "success": [status for status in operation["responses"] if status.startswith("2")],
            }
    assert_matches_snapshot("openapi", operations)
