"""The HTTP API of one daemon that has several users and two stored coils."""

import codecs
import contextlib
import csv
import io

import httpx
import pytest

from tests.support.commands import run_failing_command, run_successful_command
from tests.support.daemon import DaemonProcess
from tests.support.polling import wait_until
from tests.support.record_factories import (
    NO_SCRATCHES_RULES,
    make_event_fields,
    open_writer,
    save_coil,
)

UNSAFE_COIL_NAME = '=1+1 <b>"Ø/../x;'
"""It needs escaping in CSV, HTML and file names."""
RIGHTS_BY_POST_PATH = {
    "/api/alarms/acknowledge": "acknowledge",
    "/api/alarms/shelve": "acknowledge",
    "/api/line": "signal",
    "/api/reviews": "judge",
    "/api/reviews/{action}/undo": "judge",
    "/api/live/pause": "judge",
    "/api/events": "judge",
    "/api/coils/{coil_id}/lock": "judge",
    "/api/reload": "manage",
}
ALL_RIGHTS = {"view", *RIGHTS_BY_POST_PATH.values()}


def make_token(right):
    """Return the token of the user who has only `right`. "all" gives the console's own token."""
    return right.ljust(16, "-")


def make_auth_header(right):
    return {"Authorization": f"Bearer {make_token(right)}"}


@pytest.fixture(scope="module")
def config_path(tmp_path_factory):
    config_text = '[[cameras]]\nsource = "sim:rows_per_s=100"\n'
    config_text += f'[console]\ntoken = "{make_token("all")}"\n'
    for right in ALL_RIGHTS:
        config_text += f'[[console.users]]\nname = "{right}-user"\n'
        config_text += f'token = "{make_token(right)}"\nrights = ["{right}"]\n'
    path = tmp_path_factory.mktemp("api") / "site.toml"
    path.write_text(config_text)
    return path


@pytest.fixture(name="daemon", scope="module")
def start_shared_daemon(config_path):
    data_dir = config_path.parent / "data"
    with contextlib.closing(open_writer(data_dir)) as store:
        events = [make_event_fields(5), make_event_fields(7, "<i>dent")]
        save_coil(store, events, name=UNSAFE_COIL_NAME, rules=NO_SCRATCHES_RULES)
        save_coil(store, [make_event_fields(1.5)], name="000123", rules=NO_SCRATCHES_RULES)
    daemon = DaemonProcess("run", "--config", config_path, data_dir=data_dir)
    daemon.http.headers.update(make_auth_header("all"))
    yield daemon
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log


def test_every_route_requires_its_right(daemon):
    client = daemon.http
    for path, methods in client.get("/api/openapi.json").json()["paths"].items():
        url = daemon.url.removesuffix("/") + path.replace("{", "").replace("}", "")
        for method in methods:
            assert httpx.request(method, url, trust_env=False).status_code == 401
            required_right = RIGHTS_BY_POST_PATH.get(path, "manage") if method == "post" else "view"
            for right in ALL_RIGHTS - {required_right}:
                response = client.request(method, url, headers=make_auth_header(right))
                assert response.status_code == 403, (path, right)
    for path in ("/", "/static/main.js", "/crops/000000/1.jpg", "/metrics"):
        assert client.get(path, headers=make_auth_header("view")).status_code == 200
        assert client.get(path, headers=make_auth_header("signal")).status_code == 403
        assert client.get(path, headers=make_auth_header("nobody")).status_code == 401


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 403),
        ({"Origin": "http://appliance:8470", "Host": "appliance:8470"}, 204),
    ],
)
def test_post_is_accepted_only_from_same_origin(daemon, headers, expected_status):
    response = daemon.http.post("/api/alarms/acknowledge", headers=headers)
    assert response.status_code == expected_status


def test_control_routes_take_effect_and_are_journaled(daemon):
    def send_post(path, right, body):
        headers = make_auth_header(right) | {"X-Person": "%C3%98"}
        return daemon.http.post(path, json=body, headers=headers)

    def get_json(path):
        return daemon.http.get(path).json()

    response = send_post("/api/line", "signal", {"coil": " 24-1187 ", "speed_m_min": 6})
    coil_path = f"/api/coils/{response.json()['coil_id']}"
    assert daemon.get_status()["coil"] == "24-1187"
    assert daemon.get_status()["speed_m_min"] == pytest.approx(6)
    assert send_post("/api/line", "signal", {"coil": "another", "end": True}).status_code == 409
    send_post("/api/line", "signal", {"end": True})
    wait_until(lambda: get_json(coil_path).get("verdict") == "ungraded")
    send_post(f"{coil_path}/lock", "judge", {"locked": True})
    assert get_json("/api/system")["disk"]["locked_coils"] == 1
    send_post("/api/alarms/shelve", "acknowledge", {"class": "patches", "minutes": 5})
    assert [shelved["class"] for shelved in daemon.get_status()["shelved"]] == ["patches"]
    assert send_post("/api/reload", "all", None).status_code == 204

    wait_until(lambda: get_json("/api/journal")[-1]["action"] == "reload")
    entries = [entry for entry in get_json("/api/journal") if "Ø" in entry["person"]]
    assert [(entry["action"], entry["person"]) for entry in entries] == [
        ("begin coil", "Ø (signal-user)"),
        ("end coil refused", "Ø (signal-user)"),
        ("end coil", "Ø (signal-user)"),
        ("lock", "Ø (judge-user)"),
        ("shelve", "Ø (acknowledge-user)"),
        ("reload", "Ø"),
    ]


