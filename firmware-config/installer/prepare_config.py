"""Validate the site config and model bundles. The installer runs this with the new release."""

import secrets
import socket
from pathlib import Path
from typing import Annotated

import tomlkit
import typer

from edge.common.cli import run_command
from edge.config import load_config
from edge.inference.bundle import load_bundle


def prepare_config(
    config_path: Path,
    output_path: Path,
    bundle_directories: Annotated[list[Path] | None, typer.Argument()] = None,
    open_console: bool = False,
) -> None:
    """Load the config and each bundle, and fail if one is invalid.

    With `open_console`, also write a copy of the config to `output_path` in which the console
    listens on the network and has a token.
    """
    console_config = load_config(config_path).console
    for bundle_directory in bundle_directories or []:
        load_bundle(bundle_directory)
    if not open_console:
        return
    port = console_config.listen.port
    document = tomlkit.parse(config_path.read_text("utf-8-sig"))
    console_table = document.setdefault("console", tomlkit.table())
    if console_config.listen.is_loopback:
        console_table["listen"] = f"0.0.0.0:{port}"
    console_table.setdefault("token", secrets.token_hex(16))
    output_path.write_text(tomlkit.dumps(document), "utf-8")
    scheme = "https" if console_config.certificate else "http"
    print(
        f"The console will be at {scheme}://{socket.gethostname()}:{port}/. "
        "Its password is the token in /etc/edge-inspect/site.toml"
    )


run_command(lambda: typer.run(prepare_config))
