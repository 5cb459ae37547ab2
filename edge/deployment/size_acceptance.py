"""Choosing the pixel size at which a camera runs a model, and accepting a model at a new size.

A bundle may record its own pixel size. For one that does not, the size of each camera is recorded
when the model first runs with the means to pass a coil. Any later size is compared with that one.
"""

import logging
import math
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from edge.common.errors import UserError, escape_unprintable
from edge.common.timestamps import get_current_timestamp
from edge.config import Config
from edge.deployment.registry import ModelRegistry
from edge.deployment.size_records import SizeRecord
from edge.inference.bundle import NETWORK_FILENAME, Bundle
from edge.store.journal import write_offline_entry
from edge.store.write_batch import JournalEntry
from edge.strip.position.pixel_size import (
    MAX_ENLARGEMENT,
    PixelSize,
    compute_zoom_factors,
    is_too_coarse,
    select_resampled_size,
)

log = logging.getLogger(__name__)


class ScalePlan(NamedTuple):
    """How one camera runs one model.

    Attributes:
        pixel_size: The size to which the camera's pixels are resampled, or their own size.
        fault: Why the model cannot pass a coil with this camera, and the remedy.
    """

    pixel_size: PixelSize
    fault: str | None = None


def plan_camera_scale(
    registry: ModelRegistry, config: Config, bundle: Bundle, camera_name: str, size: PixelSize
) -> ScalePlan:
    """Return the plan for a camera whose own pixels have `size`, and update the stored records."""
    try:
        records = registry.read_size_records()
        new_records, plan = _resolve_plan(records, config, bundle, camera_name, size)
    except (UserError, OSError) as error:
        return ScalePlan(size, f"the accepted pixel sizes are unknown: {error}")
    if new_records != records:
        try:
            registry.update_size_records(
                lambda stored: _resolve_plan(stored, config, bundle, camera_name, size)[0]
            )
        except (UserError, OSError) as error:  # The next coil tries again.
            log.warning("cannot record the pixel size of camera %s: %s", camera_name, error)
    return plan


def accept_pending_sizes(
    registry: ModelRegistry, model: str, camera_name: str | None, actor: str
) -> list[str]:
    """Accept a model at the size at which cameras last ran it, and journal and describe each.

    Args:
        model: The model's name or digest.
        camera_name: The only camera to accept, or None for all.

    Raises:
        UserError: If no such camera has run the model at a size other than the accepted one.
    """
    accepted_records: list[SizeRecord] = []

    def accept_record(record: SizeRecord) -> SizeRecord:
        is_selected = model in record.model.rsplit(" ", 1) and camera_name in (None, record.camera)
        if not is_selected or record.pending_mm is None:
            return record
        changes = {"accepted_mm": record.pending_mm, "pending_mm": None, "actor": actor}
        accepted_records.append(
            record.model_copy(update=changes | {"time": get_current_timestamp()})
        )
        return accepted_records[-1]

    registry.update_size_records(lambda records: list(map(accept_record, records)))
    if not accepted_records:
        subject = f"camera {camera_name!r} has not" if camera_name else "no camera has"
        raise UserError(
            f"{subject} run model {model!r} at a new pixel size: run the daemon with the new "
            "settings first, and give the model's name or digest"
        )
    labels = [
        f"{record.model} for camera {record.camera} at {record.accepted_mm.format_size()} per pixel"
        for record in accepted_records
        if record.accepted_mm
    ]
    detail = escape_unprintable("; ".join(labels))
    entry = JournalEntry(get_current_timestamp(), "accept", escape_unprintable(actor), detail)
    try:
        write_offline_entry(registry.directory.parent, entry)
    except (UserError, sqlite3.DatabaseError) as error:  # The record has the actor and the time.
        log.warning("the acceptance was not journaled: %s", error)
    return labels


