"""A coil's setup: every setting that can change its verdict, and where on the coil one changed."""

from collections.abc import Iterable, Mapping, Sequence

from pydantic import BaseModel, ConfigDict

from edge.common.settings import SettingChange, Settings, diff_settings, flatten_settings
from edge.config import Config, ModelConfig
from edge.config.snapshot import VERSION_KEY, flatten_camera_config, get_software_version
from edge.detection.detector import Detector
from edge.domain.coil import Coil

MAX_SETTING_CHANGES = 200
"""Beyond this many changed values in a coil, each camera's further changes share one record."""
UNKNOWN_SETUP: Settings = {VERSION_KEY: "unknown", "model.name": "unknown"}
"""The initial setup of a coil that was begun by a release that stored none."""
_MODEL_PREFIX = "model."


class SetupChange(BaseModel):
    """The settings that changed at one position of one camera. It is stored under its field names.

    Attributes:
        row: The first row from the coil's head that was not inspected with the old values.
        position_m: The same position in meters, or None if the row pitch is unknown.
        settings: The changed values.
        merged_count: The number of changes that this record stands for. If it is above 1, the
            position is that of the last one, and `settings` is their net effect.
    """

    model_config = ConfigDict(frozen=True)

    camera: str
    row: int
    position_m: float | None
    settings: list[SettingChange]
    merged_count: int = 1


def collect_line_settings(config: Config, coil: Coil) -> Settings:
    """Return the settings that do not depend on the detector."""
    product = config.products.get(coil.product)
    settings: Settings = {VERSION_KEY: get_software_version()}
    settings |= flatten_settings(
        {
            "coil": {"product": coil.product, "ordered_width_mm": coil.ordered_width_mm},
            "product": product and product.model_dump(mode="json"),
            "line": config.line.model_dump(mode="json", exclude={"product", "top_speed_m_min"}),
        }
    )
    for camera in config.cameras:
        settings |= flatten_camera_config(camera)
    return settings


def collect_model_settings(
    detector: Detector, model_config: ModelConfig, key: str = "model"
) -> Settings:
    """Return under `key` the values that `detector` runs with, wherever they were set."""
    model_info = detector.model_info
    table = {
        "name": model_info.name,
        "digest": model_info.digest,
        "active_runtime": model_info.runtime_name,
        "pixel_size_mm": model_info.pixel_size_mm,
        "screening": detector.screen_runtime is not None,
        "accepted": model_config.accepted,
        "thresholds": dict(zip(detector.classes, detector.thresholds.tolist(), strict=True)),
    }
    return flatten_settings(table, key)


class SetupHistory:
    """The initial setup of one coil, and its changes in the order in which they were recorded.

    The attributes are replaced and never modified, so another thread may serialize an old value.
    """

    def __init__(self, initial: Settings, changes: Iterable[SetupChange] = ()) -> None:
        self.initial = initial
        self.changes = list(changes)

    def record_line_settings(
        self, settings: Settings, positions: Mapping[str, tuple[int, float | None]]
    ) -> None:
        """Record the result of `collect_line_settings`.

        Args:
            positions: By camera name, the current row and its position in meters.
        """
        if not any(map(_is_model_key, self.initial)):  # Nothing has been inspected yet.
            self.initial = settings
            return
        for camera_name, position in positions.items():
            latest = self._compute_latest_settings(camera_name)
            other_cameras = tuple(f"cameras.{name}." for name in positions if name != camera_name)
            changes = [
                change
                for change in diff_settings(latest, settings)
                if not _is_model_key(change.key)
                and (
                    change.key.startswith(f"cameras.{camera_name}.")
                    or not change.key.startswith(other_cameras)
                )
            ]
            self._add_change(camera_name, position, changes)

    def record_model_settings(
        self, settings: Settings, camera_name: str, position: tuple[int, float | None]
    ) -> None:
        """Record the result of `collect_model_settings`, which applies from `position` on."""
        if not any(map(_is_model_key, self.initial)):
            self.initial = settings | self.initial
            return
        changes = diff_settings(self._compute_latest_settings(camera_name), settings)
        model_changes = [change for change in changes if _is_model_key(change.key)]
        self._add_change(camera_name, position, model_changes)

    def _compute_latest_settings(self, camera_name: str) -> Settings:
        settings = dict(self.initial)
        for setup_change in self.changes:
            if setup_change.camera == camera_name:
                for change in setup_change.settings:
                    if change.new is None:
                        settings.pop(change.key, None)
                    else:
                        settings[change.key] = change.new
        return settings

    def _add_change(
        self, camera_name: str, position: tuple[int, float | None], changes: list[SettingChange]
    ) -> None:
        if not changes:
            return
        records, merged_count = list(self.changes), 1
        value_count = 0
        for index, record in enumerate(self.changes):
            if value_count >= MAX_SETTING_CHANGES and record.camera == camera_name:
                del records[index]
                changes = _merge_changes(record.settings, changes)
                merged_count += record.merged_count
                break
            value_count += len(record.settings)
        row, position_m = position
        new_record = SetupChange(
            camera=camera_name,
            row=row,
            position_m=position_m,
            settings=changes,
            merged_count=merged_count,
        )
        self.changes = [*records, new_record]


def _is_model_key(key: str) -> bool:
    return key.startswith(_MODEL_PREFIX)


def _merge_changes(
    earlier: Sequence[SettingChange], later: Sequence[SettingChange]
) -> list[SettingChange]:
    """Return the net effect. A key that returned to its value is kept, to show that it changed."""
    changes_by_key = {change.key: change for change in earlier}
    for change in later:
        old_value = changes_by_key.get(change.key, change).old
        changes_by_key[change.key] = SettingChange(key=change.key, old=old_value, new=change.new)
    return list(changes_by_key.values())
