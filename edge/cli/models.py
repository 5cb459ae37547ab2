"""The `models` command and its subcommands.

Each one goes through the running daemon, and works on the data directory if there is none.
"""

from __future__ import annotations

import getpass
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from edge.cli.options import ConfigOption, DataDirOption, FormatOption
from edge.common.errors import UserError, escape_unprintable, suggest_choice
from edge.common.formatting import OutputFormat, print_records
from edge.config import Config, load_config

if TYPE_CHECKING:
    from edge.deployment.manager import ActivationResult
    from edge.deployment.registry import ModelRegistry

_TABLE_COLUMNS = ("name", "active", "taught", "evidence", "classes")

app = typer.Typer(
    help="List, install, activate and roll back model bundles, without stopping the daemon.",
    rich_markup_mode=None,
)

ModelArgument = Annotated[
    str, Argument(metavar="M", help="An installed model, or a bundle directory.")
]
ProductOption = Annotated[
    str | None,
    Option(metavar="NAME", help="Only this product. Default: every product without its own model."),
]


@app.callback(invoke_without_command=True)
def _handle_group_options(
    context: typer.Context,
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    if context.invoked_subcommand is None:
        list_models(config_path, data_dir, output_format)
        return
    # Options that are given before the subcommand become its defaults.
    context.default_map = {
        context.invoked_subcommand: {
            "config_path": config_path,
            "data_dir": data_dir,
            "output_format": output_format.value,
        }
    }


@app.command("list")
def list_models(
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
) -> None:
    """List the installed models, and the products for which each is active."""
    from edge.control.client import call_daemon
    from edge.control.protocol import ListModelsRequest
    from edge.deployment.manager import ModelManager
    from edge.deployment.model_listing import MODEL_LISTING_FIELDS

    registry, config = _open_registry(config_path, data_dir)
    if response := call_daemon(config.data_dir, ListModelsRequest()):
        records = response["models"]
    else:
        records = [listing.to_dict() for listing in ModelManager(config, registry).list_models()]
    if output_format is not OutputFormat.JSON:
        records = [_format_listing(record) for record in records]
    print_records(records, output_format, MODEL_LISTING_FIELDS, _TABLE_COLUMNS)
    if output_format is OutputFormat.TABLE:
        daemon_state = "The daemon is running with these." if response else "No daemon is running."
        directory = escape_unprintable(str(registry.directory))
        print(f"{daemon_state} Installed bundles are in {directory}.")


@app.command("install")
def install_model(
    model: ModelArgument, config_path: ConfigOption = None, data_dir: DataDirOption = None
) -> None:
    """Copy a bundle into the data directory, without activating it."""
    registry, _ = _open_registry(config_path, data_dir)
    print(f"Installed {_ensure_installed(registry, model)}.")


@app.command("activate")
def activate_model(
    model: ModelArgument,
    product: ProductOption = None,
    relearn: Annotated[
        bool, Option("--relearn", help="Fit the anomaly model again, even if the bundle has one.")
    ] = False,
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Inspect with this bundle from now on. It is installed first if necessary."""
    from edge.control.client import call_daemon
    from edge.control.protocol import ActivateModelRequest
    from edge.deployment.offline_commands import activate_model_offline

    registry, config = _open_registry(config_path, data_dir)
    bundle_name = _ensure_installed(registry, model)
    request = ActivateModelRequest(
        actor=_get_actor(), bundle_name=bundle_name, product=product, relearn=relearn
    )
    if response := call_daemon(config.data_dir, request):
        _print_messages(response["said"])
    else:
        result = activate_model_offline(
            config, registry, request.actor, bundle_name, product, relearn=relearn
        )
        _print_offline_result(result, config)


@app.command("rollback")
def roll_back_model(
    product: ProductOption = None, config_path: ConfigOption = None, data_dir: DataDirOption = None
) -> None:
    """Undo the latest activation."""
    from edge.control.client import call_daemon
    from edge.control.protocol import RollBackModelRequest
    from edge.deployment.offline_commands import roll_back_model_offline

    registry, config = _open_registry(config_path, data_dir)
    request = RollBackModelRequest(actor=_get_actor(), product=product)
    if response := call_daemon(config.data_dir, request):
        _print_messages(response["said"])
    else:
        result = roll_back_model_offline(config, registry, request.actor, product)
        _print_offline_result(result, config)


@app.command("accept")
def accept_model(
    model: Annotated[str, Argument(metavar="M", help="The model's name or digest.")],
    camera: Annotated[
        str | None, Option(metavar="NAME", help="Only this camera. Default: every camera.")
    ] = None,
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
) -> None:
    """Accept a model at a camera's new pixel size, after you have verified it at that size."""
    from edge.deployment.size_acceptance import accept_pending_sizes

    registry, _ = _open_registry(config_path, data_dir)
    labels = accept_pending_sizes(registry, model, camera, _get_actor())
    _print_messages(
        f"Accepted {label}, without resampling, from the next coil." for label in labels
    )


def _open_registry(config_path: Path | None, data_dir: Path | None) -> tuple[ModelRegistry, Config]:
    """Open the registry. Without `config_path`, use the settings of the daemon's last run."""
    from edge.deployment.registry import ModelRegistry

    config = load_config(config_path, {"data_dir": data_dir})
    registry = ModelRegistry(config.data_dir, as_owner=True)
    if config_path is None:
        config = registry.load_last_run_config(config)
    return registry, config


def _ensure_installed(registry: ModelRegistry, model: str) -> str:
    """Return the installed name of `model`, and install it first if necessary.

    `model` may be an installed name, a built-in model, a bundle directory, or the manifest name of
    exactly one installed bundle.
    """
    from edge.inference.bundle import BUILTIN_MODEL_NAMES, find_bundle, load_bundle

    manifests = registry.list_bundles()
    if model in manifests:
        return model
    is_directory = os.path.isdir(os.path.expanduser(model))  # noqa: PTH112
    if model not in BUILTIN_MODEL_NAMES and not is_directory:
        matching_names = [
            bundle_name
            for bundle_name, manifest in manifests.items()
            if manifest and manifest.name == model
        ]
        if len(matching_names) == 1:
            return matching_names[0]
        if matching_names:
            raise UserError(
                f"{model!r} matches several installed models: "
                f"give one of {', '.join(matching_names)}"
            )
        if manifests:
            hint = suggest_choice(model, manifests)
            raise UserError(f"{model!r} is neither a directory nor an installed model: {hint}")
    return registry.install_bundle(load_bundle(find_bundle(model)))


def _get_actor() -> str:
    return os.environ.get("SUDO_USER") or getpass.getuser()


def _print_messages(messages: Iterable[str]) -> None:
    for message in messages:
        print(escape_unprintable(message))


def _print_offline_result(result: ActivationResult, config: Config) -> None:
    summary = f"No daemon is running in {config.data_dir}. The next one starts with {result.label}."
    _print_messages([*result.notes, summary])


def _format_listing(record: dict[str, Any]) -> dict[str, Any]:
    """Convert a listing's lists and flags to text, and add the `active` column."""
    active_for = ["(default)", *record["products"]] if record["default"] else record["products"]
    return record | {
        "active": ", ".join(active_for),
        "products": ", ".join(record["products"]),
        "taught": "yes" if record["taught"] else "no",
        "classes": ", ".join(record["classes"]) or "(damaged)",
    }
