import os
from pathlib import Path

import pytest

from edge.common.filesystem import replace_file_atomically, write_file_atomically


def test_write_file_atomically_replaces_content_and_stale_temporary_file(tmp_path):
    path = tmp_path / "data.bin"
    path.write_bytes(b"old")
    (tmp_path / "data.bin.part").write_bytes(b"left by a killed process")
    write_file_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("sync", [True, False])
def test_write_file_atomically_syncs_file_before_rename_and_directory_after(
    tmp_path, monkeypatch, sync
):
    path = tmp_path / "data.bin"
    sync_calls = []

    def record_sync(descriptor):
        sync_calls.append((Path(f"/proc/self/fd/{descriptor}").readlink().name, path.exists()))

    monkeypatch.setattr(os, "fsync", record_sync)
    write_file_atomically(path, b"new", sync=sync)
    assert sync_calls == ([("data.bin.part", False), (tmp_path.name, True)] if sync else [])


def test_replace_file_atomically_keeps_old_content_on_failure(tmp_path):
    path = tmp_path / "data.bin"
    path.write_bytes(b"old")
    with pytest.raises(RuntimeError), replace_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(b"incomplete")
        raise RuntimeError
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_replace_file_atomically_uses_given_temporary_path(tmp_path):
    path, expected_path = tmp_path / "data.bin", tmp_path / "temporary"
    with replace_file_atomically(path, temporary_path=expected_path) as temporary_path:
        assert temporary_path == expected_path
        temporary_path.write_bytes(b"new")
    assert path.read_bytes() == b"new"
