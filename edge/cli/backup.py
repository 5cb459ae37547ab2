"""The `backup` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from edge.cli.options import ConfigOption, DataDirOption
from edge.config import load_config


def back_up_store(
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="A new directory for the backup.")
    ],
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Back up the store with its crops and models. The daemon can keep running."""
    from edge.store.backup import create_backup

    config = load_config(config_path, {"data_dir": data_dir})
    crop_count = create_backup(config.data_dir, output_directory)
    print(
        f"Backed up to {output_directory}, with {crop_count} crops. "
        "To restore it, replace the data directory with it."
    )
