"""Options shared by several commands, and their conversion to a config."""

import os
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from edge.common.errors import UserError
from edge.common.formatting import OutputFormat
from edge.config import TOKEN_VARIABLE, Config, load_config
from edge.domain.source_spec import SOURCE_SYNTAX_HELP

SERVICE_CONFIG_PATH = Path("/etc/edge-inspect/site.toml")
_FORMAT_HELP = "Output format. json prints one object per line."

ConfigOption = Annotated[Path | None, Option("--config", metavar="FILE", help="Site config file.")]
SourceOption = Annotated[
    str | None, Option(metavar="SRC", help=f"Frame source: {SOURCE_SYNTAX_HELP}.")
]
ModeOption = Annotated[
    str | None,
    Option(
        metavar="line|area",
        help="line: frames are consecutive rows of one strip. area: frames may overlap.",
    ),
]
ModelOption = Annotated[str | None, Option(metavar="M", help="Model name or bundle directory.")]
RuntimeOption = Annotated[
    str | None, Option(metavar="NAME", help="Inference runtime. Default: auto.")
]
DataDirOption = Annotated[
    Path | None, Option(metavar="DIR", help="Directory in which events and images are stored.")
]
ListenOption = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Address on which the console listens.")
]
FormatOption = Annotated[OutputFormat, Option("--format", help=_FORMAT_HELP)]
TableOrJsonOption = Annotated[Literal["table", "json"], Option("--format", help=_FORMAT_HELP)]
MinScoreOption = Annotated[
    float | None, Option(metavar="S", min=0, max=1, help="Minimum detection score.")
]
CoilOption = Annotated[str | None, Option(metavar="NAME", help="Include only this coil.")]
CameraOption = Annotated[str | None, Option(metavar="NAME", help="Include only this camera.")]
SinceOption = Annotated[
    str | None,
    Option(metavar="TIME", help="Earliest time, in ISO 8601. Local time unless it has an offset."),
]
LastOption = Annotated[
    int | None, Option(metavar="N", min=1, max=10**12, help="Include only the newest N records.")
]


def resolve_config_path(config_path: Path | None) -> Path | None:
    """Return `config_path`, or by default the service's config on an installed appliance."""
    return config_path or (SERVICE_CONFIG_PATH if SERVICE_CONFIG_PATH.parent.is_dir() else None)


def load_cli_config(
    config_path: Path | None = None,
    source: str | None = None,
    mode: str | None = None,
    model: str | None = None,
    runtime: str | None = None,
    bit_depth: int | None = None,
    data_dir: Path | None = None,
    listen: str | None = None,
) -> Config:
    """Load the site config, overridden by the options that are not None and by `TOKEN_VARIABLE`.

    Giving `model` also pins it, so that activated models are ignored.
    """
    overrides = {
        "data_dir": data_dir,
        "cameras.source": source,
        "cameras.mode": mode,
        "cameras.bit_depth": bit_depth,
        "model.bundle": model,
        "model.pinned": None if model is None else True,
        "model.runtime": runtime,
        "console.listen": listen,
        "console.token": os.environ.get(TOKEN_VARIABLE) or None,
    }
    return load_config(config_path, overrides)


def parse_since_option(text: str | None) -> datetime | None:
    """Convert the value of `--since` to UTC. A time without an offset is local time."""
    if text is None:
        return None
    try:
        return datetime.fromisoformat(text.replace("Z", "+00:00")).astimezone(timezone.utc)
    except (ValueError, OverflowError) as error:
        raise UserError(f"--since {text!r} is not a time: write it as 2027-01-31T06:00") from error
