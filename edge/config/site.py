"""The root of the site config, and the `[model]`, `[alarms]` and `[retention]` tables."""

from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import Field, field_validator

from edge.config.base import ConfigPath, ConfigSection, NonNegativeNumber, PositiveNumber, ShortName
from edge.config.cameras import CameraConfig, LineConfig
from edge.config.console import ConsoleConfig
from edge.config.plant import ModbusConfig, MqttConfig
from edge.config.products import Product
from edge.domain.runtime import RuntimeName

MAX_CAMERAS = 16

ScoreThreshold = Annotated[float, Field(gt=0, le=1)]


class ModelConfig(ConfigSection):
    """The detection model and how it is run."""

    bundle: str = Field(
        "strip-net",
        description="The name of an installed model, or the directory of a model bundle.",
    )
    pinned: bool = Field(
        False,
        description="Use only `bundle`, and ignore the models activated with `edge-inspect "
        "models`.",
    )
    runtime: Literal["auto", RuntimeName] = Field(
        "auto",
        description="The inference runtime. `auto` selects the fastest runtime that passes the "
        "bundle's probe, which is its built-in accuracy test.",
    )
    screen: bool = Field(
        True,
        description="Run the full network only on the regions that the bundle's screening network "
        "selects. Disabling it lowers the throughput on clean strip.",
    )
    thresholds: dict[str, ScoreThreshold] = Field(
        default_factory=dict,
        description="The minimum score for an event, from 0 to 1, by class name. Other classes "
        "use the model's own thresholds.",
    )
    accepted: bool = Field(
        False,
        description="Allow a model to pass coils although it lacks evidence from this line at the "
        "present thresholds; otherwise they are `ungraded`. It never overrides a measured failure. "
        "Set it only after verifying the model on this line.",
    )


class AlarmsConfig(ConfigSection):
    """The conditions that raise an alarm."""

    defects: Literal["holding", "all", "none"] = Field(
        "holding",
        description="Which defects raise an alarm: `holding` (those that would hold or reject the "
        "coil), `all` or `none`.",
    )
    not_inspecting: bool = Field(
        True, description="Raise an alarm when the appliance stops inspecting."
    )


class RetentionConfig(ConfigSection):
    """When stored images and records are deleted."""

    min_free_mb: NonNegativeNumber | None = Field(
        None,
        description="The free disk space to maintain, in MB, by deleting the oldest images first. "
        "The default is 2,000 MB or 10% of the disk, whichever is smaller.",
    )
    crop_days: PositiveNumber | None = Field(
        None,
        description="Delete images after this many days of daemon running time. If unset, images "
        "are deleted only to free space.",
    )
    record_days: PositiveNumber | None = Field(
        None,
        description="Delete records after this many days of daemon running time, unless they are "
        "reviewed or not yet published. If unset, records are not deleted by age.",
    )
    delete_records_when_full: bool = Field(
        False,
        description="Delete the oldest events, verdicts and unsent messages when the disk is full "
        "and no images are left. By default they are kept, and new records wait in memory.",
    )


def get_default_data_dir() -> Path:
    return platformdirs.user_data_path("edge-inspect")


class Config(ConfigSection):
    """The site config. Relative paths are resolved against the directory of the config file."""

    data_dir: ConfigPath = Field(
        default_factory=get_default_data_dir,
        description="The directory for the database, images and installed models. The default is "
        "`~/.local/share/edge-inspect`. The systemd service can write only to "
        "`/var/lib/edge-inspect`.",
    )
    cameras: list[CameraConfig] = Field(
        [CameraConfig()],
        min_length=1,
        max_length=MAX_CAMERAS,
        description="The cameras, one `[[cameras]]` table each. Command-line options apply to the "
        "first.",
    )
    line: LineConfig = Field(LineConfig(), description="The production line.")
    model: ModelConfig = Field(ModelConfig(), description="The detection model.")
    products: dict[ShortName, Product] = Field(
        default_factory=dict,
        description="The grading settings, one `[products.NAME]` table for each product. A coil "
        "whose product has no rules is ungraded.",
    )
    alarms: AlarmsConfig = Field(AlarmsConfig(), description="The conditions that raise an alarm.")
    retention: RetentionConfig = Field(
        RetentionConfig(), description="When stored images and records are deleted."
    )
    console: ConsoleConfig = Field(ConsoleConfig(), description="The web console and the HTTP API.")
    modbus: ModbusConfig | None = Field(
        None, description="The Modbus TCP server. It is disabled unless this table is present."
    )
    mqtt: MqttConfig | None = Field(
        None, description="The MQTT client. It is disabled unless this table is present."
    )

    @field_validator("cameras", mode="before")
    @classmethod
    def _require_array_of_tables(cls, cameras: Any) -> Any:
        if not isinstance(cameras, list):
            raise ValueError("write one [[cameras]] table for each camera, in double brackets")
        return cameras

    @field_validator("cameras")
    @classmethod
    def _require_unique_names(cls, cameras: list[CameraConfig]) -> list[CameraConfig]:
        if len({camera.name for camera in cameras}) < len(cameras):
            raise ValueError("two cameras have the same name: give each camera a unique name")
        return cameras
