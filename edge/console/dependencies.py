"""The base model and the store access that the console's routes share."""

import asyncio
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict

from edge.application.application import Application
from edge.store.database import StoreError
from edge.store.reader import open_snapshot

Result = TypeVar("Result")

_READ_EXECUTOR = ThreadPoolExecutor(2, "console-read")
"""Two threads bound the CPU time that queries take from inspection, for any number of clients."""
_WRITE_TIMEOUT_S = 20


class RequestModel(BaseModel):
    """The base class of request bodies and query parameter groups."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)


async def read_store(
    application: Application, task: Callable[[sqlite3.Connection], Result]
) -> Result:
    """Run `task` on a worker thread, against one consistent snapshot of the store."""

    def run_task() -> Result:
        with open_snapshot(application.config.data_dir) as db:
            return task(db)

    return await asyncio.wrap_future(_READ_EXECUTOR.submit(run_task))


async def write_store(
    application: Application, task: Callable[[sqlite3.Connection], Result]
) -> Result:
    """Run `task` in a transaction on the store's writer thread.

    Raises:
        StoreError: The task did not start in time, and has been canceled.
    """
    future = application.store.submit_task(task)
    awaitable = asyncio.wrap_future(future)
    await asyncio.wait([awaitable], timeout=_WRITE_TIMEOUT_S)
    if future.cancel():
        raise StoreError(
            f"the disk is too slow: the write did not start within {_WRITE_TIMEOUT_S} s, "
            "and nothing was changed"
        )
    return await awaitable


def require_found(value: Result | None, description: str) -> Result:
    """Return `value`. If it is None, respond with 404 and "there is no `description`"."""
    if value is None:
        raise HTTPException(404, f"there is no {description}")
    return value
