"""The setup and the journal entries that are stored with a verdict."""

import contextlib
import re
from importlib.metadata import version

import pytest

from edge.common.errors import UserError
from edge.config import Config
from edge.console.coil_report import render_coil_report
from edge.deployment.offline_commands import activate_model_offline, roll_back_model_offline
from edge.deployment.registry import ModelRegistry
from edge.domain.line_signal import Signal
from edge.store.journal import get_journal_entries
from edge.store.provenance import get_coil_provenance
from edge.store.reader import open_read_only
from edge.store.search import get_coil_detail
from tests.support.model_registry import make_config
from tests.support.moving_strip import ENCODER_CAMERA, PASSING_CONFIG, MovingStripLine


@pytest.fixture
def open_line(model, tmp_path):
    with contextlib.ExitStack() as stack:

        def create_line(*cameras):
            line = MovingStripLine(model, tmp_path, *cameras or [ENCODER_CAMERA], **PASSING_CONFIG)
            return stack.enter_context(contextlib.closing(line))

        yield create_line


def send_plant_signal(line, **fields):
    line.application.commands.apply_plant_signal(Signal(**fields), actor="PLC")


def reload_sections(line, **sections):
    """Reload the line's config with these sections replaced."""
    document = line.config.model_dump(exclude_unset=True) | sections
    line.config = Config.model_validate(document)
    line.application.commands.reload_config("SIGHUP")


def read_journal(data_dir):
    with open_read_only(data_dir) as db:
        entries = get_journal_entries(db, 1000)
    return [(entry["action"], entry["person"], entry["detail"]) for entry in entries]


def read_coil(line, name):
    [coil_id] = [coil["id"] for coil in line.coils if coil["coil"] == name]
    with open_read_only(line.data_dir) as db:
        return get_coil_provenance(db, get_coil_detail(db, coil_id))


def list_changes(coil, key):
    return [
        (change.camera, change.row, change.position_m, setting.old, setting.new)
        for change in coil["setup_changes"]
        for setting in change.settings
        if setting.key == key
    ]


def test_temporary_threshold_change_is_stored_journaled_and_reported(open_line):
    line = open_line(ENCODER_CAMERA | {"name": "<i>top"})
    class_name, threshold = line.detector.classes[0], float(line.detector.thresholds[0])
    key = f"model.thresholds.{class_name}"
    send_plant_signal(line, coil="A")
    change_rows = []
    for thresholds in {class_name: 0.99}, {}:
        line.move_strip(6)
        change_rows.append(line.cameras[0].status.coverage.end_row)
        reload_sections(line, model={"accepted": True, "thresholds": thresholds})
    line.move_strip(1)
    send_plant_signal(line, coil="B")
    line.move_strip(1)
    line.finish_run()

    coil = read_coil(line, "A")
    assert coil["verdicts"][0]["basis"]["setup"] == coil["setup"]
    expected_settings = {
        key: threshold,
        "model.digest": line.detector.model_info.digest,
        "model.accepted": True,
        "software.version": version("edge-inspect"),
        "cameras.<i>top.mm_per_px": 0.5,
        "product.rules.1.min_score": 1,
    }
    assert expected_settings.items() <= coil["setup"].items()
    raised, restored = list_changes(coil, key)
    assert (raised[3:], restored[3:]) == ((threshold, 0.99), (0.99, threshold))
    assert 0 < raised[1] < restored[1]
    assert [raised[1], restored[1]] == change_rows
    assert raised[2] == pytest.approx(raised[1] * 0.002)
    assert coil["journal"][0]["action"] == "begin coil"
    reloads = [entry["detail"] for entry in coil["journal"] if entry["action"] == "reload"]
    assert f"{key}: {threshold} -> 0.99" in reloads[0]
    assert f"{key}: 0.99 -> {threshold}" in reloads[1]

    next_coil = read_coil(line, "B")
    assert (next_coil["setup"][key], next_coil["setup_changes"]) == (threshold, [])
    assert "reload" not in [entry["action"] for entry in next_coil["journal"]]

    with open_read_only(line.data_dir) as db:
        report = render_coil_report(db, line.data_dir, coil, None)
    assert report.count(f"{key}: {threshold} -&gt; 0.99") == 2
    assert "&lt;i&gt;top" in report and "<i>" not in report


