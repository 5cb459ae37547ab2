"""Helpers for queries with named parameters and named result columns."""

import operator
import re
import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any

SqlParameters = Mapping[str, object]
"""Values by parameter name, without the leading colon. Unused entries are ignored."""


def select_rows(db: sqlite3.Connection, query: str, parameters: SqlParameters) -> sqlite3.Cursor:
    """Run a query and return a cursor whose rows are indexed by column name."""
    cursor = db.cursor()
    cursor.row_factory = sqlite3.Row
    return cursor.execute(query, parameters)


def select_column(db: sqlite3.Connection, query: str, parameters: SqlParameters) -> list[Any]:
    """Run a query of one column and return its values."""
    return [value for (value,) in db.execute(query, parameters)]


def select_value(
    db: sqlite3.Connection, query: str, parameters: SqlParameters | None = None
) -> Any:
    """Run a query of one column and return its first value, or None if there is no row."""
    row = db.execute(query, parameters or {}).fetchone()
    return row[0] if row else None


class BulkStatement:
    """A statement with two or more named parameters, for executing many times.

    `sqlite3` resolves parameter names again for every row, which makes inserting an event about
    30% slower. This class converts the names to numbered parameters once.
    """

    def __init__(self, sql: str) -> None:
        parameter_pattern = re.compile(r":(\w+)")
        names = list(dict.fromkeys(parameter_pattern.findall(sql)))
        self._sql = parameter_pattern.sub(lambda match: f"?{names.index(match[1]) + 1}", sql)
        self._get_values = operator.itemgetter(*names)

    def execute_many(self, db: sqlite3.Connection, rows: Iterable[SqlParameters]) -> None:
        db.executemany(self._sql, map(self._get_values, rows))


class WhereClause:
    """A conjunction of SQL conditions, with the values of their named parameters."""

    def __init__(self, *conditions: str) -> None:
        self.conditions = list(conditions)
        self.parameters: dict[str, object] = {}

    @property
    def sql(self) -> str:
        """The text that follows `WHERE`."""
        return " AND ".join(self.conditions) or "TRUE"

    def add_condition(self, condition: str, **parameters: object) -> None:
        """Add a condition, unless one of its parameters is None, which means no filter."""
        if all(value is not None for value in parameters.values()):
            self.conditions.append(condition)
            self.parameters |= parameters
