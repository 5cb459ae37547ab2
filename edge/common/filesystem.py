"""Durable and atomic file writes."""

import ctypes
import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LIBC = ctypes.CDLL(None, use_errno=True)


def sync_to_disk(*paths: str | Path, whole_filesystem: bool = False) -> None:
    """Block until the content of each file, or the entries of each directory, is on disk.

    Args:
        *paths: Files or directories.
        whole_filesystem: Flush the entire filesystem that contains each path.
    """
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            if not whole_filesystem:
                os.fsync(descriptor)
            elif _LIBC.syncfs(descriptor):
                error_number = ctypes.get_errno()
                raise OSError(error_number, os.strerror(error_number), path)
        finally:
            os.close(descriptor)


@contextmanager
def replace_file_atomically(
    path: Path, *, temporary_path: Path | None = None, sync: bool = True
) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block succeeds.

    Readers see either the old file or the complete new one. If the block raises, the temporary
    file is deleted and `path` is unchanged.

    Args:
        path: The file to create or replace. Its directory must exist.
        temporary_path: The file to write first, on the same filesystem. The default is
            `NAME.part` beside `path`, so a file left by a killed process is removed by the next
            write. Concurrent writers of one `path` must each pass a unique value.
        sync: Flush the file and its directory to disk, so that the result survives a power loss.
    """
    temporary_path = temporary_path or path.with_name(f"{path.name}.part")
    temporary_path.unlink(missing_ok=True)
    try:
        yield temporary_path
        if sync:
            sync_to_disk(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    if sync:
        try:
            sync_to_disk(path.parent)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network filesystems cannot sync a directory.
                raise


def write_file_atomically(
    path: Path, content: bytes, *, temporary_path: Path | None = None, sync: bool = True
) -> None:
    """Replace `path` with `content` in one step. See `replace_file_atomically` for the options."""
    with replace_file_atomically(path, temporary_path=temporary_path, sync=sync) as output_path:
        output_path.write_bytes(content)
