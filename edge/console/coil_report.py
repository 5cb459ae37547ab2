"""The coil report: one HTML page with embedded images and no scripts."""

import base64
import itertools
import json
import sqlite3
from collections.abc import Sequence
from datetime import datetime, tzinfo
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import jinja2

from edge.common.annotation import get_class_color
from edge.common.settings import Settings, format_setting_changes, format_setting_value
from edge.common.timestamps import get_current_timestamp
from edge.detection.recall_formatting import format_evidence_summary
from edge.store.coil_map import CoilMap, get_coil_map, get_map_axes
from edge.store.provenance import get_coil_provenance
from edge.store.reader import get_coil_gaps, get_events_by_id
from edge.store.records import CoilDetail, EventRecord
from edge.store.report_queries import count_events_by_review, count_gaps, find_top_scoring_event_ids
from edge.store.strip_images import render_strip_jpeg
from edge.store.verdicts import get_grading_context
from edge.strip.grading.rules import format_rule_title

CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_MAX_DEFECT_IMAGES = 12
_MAX_LISTED_GAPS = 20
_TEMPLATE_DIRECTORY = Path(__file__).parent
_MARKER_SHAPES = json.loads((_TEMPLATE_DIRECTORY / "static/shapes.json").read_text())
_TEMPLATE_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


class _DefectFigure(NamedTuple):
    """A defect shown with its crop. A decisive defect is one that a verdict reason refers to."""

    event: EventRecord
    image_url: str | None
    is_decisive: bool


class _WidthRange(NamedTuple):
    """The smallest and largest visible width along a coil, in the map's `across` unit."""

    minimum: float
    maximum: float
    has_both_edges: bool


def render_coil_report(
    db: sqlite3.Connection,
    data_dir: Path,
    coil: CoilDetail,
    time_zone: tzinfo | None,
    model_class_names: Sequence[str] = (),
) -> str:
    """Render a coil's report.

    Args:
        db: A connection to the store.
        data_dir: The directory that contains the crops.
        coil: The coil to report on.
        time_zone: The zone of the displayed times, or None for the system's zone.
        model_class_names: The active model's classes, which keep the colors of the console.
    """
    provenance = get_coil_provenance(db, coil)
    axes = get_map_axes(db, coil["id"])
    coil_map = get_coil_map(db, axes, 0, axes.length)
    marks = [mark for mark in coil_map["marks"] if mark["review"] != "dismissed"]
    class_names = dict.fromkeys(
        [*model_class_names, *coil["classes"], *(mark["class"] for mark in marks)]
    )
    class_styles = {
        name: {
            "index": index,
            "color": get_class_color(index),
            "shape": _MARKER_SHAPES[index % len(_MARKER_SHAPES)],
        }
        for index, name in enumerate(class_names)
    }
    strip_image_urls = {
        lane: _to_data_url(render_strip_jpeg(db, axes, lane, 0, axes.length)) for lane in axes.lanes
    }

    def format_local_time(timestamp: str) -> str:
        time = datetime.fromisoformat(timestamp.replace("Z", "+00:00"))
        return time.astimezone(time_zone).strftime("%Y-%m-%d %H:%M:%S %Z")

    return _TEMPLATE_ENVIRONMENT.get_template("report.html").render(
        content_security_policy=CONTENT_SECURITY_POLICY,
        coil=provenance,
        setup_groups=_group_settings(provenance["setup"]),
        format_setting_changes=format_setting_changes,
        coil_map=coil_map,
        marks=marks,
        strip_image_urls=strip_image_urls,
        class_styles=class_styles,
        width_ranges=_compute_width_ranges(coil_map),
        defect_figures=_select_defect_figures(db, data_dir, coil),
        gaps=get_coil_gaps(db, coil["id"], _MAX_LISTED_GAPS),
        gap_count=count_gaps(db, coil["id"]),
        review_counts=count_events_by_review(db, coil["id"]),
        grading_context=get_grading_context(db, coil["id"]),
        format_evidence_summary=format_evidence_summary,
        format_rule_title=format_rule_title,
        format_local_time=format_local_time,
        generated_time=get_current_timestamp(),
        version=version("edge-inspect"),
    )


def _compute_width_ranges(coil_map: CoilMap) -> dict[str, _WidthRange]:
    """Return the range of the width of steel that each camera saw, by camera name."""
    width_ranges = {}
    for camera_name in dict.fromkeys(section["camera"] for section in coil_map["widths"]):
        sections = [section for section in coil_map["widths"] if section["camera"] == camera_name]
        widths = [section["width"] for section in sections]
        has_both_edges = all(
            None not in (section["near_edge"], section["far_edge"]) for section in sections
        )
        width_ranges[camera_name] = _WidthRange(min(widths), max(widths), has_both_edges)
    return width_ranges


def _group_settings(settings: Settings) -> dict[str, list[str]]:
    """Return the settings as `name = value`, grouped by the rest of their dotted keys."""
    groups: dict[str, list[str]] = {}
    for key, value in settings.items():
        table_name, _, name = key.rpartition(".")
        groups.setdefault(table_name, []).append(f"{name} = {format_setting_value(value)}")
    return groups


def _select_defect_figures(
    db: sqlite3.Connection, data_dir: Path, coil: CoilDetail
) -> list[_DefectFigure]:
    """Select the decisive defects, round-robin from the reasons, and then the highest scores."""
    rounds = itertools.zip_longest(*(reason["events"] for reason in coil["reasons"]))
    decisive_ids = [
        event_id for event_id in itertools.chain.from_iterable(rounds) if event_id is not None
    ]
    top_scoring_ids = find_top_scoring_event_ids(db, coil["id"], _MAX_DEFECT_IMAGES)
    selected_ids = list(dict.fromkeys(decisive_ids + top_scoring_ids))[:_MAX_DEFECT_IMAGES]
    figures = [
        _DefectFigure(event, _read_crop_url(data_dir, event), event["id"] in decisive_ids)
        for event in get_events_by_id(db, selected_ids)
    ]
    return sorted(figures, key=lambda figure: (not figure.is_decisive, figure.event["box_px"][1]))


def _read_crop_url(data_dir: Path, event: EventRecord) -> str | None:
    if not event["crop"]:
        return None
    try:
        return _to_data_url((data_dir / event["crop"]).read_bytes())
    except FileNotFoundError:
        return None


def _to_data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"