def test_refused_request_is_journaled_without_its_token(daemon):
    def get_journal():
        return daemon.http.get("/api/journal", params={"last": 1000}).json()

    daemon.http.post("/api/line", json={}, auth=(make_token("all"), "wrong"))
    wait_until(lambda: get_journal()[-1]["detail"].startswith("POST /api/line: 401"))
    entries = get_journal()
    assert (entries[-1]["action"], entries[-1]["person"]) == ("request refused", "client 127.0.0.1")
    assert make_token("all") not in str(entries)


def test_reload_rejects_invalid_config_and_reports_problem(daemon, config_path):
    valid_text = config_path.read_text()
    config_path.write_text(f"{valid_text}[modell]\n")
    assert "modell" in daemon.http.post("/api/reload").json()["detail"]
    assert "modell" in daemon.http.get("/healthz").json()["problems"][-1]
    config_path.write_text(valid_text)
    assert daemon.http.post("/api/reload").status_code == 204


def test_review_normalizes_class_name_spelling(daemon):
    review = {"events": [3], "class": " Rolled in scale", "note": "seen at the recoiler"}
    action_id = daemon.http.post("/api/reviews", json=review).json()["action"]
    assert daemon.http.get("/api/events/3").json()["class"] == "rolled-in_scale"
    undo_result = daemon.http.post(f"/api/reviews/{action_id}/undo").json()
    assert undo_result["coils"][0]["verdict"] == "hold"


@pytest.mark.parametrize(
    ("path", "body", "expected_status", "expected_detail"),
    [
        ("/api/events?since=yesterday", None, 422, "since: "),
        ("/api/events?since=0001-01-01T00:00%2B05:00", None, 422, "four digits"),
        ("/api/events/99999999999999999999", None, 422, "event_id: "),
        ("/api/coils/999", None, 404, "no coil 999"),
        ("/api/coils/1/map?end=inf", None, 422, "end: "),
        ("/api/coils/1/strip.jpg?lane=side", None, 404, "no such lane"),
        ("/api/coils/1/report?zone=../x", None, 422, "zone: "),
        ("/stream.mjpg?camera=side", None, 404, "no camera"),
        ("/api/line", '{"length_m": NaN}', 422, "length_m: "),
        ("/api/line", '{"coil": "a\\nb"}', 422, "printable"),
        ("/api/line", '{"coil": ', 422, "body: "),
        ("/api/line", " " * 70_000, 413, "at most 65536 bytes"),
        ("/api/reviews", '{"events": [1], "note": "\\ud800"}', 422, "note: "),
        ("/api/reviews", f'{{"events": {[1] * 501}}}', 422, "at most 500"),
        ("/api/reviews", '{"events": [1], "review": "dismissed", "note": " "}', 409, "reason"),
        ("/api/alarms/shelve", '{"class": "patch", "minutes": 5}', 409, "'patches'"),
        ("/api/live/pause", '{"run": 1}', 409, "has expired"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_invalid_request_gets_error_detail(daemon, path, body, expected_status, expected_detail):
    headers = {"Content-Type": "application/json"}
    response = daemon.http.request("POST" if body else "GET", path, content=body, headers=headers)
    assert response.status_code == expected_status
    assert expected_detail in response.json()["detail"]


def test_csv_download_is_escaped_and_matches_command_output(daemon):
    content = daemon.http.get("/api/events.csv?before=4").content
    assert content.startswith(codecs.BOM_UTF8)
    rows = list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))
    assert [row["coil"] for row in rows] == [f"'{UNSAFE_COIL_NAME}"] * 2 + ["'000123"]
    options = "--data-dir", daemon.data_dir, "--format", "csv"
    command_output = run_successful_command("edge-inspect", "events", *options).stdout
    assert command_output.splitlines()[:4] == content.decode().splitlines()

    content = daemon.http.get("/api/coils.csv?coil_id=1&decimal=comma").content
    [coil] = csv.DictReader(io.StringIO(content.decode("utf-8-sig")), delimiter=";")
    assert coil["coil"] == f"'{UNSAFE_COIL_NAME}"
    assert (coil["length_m"], coil["verdict"]) == ("100,0", "hold")


def test_coil_report_escapes_names(daemon, tmp_path):
    response = daemon.http.get("/api/coils/1/report")
    assert response.headers["content-disposition"].endswith("''coil-_1_1__b__%C3%98_.._x_.html")
    report_path = tmp_path / "report.html"
    report_command = "edge-inspect", "report", "--data-dir", daemon.data_dir
    run_successful_command(*report_command, UNSAFE_COIL_NAME, "--out", report_path)
    for html in (response.text, report_path.read_text()):
        assert "Coil =1+1 &lt;b&gt;&#34;Ø/../x;" in html
        assert "&lt;i&gt;dent" in html
        assert "<i>" not in html
    assert "no pass 2 of coil" in run_failing_command(*report_command, "000123", "--pass", 2)
