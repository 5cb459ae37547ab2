"""Journal entries for the daemon's start and for each change of its settings."""

import contextlib

from edge.application.journal import CommandJournal
from edge.common.errors import UserError
from edge.common.settings import Settings, diff_settings, format_setting_changes
from edge.config import Config
from edge.config.snapshot import flatten_config, get_software_version
from edge.deployment.manager import ModelManager
from edge.store.journal import read_run_settings, save_run_settings
from edge.store.writer import StoreWriter
from edge.strip.grading.setup import collect_model_settings


class SettingsJournal:
    """Compares the active settings with those last journaled. It is not thread-safe."""

    def __init__(
        self, journal: CommandJournal, model_manager: ModelManager, store: StoreWriter
    ) -> None:
        self._journal = journal
        self._model_manager = model_manager
        self._store = store
        self._settings = self._collect_settings()

    def record_start(self) -> None:
        """Journal the version, the model and what has changed since the previous run."""
        previous_settings = None
        with contextlib.suppress(UserError, ValueError):  # The store reports its own corruption.
            previous_settings = read_run_settings(self._store.data_dir)
        comparison = "no settings of an earlier run are stored"
        if previous_settings is not None:
            changes = format_setting_changes(diff_settings(previous_settings, self._settings))
            comparison = f"since the last run: {changes}"
        model = f"{self._settings['model.name']} {self._settings['model.digest']}"
        detail = f"version {get_software_version()}, model {model}; {comparison}"
        self._journal.record_entry("start", "appliance", detail)
        self._save_settings()

    def record_change(self, action: str, actor: str, subject: str) -> None:
        """Journal a reload, an activation or a rollback, with the settings that it changed."""
        previous_settings, self._settings = self._settings, self._collect_settings()
        changes = format_setting_changes(diff_settings(previous_settings, self._settings))
        self._journal.record_entry(action, actor, f"{subject}; {changes}")
        self._save_settings()

    def record_failed_reload(self, actor: str, reason: str, rejected_config: Config | None) -> None:
        """Journal a failed reload. `rejected_config` is None if the file could not be parsed."""
        if rejected_config:
            active_settings = flatten_config(self._model_manager.config)
            changes = diff_settings(active_settings, flatten_config(rejected_config))
            reason += f"; not applied: {format_setting_changes(changes)}"
        self._journal.record_entry("reload failed", actor, reason)

    def _collect_settings(self) -> Settings:
        config = self._model_manager.config
        settings = flatten_config(config)
        for product, detector in self._model_manager.detectors.items():
            key = f"products.{product}.model" if product else "model"
            settings |= collect_model_settings(detector, config.model, key)
        return settings

    def _save_settings(self) -> None:
        settings = self._settings
        self._store.submit_task(lambda db: save_run_settings(db, settings))