def _resolve_plan(
    stored_records: Sequence[SizeRecord],
    config: Config,
    bundle: Bundle,
    camera_name: str,
    size: PixelSize,
) -> tuple[list[SizeRecord], ScalePlan]:
    """Return the updated records and the camera's plan, without any I/O."""
    manifest = bundle.manifest
    model_size = PixelSize(*manifest.pixel_size_mm) if manifest.pixel_size_mm else None
    record = SizeRecord(
        network=manifest.sha256[NETWORK_FILENAME],
        model_size_mm=manifest.pixel_size_mm,
        camera=camera_name,
        model=f"{manifest.name} {bundle.digest}",
    )
    records = {_get_key(stored): stored for stored in stored_records}
    site_sizes = [
        stored.accepted_mm
        for stored in stored_records
        if stored.network == record.network and not stored.model_size_mm and stored.accepted_mm
    ]
    if not (model_size or site_sizes):
        if not (config.model.accepted or manifest.evidence):
            return list(stored_records), ScalePlan(size)
        # Each camera of the first run fills in its own size. One that is added later does not.
        for camera in config.cameras:
            first = record.model_copy(update={"camera": camera.name, "accepted_mm": PixelSize()})
            records[_get_key(first)] = first
    record = records.get(_get_key(record), record).model_copy(update={"model": record.model})
    if not model_size:
        record = _fill_accepted_size(record, size, site_sizes)

    if record.accepted_mm and record.accepted_mm.matches_size(size):
        plan = ScalePlan(size)
    elif model_size:
        plan = _compare_sizes(size, model_size)
        known_sizes = [site_size for site_size in site_sizes if any(site_size)]
        # Learning a surface at a new size does not extend the network's acceptance to that size.
        is_covered = manifest.evidence or any(map(model_size.matches_size, known_sizes))
        if known_sizes and not (is_covered or plan.fault):
            accepted_text = known_sizes[0].format_size()
            plan = plan._replace(fault=f"its network was accepted only at {accepted_text}")
    else:
        plan = _compare_sizes(size, record.accepted_mm or PixelSize())

    pending_size = None if plan == ScalePlan(size) else size
    if pending_size or record.accepted_mm or _get_key(record) in records:
        records[_get_key(record)] = record.model_copy(update={"pending_mm": pending_size})
    if plan.fault:
        plan = plan._replace(
            fault=f"camera {camera_name} runs model {record.model} with pixels of "
            f"{size.format_size()}, but {plan.fault}; once you have verified the model with "
            f"these pixels, run edge-inspect models accept {bundle.digest} --camera {camera_name}"
        )
    return list(records.values()), plan


def _get_key(record: SizeRecord) -> tuple[str, tuple[float, float] | None, str]:
    return record.network, record.model_size_mm, record.camera


def _fill_accepted_size(
    record: SizeRecord, size: PixelSize, site_sizes: Sequence[PixelSize]
) -> SizeRecord:
    """Complete the record of a model that has no size of its own.

    A new camera takes the nearest size that another was accepted at. An axis that had no scale
    takes its first one, provided that the other axis has not changed.
    """
    accepted_size = record.accepted_mm or min(
        filter(any, site_sizes),
        key=lambda site_size: sum(abs(math.log(z)) for z in compute_zoom_factors(size, site_size)),
        default=PixelSize(),
    )
    filled_size = PixelSize(
        accepted_size.across_mm or size.across_mm, accepted_size.along_mm or size.along_mm
    )
    if filled_size.matches_size(size):
        accepted_size = filled_size
    if accepted_size == record.accepted_mm:
        return record
    return record.model_copy(update={"accepted_mm": accepted_size, "time": get_current_timestamp()})


def _compare_sizes(size: PixelSize, model_size: PixelSize) -> ScalePlan:
    """Plan to resample if that is sound. A fault is a clause for `_resolve_plan` to complete."""
    expectation = f"the model is known to work only at {model_size.format_size()}"
    if not size.complete_mm:
        return ScalePlan(size, f"{expectation}: set the camera's mm_per_px and row_pitch_mm")
    if not model_size.complete_mm:
        return ScalePlan(size, f"{expectation}: restore the camera's earlier scale")
    if is_too_coarse(size, model_size):
        limit = f"resampling recovers defects only from pixels up to {MAX_ENLARGEMENT:g} times that"
        return ScalePlan(size, f"{expectation}, and {limit}")
    return ScalePlan(select_resampled_size(size, model_size))
