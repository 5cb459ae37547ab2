"""The inputs and the result of a benchmark case."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class CaseInputs(NamedTuple):
    """The command's options, and a temporary directory that all cases share."""

    clean_directory: Path
    defect_directory: Path
    frame_directory: Path
    dataset_directory: Path
    model_name: str
    replay_mpx: int
    shared_directory: Path


class CaseResult(NamedTuple):
    """The time and memory that a case needed to process `unit_count` units of work."""

    unit_count: float
    unit_name: str
    duration_s: float
    cpu_s: float
    peak_mb: float
    note: str = ""


BenchmarkCase = Callable[[CaseInputs, Path], CaseResult]
"""The second argument is an empty temporary directory for this case alone."""
