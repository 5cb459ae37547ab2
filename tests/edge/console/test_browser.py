"""End-to-end tests of the console's views, in Chromium."""

import contextlib
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from playwright.sync_api import expect

from edge.capture.images import read_image
from edge.capture.simulator import Simulator
from edge.inference.bundle import SHIPPED_BUNDLES_DIRECTORY
from tests.support.images import make_scratched_strip
from tests.support.polling import wait_until
from tests.support.record_factories import (
    NO_SCRATCHES_RULES,
    make_event_fields,
    open_writer,
    save_coil,
)

SITE_CONFIG_TEMPLATE = """
[[cameras]]
source = '{source}'
mm_per_px = 1
row_pitch_mm = 1
drive_side = "right"
timeout_s = 600
[model]
accepted = true
[products.default]
max_gap_m = 100
[[products.default.rules]]
classes = ["scratches"]
"""
HAS_STRIP_IMAGE_SCRIPT = """() => {
    const canvas = document.querySelector("canvas");
    const context = canvas?.getContext("2d");
    return context?.getImageData(canvas.width / 2, canvas.height - 9, 1, 1).data[1] > 40;
}"""
COUNT_TONES_SCRIPT = """{
    const start = OscillatorNode.prototype.start;
    window.toneCount = 0;
    OscillatorNode.prototype.start = function (when) { toneCount++; start.call(this, when); };
}"""


def write_site_config(directory, source):
    """Write a site config, and return the arguments that run the daemon with it."""
    (directory / "site.toml").write_text(SITE_CONFIG_TEMPLATE.format(source=source))
    return "run", "--config", directory / "site.toml"


def click_button(page, name):
    """Click the last button with this name, which a keyboard shortcut may follow."""
    page.get_by_role("button", name=re.compile(f"^{name}( [A-Z0-9])?$")).last.click()


def submit_dialog(page, **fields):
    for name, text in fields.items():
        page.locator(f"dialog input[name={name}]").fill(text)
    page.keyboard.press("Enter")


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


def test_console_follows_defect_from_alarm_to_report(page, start_daemon, tmp_path):
    os.mkfifo(camera_fifo := tmp_path / "camera")
    strip = make_scratched_strip(7168, 3000, 200)
    parser_element = "rawvideoparse format=gray8 width=512 height=256"
    with camera_fifo.open("r+b", buffering=0) as camera_stream, ThreadPoolExecutor(1) as executor:
        executor.submit(camera_stream.write, strip[:256].tobytes())
        daemon = start_daemon(
            *write_site_config(tmp_path, f"gst:filesrc location={camera_fifo} ! {parser_element}")
        )
        page.add_init_script(COUNT_TONES_SCRIPT)
        page.goto(daemon.url)
        expect(page.get_by_text("No defects so far")).to_be_visible()
        click_button(page, "Start coil")
        submit_dialog(page, coil="<b>24-1187")
        expect(page.locator("#coil")).to_have_text("<b>24-1187")

        camera_stream.write(strip[256:].tobytes())
        expect(page.locator(".card")).to_contain_text("scratches")
        expect(page.locator("#state")).to_have_text("Alarm")
        wait_until(lambda: page.evaluate("toneCount"))
        click_button(page, "Acknowledge")
        expect(page.locator("#state")).to_have_text("Inspecting")
        click_button(page, "End coil")
        click_button(page, "End and grade")
        expect(page.locator("#coil")).to_have_text("None open")
        camera_stream.write(strip[:256].tobytes())
        page.get_by_role("link", name="<b>24-1187 Hold").click()

        [event] = daemon.http.get("/api/events").json()
        length_m = daemon.http.get(f"/api/coils/{event['coil_id']}").json()["length_m"]
        expect(page.get_by_text("1 defect in view")).to_be_visible()
        canvas_bounds = page.locator("canvas").bounding_box()
        across_fraction = 1 - 210 / 512  # The drive side is on the right of the image.
        click_position = {
            "x": canvas_bounds["width"] * event["start_m"] / length_m,
            "y": canvas_bounds["height"] * across_fraction,
        }
        page.locator("canvas").click(position=click_position)
        expect(page.locator("dialog h3")).to_have_text("scratches")
        click_button(page, "Dismiss")
        submit_dialog(page, name="Shift B")
        submit_dialog(page, note="a streak of oil")
        expect(page.locator("dialog .entry-list")).to_contain_text("a streak of oil")
        page.keyboard.press("Escape")
        expect(page.locator("h1 .badge")).to_have_text("Pass")

        with page.expect_download() as download:
            page.get_by_role("link", name="Report").click()
    assert download.value.suggested_filename == "coil-_b_24-1187.html"
    download.value.save_as(tmp_path / "report.html")
    daemon.kill()
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".verdict")).to_have_text("pass")
    last_verdict_row = page.locator("h2:text-is('Verdicts') + table tr").last
    expect(last_verdict_row).to_contain_text("JSTpassShift Ba streak of oil")
    assert all(image.get_attribute("href")[:5] == "data:" for image in page.locator("image").all())


