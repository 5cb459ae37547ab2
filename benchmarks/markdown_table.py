"""Printing and parsing of the Markdown tables in the documentation."""

from pathlib import Path

from edge.common.errors import UserError


def format_number(value: float) -> str:
    """Format a value with three significant digits, or as an integer if it is 100 or more."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(*column_names: str) -> None:
    print_row(*column_names)
    print("|---" * len(column_names) + "|")


def find_table(docs_directory: Path, *column_names: str) -> list[dict[str, str]]:
    """Return the rows of the first table in the documentation that has all of these columns."""
    for page_path in sorted(docs_directory.rglob("*.md")):
        for paragraph in page_path.read_text().split("\n\n"):
            rows = [
                [cell.strip() for cell in line.strip().split("|")[1:-1]]
                for line in paragraph.strip().splitlines()
            ]
            if rows and set(column_names) <= set(rows[0]):
                header, _separator, *body = rows
                return [dict(zip(header, row, strict=True)) for row in body]
    raise UserError(
        f"no page in {docs_directory} has a table with the columns {', '.join(column_names)}"
    )
