"""The entry point of `edge-inspect`."""

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from edge.cli import (
    backup,
    bench,
    check,
    dataset,
    detect,
    learn,
    models,
    queries,
    record,
    report,
    run,
)
from edge.common.cli import create_cli_app, run_command

app = create_cli_app("Detect, record and display surface defects on steel strip.")
app.command("demo")(run.run_demo)
app.command("run")(run.run_inspection)
app.command("detect")(detect.detect_defects)
app.command("learn")(learn.learn_surface)
app.add_typer(models.app, name="models")
app.command("dataset")(dataset.export_dataset)
app.command("record")(record.record_strip)
app.command("events")(queries.list_events)
app.command("coils")(queries.list_coils)
app.command("gaps")(queries.list_gaps)
app.command("report")(report.write_report)
app.command("backup")(backup.back_up_store)
app.command("check")(check.check_setup)
app.command("bench")(bench.measure_speed)


@app.callback(invoke_without_command=True)
def _handle_global_options(
    show_version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    if show_version:
        print(f"edge-inspect {version('edge-inspect')}")
        raise typer.Exit


def main() -> None:
    run_command(app)
