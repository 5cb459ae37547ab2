"""The command that runs the selected cases and prints a Markdown table."""

import logging
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from benchmarks.markdown_table import format_number, print_header, print_row
from benchmarks.running import describe_machine
from benchmarks.strip_images import CleanDirectoryOption, DefectDirectoryOption
from benchmarks.width import commands, streams
from benchmarks.width.case import CaseInputs, CaseResult
from edge.common.cli import run_command
from edge.common.errors import UserError, suggest_choice

CASES = streams.CASES | commands.CASES
_COLUMN_NAMES = (
    "Case",
    "Work",
    "Seconds",
    "Units per second",
    "CPU seconds",
    "CPU ms per unit",
    "Peak MB",
    "Note",
)


def _select_cases(prefixes: list[str]) -> list[str]:
    """Return the cases whose names start with these hyphen-separated words, or else all cases."""
    selected_names = []
    for prefix in dict.fromkeys(prefixes):
        matching_names = [name for name in CASES if f"{name}-".startswith(f"{prefix}-")]
        if not matching_names:
            raise UserError(f"unknown case {prefix!r}: {suggest_choice(prefix, CASES)}")
        selected_names += matching_names
    return selected_names or list(CASES)


def _format_cells(result: CaseResult) -> list[str]:
    unit_name = result.unit_name.removesuffix("s") if result.unit_count == 1 else result.unit_name
    measurements = (
        result.duration_s,
        result.unit_count / result.duration_s,
        result.cpu_s,
        1000 * result.cpu_s / result.unit_count,
        result.peak_mb,
    )
    return [f"{result.unit_count:,.0f} {unit_name}", *map(format_number, measurements), result.note]


def main(
    clean: CleanDirectoryOption,
    defects: DefectDirectoryOption,
    frames: Annotated[
        Path, Option(help="A directory of whole camera frames, or of such directories.")
    ],
    dataset: Annotated[Path, Option(help="Labeled images, with train and val splits.")],
    cases: Annotated[
        list[str] | None, Argument(help=f"Case names or prefixes. All: {', '.join(CASES)}.")
    ] = None,
    model: Annotated[str, Option(help="The model for the daemon and detect.")] = "strip-net",
    megapixels: Annotated[int, Option(help="The size of each replayed strip.")] = 600,
) -> None:
    """Measure time and memory for each case."""
    case_names = _select_cases(cases or [])
    has_failure = False
    print_header(*_COLUMN_NAMES)
    with tempfile.TemporaryDirectory() as shared_directory:
        inputs = CaseInputs(
            clean, defects, frames, dataset, model, megapixels, Path(shared_directory)
        )
        for case_name in case_names:
            try:
                with tempfile.TemporaryDirectory() as case_directory:
                    result = CASES[case_name](inputs, Path(case_directory))
                print_row(f"`{case_name}`", *_format_cells(result))
            except UserError as error:
                logging.error("%s: %s", case_name, error)
                has_failure = True
    print(f"\nMachine: {describe_machine()}")
    raise typer.Exit(1 if has_failure else 0)


run_command(lambda: typer.run(main))
