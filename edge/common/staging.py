"""Hidden directories for unfinished output, which do not outlive a killed writer for long."""

import contextlib
import fcntl
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

logger = logging.getLogger(__name__)

_STAGING_PREFIX = ".edge-staging-"
_UNLOCKED_STAGING_PATTERN = ".*-" + "[a-z0-9_]" * 8
"""Earlier releases staged in `.NAME-RANDOM/new`, without a lock."""
_MIN_UNLOCKED_STAGING_AGE_S = 3600


@contextlib.contextmanager
def create_staging_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty hidden directory in `parent`, and delete it afterward.

    The directory is locked while it is in use. The kernel releases the lock of a killed process,
    and the next call for the same `parent` then deletes its directory.
    """
    delete_abandoned_staging_directories(parent)
    while True:
        with tempfile.TemporaryDirectory(dir=parent, prefix=_STAGING_PREFIX) as name:
            directory = Path(name)
            with contextlib.ExitStack() as stack:
                # On a file system without locks, no other process can delete it either.
                with contextlib.suppress(OSError):
                    stack.enter_context(_lock_directory(directory, fcntl.LOCK_EX))
                if directory.exists():  # Another process may have deleted it before the lock.
                    yield directory
                    return


def delete_abandoned_staging_directories(parent: Path) -> None:
    """Delete the staging directories in `parent` that no running process uses."""
    for directory in parent.glob(".*-*"):
        with contextlib.suppress(OSError):
            if _is_staging_directory(directory):
                with _lock_directory(directory, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(directory)
                logger.info("deleted %s, which an interrupted command had left", directory)


def _is_staging_directory(directory: Path) -> bool:
    if directory.name.startswith(_STAGING_PREFIX):
        return True
    return (
        directory.match(_UNLOCKED_STAGING_PATTERN)
        and [path.name for path in directory.iterdir()] == ["new"]
        and time.time() - directory.stat().st_mtime > _MIN_UNLOCKED_STAGING_AGE_S
    )


@contextlib.contextmanager
def _lock_directory(directory: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
