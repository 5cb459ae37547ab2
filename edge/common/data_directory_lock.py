"""The lock that allows only one daemon to write to a data directory."""

import fcntl
from pathlib import Path
from typing import IO


class DataDirectoryLock:
    """An exclusive `flock` on the file `lock` in a data directory.

    Use it as a context manager. The kernel releases the lock when the process ends, so a killed
    daemon leaves no stale lock.
    """

    _lock_file: IO[str]

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "lock"

    def __enter__(self) -> "DataDirectoryLock":
        """Acquire the lock without waiting. The data directory must exist.

        Raises:
            BlockingIOError: The lock is already held.
        """
        lock_file = self._path.open("a")
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BaseException:
            lock_file.close()
            raise
        self._lock_file = lock_file
        return self

    def __exit__(self, *_exception_info: object) -> None:
        self._lock_file.close()

    def is_held(self) -> bool:
        """Return whether any process holds the lock, without creating the lock file.

        Raises:
            OSError: The lock file cannot be opened, for a reason other than its absence.
        """
        try:
            with self._path.open() as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False
