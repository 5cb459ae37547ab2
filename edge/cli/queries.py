"""The `events`, `coils` and `gaps` commands, which list stored records."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from typer import Option

from edge.cli.options import (
    CameraOption,
    CoilOption,
    ConfigOption,
    DataDirOption,
    FormatOption,
    LastOption,
    MinScoreOption,
    SinceOption,
    parse_since_option,
)
from edge.common.errors import escape_unprintable
from edge.common.formatting import OutputFormat, print_records
from edge.config import load_config
from edge.store.reader import RecordFilter, read_class_names, read_coils, read_events, read_gaps
from edge.store.records import COIL_FIELDS, EVENT_FIELDS, GAP_FIELDS, flatten_coil_record

# fmt: off
_EVENT_TABLE_COLUMNS = (
    "id", "time", "coil", "class", "score", "start_m", "left_mm", "box_px", "crop",
)
_COIL_TABLE_COLUMNS = (
    "coil", "pass", "time", "length_m", "inspected_share", "events", "verdict", "reasons",
)
_GAP_TABLE_COLUMNS = (
    "id", "time", "coil", "camera", "cause", "start_row", "end_row", "start_m", "end_m", "detail",
)
# fmt: on


def list_events(
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    class_names: Annotated[
        list[str] | None, Option("--class", metavar="NAME", help="Only this class; repeatable.")
    ] = None,
    min_score: MinScoreOption = None,
    coil: CoilOption = None,
    camera: CameraOption = None,
    since: SinceOption = None,
    last: LastOption = None,
    include_withdrawn: Annotated[
        bool, Option("--withdrawn", help="Include withdrawn events.")
    ] = False,
) -> None:
    """List stored events, oldest first."""
    data_dir = load_config(config_path, {"data_dir": data_dir}).data_dir
    record_filter = RecordFilter(
        coil_name=coil, camera=camera, since=parse_since_option(since), limit=last
    )
    records = read_events(data_dir, record_filter, class_names or (), min_score, include_withdrawn)
    table_columns = (*_EVENT_TABLE_COLUMNS, "state") if include_withdrawn else _EVENT_TABLE_COLUMNS
    has_records = print_records(records, output_format, EVENT_FIELDS, table_columns)
    if not has_records and output_format is OutputFormat.TABLE:
        message = "No events."
        if class_names and (stored_names := read_class_names(data_dir)):
            name_list = ", ".join(map(escape_unprintable, stored_names))
            message += f" The stored classes are {name_list}."
        print(message)


def list_coils(
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    verdict: Annotated[
        Literal["pass", "hold", "reject", "incomplete", "ungraded"] | None,
        Option("--verdict", help="Only coils with this verdict."),
    ] = None,
    coil: CoilOption = None,
    since: SinceOption = None,
    last: LastOption = None,
) -> None:
    """List coils with their verdicts, oldest first."""
    data_dir = load_config(config_path, {"data_dir": data_dir}).data_dir
    record_filter = RecordFilter(coil_name=coil, since=parse_since_option(since), limit=last)
    records = read_coils(data_dir, record_filter, verdict)
    rows: Iterable[Mapping[str, object]] = records
    if output_format is not OutputFormat.JSON:
        rows = map(flatten_coil_record, records)
    if output_format is OutputFormat.TABLE:
        rows = ({**row, "verdict": row["verdict"] or "(open)"} for row in rows)
    has_records = print_records(rows, output_format, COIL_FIELDS, _COIL_TABLE_COLUMNS)
    if not has_records and output_format is OutputFormat.TABLE:
        print("No coils.")


def list_gaps(
    config_path: ConfigOption = None,
    data_dir: DataDirOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    coil: CoilOption = None,
    camera: CameraOption = None,
    since: SinceOption = None,
    last: LastOption = None,
) -> None:
    """List the sections of strip that were not inspected, with their causes."""
    data_dir = load_config(config_path, {"data_dir": data_dir}).data_dir
    record_filter = RecordFilter(
        coil_name=coil, camera=camera, since=parse_since_option(since), limit=last
    )
    records = read_gaps(data_dir, record_filter)
    has_records = print_records(records, output_format, GAP_FIELDS, _GAP_TABLE_COLUMNS)
    if not has_records and output_format is OutputFormat.TABLE:
        print("No gaps.")
