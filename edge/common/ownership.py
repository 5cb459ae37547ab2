"""Writing as root to a directory whose files another user must be able to replace."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def switch_to_owner(directory: Path) -> Iterator[None]:
    """If the process is root, take the user and group of `directory` until the block ends."""
    with contextlib.ExitStack() as stack:
        if os.geteuid() == 0:
            directory_stat = directory.stat()
            stack.callback(os.setegid, os.getegid())
            os.setegid(directory_stat.st_gid)
            stack.callback(os.seteuid, 0)
            os.seteuid(directory_stat.st_uid)
        yield