def test_console_shows_refused_coil_command_and_setup_change(page, start_daemon, tmp_path):
    run_arguments = write_site_config(tmp_path, "sim:rows_per_s=300")
    config_path = tmp_path / "site.toml"
    config_text = f"{config_path.read_text()}[line]\nstale_s = 60\n"
    config_path.write_text(config_text)
    daemon = start_daemon(*run_arguments)
    page.goto(daemon.url)
    # Two reports of one coil make the sender a plant that repeats its ID, for `line.stale_s`.
    for _ in range(2):
        response = daemon.http.post("/api/line", json={"coil": "A"}, headers={"X-Person": "<b>L2"})
    coil_id = response.json()["coil_id"]
    coil_path = f"/api/coils/{coil_id}"
    click_button(page, "Start coil")
    submit_dialog(page, coil="B")
    expect(page.get_by_role("alert").filter(has_text="The plant keeps reporting")).to_be_visible()
    wait_until(lambda: "model.name" in daemon.http.get(coil_path).json().get("setup", {}))

    config_path.write_text(config_text.replace("[model]", "[model]\nthresholds.patches = 0.99"))
    daemon.http.post("/api/reload")
    page.goto(f"{daemon.url}#/coil/{coil_id}")
    setup_panel = page.locator(".panel", has=page.get_by_role("heading", name="Setup"))
    expect(setup_panel).to_contain_text(re.compile(r"model.thresholds.patches: [\d.]+ → 0.99"))
    expect(page.get_by_text("begin coil by <b>L2")).to_be_visible()
    expect(page.get_by_text("begin coil refused by console")).to_be_visible()


def test_live_view_adds_missed_defect_on_paused_strip(page, start_daemon, tmp_path):
    daemon = start_daemon(*write_site_config(tmp_path, "sim:rows_per_s=600"))
    page.add_init_script("localStorage.person = 'Shift B'")
    wait_until(lambda: (daemon.get_status()["length_m"] or 0) > 1.5)
    page.goto(daemon.url)
    wait_until(lambda: page.evaluate(HAS_STRIP_IMAGE_SCRIPT))
    page.keyboard.press("p")
    expect(page.get_by_text("Drag to mark")).to_be_visible()
    paused_m = daemon.get_status()["length_m"]
    wait_until(lambda: daemon.get_status()["length_m"] > paused_m + 1)

    canvas_bounds = page.locator("canvas").bounding_box()
    x, y = (
        canvas_bounds["x"] + canvas_bounds["width"] / 4,
        canvas_bounds["y"] + canvas_bounds["height"] - 100,
    )
    drag_mouse(page, (x, y), (x + 40, y + 60))
    submit_dialog(page, name="weld spatter")
    expect(page.locator(".toast")).to_contain_text("1 defect added")
    [event] = daemon.http.get("/api/events?review=confirmed").json()
    assert (event["class"], event["model_class"]) == ("weld spatter", None)
    assert (event["reviewed_by"], event["model_box_px"]) == ("Shift B", None)
    simulator = Simulator()
    x0, y0, x1, _ = event["box_px"]
    assert x0 == pytest.approx(simulator.width_px / 4, abs=3)
    assert paused_m - 1.5 < event["end_m"] < paused_m
    right_edge = simulator.get_left_edge_px(y0) + simulator.width_px - 2 * simulator.margin_px
    assert event["left_mm"] == pytest.approx(right_edge - x1, abs=4)
    crop = read_image(daemon.data_dir / event["crop"]).astype(int)
    left, top, right, bottom = event["crop_px"]
    assert (left, top) == (x0 - 128, y0 - 128)
    expected_crop = simulator.rows(top, bottom - top)[:, left:right]
    assert np.abs(crop - expected_crop).mean() < 2

    click_button(page, "Undo")
    wait_until(lambda: daemon.http.get(f"/api/events/{event['id']}").json()["state"] == "withdrawn")


