"""Coverage across the strip, from the camera's pixels to the stored verdict."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from edge.capture.simulator import Simulator
from edge.config import Config
from edge.diagnostics.cameras import CameraSample
from edge.diagnostics.width_coverage import check_width_coverage
from edge.store.coil_map import get_coil_map, get_map_axes
from edge.store.reader import open_read_only
from edge.store.verdicts import compute_grade
from tests.support.fake_line import FakeLine

CAMERA = {"mm_per_px": 0.5, "row_pitch_mm": 0.5}
SITE = {"model": {"accepted": True}, "products": {"default": {"rules": [{"min_score": 1}]}}}


def make_strip(left_px=60, right_px=708, row_count=1024):
    """Return steady strip between two columns, in front of a uniform background."""
    image = Simulator(1, 768, 0, defect_chance=0).rows(0, row_count)
    image[:, :left_px] = image[:, right_px:] = 12
    return image


def run_coils(model, data_dir, *coils, **camera_settings):
    """Inspect coils, each given as its name, image and ordered width."""
    line = FakeLine(model, data_dir, CAMERA | camera_settings, **SITE)
    for name, image, width_mm in coils:
        line.now += 10
        line.send_signal(coil=name, width_mm=width_mm)
        for frame in np.split(image, len(image) // 128):
            line.now += 0.1
            line.push_frame(frame)
    return [coil for coil in line.finish_run().coils if coil["kind"] == "named"]


def test_failed_lamp_prevents_pass_after_restart_and_regrading(model, tmp_path):
    partly_lit = make_strip(right_px=560)
    run_coils(model, tmp_path, ("A", make_strip(), None), ("B", partly_lit, None))
    coils = run_coils(
        model, tmp_path, ("C", partly_lit, None), ("D", partly_lit, 324), ("E", partly_lit, 250)
    )
    expected_verdicts = ["pass", "incomplete", "incomplete", "incomplete", "pass"]
    assert [coil["verdict"] for coil in coils] == expected_verdicts
    assert "ordered width would settle it" in coils[2]["reasons"][0]["text"]
    assert "the ordered width is 324 mm" in coils[3]["reasons"][0]["text"]

    with closing(sqlite3.connect(tmp_path / "events.db")) as db:
        db.execute("DELETE FROM coils WHERE name = 'A'")
        assert db.execute("SELECT count(DISTINCT coil_id) FROM width_runs").fetchone() == (4,)
        coil_id = coils[1]["id"]
        assert compute_grade(db, coil_id).verdict == "incomplete"
        [(basis_json,)] = db.execute("SELECT basis FROM coils WHERE id = ?", [coil_id])
        released_basis = json.loads(basis_json) | {"version": 1}
        db.execute("UPDATE coils SET basis = ?", [json.dumps(released_basis)])
        assert compute_grade(db, coil_id).verdict == "pass"


def test_map_gives_measured_edges_from_drive_side(model, tmp_path):
    image = np.vstack([make_strip(40, 700, 2048), make_strip(140, 600, 2048)])
    [coil] = run_coils(model, tmp_path, ("A", image, None), drive_side="right", offset_mm=-34)
    assert coil["verdict"] == "pass"
    with open_read_only(tmp_path) as db:
        axes = get_map_axes(db, coil["id"])
        wide, narrow = get_coil_map(db, axes, 0, axes.length)["widths"]
    for section, expected_mm in ((wide, (0, 330, 330)), (narrow, (50, 280, 230))):
        measured_mm = section["near_edge"], section["far_edge"], section["width"]
        assert measured_mm == pytest.approx(expected_mm, abs=1)
    assert (wide["start"], wide["end"], narrow["end"]) == (0, narrow["start"], 2.048)


@pytest.mark.parametrize(
    ("column_ranges", "partial_width", "expected_outcome"),
    [
        ([(0, 640), (600, 1536)], False, "ok"),
        ([(0, 640), (896, 1536)], False, "FAIL"),
        ([(0, 640)], False, "FAIL"),
        ([(400, 1040)], False, "FAIL"),
        ([(0, 640)], True, "note"),
    ],
)
def test_check_requires_edge_to_edge_coverage(column_ranges, partial_width, expected_outcome):
    image = Simulator(1, 1536, defect_chance=0).rows(0, 512)
    cameras = [
        CAMERA | {"name": f"c{start}", "offset_mm": start / 2 - 48} for start, _ in column_ranges
    ]
    config = Config.model_validate(
        {"cameras": cameras, "products": {"default": {"partial_width": partial_width}}}
    )
    samples = [
        CameraSample(camera, "fake", "line", False, image[:, start:end], [], None)
        for camera, (start, end) in zip(config.cameras, column_ranges, strict=True)
    ]
    [result] = check_width_coverage(config, samples, None)
    assert result.outcome == expected_outcome
