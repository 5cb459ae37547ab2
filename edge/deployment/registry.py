"""The bundles installed in a data directory, and the history of their activations."""

import contextlib
import fcntl
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from edge.common.errors import UserError, format_validation_error
from edge.common.filesystem import sync_to_disk, write_file_atomically
from edge.common.ownership import switch_to_owner
from edge.config import Config
from edge.deployment.size_records import SizeRecord, SizeRecordFile
from edge.inference.bundle import MANIFEST_FILENAME, Bundle, Manifest, load_bundle, save_bundle

_HISTORY_FILENAME = "active.json"
_LAST_RUN_FILENAME = "last-run.json"
_SIZES_FILENAME = "pixel-sizes.json"


class ActivationRecord(BaseModel):
    """One activation, as `active.json` stores it.

    Attributes:
        product: None stands for every product that has no model of its own.
        bundle_name: The name of the installed bundle.
        configured_bundle: The value of `model.bundle` at the time of the activation.
    """

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    product: str | None
    bundle_name: str = Field(alias="bundle")
    configured_bundle: str = Field(alias="over")
    time: str


class _HistoryFile(BaseModel):
    history: list[ActivationRecord]


def filter_valid_activations(
    history: Sequence[ActivationRecord], config: Config
) -> list[ActivationRecord]:
    """Drop the default activations that a later change of `model.bundle` has superseded."""
    return [
        record
        for record in history
        if record.product or record.configured_bundle == config.model.bundle
    ]


def get_current_activations(
    history: Sequence[ActivationRecord], config: Config
) -> dict[str | None, ActivationRecord]:
    """Return the latest valid activation of each product. A pinned model overrides them all."""
    if config.model.pinned:
        return {}
    return {record.product: record for record in filter_valid_activations(history, config)}


class ModelRegistry:
    """The `models` directory of a data directory.

    Args:
        as_owner: When the process runs as root, write as the owner of `data_dir`, so that the
            daemon can read and replace the files. Commands set this.
    """

    def __init__(self, data_dir: Path, *, as_owner: bool = False) -> None:
        self.directory = data_dir / "models"
        self._as_owner = as_owner

    def list_bundles(self) -> dict[str, Manifest | None]:
        """Return each installed bundle's manifest by name, oldest first; None if it is damaged."""
        manifests: dict[str, Manifest | None] = {}
        directories = [path for path in self.directory.glob("[!.]*") if path.is_dir()]
        for directory in sorted(directories, key=lambda path: path.stat().st_mtime_ns):
            try:
                content = (directory / MANIFEST_FILENAME).read_bytes()
                manifests[directory.name] = Manifest.model_validate_json(content)
            except (OSError, ValueError):
                manifests[directory.name] = None
        return manifests

    def install_bundle(self, bundle: Bundle) -> str:
        """Copy in `bundle` unless it is present, and return its name, which is never reused."""
        base_name = f"{bundle.manifest.name}-{bundle.digest}"
        numbered_names = (f"{base_name}-{number}" for number in itertools.count(2))
        with self._lock_for_writing():
            for name in itertools.chain([base_name], numbered_names):
                directory = self.directory / name
                if not directory.exists():
                    save_bundle(bundle, directory)
                    sync_to_disk(directory, self.directory)
                    break
                with contextlib.suppress(UserError):
                    if load_bundle(directory) == bundle:
                        break
        return name

    def read_history(self) -> list[ActivationRecord]:
        """Return the activations that were not rolled back, oldest first."""
        path = self.directory / _HISTORY_FILENAME
        try:
            return _HistoryFile.model_validate_json(path.read_bytes()).history
        except (FileNotFoundError, NotADirectoryError):
            return []
        except ValidationError as error:
            raise UserError(
                f"{path} is damaged ({format_validation_error(error)}): "
                "delete it, and activate the models again"
            ) from error

    def replace_history(
        self, expected_history: Sequence[ActivationRecord], history: Sequence[ActivationRecord]
    ) -> None:
        """Store `history` durably, provided that the stored one is still `expected_history`."""
        with self._lock_for_writing():
            if self.read_history() != list(expected_history):
                raise UserError(
                    "another command changed the active models meanwhile: "
                    "list the models, and try again"
                )
            content = _HistoryFile(history=list(history)).model_dump_json(indent=2, by_alias=True)
            self._write_file(_HISTORY_FILENAME, content)

    def read_size_records(self) -> list[SizeRecord]:
        """Return the pixel sizes at which the site has accepted its models."""
        path = self.directory / _SIZES_FILENAME
        try:
            return SizeRecordFile.model_validate_json(path.read_bytes()).records
        except (FileNotFoundError, NotADirectoryError):
            return []
        except ValidationError as error:
            raise UserError(
                f"{path} is damaged ({format_validation_error(error)}): "
                "delete it to accept the models at the cameras' present pixel sizes"
            ) from error

    def update_size_records(self, update: Callable[[list[SizeRecord]], list[SizeRecord]]) -> None:
        """Store `update` of the stored records durably, while no other process can change them."""
        with self._lock_for_writing():
            content = SizeRecordFile(records=update(self.read_size_records()))
            self._write_file(_SIZES_FILENAME, content.model_dump_json(indent=2))

    def save_last_run_config(self, config: Config) -> None:
        """Store the daemon's model settings and rules, for commands that get no `--config`."""
        content = config.model_dump_json(include={"line", "model", "products"})
        with self._lock_for_writing():
            self._write_file(_LAST_RUN_FILENAME, content)

    def load_last_run_config(self, config: Config) -> Config:
        """Return the stored settings with the `data_dir` of `config`, or `config` if none exist."""
        path = self.directory / _LAST_RUN_FILENAME
        try:
            last_run_config = Config.model_validate_json(path.read_bytes())
        except FileNotFoundError:
            return config
        except ValidationError as error:
            raise UserError(
                f"the daemon's last settings in {path} cannot be read: give --config"
            ) from error
        return last_run_config.model_copy(update={"data_dir": config.data_dir})

    def _write_file(self, filename: str, text: str) -> None:
        write_file_atomically(self.directory / filename, f"{text}\n".encode())
        sync_to_disk(self.directory.parent)

    @contextlib.contextmanager
    def _lock_for_writing(self) -> Iterator[None]:
        data_dir = self.directory.parent
        with contextlib.ExitStack() as stack:
            data_dir.mkdir(parents=True, exist_ok=True)
            if self._as_owner:
                stack.enter_context(switch_to_owner(data_dir))
            self.directory.mkdir(exist_ok=True)
            descriptor = os.open(self.directory, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