def test_views_restore_state_from_url(page, start_daemon, tmp_path):
    with contextlib.closing(open_writer(tmp_path / "data")) as store:
        save_coil(
            store,
            [make_event_fields(start_m, "unknown") for start_m in range(1, 7)],
            name="A",
            rules=NO_SCRATCHES_RULES,
        )
    daemon = start_daemon(*write_site_config(tmp_path, "sim:rows_per_s=10"))

    def get_reviews():
        events = daemon.http.get("/api/events?coil=A").json()
        return [(event["review"], event["class"]) for event in reversed(events)]

    page.add_init_script("localStorage.person = 'Shift B'")
    page.goto(f"{daemon.url}#/review?text=a")
    expect(page.locator(".card")).to_have_count(6)
    page.keyboard.type("da")
    wait_until(
        lambda: (
            get_reviews()[:3] == [(review, "unknown") for review in ("dismissed", "accepted", None)]
        )
    )
    expect(page.locator(".selection-status")).to_have_text("Defect 4")

    page.goto(f"{daemon.url}#/review?class=unknown")
    click_button(page, "Select all 4")
    page.keyboard.press("r")
    click_button(page, "scratches")
    expect(page.locator(".toast")).to_contain_text("Coil A changed from pass to hold")
    assert get_reviews()[2:] == [("confirmed", "scratches")] * 4
    page.keyboard.press("u")
    submit_dialog(page, note="the wrong key")
    wait_until(lambda: get_reviews()[2:] == [(None, "unknown")] * 4)

    page.goto(f"{daemon.url}#/history?of=defects&class=unknown&period=8&defect=1")
    click_button(page, "Correct bounding box")
    crop = page.locator("dialog image").bounding_box()
    corner, scale = np.array([crop["x"], crop["y"]]), crop["width"] / 148
    drag_mouse(page, (corner + 10 * scale).tolist(), (corner + 50 * scale).tolist())
    expect(page.locator("dialog .entry-list")).to_contain_text("Bounding box corrected")
    event = daemon.http.get("/api/events/1").json()
    assert event["box_px"] == pytest.approx([346, 946, 386, 986], abs=1)
    page.keyboard.press("Escape")
    event_time = datetime.fromisoformat(event["time"].replace("Z", "+00:00"))
    expect(page.locator("tbody tr").last).to_contain_text(
        f"{event_time.astimezone(ZoneInfo('Asia/Tokyo')):%H:%M}"
    )
    expect(page.locator(".trend-chart figcaption")).to_have_text("unknown5")

    page.goto(f"{daemon.url}#/coil/1?start=2.5&end=4.5&from=tail")
    expect(page.get_by_text("2 defects in view")).to_be_visible()
    expect(page.locator(".length-axis")).to_contain_text("96.5")
    click_button(page, "Whole coil")
    expect(page).to_have_url(f"{daemon.url}#/coil/1?from=tail")
    page.get_by_role("link", name="System").click()
    expect(page.get_by_text("of images stored")).to_be_visible()


def test_console_reconnects_after_daemon_crash(page, start_daemon, tmp_path):
    bundle = shutil.copytree(SHIPPED_BUNDLES_DIRECTORY / "strip-net", tmp_path / "bundle")
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["classes"] = [f"<i>{name}</i>" for name in manifest["classes"]]
    manifest["thresholds"] = dict.fromkeys(manifest["classes"], 0.4)
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    daemon = start_daemon("run", "--source", "sim", "--model", bundle)
    page.goto(daemon.url)
    wait_until(lambda: page.evaluate(HAS_STRIP_IMAGE_SCRIPT))
    expect(page.locator(".card").last).to_contain_text("<i>")
    assert page.locator("i").count() == 0

    daemon.kill()
    expect(page.locator("#state")).to_have_text("No connection")
    wait_until(lambda: not page.evaluate(HAS_STRIP_IMAGE_SCRIPT))

    start_daemon("run", "--source", "sim", port=daemon.http.base_url.port)
    expect(page.locator("#state")).to_have_text("Inspecting")
    wait_until(lambda: page.evaluate(HAS_STRIP_IMAGE_SCRIPT))
