"""The `check` command."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edge.cli.options import (
    ConfigOption,
    DataDirOption,
    ModelOption,
    ModeOption,
    SourceOption,
    TableOrJsonOption,
    load_cli_config,
    resolve_config_path,
)
from edge.common.errors import escape_unprintable

EXIT_CAMERA_NOT_CONFIGURED = 3
"""The installer distinguishes this exit status from a failure."""


def check_setup(
    config_path: ConfigOption = None,
    source: SourceOption = None,
    mode: ModeOption = None,
    model: ModelOption = None,
    data_dir: DataDirOption = None,
    strip_width_mm: Annotated[
        float | None,
        Option(
            metavar="MM",
            min=1,
            max=10_000,
            help="Width of the strip in view, from which mm_per_px is derived.",
        ),
    ] = None,
    image_directory: Annotated[
        Path | None,
        Option(
            "--pictures",
            metavar="DIR",
            help="Directory for an image from each camera. Default: check/ in the data directory.",
        ),
    ] = None,
    output_format: TableOrJsonOption = "table",
) -> None:
    """Check the config, model, disk, plant links, cameras and throughput."""
    from edge.diagnostics.runner import run_all_checks

    config = load_cli_config(
        resolve_config_path(config_path), source=source, mode=mode, model=model, data_dir=data_dir
    )
    image_directory = image_directory or config.data_dir / "check"
    outcomes = set()
    for outcome, subject, detail in run_all_checks(config, image_directory, strip_width_mm):
        outcomes.add(outcome)
        if output_format == "json":
            line = json.dumps({"outcome": outcome, "subject": subject, "detail": detail})
        else:
            line = escape_unprintable(f"{outcome:6} {subject:8} {detail}")
        print(line, flush=True)
    if "FAIL" in outcomes:
        raise typer.Exit(1)
    if "to do" in outcomes:
        raise typer.Exit(EXIT_CAMERA_NOT_CONFIGURED)
