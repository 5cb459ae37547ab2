"""What a killed writer leaves behind, and how the next reader or writer recovers."""

import itertools
import os
import subprocess
import sys

from edge.common.directory_update import finish_committed_update, update_directory_atomically
from edge.common.staging import create_staging_directory, delete_abandoned_staging_directories
from tests.support.record_factories import open_writer

KILLED_UPDATE_SCRIPT = """
import itertools, os, sys
from pathlib import Path
from edge.common import directory_update

function_name, directory, kill_index = sys.argv[1:]
rename_counter = itertools.count()

def exit_at_rename(event, _):
    if event == "os.rename" and next(rename_counter) == int(kill_index):
        os._exit(9)

sys.addaudithook(exit_at_rename)
getattr(directory_update, function_name)(Path(directory), {"a": b"new", "b": None, "c": b"new"})
"""
OLD_FILES = {"a": b"old", "b": b"old", "c": b"old"}
NEW_FILES = {"a": b"new", "c": b"new"}


def run_killed_update(function_name, directory, kill_index):
    """Run an update in a process that dies at a rename, and return whether it did."""
    arguments = function_name, directory, str(kill_index)
    exit_code = subprocess.run([sys.executable, "-Bc", KILLED_UPDATE_SCRIPT, *arguments]).returncode
    assert exit_code in (0, 9)
    return exit_code == 9


def test_update_files_in_place_never_leaves_mixed_set(tmp_path):
    is_new_flags = []
    for kill_index in itertools.count():
        directory = tmp_path / str(kill_index)
        update_directory_atomically(directory, OLD_FILES)
        was_killed = run_killed_update("update_files_in_place", directory, kill_index)
        finish_committed_update(directory)
        delete_abandoned_staging_directories(directory)
        files = {path.name: path.read_bytes() for path in directory.iterdir()}
        assert files in (OLD_FILES, NEW_FILES)
        is_new_flags.append(files == NEW_FILES)
        if not was_killed:
            break
    assert is_new_flags == [False] * 4 + [True] * 3


def test_next_update_deletes_staging_directory_of_killed_one(tmp_path):
    assert run_killed_update("update_directory_atomically", tmp_path / "first", 0)
    assert list(tmp_path.iterdir())
    update_directory_atomically(tmp_path / "second", OLD_FILES)
    assert list(tmp_path.iterdir()) == [tmp_path / "second"]


def test_daemon_start_deletes_staging_directory_of_killed_install(tmp_path):
    assert run_killed_update("update_directory_atomically", tmp_path / "models/net", 0)
    open_writer(tmp_path).close()
    assert not list((tmp_path / "models").iterdir())


def test_cleanup_deletes_only_abandoned_staging_directories(tmp_path):
    for name in (".net-1a2b-x_3k9qzp/new", ".notes-personal/drafts"):
        (tmp_path / name).mkdir(parents=True)
        os.utime((tmp_path / name).parent, (0, 0))
    with create_staging_directory(tmp_path) as active_directory:
        delete_abandoned_staging_directories(tmp_path)
        assert set(tmp_path.iterdir()) == {active_directory, tmp_path / ".notes-personal"}
