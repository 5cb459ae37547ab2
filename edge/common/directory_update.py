"""Atomic update of several files in one directory."""

import contextlib
import shutil
from collections.abc import Mapping
from pathlib import Path

from edge.common.filesystem import sync_to_disk, write_file_atomically
from edge.common.staging import create_staging_directory

_COMMITTED_UPDATE_NAME = ".committed-update"
_DELETION_MARKER_SUFFIX = ".deleted"


def update_directory_atomically(directory: Path, files: Mapping[str, bytes | None]) -> None:
    """Write and delete several files of a directory in one step.

    After any failure, the directory has either all of its old content or all of the new. If the
    process is killed between the two renames, the old directory remains beside it as
    `.NAME-previous` until the next update.

    Args:
        directory: The directory to update. It is created if necessary.
        files: New content by file name. None deletes the file. Other files are unchanged.
    """
    directory = directory.resolve()
    directory.parent.mkdir(parents=True, exist_ok=True)
    backup_directory = directory.with_name(f".{directory.name}-previous")
    _restore_or_delete_backup(directory, backup_directory)
    with create_staging_directory(directory.parent) as temporary_directory:
        staging_directory = temporary_directory / "new"
        if directory.exists():
            shutil.copytree(directory, staging_directory, symlinks=True)
        staging_directory.mkdir(exist_ok=True)
        for filename, content in files.items():
            staged_path = staging_directory / filename
            staged_path.unlink(missing_ok=True)
            if content is not None:
                staged_path.write_bytes(content)
                sync_to_disk(staged_path)  # The directory is often on a removable drive.
        try:
            if directory.exists():
                directory.rename(backup_directory)
            staging_directory.rename(directory)
        finally:
            _restore_or_delete_backup(directory, backup_directory)


def update_files_in_place(directory: Path, files: Mapping[str, bytes | None]) -> None:
    """Write and delete a set of files in a directory that cannot itself be replaced.

    Use it for a directory that may be locked, a mount point or the working directory. One rename
    commits the update. A reader that first calls `finish_committed_update` finds either all of the
    old files or all of the new, wherever the writer was killed.

    Args:
        directory: An existing directory.
        files: New content by file name. None deletes the file. Other files are unchanged.
    """
    finish_committed_update(directory)
    with create_staging_directory(directory) as temporary_directory:
        update_directory = temporary_directory / "new"
        update_directory.mkdir()
        for filename, content in files.items():
            suffix = _DELETION_MARKER_SUFFIX if content is None else ""
            write_file_atomically(update_directory / f"{filename}{suffix}", content or b"")
        update_directory.rename(directory / _COMMITTED_UPDATE_NAME)
    finish_committed_update(directory)


def finish_committed_update(directory: Path) -> None:
    """Apply what is left of an `update_files_in_place`, if anything is."""
    update_directory = directory / _COMMITTED_UPDATE_NAME
    # Another process may be finishing the same update.
    with contextlib.suppress(FileNotFoundError):
        for path in sorted(update_directory.iterdir()):
            with contextlib.suppress(FileNotFoundError):
                if path.suffix == _DELETION_MARKER_SUFFIX:
                    (directory / path.stem).unlink(missing_ok=True)
                    path.unlink()
                else:
                    path.replace(directory / path.name)
        update_directory.rmdir()


def _restore_or_delete_backup(directory: Path, backup_directory: Path) -> None:
    if backup_directory.exists() and directory.exists():
        shutil.rmtree(backup_directory)
    elif backup_directory.exists():
        backup_directory.rename(directory)
