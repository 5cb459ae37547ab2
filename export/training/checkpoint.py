"""The output directory of a training run: its lock, its progress and its checkpoint."""

import fcntl
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from edge.common.errors import UserError
from edge.common.filesystem import write_file_atomically
from export.models.serialization import METADATA_FILE, WEIGHTS_FILE
from export.training.run_config import RunConfig

CHECKPOINT_FILE = "checkpoint.safetensors"
_LOCK_FILE = ".lock"
_PROGRESS_KEY = "progress"


class TrainingProgress(BaseModel):
    """The JSON metadata of a checkpoint. A field's alias, if it has one, is its key."""

    model_config = ConfigDict(populate_by_name=True)

    config: RunConfig = Field(alias="plan")
    step: int = 0
    """The number of completed steps."""
    elapsed_s: float = Field(default=0, alias="seconds")
    history: list[dict[str, float]] = []
    """For each epoch, the key `epoch` and the mean of each loss term."""


class RunDirectory:
    """Locks a run's output directory until `finish_run`, and loads its checkpoint if there is one.

    Args:
        path: The directory. It is created if necessary.
        config: The run. A checkpoint of an equal config is resumed, even with `overwrite`.
        overwrite: Whether to replace a finished run, or a checkpoint that cannot be resumed.

    Attributes:
        progress: The state of the training loop, which `save_checkpoint` stores.
        saved_state: The trainer's tensors from the checkpoint, or None for a new run.

    Raises:
        UserError: The directory is locked, contains unrelated files, or needs `overwrite`.
    """

    def __init__(self, path: Path, config: RunConfig, overwrite: bool) -> None:
        self.path = path
        self.progress = TrainingProgress(config=config)
        self.saved_state: dict[str, Tensor] | None = None
        self._checkpoint_path = path / CHECKPOINT_FILE
        path.mkdir(parents=True, exist_ok=True)
        filenames = {file.name for file in path.iterdir()} - {_LOCK_FILE, f"{CHECKPOINT_FILE}.part"}
        if filenames and filenames.isdisjoint({CHECKPOINT_FILE, METADATA_FILE, WEIGHTS_FILE}):
            raise UserError(f"{path} contains other files: set --out to a new or empty directory")
        self._lock_file = (path / _LOCK_FILE).open("a")
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise UserError(f"another run is training in {path}: use a different --out") from error
        if CHECKPOINT_FILE in filenames:
            try:
                self.progress, self.saved_state = self._load_checkpoint(config)
            except UserError:
                if not overwrite:
                    raise
        elif filenames and not overwrite:
            self._release_lock()
            raise UserError(
                f"{path} contains a finished run: use a different --out, or --overwrite"
            )

    def save_checkpoint(self, trainer_state: dict[str, Tensor]) -> None:
        """Atomically replace the checkpoint with `trainer_state` and the current `progress`."""
        metadata = {_PROGRESS_KEY: self.progress.model_dump_json(by_alias=True)}
        write_file_atomically(self._checkpoint_path, save(trainer_state, metadata))

    def finish_run(self) -> None:
        """Delete the checkpoint and release the directory."""
        self._checkpoint_path.unlink(missing_ok=True)
        self._release_lock()

    def _release_lock(self) -> None:
        (self.path / _LOCK_FILE).unlink()
        self._lock_file.close()

    def _load_checkpoint(self, config: RunConfig) -> tuple[TrainingProgress, dict[str, Tensor]]:
        try:
            with safe_open(self._checkpoint_path, "pt") as file:
                progress = TrainingProgress.model_validate_json(file.metadata()[_PROGRESS_KEY])
                state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except (SafetensorError, ValidationError, KeyError, TypeError) as error:
            raise UserError(
                f"{self._checkpoint_path} is damaged: use --overwrite to restart the run"
            ) from error
        changed_fields = [name for name, value in progress.config if getattr(config, name) != value]
        if changed_fields:
            raise UserError(
                f"{self.path} contains an unfinished run with different settings "
                f"({', '.join(changed_fields)}): repeat its command to resume it, "
                "or use a different --out or --overwrite"
            )
        return progress, state
