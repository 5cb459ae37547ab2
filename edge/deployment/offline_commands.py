"""Activations and rollbacks while no daemon is running. They are journaled like a daemon's."""

import logging
import sqlite3
from collections.abc import Callable
from pathlib import Path

from edge.common.errors import UserError, escape_unprintable
from edge.common.timestamps import get_current_timestamp
from edge.config import Config
from edge.deployment.manager import ActivationResult, ModelManager, format_model_label
from edge.deployment.registry import ModelRegistry
from edge.store.journal import write_offline_entry
from edge.store.write_batch import JournalEntry

log = logging.getLogger(__name__)


def activate_model_offline(
    config: Config,
    registry: ModelRegistry,
    actor: str,
    bundle_name: str,
    product: str | None,
    *,
    relearn: bool = False,
) -> ActivationResult:
    manager = ModelManager(config, registry)
    return _run_command(
        lambda: manager.activate_model(bundle_name, product, relearn=relearn),
        config.data_dir,
        "activate",
        actor,
        format_model_label(bundle_name, product),
    )


def roll_back_model_offline(
    config: Config, registry: ModelRegistry, actor: str, product: str | None
) -> ActivationResult:
    manager = ModelManager(config, registry)
    return _run_command(
        lambda: manager.roll_back_model(product),
        config.data_dir,
        "rollback",
        actor,
        format_model_label("the model", product),
    )


def _run_command(
    command: Callable[[], ActivationResult], data_dir: Path, action: str, actor: str, subject: str
) -> ActivationResult:
    try:
        result = command()
    except UserError as error:
        if data_dir.is_dir():
            _write_entry(data_dir, f"{action} refused", actor, f"{subject}: {error}")
        raise
    _write_entry(data_dir, action, actor, f"{result.label}, with no daemon running")
    return result


def _write_entry(data_dir: Path, action: str, actor: str, detail: str) -> None:
    entry = JournalEntry(
        get_current_timestamp(), action, escape_unprintable(actor), escape_unprintable(detail)
    )
    try:
        write_offline_entry(data_dir, entry)
    except (UserError, sqlite3.DatabaseError) as error:
        # A damaged store must not prevent a rollback. The next start journals the active model.
        log.warning("the command was not journaled: %s", error)
