"""The training loop, with checkpoints and progress reporting."""

import itertools
import logging
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from torch.utils.data import DataLoader

from export.training.augmentation import MosaicBatches
from export.training.checkpoint import RunDirectory
from export.training.trainer import Trainer

log = logging.getLogger(__name__)

_CHECKPOINT_INTERVAL_S = 20
_LOG_INTERVAL_S = 30
_MAX_LOADER_WORKER_COUNT = 12


def run_training_loop(
    trainer: Trainer, batches: MosaicBatches, run_directory: RunDirectory, device: torch.device
) -> None:
    """Train until the run's epoch limit or time limit is reached, resuming from any checkpoint.

    The learning rate schedule follows whichever limit is closer.
    """
    progress = run_directory.progress
    config = progress.config
    if run_directory.saved_state:
        trainer.load_state(run_directory.saved_state)
        log.info("resuming at epoch %.1f", progress.step / batches.steps_per_epoch)
    max_steps = math.ceil(config.epochs * batches.steps_per_epoch) if config.epochs else math.inf
    time_limit_s = math.inf
    if config.minutes:
        time_limit_s = 60 * config.minutes * (1 - config.screen_time_fraction)

    def get_completed_fraction() -> float:
        return min(1, max(progress.step / max_steps, progress.elapsed_s / time_limit_s))

    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=itertools.count(progress.step),
        num_workers=_get_loader_worker_count(device),
    )
    loss_sums, summed_step_count = Counter[str](), 0
    last_checkpoint_s = -math.inf
    with open_progress_display() as report_progress:
        start_time = time.monotonic() - progress.elapsed_s
        for batch in loader:
            if get_completed_fraction() == 1:
                break
            loss_sums.update(trainer.train_step(batch, progress.step, get_completed_fraction()))
            summed_step_count += 1
            progress.step += 1
            progress.elapsed_s = time.monotonic() - start_time

            epoch = progress.step / batches.steps_per_epoch
            completed_fraction = get_completed_fraction()
            is_finished = completed_fraction == 1
            mean_losses = {name: total / summed_step_count for name, total in loss_sums.items()}
            remaining_s = round(progress.elapsed_s * (1 - completed_fraction) / completed_fraction)
            report_progress(
                completed_fraction,
                f"epoch {epoch:.1f}, loss {sum(mean_losses.values()):.3f}, "
                f"{remaining_s // 60} min {remaining_s % 60} s left",
            )
            if summed_step_count >= batches.steps_per_epoch or is_finished:
                progress.history.append({"epoch": epoch} | mean_losses)
                loss_sums, summed_step_count = Counter[str](), 0
            if progress.elapsed_s - last_checkpoint_s > _CHECKPOINT_INTERVAL_S or is_finished:
                run_directory.save_checkpoint(trainer.get_state())
                last_checkpoint_s = progress.elapsed_s


def _get_loader_worker_count(device: torch.device) -> int:
    if device.type != "cuda":
        return 0  # When training on a CPU, the network makes better use of the cores.
    return min(_MAX_LOADER_WORKER_COUNT, len(os.sched_getaffinity(0)) - 1)


@contextmanager
def open_progress_display() -> Iterator[Callable[[float, str], None]]:
    """Yield a function that reports the completed fraction and a status text.

    It updates a progress bar if stderr is a terminal, and otherwise logs a line every 30 seconds.
    """
    console = Console(stderr=True)
    if console.is_terminal:
        with Progress(BarColumn(), TextColumn("{task.description}"), console=console) as bar:
            task = bar.add_task("", total=1)
            yield lambda fraction, text: bar.update(task, completed=fraction, description=text)
        return
    last_log_time = -math.inf

    def log_progress(completed_fraction: float, text: str) -> None:
        nonlocal last_log_time
        if time.monotonic() - last_log_time > _LOG_INTERVAL_S or completed_fraction == 1:
            last_log_time = time.monotonic()
            log.info("%3.0f%% %s", 100 * completed_fraction, text)

    yield log_progress
