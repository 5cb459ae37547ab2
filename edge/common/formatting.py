"""Streaming output of records as a table, JSON Lines or CSV."""

import codecs
import csv
import itertools
import json
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from edge.common.errors import escape_unprintable

_COLUMN_WIDTH_SAMPLE_SIZE = 1000
"""The number of leading records from which a table's column widths are computed."""
_MAX_CSV_MEMORY_BYTES = 4 << 20
_BOX_COORDINATES = ("x0", "y0", "x1", "y1")
_SPREADSHEET_CONVERTIBLE_TEXT = re.compile(
    r"""[=+@-].*                                 # a formula
    | 0\d+ | \d{12,} | \d+[eE]\d+ | \d+[.,]\d*0  # a number that would lose digits
    | \d{1,4}([-/.])\d\d?\1\d{1,4}               # a date
    | (\d\d?|(19|20)\d\d)[-/](\d\d?|(19|20)\d\d)""",
    re.VERBOSE,
)


class OutputFormat(str, Enum):
    """The values of the `--format` option."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def print_records(
    records: Iterable[Mapping[str, Any]],
    output_format: OutputFormat,
    fields: Sequence[str],
    table_fields: Sequence[str],
) -> bool:
    """Print records to standard output, without holding all of them in memory.

    Args:
        records: The records. JSON output contains every key of each record.
        output_format: The format to print.
        fields: The columns of CSV output.
        table_fields: The columns of table output.

    Returns:
        Whether there was at least one record.
    """
    remaining_records = iter(records)
    leading_count = _COLUMN_WIDTH_SAMPLE_SIZE if output_format is OutputFormat.TABLE else 1
    leading_records = list(itertools.islice(remaining_records, leading_count))
    all_records = itertools.chain(leading_records, remaining_records)
    if output_format is OutputFormat.JSON:
        sys.stdout.writelines(json.dumps(record) + "\n" for record in all_records)
    elif output_format is OutputFormat.CSV:
        _print_csv(all_records, fields)
    elif leading_records:
        _print_table(leading_records, remaining_records, table_fields)
    return bool(leading_records)


def _print_table(
    leading_records: list[Mapping[str, Any]],
    remaining_records: Iterator[Mapping[str, Any]],
    fields: Sequence[str],
) -> None:
    def format_row(record: Mapping[str, Any]) -> list[str]:
        return [_format_table_cell(record[field]) for field in fields]

    leading_rows = [list(fields), *map(format_row, leading_records)]
    column_widths = [max(map(len, column)) for column in zip(*leading_rows, strict=True)]
    for row in itertools.chain(leading_rows, map(format_row, remaining_records)):
        sys.stdout.write("  ".join(map(str.ljust, row, column_widths)).rstrip() + "\n")


def _format_table_cell(value: object) -> str:
    if isinstance(value, tuple):
        return " ".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.2f}"
    return "?" if value is None else escape_unprintable(str(value))


def _print_csv(records: Iterator[Mapping[str, Any]], fields: Sequence[str]) -> None:
    """Print CSV, with a byte order mark only if the text is not ASCII.

    Excel needs the mark to read UTF-8, but many other programs fail on it.
    """
    with tempfile.SpooledTemporaryFile(_MAX_CSV_MEMORY_BYTES) as spool_file:
        is_ascii = True
        for line in format_csv_lines(records, fields):
            spool_file.write(line.encode())
            is_ascii = is_ascii and line.isascii()
        spool_file.seek(0)
        sys.stdout.flush()
        sys.stdout.buffer.write(b"" if is_ascii else codecs.BOM_UTF8)
        shutil.copyfileobj(spool_file, sys.stdout.buffer)


def format_csv_lines(
    records: Iterable[Mapping[str, Any]], fields: Sequence[str], *, decimal_comma: bool = False
) -> Iterator[str]:
    """Yield a CSV header line, and then one line for each record.

    Args:
        records: The records.
        fields: The columns. A field that is named `box` or ends in `_px` is a bounding box, and
            becomes four columns at the end of the line.
        decimal_comma: Write numbers with a decimal comma, and separate cells with semicolons.
    """
    box_fields = [field for field in fields if field == "box" or field.endswith("_px")]
    scalar_fields = [field for field in fields if field not in box_fields]
    box_columns = [
        f"{field}_{coordinate}" for field in box_fields for coordinate in _BOX_COORDINATES
    ]
    # `writerow` returns the result of `write`, which here is the formatted line.
    writer = csv.writer(SimpleNamespace(write=str), delimiter=";" if decimal_comma else ",")
    yield writer.writerow(scalar_fields + box_columns)
    for record in records:
        cells = [
            _escape_spreadsheet_text(value) if isinstance(value := record[field], str) else value
            for field in scalar_fields
        ]
        if decimal_comma:
            cells = [
                str(cell).replace(".", ",") if isinstance(cell, float) else cell for cell in cells
            ]
        for field in box_fields:
            cells += record[field] or [None] * len(_BOX_COORDINATES)
        yield writer.writerow(cells)


@lru_cache(maxsize=1024)  # Most cells repeat the value in the previous row.
def _escape_spreadsheet_text(value: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would read as a formula, number or date."""
    text = escape_unprintable(value)
    return f"'{text}" if _SPREADSHEET_CONVERTIBLE_TEXT.fullmatch(text.strip()) else text