def test_report_shows_widths_partial_coverage_and_evidence(open_line):
    line = open_line()
    reload_sections(line, products={"default": {"rules": [{}], "partial_width": True}})
    send_plant_signal(line, coil="A", width_mm=281)
    line.move_strip(2)
    line.finish_run()
    with open_read_only(line.data_dir) as db:
        report = render_coil_report(db, line.data_dir, read_coil(line, "A"), None)
    assert "ordered 281&nbsp;mm" in report
    assert re.search(r"Measured width: c0 (2[78]\d to )?2[78]\d&nbsp;mm\.", report)
    assert "Partial coverage:" in report
    assert f"{line.detector.model_info.digest}: none. The site has accepted this model." in report


def test_rule_change_after_last_inspected_row_is_stored(open_line):
    line = open_line()
    send_plant_signal(line, coil="A")
    line.move_strip(2)
    reload_sections(line, products={"default": {"rules": [{"min_score": 0.5}]}})
    line.finish_run()
    [change] = list_changes(read_coil(line, "A"), "product.rules.1.min_score")
    assert change[3:] == (1, 0.5)


def test_camera_change_across_restart_is_stored_and_journaled(open_line):
    line = open_line()
    send_plant_signal(line, coil="A")
    line.move_strip(2)
    line.finish_run(resumable=True)
    line = open_line(ENCODER_CAMERA | {"min_focus": 0})
    line.move_strip(1)
    line.finish_run()

    coil = read_coil(line, "A")
    assert list_changes(coil, "cameras.c0.min_focus") == [("c0", 1000, 2, 0.8, 0)]
    assert len(coil["setup_changes"]) == 1
    _, restart = [detail for action, _, detail in read_journal(line.data_dir) if action == "start"]
    assert restart.startswith(f"version {version('edge-inspect')}")
    assert restart.endswith("since the last run: cameras.c0.min_focus: 0.8 -> 0")


def test_failed_reload_is_journaled_with_rejected_changes(open_line):
    line = open_line()
    with pytest.raises(UserError, match="needs a restart"):
        reload_sections(line, cameras=[ENCODER_CAMERA | {"name": "c0", "mm_per_px": 2}])
    line.finish_run()
    action, actor, detail = read_journal(line.data_dir)[-1]
    assert (action, actor) == ("reload failed", "SIGHUP")
    assert detail.endswith("needs a restart; not applied: cameras.c0.mm_per_px: 0.5 -> 2")


def test_plant_commands_are_journaled_without_motion_or_repeats(open_line):
    line = open_line()
    for fields in {"coil": "A"}, {"coil": "A", "product": "thin"}, {"coil": "Z", "end": True}:
        for _ in range(3):
            line.now += 0.1
            send_plant_signal(line, speed_m_min=60, **fields)
    send_plant_signal(line, coil="A")
    with pytest.raises(UserError, match="the plant keeps reporting"):
        line.application.commands.apply_operator_signal("ada", Signal(coil="B"))
    for _ in range(3):
        send_plant_signal(line, end=True)
    line.finish_run()
    entries = read_journal(line.data_dir)
    assert [(action, actor) for action, actor, _ in entries] == [
        ("start", "appliance"),
        ("begin coil", "PLC"),
        ("set product", "PLC"),
        ("end coil refused", "PLC"),
        ("begin coil refused", "ada"),
        ("end coil", "PLC"),
    ]


def test_model_commands_without_daemon_are_journaled(model, tmp_path):
    registry = ModelRegistry(tmp_path)
    config, bundle_name = make_config(registry), registry.install_bundle(model.bundle)
    with pytest.raises(UserError):
        roll_back_model_offline(config, registry, "ada", None)
    activate_model_offline(config, registry, "ada", bundle_name, None)
    refusal, activation = read_journal(tmp_path)
    assert refusal[:2] == ("rollback refused", "ada")
    assert activation == ("activate", "ada", f"{bundle_name}, with no daemon running")
