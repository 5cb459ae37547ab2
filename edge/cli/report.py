"""The `report` command."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.cli.options import ConfigOption, DataDirOption
from edge.common.errors import UserError, escape_unprintable
from edge.config import load_config
from edge.store.reader import open_read_only


def write_report(
    coil: Annotated[str, Argument(metavar="COIL", help="The coil's name.")],
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
    pass_number: Annotated[
        int | None,
        Option(
            "--pass", metavar="N", min=1, max=10**9, help="The pass number. Default: the last pass."
        ),
    ] = None,
    output_path: Annotated[
        Path | None,
        Option("--out", metavar="FILE", help="The output file. Default: standard output."),
    ] = None,
) -> None:
    """Write a coil's report as one printable HTML page."""
    from edge.console.coil_report import render_coil_report
    from edge.store.search import find_coil_id_by_name, get_coil_detail

    data_dir = load_config(config_path, {"data_dir": data_dir}).data_dir
    with open_read_only(data_dir) as db:
        coil_id = find_coil_id_by_name(db, escape_unprintable(coil.strip()), pass_number)
        coil_detail = None if coil_id is None else get_coil_detail(db, coil_id)
        if coil_detail is None:
            pass_prefix = f"pass {pass_number} of " if pass_number else ""
            raise UserError(
                f"there is no {pass_prefix}coil {coil!r}: run edge-inspect coils to list them"
            )
        html = render_coil_report(db, data_dir, coil_detail, time_zone=None).encode()
    if output_path:
        output_path.write_bytes(html)
    else:
        sys.stdout.buffer.write(html)
